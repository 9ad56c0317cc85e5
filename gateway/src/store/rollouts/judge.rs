//! What a node's report means, as a pure function.

use fyber_proto::update::{Consent, Progress, Reason};

use super::member::Member;
use crate::UpdateState::{self, Failed, Installed, Installing, Reverted, Unsupported, Waiting};
use crate::core::job::ReportFirmware;
use crate::store::images::Target;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    /// The device is in this state, for this reason, and is told to do nothing.
    Rests(UpdateState, Option<String>),
    /// It has given the image up in this round.
    GaveUp(u32, Reason),
    /// It would download the image, given a place.
    Download(Target),
    /// It would install the image, given a place.
    Install,
}

/// `target` is the rollout's image for the board in `report`.
pub(super) fn judge(member: &Member, target: Option<Target>, report: &ReportFirmware) -> Verdict {
    let rests = |state, reason: &str| Verdict::Rests(state, Some(reason.to_owned()));
    let &ReportFirmware { ref board, sequence, consent, progress, .. } = report;
    let is_on_trial = progress == Progress::Trial;
    let wanted = if member.has_outcome() { member.sequence } else { target.map(|it| it.sequence) };
    if wanted == Some(sequence) && !is_on_trial {
        // A sequence that was used twice by mistake would otherwise pass for a success.
        let reason = member.epoch.is_none().then(|| "it ran this sequence already".to_owned());
        return Verdict::Rests(Installed, reason);
    }
    if let Progress::GaveUp { manifest, round, reason } = progress
        && target.is_some_and(|target| target.id == manifest)
        && round >= member.round
    {
        return Verdict::GaveUp(round, reason);
    }
    if member.state == Installed && wanted > Some(sequence) {
        return rests(Reverted, "it has gone back to older firmware");
    }
    // SECURITY: Only an operator ends an outcome, so a device cannot fail over and over.
    if matches!(member.state, Installed | Failed | Reverted) {
        return Verdict::Rests(member.state, member.reason.clone());
    }
    let Some(target) = target else {
        return rests(Unsupported, &format!("the version has no image for the board {board:?}"));
    };
    // Such firmware would be installed for ever, since the node has lost its count of attempts too.
    if member.state == Installing && progress == Progress::Idle && Some(sequence) < member.sequence
    {
        return rests(Reverted, "it has gone back, and has lost its record of the update");
    }
    let is_downloaded = progress == Progress::Downloaded(target.id);
    match consent {
        _ if is_on_trial && sequence == target.sequence => rests(Installing, "it is on trial"),
        _ if is_on_trial => rests(Waiting, "other firmware is on trial"),
        _ if sequence > target.sequence => {
            rests(Unsupported, &format!("it runs the sequence {sequence}, which is higher"))
        }
        Consent::Install if is_downloaded => Verdict::Install,
        _ if is_downloaded => {
            rests(Waiting, "it has the image, and its application has put off the restart")
        }
        Consent::Nothing => rests(Waiting, "its application has put off the download"),
        _ => Verdict::Download(target),
    }
}
