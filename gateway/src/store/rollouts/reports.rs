//! The core's jobs: a node's report, and the renewal of its place.

use fyber_proto::update::ContentId;
use serde_json::json;

use super::judge::{Verdict, judge};
use super::member::Member;
use super::review::Watch;
use super::{Rollout, places, steer};
use crate::UpdateState::{self, Downloading, Failed, Installed, Installing, Reverted, Waiting};
use crate::core::job::{Advice, Grant, Instruction, RenewPlace, ReportFirmware};
use crate::store::events::Entry;
use crate::store::history::{self, Event};
use crate::store::images::{self, Target};
use crate::store::sql::{Db, SqlResult};
use crate::time::millis;
use crate::{EventKind, RolloutState};

const NOTHING: Advice = Advice { instruction: Instruction::Nothing, update_waiting: false };
/// When a node asks again for an image whose row is damaged.
const DAMAGED_SECONDS: u32 = 300;

/// One job's work on one member.
struct Visit<'a> {
    db: &'a Db,
    watch: &'a mut Watch,
    rollout: Rollout,
    member: Member,
    before: Member,
    now: i64,
}

pub(in crate::store) fn report(
    db: &Db,
    watch: &mut Watch,
    report: &ReportFirmware,
    now: i64,
) -> SqlResult<Advice> {
    let Some((member, rollout)) = Member::lock(db, report.device)? else { return Ok(NOTHING) };
    let target = images::target(db, &rollout.version, &report.board)?;
    let verdict = judge(&member, target, report);
    let mut visit = Visit { db, watch, rollout, before: member.clone(), member, now };
    let member = &mut visit.member;
    if !member.has_outcome() {
        (member.board, member.sequence) =
            (Some(report.board.clone()), target.map(|it| it.sequence));
    }
    member.place_until = None;
    // It may try again for hours. Meanwhile the image must not go through the rest of the fleet.
    let heard_from = visit.watch.times().map_or(now, |(_, since)| since.max(member.since));
    if member.state == Installing
        && member.sequence != Some(report.sequence)
        && now - heard_from >= millis(visit.rollout.silence)
    {
        member.lapsed = member.epoch;
    }
    let instruction = match verdict {
        Verdict::Rests(state, reason) => {
            member.enter(state, reason, now);
            Instruction::Nothing
        }
        Verdict::GaveUp(round, reason) => {
            let state = if reason.is_revert() { Reverted } else { Failed };
            member.enter(state, Some(reason.to_string()), now);
            member.round = round;
            Instruction::Nothing
        }
        Verdict::Download(target) => visit.download(target, None)?,
        Verdict::Install => visit.admit(Installing)?.unwrap_or(Instruction::Install),
    };
    visit.finish(instruction)
}

pub(in crate::store) fn renew_place(
    db: &Db,
    watch: &mut Watch,
    query: &RenewPlace,
    now: i64,
) -> SqlResult<Advice> {
    let Some((member, rollout)) = Member::lock(db, query.device)? else { return Ok(NOTHING) };
    let board = member.board.as_deref().filter(|_| matches!(member.state, Waiting | Downloading));
    let target = board.map(|board| images::target(db, &rollout.version, board)).transpose()?;
    let mut visit = Visit { db, watch, rollout, before: member.clone(), member, now };
    let instruction = match target.flatten() {
        // SECURITY: A device can fetch only the image that its rollout has for it.
        Some(target) if target.id == query.manifest => visit.download(target, query.base)?,
        _ => Instruction::Nothing,
    };
    visit.finish(instruction)
}

impl Visit<'_> {
    /// Gives the member a place and this state, or else returns what it is told instead.
    fn admit(&mut self, state: UpdateState) -> SqlResult<Option<Instruction>> {
        let Self { db, watch, rollout, member, now, .. } = self;
        member.place_until = None;
        // SECURITY: Nothing is downloaded or installed once a rollout is paused or cancelled.
        if !rollout.is_running() {
            member.enter(Waiting, None, *now);
            return Ok(Some(Instruction::Nothing));
        }
        if !places::take(db, rollout, member, *now)? {
            member.enter(Waiting, Some(places::QUEUED.into()), *now);
            let seconds = places::wait_seconds(member, watch.waiting(db, rollout, *now)?, *now);
            return Ok(Some(Instruction::Later { seconds }));
        }
        member.enter(state, None, *now);
        member.epoch = Some(rollout.epoch);
        Ok(None)
    }

    fn download(&mut self, target: Target, base: Option<ContentId>) -> SqlResult<Instruction> {
        if let Some(instead) = self.admit(Downloading)? {
            return Ok(instead);
        }
        let Some((manifest, signature)) = images::signed(self.db, target.id)? else {
            return Ok(Instruction::Later { seconds: DAMAGED_SECONDS });
        };
        let member = &mut self.member;
        // SECURITY: A device has patches made from one image only, whatever it claims to run.
        let is_its_base = base.zip(member.base).is_none_or(|(named, known)| named.0 == known);
        let base = base.filter(|_| is_its_base).map(|named| images::with_content(self.db, named));
        let base = base.transpose()?.flatten();
        member.base = member.base.or(base.map(|base| ContentId::of(&base.hash).0));
        let (round, image) = (member.round, images::identify(&manifest)?);
        Ok(Instruction::Download(Box::new(Grant { round, manifest, signature, image, base })))
    }

    fn finish(self, instruction: Instruction) -> SqlResult<Advice> {
        let Self { db, watch, rollout, member, before, now } = self;
        if rollout.state == RolloutState::Cancelled
            && member.state != Installing
            && !member.has_outcome()
        {
            return steer::leave(db, member.device).map(|()| NOTHING);
        }
        if member != before {
            member.save(db)?;
        }
        if member.has_outcome() && member.state != before.state {
            let reason = member.reason.as_ref().map_or(String::new(), |why| format!(": {why}"));
            let detail = format!("{} {}{reason}", rollout.version, member.state);
            history::record(db, member.device, Event::Update, &detail, now)?;
            let kind = match member.state {
                Installed => EventKind::UpdateInstalled,
                Reverted => EventKind::UpdateReverted,
                _ => EventKind::UpdateFailed,
            };
            let data = json!({ "version": rollout.version, "reason": member.reason });
            Entry::new(kind, detail).of(member.device).with(data).rationed(db, now)?;
            watch.has_new_failure |= member.state != Installed && !before.has_outcome();
        }
        Ok(Advice { instruction, update_waiting: member.is_due_to_report(&rollout) })
    }
}
