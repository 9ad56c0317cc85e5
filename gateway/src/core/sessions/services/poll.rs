//! Takes a node's report on its last command, and gives it the next command or step of a key update.

use fyber_proto::MAX_RESULT;
use fyber_proto::wire::call::{CommandReport, Response};
use fyber_proto::wire::frame::Status;

use super::{Incoming, Scope};
use crate::core::context::Context;
use crate::core::drops::DropReason;
use crate::core::job::{CommandResult, Failed, Poll, PollRef, Polled};
use crate::core::keys::{self, Step};
use crate::core::sessions::session::Session;

pub(super) const SCOPE: Scope = Scope::VERSION_1.and_maintenance();

pub(super) fn handle_request(
    cx: &mut Context,
    session: &mut Session,
    call: Incoming<'_>,
    takes_commands: bool,
    takes_keys: bool,
    report: Option<CommandReport<'_>>,
) -> Result<(), DropReason> {
    // SECURITY: A maintenance session may be in a suite outside the class, so it gets no command.
    let may_fetch = session.maintenance.is_none();
    // SECURITY: Nor can it report how a command went.
    let may_report = session.maintenance.is_none();
    let poll = Poll {
        device: session.terms.device,
        address: session.peer.path.remote,
        result: report.filter(|_| may_report).map(|report| CommandResult {
            id: report.id,
            outcome: report.outcome,
            result: report.result.iter().copied().take(MAX_RESULT).collect(),
        }),
        fetch: takes_commands && may_fetch,
    };
    cx.ask_for(
        session.terms.device,
        poll,
        PollRef { session: session.reference, call: call.id, takes_keys },
    )
}

pub(super) fn handle_answer(
    cx: &mut Context,
    session: &mut Session,
    PollRef { call, takes_keys, .. }: PollRef,
    answer: Result<Polled, Failed>,
) {
    let Ok(Polled { device, command }) = answer else {
        return session.store_failed(cx, Some(call));
    };
    if let Some(command) = command {
        let lifetime_millis =
            command.expires_millis.saturating_sub(cx.now.unix_millis).max(0) as u64;
        let response =
            Response::Command { id: command.id, lifetime_millis, payload: &command.payload };
        return session.respond(cx, call, &response);
    }
    let (suite, maintenance) = (session.terms.suite, session.maintenance.as_mut());
    let step = takes_keys.then(|| keys::next_step(&cx.policy, &device, suite, maintenance));
    let keyring = cx.policy.keyring.clone();
    let news = session.status.0 & (Status::UPDATE.0 | Status::SETTINGS.0);
    let (response, tail) = match step.flatten() {
        // A node that hears `Done` may go to sleep, and would see no acknowledgement first.
        None if news != 0 => (Response::Done, &[news][..]),
        None => (Response::Done, &[][..]),
        Some(Step::Maintain(suite)) => (Response::Maintain(suite), &[][..]),
        Some(Step::SendKey { suite, fresh }) => (Response::SendKey { suite, fresh }, &[][..]),
        Some(Step::GatewayKey(suite)) => match keyring.public_key(suite) {
            Some(key) => (Response::GatewayKey { suite, id: key.id }, key.public_key),
            None => (Response::Refused, &[][..]),
        },
    };
    session.respond_with_tail(cx, call, &response, tail);
}
