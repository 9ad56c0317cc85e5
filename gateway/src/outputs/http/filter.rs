//! Finding a page of devices in the census.

use std::sync::Arc;

use crate::core::job::DeviceRow;
use crate::name::{fold, searchable};
use crate::store::{Health, Slice, Traits};
use crate::{Suite, Tag};

pub(super) struct Filter {
    pub(super) search: Option<String>,
    pub(super) class: Option<String>,
    pub(super) tags: Vec<Tag>,
    pub(super) suite: Option<Suite>,
    pub(super) firmware: Option<String>,
    pub(super) health: Option<Health>,
    pub(super) revoked: Option<bool>,
    pub(super) clone_warning: Option<bool>,
    pub(super) pending: Option<bool>,
}

pub(super) struct Matches {
    /// On all pages.
    pub(super) total: usize,
    /// On earlier pages.
    pub(super) skipped: usize,
    /// By name.
    pub(super) rows: Vec<DeviceRow>,
    /// The folded name of the last of those.
    pub(super) last: Option<String>,
    pub(super) more: bool,
}

/// Which devices of a group pass.
#[derive(Clone, Copy, PartialEq)]
enum Verdict {
    None,
    ByName,
    All,
}

impl Filter {
    /// The first `limit` devices that pass and come after the name `after`.
    pub(super) fn find(&self, census: &[Arc<Slice>], after: Option<&str>, limit: usize) -> Matches {
        let search = searchable(self.search.as_deref().unwrap_or_default().trim());
        let (after, mut total, mut page) = (fold(after.unwrap_or_default()), 0, Vec::new());
        let mut skipped = 0;
        for slice in census {
            let verdicts =
                Vec::from_iter(slice.groups.iter().map(|it| self.judge(&it.traits, &search)));
            let passing = |after| {
                slice.devices(after).filter(|device| match verdicts[device.group] {
                    Verdict::ByName => device.searchable_name.contains(&search),
                    verdict => verdict == Verdict::All,
                })
            };
            for device in passing("") {
                total += 1;
                skipped += usize::from(*device.folded_name <= *after);
            }
            // Once the page is full, only names before its last can get in.
            let bar = page.get(limit).map(|&(name, _)| name);
            let found = passing(&after).map(|device| (device.folded_name, device.row));
            page.extend(
                found.take_while(|&(name, _)| bar.is_none_or(|bar| name < bar)).take(limit + 1),
            );
            page.sort();
            page.truncate(limit + 1);
        }
        let more = page.len() > limit;
        page.truncate(limit);
        let last = page.last().map(|&(name, _)| name.to_owned());
        Matches { total, skipped, rows: page.into_iter().map(|(_, row)| row).collect(), last, more }
    }

    fn judge(&self, traits: &Traits, search: &str) -> Verdict {
        let passes =
            self.class.as_ref().is_none_or(|it| it.trim().eq_ignore_ascii_case(&traits.class))
                && traits.has_tags(&self.tags)
                && self.suite.is_none_or(|suite| traits.suite == Some(suite))
                && self.firmware.as_deref().is_none_or(|it| traits.firmware.as_deref() == Some(it))
                && self.health.is_none_or(|health| health == traits.health)
                && self.revoked.is_none_or(|is| is == (traits.health == Health::Revoked))
                && self.clone_warning.is_none_or(|has| has == traits.has_clone_warning)
                && self.pending.is_none_or(|has| has == traits.has_pending_commands);
        let has_it = |firmware: &str| searchable(firmware).contains(search);
        match passes {
            false => Verdict::None,
            true if search.is_empty() || traits.firmware.as_deref().is_some_and(has_it) => {
                Verdict::All
            }
            true => Verdict::ByName,
        }
    }
}
