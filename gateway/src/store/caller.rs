//! Who is using a handle, and which devices exist for them.

use std::sync::Arc;

use super::Store;
use super::sql::{Conditions, Db};
use crate::{Error, MAX_TAGS, Result, Tag};

#[derive(Clone, Debug)]
pub(crate) struct Caller {
    /// What events name as their actor.
    pub(crate) actor: Arc<str>,
    /// Any device without this tag is as if it had never been enrolled.
    pub(crate) within: Option<Tag>,
    pub(crate) may_deploy: bool,
}

impl Default for Caller {
    fn default() -> Self {
        Self { actor: "program".into(), within: None, may_deploy: true }
    }
}

impl Store {
    pub(crate) fn caller(&self) -> &Caller {
        &self.db.caller
    }

    pub(crate) fn set_caller(&mut self, caller: Caller) {
        self.db.caller = caller;
    }
}

impl Conditions {
    /// Demands that the device whose id is in `column` exists for the caller.
    pub(super) fn visible(self, db: &Db, column: &str) -> Self {
        // SECURITY: A limited token finds only the devices that have its tag. [deleted: None]
        let within: Option<&Tag> = db.caller.within.as_ref();
        within.into_iter().fold(self, |all, tag| all.has(column, tag))
    }

    /// Demands that, and all of `tags`.
    pub(super) fn tagged(self, db: &Db, column: &str, tags: &[Tag]) -> Result<Self> {
        if tags.len() > MAX_TAGS {
            return Err(Error::refused(format!("select by at most {MAX_TAGS} tags")));
        }
        Ok(tags.iter().fold(self.visible(db, column), |all, tag| all.has(column, tag)))
    }

    fn has(self, column: &str, tag: &Tag) -> Self {
        let sql = format!(
            "EXISTS (SELECT 1 FROM tags WHERE tags.device = {column} AND key = ? AND value = ?)"
        );
        self.and(&sql, [tag.key(), tag.value()])
    }
}
