//! Tagging devices, and selecting them.

use std::collections::BTreeSet;

use super::Gateway;
use super::steps::{are_many, count_in_steps};
use crate::config::find_class;
use crate::store::Found;
use crate::{Error, MAX_TAGS, Result, Selector, Tag, TagInfo};

impl Gateway {
    /// The names of the devices that match, in order. It is an error if there are none.
    pub fn select(&self, selector: &Selector) -> Result<Vec<String>> {
        let names = self.store.select(&folded(selector))?;
        if names.is_empty() {
            // A misspelt class is the likelier cause.
            selector
                .class
                .iter()
                .try_for_each(|it| find_class(&self.config.classes, it).map(drop))?;
            return Err(Error::NoMatch {});
        }
        Ok(names)
    }

    /// Gives `names` the tags in `set`, and takes from them those whose keys are in `unset`. Returns
    /// how many devices changed. After an interruption, calling it again does the rest.
    ///
    /// A device thereby gets the settings of its new tags, and joins a rollout that was
    /// [deployed to them](Self::deploy_to).
    pub fn tag(&mut self, names: &[impl AsRef<str>], set: &[Tag], unset: &[&str]) -> Result<usize> {
        if unset.len() > MAX_TAGS {
            return Err(too_many());
        }
        let unset: Vec<_> =
            unset.iter().map(|key| Tag::parse_key(key)).collect::<Result<_, _>>()?;
        let keys = || set.iter().map(Tag::key).chain(unset.iter().map(String::as_str));
        check_tags(set)?;
        if let Some(tag) = set.iter().find(|tag| unset.iter().any(|key| key == tag.key())) {
            return Err(Error::refused(format!("the tag {:?} is both set and unset", tag.key())));
        }
        self.store.check_keys_are_free(keys())?;
        let (found, now) = (self.find(names, true)?, self.now());
        let devices = Vec::from_iter(found.iter().map(|device| (device.name.as_str(), set)));
        if are_many(&devices) {
            let tagged = found.iter().map(|it| (it.name.as_str(), it.class.as_str(), set));
            self.store.check_scope_for_tags(tagged)?;
        }
        count_in_steps(&devices, |some| self.store.retag(some, &unset, now))
    }

    /// Every tag that is in use, in order.
    pub fn tags(&self) -> Result<Vec<TagInfo>> {
        self.store.tags()
    }

    /// Each of `names` once. A change checks them all so before its first step.
    pub(super) fn find(
        &self,
        names: &[impl AsRef<str>],
        may_be_revoked: bool,
    ) -> Result<Vec<Found>> {
        self.store.find(&Vec::from_iter(names.iter().map(AsRef::as_ref)), may_be_revoked)
    }
}

/// With the class as the store spells it.
pub(super) fn folded(selector: &Selector) -> Selector {
    let class = selector.class.as_ref().map(|class| class.trim().to_lowercase());
    Selector { class, ..selector.clone() }
}

/// Refuses tags that one device could not have together.
pub(super) fn check_tags(tags: &[Tag]) -> Result<()> {
    let mut keys = BTreeSet::new();
    match tags.iter().map(Tag::key).find(|&key| !keys.insert(key)) {
        Some(key) => Err(Error::refused(format!("the tag {key:?} is given twice"))),
        None if tags.len() > MAX_TAGS => Err(too_many()),
        None => Ok(()),
    }
}

fn too_many() -> Error {
    Error::refused(format!("a device has at most {MAX_TAGS} tags"))
}
