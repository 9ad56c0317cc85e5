//! Publishing every reading or event, in the order stored, behind a durable cursor.

use std::cell::Cell;
use std::time::{Duration, Instant};

use super::broker::{Broker, Fault, Refusal, keep_doing};
use super::feed::{Page, read_page};
use super::refused::Refused;
use super::{MqttConfig, Retries, SharedStore};
use crate::store::{Feed, Log};
use crate::{Gateway, Result};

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
    /// The id up to which everything is accepted by the broker, or set aside.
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
        refused: &Refused,
    ) -> String {
        let full_page = page_size(settings);
        let (mut limit, mut ahead) = (full_page, None);
        keep_doing(&format!("publish {}", self.log), async || {
            let start = Instant::now();
            let published =
                self.publish_page(broker, store, settings, refused, limit, &mut ahead).await;
            // While one message must wait, those behind it must not be repeated at every retry.
            limit = if published.is_ok() { full_page.min(2 * limit) } else { 1 };
            Ok(match published? {
                0 => POLL_PERIOD,
                count => pace(settings, count, start),
            })
        })
        .await
    }

    async fn publish_page(
        &self,
        broker: &Broker,
        store: &SharedStore,
        settings: &MqttConfig,
        refused: &Refused,
        limit: usize,
        ahead: &mut Option<Page>,
    ) -> Result<u64, Fault> {
        let (after, log) = (self.position.get(), self.log);
        let feed = if log == Log::Readings { Feed::Readings } else { Feed::Events };
        let read = |after| {
            let prefix = settings.prefix.clone();
            store.call(move |gateway| read_page(gateway, feed, after, limit, &prefix))
        };
        let Page { ids, messages, end } = match ahead.take() {
            Some(page) => page,
            None => read(after).await?,
        };
        let deleted_through = ids.first().map_or(end, |first| first - 1);
        self.position.set(deleted_through.max(after));

        let (mut answered, mut lasting, mut passing) = (0, Vec::new(), None);
        let note = |index: usize, answer: Result<(), Refusal>| {
            match answer {
                _ if passing.is_some() => return,
                Err(refusal) if refusal.is_passing => return passing = Some(refusal),
                Err(refusal) => lasting.push((ids[index], refusal)),
                // The connection may be lost at any moment, and this task be dropped with it.
                Ok(()) if lasting.is_empty() => self.position.set(ids[index]),
                Ok(()) => (),
            }
            answered = index + 1;
        };
        // In a backlog, the next page is read while the broker takes this one.
        let is_behind = ids.len() == PAGE && settings.max_rate.is_none();
        let next = async { read(*ids.last().filter(|_| is_behind)?).await.ok() };
        let (delivered, next) = tokio::join!(broker.deliver_each(&messages, note), next);
        delivered?;
        refused.set_aside(store, feed, lasting).await?;
        ids[..answered].last().inspect(|&&id| self.position.set(id));
        // Retention and erasures may have left gaps anywhere.
        if let count @ 1.. = self.position.get() - after - answered as u64 {
            tracing::warn!(
                "MQTT: retention deleted {count} {log} before they were published, or they were erased"
            );
        }
        *ahead = next.filter(|_| passing.is_none());
        passing.map_or(Ok(messages.len() as u64), |refusal| Err(refusal.into()))
    }
}

/// Under a rate limit, a page holds the readings for a tenth of a second.
pub(super) fn page_size(settings: &MqttConfig) -> usize {
    settings.max_rate.map_or(PAGE, |rate| (rate.get() as usize / 10).clamp(1, PAGE))
}

/// How long to rest after publishing `count` messages since `start`.
pub(super) fn pace(settings: &MqttConfig, count: u64, start: Instant) -> Duration {
    let allowed = settings.max_rate.map(|rate| Duration::from_secs(count) / rate.get());
    allowed.unwrap_or_default().saturating_sub(start.elapsed())
}
