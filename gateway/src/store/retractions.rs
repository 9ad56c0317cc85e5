//! The retained topics of names that are no more, until the MQTT broker has forgotten them.
//!
//! A name must not linger here if no broker will ever be told. So these rows are made and kept only
//! while the MQTT output holds its cursor.

use super::Store;
use super::sql::{Db, SqlResult};
use crate::Result;
use crate::core::job::DeviceRow;

const IS_PUBLISHING: &str = "EXISTS (SELECT 1 FROM cursors
    WHERE name = 'mqtt' AND held_until > (SELECT millis FROM service))";

/// Has the broker forget what it retains under the device's present name.
pub(super) fn add(db: &Db, device: DeviceRow) -> SqlResult<()> {
    let sql = format!(
        "INSERT INTO retractions (device_name, sensor_name)
         SELECT d.name, n.name FROM newest n JOIN devices d ON d.id = n.device
         WHERE n.device = ? AND {IS_PUBLISHING} ON CONFLICT DO NOTHING"
    );
    db.run(&sql, [device])
}

impl Store {
    pub(crate) fn drop_orphaned_retractions(&mut self) -> Result<()> {
        let sql = format!("SELECT EXISTS (SELECT 1 FROM retractions) AND NOT {IS_PUBLISHING}");
        if self.read(|db| Ok(db.value(&sql, ())?))? {
            self.write(|db| Ok(db.run("DELETE FROM retractions", ())?))?;
            self.empty_log()?;
        }
        Ok(())
    }

    /// A few of the names of a device and of a sensor, in order.
    #[cfg(feature = "mqtt")]
    pub(crate) fn retractions(&self, limit: usize) -> Result<Vec<(String, String)>> {
        let sql = "SELECT device_name, sensor_name FROM retractions
                   ORDER BY device_name, sensor_name LIMIT ?";
        self.read(|db| Ok(db.all(sql, [limit], |row| row.unpack())?))
    }

    #[cfg(feature = "mqtt")]
    pub(crate) fn mark_retracted(&mut self, done: &[(String, String)]) -> Result<()> {
        let sql = "DELETE FROM retractions WHERE device_name = ? AND sensor_name = ?";
        self.write(|db| {
            Ok(done.iter().try_for_each(|(device, name)| db.run(sql, (device, name)))?)
        })?;
        Ok(self.empty_log()?)
    }
}
