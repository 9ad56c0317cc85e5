//! Copying a whole store from one kind of database to the other.

use super::sql::{Cell, Db, Fault, Insert, SqlResult};

const ROWS_AT_ONCE: usize = 4096;
/// The rows of images are large.
const CHUNKS_AT_ONCE: usize = 64;

pub(super) struct Table {
    pub(super) name: String,
    pub(super) columns: Vec<String>,
}

/// Every table, after those that it refers to. One end of any copy is SQLite, and asking it means
/// that no migration can leave a column behind.
pub(super) fn tables(sqlite: &Db) -> SqlResult<Vec<Table>> {
    let sql = "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%'
               ORDER BY name != 'devices', name";
    sqlite.all(sql, (), |table| {
        let name: String = table.get(0)?;
        let columns = sqlite.all("SELECT name FROM pragma_table_info(?)", [&name], |c| c.get(0))?;
        Ok(Table { name, columns })
    })
}

/// Replaces what `to` has in these tables. Each end must be in a transaction.
pub(super) fn rows(from: &Db, to: &Db, tables: &[Table]) -> SqlResult<()> {
    for Table { name, columns } in tables {
        let columns: Vec<_> = columns.iter().map(String::as_str).collect();
        let into = Insert { table: name, columns: &columns, conflict: "" };
        let (mut cells, mut count) = (Vec::<Cell<'_>>::new(), 0);
        let at_once = if name == "image_chunks" { CHUNKS_AT_ONCE } else { ROWS_AT_ONCE };
        to.script(&format!("DELETE FROM {name}"))?;
        from.each(&format!("SELECT {} FROM {name}", columns.join(", ")), (), |row| {
            (0..columns.len()).try_for_each(|at| row.get(at).map(|cell| cells.push(cell)))?;
            count += 1;
            if count % at_once == 0 {
                to.insert_all(&into, &cells)?;
                cells.clear();
            }
            Ok(())
        })?;
        to.insert_all(&into, &cells)?;
        if to.value::<usize>(&format!("SELECT count(*) FROM {name}"), ())? != count {
            return Err(Fault::Store.because(format!("not all of `{name}` has arrived")));
        }
    }
    Ok(())
}
