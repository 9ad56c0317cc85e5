//! Takes a node's list of the settings that it holds, and tells it of one difference.

use fyber_proto::handshake::Features;
use fyber_proto::setting::Rejection;
use fyber_proto::wire::Reader;
use fyber_proto::wire::call::Response;
use fyber_proto::{MAX_REJECTION, MAX_SETTINGS};

use super::{Incoming, Scope};
use crate::core::context::Context;
use crate::core::drops::DropReason;
use crate::core::ids::CallRef;
use crate::core::job::{Failed, ReportSettings, SettingStep};
use crate::core::sessions::session::Session;

pub(super) const SCOPE: Scope = Scope { features: Features::SETTINGS, ..Scope::VERSION_1 };

pub(super) fn handle_request(
    cx: &mut Context,
    session: &mut Session,
    call: Incoming<'_>,
    count: u8,
) -> Result<(), DropReason> {
    // SECURITY: A device has only so many rows of settings in the store.
    if usize::from(count) > MAX_SETTINGS {
        return Err(DropReason::BadFrame);
    }
    let mut tail = Reader(call.tail);
    let held = (0..count).map(|_| tail.get()).collect::<Result<_, _>>();
    let held = held.or(Err(DropReason::BadFrame))?;
    let rejection = tail.get().ok().map(|Rejection { content, reason }| {
        (content, reason[..reason.floor_char_boundary(MAX_REJECTION)].to_owned())
    });
    let (device, address) = (session.terms.device, session.peer.path.remote);
    cx.ask_for(
        device,
        ReportSettings { device, address, held, rejection },
        session.call_ref(call.id),
    )
}

pub(super) fn handle_answer(
    cx: &mut Context,
    session: &mut Session,
    call: CallRef,
    answer: Result<SettingStep, Failed>,
) {
    let Ok(step) = answer else { return session.store_failed(cx, Some(call.id)) };
    session.note_settings(step != SettingStep::Done);
    let (response, tail) = match step {
        SettingStep::Done => (Response::Done, Vec::new()),
        SettingStep::Set(setting) => (Response::Set, setting),
        SettingStep::Remove(key) => (Response::Remove { key }, Vec::new()),
        SettingStep::Explain(content) => (Response::Explain { content }, Vec::new()),
    };
    session.respond_with_tail(cx, call.id, &response, &tail);
}
