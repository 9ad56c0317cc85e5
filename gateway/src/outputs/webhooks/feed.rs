//! One log on its way to one receiver.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use hyper::StatusCode;
use tokio::time::sleep;

use super::WebhookConfig;
use super::request::{Client, Failure, Message};
use crate::outputs::delivery::{Retries, SharedStore};
use crate::store::Log;
use crate::{EventQuery, Gateway, ReadingQuery, Result};

const EVENTS_AT_ONCE: usize = 64;
const READINGS_IN_A_REQUEST: usize = 500;
/// After a 413, requests try to grow again once this many have been accepted.
const ACCEPTED_BEFORE_GROWING: u32 = 100;
const POLL_PERIOD: Duration = Duration::from_millis(200);
/// A gateway that is killed delivers again what it delivered in about this time.
const SAVE_PERIOD: Duration = Duration::from_secs(1);
/// Retention waits for a receiver for this long after it last took something, or lacked nothing.
const HOLD: Duration = Duration::from_secs(7 * 86_400);
const RENEW_PERIOD: Duration = Duration::from_secs(600);

pub(super) struct Feed {
    name: String,
    settings: WebhookConfig,
    dir: PathBuf,
    pub(super) log: Log,
    /// Read from the store at the start of each term.
    place: Option<Place>,
    /// Made anew after each failure, so that a changed `ca_file` needs no restart.
    client: Option<Client>,
    /// The most readings in a request.
    size: usize,
    /// The requests that were accepted since that has changed.
    accepted: u32,
    /// How many were in the request that has failed, so that it is repeated with the same id.
    to_repeat: Option<usize>,
    /// What the store has been told of whether deliveries fail.
    is_failing: Option<bool>,
}

struct Place {
    /// The id up to which the receiver has accepted everything.
    position: u64,
    /// What was last saved, and when, unless nothing has been in this term.
    saved: (u64, Option<Instant>),
}

/// Returns the cursor's position. A new one is at the start, and holds retention from now on.
pub(super) fn open_cursor(gateway: &mut Gateway, name: &str, log: Log) -> Result<u64> {
    if !gateway.store().has_cursor(log, name)? {
        gateway.store().hold_cursor(log, name, 0, HOLD)?;
    }
    gateway.store().cursor(log, name)
}

impl Feed {
    pub(super) fn new(name: &str, settings: &WebhookConfig, dir: &Path, log: Log) -> Self {
        Self {
            name: name.into(),
            settings: settings.clone(),
            dir: dir.into(),
            log,
            place: None,
            client: None,
            size: READINGS_IN_A_REQUEST,
            accepted: 0,
            to_repeat: None,
            is_failing: None,
        }
    }

    pub(super) fn cursor(&self) -> String {
        format!("webhook:{}", self.name)
    }

    /// Never returns.
    pub(super) async fn follow(&mut self, store: &SharedStore) {
        let mut retries = Retries::default();
        loop {
            let outcome = self.deliver_page(store).await;
            // The store's failure to take this note shows soon enough.
            let _ = self.note(store, outcome.is_err()).await;
            match outcome {
                Ok(is_idle) => {
                    if std::mem::take(&mut retries).failures > 0 {
                        tracing::info!("webhook {}: {} are delivered again", self.name, self.log);
                    }
                    sleep(if is_idle { POLL_PERIOD } else { Duration::ZERO }).await;
                }
                Err(cause) => {
                    let Self { name, log, .. } = &self;
                    retries.report(format_args!(
                        "webhook {name}: cannot deliver {log}, and will keep trying: {cause}"
                    ));
                    self.client = None;
                    retries.back_off().await;
                }
            }
        }
    }

    /// Saves the place, which the next leader may move on.
    pub(super) async fn end_term(&mut self, store: &SharedStore) {
        if self.place.as_ref().is_some_and(|place| place.position != place.saved.0)
            && let Err(cause) = self.save(store).await
        {
            tracing::warn!(
                "webhook {}: some {} may come again, since {cause}",
                self.name,
                self.log
            );
        }
        (self.place, self.is_failing) = (None, None);
    }

    /// Returns whether there was nothing to deliver.
    async fn deliver_page(&mut self, store: &SharedStore) -> Result<bool, Failure> {
        let (cursor, log) = (self.cursor(), self.log);
        let after = match &self.place {
            Some(place) => place.position,
            None => {
                let position = store.call(move |it| open_cursor(it, &cursor, log)).await?;
                self.place.insert(Place { position, saved: (position, None) }).position
            }
        };
        // Read afresh for each try, so that nothing is sent once it has been erased.
        let (messages, end) = self.read_page(store, after).await?;
        let missed = match log == Log::Events && after > 0 && end > after {
            true => store.call(move |it| it.store().events_deleted_after(after)).await?,
            false => 0,
        };
        if !messages.is_empty() {
            let keys = self.settings.load_keys(&self.dir)?;
            let client = match &self.client {
                Some(client) => client.clone(),
                None => self.client.insert(Client::new(&self.settings, &self.dir)?).clone(),
            };
            for message in &messages {
                self.to_repeat = Some(message.count);
                client.post(message, &keys).await.inspect_err(|failure| {
                    if matches!(failure, Failure::Refused(StatusCode::PAYLOAD_TOO_LARGE)) {
                        (self.size, self.accepted) = (message.count.div_ceil(2), 0);
                        self.to_repeat = None;
                    }
                })?;
                (self.to_repeat, self.accepted) = (None, self.accepted + 1);
                if self.accepted == ACCEPTED_BEFORE_GROWING {
                    (self.size, self.accepted) = (READINGS_IN_A_REQUEST.min(2 * self.size), 0);
                }
                self.advance(store, message.last).await?;
            }
        }
        if missed > 0 {
            tracing::warn!("webhook {}: {missed} events were deleted before delivery", self.name);
        }
        self.advance(store, end).await?;
        Ok(messages.is_empty())
    }

    /// The next messages, and where the log goes on after them.
    async fn read_page(&self, store: &SharedStore, after: u64) -> Result<(Vec<Message>, u64)> {
        if self.log == Log::Events {
            let kinds = self.settings.kinds.clone();
            let query = EventQuery { after, kinds, limit: EVENTS_AT_ONCE, ..Default::default() };
            let page = store.call(move |gateway| gateway.events(&query)).await?;
            return Ok((page.events.iter().map(Message::of_event).collect(), page.cursor));
        }
        let limit = self.to_repeat.unwrap_or(self.size);
        let query = ReadingQuery { after, limit, ..Default::default() };
        let page = store.call(move |gateway| gateway.readings(&query)).await?;
        Ok((Message::of_readings(&page.readings).into_iter().collect(), page.cursor))
    }

    async fn advance(&mut self, store: &SharedStore, position: u64) -> Result<()> {
        let Some(place) = &mut self.place else { return Ok(()) };
        place.position = position;
        let period = if position == place.saved.0 { RENEW_PERIOD } else { SAVE_PERIOD };
        match place.saved.1.is_none_or(|when| when.elapsed() >= period) {
            true => self.save(store).await,
            false => Ok(()),
        }
    }

    async fn save(&mut self, store: &SharedStore) -> Result<()> {
        let (cursor, log) = (self.cursor(), self.log);
        let Some(place) = &mut self.place else { return Ok(()) };
        let position = place.position;
        store.call(move |it| it.store().hold_cursor(log, &cursor, position, HOLD)).await?;
        place.saved = (position, Some(Instant::now()));
        Ok(())
    }

    async fn note(&mut self, store: &SharedStore, has_failed: bool) -> Result<()> {
        if has_failed || self.is_failing != Some(false) {
            let (name, log) = (self.name.clone(), self.log);
            store.call(move |it| it.store().note_delivery(&name, log, has_failed)).await?;
            self.is_failing = Some(has_failed);
        }
        Ok(())
    }
}
