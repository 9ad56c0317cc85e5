//! Leaving no trace of deleted rows in the files.
//!
//! SQLite overwrites a row that is deleted, but not the copies that it left behind in the unused
//! parts of pages when it moved that row earlier, nor those in the log.

use super::log::checkpoint;
use crate::Result;
use crate::store::Store;
use crate::store::sql::Fault;

/// For how long the log's readers are waited for. The nodes' jobs wait meanwhile.
const PATIENCE_MILLIS: i32 = 3000;

impl Store {
    /// Empties the log, after writing the file anew unless it has more than `most` bytes. Returns
    /// whether it did both.
    pub(crate) fn rewrite(&mut self, most: u64) -> Result<bool> {
        let Some((db, _)) = self.writable_files() else { return Ok(false) };
        self.check_in_use()?;
        let is_rewritten = self.db.size()? <= most;
        if is_rewritten {
            // The copy need not fit in memory.
            let copied = self.db.script("PRAGMA temp_store = FILE; VACUUM");
            self.db.script("PRAGMA temp_store = MEMORY").and(copied)?;
        }
        if !checkpoint(db, "TRUNCATE", PATIENCE_MILLIS)?.is_complete {
            let cause = "a backup, a check or another program's query keeps its log from being \
                         emptied; try again when that has ended";
            return Err(Fault::Store.because(cause).into());
        }
        self.check_in_use().map(|()| is_rewritten)
    }
}
