//! How far each consumer has come in the readings, or in the events.

use super::Store;
use super::sql::{Db, SqlResult};
use crate::Result;

/// What is kept in order, for consumers to follow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Log {
    Readings,
    Events,
}

impl Log {
    pub(super) fn cursors(self) -> &'static str {
        match self {
            Self::Readings => "cursors",
            Self::Events => "event_cursors",
        }
    }

    /// The id up to which no cursor keeps entries from being deleted for their age.
    pub(super) fn released(self, db: &Db) -> SqlResult<i64> {
        // If the broker has accepted nothing since some refusal, its cursor counts as standing there.
        let sql = format!(
            "SELECT min(coalesce((SELECT first_id - 1 FROM (SELECT first_id, last_id FROM refused_messages
                     WHERE feed = '{self}' ORDER BY first_id DESC LIMIT 1) AS newest
                 WHERE name = 'mqtt' AND last_id >= position AND first_id <= position), position))
             FROM {} WHERE held_until > (SELECT millis FROM service)",
            self.cursors()
        );
        Ok(db.value::<Option<i64>>(&sql, ())?.unwrap_or(i64::MAX))
    }
}

impl std::fmt::Display for Log {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Readings => "readings",
            Self::Events => "events",
        })
    }
}

impl Store {
    pub(crate) fn cursor(&self, log: Log, name: &str) -> Result<u64> {
        let sql = format!("SELECT position FROM {} WHERE name = ?", log.cursors());
        self.read(|db| Ok(db.first(&sql, [name], |row| row.get(0))?.unwrap_or(0)))
    }

    pub(crate) fn save_cursor(&mut self, name: &str, position: u64) -> Result<()> {
        self.write(|db| Ok(save(db, name, position)?))
    }
}

pub(super) fn save(db: &Db, name: &str, position: u64) -> SqlResult<()> {
    let sql = "INSERT INTO cursors (name, position) VALUES (?1, ?2)
               ON CONFLICT (name) DO UPDATE SET position = ?2";
    db.run(sql, (name, position))
}

/// For the outputs, of which one gateway at a time delivers.
#[cfg(any(feature = "mqtt", feature = "webhooks"))]
impl Store {
    /// Tries to become the one handle with this role. It stays that until it resigns or its
    /// connection is lost, after which its calls fail.
    pub(crate) fn lead(&mut self, role: super::Role) -> Result<bool> {
        Ok(self.db.lead(role)?)
    }

    pub(crate) fn resign(&mut self) {
        self.db.resign();
    }

    /// Moves a cursor, but never back, and keeps `max_age` from passing it until a server has run
    /// for `hold` more.
    pub(crate) fn hold_cursor(
        &mut self,
        log: Log,
        name: &str,
        position: u64,
        hold: std::time::Duration,
    ) -> Result<()> {
        let table = log.cursors();
        let sql = format!(
            "INSERT INTO {table} (name, position, held_until)
             VALUES (?1, ?2, (SELECT millis FROM service) + ?3)
             ON CONFLICT (name) DO UPDATE SET held_until = excluded.held_until,
                 position = CASE WHEN {table}.position > ?2 THEN {table}.position ELSE ?2 END"
        );
        self.write(|db| Ok(db.run(&sql, (name, position, crate::time::millis(hold)))?))
    }
}

#[cfg(feature = "webhooks")]
impl Store {
    pub(crate) fn has_cursor(&self, log: Log, name: &str) -> Result<bool> {
        let sql = format!("SELECT count(*) FROM {} WHERE name = ?", log.cursors());
        self.read(|db| Ok(db.value(&sql, [name])?))
    }

    /// Counts a delivery to a webhook that has failed, or notes that they work again.
    pub(crate) fn note_delivery(&mut self, name: &str, log: Log, has_failed: bool) -> Result<()> {
        let sql = "INSERT INTO webhooks (name, log, failures, failing) VALUES (?1, ?2, ?3, ?4)
                   ON CONFLICT (name, log) DO UPDATE
                   SET failures = webhooks.failures + ?3, failing = ?4";
        self.write(|db| Ok(db.run(sql, (name, log.to_string(), has_failed, has_failed))?))
    }
}
