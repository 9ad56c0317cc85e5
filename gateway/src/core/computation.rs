//! KEM work and work on images, packed up so that it can run off the network task.

use std::fmt;
use std::sync::Arc;

use fyber_proto::handshake::full::{Responder, message_capacity};
use fyber_proto::handshake::{Established, HandshakeError, Hello, Welcome, rekey};
use fyber_proto::wire::Writer;
use fyber_proto::wire::call::Response;
use fyber_proto::{KeyId, Secret, Suite};

use super::downloads::{Made, Preparation};
use super::ids::Serial;
use super::keyring::StaticKey;

/// Tens of microseconds of KEM work, unless it [is slow](Self::is_slow).
pub struct Computation(pub(super) Box<Work>);

/// The result of a [`Computation`].
pub struct Computed(pub(super) Outcome);

pub(super) enum Work {
    Open {
        serial: Serial,
        suite: Suite,
        key_id: KeyId,
        key: Arc<StaticKey>,
        message: Vec<u8>,
    },
    Reply {
        serial: Serial,
        suite: Suite,
        first: Box<FirstMessage>,
        node_key: Vec<u8>,
        randomness: [Secret; 2],
        welcome: Welcome,
    },
    Rekey {
        serial: Serial,
        suite: Suite,
        rekey_secret: Secret,
        request: Vec<u8>,
        randomness: Secret,
        welcome: Welcome,
    },
    Prepare(Preparation),
}

pub(super) enum Outcome {
    Opened(Serial, Result<Box<FirstMessage>, HandshakeError>),
    Replied(Serial, Result<Box<Reply>, HandshakeError>),
    Rekeyed(Serial, Result<Box<Reply>, HandshakeError>),
    Prepared(Made),
}

pub(super) struct FirstMessage {
    pub(super) responder: Responder,
    pub(super) hello: Hello,
    bytes: Vec<u8>,
}

pub(super) struct Reply {
    pub(super) bytes: Vec<u8>,
    pub(super) established: Established,
}

impl Computation {
    /// True of work on a firmware image. That may take seconds, so handshakes must not queue behind it.
    pub fn is_slow(&self) -> bool {
        matches!(*self.0, Work::Prepare(_))
    }

    /// Does the work.
    pub fn run(self) -> Computed {
        Computed(match *self.0 {
            Work::Prepare(preparation) => Outcome::Prepared(preparation.run()),
            Work::Open { serial, suite, key_id, key, mut message } => {
                let opened = Responder::open(suite, key_id, &key.private, &key.hash, &mut message);
                let first = |(responder, hello)| {
                    Box::new(FirstMessage { responder, hello, bytes: message })
                };
                Outcome::Opened(serial, opened.map(first))
            }
            Work::Reply { serial, suite, first, node_key, randomness, welcome } => {
                let reply = Reply::write(message_capacity(suite), |out| {
                    first.responder.reply(&first.bytes, &node_key, &randomness, &welcome, out)
                });
                Outcome::Replied(serial, reply)
            }
            Work::Rekey { serial, suite, rekey_secret, request, randomness, welcome } => {
                let reply = Reply::write(message_capacity(suite), |out| {
                    out.put(&Response::Rekeyed)?;
                    rekey::reply(suite, &rekey_secret, &request, &randomness, &welcome, out)
                });
                Outcome::Rekeyed(serial, reply)
            }
        })
    }
}

impl Reply {
    pub(super) fn write(
        capacity: usize,
        write: impl FnOnce(&mut Writer<'_>) -> Result<Established, HandshakeError>,
    ) -> Result<Box<Self>, HandshakeError> {
        let mut bytes = vec![0; capacity];
        let mut out = Writer::new(&mut bytes);
        let established = write(&mut out)?;
        let length = out.length();
        bytes.truncate(length);
        Ok(Box::new(Self { bytes, established }))
    }
}

impl fmt::Debug for Computation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Computation").finish_non_exhaustive()
    }
}

impl fmt::Debug for Computed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Computed").finish_non_exhaustive()
    }
}
