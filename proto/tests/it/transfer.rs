use fastrand::Rng;
use fyber_proto::transfer::{Blocks, MAX_MESSAGE, Reassembly};
use fyber_proto::wire::Malformed;
use fyber_proto::wire::piece::Piece;

#[test]
fn any_message_arrives_through_loss_reordering_and_changes_of_size() {
    let mut rng = Rng::with_seed(1);
    for length in (1..=40).chain([2047, 2048, 2049, 4095, MAX_MESSAGE]) {
        let message: Vec<u8> = (0..length).map(|_| rng.u8(..)).collect();
        let (mut received, mut reassembly) = ([0; MAX_MESSAGE], Reassembly::default());
        while reassembly.complete().is_none() {
            let mut room = vec![0; rng.usize(4..46)];
            let mut wanted = Blocks::from_ranges(reassembly.missing().to_ranges(&mut room), length);
            let size = rng.usize(8..200);
            let mut pieces: Vec<_> =
                std::iter::from_fn(|| wanted.take_piece(&message, size, 0)).collect();
            assert!(pieces.iter().all(|piece| piece.data.len() <= size));
            assert_eq!(pieces.iter().position(|piece| piece.poll), Some(pieces.len() - 1));
            rng.shuffle(&mut pieces);
            for piece in pieces.iter().filter(|_| rng.bool()) {
                assert_eq!(reassembly.accept(piece, &mut received), Ok(true), "sent needlessly");
                assert_eq!(reassembly.accept(piece, &mut received), Ok(false));
            }
        }
        assert_eq!(received[..reassembly.complete().unwrap()], message);
    }
}

#[test]
fn ranges_longer_than_a_byte_take_several_pairs() {
    assert_eq!(Blocks::covering(0..MAX_MESSAGE).to_ranges(&mut [0; 9]), [0, 255, 0, 255, 0, 2]);
    assert_eq!(Blocks::covering(2400..2401).to_ranges(&mut [0; 9]), [255, 0, 45, 1]);
    assert_eq!(Blocks::from_ranges(&[255; 99], 2100), Blocks::covering(2040..2100));
}

#[test]
fn pieces_that_cannot_belong_are_refused() {
    let piece = |offset, length, last| Piece {
        offset,
        last,
        poll: false,
        round: 0,
        data: &[7; 64][..length],
    };
    let (mut message, mut reassembly) = ([0; 64], Reassembly::default());
    for bad in [piece(0, 0, true), piece(0, 9, false), piece(64, 1, true), piece(8184, 8, false)] {
        assert_eq!(reassembly.accept(&bad, &mut message), Err(Malformed));
    }
    assert_eq!(reassembly.accept(&piece(16, 3, true), &mut message), Ok(true));
    for bad in [piece(16, 4, true), piece(0, 2, true), piece(16, 8, false)] {
        assert_eq!(reassembly.accept(&bad, &mut message), Err(Malformed));
    }
    assert_eq!(reassembly.accept(&piece(0, 16, false), &mut message), Ok(true));
    assert_eq!(reassembly.complete(), Some(19));
}
