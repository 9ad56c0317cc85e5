//! What a node does with a session.
//!
//! A service owns its state, says whether it wants a turn, writes its request and takes the
//! response. It knows nothing of datagrams, retransmission or the other services. To add one,
//! implement [`Service`] and [`Retain`] in a new file, and give it a line in the list below.

mod commands;
mod describe;
mod key_updates;
mod poll;
mod readings;
#[cfg(feature = "settings")]
mod remote_settings;
mod resets;
#[cfg(feature = "updates")]
mod updates;

use core::ops::Range;

use fyber_proto::Instant;
use fyber_proto::handshake::Features;
use fyber_proto::wire::call::Response;
use fyber_proto::wire::frame::Status;
use fyber_proto::wire::{Reader, Writer};
use serde::{Deserialize, Serialize};

pub(crate) use self::readings::Sending;
use crate::connection::Connection;
use crate::context::Context;
use crate::sleep::{Retain, Waking};
use crate::{Failure, StorageError};

/// Declares [`Services`] and [`ServiceId`] from one list.
macro_rules! services {
    ($($(#[$cfg:meta])? $module:ident :: $service:ident,)*) => {
        #[derive(Debug)]
        pub(crate) struct Services {
            $($(#[$cfg])? pub(crate) $module: $module::$service,)*
        }

        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum ServiceId {
            $($(#[$cfg])? $service,)*
        }

        #[derive(Serialize, Deserialize)]
        pub(crate) struct KeptServices {
            $($(#[$cfg])? pub(crate) $module: <$module::$service as Retain>::Kept,)*
        }

        impl Retain for Services {
            type Kept = KeptServices;

            fn keep(&mut self) -> KeptServices {
                KeptServices { $($(#[$cfg])? $module: self.$module.keep(),)* }
            }

            fn restore(&mut self, kept: KeptServices, waking: Waking) {
                $($(#[$cfg])? self.$module.restore(kept.$module, waking);)*
            }
        }

        impl Services {
            const ORDER: &[ServiceId] = &[$($(#[$cfg])? ServiceId::$service),*];

            pub(crate) fn load(cx: &mut Context<'_>) -> Result<Self, StorageError> {
                Ok(Self { $($(#[$cfg])? $module: Service::load(cx)?,)* })
            }

            fn get(&self, id: ServiceId) -> &dyn Service {
                match id {
                    $($(#[$cfg])? ServiceId::$service => &self.$module,)*
                }
            }

            pub(crate) fn get_mut(&mut self, id: ServiceId) -> &mut dyn Service {
                match id {
                    $($(#[$cfg])? ServiceId::$service => &mut self.$module,)*
                }
            }
        }
    };
}

// Of the services that want a turn, the first in this list gets it.
services! {
    describe::Describe,
    poll::Poll,
    resets::Resets,
    #[cfg(feature = "settings")]
    remote_settings::RemoteSettings,
    #[cfg(feature = "updates")]
    updates::Updates,
    readings::Readings,
}

pub(crate) trait Service {
    /// Takes up what earlier boots have stored.
    fn load(cx: &mut Context<'_>) -> Result<Self, StorageError>
    where
        Self: Sized;

    /// What the gateway must support. The node claims it in each handshake, and the service gets no
    /// turn in a session that lacks it.
    fn features(&self) -> Features {
        Features::NONE
    }

    /// What it makes use of if the gateway supports it, and can do without.
    fn optional_features(&self) -> Features {
        Features::NONE
    }

    /// Whether it may have a turn in a session for key updates, whose suite may be one that the
    /// device's class no longer trusts.
    fn runs_in_maintenance(&self) -> bool {
        false
    }

    /// Whether it has a call to make. The node connects for that, if it must.
    fn wants_turn(&self, connection: &Connection) -> bool;

    fn write_request(
        &mut self,
        cx: &mut Context<'_>,
        connection: &Connection,
        out: &mut Writer<'_>,
    ) -> Result<(), Failure>;

    /// An error ends the attempt, and the node backs off.
    fn handle_response(
        &mut self,
        cx: &mut Context<'_>,
        connection: &mut Connection,
        reply: Reply<'_>,
    ) -> Result<Followup, Failure>;

    /// The node has given up whatever it had in flight, so no response will come.
    fn interrupt(&mut self) {}

    fn begin_session(&mut self, _cx: &mut Context<'_>) {}

    /// Takes in what the gateway last said that it has waiting.
    fn handle_status(&mut self, _status: Status) {}

    /// When [`handle_time`](Self::handle_time) is next due.
    fn deadline(&self) -> Option<Instant> {
        None
    }

    fn handle_time(&mut self, _cx: &mut Context<'_>, _connection: &Connection) {}

    /// Whether the application has yet to finish something that it was handed.
    fn awaits_application(&self) -> bool {
        false
    }
}

/// A whole response, at the front of the node's buffer. The service may overwrite the buffer.
#[derive(Debug)]
pub(crate) struct Reply<'a> {
    pub(crate) buffer: &'a mut [u8],
    pub(crate) length: usize,
    /// When the request was written.
    pub(crate) asked_at: Instant,
}

impl Reply<'_> {
    /// The response, and where its tail lies. One from a later version counts as a refusal.
    pub(crate) fn parse(&self) -> (Response<'_>, Range<usize>) {
        let mut reader = Reader(&self.buffer[..self.length]);
        let response = reader.get().unwrap_or(Response::Refused);
        (response, self.length - reader.0.len()..self.length)
    }
}

/// What a response leaves for the state machine to do.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Followup {
    Nothing,
    /// The response carried the gateway's status.
    Status(Status),
    /// The service has another request, which must come next.
    CallAgain,
}

impl Services {
    fn iter(&self) -> impl Iterator<Item = &dyn Service> {
        Self::ORDER.iter().map(|&id| self.get(id))
    }

    pub(crate) fn for_each(&mut self, mut action: impl FnMut(&mut dyn Service)) {
        Self::ORDER.iter().for_each(|&id| action(self.get_mut(id)));
    }

    /// What the node claims in a handshake.
    pub(crate) fn features(&self) -> Features {
        let claims = self.iter().map(|it| it.features().union(it.optional_features()));
        claims.fold(Features::NONE, Features::union)
    }

    pub(crate) fn first_waiting(&self, connection: &Connection) -> Option<ServiceId> {
        Self::ORDER.iter().copied().find(|&id| is_waiting(self.get(id), connection))
    }

    pub(crate) fn deadline(&self) -> Option<Instant> {
        self.iter().filter_map(Service::deadline).min()
    }

    pub(crate) fn awaits_application(&self) -> bool {
        self.iter().any(Service::awaits_application)
    }
}

fn is_waiting(service: &dyn Service, connection: &Connection) -> bool {
    let is_allowed = service.runs_in_maintenance() || !connection.in_maintenance();
    is_allowed && connection.may_have(service.features()) && service.wants_turn(connection)
}

#[cfg(test)]
mod tests {
    use fyber_proto::handshake::{Ticket, Welcome, resume};
    use fyber_proto::wire::frame::Boot;
    use fyber_proto::wire::piece::LinkLimits;
    use fyber_proto::{ConnectionId, HandshakeId, Secret, Suite, TicketId};

    use super::*;
    use crate::connection::{Agreed, Made};
    use crate::keys::{KeysUsed, Place};

    const NEW: Features = Features::from_bits(1 << 5);

    /// A service that a later version might add.
    struct Novelty;

    impl Service for Novelty {
        fn load(_: &mut Context<'_>) -> Result<Self, StorageError> {
            Ok(Self)
        }

        fn features(&self) -> Features {
            NEW
        }

        fn wants_turn(&self, _: &Connection) -> bool {
            true
        }

        fn write_request(
            &mut self,
            _: &mut Context<'_>,
            _: &Connection,
            _: &mut Writer<'_>,
        ) -> Result<(), Failure> {
            Ok(())
        }

        fn handle_response(
            &mut self,
            _: &mut Context<'_>,
            _: &mut Connection,
            _: Reply<'_>,
        ) -> Result<Followup, Failure> {
            Ok(Followup::Nothing)
        }
    }

    /// A Resume with a gateway that grants `features`.
    fn resumed(features: Features) -> Agreed {
        let suite = Suite::FYBER576;
        let header = resume::Header { suite, key_id: 0, id: HandshakeId([1; 8]) };
        let ticket = Ticket { id: TicketId([2; 8]), secret: Secret::new(&[3; 32]) };
        let (mut first, mut second) = ([0; 64], [0; 64]);
        let (first, second) = (&mut Writer::new(&mut first), &mut Writer::new(&mut second));
        let node =
            resume::Initiator::start(header, &ticket, &[4; 8], LinkLimits::LEAST, NEW, first);
        let (gateway, ..) = resume::Responder::open(header, &ticket, first.written()).unwrap();
        let welcome = Welcome {
            connection: ConnectionId([5; 4]),
            renew_in_seconds: 60,
            renew_by_full: false,
            unix_seconds: 0,
            features,
        };
        gateway.reply(&[6; 16], &welcome, second).unwrap();
        let (established, welcome) = node.unwrap().finish(second.written()).unwrap();
        Agreed { suite, established, welcome, made: Made::Resume }
    }

    #[test]
    fn a_service_gets_a_turn_only_while_the_gateway_may_have_its_feature() {
        let mut connection = Connection::new(Boot { count: 1, draw: [0; 2] }, None);
        assert!(is_waiting(&Novelty, &connection), "it takes a handshake to find out");
        // The gateway is upgraded, and then restored from a backup.
        for (granted, waits) in [(Features::NONE, false), (NEW, true), (Features::NONE, false)] {
            connection.begin_session(Instant::default(), resumed(granted));
            assert_eq!(is_waiting(&Novelty, &connection), waits, "{granted:?}");
        }
    }

    #[test]
    fn a_service_gets_no_turn_in_maintenance_unless_it_says_so() {
        let mut connection = Connection::new(Boot { count: 1, draw: [0; 2] }, None);
        let keys = KeysUsed { gateway: Place::Credential, generation: 0 };
        let made = Made::Full { keys, origin: None };
        connection.begin_session(Instant::default(), Agreed { made, ..resumed(NEW) });
        assert!(!is_waiting(&Novelty, &connection));
    }
}
