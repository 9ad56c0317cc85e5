//! The gateway's side of a Resume.

use fyber_proto::handshake::resume::{Header, MESSAGE_CAPACITY, Responder, ticket_of};
use fyber_proto::wire::packet::{Downlink, DownlinkBody, Uplink};
use fyber_proto::{MIN_DATAGRAM, handshake};

use super::computation::Reply;
use super::confirm::{Candidate, Made};
use super::job::{Answer, KeyState, Query};
use super::output::Output;
use super::peer::Cookies;
use super::pending::{Arrival, Caller, Exchange, Key, Pending, Serial};
use super::terms::Terms;
use super::{Core, DropReason, Now, Token};

pub(super) enum Resume {
    /// The first message, while the store looks for its ticket.
    Asked(Vec<u8>),
    /// The whole datagram of the reply.
    Replied(Vec<u8>),
}

impl Resume {
    fn answer(&self, now: Now, caller: &mut Caller, cookies: &Cookies, out: &mut Output) {
        if let Self::Replied(datagram) = self
            && caller.peer.send(out, datagram).is_err()
        {
            caller.challenge(now, cookies, out);
        }
    }
}

impl Core {
    pub(super) fn handle_resume(
        &mut self,
        arrival: &Arrival<'_>,
        message: &[u8],
    ) -> Result<(), DropReason> {
        let now = arrival.now;
        let ticket = ticket_of(message).ok().filter(|_| message.len() <= MESSAGE_CAPACITY);
        let ticket = ticket.ok_or(DropReason::Malformed)?;
        let Uplink { id, .. } = arrival.packet;
        let key = Key::Resume(arrival.key.filter.mac(&[&id.0, message]));
        let serial = match self.pending.find(now.monotonic, key)? {
            Some(serial) => serial,
            None => {
                self.admit(arrival, true)?;
                let exchange =
                    Exchange::Resume(Caller::new(arrival), Resume::Asked(message.to_vec()));
                let serial = self.insert_pending(now, Pending::new(Some(key), exchange));
                self.out.ask(now, Token::FindTicket(serial), Query::FindTicket(ticket));
                serial
            }
        };
        if let Some(Pending { exchange: Exchange::Resume(caller, resume), .. }) =
            self.pending.get_mut(serial)
        {
            caller.hear(arrival);
            resume.answer(now, caller, &self.cookies, &mut self.out);
        }
        Ok(())
    }

    pub(super) fn ticket_found(&mut self, now: Now, serial: Serial, answer: Answer) {
        let Err(reason) = self.reply_to_resume(now, serial, answer) else { return };
        let Some(Pending { exchange: Exchange::Resume(mut caller, _), .. }) =
            self.pending.remove(serial)
        else {
            return;
        };
        if reason != DropReason::StoreFailed {
            // The first message has always earned the credit for this.
            let _ = caller.send(&mut self.out, DownlinkBody::UnknownTicket, None);
        }
        self.out.dropped(now, reason, caller.peer.path.remote, None);
    }

    fn reply_to_resume(
        &mut self,
        now: Now,
        serial: Serial,
        answer: Answer,
    ) -> Result<(), DropReason> {
        let Some(Pending { exchange: Exchange::Resume(caller, Resume::Asked(message)), .. }) =
            self.pending.get_mut(serial)
        else {
            return Ok(());
        };
        let device = match answer {
            Answer::Device { device, .. } => device,
            Answer::NotFound => return Err(DropReason::UnknownTicket),
            _ => return Err(DropReason::StoreFailed),
        };
        let (class, stored) = (self.policy.classes.get(&device.class).zip(device.ticket.as_ref()))
            .filter(|(class, ticket)| {
                ticket.allowed == class.suites && ticket.suite == caller.suite
            })
            .ok_or(DropReason::UnknownTicket)?;
        let mut terms =
            Terms::new(&device, class.clone(), caller.suite, caller.key_id, stored.full_millis);
        // Otherwise a ticket would outlive its retired key by naming another.
        let is_its_key = |state: &KeyState| {
            (state.suite, state.gateway_key) == (caller.suite, Some(caller.key_id))
        };
        if device.revoked || terms.needs_full(now) || !device.keys.iter().any(is_its_key) {
            return Err(DropReason::UnknownTicket);
        }
        let header = Header { suite: caller.suite, key_id: caller.key_id, id: caller.id };
        let ticket = handshake::Ticket { id: stored.id, secret: stored.secret.clone() };
        let (responder, limits) =
            Responder::open(header, &ticket, message).or(Err(DropReason::BadHandshake))?;

        let welcome = terms.welcome(now, stored.issued_millis, self.reserve_connection(serial));
        let nonce = self.random();
        let reply = Reply::write(MIN_DATAGRAM, |out| {
            out.bytes(&[Downlink::RESUMED])?;
            responder.reply(&nonce, &welcome, out)
        });
        let Reply { bytes, established } = *reply.or(Err(DropReason::BadHandshake))?;
        let mut candidate = Candidate::new(terms, Made::Resume, limits, now);
        candidate.established = Some(established);
        self.offer(serial, candidate);
        if let Some(Pending { exchange: Exchange::Resume(caller, resume), .. }) =
            self.pending.get_mut(serial)
        {
            *resume = Resume::Replied(bytes);
            resume.answer(now, caller, &self.cookies, &mut self.out);
        }
        Ok(())
    }
}
