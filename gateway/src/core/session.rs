//! Live sessions, at most one for each device, and the records that arrive in them.

use fyber_proto::handshake::Established;
use fyber_proto::record::{self, Channel, Opened, RecordError};
use fyber_proto::wire::frame::{Frame, Status};
use fyber_proto::wire::packet::Downlink;
use fyber_proto::wire::piece::LinkLimits;
use fyber_proto::{ConnectionId, MAX_DATAGRAM, Secret, StreamId};

use super::calls::Call;
use super::job::{Device, DeviceRow};
use super::keys::{self, Maintenance};
use super::output::Output;
use super::peer::{Cookies, Peer, Unproven};
use super::pending::Serial;
use super::readings::SensorTable;
use super::terms::Terms;
use super::{Core, DropReason, Now, OwnKeyMap, Path, Policy};

/// Finds a session later, if it still exists, and never one that has taken over its id.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SessionRef(ConnectionId, Serial);

pub(super) struct Session {
    serial: Serial,
    channel: Channel,
    pub(super) rekey_secret: Secret,
    pub(super) stream: StreamId,
    pub(super) terms: Terms,
    pub(super) peer: Peer,
    pub(super) limits: LinkLimits,
    pub(super) status: Status,
    pub(super) sensors: SensorTable,
    pub(super) call: Option<Box<Call>>,
    /// Present in a session that is for key updates only.
    pub(super) maintenance: Option<Maintenance>,
}

impl Session {
    pub(super) fn new(
        serial: Serial,
        established: Established,
        terms: Terms,
        peer: Peer,
        limits: LinkLimits,
        maintenance: bool,
    ) -> Self {
        Self {
            serial,
            channel: established.channel,
            rekey_secret: established.rekey_secret,
            stream: established.stream,
            terms,
            peer,
            limits,
            status: Status::default(),
            sensors: SensorTable::default(),
            call: None,
            maintenance: maintenance.then(Maintenance::default),
        }
    }

    pub(super) fn reference(&self) -> SessionRef {
        SessionRef(self.channel.id(), self.serial)
    }

    pub(super) fn send(&mut self, out: &mut Output, frame: &Frame<'_>) -> Result<(), Unproven> {
        seal_frame(&mut self.channel, frame, |record| self.peer.send(out, record)).unwrap_or(Ok(()))
    }

    /// Sends a frame so short that the record which it answers has paid for it.
    pub(super) fn send_short(&mut self, out: &mut Output, frame: &Frame<'_>) {
        // If the address has just changed, the node's next record gets the answer.
        let _ = self.send(out, frame);
    }

    pub(super) fn notify(&mut self, out: &mut Output, status: Status) {
        self.send_short(out, &Frame::Notice(status));
    }

    pub(super) fn challenge(&mut self, now: Now, cookies: &Cookies, out: &mut Output) {
        let frame = Frame::Cookie(cookies.issue(now, self.peer.path.remote));
        seal_frame(&mut self.channel, &frame, |record| self.peer.send_cookie(out, record));
    }

    /// Logs why a frame was not acted on, and tells the node if it can do something about that.
    pub(super) fn refuse(&mut self, now: Now, out: &mut Output, reason: DropReason) {
        out.dropped(now, reason, self.peer.path.remote, Some(self.terms.subject()));
        let flag = match reason {
            DropReason::Overdue => Status::RENEW,
            DropReason::Overloaded | DropReason::StoreFailed => Status::BUSY,
            _ => return,
        };
        self.notify(out, self.status.with(flag, true));
    }
}

pub(super) fn seal_frame<T>(
    channel: &mut Channel,
    frame: &Frame<'_>,
    send: impl FnOnce(&[u8]) -> T,
) -> Option<T> {
    let mut buffer = [0; MAX_DATAGRAM];
    let (length, ()) = channel.seal(&mut buffer, |frames| frame.emit(frames)).ok()?;
    Some(send(&buffer[..length]))
}

/// Opens a record, or logs why not.
pub(super) fn open_record<'a>(
    now: Now,
    path: Path,
    channel: &mut Channel,
    terms: &Terms,
    record: &'a mut [u8],
    out: &mut Output,
) -> Option<Opened<'a>> {
    let log = |error: &RecordError| {
        let reason = match error {
            RecordError::Forged => DropReason::BadRecord,
            RecordError::Replayed => DropReason::Replayed,
        };
        out.dropped(now, reason, path.remote, Some(terms.subject()));
    };
    channel.open(record).inspect_err(log).ok()
}

#[derive(Default)]
pub(super) struct Sessions {
    by_connection: OwnKeyMap<ConnectionId, Box<Session>>,
    by_device: OwnKeyMap<DeviceRow, SessionRef>,
}

impl Sessions {
    pub(super) fn len(&self) -> usize {
        self.by_connection.len()
    }

    pub(super) fn contains(&self, connection: ConnectionId) -> bool {
        self.by_connection.contains_key(&connection)
    }

    pub(super) fn get_mut(
        &mut self,
        SessionRef(connection, serial): SessionRef,
    ) -> Option<&mut Session> {
        self.by_connection
            .get_mut(&connection)
            .map(|boxed| &mut **boxed)
            .filter(|session| session.serial == serial)
    }

    /// Whether the device's session comes from a later exchange than this one.
    pub(super) fn has_newer(&self, device: DeviceRow, serial: Serial) -> bool {
        self.by_device.get(&device).is_some_and(|current| current.1 > serial)
    }

    /// Replaces the device's session.
    pub(super) fn insert(&mut self, session: Session) -> SessionRef {
        let reference = session.reference();
        self.end(session.terms.device);
        self.by_device.insert(session.terms.device, reference);
        self.by_connection.insert(reference.0, Box::new(session));
        reference
    }

    fn end(&mut self, device: DeviceRow) {
        if let Some(SessionRef(connection, _)) = self.by_device.remove(&device) {
            self.by_connection.remove(&connection);
        }
    }

    /// Brings the device's session into line with its row, which may end it. Returns a session that
    /// goes on, and whether it now has something for the node that it had not.
    pub(super) fn refresh(
        &mut self,
        policy: &Policy,
        device: &Device,
    ) -> Option<(&mut Session, bool)> {
        let reference = *self.by_device.get(&device.row)?;
        if !self.get_mut(reference)?.terms.describe(device) {
            self.end(device.row);
            return None;
        }
        let session = self.get_mut(reference)?;
        let status = Status::default()
            .with(Status::COMMAND, device.command_waiting)
            .with(Status::KEYS, keys::has_chores(policy, device));
        let is_news = status.0 & !std::mem::replace(&mut session.status, status).0 != 0;
        Some((session, is_news))
    }

    pub(super) fn apply(&mut self, policy: &Policy, has_new_key: bool) {
        self.by_connection.retain(|_, session| {
            if has_new_key {
                session.status = session.status.with(Status::KEYS, true);
            }
            session.terms.fit(policy)
        });
        self.by_device.retain(|_, reference| self.by_connection.contains_key(&reference.0));
    }
}

impl Core {
    pub(super) fn handle_record(
        &mut self,
        now: Now,
        path: Path,
        connection: ConnectionId,
        record: &mut [u8],
    ) -> Result<(), DropReason> {
        let length = record.len();
        if let Some(session) = self.sessions.by_connection.get_mut(&connection) {
            let reference = session.reference();
            if let Some(opened) =
                open_record(now, path, &mut session.channel, &session.terms, record, &mut self.out)
            {
                self.handle_frames(now, path, reference, length, opened);
            }
            return Ok(());
        }
        if let Some(serial) = self.pending.find_connection(connection) {
            return self.handle_first_record(now, path, serial, record);
        }
        if let Some(tag) = record::hint_for(record) {
            self.out.send(path, &[&[Downlink::HINT][..], &tag].concat());
        }
        Err(DropReason::UnknownConnection)
    }

    pub(super) fn handle_frames(
        &mut self,
        now: Now,
        path: Path,
        reference: SessionRef,
        length: usize,
        record: Opened<'_>,
    ) {
        let Some(session) = self.sessions.get_mut(reference) else { return };
        if record.is_newest {
            session.peer.follow(path);
        }
        if session.peer.path.remote == path.remote {
            session.peer.earn(length);
        }
        for frame in Frame::parse_all(record.payload) {
            let handled = match frame {
                Ok(Frame::Readings(batch)) => {
                    self.handle_readings(now, reference, batch, record.echo, None)
                }
                Ok(Frame::Ask { call, held, ask }) => {
                    self.handle_ask(now, reference, &record, call, held, ask)
                }
                Ok(Frame::Cookie(cookie)) => {
                    if let Some(Session { peer, .. }) = self.sessions.get_mut(reference)
                        && self.cookies.verify(now, peer.path.remote, cookie)
                    {
                        peer.prove();
                    }
                    Ok(())
                }
                Ok(_) => Ok(()),
                Err(_) => Err(DropReason::BadFrame),
            };
            if let (Err(reason), Some(session)) = (handled, self.sessions.get_mut(reference)) {
                return session.refuse(now, &mut self.out, reason);
            }
        }
    }
}
