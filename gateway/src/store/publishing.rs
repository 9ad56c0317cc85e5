//! How far readings and commands have been published.

use std::time::Duration;

use super::{Sql, Store, commands, query};
use crate::core::job::DeviceRow;
use crate::time::millis;
use crate::{CommandInfo, CommandState, Result, Timestamp};

impl Store {
    /// Saves a cursor, and keeps `max_age` from passing it until a server has run for `hold` more.
    pub(crate) fn hold_cursor(&mut self, name: &str, position: u64, hold: Duration) -> Result<()> {
        self.write(|db| {
            query::save_cursor(db, name, position)?;
            let sql =
                "UPDATE cursors SET held_until = (SELECT millis FROM service) + ? WHERE name = ?";
            Ok(db.run(sql, (millis(hold), name)).map(drop)?)
        })
    }

    /// The oldest commands that are not in the state last published, with their idempotency keys.
    pub(crate) fn unpublished_commands(
        &mut self,
        now: Timestamp,
        limit: usize,
    ) -> Result<Vec<(CommandInfo, Option<String>)>> {
        // An expiry is made final before it is published, whatever the clock does afterwards.
        let sql = "SELECT device FROM commands WHERE finished IS NULL AND expires <= ? LIMIT ?";
        let late: Vec<DeviceRow> =
            self.db.all(sql, (now.unix_millis(), limit), |row| row.get(0))?;
        if !late.is_empty() {
            let close = |db: &_, row| commands::close_expired(db, row, now.unix_millis());
            self.write(|db| Ok(late.into_iter().try_for_each(|row| close(db, row))?))?;
        }
        self.read(|db| {
            let sql = "SELECT id, idempotency_key FROM commands WHERE published IS NOT state
                       ORDER BY id LIMIT ?";
            let changed: Vec<(u64, _)> = db.all(sql, [limit], |row| row.try_into())?;
            // As of 1970, which is to say as stored.
            let describe = |(id, key)| Ok((commands::by_id(db, id, Timestamp::default())?, key));
            changed.into_iter().map(describe).collect()
        })
    }

    pub(crate) fn mark_published(&mut self, commands: &[(u64, CommandState)]) -> Result<()> {
        self.write(|db| {
            for (id, state) in commands {
                db.run("UPDATE commands SET published = ? WHERE id = ?", (state.name(), id))?;
            }
            Ok(())
        })
    }
}
