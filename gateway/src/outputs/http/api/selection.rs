//! The devices that a request is about.

use std::collections::BTreeMap;

use serde::Deserialize;
use utoipa::ToSchema;

use crate::{Error, Gateway, Result, Selector, Tag};

/// Devices by name, or else the unrevoked ones that meet all of `class`, `tags` and `all`.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Selection {
    #[serde(default)]
    names: Vec<String>,
    class: Option<String>,
    #[serde(default)]
    tags: BTreeMap<String, String>,
    /// It must be said, so that no slip selects the whole fleet.
    #[serde(default)]
    all: bool,
}

pub(super) enum Chosen {
    Names(Vec<String>),
    Matching(Selector),
}

impl Selection {
    pub(super) fn check(self) -> Result<Chosen> {
        let Self { names, class, tags, all } = self;
        match (names.is_empty(), all || class.is_some() || !tags.is_empty()) {
            (false, false) => Ok(Chosen::Names(names)),
            (true, true) => Ok(Chosen::Matching(Selector {
                class,
                tags: parse_tags(&tags)?,
                with_revoked: false,
            })),
            _ => Err(Error::refused(
                "select devices either by `names`, or by `class`, `tags` or `all`",
            )),
        }
    }

    pub(super) fn names(self, gateway: &Gateway) -> Result<Vec<String>> {
        match self.check()? {
            Chosen::Names(names) => Ok(names),
            Chosen::Matching(selector) => gateway.select(&selector),
        }
    }
}

pub(super) fn parse_tags(tags: &BTreeMap<String, String>) -> Result<Vec<Tag>> {
    tags.iter().map(|(key, value)| Ok(Tag::new(key, value)?)).collect()
}

/// A request that only selects devices.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(in crate::outputs::http) struct Selected {
    pub(super) devices: Selection,
}
