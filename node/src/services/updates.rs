//! Reports on the firmware, and fetches what the gateway offers.
//!
//! This is the node's side of the conversation. What becomes of an image is in [`crate::update`].

use fyber_proto::Instant;
use fyber_proto::handshake::Features;
use fyber_proto::update::{Consent, ManifestId, Part, Progress, Reason, Report};
use fyber_proto::wire::Writer;
use fyber_proto::wire::call::{Request, Response};
use fyber_proto::wire::frame::Status;
use serde::{Deserialize, Serialize};

use super::{Followup, Reply, Service};
use crate::connection::Connection;
use crate::context::Context;
use crate::sleep::{Retain, Waking};
use crate::update::UpdateEvent;
use crate::update::saved::{Image, SavedUpdate, Stage};
use crate::update::signature::Candidate;
use crate::update::trial::Trial;
use crate::{Failure, StorageError};

const LONGEST_REST_SECONDS: u32 = 24 * 3600;
/// An application is asked to stay awake through a rest of up to this length.
const SHORT_REST_SECONDS: u32 = 60;

#[derive(Debug)]
pub(crate) struct Updates {
    mode: Mode,
    pub(crate) consent: Consent,
    saved: SavedUpdate,
    candidate: Option<Candidate>,
    /// An offer that was refused unverified. It stays in RAM, or any gateway could wear the flash.
    refusal: Option<Progress>,
    talk: Talk,
    /// Whether the gateway has offered, in this session, what the node is downloading.
    is_fetching: bool,
    /// The report that is in flight.
    sent: Option<Sent>,
}

#[derive(Clone, Copy, Debug)]
enum Mode {
    /// The node's storage has no slots, or they cannot say whether this is a trial.
    Off,
    Running,
    Trial(Trial),
    /// The bootloader is to swap the images, so the slot must stay as it is.
    AwaitingRestart,
}

/// Whose turn it is to speak.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Talk {
    /// The node has something new to report.
    has_news: bool,
    /// The gateway has asked for a report.
    is_asked: bool,
    /// The gateway has heard in this session that the node can take no step, so saying it again
    /// would be a waste.
    has_said_held: bool,
    rest_until: Option<Instant>,
    is_rest_short: bool,
    /// Fetches in a row that the gateway has put off. Each doubles the next rest.
    fetches_put_off: u8,
}

#[derive(Clone, Copy, Debug)]
struct Sent {
    progress: Progress,
    is_held: bool,
}

impl Updates {
    pub(crate) fn wants_restart(&self) -> bool {
        matches!(self.mode, Mode::AwaitingRestart)
    }

    /// Whether a download or an installation will go on by itself.
    pub(crate) fn is_under_way(&self) -> bool {
        let has_begun =
            matches!(self.progress(), Progress::Downloading(_) | Progress::Downloaded(_));
        let goes_on = match self.talk.rest_until {
            Some(_) => self.talk.is_rest_short,
            None => self.has_a_call() || self.sent.is_some(),
        };
        self.wants_restart() || (has_begun && goes_on && !self.is_held())
    }

    pub(crate) fn trial_ends(&self) -> Option<Instant> {
        if let Mode::Trial(trial) = self.mode { trial.ends } else { None }
    }

    pub(crate) fn approve(&mut self) {
        if let Mode::Trial(trial) = &mut self.mode {
            trial.is_approved = true;
        }
    }

    /// Ends a trial for the worse.
    pub(crate) fn reject(&mut self, cx: &mut Context<'_>, verdict: Reason) {
        if let Mode::Trial(_) = self.mode {
            self.mode = Mode::AwaitingRestart;
            let saved = self.saved.leave_verdict(cx, verdict);
            cx.report_failure(saved);
        }
    }

    /// Ends a trial that has been passed, or has run out.
    pub(crate) fn judge_trial(&mut self, cx: &mut Context<'_>, connection: &Connection) {
        let Mode::Trial(trial) = &mut self.mode else { return };
        // A gateway from before updates cannot answer a report, so its session must do.
        trial.has_reached_gateway |=
            connection.works_without(Features::UPDATES) && !cx.owes_a_full();
        let Some(outcome) = trial.outcome(cx.now, cx.shared.stats.progress) else { return };
        if let Err(verdict) = outcome.and_then(|()| self.confirm(cx)) {
            self.reject(cx, verdict);
        }
    }

    fn confirm(&mut self, cx: &mut Context<'_>) -> Result<(), Reason> {
        let updater = cx.updater()?;
        let running = updater.firmware.sequence;
        updater.slots.confirm().or(Err(Reason::Flash))?;
        (self.mode, cx.shared.is_on_trial, self.talk.has_news) = (Mode::Running, false, true);
        self.saved.settle(cx, running);
        Ok(())
    }

    fn progress(&self) -> Progress {
        let of_image = |&Image { id, round, stage, .. }| match stage {
            Stage::Downloading { .. } => Progress::Downloading(id),
            Stage::Downloaded | Stage::Marked { .. } => Progress::Downloaded(id),
            Stage::GaveUp(reason) => Progress::GaveUp { manifest: id, round, reason },
        };
        match (self.mode, self.refusal, self.candidate) {
            (Mode::Trial(_), ..) => Progress::Trial,
            (_, Some(refusal), _) => refusal,
            (_, _, Some(candidate)) => Progress::Downloading(candidate.id),
            _ => self.saved.image.as_ref().map_or(Progress::Idle, of_image),
        }
    }

    /// Whether the next step waits for the application, or for the end of a trial.
    fn is_held(&self) -> bool {
        match self.progress() {
            // The slot holds the fallback.
            Progress::Trial => true,
            Progress::Downloaded(_) => self.consent < Consent::Install,
            _ => self.consent < Consent::Download,
        }
    }

    fn has_a_call(&self) -> bool {
        let Talk { has_news, is_asked, has_said_held, .. } = self.talk;
        let has_an_answer =
            if self.is_held() { is_asked && !has_said_held } else { is_asked || has_said_held };
        has_news || has_an_answer || self.is_fetching
    }

    /// What the node lacks of its download: the manifest, the part and the offset.
    fn missing(&self) -> Option<(ManifestId, Part, u32)> {
        if let Some(candidate) = self.candidate {
            return Some((candidate.id, Part::Signature, candidate.received.into()));
        }
        let (part, offset) = self.saved.missing()?;
        Some((self.saved.image.as_ref()?.id, part, offset))
    }

    fn take_offer(&mut self, cx: &mut Context<'_>, manifest: &[u8], round: u32, signature: u16) {
        let id = ManifestId::of(manifest);
        if let Some(candidate) = self.candidate.as_mut().filter(|it| it.id == id) {
            if candidate.resume(round, signature) {
                return;
            }
            self.candidate = None;
        }
        let is_known = |progress| match progress {
            Progress::Downloading(known) | Progress::Downloaded(known) => known == id,
            // SECURITY: An image that was given up stays so until the operator starts a new round.
            // [deleted: false]
            Progress::GaveUp { manifest, round: last, .. } if round <= last => manifest == id,
            _ => false,
        };
        if is_known(self.progress()) {
            return;
        }
        (self.refusal, self.candidate) = (None, None);
        if is_known(self.progress()) {
            return;
        }
        let candidate =
            cx.updater().and_then(|mut it| Candidate::new(&mut it, manifest, round, signature));
        match candidate {
            Ok(it) if self.saved.has_attempts_for(it.sequence) => self.candidate = Some(it),
            Ok(_) => self.refuse(cx, id, round, Reason::OutOfAttempts),
            Err(reason) => self.refuse(cx, id, round, reason),
        }
    }

    fn refuse(&mut self, cx: &mut Context<'_>, manifest: ManifestId, round: u32, reason: Reason) {
        self.refusal = Some(Progress::GaveUp { manifest, round, reason });
        cx.announce(UpdateEvent::GaveUp(reason));
    }

    fn take_data(&mut self, cx: &mut Context<'_>, data: &[u8]) -> Result<(), Failure> {
        let Some(mut candidate) = self.candidate.take() else {
            self.saved.take_block(cx, data);
            return Ok(());
        };
        let updater = &mut cx.updater().or(Err(Failure::Protocol))?;
        if !candidate.receive(updater, data)? {
            self.candidate = Some(candidate);
            return Ok(());
        }
        match candidate.verify(updater) {
            Ok(image) => self.saved.begin(cx, image),
            Err(_) if candidate.may_be_spliced => self.candidate = Some(candidate.restarted()),
            Err(reason) => self.refuse(cx, candidate.id, candidate.round, reason),
        }
        Ok(())
    }

    fn rest(&mut self, now: Instant, seconds: u32) {
        let seconds = seconds.clamp(1, LONGEST_REST_SECONDS);
        self.talk.rest_until = Some(now.after_millis(1000 * u64::from(seconds)));
        self.talk.is_rest_short = seconds <= SHORT_REST_SECONDS;
    }

    /// Fetches if there is more to fetch, and otherwise reports whatever has changed `since`.
    fn go_on(&mut self, since: Progress) {
        self.is_fetching = matches!(self.progress(), Progress::Downloading(_));
        self.talk.has_news |= !self.is_fetching && self.progress() != since;
    }
}

impl Service for Updates {
    #[inline(never)]
    fn load(cx: &mut Context<'_>) -> Result<Self, StorageError> {
        let mut updates = Self {
            mode: Mode::Off,
            consent: Consent::default(),
            saved: SavedUpdate::default(),
            candidate: None,
            refusal: None,
            talk: Talk::default(),
            is_fetching: false,
            sent: None,
        };
        let Some(updater) = cx.storage.updater() else { return Ok(updates) };
        let (firmware, is_on_trial) = (*updater.firmware, updater.slots.is_on_trial());
        // A guess that there is no trial would erase the record that the old firmware needs.
        let Ok(is_on_trial) = is_on_trial else {
            cx.report_failure(is_on_trial.map(drop));
            return Ok(updates);
        };
        updates.saved = SavedUpdate::load(cx.storage)?;
        cx.shared.is_on_trial = is_on_trial;
        (updates.mode, updates.talk.has_news) = if is_on_trial {
            cx.announce(UpdateEvent::OnTrial);
            (Mode::Trial(Trial::new(firmware.trial)), true)
        } else {
            (Mode::Running, updates.saved.settle(cx, firmware.sequence))
        };
        Ok(updates)
    }

    fn features(&self) -> Features {
        if let Mode::Off = self.mode { Features::NONE } else { Features::UPDATES }
    }

    fn wants_turn(&self, _: &Connection) -> bool {
        let may_call = matches!(self.mode, Mode::Running | Mode::Trial(_));
        may_call && self.talk.rest_until.is_none() && self.has_a_call()
    }

    fn write_request(
        &mut self,
        cx: &mut Context<'_>,
        _: &Connection,
        out: &mut Writer<'_>,
    ) -> Result<(), Failure> {
        let is_held = self.is_held();
        if let Some((manifest, part, offset)) =
            self.missing().filter(|_| self.is_fetching && !is_held)
        {
            // The response's kind takes one byte.
            let room = (out.room() - 1) as u16;
            return Ok(out.put(&Request::Fetch { manifest, part, offset, room })?);
        }
        let firmware = cx.updater().or(Err(Failure::Protocol))?.firmware;
        let (board, sequence, progress) = (firmware.board, firmware.sequence, self.progress());
        let report = Report { board, sequence, consent: self.consent, progress };
        out.put(&Request::Update { report })?;
        // Cleared now rather than at the end, so that news which overtakes the response counts.
        (self.talk.has_news, self.talk.is_asked, self.is_fetching) = (false, false, false);
        self.sent = Some(Sent { progress, is_held });
        Ok(())
    }

    fn handle_response(
        &mut self,
        cx: &mut Context<'_>,
        connection: &mut Connection,
        reply: Reply<'_>,
    ) -> Result<Followup, Failure> {
        let (response, tail) = reply.parse();
        let (tail, before, report) = (&reply.buffer[tail], self.progress(), self.sent.take());
        if let Some(Sent { is_held, .. }) = report {
            self.talk.has_said_held = is_held;
        }
        if let Mode::Trial(trial) = &mut self.mode {
            trial.has_reached_gateway = !cx.owes_a_full();
        }
        self.is_fetching = false;
        // Things may have changed while the report was on its way.
        let is_answer = report.is_some_and(|sent| sent.progress == before);
        // SECURITY: The node takes no step that its application or its trial holds back.
        // [deleted: Consent::Install]
        let allowed = if cx.shared.is_on_trial { Consent::Nothing } else { self.consent };
        let may = |step| is_answer && allowed >= step && !self.wants_restart();
        let (may_download, may_install) = (may(Consent::Download), may(Consent::Install));
        match response {
            Response::Offer { round, signature_size } if may_download => {
                self.take_offer(cx, tail, round, signature_size);
                self.go_on(before);
            }
            Response::Data if report.is_none() => {
                self.talk.fetches_put_off = 0;
                self.take_data(cx, tail)?;
                self.go_on(before);
            }
            Response::Install if may_install && matches!(before, Progress::Downloaded(_)) => {
                if self.saved.mark(cx) {
                    self.mode = Mode::AwaitingRestart;
                }
                self.talk.has_news = true;
            }
            Response::Later { seconds } if report.is_none() => {
                let factor = 2u32.saturating_pow(self.talk.fetches_put_off.into());
                self.rest(cx.now, seconds.max(1).saturating_mul(factor));
                self.talk.fetches_put_off = self.talk.fetches_put_off.saturating_add(1);
            }
            Response::Later { seconds } => self.rest(cx.now, seconds),
            // A refusal counts as "done", since asking again would only bring another.
            _ => {}
        }
        // A gateway that serves images but stores no readings must not end the back-off.
        if !cx.has_readings() {
            connection.note_served(cx);
        }
        Ok(Followup::Nothing)
    }

    fn interrupt(&mut self) {
        self.talk.has_news |= self.sent.take().is_some();
    }

    /// An offer lasts one session. So does the silence of a node that is held, since the gateway
    /// may by now have another image for it.
    fn begin_session(&mut self, _: &mut Context<'_>) {
        self.talk.has_said_held = false;
        self.talk.has_news |= core::mem::take(&mut self.is_fetching);
    }

    fn handle_status(&mut self, status: Status) {
        self.talk.is_asked = status.has(Status::UPDATE);
    }

    fn deadline(&self) -> Option<Instant> {
        self.talk.rest_until.into_iter().chain(self.trial_ends()).min()
    }

    fn handle_time(&mut self, cx: &mut Context<'_>, connection: &Connection) {
        self.talk.has_news |= self.talk.rest_until.take_if(|end| *end <= cx.now).is_some();
        self.judge_trial(cx, connection);
    }
}

impl Retain for Updates {
    type Kept = Talk;

    /// The download's progress is in flash. A signature that is on its way is fetched again.
    fn keep(&mut self) -> Talk {
        Talk { has_news: self.talk.has_news || self.is_fetching, ..self.talk }
    }

    fn restore(&mut self, kept: Talk, waking: Waking) {
        // Without a clock, a rest would never end. The gateway goes on asking.
        let rest_until = kept.rest_until.filter(|_| waking.is_timed);
        self.talk = Talk { has_news: kept.has_news || self.talk.has_news, rest_until, ..kept };
    }
}
