//! Gathers a call's request, and hands it to its service or to the handshakes.

use fyber_proto::wire::Reader;
use fyber_proto::wire::call::{Request, Response};
use fyber_proto::wire::piece::Ask;

use super::last_call::Call;
use super::services::{self, Incoming};
use super::session::Session;
use crate::core::context::Context;
use crate::core::drops::DropReason;
use crate::core::handshakes::{Handshakes, Renewal};
use crate::core::ids::SessionIndex;
use crate::core::throttle::Cost;
use crate::core::transfer::{Reaction, Transfer};

/// What a session needs in order to open the exchange that renews it.
pub(super) struct Rekeys<'a> {
    pub(super) handshakes: &'a mut Handshakes,
    pub(super) sessions: &'a SessionIndex,
}

/// The node's side of one step of a call.
#[derive(Clone, Copy)]
pub(super) struct Step<'a> {
    pub(super) id: u8,
    pub(super) held: u32,
    pub(super) ask: Ask<'a>,
    /// True if no later record has overtaken the one that it came in.
    pub(super) is_newest: bool,
}

pub(super) fn handle_step(
    cx: &mut Context,
    rekeys: &mut Rekeys<'_>,
    session: &mut Session,
    Step { id, held, ask, is_newest }: Step<'_>,
) -> Result<(), DropReason> {
    let last = session.call.get();
    if last.as_ref().is_none_or(|last| last.id != id) {
        // SECURITY: A record that was held back cannot start an old call again.
        if !is_newest {
            return Err(DropReason::Late);
        }
        if let Some(serial) = last.and_then(|old| old.rekey) {
            rekeys.handshakes.abandon(serial);
        }
        session.call.put(Box::new(Call { id, transfer: Transfer::default(), rekey: None }));
    }
    let Some(call) = session.call.get() else { return Ok(()) };
    if let Some(serial) = call.rekey {
        rekeys.handshakes.keep_alive(cx, serial);
    }
    match call.transfer.handle(ask, &mut session.limits).or(Err(DropReason::BadFrame))? {
        Reaction::Nothing => {}
        Reaction::Answer(wanted) => session.answer_call(cx, wanted),
        Reaction::Complete(message) => {
            let handled = handle_request(cx, rekeys, session, id, held, &message);
            return handled.inspect_err(|&reason| session.reject_call(cx, id, reason));
        }
    }
    Ok(())
}

fn handle_request(
    cx: &mut Context,
    rekeys: &mut Rekeys<'_>,
    session: &mut Session,
    id: u8,
    held: u32,
    message: &[u8],
) -> Result<(), DropReason> {
    let mut tail = Reader(message);
    let request = tail.get().or(Err(DropReason::BadFrame))?;
    // SECURITY: A maintenance session cannot become an ordinary one by a Rekey.
    let may_rekey = session.maintenance.is_none();
    match request {
        Request::Rekey if may_rekey => start_rekey(cx, rekeys, session, id, tail.0),
        // SECURITY: An overdue session is good only for a Rekey. [deleted: false]
        _ if session.terms.is_overdue(cx.now) => Err(DropReason::Overdue),
        // SECURITY: Calls cannot grow the store's queue beyond its bound. [deleted: false]
        _ if cx.is_overloaded() => Err(DropReason::Overloaded),
        _ => {
            match request {
                // A backlog of long readings takes a call for each, and has no rate to keep to.
                Request::Readings => (),
                Request::Fetch { .. } => cx.charge(session.terms.device, Cost::Fetch)?,
                _ => cx.charge(session.terms.device, Cost::Job)?,
            }
            services::handle_request(cx, session, Incoming { id, held, tail: tail.0 }, request)
        }
    }
}

fn start_rekey(
    cx: &mut Context,
    rekeys: &mut Rekeys<'_>,
    session: &mut Session,
    id: u8,
    request: &[u8],
) -> Result<(), DropReason> {
    // SECURITY: Rekeys cannot put off the Full, which proves the static keys again.
    if session.terms.needs_full(cx.now) {
        session.respond(cx, id, &Response::Refused);
        return Ok(());
    }
    // Each Rekey leads to a job, and takes the place of the last in the table of exchanges.
    if cx.is_overloaded() {
        return Err(DropReason::Overloaded);
    }
    // SECURITY: Rekeys cannot grow the queue of KEM work beyond its bound.
    if cx.out.is_computing_too_much(&cx.policy.limits) {
        return Err(DropReason::Overloaded);
    }
    cx.charge(session.terms.device, Cost::KemWork)?;
    let renewal = Renewal {
        call: session.call_ref(id),
        path: session.peer.path,
        terms: session.terms.clone(),
        limits: session.limits,
        rekey_secret: session.rekey_secret.to_secret(),
    };
    let serial = rekeys.handshakes.start_rekey(cx, rekeys.sessions, renewal, request);
    if let Some(call) = session.call.get() {
        call.rekey = Some(serial);
    }
    Ok(())
}
