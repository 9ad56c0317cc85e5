//! What the HTTP output needs beyond what an operator does.

use std::ops::Range;

use super::query::{VALUE_COLUMNS, value};
use super::readings::BLOCK_BITS;
use super::{Interrupt, Log, Store, damaged, events, readings, registry};
use crate::{Result, Timestamp, Value};

/// A reading without its names, which take longer to fetch than all the rest.
pub(crate) struct Sample {
    pub(crate) id: u64,
    pub(crate) sensor: i64,
    /// Its arrival stands in for an unknown time.
    pub(crate) millis: i64,
    pub(crate) received: Timestamp,
    pub(crate) value: Value,
}

/// How one log's delivery to one webhook goes.
pub(crate) struct Delivery {
    pub(crate) webhook: String,
    pub(crate) log: String,
    pub(crate) failures: u64,
    pub(crate) is_failing: bool,
}

impl Store {
    /// Makes the query under way fail, from another thread.
    pub(crate) fn interrupt(&self) -> Interrupt {
        self.db.interrupt()
    }

    /// Shows `visit` a device's readings that were measured in a span, some at a time and the last
    /// stored first, for as long as it returns true. Returns whether that was to the end.
    pub(crate) fn each_sample(
        &self,
        device: &str,
        millis: Range<i64>,
        mut visit: impl FnMut(Vec<Sample>) -> bool,
    ) -> Result<bool> {
        self.read(|db| {
            let device = registry::row(db, device)?;
            let sql = "SELECT id FROM blocks WHERE latest >= ? AND earliest < ? ORDER BY id DESC";
            let blocks: Vec<i64> = db.all(sql, (millis.start, millis.end), |row| row.get(0))?;
            let sql = format!(
                "SELECT id, sensor, coalesce(time, received), received, {VALUE_COLUMNS}
                 FROM readings {} WHERE id >> {BLOCK_BITS} = ? AND device = ?
                     AND coalesce(time, received) >= ? AND coalesce(time, received) < ?
                 ORDER BY id DESC",
                db.index_hint(Some("readings_by_block_and_device")),
            );
            for (done, &block) in (1..).zip(&blocks) {
                let samples = db.all(&sql, (block, device, millis.start, millis.end), |row| {
                    let sample = row.unpack().and_then(|(id, sensor, millis, received)| {
                        Ok(Sample { id, sensor, millis, received, value: value(row, 4)? })
                    });
                    Ok(damaged::skip(sample, || "a reading".into()))
                })?;
                if !visit(samples.into_iter().flatten().collect()) {
                    return Ok(done == blocks.len());
                }
                db.renew_snapshot()?;
            }
            Ok(true)
        })
    }

    /// Each consumer that has saved a cursor, and how many entries have been stored past it.
    pub(crate) fn backlogs(&self, log: Log) -> Result<Vec<(String, u64)>> {
        self.read(|db| {
            let last = match log {
                Log::Readings => readings::last_id(db)?,
                Log::Events => events::last_id(db)?,
            };
            let sql = format!("SELECT name, position FROM {} ORDER BY name", log.cursors());
            let all = db.all(&sql, (), |row| {
                Ok(damaged::skip(row.unpack::<(String, u64)>(), || "a cursor".into()))
            })?;
            let backlog = |(name, at)| (name, last.cast_unsigned().saturating_sub(at));
            Ok(all.into_iter().flatten().map(backlog).collect())
        })
    }

    pub(crate) fn deliveries(&self) -> Result<Vec<Delivery>> {
        let sql = "SELECT name, log, failures, failing FROM webhooks ORDER BY name, log";
        self.read(|db| {
            let all =
                db.all(sql, (), |row| Ok(damaged::skip(row.unpack(), || "a webhook".into())))?;
            let describe = |(webhook, log, failures, is_failing)| Delivery {
                webhook,
                log,
                failures,
                is_failing,
            };
            Ok(all.into_iter().flatten().map(describe).collect())
        })
    }
}
