//! Setting aside the messages that the broker refuses, and trying them again.

use std::cell::RefCell;
use std::collections::HashSet;
use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use super::broker::{Broker, Fault, Refusal};
use super::cursor::{pace, page_size};
use super::feed::{Page, read_page};
use super::{MqttConfig, Retries, SharedStore};
use crate::config::mqtt::Prefix;
use crate::store::Feed;
use crate::{Gateway, Result};

const POLL_PERIOD: Duration = Duration::from_secs(1);
/// How often the newest run of refused messages is probed. If its first is accepted, all are tried.
const PROBE_PERIOD: Duration = Duration::from_secs(5);
const REPLAY_PERIOD: Duration = Duration::from_secs(3600);
/// After this many topics, the log names one every ten minutes.
const MOST_NAMED: usize = 100;

/// Lasts for one term.
#[derive(Default)]
pub(super) struct Refused {
    named: RefCell<(HashSet<String>, Retries)>,
    /// It goes on where it was after a lost connection, since a message of its own may be the cause.
    replay: RefCell<Replay>,
}

#[derive(Default)]
struct Replay {
    /// The feeds that it has yet to finish, each with the id that it has come to.
    left: Vec<(Feed, u64)>,
    began: Option<Instant>,
    probed: Option<Instant>,
}

impl Refused {
    pub(super) async fn set_aside(
        &self,
        store: &SharedStore,
        feed: Feed,
        refused: Vec<(u64, Refusal)>,
    ) -> Result<()> {
        if refused.is_empty() {
            return Ok(());
        }
        let reasons = Vec::from_iter(refused.iter().map(|(id, it)| (*id, it.reason.clone())));
        store.call(move |gateway| gateway.store().set_aside(feed, &reasons)).await?;
        let (topics, retries) = &mut *self.named.borrow_mut();
        for (_, refusal) in refused {
            let message =
                format_args!("MQTT: {refusal}. It is set aside: see `fyber mqtt refused`");
            match topics.len() < MOST_NAMED && topics.insert(refusal.topic.clone()) {
                true => tracing::warn!("{message}"),
                false if topics.contains(&refusal.topic) => (),
                false => retries.report(message),
            }
        }
        Ok(())
    }

    /// One step of trying them again. Returns how long to rest.
    pub(super) async fn replay(
        &self,
        broker: &Broker,
        store: &SharedStore,
        settings: &MqttConfig,
    ) -> Result<Duration, Fault> {
        let Some((feed, after)) = self.replay.borrow().left.last().copied() else {
            return self.decide(broker, store, settings).await;
        };
        let start = Instant::now();
        let tried = try_again(broker, store, settings, (feed, after), page_size(settings)).await?;
        let left = &mut self.replay.borrow_mut().left;
        left.pop();
        left.extend(tried.end.map(|end| (feed, end)));
        // Readings that are new get at least half of the time.
        Ok(pace(settings, tried.messages, start).max(start.elapsed()))
    }

    /// Starts a replay if there is cause.
    async fn decide(
        &self,
        broker: &Broker,
        store: &SharedStore,
        settings: &MqttConfig,
    ) -> Result<Duration, Fault> {
        let is_due =
            |last: Option<Instant>, period| last.is_none_or(|last| last.elapsed() >= period);
        let feeds =
            || Feed::ALL.into_iter().filter(|&feed| feed != Feed::Events || settings.events);
        let Replay { began, probed, .. } = *self.replay.borrow();
        let is_asked = store.call(|gateway| gateway.store().take_replay_request()).await?;
        if is_asked {
            broker.suspects.borrow_mut().pardon(Instant::now());
        }
        let mut has_cause = is_asked || is_due(began, REPLAY_PERIOD);
        if !has_cause && is_due(probed, PROBE_PERIOD) {
            self.replay.borrow_mut().probed = Some(Instant::now());
            for feed in feeds() {
                if let Some(id) = store.call(move |it| it.store().last_refused_run(feed)).await? {
                    has_cause |=
                        try_again(broker, store, settings, (feed, id - 1), 1).await?.accepted > 0;
                }
            }
        }
        if !has_cause {
            return Ok(POLL_PERIOD);
        }
        let replay = &mut *self.replay.borrow_mut();
        (replay.left, replay.began) =
            (feeds().map(|feed| (feed, 0)).collect(), Some(Instant::now()));
        Ok(Duration::ZERO)
    }
}

struct Tried {
    messages: u64,
    accepted: usize,
    /// The id that it came to, unless nothing was left.
    end: Option<u64>,
}

/// Publishes up to `limit` of the refused messages after an id.
async fn try_again(
    broker: &Broker,
    store: &SharedStore,
    settings: &MqttConfig,
    (feed, after): (Feed, u64),
    limit: usize,
) -> Result<Tried, Fault> {
    let prefix = settings.prefix.clone();
    let read = store.call(move |gateway| read_refused(gateway, feed, after, limit, &prefix));
    let (Page { ids, messages, end }, mut settled) = read.await?;
    let deleted: u64 = settled.iter().map(|range| range.end() - range.start() + 1).sum();
    let mut accepted = Vec::new();
    let outcome = broker
        .deliver_each(&messages, |index, answer| accepted.extend(answer.ok().map(|()| ids[index])))
        .await;
    settled.extend(
        accepted.chunk_by(|id, next| id + 1 == *next).map(|run| run[0]..=run[run.len() - 1]),
    );
    if !settled.is_empty() {
        store.call(move |gateway| gateway.store().release(feed, &settled)).await?;
    }
    if deleted > 0 {
        tracing::warn!(
            "MQTT: {deleted} refused {} were deleted before the broker took them",
            feed.name()
        );
    }
    outcome?;
    Ok(Tried {
        messages: messages.len() as u64,
        accepted: accepted.len(),
        end: (end > after).then_some(end),
    })
}

/// Also returns the ids on the way whose rows are no more.
fn read_refused(
    gateway: &mut Gateway,
    feed: Feed,
    after: u64,
    limit: usize,
    prefix: &Prefix,
) -> Result<(Page, Vec<RangeInclusive<u64>>)> {
    let (mut all, mut deleted) = (Page::default(), Vec::new());
    for range in gateway.store().refused_after(feed, after, limit)? {
        let (first, last) = range.into_inner();
        let room = (limit - all.ids.len()).min((last - first + 1) as usize);
        let page = read_page(gateway, feed, first - 1, room, prefix)?;
        // A page that is not full has come to the end of its feed.
        all.end = if page.ids.len() == room { last.min(page.end) } else { last };
        let mut next = first;
        for (id, message) in page.ids.into_iter().zip(page.messages).filter(|(id, _)| *id <= last) {
            deleted.push(next..=id - 1);
            next = id + 1;
            all.ids.push(id);
            all.messages.push(message);
        }
        deleted.push(next..=all.end);
        if all.ids.len() == limit || all.end < last {
            break;
        }
    }
    deleted.retain(|range| !range.is_empty());
    Ok((all, deleted))
}
