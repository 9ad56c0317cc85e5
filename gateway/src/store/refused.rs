//! The messages that the MQTT broker has refused, as ranges of the ids that they are made from.

#[cfg(feature = "mqtt")]
use std::ops::RangeInclusive;

#[cfg(feature = "mqtt")]
use super::sql::{Db, SqlResult};
use super::{Store, damaged};
use crate::{RefusedMessages, Result, Timestamp};

/// What the MQTT output publishes by id.
#[cfg(feature = "mqtt")]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Feed {
    Readings,
    Events,
    /// The states of commands.
    Results,
}

#[cfg(feature = "mqtt")]
impl Feed {
    pub(crate) const ALL: [Self; 3] = [Self::Readings, Self::Events, Self::Results];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Readings => "readings",
            Self::Events => "events",
            Self::Results => "results",
        }
    }
}

impl Store {
    pub(crate) fn refused_messages(&self) -> Result<Vec<RefusedMessages>> {
        let sql =
            "SELECT feed, reason, CAST(sum(last_id - first_id + 1) AS BIGINT) FROM refused_messages
                   GROUP BY feed, reason ORDER BY feed, reason";
        let describe = |(kind, reason, messages)| RefusedMessages { kind, reason, messages };
        self.read(|db| {
            let all =
                db.all(sql, (), |row| Ok(damaged::skip(row.unpack(), || "a refusal".into())))?;
            Ok(all.into_iter().flatten().map(describe).collect())
        })
    }

    pub(crate) fn ask_for_replay(&mut self, now: Timestamp) -> Result<()> {
        self.operate(|db| {
            db.run("DELETE FROM mqtt_replays", ())?;
            Ok(db.run("INSERT INTO mqtt_replays (asked) VALUES (?)", [now])?)
        })
    }
}

#[cfg(feature = "mqtt")]
impl Store {
    /// Whether an operator has asked for a replay since the last call.
    pub(crate) fn take_replay_request(&mut self) -> Result<bool> {
        let is_asked = self.db.value("SELECT EXISTS (SELECT 1 FROM mqtt_replays)", ())?;
        if is_asked {
            self.write(|db| Ok(db.run("DELETE FROM mqtt_replays", ())?))?;
        }
        Ok(is_asked)
    }

    /// Notes that the messages with these ids, which are in order, were refused for these reasons.
    pub(crate) fn set_aside(&mut self, feed: Feed, refused: &[(u64, String)]) -> Result<()> {
        self.write(|db| {
            for run in refused.chunk_by(|(id, _), (next, _)| id + 1 == *next) {
                let ((first, _), (last, reason)) = (&run[0], &run[run.len() - 1]);
                let joined = take_overlap(db, feed, first.saturating_sub(1)..=last + 1)?;
                let (first, last) = joined
                    .iter()
                    .fold((*first, *last), |(first, last), it| (first.min(it.0), last.max(it.1)));
                insert(db, feed, first..=last, reason)?;
            }
            Ok(())
        })
    }

    /// Forgets the refusals of these ids.
    pub(crate) fn release(&mut self, feed: Feed, ranges: &[RangeInclusive<u64>]) -> Result<()> {
        self.write(|db| {
            for range in ranges {
                for (first, last, reason) in take_overlap(db, feed, range.clone())? {
                    insert(db, feed, first..=range.start().saturating_sub(1), &reason)?;
                    insert(db, feed, range.end() + 1..=last, &reason)?;
                }
            }
            Ok(())
        })
    }

    /// The first few ranges of refused ids after the id `after`.
    pub(crate) fn refused_after(
        &self,
        feed: Feed,
        after: u64,
        limit: usize,
    ) -> Result<Vec<RangeInclusive<u64>>> {
        let sql = "SELECT first_id, last_id FROM refused_messages
                   WHERE feed = ?1 AND last_id > ?2 AND first_id >= coalesce((SELECT max(first_id)
                       FROM refused_messages WHERE feed = ?1 AND first_id <= ?2), 0)
                   ORDER BY first_id LIMIT ?3";
        let ranges: Vec<(u64, u64)> =
            self.db.all(sql, (feed.name(), after, limit), |row| row.unpack())?;
        Ok(ranges.into_iter().map(|(first, last)| first.max(after + 1)..=last).collect())
    }

    /// The first id in the newest range.
    pub(crate) fn last_refused_run(&self, feed: Feed) -> Result<Option<u64>> {
        let sql = "SELECT max(first_id) FROM refused_messages WHERE feed = ?";
        Ok(self.db.value(sql, [feed.name()])?)
    }
}

/// Deletes and returns the ranges that have an id in `range`.
#[cfg(feature = "mqtt")]
fn take_overlap(
    db: &Db,
    feed: Feed,
    range: RangeInclusive<u64>,
) -> SqlResult<Vec<(u64, u64, String)>> {
    let sql = "DELETE FROM refused_messages
               WHERE feed = ?1 AND last_id >= ?2 AND first_id <= ?3 AND first_id >= coalesce((SELECT
                   max(first_id) FROM refused_messages WHERE feed = ?1 AND first_id <= ?2), 0)
               RETURNING first_id, last_id, reason";
    db.all(sql, (feed.name(), range.start(), range.end()), |row| row.unpack())
}

#[cfg(feature = "mqtt")]
fn insert(db: &Db, feed: Feed, range: RangeInclusive<u64>, reason: &str) -> SqlResult<()> {
    if range.is_empty() {
        return Ok(());
    }
    let sql = "INSERT INTO refused_messages (feed, first_id, last_id, reason) VALUES (?, ?, ?, ?)";
    db.run(sql, (feed.name(), range.start(), range.end(), reason))
}
