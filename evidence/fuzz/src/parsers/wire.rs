//! Whatever parses is emitted again, no longer than it was, and then parses to the same.

use std::fmt::Debug;

use fyber_fuzz::messages::{emitted, encoded, written};
use fyber_fuzz::{Input, reach};
use fyber_proto::handshake::{Hello, Welcome};
use fyber_proto::hash::MacKey;
use fyber_proto::transfer::{BLOCK, Blocks, MAX_MESSAGE, Reassembly};
use fyber_proto::wire::Reader;
use fyber_proto::wire::batch::{Batch, Layout, MAX_NUMBER, MAX_SENSORS, SensorRef};
use fyber_proto::wire::call::{Request, Response};
use fyber_proto::wire::frame::Frame;
use fyber_proto::wire::packet::{Downlink, Uplink};
use fyber_proto::wire::piece::{Answer, Ask, LinkLimits, Piece};
use fyber_proto::{Credential, Secret, SuiteSet};
use serde::{Deserialize, Serialize};

use crate::{Parser, with_crc};

pub const PACKETS: Parser = Parser {
    name: "packets",
    seeds: || (0x10..0x1e).map(|first| [&[first, 1, 1][..], &[1; 32]].concat()).collect(),
    goals: &["an uplink packet", "a downlink packet"],
    check: packet,
};

pub const FRAMES: Parser = Parser {
    name: "frames",
    seeds: || {
        let mut seeds: Vec<_> = (1..10).map(|kind| [&[kind, 24][..], &[0; 24]].concat()).collect();
        seeds.push(b"\x01\x0e\x02\x00\x00\x80\x01t\x00\x02\x00\x05\x00\x02\x03\x01".into());
        seeds.push(b"\x08\x05\x01\x01\x0cok\x08\x0b\x01\x00\x00eight by".into());
        let limits = LinkLimits { datagram: 200, burst: 0 };
        let ask = Ask::Request { round: 0, limits, ranges: &[1, 2] };
        seeds.push(encoded(Frame::Ask { call: 1, held: 0, ask }));
        seeds
    },
    goals: &["a reading", "a message in several pieces", "ranges", "a message"],
    check: frames,
};

pub const CREDENTIAL: Parser = Parser {
    name: "credential",
    seeds: || vec![[&b"FYBC\x01\0\0"[..], &[7; 48], &[6, 1, 0x20, 3], &[0; 800]].concat()],
    goals: &["a credential with a key"],
    check: credential,
};

fn packet(bytes: &[u8]) {
    let key = MacKey::new(Secret::default());
    if let Ok(packet) = Uplink::parse(bytes) {
        reach("an uplink packet");
        let mut again = emitted(|buffer| packet.emit(&key, buffer));
        assert_eq!((Uplink::parse(&again), again.len()), (Ok(packet), bytes.len()));
        assert!(Uplink::is_authentic(&again, &key));
        assert!(packet.emit(&key, &mut again[1..]).is_err(), "a packet is cut short");
        assert!(!Uplink::is_authentic(&again, &key));
    }
    if let Ok(packet @ Downlink::Handshake(id, body)) = Downlink::parse(bytes) {
        reach("a downlink packet");
        let mut again = emitted(|buffer| body.emit(id, &key, buffer));
        assert_eq!(Downlink::parse(&again), Ok(packet));
        assert!(again.len() <= bytes.len() && body.is_authentic(&again, &key));
        let at = bytes.len() % again.len();
        again[at] ^= 1;
        assert!(!body.is_authentic(&again, &key), "a changed packet passes");
    }
}

fn frames(bytes: &[u8]) {
    let (mut reassembly, mut message) = (Reassembly::default(), [0; MAX_MESSAGE]);
    let (mut arrived, mut length) = ([false; MAX_MESSAGE], 0);
    for frame in Frame::parse_all(bytes).flatten() {
        let again = encoded(frame);
        assert!(Frame::parse_all(&again).eq([Ok(frame)]), "a frame has changed: {frame:?}");
        length += again.len();
        match frame {
            Frame::Readings(bytes) => batch(Layout::Plain, bytes),
            Frame::CompactReadings(bytes) => batch(Layout::Compact, bytes),
            Frame::Ask { ask: Ask::Piece(piece), .. }
            | Frame::Answer { answer: Answer::Piece(piece), .. } => {
                accept(&piece, &mut reassembly, &mut message, &mut arrived);
            }
            Frame::Ask { ask: Ask::Request { ranges, limits, .. }, .. } => {
                cut(ranges, limits.datagram.into(), limits.burst.into());
            }
            _ => {}
        }
    }
    assert!(length <= bytes.len());
    message_of::<Request<'_>>(bytes, |again| {
        Reader(again).get().map(|it: Request<'_>| debug(it)).ok()
    });
    message_of::<Response<'_>>(bytes, |again| {
        Reader(again).get().map(|it: Response<'_>| debug(it)).ok()
    });
    message_of::<Hello>(bytes, |again| Reader(again).get::<Hello>().map(debug).ok());
    message_of::<Welcome>(bytes, |again| Reader(again).get::<Welcome>().map(debug).ok());
}

fn debug(value: impl Debug) -> String {
    format!("{value:?}")
}

fn message_of<'a, T: Deserialize<'a> + Serialize + Debug>(
    bytes: &'a [u8],
    parse_again: fn(&[u8]) -> Option<String>,
) {
    if let Ok(message) = Reader(bytes).get::<T>() {
        reach("a message");
        let again = written(|out| out.put(&message));
        assert!(again.len() <= bytes.len());
        assert_eq!(parse_again(&again), Some(debug(message)));
    }
}

fn batch(layout: Layout, bytes: &[u8]) {
    let Ok((header, entries)) = Batch::parse(layout, bytes) else { return };
    let entries: Vec<_> = entries.map_while(Result::ok).collect();
    assert!(header.oldest <= header.first && header.first + entries.len() as u64 <= MAX_NUMBER);
    for entry in &entries {
        reach("a reading");
        if let SensorRef::Index(index) | SensorRef::Spelled { index: Some(index), .. } =
            entry.sensor
        {
            assert!(index < MAX_SENSORS, "a sensor's index is out of range");
        }
    }
    let again = written(|out| {
        let mut batch = header.start(layout, out)?;
        entries.iter().try_for_each(|entry| batch.push(entry))
    });
    let (same_header, same_entries) = Batch::parse(layout, &again).unwrap();
    // A compact batch can be written in many ways, and ours need not be the shortest.
    assert!(same_header == header && (again.len() <= bytes.len() || layout == Layout::Compact));
    // As text, since NaN is unequal to itself.
    assert_eq!(debug(same_entries.flatten().collect::<Vec<_>>()), debug(entries));
}

/// A message is whole only once each of its bytes has arrived.
fn accept(
    piece: &Piece<'_>,
    reassembly: &mut Reassembly,
    message: &mut [u8],
    arrived: &mut [bool],
) {
    let missing = reassembly.missing().clone();
    match reassembly.accept(piece, message) {
        Ok(true) => arrived[piece.offset..][..piece.data.len()].fill(true),
        _ => assert_eq!(reassembly.missing(), &missing),
    }
    assert!(reassembly.missing().is_within(&missing));
    if let Some(length) = reassembly.complete() {
        assert!(!arrived[..length].contains(&false), "a message with a hole is whole");
        if length > piece.data.len() {
            reach("a message in several pieces");
        }
    }
}

/// Ranges mean the same when encoded again, and yield pieces that keep to the room given.
fn cut(ranges: &[u8], length: usize, room: usize) {
    let message = &[0; MAX_MESSAGE][..length.min(MAX_MESSAGE)];
    let mut blocks = Blocks::from_ranges(ranges, message.len());
    assert_eq!(Blocks::from_ranges(blocks.to_ranges(&mut [0; 1024]), MAX_MESSAGE), blocks);
    while let Some(piece) = blocks.take_piece(message, BLOCK + room, 0) {
        reach("ranges");
        assert!((1..=BLOCK + room).contains(&piece.data.len()));
        assert_eq!(piece.last, piece.offset + piece.data.len() == message.len());
    }
    assert!(blocks.is_empty());
}

fn credential(bytes: &[u8]) {
    let mut mended = bytes.to_vec();
    if let Some(length) = mended.get_mut(5..7) {
        length.copy_from_slice(&(bytes.len() as u16 + 4).to_le_bytes());
    }
    for bytes in [bytes.to_vec(), with_crc(&mended)] {
        let Ok(credential) = Credential::parse(&bytes) else { continue };
        assert!(bytes.starts_with(credential.as_bytes()));
        let (mut suites, mut keys) = (SuiteSet::EMPTY, Vec::new());
        for key in credential.gateway_keys() {
            reach("a credential with a key");
            assert_eq!(key.public_key.len(), key.suite.public_key_size());
            keys.extend((!suites.contains(key.suite)).then_some(key));
            suites = suites.with(key.suite);
        }
        let again = Credential::new(credential.device_id(), &credential.seed(), &keys);
        let again = Credential::parse(again.as_bytes()).unwrap();
        assert!(again.gateway_keys().eq(keys) && again.device_id() == credential.device_id());
        assert_eq!(again.seed().expose(), credential.seed().expose());

        let mut damaged = credential.as_bytes().to_vec();
        let at = usize::from(Input(&credential.device_id().0).word()) % damaged.len();
        damaged[at] ^= 0x10;
        // Another length finds another checksum, which the fuzzer can have put there.
        assert!(Credential::parse(damaged).is_err() || (5..7).contains(&at), "damage goes unseen");
    }
}
