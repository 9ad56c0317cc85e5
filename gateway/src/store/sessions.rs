//! Keys and tickets, as handshakes change them.

use fyber_proto::SuiteSet;
use serde_json::json;

use super::activity::Ledger;
use super::devices::Boots;
use super::events::Entry;
use super::history::{self, Event, Handshakes};
use super::sql::{Db, SqlResult};
use super::{devices, settings};
use crate::EventKind;
use crate::core::job::{Confirmation, Device, DeviceRow, FullProof, KeyState, RegisterKey, Ticket};

pub(super) fn confirm(
    db: &Db,
    ledger: &mut Ledger,
    handshakes: &mut Handshakes,
    (device, boots): (Device, Boots),
    confirmation: &Confirmation,
    now: i64,
) -> SqlResult<Option<Box<Device>>> {
    let &Confirmation {
        device: row,
        address,
        epoch,
        ticket_seen,
        ref new_ticket,
        full,
        boot,
        can_update,
        settings,
    } = confirmation;
    let ticket = device.ticket.as_ref().map(|ticket| ticket.id);
    // SECURITY: An exchange made with a credential or key that has been replaced does not count.
    let has_its_keys = device.epoch == epoch;
    // SECURITY: Nor does one that began before another replaced the ticket.
    let has_its_ticket = ticket == ticket_seen;
    if device.is_locked_out() || !(has_its_keys && has_its_ticket) {
        return Ok(None);
    }

    let (event, detail) = match full {
        Some(proof) => {
            let Some(keys) = device.keys.iter().find(|keys| keys.suite == proof.suite) else {
                return Ok(None);
            };
            apply_proof(db, row, keys, &proof, new_ticket.is_some())?;
            if device.supported == SuiteSet::EMPTY {
                let detail = format!("with {} from {address}", proof.suite);
                let data = json!({ "suite": proof.suite.name(), "address": address });
                Entry::new(EventKind::FirstSeen, detail).of(row).with(data).rationed(db, now)?;
            }
            (Event::Full, format!("{} and key {} from {address}", proof.suite, proof.gateway_key))
        }
        None if new_ticket.is_some() => (Event::Rekey, format!("from {address}")),
        None => (Event::Resume, format!("from {address}")),
    };
    if let Some(ticket) = new_ticket {
        replace_ticket(db, row, ticket)?;
    }
    if can_update.is_some_and(|can_update| can_update != device.can_update) {
        db.run("UPDATE devices SET can_update = ? WHERE id = ?", (can_update, row))?;
    }
    let new_summary = settings.filter(|&summary| summary != device.settings);
    if let Some(summary) = new_summary {
        settings::note_summary(db, row, summary)?;
    }
    ledger.mark_seen(row, address, now)?;
    handshakes.add(row, event, detail, now);
    if let Some(boot) = boot {
        history::note_boot(db, handshakes, &device, boots, address, boot, now)?;
    }
    let is_changed = full.is_some() || new_ticket.is_some() || new_summary.is_some();
    Ok(Some(Box::new(if is_changed { devices::load(db, row)? } else { device })))
}

fn apply_proof(
    db: &Db,
    row: DeviceRow,
    keys: &KeyState,
    proof: &FullProof,
    opens_session: bool,
) -> SqlResult<()> {
    let suite = proof.suite.id();
    let new_node_key = keys.candidate == Some(proof.generation);
    if new_node_key {
        db.run(
            "UPDATE node_keys SET
                 rotate = rotate AND generation IS NOT DISTINCT FROM candidate_generation,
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
    )
}

fn replace_ticket(db: &Db, row: DeviceRow, ticket: &Ticket) -> SqlResult<()> {
    let Ticket { id, secret, suite, allowed, full_millis, issued_millis } = ticket;
    let allowed: Vec<u8> = allowed.iter().map(|suite| suite.id()).collect();
    remove_ticket(db, row)?;
    db.run(
        "INSERT INTO tickets (device, id, secret, suite, allowed_suites, full_time, issued)
         VALUES (?, ?, ?, ?, ?, ?, ?)",
        (row, id.0, secret.expose(), suite.id(), allowed, full_millis, issued_millis),
    )
}

pub(super) fn remove_ticket(db: &Db, row: DeviceRow) -> SqlResult<()> {
    db.run("DELETE FROM tickets WHERE device = ?", [row])
}

pub(super) fn register_key(db: &Db, query: &RegisterKey) -> SqlResult<bool> {
    let &RegisterKey { device: row, epoch, suite, generation, ref key } = query;
    let changed = db.change(
        "INSERT INTO node_keys (device, suite, candidate_generation, candidate_key)
         SELECT id, ?3, ?4, ?5 FROM devices WHERE id = ?1 AND epoch = ?2 AND revoked IS NULL
         ON CONFLICT (device, suite) DO UPDATE SET candidate_generation = ?4, candidate_key = ?5",
        (row, epoch, suite.id(), generation, key),
    )?;
    Ok(changed > 0)
}
