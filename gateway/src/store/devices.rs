//! Reading devices as the protocol needs them.
//!
//! One statement fetches all of a device, so that no commit can fall between its parts.

use fyber_proto::setting::Summary;
use fyber_proto::{Secret, Suite, SuiteSet, TicketId};
use zeroize::Zeroizing;

use super::rollouts::update_waiting;
use super::settings::settings_waiting;
use super::sql::{Db, Params, Row, SqlResult, ToCell, missing_row};
use crate::core::job::{Device, DeviceRow, FindDevice, KeyState, Registration, Ticket};

/// A row for each of a device's suites, with these columns after the usual ones.
macro_rules! select {
    ($extra:literal, $rest:literal) => {
        concat!(
            "SELECT d.id, d.name, d.class, d.revoked IS NOT NULL, d.epoch, d.supported_suites,
                 EXISTS (SELECT 1 FROM commands WHERE device = d.id AND finished IS NULL),
                 t.id, t.secret, t.suite, t.allowed_suites, t.full_time, t.issued,
                 k.suite, k.gateway_key, k.generation, k.candidate_generation, k.rotate,
                 d.can_update, ",
            update_waiting!(),
            ", d.suspended IS NOT NULL, d.settings_summary, ",
            settings_waiting!(),
            $extra,
            " FROM devices d LEFT JOIN tickets t ON t.device = d.id
              LEFT JOIN node_keys k ON k.device = d.id ",
            $rest
        )
    };
}

macro_rules! select_with_boots {
    ($rest:literal) => {
        select!(", d.boot_count, d.boot_nonce, d.clone_warning", $rest)
    };
}

pub(super) const BY_ROWS: &str = select_with_boots!("WHERE d.id IN (..)");
pub(super) const BY_TICKETS: &str = select_with_boots!("WHERE t.id IN (..)");

const TICKET: usize = 7;
const KEYS: usize = 13;
const UPDATES: usize = 18;
const SUSPENDED: usize = 20;
const SETTINGS: usize = 21;
const EXTRA: usize = 23;

/// A node's last boot count and number, and when it was last suspected of having a clone.
#[derive(Clone, Copy, Default)]
pub(super) struct Boots {
    pub(super) last: Option<(u32, u16)>,
    pub(super) warned: Option<i64>,
}

pub(super) fn load(db: &Db, row: DeviceRow) -> SqlResult<Device> {
    load_with_boots(db, row).map(|(device, _)| device)
}

pub(super) fn load_with_boots(db: &Db, row: DeviceRow) -> SqlResult<(Device, Boots)> {
    let mut boots = Boots::default();
    let sql = select_with_boots!("WHERE d.id = ?");
    let device = one(db, sql, [row], |row| read_boots(row).map(|it| boots = it))?;
    Ok((device.ok_or_else(missing_row)?, boots))
}

/// Those that can be read of the devices with these `rows` or these `tickets`.
pub(super) fn load_many(
    db: &Db,
    rows: Vec<DeviceRow>,
    tickets: Vec<[u8; 8]>,
) -> SqlResult<impl Iterator<Item = (Device, Boots)>> {
    let by_row = load_among(db, BY_ROWS, rows)?;
    let by_ticket = load_among(db, BY_TICKETS, tickets)?;
    Ok(by_row.into_iter().chain(by_ticket))
}

fn load_among(
    db: &Db,
    sql: &str,
    mut keys: Vec<impl ToCell + Ord>,
) -> SqlResult<Vec<(Device, Boots)>> {
    keys.sort_unstable();
    keys.dedup();
    let mut found = foldhash::HashMap::<DeviceRow, (Option<Device>, Boots)>::default();
    let mut unreadable = Vec::new();
    db.among(sql, (), &keys, |row| {
        let id = row.get(0)?;
        let (device, boots) = found.entry(id).or_default();
        match add(device, row).and_then(|()| read_boots(row)) {
            Ok(read) => *boots = read,
            Err(_) => unreadable.push(id),
        }
        Ok(())
    })?;
    for id in unreadable {
        found.remove(&id);
    }
    Ok(found.into_values().filter_map(|(device, boots)| Some((device?, boots))).collect())
}

fn read_boots(row: &dyn Row) -> SqlResult<Boots> {
    let last = Option::zip(row.get(EXTRA)?, row.get(EXTRA + 1)?);
    Ok(Boots { last, warned: row.get(EXTRA + 2)? })
}

pub(super) fn find(db: &Db, query: &FindDevice) -> SqlResult<Option<Registration>> {
    let sql = select!(
        ", CASE WHEN k.suite = ?2 AND k.candidate_generation = ?3 THEN k.candidate_key
               WHEN k.suite = ?2 AND k.generation = ?3 THEN k.public_key END",
        "WHERE d.credential_id = ?1"
    );
    let mut public_key = None;
    let device = one(db, sql, (query.id.0, query.suite, query.generation), |row| {
        row.get::<Option<_>>(EXTRA).map(|key| public_key = public_key.take().or(key))
    })?;
    Ok(device.map(|device| Registration { device: Box::new(device), public_key }))
}

pub(super) fn find_by_ticket(db: &Db, id: TicketId) -> SqlResult<Option<Box<Device>>> {
    let sql = select!("", "WHERE d.id = (SELECT device FROM tickets WHERE id = ?)");
    Ok(one(db, sql, [id.0], |_| Ok(()))?.map(Box::new))
}

/// Shows `visit` each unrevoked device, by name.
pub(super) fn each_unrevoked(db: &Db, mut visit: impl FnMut(&Device)) -> SqlResult<()> {
    let sql = select!("", "WHERE d.revoked IS NULL ORDER BY d.folded_name");
    each(db, sql, (), |device| {
        if !device.revoked {
            visit(&device);
        }
    })
}

/// The devices whose revisions are above `after`, oldest change first, and then the erased ones.
pub(super) fn changed(db: &Db, after: i64) -> SqlResult<Vec<Device>> {
    let mut all = Vec::new();
    let sql = select!("", "WHERE d.revision > ? ORDER BY d.revision, d.id");
    each(db, sql, [after], |device| all.push(device))?;
    let sql = "SELECT id FROM erased_devices WHERE revision > ?";
    // SECURITY: An erased device's session ends, even if its revocation was never seen.
    all.extend(db.all(sql, [after], |row| Ok(locked_out(row.get(0)?, "")))?);
    Ok(all)
}

fn one(
    db: &Db,
    sql: &str,
    params: impl Params,
    mut extra: impl FnMut(&dyn Row) -> SqlResult<()>,
) -> SqlResult<Option<Device>> {
    let mut device = None;
    db.query(sql, params.cells().as_ref(), &mut |row| {
        add(&mut device, row).and_then(|()| extra(row))
    })?;
    Ok(device)
}

/// A device that cannot be read cannot connect either. It appears as revoked, which ends its
/// session and keeps it from hiding the others.
fn each(db: &Db, sql: &str, params: impl Params, mut visit: impl FnMut(Device)) -> SqlResult<()> {
    let (mut device, mut unreadable) = (None::<Device>, None);
    db.each(sql, params, |row| {
        let id = row.get(0)?;
        device.take_if(|device| device.row != id).into_iter().for_each(&mut visit);
        if unreadable != Some(id)
            && let Err(error) = add(&mut device, row)
        {
            let name: String = row.get(1).unwrap_or_default();
            tracing::error!(device = name, "cannot read it, since {}; replace it", error.cause);
            (device, unreadable) = (Some(locked_out(id, &name)), Some(id));
        }
        Ok(())
    })?;
    device.into_iter().for_each(visit);
    Ok(())
}

fn locked_out(row: DeviceRow, name: &str) -> Device {
    Device {
        row,
        name: name.into(),
        class: String::new(),
        revoked: true,
        epoch: 0,
        ticket: None,
        supported: SuiteSet::EMPTY,
        keys: Vec::new(),
        command_waiting: false,
        can_update: false,
        update_waiting: false,
        suspended: false,
        settings: None,
        settings_waiting: false,
    }
}

/// Takes in one of a device's rows.
fn add(device: &mut Option<Device>, row: &dyn Row) -> SqlResult<()> {
    let device = match device {
        Some(device) => device,
        None => device.insert(read_device(row)?),
    };
    if let Some(suite) = row.get(KEYS)? {
        device.keys.push(KeyState {
            suite,
            gateway_key: row.get(KEYS + 1)?,
            generation: row.get(KEYS + 2)?,
            candidate: row.get(KEYS + 3)?,
            rotate: row.get(KEYS + 4)?,
        });
        device.keys.sort_unstable_by_key(|keys| keys.suite.id());
    }
    Ok(())
}

fn read_device(from: &dyn Row) -> SqlResult<Device> {
    let (row, name, class, revoked, epoch, supported, command_waiting) = from.unpack()?;
    let (name, supported) = (String::into(name), SuiteSet::from_bits(supported));
    let ticket = from.get::<Option<_>>(TICKET)?.map(|id| read_ticket(id, from)).transpose()?;
    let (keys, can_update, update_waiting) =
        (Vec::new(), from.get(UPDATES)?, from.get(UPDATES + 1)?);
    Ok(Device {
        row,
        name,
        class,
        revoked,
        epoch,
        ticket,
        supported,
        keys,
        command_waiting,
        can_update,
        update_waiting,
        suspended: from.get(SUSPENDED)?,
        // One that is damaged only makes the node report.
        settings: from.get::<Option<u32>>(SETTINGS).unwrap_or_default().map(Summary),
        settings_waiting: from.get(SETTINGS + 1)?,
    })
}

fn read_ticket(id: [u8; 8], row: &dyn Row) -> SqlResult<Ticket> {
    Ok(Ticket {
        id: TicketId(id),
        secret: Secret::new(&Zeroizing::new(row.get(TICKET + 1)?)),
        suite: row.get(TICKET + 2)?,
        allowed: row.get::<Vec<u8>>(TICKET + 3)?.into_iter().filter_map(Suite::from_id).collect(),
        full_millis: row.get(TICKET + 4)?,
        issued_millis: row.get(TICKET + 5)?,
    })
}
