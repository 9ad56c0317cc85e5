//! Keeps the operator's settings in step with the gateway, and hands each to the application.
//!
//! The node lists what it holds, and the gateway answers with one difference. Only a value that the
//! application has accepted is stored, so one that crashes it is not there at the next boot.

use fyber_proto::handshake::Features;
use fyber_proto::setting::{self, Digest, Held, MAX_ENCODED, Rejection, Summary};
use fyber_proto::wire::Writer;
use fyber_proto::wire::call::{Request, Response};
use fyber_proto::wire::frame::Status;
use heapless::Vec;

use super::{Followup, Reply, Service};
use crate::connection::Connection;
use crate::context::Context;
use crate::setting::Setting;
use crate::setting::slot::{self, Slot};
use crate::sleep::{Retain, Waking};
use crate::{Failure, StorageError};

#[derive(Debug, Default)]
pub(crate) struct RemoteSettings {
    mode: Mode,
    summary: Summary,
    /// A bit for each slot whose value the application has yet to get since the node started.
    unplayed: u32,
    offer: Option<Offer>,
    /// The node has something new to report.
    has_news: bool,
    /// The gateway has asked for a report.
    is_asked: bool,
    is_calling: bool,
    /// The rejected value whose reason goes with the next report.
    to_explain: Option<Digest>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Mode {
    /// The application takes no settings.
    #[default]
    Off,
    /// It takes no more. The node still declares what it holds, or the gateway would forget that.
    Stopped,
    Running,
    /// A change could not be stored. The gateway would only repeat it, so it waits for a new session.
    Resting,
}

/// What the application is asked about, with all that its answer needs: by then an asynchronous
/// flash may be too busy to be read.
#[derive(Debug)]
struct Offer {
    slot: u8,
    change: Change,
    is_taken: bool,
    held: Option<Held>,
    /// The setting that was accepted last, encoded; or nothing.
    accepted: Vec<u8, MAX_ENCODED>,
    new: Vec<u8, MAX_ENCODED>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Change {
    Stored,
    New,
    Removed,
}

impl Offer {
    fn encoded(&self) -> &[u8] {
        if self.change == Change::New { &self.new } else { &self.accepted }
    }
}

impl RemoteSettings {
    /// Reads what is stored. It runs once the node is in its place, since building one takes nearly
    /// all of the stack. If the flash fails, the node does without settings.
    #[inline(never)]
    pub(crate) fn scan(&mut self, cx: &mut Context<'_>) {
        if !cx.settings().takes_settings {
            return;
        }
        let (mut summary, mut unplayed) = (Summary::default(), 0);
        let scanned = slot::each(cx, |number, slot, held| {
            summary = summary.replacing(None, held);
            unplayed |= u32::from(!slot.accepted.is_empty()) << number;
        });
        if scanned.is_ok() {
            (self.mode, self.summary, self.unplayed) = (Mode::Running, summary, unplayed);
        }
        cx.report_failure(scanned);
    }

    pub(crate) fn summary(&self) -> Summary {
        self.summary
    }

    #[cfg(feature = "runner")]
    pub(crate) fn has_one_to_take(&self) -> bool {
        self.offer.as_ref().map_or(self.unplayed != 0, |offer| !offer.is_taken)
    }

    pub(crate) fn take(&mut self, cx: &mut Context<'_>) -> Option<Setting<'_>> {
        while self.offer.is_none() && self.unplayed != 0 {
            let slot = self.unplayed.trailing_zeros() as u8;
            self.unplayed &= !(1 << slot);
            let offered = self.prepare(cx, slot, Change::Stored, &[]);
            cx.report_failure(offered);
        }
        let offer = self.offer.as_mut().filter(|offer| !offer.is_taken)?;
        offer.is_taken = true;
        let setting::Setting { key, value } = setting::Setting::parse(offer.encoded())?;
        Some(Setting { key, value: Some(value).filter(|_| offer.change != Change::Removed) })
    }

    pub(crate) fn finish(&mut self, cx: &mut Context<'_>, verdict: Result<(), &str>) {
        let Some(offer) = self.offer.take_if(|offer| offer.is_taken) else { return };
        let Some(setting) = setting::Setting::parse(offer.encoded()) else { return };
        let (key, content) = (Digest::of(setting.key.as_bytes()), Digest::of(offer.encoded()));
        let held = Held { key, content, is_rejected: verdict.is_err() };
        let slot = match (offer.change, verdict) {
            (Change::Removed, _) => None,
            // Nothing has changed, or the gateway wants a newer value than this one.
            (Change::Stored, _)
                if offer.held.is_none_or(|it| it == held || it.content != content) =>
            {
                return;
            }
            (_, Ok(())) => Some(Slot::accepting(key, offer.encoded())),
            (_, Err(reason)) => Some(Slot::rejecting(cx, key, &offer.accepted, content, reason)),
        };
        self.to_explain = held.is_rejected.then_some(content);
        self.store(cx, offer.slot, offer.held, slot.map(|slot| (slot, held)));
    }

    pub(crate) fn stop(&mut self) {
        if self.mode != Mode::Off {
            self.has_news = self.keep();
            (self.mode, self.unplayed, self.offer) = (Mode::Stopped, 0, None);
        }
    }

    fn store(
        &mut self,
        cx: &mut Context<'_>,
        number: u8,
        old: Option<Held>,
        new: Option<(Slot<'_>, Held)>,
    ) {
        let saved = slot::write(cx, number, new.as_ref().map(|(slot, _)| slot));
        if saved.is_ok() {
            self.summary = self.summary.replacing(old, new.map(|(_, held)| held));
            self.has_news = true;
        } else {
            self.mode = Mode::Resting;
        }
        cx.report_failure(saved);
    }

    /// Makes an offer of a change to a slot, unless the application has nothing to hear of it.
    #[inline(never)]
    fn prepare(
        &mut self,
        cx: &mut Context<'_>,
        number: u8,
        change: Change,
        new: &[u8],
    ) -> Result<(), StorageError> {
        let buffer = &mut [0; slot::SIZE];
        let slot = slot::read(cx, number, buffer)?;
        let held = slot.and_then(|slot| slot.held(cx));
        let copy = |bytes| Vec::from_slice(bytes).unwrap_or_default();
        let accepted = copy(slot.filter(|_| held.is_some()).map_or(&[], |slot| slot.accepted));
        let offer = Offer { slot: number, change, is_taken: false, held, accepted, new: copy(new) };
        if setting::Setting::parse(offer.encoded()).is_some() {
            self.offer = Some(offer);
        } else if change == Change::Removed {
            self.store(cx, number, held, None);
        }
        Ok(())
    }

    fn follow(&mut self, cx: &mut Context<'_>, reply: &Reply<'_>) -> Result<(), Failure> {
        let (response, tail) = reply.parse();
        let (key, change, new) = match response {
            Response::Set => {
                let new = Some(&reply.buffer[tail]).filter(|new| new.len() <= MAX_ENCODED);
                let new = new.ok_or(Failure::Protocol)?;
                let setting = setting::Setting::parse(new).ok_or(Failure::Protocol)?;
                (Digest::of(setting.key.as_bytes()), Change::New, new)
            }
            Response::Remove { key } => (key, Change::Removed, &[][..]),
            Response::Explain { content } => {
                (self.to_explain, self.has_news) = (Some(content), true);
                return Ok(());
            }
            // A refusal counts as "done", since asking again would only bring another.
            _ => return Ok(()),
        };
        let slot = slot::find(cx, key)?.ok_or(StorageError::Full)?;
        Ok(self.prepare(cx, slot, change, new)?)
    }
}

impl Service for RemoteSettings {
    /// [`scan`](Self::scan) does the rest.
    fn load(_: &mut Context<'_>) -> Result<Self, StorageError> {
        Ok(Self::default())
    }

    fn features(&self) -> Features {
        if self.mode == Mode::Off { Features::NONE } else { Features::SETTINGS }
    }

    fn wants_turn(&self, _: &Connection) -> bool {
        self.mode == Mode::Running && (self.has_news || self.is_asked) && !self.awaits_application()
    }

    #[inline(never)]
    fn write_request(
        &mut self,
        cx: &mut Context<'_>,
        _: &Connection,
        out: &mut Writer<'_>,
    ) -> Result<(), Failure> {
        // Flash that cannot be read must not keep the other services from their turns.
        self.mode = Mode::Resting;
        let mut written = out.put(&Request::Settings { held: slot::count(cx)? });
        slot::each(cx, |_, _, held| held.iter().for_each(|it| written = written.and(out.put(it))))?;
        slot::each(cx, |_, slot, held| {
            let content = held.map(|it| it.content).filter(|&it| Some(it) == self.to_explain);
            if let Some((content, reason)) = content.zip(slot.reason()) {
                written = written.and(out.put(&Rejection { content, reason }));
            }
        })?;
        // Cleared now rather than at the end, so that news which overtakes the response counts.
        (self.mode, self.has_news, self.is_asked, self.is_calling) =
            (Mode::Running, false, false, true);
        Ok(written?)
    }

    fn handle_response(
        &mut self,
        cx: &mut Context<'_>,
        connection: &mut Connection,
        reply: Reply<'_>,
    ) -> Result<Followup, Failure> {
        (self.is_calling, self.to_explain) = (false, None);
        if self.mode == Mode::Running
            && let Err(failure) = self.follow(cx, &reply)
        {
            // Readings must not wait out a back-off for this.
            self.mode = Mode::Resting;
            cx.notify(crate::Event::Failed(failure));
        }
        // A gateway that serves settings but stores no readings must not end the back-off.
        if !cx.has_readings() {
            connection.note_served(cx);
        }
        Ok(Followup::Nothing)
    }

    fn interrupt(&mut self) {
        self.has_news |= core::mem::take(&mut self.is_calling);
    }

    fn begin_session(&mut self, _: &mut Context<'_>) {
        if self.mode == Mode::Resting {
            self.mode = Mode::Running;
        }
    }

    fn handle_status(&mut self, status: Status) {
        self.is_asked = status.has(Status::SETTINGS);
    }

    fn awaits_application(&self) -> bool {
        self.offer.is_some() || self.unplayed != 0
    }
}

/// The values are in flash, and the application gets them again, since it has lost its RAM too.
impl Retain for RemoteSettings {
    type Kept = bool;

    fn keep(&mut self) -> bool {
        let has_new_offer = self.offer.as_ref().is_some_and(|it| it.change != Change::Stored);
        self.has_news || self.is_asked || has_new_offer
    }

    fn restore(&mut self, has_news: bool, _: Waking) {
        self.has_news = has_news;
    }
}
