//! What the gateway does for a node in a session.
//!
//! A service is a file with three items. `SCOPE` says which sessions may use it. `handle_request`
//! checks a whole request and asks the store through [`Context::ask_for`], and `handle_answer` turns the
//! store's answer into the response. To add one, give it a line in the list below, and its query a
//! line of the same name in [`job`](crate::core::job).

mod describe;
pub(super) mod fetch;
mod node_key;
mod poll;
pub(super) mod readings;
mod reset;
mod settings;
mod update;

use fyber_proto::handshake::Features;
use fyber_proto::wire::call::{Request, Response};

use super::session::Session;
use super::slots::Slots;
use crate::core::context::Context;
use crate::core::drops::DropReason;
use crate::core::ids::CallRef;
use crate::core::job::{Failed, Outcome};
use crate::core::policy::FEATURES;

/// Routes each kind of request, and the outcome of the same name, to its service.
macro_rules! services {
    ($($name:ident { $($field:ident),* } => $service:ident,)*) => {
        /// An error is logged, and the node gets a refusal or a notice.
        pub(super) fn handle_request(
            cx: &mut Context,
            session: &mut Session,
            call: Incoming<'_>,
            request: Request<'_>,
        ) -> Result<(), DropReason> {
            match request {
                $(Request::$name { $($field),* } => {
                    const { assert!(FEATURES.contains($service::SCOPE.features), "never granted") };
                    if !$service::SCOPE.admits(session.terms.features, session.maintenance.is_some()) {
                        return Err(DropReason::NotAllowed);
                    }
                    $service::handle_request(cx, session, call, $($field),*)
                })*
                _ => Err(DropReason::NotAllowed),
            }
        }

        /// An answer whose session has ended meanwhile is dropped: the node asks again.
        pub(super) fn handle_outcome(cx: &mut Context, sessions: &mut Slots, outcome: Outcome) {
            match outcome {
                $(Outcome::$name(waiter, answer) => {
                    if let Some(session) = sessions.get_mut(waiter.session) {
                        $service::handle_answer(cx, session, waiter, answer);
                    }
                })*
                _ => {}
            }
        }
    };
}

services! {
    Readings {} => readings,
    Poll { commands, keys, report } => poll,
    Describe { firmware, interval_seconds } => describe,
    NodeKey { suite, generation } => node_key,
    Reset { boot } => reset,
    Settings { held } => settings,
    Update { report } => update,
    Fetch { manifest, part, offset, room } => fetch,
}

/// The `handle_answer` of a service that only stores what it is told.
pub(super) fn respond_done(
    cx: &mut Context,
    session: &mut Session,
    call: CallRef,
    answer: Result<(), Failed>,
) {
    match answer {
        Ok(()) => session.respond(cx, call.id, &Response::Done),
        Err(Failed) => session.store_failed(cx, Some(call.id)),
    }
}

/// What a request has besides its fields.
#[derive(Clone, Copy, Debug)]
pub(super) struct Incoming<'a> {
    /// The id of its call.
    pub(super) id: u8,
    /// For how many milliseconds the node has had the request ready.
    pub(super) held: u32,
    pub(super) tail: &'a [u8],
}

/// The sessions that may use a service.
#[derive(Clone, Copy, Debug)]
struct Scope {
    /// What the session must have been granted. The gateway must list these among its own.
    features: Features,
    /// Whether a session for key updates may, although its suite may be outside the class.
    in_maintenance: bool,
}

impl Scope {
    /// Every ordinary session.
    const VERSION_1: Self = Self { features: Features::NONE, in_maintenance: false };

    const fn and_maintenance(self) -> Self {
        Self { in_maintenance: true, ..self }
    }

    fn admits(self, granted: Features, is_for_maintenance: bool) -> bool {
        granted.contains(self.features) && (self.in_maintenance || !is_for_maintenance)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_service_needs_its_feature_and_an_ordinary_session() {
        let new = Features::from_bits(2);
        let scope = Scope { features: new, ..Scope::VERSION_1 };
        assert!(scope.admits(Features::ALL, false));
        assert!(!scope.admits(Features::from_bits(1), false));
        assert!(!scope.admits(new, true) && scope.and_maintenance().admits(new, true));
    }
}
