//! What the HTTP output needs beyond what an operator does.

use super::{Interrupt, Log, Store, damaged, events, readings};
use crate::Result;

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
