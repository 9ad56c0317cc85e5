//! Gives a node the next part of the package that it was offered.

use fyber_proto::transfer::MAX_MESSAGE;
use fyber_proto::update::{ManifestId, Part};
use fyber_proto::wire::Writer;
use fyber_proto::wire::call::Response;

use super::Incoming;
pub(super) use super::update::SCOPE;
use crate::core::context::Context;
use crate::core::downloads::Unserved;
use crate::core::drops::DropReason;
use crate::core::job::{Advice, Failed, Fetch, Instruction, RenewPlace};
use crate::core::sessions::session::Session;
use crate::core::throttle::Cost;

/// A message has this much room after [`Response::Data`].
const MAX_DATA: usize = MAX_MESSAGE - 1;
/// How long a node rests when it nears its rate, or its patch takes long to make.
const SHORT_WAIT: Response<'_> = Response::Later { seconds: 5 };
/// How long it rests while its image cannot be served.
const LONG_WAIT: Response<'_> = Response::Later { seconds: 300 };

pub(super) fn handle_request(
    cx: &mut Context,
    session: &mut Session,
    call: Incoming<'_>,
    manifest: ManifestId,
    part: Part,
    offset: u32,
    room: u16,
) -> Result<(), DropReason> {
    // The rest of the device's rate is kept for its other calls, so that it is never refused.
    if cx.throttle.is_half_spent(cx.now.monotonic, session.terms.device) {
        session.respond(cx, call.id, &SHORT_WAIT);
        return Ok(());
    }
    serve(
        cx,
        session,
        Fetch { session: session.reference, call: call.id, manifest, part, offset, room },
    )
}

pub(super) fn handle_answer(
    cx: &mut Context,
    session: &mut Session,
    fetch: Fetch,
    answer: Result<Advice, Failed>,
) {
    let Ok(advice) = answer else { return session.store_failed(cx, Some(fetch.call)) };
    session.note_update(advice.update_waiting);
    cx.downloads.forget(session.terms.device);
    match advice.instruction {
        Instruction::Download(grant) => {
            cx.downloads.admit(cx.now, &mut cx.out, session.terms.device, *grant, fetch.base());
            resume(cx, session, fetch);
        }
        Instruction::Later { seconds } => {
            session.respond(cx, fetch.call, &Response::Later { seconds });
        }
        Instruction::Nothing | Instruction::Install => {
            session.respond(cx, fetch.call, &Response::Done);
        }
    }
}

/// Goes on with a call that has waited for the store or the cache.
pub(in crate::core::sessions) fn resume(cx: &mut Context, session: &mut Session, fetch: Fetch) {
    if let Err(reason) = serve(cx, session, fetch) {
        session.reject_call(cx, fetch.call, reason);
        session.refuse(cx, reason);
    }
}

/// Ends a call that has waited for the cache for as long as its node can be expected to.
pub(in crate::core::sessions) fn put_off(cx: &mut Context, session: &mut Session, fetch: Fetch) {
    session.respond(cx, fetch.call, &SHORT_WAIT);
}

fn serve(cx: &mut Context, session: &mut Session, fetch: Fetch) -> Result<(), DropReason> {
    let (device, address) = (session.terms.device, session.peer.path.remote);
    let mut buffer = [0; MAX_DATA];
    let mut data = Writer::new(&mut buffer[..MAX_DATA.min(fetch.room.into())]);
    match cx.downloads.serve(cx.now, &mut cx.out, device, &fetch, &mut data) {
        Ok(()) => session.respond_with_tail(cx, fetch.call, &Response::Data, data.written()),
        Err(Unserved::NoPlace) => {
            cx.charge(device, Cost::Job)?;
            let query =
                RenewPlace { device, address, manifest: fetch.manifest, base: fetch.base() };
            cx.ask_for(device, query, fetch)?;
        }
        Err(Unserved::Preparing) => cx.downloads.hold(cx.now, device, fetch),
        Err(Unserved::Unavailable) => session.respond(cx, fetch.call, &LONG_WAIT),
        Err(Unserved::OutOfRange) => return Err(DropReason::BadFrame),
    }
    Ok(())
}
