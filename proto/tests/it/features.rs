use fyber_proto::handshake::{Features, Ticket, Welcome, resume};
use fyber_proto::hash::MacKey;
use fyber_proto::wire::Reader;
use fyber_proto::wire::packet::{Uplink, UplinkBody};
use fyber_proto::{Cookie, MIN_DATAGRAM, Suite, TicketId};

use crate::handshake::{LIMITS, WELCOME, resume_header, written};
use crate::secret;

fn encoded(features: Features) -> Vec<u8> {
    written(|out| Ok(out.put(&Welcome { features, ..WELCOME })?)).unwrap().1
}

#[test]
fn a_set_is_a_tail_after_the_fields_of_version_1() {
    let plain = encoded(Features::NONE);
    assert_eq!(hex::encode(&plain), "c0c1c2c380a3050080d9dbd906");
    assert_eq!(encoded(Features::from_bits(5)), [&plain[..], &[5]].concat());
    assert_eq!(encoded(Features::ALL), [&plain[..], &[0xff, 0x7f]].concat());
}

#[test]
fn each_feature_has_the_bit_that_the_protocol_assigns() {
    let all = [Features::COMPACT_BATCHES, Features::RESETS, Features::UPDATES, Features::SETTINGS];
    assert_eq!(all.map(Features::bits), [1, 2, 4, 8]);
}

#[test]
fn sets_are_compared_and_combined_bit_by_bit() {
    let [left, right] = [0b011, 0b110].map(Features::from_bits);
    assert_eq!((left.union(right).bits(), left.intersection(right).bits()), (0b111, 0b010));
    let is_within = [0b000, 0b001, 0b011, 0b100, 0b110, 0b111].map(Features::from_bits);
    assert_eq!(is_within.map(|it| left.contains(it)), [true, true, true, false, false, false]);
}

#[test]
fn any_tail_is_accepted() {
    let tails: [(&[u8], u32); 5] =
        [(&[], 0), (&[5, 1, 2], 5), (&[0x85, 0x80, 0x7f], 5), (&[0x85], 0), (&[0xff; 9], 0)];
    for (tail, bits) in tails {
        let welcome = Reader(&[&encoded(Features::NONE), tail].concat()).get();
        assert_eq!(welcome, Ok(Welcome { features: Features::from_bits(bits), ..WELCOME }));
    }
}

#[test]
fn a_resume_with_every_feature_and_a_cookie_fits_the_smallest_datagram() {
    let header = resume_header(Suite::FYBER576);
    let ticket = Ticket { id: TicketId([1; 8]), secret: secret(2) };
    let start = resume::Initiator::start;
    let (node, mut first) =
        written(|out| start(header, &ticket, &[3; 8], LIMITS, Features::ALL, out)).unwrap();
    let resume::Header { suite, key_id, id } = header;
    let (body, cookie) = (UplinkBody::Resume(&first), Some(Cookie([4; 8])));
    let packet = Uplink { key_id, suite, id, body, cookie };
    assert_eq!(packet.emit(&MacKey::new(secret(5)), &mut [0; MIN_DATAGRAM]), Ok(MIN_DATAGRAM));

    let (gateway, limits, claimed) = resume::Responder::open(header, &ticket, &mut first).unwrap();
    assert_eq!((limits, claimed), (LIMITS, Features::ALL));
    let (renew_in_seconds, unix_seconds) = (u32::MAX, u64::MAX);
    let longest = Welcome { renew_in_seconds, unix_seconds, features: claimed, ..WELCOME };
    let (_, mut reply) = written(|out| gateway.reply(&[6; 16], &longest, out)).unwrap();
    assert!(reply.len() < MIN_DATAGRAM, "one byte goes before it");
    assert_eq!(node.finish(&mut reply).unwrap().1, longest);
}
