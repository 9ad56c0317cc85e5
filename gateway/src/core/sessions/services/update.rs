//! Takes a node's report on its firmware, and tells it what to do next.

use fyber_proto::handshake::Features;
use fyber_proto::is_label;
use fyber_proto::update::{MAX_BOARD, Report};
use fyber_proto::wire::call::Response;

use super::{Incoming, Scope};
use crate::core::context::Context;
use crate::core::drops::DropReason;
use crate::core::ids::CallRef;
use crate::core::job::{Advice, Failed, Instruction, ReportFirmware};
use crate::core::sessions::session::Session;

pub(super) const SCOPE: Scope = Scope { features: Features::UPDATES, ..Scope::VERSION_1 };

pub(super) fn handle_request(
    cx: &mut Context,
    session: &mut Session,
    call: Incoming<'_>,
    Report { board, sequence, consent, progress }: Report<'_>,
) -> Result<(), DropReason> {
    // SECURITY: The board reaches operators' terminals, so it is short and printable.
    if !is_label(board, MAX_BOARD) {
        return Err(DropReason::NotAllowed);
    }
    let (device, address) = (session.terms.device, session.peer.path.remote);
    let query =
        ReportFirmware { device, address, board: board.into(), sequence, consent, progress };
    cx.ask_for(device, query, session.call_ref(call.id))
}

pub(super) fn handle_answer(
    cx: &mut Context,
    session: &mut Session,
    call: CallRef,
    answer: Result<Advice, Failed>,
) {
    let Ok(advice) = answer else { return session.store_failed(cx, Some(call.id)) };
    session.note_update(advice.update_waiting);
    cx.downloads.forget(session.terms.device);
    let response = match advice.instruction {
        Instruction::Nothing => Response::Done,
        Instruction::Later { seconds } => Response::Later { seconds },
        Instruction::Install => Response::Install,
        Instruction::Download(grant) => {
            let signature_size = grant.signature.len().try_into().unwrap_or(u16::MAX);
            let offer = Response::Offer { round: grant.round, signature_size };
            session.respond_with_tail(cx, call.id, &offer, &grant.manifest);
            return cx.downloads.admit(cx.now, &mut cx.out, session.terms.device, *grant, None);
        }
    };
    session.respond(cx, call.id, &response);
}
