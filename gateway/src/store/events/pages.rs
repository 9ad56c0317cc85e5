//! Reading the log back.

use crate::store::sql::{Conditions, Fault, Row, SqlResult};
use crate::store::{Store, damaged, registry};
use crate::{Event, EventKind, EventPage, EventQuery, Package, Result, Value};

const MAX_PAGE: usize = 100_000;

impl Store {
    pub(crate) fn events(&self, query: &EventQuery) -> Result<EventPage> {
        let (after, limit) =
            (query.after.min(1 << 62).cast_signed(), query.limit.clamp(1, MAX_PAGE));
        self.read(|db| {
            let last = super::last_id(db)?;
            let (low, high, order, end) = match query.newest_first {
                false => (after + 1, last, "ASC", last.max(after)),
                true => (1, if after == 0 { last } else { after - 1 }, "DESC", 1),
            };
            let device = query.device.as_deref().map(|name| registry::row(db, name)).transpose()?;
            // One parameter for any number of kinds keeps the statements few.
            let kinds = query.kinds.iter().map(|kind| format!(" {kind} ")).reduce(|a, b| a + &b);
            let conditions = Conditions::after((low, high, limit))
                .and_if("e.device = ?", device)
                .and_if("CAST(? AS TEXT) LIKE '% ' || e.kind || ' %'", kinds)
                .tagged(db, "e.device", &query.tags)?;
            let sql = format!(
                "SELECT e.id, e.time, e.kind, (SELECT name FROM devices WHERE id = e.device),
                     e.actor, e.detail, e.data, e.device
                 FROM event_log e WHERE e.id BETWEEN ?1 AND ?2 {conditions}
                 ORDER BY e.id {order} LIMIT ?3"
            );
            let mut events = Vec::new();
            let ids: Vec<u64> = db.all(&sql, &conditions, |row| {
                let id = row.get(0)?;
                events.extend(damaged::skip(read(row), || format!("event {id}")));
                Ok(id)
            })?;
            let more = ids.len() == limit;
            // The end of the log would tell a limited caller how busy the other devices are.
            let cursor = match more || db.caller.within.is_some() {
                true => ids.last().copied().unwrap_or(query.after),
                false => end.cast_unsigned(),
            };
            Ok(EventPage { events, cursor, more })
        })
    }
}

fn read(row: &dyn Row) -> SqlResult<Event> {
    let (id, time, kind, device, actor, detail, data): (_, _, String, _, _, _, String) =
        row.unpack()?;
    // It leaves out the device's name, which can change.
    let content =
        serde_json::json!([id, time, kind, row.get::<Option<i64>>(7)?, actor, detail, data]);
    let uid = hex::encode(&Package::hash_of(content.to_string().as_bytes())[..16]);
    let kind = EventKind::named(&kind).ok_or_else(|| Fault::Row.because("its kind is unknown"))?;
    let data: serde_json::Map<_, _> = serde_json::from_str(&data).unwrap_or_default();
    let data = data.into_iter().filter_map(|(key, value)| Some((key, Value::from_json(value)?)));
    Ok(Event { id, time, kind, device, actor, detail, data: data.collect(), uid })
}
