//! Leaving out the firmware images that are not whole.

use crate::Salvage;
use crate::store::images;
use crate::store::sql::{Db, SqlResult};

pub(super) fn drop_damaged(copy: &Db, report: &mut Salvage) -> SqlResult<()> {
    for id in images::whole(copy)? {
        if let Some(name) = images::damage(copy, &id)? {
            copy.run("DELETE FROM images WHERE id = ?", [&id])?;
            report.missing.push(format!("{name}; add and deploy its package again"));
        }
    }
    copy.script(
        "DELETE FROM images WHERE added IS NULL;
         DELETE FROM image_chunks WHERE image NOT IN (SELECT id FROM images);
         DELETE FROM updates WHERE device IN (SELECT id FROM devices WHERE revoked IS NOT NULL)",
    )
}
