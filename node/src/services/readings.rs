//! Sends the queued readings.
//!
//! Readings travel in frames of their own, with many records in flight, and the schedule gives them
//! turns apart from the other services. Only a reading too long for one record takes a call.

use fyber_proto::handshake::Features;
use fyber_proto::wire::Writer;
use fyber_proto::wire::batch::Layout;
use fyber_proto::wire::call::{Request, Response};
use fyber_proto::wire::frame::{Ack, Frame};
use fyber_proto::{Instant, MIN_DATAGRAM, Reading};
use serde::{Deserialize, Serialize};

use super::{Followup, Reply, Service};
use crate::connection::{Connection, Session};
use crate::context::Context;
use crate::outbox::{self, Flight, KeptOutbox, Outbox, SensorMask};
use crate::path::Path;
use crate::sleep::{Retain, Waking};
use crate::{Failure, StorageError, SubmitError, Transmit};

#[derive(Debug)]
pub(crate) struct Readings {
    outbox: Outbox,
    /// The sensor that the reading in the current call defines, if it defines one.
    defined_by_call: SensorMask,
    /// Until then, the queued readings are no reason to use the link.
    held_until: Option<Instant>,
}

/// How a run of readings stands.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Sending {
    Record(Transmit),
    /// Nothing more can go until a record in flight is acknowledged.
    AwaitingAck,
    /// Nothing is in flight, and the run is over.
    Finished,
    /// The next reading does not fit a record.
    NeedsCall,
}

impl Readings {
    pub(crate) fn submit(
        &mut self,
        cx: &mut Context<'_>,
        reading: &Reading<'_>,
    ) -> Result<(), SubmitError> {
        let (is_first, hold) = (!cx.has_readings(), cx.settings().hold);
        let queued = outbox::submit(cx, reading);
        match queued {
            Ok(()) if is_first && !hold.is_zero() => {
                _ = self.held_until.get_or_insert(cx.now + hold)
            }
            Err(SubmitError::QueueFull) => self.stop_holding(),
            _ => {}
        }
        queued
    }

    pub(crate) fn is_holding(&self) -> bool {
        self.held_until.is_some()
    }

    pub(crate) fn stop_holding(&mut self) {
        self.held_until = None;
    }

    /// Writes the next record into `out`. A run that `must_yield` only waits for its last acks.
    #[inline(never)]
    pub(crate) fn transmit(
        &mut self,
        cx: &mut Context<'_>,
        session: &mut Session,
        path: &Path,
        must_yield: bool,
        out: &mut [u8],
    ) -> Result<Sending, StorageError> {
        if must_yield || !self.outbox.prepare(cx, session.stream)? {
            return Ok(if self.awaits_ack() { Sending::AwaitingAck } else { Sending::Finished });
        }
        // Small tries tell a path that drops large datagrams from one that is down.
        let size = if path.tries() >= 2 { MIN_DATAGRAM } else { out.len() };
        let echo = session.next_echo();
        let is_compact = session.features.contains(Features::COMPACT_BATCHES);
        let layout = if is_compact { Layout::Compact } else { Layout::Plain };
        let sealed = session.seal(&mut out[..size], |frames| {
            Frame::emit_readings(layout, frames, |batch| {
                self.outbox.pack(cx, layout, u64::MAX, batch)
            })
        });
        let Ok((transmit, packed)) = sealed else {
            return Ok(if self.awaits_ack() { Sending::AwaitingAck } else { Sending::NeedsCall });
        };
        self.outbox.launch(Flight {
            echo,
            size: transmit.length as u16,
            sent_at: cx.now.as_millis() as u32,
            end: packed.end,
            defines: packed.defines,
        });
        Ok(Sending::Record(transmit))
    }

    pub(crate) fn awaits_ack(&self) -> bool {
        !self.outbox.is_idle()
    }

    /// Takes in the ack of a record, and says whether it released any reading.
    pub(crate) fn handle_ack(
        &mut self,
        cx: &mut Context<'_>,
        connection: &mut Connection,
        path: &mut Path,
        ack: &Ack,
    ) -> Result<bool, StorageError> {
        let released = self.outbox.handle_ack(cx, path, ack)?;
        count_released(cx, connection, released);
        Ok(released > 0)
    }

    /// No ack came in time.
    pub(crate) fn handle_silence(&mut self) {
        self.outbox.rewind(true);
    }
}

impl Service for Readings {
    fn load(cx: &mut Context<'_>) -> Result<Self, StorageError> {
        Ok(Self { outbox: Outbox::new(&cx.shared.boot), defined_by_call: 0, held_until: None })
    }

    fn optional_features(&self) -> Features {
        Features::COMPACT_BATCHES
    }

    /// Its calls start from [`Sending::NeedsCall`].
    fn wants_turn(&self, _: &Connection) -> bool {
        false
    }

    fn write_request(
        &mut self,
        cx: &mut Context<'_>,
        _: &Connection,
        out: &mut Writer<'_>,
    ) -> Result<(), Failure> {
        out.put(&Request::Readings)?;
        self.defined_by_call = self.outbox.pack(cx, Layout::Plain, 1, out)?.defines;
        Ok(())
    }

    fn handle_response(
        &mut self,
        cx: &mut Context<'_>,
        connection: &mut Connection,
        reply: Reply<'_>,
    ) -> Result<Followup, Failure> {
        let (Response::Ack(ack), _) = reply.parse() else { return Err(Failure::Protocol) };
        let released = self.outbox.release(cx, &ack, self.defined_by_call)?;
        count_released(cx, connection, released);
        Ok(Followup::Status(ack.status))
    }

    fn interrupt(&mut self) {
        self.outbox.rewind(false);
    }

    fn begin_session(&mut self, cx: &mut Context<'_>) {
        self.outbox.begin_session(&mut cx.shared.boot);
    }

    fn deadline(&self) -> Option<Instant> {
        self.held_until
    }

    fn handle_time(&mut self, cx: &mut Context<'_>, _: &Connection) {
        self.held_until.take_if(|until| *until <= cx.now);
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct KeptReadings {
    pub(crate) outbox: KeptOutbox,
    held_until: Option<Instant>,
}

impl Retain for Readings {
    type Kept = KeptReadings;

    fn keep(&mut self) -> KeptReadings {
        KeptReadings { outbox: self.outbox.keep(), held_until: self.held_until }
    }

    fn restore(&mut self, kept: KeptReadings, waking: Waking) {
        self.outbox.restore(kept.outbox, waking);
        // Without a clock, the wait would never end.
        self.held_until = kept.held_until.filter(|_| waking.is_timed);
    }
}

fn count_released(cx: &mut Context<'_>, connection: &mut Connection, released: u64) {
    cx.stats().acknowledged += released;
    if released > 0 {
        connection.note_served(cx);
    }
}
