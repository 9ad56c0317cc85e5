//! Commands on their way from the MQTT broker, and their states on the way back.

use std::ops::Range;

use super::sql::Params;
use super::{Store, activity, commands, registry};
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
        self.keyed_commands("published IS DISTINCT FROM state", [limit])
    }

    /// The same for the commands after the id `after`, whether or not they have been published.
    pub(crate) fn commands_after(
        &self,
        after: u64,
        limit: usize,
    ) -> Result<Vec<(CommandInfo, Option<String>)>> {
        self.keyed_commands("id > ?2", (limit, after))
    }

    fn keyed_commands(
        &self,
        filter: &str,
        params: impl Params,
    ) -> Result<Vec<(CommandInfo, Option<String>)>> {
        self.read(|db| {
            // A damaged state could never be marked as published.
            let sql = format!(
                "SELECT id, idempotency_key FROM commands WHERE {filter} AND {} ORDER BY id LIMIT ?1",
                commands::HAS_STATE
            );
            let changed: Vec<(u64, Option<_>)> =
                db.all(&sql, params, |row| Ok((row.get(0)?, row.get(1).unwrap_or_default())))?;
            // Nothing had expired in 1970, so this gives the stored state, whatever the clock says.
            let describe = |(id, key)| Ok((commands::by_id(db, id, Timestamp::default())?, key));
            changed.into_iter().map(describe).collect()
        })
    }

    /// A command with this payload that was queued for `device` in this `span`.
    pub(crate) fn same_command(
        &self,
        device: &str,
        payload: &[u8],
        span: Range<Timestamp>,
    ) -> Result<Option<u64>> {
        let sql = "SELECT max(id) FROM commands
                   WHERE device = ? AND payload = ? AND created >= ? AND created < ?";
        self.read(|db| {
            Ok(db.value(sql, (registry::row(db, device)?, payload, span.start, span.end))?)
        })
    }

    /// Up to when `client` has had every command. If another has been at the broker since, the
    /// commands that wait there for this one have been queued already, and there is no such time.
    pub(crate) fn heard_by(&mut self, client: &str) -> Result<Option<Timestamp>> {
        let last = self.db.first("SELECT client, heard FROM mqtt_session", (), |row| {
            row.unpack::<(String, _)>()
        })?;
        match last {
            Some((last, _)) if last != client => {
                self.write(|db| Ok(db.run("DELETE FROM mqtt_session", ())?)).map(|()| None)
            }
            last => Ok(last.map(|(_, heard)| heard)),
        }
    }

    pub(crate) fn note_heard(&mut self, client: &str, heard: Timestamp) -> Result<()> {
        let sql = "INSERT INTO mqtt_session (client, heard) VALUES (?1, ?2)
                   ON CONFLICT (client) DO UPDATE SET heard = ?2";
        self.write(|db| Ok(db.run(sql, (client, heard))?))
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
