//! Printing the readings or the events from a cursor on.

use anyhow::Result;
use fyber_gateway::Error;

use crate::console::{self, Console};

pub(super) struct Paged<T> {
    pub(super) items: Vec<T>,
    pub(super) cursor: u64,
    pub(super) more: bool,
}

/// Gives the page after a cursor: oldest first, or with `true` newest first.
pub(super) trait Fetch<T>: FnMut(u64, bool) -> Result<Paged<T>, Error> {}

impl<T, F: FnMut(u64, bool) -> Result<Paged<T>, Error>> Fetch<T> for F {}

/// Shows every page, and if it is to `follow`, those that come later.
pub(super) fn print<T>(
    mut fetch: impl Fetch<T>,
    mut after: u64,
    follow: bool,
    console: &mut Console,
    mut show: impl FnMut(&mut Console, &[T]) -> Result<()>,
) -> Result<()> {
    let mut is_waiting = false;
    loop {
        let page = match fetch(after, false) {
            Err(away @ Error::DatabaseAway { .. }) if follow => {
                if !std::mem::replace(&mut is_waiting, true) {
                    console::warning(format_args!("{away}; waiting for it"));
                }
                console.pause()?;
                continue;
            }
            page => page?,
        };
        show(console, &page.items)?;
        (after, is_waiting) = (page.cursor, false);
        match (page.more, follow) {
            (true, _) => {}
            (false, true) => console.pause()?,
            (false, false) => return Ok(()),
        }
    }
}

/// The cursor after which just `count` items follow.
pub(super) fn before_newest<T>(
    mut fetch: impl Fetch<T>,
    mut count: usize,
    id: fn(&T) -> u64,
) -> Result<u64> {
    let mut after = 0;
    loop {
        let page = fetch(after, true)?;
        match page.items.get(count) {
            Some(item) => return Ok(id(item)),
            None if !page.more => return Ok(0),
            None => (after, count) = (page.cursor, count - page.items.len()),
        }
    }
}
