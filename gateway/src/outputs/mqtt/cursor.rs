//! Publishing every reading or event, in the order stored, behind a durable cursor.

use std::cell::Cell;
use std::time::{Duration, Instant};

use super::broker::{Broker, Fault, Message, keep_doing};
use super::{MqttConfig, Retries, SharedStore, senml};
use crate::config::mqtt::Prefix;
use crate::store::Log;
use crate::{EventQuery, Gateway, ReadingQuery, Result};

/// The cursor's name in the store.
const CURSOR: &str = "mqtt";
const PAGE: usize = 256;
const POLL_PERIOD: Duration = Duration::from_millis(50);
/// A gateway that is killed publishes again what it published in about this time.
const SAVE_PERIOD: Duration = Duration::from_secs(1);
/// Retention waits for the cursor for this long after each save, and so stops waiting for an output
/// that has been switched off.
const HOLD: Duration = Duration::from_secs(3600);
const RENEW_PERIOD: Duration = Duration::from_secs(600);

pub(super) struct Cursor {
    pub(super) log: Log,
    /// The id up to which the broker has accepted everything.
    position: Cell<u64>,
}

impl Cursor {
    /// Makes retention wait for the cursor from the start. If this fails, `keep_saving` logs it and
    /// tries again.
    pub(super) fn hold(gateway: &mut Gateway, log: Log) {
        let _ = gateway.store().hold_cursor(log, CURSOR, 0, HOLD);
    }

    pub(super) fn load(gateway: &mut Gateway, log: Log) -> Result<Self> {
        gateway.store().cursor(log, CURSOR).map(|position| Self { log, position: position.into() })
    }

    pub(super) async fn save(&self, store: &SharedStore) -> Result<u64> {
        let (log, position) = (self.log, self.position.get());
        store.call(move |gateway| gateway.store().hold_cursor(log, CURSOR, position, HOLD)).await?;
        Ok(position)
    }

    /// Runs whether or not there is a broker.
    pub(super) async fn keep_saving(&self, store: &SharedStore) {
        let mut retries = Retries::default();
        let mut saved: Option<(u64, Instant)> = None;
        loop {
            tokio::time::sleep(SAVE_PERIOD).await;
            if saved.is_some_and(|(at, when)| {
                at == self.position.get() && when.elapsed() < RENEW_PERIOD
            }) {
                continue;
            }
            match self.save(store).await {
                Ok(position) => saved = Some((position, Instant::now())),
                Err(cause) => retries.report(format_args!("MQTT: cannot save the cursor: {cause}")),
            }
        }
    }

    pub(super) async fn follow(
        &self,
        broker: &Broker,
        store: &SharedStore,
        settings: &MqttConfig,
    ) -> String {
        let rate = settings.max_rate.map(|rate| rate.get());
        // Under a rate limit, a page holds the readings for a tenth of a second.
        let full_page = rate.map_or(PAGE, |rate| (rate as usize / 10).clamp(1, PAGE));
        let mut limit = full_page;
        keep_doing(&format!("publish {}", self.log), async || {
            let start = Instant::now();
            let published = self.publish_page(broker, store, settings, limit).await;
            // While one message is refused, those behind it must not be repeated at every retry.
            limit = if published.is_ok() { full_page.min(2 * limit) } else { 1 };
            Ok(match (published?, rate) {
                (0, _) => POLL_PERIOD,
                (_, None) => Duration::ZERO,
                (count, Some(rate)) => {
                    (Duration::from_secs(count) / rate).saturating_sub(start.elapsed())
                }
            })
        })
        .await
    }

    async fn publish_page(
        &self,
        broker: &Broker,
        store: &SharedStore,
        settings: &MqttConfig,
        limit: usize,
    ) -> Result<u64, Fault> {
        let (after, log, prefix) = (self.position.get(), self.log, settings.prefix.clone());
        let page = store.call(move |gateway| read_page(gateway, log, after, limit, &prefix));
        let Page { ids, messages, end } = page.await?;
        let deleted_through = ids.first().map_or(end, |first| first - 1);
        self.position.set(deleted_through.max(after));
        // The cursor stops at the first message that is refused.
        let mut next = 0;
        let advance = |index: usize| {
            if index == next {
                self.position.set(ids[index]);
                next += 1;
            }
        };
        let outcome = broker.deliver_counting(&messages, advance).await;
        // Retention and erasures may have left gaps anywhere.
        if let count @ 1.. = self.position.get() - after - next as u64 {
            tracing::warn!(
                "MQTT: retention deleted {count} {log} before they were published, or they were erased"
            );
        }
        outcome.map(|()| messages.len() as u64)
    }
}

struct Page {
    ids: Vec<u64>,
    messages: Vec<Message>,
    /// Where the log goes on.
    end: u64,
}

fn read_page(
    gateway: &Gateway,
    log: Log,
    after: u64,
    limit: usize,
    prefix: &Prefix,
) -> Result<Page> {
    let ((ids, messages), end) = match log {
        Log::Readings => {
            let page = gateway.readings(&ReadingQuery { after, limit, ..Default::default() })?;
            let messages = page.readings.iter().map(|it| {
                (it.id, Message::json(prefix.reading(&it.device, &it.name), &senml::pack(it)))
            });
            (messages.unzip(), page.cursor)
        }
        Log::Events => {
            let page = gateway.events(&EventQuery { after, limit, ..Default::default() })?;
            let messages =
                page.events.iter().map(|it| (it.id, Message::json(prefix.event(it.kind), it)));
            (messages.unzip(), page.cursor)
        }
    };
    Ok(Page { ids, messages, end })
}
