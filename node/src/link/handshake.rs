//! Full and Resume, from the first packet to the reply.

use fyber_proto::handshake::{HandshakeError, Hello, full, resume};
use fyber_proto::hash::MacKey;
use fyber_proto::wire::Writer;
use fyber_proto::wire::packet::{Downlink, DownlinkBody, Uplink, UplinkBody, Verdict};
use fyber_proto::{Cookie, HandshakeId, KeyId, Suite, SuiteSet, VERSION};

use super::session::Made;
use super::{Activity, Link, Need};
use crate::context::Context;
use crate::keys::{self, KeysUsed, SuiteKeys};
use crate::saved::TicketOrigin;
use crate::transfer::{Step, Transfer};
use crate::{Dropped, Event, Failure, Transmit};

/// More than it takes to change every key of every suite.
const MAX_MAINTENANCE_FULLS: u8 = 40;
/// Cookies followed in one Resume; a Full counts them as stalls.
const MAX_COOKIES: u8 = 8;

/// What a Full is to be made with.
#[derive(Clone, Copy, Debug)]
pub(super) struct Intent {
    suite: Suite,
    maintenance: bool,
    /// An attempt follows one verdict that names a suite, and no more.
    redirected: bool,
    /// How many of the node's newer keys the gateway has said it lacks.
    key_age: u8,
}

impl Intent {
    fn with_older_key(self) -> Self {
        Self { key_age: self.key_age + 1, ..self }
    }
}

#[derive(Debug)]
pub(super) struct Handshake {
    id: HandshakeId,
    suite: Suite,
    key_id: KeyId,
    filter_key: MacKey,
    cookie: Option<Cookie>,
    kind: Kind,
}

#[derive(Debug)]
#[allow(clippy::large_enum_variant, reason = "there is no heap")]
enum Kind {
    Full { initiator: full::Initiator, transfer: Transfer, intent: Intent, keys: KeysUsed },
    Resume { initiator: resume::Initiator, length: usize, unsent: bool, sent_at: u32, cookies: u8 },
}

impl Handshake {
    pub(super) fn transfer(&mut self) -> Option<&mut Transfer> {
        match &mut self.kind {
            Kind::Full { transfer, .. } => Some(transfer),
            Kind::Resume { .. } => None,
        }
    }

    pub(super) fn is_maintenance(&self) -> bool {
        matches!(self.kind, Kind::Full { intent: Intent { maintenance: true, .. }, .. })
    }
}

impl Link {
    /// Makes the next exchange a Full for key updates with `suite`.
    pub(super) fn intend_maintenance(&mut self, suite: Suite) -> Result<(), Failure> {
        self.maintenance_fulls += 1;
        if self.maintenance_fulls > MAX_MAINTENANCE_FULLS {
            return Err(Failure::NoProgress);
        }
        self.intent = Some(Intent { suite, maintenance: true, redirected: true, key_age: 0 });
        Ok(())
    }

    pub(super) fn start_resume(&mut self, cx: &mut Context<'_>) -> Result<(), Failure> {
        let supported = self.settings.supported();
        let Some(saved) = self.ticket.as_ref().filter(|saved| saved.origin.supported == supported)
        else {
            return self.start_full(cx, None);
        };
        let TicketOrigin { suite, key_id, filter_key, .. } = saved.origin.clone();
        let id = HandshakeId(cx.random());
        let header = resume::Header { suite, key_id, id };
        let mut out = Writer::new(&mut self.buffer);
        let initiator = resume::Initiator::start(
            header,
            &saved.ticket,
            &cx.random(),
            self.path.limits(),
            &mut out,
        )
        .or(Err(Failure::Protocol))?;
        let length = out.length();
        let kind = Kind::Resume { initiator, length, unsent: true, sent_at: 0, cookies: 0 };
        self.activity =
            Activity::Handshake(Handshake { id, suite, key_id, filter_key, cookie: None, kind });
        Ok(())
    }

    pub(super) fn start_full(
        &mut self,
        cx: &mut Context<'_>,
        intent: Option<Intent>,
    ) -> Result<(), Failure> {
        let started = self.try_full(cx, intent);
        if started.is_err() && intent.is_some_and(|intent| intent.maintenance) {
            self.rest_keys(cx);
        }
        started
    }

    fn try_full(&mut self, cx: &mut Context<'_>, intent: Option<Intent>) -> Result<(), Failure> {
        let supported = self.settings.supported();
        let offered = keys::offered(cx, supported)?;
        let intent = match intent {
            Some(intent) => Some(intent).filter(|intent| offered.contains(intent.suite)),
            None => {
                let eligible = keys::up_to_date(cx, offered)?;
                let ordinary =
                    |suite| Intent { suite, maintenance: false, redirected: false, key_age: 0 };
                self.starting_suite(cx, eligible).map(ordinary)
            }
        };
        let intent = intent.ok_or(Failure::NoCommonSuite)?;
        let suite = intent.suite;

        let stored = SuiteKeys::load(cx, suite)?;
        let (generation, static_seed) =
            stored.node_key(cx, suite, intent.key_age).ok_or(Failure::KeyMismatch)?;
        let avoid_candidate = self.silent_candidates.contains(suite);
        let (gateway, key_id) =
            stored.fetch_gateway_key(cx, suite, avoid_candidate, &mut self.buffer)?;
        let hello = Hello {
            versions: 1 << (VERSION - 1),
            device: cx.credential.device_id(),
            offered,
            supported,
            generation,
            maintenance: intent.maintenance,
            limits: self.path.limits(),
        };
        let secrets = full::NodeSecrets {
            static_seed,
            ephemeral_seed: cx.secret(),
            encapsulation: cx.secret(),
        };
        let (initiator, length) =
            full::Initiator::start(suite, key_id, secrets, &hello, &mut self.buffer)
                .or(Err(Failure::Protocol))?;

        let filter_key = initiator.filter_key.clone();
        let keys = KeysUsed { gateway, generation };
        let kind = Kind::Full { initiator, transfer: Transfer::new(length), intent, keys };
        let id = HandshakeId(cx.random());
        self.activity =
            Activity::Handshake(Handshake { id, suite, key_id, filter_key, cookie: None, kind });
        Ok(())
    }

    /// The suite of the last ordinary Full, else the credential's first. Silence never changes it.
    fn starting_suite(&self, cx: &Context<'_>, eligible: SuiteSet) -> Option<Suite> {
        let last = self.ticket.as_ref().map(|saved| saved.origin.suite);
        let enrolled = cx.credential.gateway_keys().map(|key| key.suite);
        last.into_iter()
            .chain(enrolled)
            .chain(eligible.iter())
            .find(|&suite| eligible.contains(suite))
    }

    #[inline(never)]
    pub(super) fn transmit_handshake(
        &mut self,
        cx: &mut Context<'_>,
        out: &mut [u8],
    ) -> Option<Transmit> {
        let Activity::Handshake(handshake) = &mut self.activity else { return None };
        let Handshake { id, suite, key_id, cookie, .. } = *handshake;
        let room = out.len() - Uplink::overhead(cookie.is_some());
        let mut ranges = [0; _];
        let (body, ends_burst) = match &mut handshake.kind {
            Kind::Full { transfer, .. } => {
                let ask = transfer.next_ask(cx.now, &self.path, &self.buffer, &mut ranges, room)?;
                (UplinkBody::Full(ask), !transfer.has_more_to_send())
            }
            Kind::Resume { unsent: false, .. } => return None,
            Kind::Resume { length, unsent, sent_at, .. } => {
                (*unsent, *sent_at) = (false, cx.now.as_millis() as u32);
                (UplinkBody::Resume(&self.buffer[..*length]), true)
            }
        };
        let length =
            Uplink { key_id, suite, id, body, cookie }.emit(&handshake.filter_key, out).ok()?;
        self.timer = ends_burst.then(|| self.path.answer_deadline(cx));
        self.stats.handshake_bytes += length as u64;
        Some(Transmit { gateway: self.gateway, length })
    }

    pub(super) fn handshake_timed_out(&mut self, cx: &mut Context<'_>) {
        let Activity::Handshake(handshake) = &mut self.activity else { return };
        if self.path.is_dead(cx.now) {
            // Silence does not say which of session, ticket and keys the gateway has lost, so
            // attempts go round all three.
            if let Kind::Full { .. } = handshake.kind {
                let flipped = self.silent_candidates.bits() ^ 1 << handshake.suite.id();
                self.silent_candidates = SuiteSet::from_bits(flipped);
                self.need = Need::Nothing;
            } else {
                self.need = Need::Full;
            }
            self.path.forget_round_trip();
            return self.fail(cx, Failure::NoAnswer);
        }
        if let Kind::Resume { unsent, .. } = &mut handshake.kind {
            *unsent = true;
        }
        let has_reply = handshake.transfer().is_some_and(|transfer| transfer.is_receiving());
        if self.path.tries() >= 2 && self.settings.gateways > 1 && !has_reply {
            self.gateway = (self.gateway + 1) % self.settings.gateways;
        }
    }

    /// Takes in anything but a record.
    pub(super) fn handle_packet(
        &mut self,
        cx: &mut Context<'_>,
        gateway: u8,
        datagram: &mut [u8],
    ) -> Result<(), Dropped> {
        let length = datagram.len() as u64;
        let gateway = gateway.min(self.settings.gateways - 1);
        match Downlink::parse(datagram).or(Err(Dropped::Malformed))? {
            Downlink::Hint(tag) => return self.handle_hint(cx, tag),
            Downlink::Resumed(_) => self.handle_resumed(cx, gateway, &mut datagram[1..])?,
            Downlink::Handshake(id, body) => {
                let Activity::Handshake(handshake) = &self.activity else {
                    return Err(Dropped::Unexpected);
                };
                let key = match &handshake.kind {
                    _ if handshake.id != id => return Err(Dropped::Unexpected),
                    _ if !body.needs_reply_key() => &handshake.filter_key,
                    Kind::Full { initiator, .. } => &initiator.reply_key,
                    Kind::Resume { .. } => return Err(Dropped::Unexpected),
                };
                if !body.is_authentic(datagram, key) {
                    return Err(Dropped::Forged);
                }
                if let Err(failure) = self.handle_body(cx, gateway, body) {
                    self.fail(cx, failure);
                }
            }
        }
        self.stats.handshake_bytes += length;
        Ok(())
    }

    #[inline(never)]
    fn handle_resumed(
        &mut self,
        cx: &mut Context<'_>,
        gateway: u8,
        reply: &mut [u8],
    ) -> Result<(), Dropped> {
        let Activity::Handshake(Handshake {
            suite,
            kind: Kind::Resume { initiator, sent_at, .. },
            ..
        }) = &self.activity
        else {
            return Err(Dropped::Unexpected);
        };
        let (established, welcome) = initiator.finish(reply).or(Err(Dropped::Forged))?;
        if self.path.tries() == 0 {
            self.path.measure(cx.now, *sent_at);
        }
        self.gateway = gateway;
        self.begin_session(cx.now, *suite, established, &welcome, Made::Resume);
        Ok(())
    }

    fn handle_body(
        &mut self,
        cx: &mut Context<'_>,
        gateway: u8,
        body: DownlinkBody<'_>,
    ) -> Result<(), Failure> {
        let Activity::Handshake(handshake) = &mut self.activity else { return Ok(()) };
        match (body, &mut handshake.kind) {
            (DownlinkBody::Cookie(cookie), kind) if handshake.cookie != Some(cookie) => {
                match kind {
                    Kind::Full { transfer, .. } => {
                        transfer.handle_cookie(true).or(Err(Failure::NoProgress))?;
                    }
                    Kind::Resume { cookies: MAX_COOKIES.., .. } => return Err(Failure::NoProgress),
                    Kind::Resume { unsent, cookies, .. } => {
                        (*unsent, *cookies) = (true, *cookies + 1)
                    }
                }
                handshake.cookie = Some(cookie);
                (self.gateway, self.timer) = (gateway, None);
            }
            (DownlinkBody::UnknownTicket, Kind::Resume { .. }) => {
                (self.gateway, self.need) = (gateway, Need::Full);
                self.stop();
            }
            (DownlinkBody::Full(answer), Kind::Full { transfer, .. }) => {
                let progress = &mut self.stats.progress;
                let step = transfer.handle_answer(
                    cx.now,
                    &mut self.path,
                    &answer,
                    &mut self.buffer,
                    progress,
                );
                if step != Step::Stale {
                    self.gateway = gateway;
                }
                if let Some(length) = self.follow(cx, step) {
                    return self.finish_full(cx, length);
                }
            }
            (DownlinkBody::Verdict(verdict), &mut Kind::Full { intent, .. }) => {
                self.gateway = gateway;
                self.follow_verdict(cx, verdict, intent)?;
                self.stop();
            }
            _ => {}
        }
        Ok(())
    }

    fn follow_verdict(
        &mut self,
        cx: &mut Context<'_>,
        verdict: Verdict,
        intent: Intent,
    ) -> Result<(), Failure> {
        match verdict {
            Verdict::Retry(suite) if !intent.redirected => {
                self.notify(Event::Retry { suite });
                self.intent = Some(Intent { suite, redirected: true, key_age: 0, ..intent });
            }
            // Also while key updates rest: there is no other way in.
            Verdict::Maintain(suite) if !intent.redirected => {
                self.intend_maintenance(suite).inspect_err(|_| self.rest_keys(cx))?;
            }
            Verdict::UnknownNodeKey => self.intent = Some(intent.with_older_key()),
            Verdict::NotEnrolled => return Err(Failure::NotEnrolled),
            _ => return Err(Failure::NoCommonSuite),
        }
        Ok(())
    }

    fn finish_full(&mut self, cx: &mut Context<'_>, length: usize) -> Result<(), Failure> {
        let Activity::Handshake(handshake) = &self.activity else { return Ok(()) };
        let Kind::Full { initiator, intent, keys, .. } = &handshake.kind else { return Ok(()) };
        let (established, welcome) = match initiator.finish(&mut self.buffer[..length]) {
            Ok(finished) => finished,
            // Every piece was the gateway's, so it holds another key under this generation.
            Err(HandshakeError::Forged) => {
                self.intent = Some(intent.with_older_key());
                self.stop();
                return Ok(());
            }
            Err(HandshakeError::Malformed) => return Err(Failure::Protocol),
        };
        let origin = (!intent.maintenance).then(|| TicketOrigin {
            suite: handshake.suite,
            key_id: handshake.key_id,
            filter_key: handshake.filter_key.clone(),
            supported: self.settings.supported(),
        });
        let made = Made::Full { keys: *keys, origin };
        self.begin_session(cx.now, handshake.suite, established, &welcome, made);
        Ok(())
    }
}
