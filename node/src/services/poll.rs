//! Asks the gateway for its next task: a command, or a step of a key update.
//!
//! One request covers both kinds and reports on the last command, which saves round trips. The
//! tasks themselves are in [`commands`](super::commands) and [`key_updates`](super::key_updates).

use fyber_proto::wire::Writer;
use fyber_proto::wire::call::{Request, Response};
use fyber_proto::wire::frame::Status;
use fyber_proto::{Instant, Suite};

use super::commands::Commands;
use super::key_updates::{self, KeyUpdates};
use super::{Followup, Reply, Service};
use crate::connection::Connection;
use crate::context::Context;
use crate::sleep::{Retain, Waking};
use crate::{Failure, StorageError};

/// Until the gateway says otherwise, it may have either kind of task.
const ANY_TASK: Status = Status(Status::COMMAND.0 | Status::KEYS.0);

#[derive(Debug)]
pub(crate) struct Poll {
    /// The kinds of task that the gateway may have waiting.
    tasks: Status,
    call: Option<Call>,
    pub(crate) commands: Commands,
    keys: KeyUpdates,
}

/// The call that is in flight, or about to be.
#[derive(Clone, Copy, Debug)]
enum Call {
    Poll { asked: Status, has_report: bool },
    NodeKey { suite: Suite, fresh: bool },
}

impl Poll {
    /// Makes the node ask for commands, whatever the gateway said last.
    pub(crate) fn check_in(&mut self) {
        self.tasks = self.tasks.with(Status::COMMAND, true);
    }

    pub(crate) fn will_check_in(&self) -> bool {
        self.tasks.has(Status::COMMAND)
    }

    /// Forgets that the gateway has keys waiting, for as long as key updates rest.
    pub(crate) fn skip_resting_keys(&mut self, cx: &Context<'_>) {
        if self.keys.is_resting(cx) {
            self.tasks = self.tasks.with(Status::KEYS, false);
        }
    }

    /// Makes the next exchange a Full for key updates in `suite`.
    pub(crate) fn begin_maintenance(
        &mut self,
        cx: &mut Context<'_>,
        connection: &mut Connection,
        suite: Suite,
    ) -> Result<(), Failure> {
        self.keys.ask_for_full(connection, suite).inspect_err(|_| self.rest_keys(cx, connection))
    }

    /// Gives up a key update that has failed, and leaves the keys alone for a while.
    pub(crate) fn rest_keys(&mut self, cx: &mut Context<'_>, connection: &mut Connection) {
        self.keys.rest(cx);
        self.leave_maintenance(connection);
    }

    fn leave_maintenance(&mut self, connection: &mut Connection) {
        if connection.leave_maintenance() {
            self.tasks = ANY_TASK;
        }
    }

    fn do_task(
        &mut self,
        cx: &mut Context<'_>,
        connection: &mut Connection,
        reply: Reply<'_>,
    ) -> Result<Followup, Failure> {
        let maintenance = connection.in_maintenance();
        let may_update = |suite| key_updates::may_update(cx, connection, suite);
        let (response, tail) = reply.parse();
        match response {
            Response::Done if maintenance => self.leave_maintenance(connection),
            Response::Done => {
                self.keys.note_finished();
                // A node without readings gets no ack, so this is where other services are called.
                if let Some(&news) = reply.buffer[tail].first() {
                    return Ok(Followup::Status(self.tasks.with(Status(news), true)));
                }
            }
            // SECURITY: A maintenance session may be in a weak suite, so it carries no command.
            Response::Command { id, lifetime_millis, payload } if !maintenance => {
                self.tasks = ANY_TASK;
                let expires = reply.asked_at.after_millis(lifetime_millis);
                let saved = self.commands.receive(cx, id, payload, expires);
                cx.report_failure(saved);
            }
            Response::Maintain(named) => {
                let suite = connection.suite_for_maintenance(named);
                self.begin_maintenance(cx, connection, suite)?;
            }
            // SECURITY: The node takes a gateway key only in a session that may change it.
            Response::GatewayKey { suite, id } if may_update(suite) => {
                key_updates::install_gateway_key(cx, connection, suite, id, reply.buffer, tail)?;
            }
            // SECURITY: The node changes its own key only in such a session, too.
            Response::SendKey { suite, fresh } if may_update(suite) => {
                self.call = Some(Call::NodeKey { suite, fresh });
                return Ok(Followup::CallAgain);
            }
            _ => return Err(Failure::Protocol),
        }
        Ok(Followup::Nothing)
    }
}

impl Service for Poll {
    fn load(cx: &mut Context<'_>) -> Result<Self, StorageError> {
        let (commands, keys) = (Commands::load(cx)?, KeyUpdates::new(&cx.shared.boot));
        Ok(Self { tasks: ANY_TASK, call: None, commands, keys })
    }

    fn runs_in_maintenance(&self) -> bool {
        true
    }

    fn wants_turn(&self, connection: &Connection) -> bool {
        connection.in_maintenance()
            || self.commands.report().is_some()
            || self.tasks.has(Status::KEYS)
            || (self.tasks.has(Status::COMMAND) && self.commands.has_room())
    }

    fn write_request(
        &mut self,
        cx: &mut Context<'_>,
        connection: &Connection,
        out: &mut Writer<'_>,
    ) -> Result<(), Failure> {
        if let Some(Call::NodeKey { suite, fresh }) = self.call {
            return key_updates::write_node_key(cx, suite, fresh, out);
        }
        let maintenance = connection.in_maintenance();
        let commands = !maintenance && self.commands.has_room();
        let keys = maintenance || !self.keys.is_resting(cx);
        let report = self.commands.report().filter(|_| !maintenance);
        out.put(&Request::Poll { commands, keys, report })?;
        // Cleared now rather than at the end, so that news which overtakes the response counts.
        let asked = Status::default().with(Status::COMMAND, commands).with(Status::KEYS, keys);
        self.tasks = self.tasks.with(asked, false);
        self.call = Some(Call::Poll { asked, has_report: report.is_some() });
        Ok(())
    }

    fn handle_response(
        &mut self,
        cx: &mut Context<'_>,
        connection: &mut Connection,
        reply: Reply<'_>,
    ) -> Result<Followup, Failure> {
        let Some(Call::Poll { has_report, .. }) = self.call.take() else {
            let is_registered = reply.parse().0 == Response::Done;
            return if is_registered { Ok(Followup::Nothing) } else { Err(Failure::Protocol) };
        };
        if has_report {
            self.commands.mark_reported();
        }
        // A gateway that answers polls but stores no readings must not end the back-off.
        let is_the_only_work = !cx.has_readings() && !connection.in_maintenance();
        let followup = self.do_task(cx, connection, reply)?;
        if is_the_only_work {
            connection.note_served(cx);
        }
        Ok(followup)
    }

    fn interrupt(&mut self) {
        if let Some(Call::Poll { asked, .. }) = self.call.take() {
            self.tasks = self.tasks.with(asked, true);
        }
    }

    fn begin_session(&mut self, _: &mut Context<'_>) {
        self.tasks = ANY_TASK;
    }

    fn handle_status(&mut self, status: Status) {
        self.tasks = Status(status.0 & ANY_TASK.0);
    }

    fn deadline(&self) -> Option<Instant> {
        self.commands.expiry()
    }

    fn handle_time(&mut self, cx: &mut Context<'_>, _: &Connection) {
        self.commands.expire(cx.now);
    }

    fn awaits_application(&self) -> bool {
        self.commands.is_busy()
    }
}

impl Retain for Poll {
    type Kept = (Status, KeyUpdates);

    /// The last command is in flash, and the gateway repeats it until it has heard the outcome.
    fn keep(&mut self) -> Self::Kept {
        if self.commands.is_busy() || self.commands.report().is_some() {
            self.check_in();
        }
        (self.tasks, self.keys)
    }

    fn restore(&mut self, (tasks, keys): Self::Kept, waking: Waking) {
        self.tasks = tasks;
        // Without a clock, a rest is counted in wakings, as it is in boots.
        if waking.is_timed {
            self.keys = keys;
        }
    }
}
