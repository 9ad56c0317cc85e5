//! What a device sends behind the encryption.

use fyber_fuzz::Input;
use fyber_fuzz::messages::{SUITES, any_time, emitted, encoded, written};
use fyber_proto::handshake::rekey;
use fyber_proto::kem::PrivateKey;
use fyber_proto::wire::batch::{Batch, Entry, Layout, SensorRef};
use fyber_proto::wire::call::{CommandReport, Request};
use fyber_proto::wire::frame::{Boot, Frame};
use fyber_proto::wire::piece::Ask;
use fyber_proto::{CommandOutcome, Cookie, StreamId, Value};

use crate::device::Call;
use crate::exchange::{TRIES, any_ask, any_limits, honest_asks};
use crate::{World, settings, updates};

impl World {
    /// One record of any frames, in any of the device's sessions.
    pub fn record(&mut self, input: &mut Input<'_>) {
        let Some(session) = input.recent(self.device().sessions.len()) else { return };
        let is_held_back = input.below(8) == 7;
        let mut frames = self.any_frame(session, input);
        while !input.is_empty() {
            frames.extend(self.any_frame(session, input));
        }
        let may_call = |frame| !matches!(frame, Ok(Frame::Readings(_) | Frame::CompactReadings(_)));
        self.device().sessions[session].has_mixed_calls |= Frame::parse_all(&frames).any(may_call);
        let record = self.seal(session, &frames);
        if is_held_back { self.history.push(record) } else { self.send(record) }
    }

    /// Starts a call, and mostly sees it through.
    pub fn call(&mut self, input: &mut Input<'_>) {
        let kind = input.below(10);
        let Some(session) = input.recent(self.device().sessions.len()) else { return };
        let tries = TRIES - input.below(TRIES + 1);
        let id = self.device().sessions[session].call.id.wrapping_add(1 ^ input.byte());
        let mut call = Call { id, ..Call::default() };
        call.message = self.any_request(kind, session, &mut call.rekey, input);
        input.damage(&mut call.message);
        let (held, limits) = (input.number() as u32, any_limits(input));
        let message = call.message.clone();
        self.device().sessions[session].start(call);
        for ask in (0..tries).flat_map(|_| honest_asks(&message, limits)) {
            let device = self.device();
            if !device.sessions[session].call.response.is_complete() {
                let frames = device.cookie.map(Frame::Cookie).into_iter();
                let frames = frames.chain([Frame::Ask { call: id, held, ask }]).flat_map(encoded);
                let record = self.seal(session, &frames.collect::<Vec<_>>());
                self.send(record);
            }
        }
    }

    fn seal(&mut self, session: usize, frames: &[u8]) -> Vec<u8> {
        for frame in Frame::parse_all(frames) {
            if let Ok(Frame::Ask { ask: Ask::Request { limits, .. }, .. }) = frame {
                self.host.allow(limits);
            }
        }
        let channel = &mut self.device().sessions[session].keys.channel;
        let frames = &frames[..frames.len().min(1300)];
        emitted(|buffer| Ok(channel.seal(buffer, |out| out.bytes(frames))?.0))
    }

    fn any_frame(&mut self, session: usize, input: &mut Input<'_>) -> Vec<u8> {
        let device = &self.devices[self.actor];
        let call = &device.sessions[session].call;
        match input.below(7) {
            0 => encoded(Frame::Readings(&self.any_batch(Layout::Plain, session, input))),
            1 => {
                let (id, held) = (call.id ^ input.byte(), input.number() as u32);
                let ask = any_ask(&mut Input(input.bytes()), &call.message);
                encoded(Frame::Ask { call: id, held, ask })
            }
            2 => encoded(Frame::Boot(Boot { count: input.number() as u32, draw: input.array() })),
            3 => encoded(Frame::Cookie(device.cookie.unwrap_or(Cookie([0; 8])))),
            4 => written(|out| out.put(&(input.byte() % 16, input.bytes()))),
            5 => input.bytes().to_vec(),
            _ => encoded(Frame::CompactReadings(&self.any_batch(Layout::Compact, session, input))),
        }
    }

    fn any_request(
        &mut self,
        kind: usize,
        session: usize,
        initiator: &mut Option<rekey::Initiator>,
        input: &mut Input<'_>,
    ) -> Vec<u8> {
        let seed = self.draws.secret();
        let device = &self.devices[self.actor];
        let (request, tail) = match kind {
            0 => {
                use CommandOutcome::{Done, Expired, Failed, Unknown};
                let (commands, keys) = (!input.flag(), !input.flag());
                let report = input.flag().then(|| CommandReport {
                    id: device.command,
                    outcome: input.pick(&[Done, Failed, Expired, Unknown]),
                    result: input.bytes(),
                });
                (Request::Poll { commands, keys, report }, Vec::new())
            }
            1 => (Request::Readings, self.any_batch(Layout::Plain, session, input)),
            2 => {
                let interval_seconds = input.flag().then(|| input.number() as u32);
                (Request::Describe { firmware: input.text(), interval_seconds }, Vec::new())
            }
            3 => {
                let session = &device.sessions[session];
                let key = written(|out| {
                    rekey::Initiator::start(session.suite, &session.keys.rekey_secret, seed, out)
                        .map(|started| *initiator = Some(started))
                });
                (Request::Rekey, key)
            }
            4 => {
                let (suite, generation) = (input.pick(&SUITES), input.byte());
                let mut key = vec![0; suite.public_key_size()];
                PrivateKey::generate(suite, device.key_seed(suite, generation), &mut key).unwrap();
                (Request::NodeKey { suite, generation }, key)
            }
            5 => return input.bytes().to_vec(),
            6 => (Request::Reset { boot: input.number() as u32 }, input.bytes().to_vec()),
            7 => (updates::any_report(input), Vec::new()),
            8 => (updates::any_fetch(input), Vec::new()),
            _ => settings::any_report(input),
        };
        [written(|out| out.put(&request)), tail].concat()
    }

    fn any_batch(&self, layout: Layout, session: usize, input: &mut Input<'_>) -> Vec<u8> {
        let sessions = &self.devices[self.actor].sessions;
        let stream = match input.below(3) {
            0 => None,
            1 => input.recent(sessions.len()).map(|index| sessions[index].keys.stream),
            _ => Some(StreamId([input.byte(); 8])),
        };
        let first = sessions[session].next ^ input.number();
        let header = Batch { stream, first, oldest: first.saturating_sub(input.number()) };
        written(|out| {
            let mut batch = header.start(layout, out)?;
            for _ in 0..1 ^ input.below(4) {
                let entry = any_entry(input);
                (0..input.pick(&[1, 1, 2, 40])).try_for_each(|_| batch.push(&entry))?;
            }
            Ok::<_, fyber_proto::wire::NoRoom>(())
        })
    }
}

fn any_entry<'a>(input: &mut Input<'a>) -> Entry<'a> {
    let sensor = match input.below(4) {
        0 => SensorRef::Spelled { index: None, name: "level", unit: "m" },
        1 => SensorRef::Spelled { index: Some(input.byte() % 32), name: "flow", unit: "" },
        2 => SensorRef::Spelled { index: None, name: input.text(), unit: input.text() },
        _ => SensorRef::Index(input.byte() % 32),
    };
    let value = match input.below(5) {
        0 => Value::Integer(input.number() as i64),
        1 => Value::Float(f64::from_bits(input.number())),
        2 => Value::Single(f32::from_bits(input.number() as u32)),
        3 => Value::Boolean(input.flag()),
        _ => Value::Text(input.text()),
    };
    Entry { sensor, time: any_time(input), value }
}
