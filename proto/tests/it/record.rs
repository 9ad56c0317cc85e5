use fyber_proto::record::{Channel, OVERHEAD, RecordError, connection_of, hint_for};
use fyber_proto::wire::NoRoom;
use fyber_proto::{Key, Suite};

use crate::handshake::{WELCOME, full};

fn channels() -> (Channel, Channel) {
    let run = full(Suite::FYBER576);
    (run.node.channel, run.gateway.channel)
}

pub(crate) fn seal(channel: &mut Channel<impl Key>, payload: &[u8]) -> Vec<u8> {
    let mut record = vec![0; OVERHEAD + payload.len()];
    assert_eq!(
        channel.seal(&mut record, |frames| frames.bytes(payload)),
        Ok((OVERHEAD + payload.len(), ()))
    );
    record
}

fn open(channel: &mut Channel<impl Key>, record: &[u8]) -> Result<bool, RecordError> {
    channel.open(&mut record.to_vec()).map(|opened| opened.is_newest)
}

#[test]
fn a_changed_or_reflected_record_fails_and_changes_nothing() {
    let (mut node, mut gateway) = channels();
    let record = seal(&mut node, b"reading");
    assert_eq!(
        (connection_of(&record), connection_of(&record[..22])),
        (Some(WELCOME.connection), None)
    );
    for at in 0..record.len() {
        let mut changed = record.clone();
        changed[at] ^= 0x40;
        assert_eq!(open(&mut gateway, &changed), Err(RecordError::Forged));
        assert_eq!(open(&mut gateway, &record[..at]), Err(RecordError::Forged));
    }
    assert_eq!(open(&mut node, &record), Err(RecordError::Forged));
    assert_eq!(gateway.open(&mut record.clone()).unwrap().payload, b"reading");
    assert_eq!(node.seal(&mut [0; 24], |frames| frames.bytes(b"xx")), Err(NoRoom));
}

#[test]
fn a_channel_that_takes_over_keeps_the_keys_the_counter_and_the_window() {
    let (mut node, mut gateway) = channels();
    let records = [(); 3].map(|()| seal(&mut node, &[]));
    assert_eq!(open(&mut gateway, &records[1]), Ok(true));
    assert_eq!(open(&mut node, &seal(&mut gateway, &[])), Ok(true));

    let mut successor = Channel::vacant();
    successor.take_over(gateway);
    let opened = records.map(|record| open(&mut successor, &record));
    assert_eq!(opened, [Ok(false), Err(RecordError::Replayed), Ok(true)]);
    assert_eq!(open(&mut node, &seal(&mut successor, &[])), Ok(true));
}

#[test]
fn each_record_is_accepted_once_within_a_window_of_64() {
    let (mut node, mut gateway) = channels();
    let records: Vec<_> = (0..200).map(|_| seal(&mut node, &[])).collect();
    let replayed = Err(RecordError::Replayed);
    for (counter, expected) in [
        (0, Ok(true)),
        (0, replayed),
        (2, Ok(true)),
        (0, replayed),
        (1, Ok(false)),
        (1, replayed),
        (65, Ok(true)),
        (2, replayed),
        (3, Ok(false)),
        (129, Ok(true)),
        (66, Ok(false)),
        (67, Ok(false)),
        (65, replayed),
        (64, replayed),
        (129, replayed),
    ] {
        assert_eq!(open(&mut gateway, &records[counter]), expected, "{counter}");
    }
}

#[test]
fn the_counter_outlives_the_sixteen_bits_that_are_sent() {
    let (mut node, mut gateway) = channels();
    let first = seal(&mut node, &[]);
    let mut overtaken = Vec::new();
    for counter in 1..=65_540 {
        let record = seal(&mut node, &[]);
        match counter {
            30_000 | 60_000 | 65_540 => assert_eq!(open(&mut gateway, &record), Ok(true)),
            65_534 => overtaken = record,
            _ => {}
        }
    }
    assert_eq!(open(&mut gateway, &overtaken), Ok(false));
    assert_eq!(open(&mut gateway, &first), Err(RecordError::Forged));
}

#[test]
fn a_record_just_outside_the_window_is_refused_though_never_seen() {
    let (mut node, mut gateway) = channels();
    let records: Vec<_> = (0..=64).map(|_| seal(&mut node, &[])).collect();
    assert_eq!(node.next_counter(), 65);
    assert_eq!(open(&mut gateway, &records[64]), Ok(true));
    assert_eq!(open(&mut gateway, &records[0]), Err(RecordError::Replayed));
    assert_eq!(open(&mut gateway, &records[1]), Ok(false));
}

#[test]
fn a_hint_is_the_front_of_the_tag() {
    let record = seal(&mut channels().0, b"reading");
    assert_eq!(hint_for(&record).unwrap(), record[14..22]);
}
