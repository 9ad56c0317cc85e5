//! How far commands have been published.

use super::{Store, activity, commands};
use crate::{CommandInfo, CommandState, Result, Timestamp};

impl Store {
    /// The oldest commands that are not in the state last published, with their idempotency keys.
    pub(crate) fn unpublished_commands(
        &mut self,
        now: Timestamp,
        limit: usize,
    ) -> Result<Vec<(CommandInfo, Option<String>)>> {
        // An expiry is made final before it is published, whatever the clock does afterwards.
        self.close_late_commands(now, limit)?;
        self.read(|db| {
            // A damaged state could never be marked as published.
            let sql = format!(
                "SELECT id, idempotency_key FROM commands
                 WHERE published IS DISTINCT FROM state AND {} ORDER BY id LIMIT ?",
                commands::HAS_STATE
            );
            let changed: Vec<(u64, Option<_>)> =
                db.all(&sql, [limit], |row| Ok((row.get(0)?, row.get(1).unwrap_or_default())))?;
            // Nothing had expired in 1970, so this gives the stored state, whatever the clock says.
            let describe = |(id, key)| Ok((commands::by_id(db, id, Timestamp::default())?, key));
            changed.into_iter().map(describe).collect()
        })
    }

    pub(crate) fn mark_published(&mut self, commands: &[(u64, CommandState)]) -> Result<()> {
        self.write(|db| {
            let devices = commands.iter().map(|&(id, _)| commands::device_of(db, id));
            activity::lock(db, devices.collect::<Result<Vec<_>, _>>()?.into_iter().flatten())?;
            for (id, state) in commands {
                db.run("UPDATE commands SET published = ? WHERE id = ?", (state.name(), id))?;
            }
            Ok(())
        })
    }
}
