//! Devices, keys and tickets as handshakes read and change them.

use fyber_proto::{DeviceId, Secret, Suite, SuiteSet, TicketId};
use rusqlite::{Connection, Row};
use zeroize::Zeroizing;

use super::history::{self, Event};
use super::{Sql, SqlResult, SuiteId};
use crate::core::job::{Answer, Confirmation, Device, DeviceRow, FullProof, KeyState, Ticket};

pub(super) fn load(db: &Connection, row: DeviceRow) -> SqlResult<Device> {
    let keys = db.all(
        "SELECT suite, gateway_key, generation, candidate_generation, rotate
         FROM node_keys WHERE device = ? ORDER BY suite",
        [row],
        |key| {
            let (SuiteId(suite), gateway_key, generation, candidate, rotate) = key.try_into()?;
            Ok(KeyState { suite, gateway_key, generation, candidate, rotate })
        },
    )?;
    let ticket = db.first(
        "SELECT id, secret, suite, allowed_suites, full_time, issued FROM tickets WHERE device = ?",
        [row],
        read_ticket,
    )?;
    let mut select = db.prepare_cached(
        "SELECT name, class, revoked IS NOT NULL, epoch, supported_suites,
             EXISTS (SELECT 1 FROM commands WHERE device = ?1 AND finished IS NULL)
         FROM devices WHERE id = ?1",
    )?;
    let (name, class, revoked, epoch, supported, command_waiting) =
        select.query_row([row], |device| device.try_into())?;
    let supported = SuiteSet::from_bits(supported);
    Ok(Device { row, name, class, revoked, epoch, ticket, supported, keys, command_waiting })
}

fn read_ticket(row: &Row<'_>) -> SqlResult<Ticket> {
    Ok(Ticket {
        id: TicketId(row.get(0)?),
        secret: Secret::new(&Zeroizing::new(row.get(1)?)),
        suite: row.get::<_, SuiteId>(2)?.0,
        allowed: row.get::<_, Vec<u8>>(3)?.into_iter().filter_map(Suite::from_id).collect(),
        full_millis: row.get(4)?,
        issued_millis: row.get(5)?,
    })
}

fn answer(db: &Connection, row: DeviceRow, public_key: Option<Vec<u8>>) -> SqlResult<Answer> {
    Ok(Answer::Device { device: Box::new(load(db, row)?), public_key })
}

pub(super) fn find(
    db: &Connection,
    id: DeviceId,
    suite: Suite,
    generation: u8,
) -> SqlResult<Answer> {
    let found = db.first(
        "SELECT d.id, CASE ?3
             WHEN k.candidate_generation THEN k.candidate_key WHEN k.generation THEN k.public_key END
         FROM devices d LEFT JOIN node_keys k ON k.device = d.id AND k.suite = ?2
         WHERE d.credential_id = ?1",
        (id.0, suite.id(), generation),
        |row| row.try_into(),
    )?;
    found.map_or(Ok(Answer::NotFound), |(row, public_key)| answer(db, row, public_key))
}

pub(super) fn find_by_ticket(db: &Connection, id: TicketId) -> SqlResult<Answer> {
    let found = db.first("SELECT device FROM tickets WHERE id = ?", [id.0], |row| row.get(0))?;
    found.map_or(Ok(Answer::NotFound), |row| answer(db, row, None))
}

pub(super) fn confirm(db: &Connection, confirmation: &Confirmation, now: i64) -> SqlResult<Answer> {
    let &Confirmation { device: row, address, epoch, ticket_seen, ref new_ticket, full, boot } =
        confirmation;
    let device = load(db, row)?;
    let ticket = device.ticket.as_ref().map(|ticket| ticket.id);
    if device.revoked || device.epoch != epoch || ticket != ticket_seen {
        return Ok(Answer::NotFound);
    }

    let (event, detail) = match full {
        Some(proof) => {
            let Some(keys) = device.keys.iter().find(|keys| keys.suite == proof.suite) else {
                return Ok(Answer::NotFound);
            };
            apply_proof(db, row, keys, &proof, new_ticket.is_some())?;
            (Event::Full, format!("{} and key {} from {address}", proof.suite, proof.gateway_key))
        }
        None if new_ticket.is_some() => (Event::Rekey, format!("from {address}")),
        None => (Event::Resume, format!("from {address}")),
    };
    if let Some(ticket) = new_ticket {
        replace_ticket(db, row, ticket)?;
    }
    history::mark_seen(db, row, address, now)?;
    history::record(db, row, event, &detail, now)?;
    if let Some(boot) = boot {
        history::note_boot(db, &device, address, boot, now)?;
    }
    answer(db, row, None)
}

fn apply_proof(
    db: &Connection,
    row: DeviceRow,
    keys: &KeyState,
    proof: &FullProof,
    opens_session: bool,
) -> SqlResult<()> {
    let suite = proof.suite.id();
    let new_node_key = keys.candidate == Some(proof.generation);
    if new_node_key {
        db.run(
            "UPDATE node_keys SET rotate = rotate AND generation IS candidate_generation,
                 generation = candidate_generation, public_key = candidate_key,
                 candidate_generation = NULL, candidate_key = NULL
             WHERE device = ? AND suite = ?",
            (row, suite),
        )?;
    }
    let new_gateway_key = keys.gateway_key != Some(proof.gateway_key);
    if new_gateway_key {
        db.run(
            "UPDATE node_keys SET gateway_key = ? WHERE device = ? AND suite = ?",
            (proof.gateway_key, row, suite),
        )?;
    }
    if new_node_key || new_gateway_key {
        remove_ticket(db, row)?;
    }
    db.run(
        "UPDATE devices SET epoch = epoch + ?, supported_suites = ?, suite = coalesce(?, suite)
         WHERE id = ?",
        (new_node_key, proof.supported.bits(), opens_session.then_some(suite), row),
    )?;
    Ok(())
}

fn replace_ticket(db: &Connection, row: DeviceRow, ticket: &Ticket) -> SqlResult<()> {
    let Ticket { id, secret, suite, allowed, full_millis, issued_millis } = ticket;
    let allowed: Vec<u8> = allowed.iter().map(|suite| suite.id()).collect();
    remove_ticket(db, row)?;
    db.run(
        "INSERT INTO tickets (device, id, secret, suite, allowed_suites, full_time, issued)
         VALUES (?, ?, ?, ?, ?, ?, ?)",
        (row, id.0, secret.expose(), suite.id(), allowed, full_millis, issued_millis),
    )?;
    Ok(())
}

pub(super) fn remove_ticket(db: &Connection, row: DeviceRow) -> SqlResult<()> {
    db.run("DELETE FROM tickets WHERE device = ?", [row]).map(drop)
}

pub(super) fn register_key(
    db: &Connection,
    row: DeviceRow,
    epoch: i64,
    suite: Suite,
    generation: u8,
    key: &[u8],
) -> SqlResult<Answer> {
    let changed = db.run(
        "INSERT INTO node_keys (device, suite, candidate_generation, candidate_key)
         SELECT id, ?3, ?4, ?5 FROM devices WHERE id = ?1 AND epoch = ?2 AND revoked IS NULL
         ON CONFLICT (device, suite) DO UPDATE SET candidate_generation = ?4, candidate_key = ?5",
        (row, epoch, suite.id(), generation, key),
    )?;
    Ok(if changed == 0 { Answer::NotFound } else { Answer::Done })
}
