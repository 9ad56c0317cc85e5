//! Sealing and opening records, for sessions and for exchanges that await their first.

use fyber_proto::record::{Channel, Opened, RecordError};
use fyber_proto::wire::frame::Frame;
use fyber_proto::{Key, MAX_DATAGRAM};

use super::context::Context;
use super::datagram::Path;
use super::drops::DropReason;
use super::terms::Terms;

/// Hands `send` a record that holds `frame`.
pub(super) fn seal_frame<T>(
    channel: &mut Channel<impl Key>,
    frame: &Frame<'_>,
    send: impl FnOnce(&[u8]) -> T,
) -> Option<T> {
    let mut buffer = [0; MAX_DATAGRAM];
    let (length, ()) = channel.seal(&mut buffer, |frames| frame.emit(frames)).ok()?;
    Some(send(&buffer[..length]))
}

/// Opens a record, or logs why not.
pub(super) fn open_record<'a>(
    cx: &mut Context,
    path: Path,
    channel: &mut Channel<impl Key>,
    terms: &Terms,
    record: &'a mut [u8],
) -> Option<Opened<'a>> {
    let log = |error: &RecordError| {
        let reason = match error {
            RecordError::Forged => DropReason::BadRecord,
            RecordError::Replayed => DropReason::Replayed,
        };
        cx.out.dropped(cx.now, reason, path.remote, Some(terms.subject()));
    };
    channel.open(record).inspect_err(log).ok()
}
