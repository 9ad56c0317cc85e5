//! The core's jobs: what a node says that it holds, and the one difference that it is told next.

use fyber_proto::setting::{Digest, Held, Summary};
use serde_json::json;

use super::{State, Wanted, encode};
use crate::EventKind;
use crate::core::job::{DeviceRow, ReportSettings, SettingStep};
use crate::store::events::Entry;
use crate::store::sql::{Db, SqlResult};

/// What `settings_held` is while the node owes a report. No sum of digests equals it.
const OWING: i64 = -1;

/// Takes in a summary that differs from the last, or `None` from firmware that takes no settings.
pub(in crate::store) fn note_summary(
    db: &Db,
    device: DeviceRow,
    summary: Option<Summary>,
) -> SqlResult<()> {
    let is_empty = summary == Some(Summary::default());
    if is_empty {
        db.run("DELETE FROM setting_states WHERE device = ?", [device])?;
    }
    save(db, device, summary.map(|summary| (summary, if is_empty { 0 } else { OWING })))
}

/// For a new board.
pub(in crate::store) fn forget(db: &Db, device: DeviceRow) -> SqlResult<()> {
    db.run("DELETE FROM setting_states WHERE device = ?", [device])?;
    save(db, device, None)
}

fn save(db: &Db, device: DeviceRow, known: Option<(Summary, i64)>) -> SqlResult<()> {
    let (summary, held) = known.map(|(summary, held)| (summary.0, held)).unzip();
    let sql = "UPDATE devices SET settings_summary = ?, settings_held = ? WHERE id = ?";
    db.run(sql, (summary, held, device))
}

pub(in crate::store) fn report(
    db: &Db,
    report: &ReportSettings,
    now: i64,
) -> SqlResult<SettingStep> {
    let (device, all_held) = (report.device, &report.held);
    let wanted = super::wanted(db, &[device])?.remove(&device).unwrap_or_default();
    let (mut known, mut unexplained) = (super::states(db, &[device])?, None);
    for &Held { content, is_rejected, .. } in all_held {
        let digest = content.to_number();
        let before = known.remove(&(device, digest)).filter(|it| it.is_rejected == is_rejected);
        let mut state = before.clone().unwrap_or(State { is_rejected, reason: None, since: now });
        if is_rejected && state.reason.is_none() {
            match &report.rejection {
                Some((rejected, reason)) if *rejected == content => {
                    log_rejection(db, device, &wanted, digest, reason, now)?;
                    state.reason = Some(reason.clone());
                }
                _ => unexplained = unexplained.or(Some(content)),
            }
        }
        if before.as_ref() != Some(&state) {
            db.run(
                "INSERT INTO setting_states (device, digest, rejected, reason, since)
                 VALUES (?1, ?2, ?3, ?4, ?5)
                 ON CONFLICT (device, digest) DO UPDATE SET rejected = ?3, reason = ?4, since = ?5",
                (device, digest, is_rejected, state.reason, state.since),
            )?;
        }
    }
    for key in known.into_keys() {
        db.run("DELETE FROM setting_states WHERE device = ? AND digest = ?", key)?;
    }

    let step = difference(&wanted, all_held).or(unexplained.map(SettingStep::Explain));
    let sum = all_held.iter().map(|held| i64::from(held.content.to_number())).sum();
    let summary = Summary::of(all_held.iter().copied());
    save(db, device, Some((summary, if step.is_some() { OWING } else { sum })))?;
    Ok(step.unwrap_or(SettingStep::Done))
}

/// Removals come first, since they make room.
fn difference(wanted: &Wanted, all_held: &[Held]) -> Option<SettingStep> {
    let keys: Vec<_> = wanted.keys().map(|key| Digest::of(key.as_bytes())).collect();
    if let Some(surplus) = all_held.iter().find(|held| !keys.contains(&held.key)) {
        return Some(SettingStep::Remove(surplus.key));
    }
    // By what would be sent, so that a damaged digest cannot have a node write its flash for ever.
    let mut encoded = wanted.iter().filter_map(|(key, rule)| encode(key, &rule.value));
    let lacks = |setting: &Vec<u8>| {
        let content = Digest::of(setting);
        all_held.iter().all(|held| held.content != content)
    };
    encoded.find(lacks).map(SettingStep::Set)
}

fn log_rejection(
    db: &Db,
    device: DeviceRow,
    wanted: &Wanted,
    digest: u32,
    reason: &str,
    now: i64,
) -> SqlResult<()> {
    let Some((key, rule)) = wanted.iter().find(|(_, rule)| rule.digest == digest) else {
        return Ok(());
    };
    Entry::new(EventKind::SettingRejected, format!("{key} = {}: {reason}", json!(rule.value)))
        .of(device)
        .with(json!({ "key": key, "value": rule.value, "reason": reason }))
        .rationed(db, now)
        .map(drop)
}
