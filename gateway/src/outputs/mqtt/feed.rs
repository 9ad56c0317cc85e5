//! The messages that are made from the rows of the store.

use serde::Serialize;

use super::broker::Message;
use super::senml;
use crate::config::mqtt::Prefix;
use crate::store::Feed;
use crate::{CommandInfo, EventQuery, Gateway, ReadingQuery, Result};

#[derive(Default)]
pub(super) struct Page {
    pub(super) ids: Vec<u64>,
    pub(super) messages: Vec<Message>,
    /// Where the feed goes on.
    pub(super) end: u64,
}

pub(super) fn read_page(
    gateway: &mut Gateway,
    feed: Feed,
    after: u64,
    limit: usize,
    prefix: &Prefix,
) -> Result<Page> {
    let ((ids, messages), end) = match feed {
        Feed::Readings => {
            let page = gateway.readings(&ReadingQuery { after, limit, ..Default::default() })?;
            let messages = page.readings.iter().map(|it| {
                (it.id, Message::json(prefix.reading(&it.device, &it.name), &senml::pack(it)))
            });
            (messages.unzip(), page.cursor)
        }
        Feed::Events => {
            let page = gateway.events(&EventQuery { after, limit, ..Default::default() })?;
            let messages =
                page.events.iter().map(|it| (it.id, Message::json(prefix.event(it.kind), it)));
            (messages.unzip(), page.cursor)
        }
        Feed::Results => {
            let commands = gateway.store().commands_after(after, limit)?;
            let end = commands.get(limit - 1).map_or(i64::MAX as u64, |(last, _)| last.id);
            (commands.into_iter().map(|it| (it.0.id, result(it, prefix))).unzip(), end)
        }
    };
    Ok(Page { ids, messages, end })
}

pub(super) fn result(
    (command, idempotency_key): (CommandInfo, Option<String>),
    prefix: &Prefix,
) -> Message {
    #[derive(Serialize)]
    struct Progress {
        #[serde(flatten)]
        command: CommandInfo,
        idempotency_key: Option<String>,
    }
    Message::json(prefix.results(&command.device), &Progress { command, idempotency_key })
}
