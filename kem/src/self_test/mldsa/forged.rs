//! Signatures with a chosen z and chosen hints, which no signer would make.
//!
//! Damage to a real signature also spoils its hash, and so cannot show that any other check works.
//! But under a key whose t1 is zero, the commitment does not depend on the challenge, and anyone can
//! give any z and any hints the right hash. Then only the checks of their form can refuse them.

use super::{ROOM, verdict};
use crate::mldsa::coding::Signature;
use crate::mldsa::ring::N;
use crate::mldsa::{Set, commitment_hash};
use crate::self_test::reference::Random;

const MESSAGE: &[u8] = b"forged";

#[derive(Clone)]
pub(super) struct Forgery {
    set: Set,
    key: [u8; ROOM],
    signature: [u8; ROOM],
}

impl Forgery {
    /// With a short z and no hints.
    pub(super) fn new(set: Set) -> Self {
        let (mut random, params) = (Random::new(), set.params());
        let mut forgery = Self { set, key: [0; ROOM], signature: [0; ROOM] };
        random.fill(&mut forgery.key[..32]);
        for index in 0..params.columns * N {
            forgery.set_z(index, random.next() as i32 % (params.gamma1 - params.beta));
        }
        forgery
    }

    fn set_z(&mut self, index: usize, value: i32) {
        let params = self.set.params();
        let bits = 8 * params.z_size() / N;
        for bit in 0..bits {
            let at = 8 * params.hash_size + index * bits + bit;
            self.signature[at / 8] &= !(1 << (at % 8));
            self.signature[at / 8] |= (((params.gamma1 - value) >> bit & 1) as u8) << (at % 8);
        }
    }

    /// The last of `counts` also stands for the rows after it.
    fn with_hints(&self, positions: &[u8], counts: &[u8]) -> Self {
        let (mut forgery, params) = (self.clone(), self.set.params());
        let hints = &mut forgery.signature[params.hash_size + params.columns * params.z_size()..];
        hints[..positions.len()].copy_from_slice(positions);
        for (row, count) in hints[params.omega..][..params.rows].iter_mut().enumerate() {
            *count = counts[row.min(counts.len() - 1)];
        }
        forgery
    }

    /// The key, and the signature with the hash that our code expects of it for the message
    /// `parts`. One that we do not parse keeps the hash that it had.
    pub(super) fn seal(&mut self, parts: &[&[u8]]) -> (&[u8], &mut [u8]) {
        let params = self.set.params();
        let key = &self.key[..self.set.public_key_size()];
        let signature = &mut self.signature[..self.set.signature_size()];
        if let Some(parsed) = Signature::parse(params, signature) {
            let hash = commitment_hash(key, &[], parts, &parsed);
            signature[..params.hash_size].copy_from_slice(&hash[..params.hash_size]);
        }
        (key, signature)
    }

    fn is_accepted(&mut self) -> bool {
        let (key, signature) = self.seal(&[&[0, 0], MESSAGE]);
        verdict(key, &[], MESSAGE, signature)
    }
}

pub(super) fn z_must_be_below_its_bound(set: Set) {
    let (short, params) = (Forgery::new(set), set.params());
    let (bound, count) = (params.gamma1 - params.beta, params.columns * N);
    // The first and the last coefficient, and one in each other place of a group of four.
    for index in [0, N + 1, 2 * N + 130, count - 1] {
        let around = [bound - 1, bound, bound + 1];
        let ends_of_the_encoding = [params.gamma1, 1 - params.gamma1];
        for value in around.into_iter().flat_map(|x| [x, -x]).chain(ends_of_the_encoding) {
            let mut forgery = short.clone();
            forgery.set_z(index, value);
            assert_eq!(forgery.is_accepted(), value.abs() < bound, "z[{index}] = {value}");
        }
    }
    for value in [bound - 1, 0, 1 - bound] {
        let mut forgery = short.clone();
        (0..count).for_each(|index| forgery.set_z(index, value));
        assert!(forgery.is_accepted(), "all of z is {value}");
    }
}

pub(super) fn hints_have_one_encoding(set: Set) {
    let (none, params) = (Forgery::new(set), set.params());
    let omega = params.omega as u8;
    let full = &core::array::from_fn::<u8, 80, _>(|index| 3 * index as u8)[..params.omega];
    let last_byte = &mut [0; 80][..params.omega];
    last_byte[params.omega - 1] = 1;
    let in_last_row = |count| {
        let mut counts = [0; 8];
        counts[params.rows - 1] = count;
        counts
    };

    let cases: [(&str, &[u8], &[u8], bool); 18] = [
        ("none", &[], &[0], true),
        ("one at 0, which looks like padding", &[0], &[1], true),
        ("both ends of a row", &[0, 255], &[2], true),
        ("one position in two rows", &[9, 9], &[1, 2], true),
        ("a fall between rows", &[9, 5], &[1, 1, 2], true),
        ("all in the first row", full, &[omega], true),
        ("all in the last row", full, &in_last_row(omega), true),
        ("a fall in a row", &[9, 5], &[2], false),
        ("a fall at the end of the last row", &[1, 9, 5], &in_last_row(3), false),
        ("a repeat", &[9, 9], &[2], false),
        ("a repeat of 0, which looks like padding", &[0, 0], &[2], false),
        ("a count that falls", &[5, 9], &[2, 1, 2], false),
        ("a count that falls to 0", &[0], &[1, 0], false),
        ("a first count above omega", full, &[omega + 1, omega], false),
        ("a last count above omega", full, &in_last_row(omega + 1), false),
        ("the largest count", full, &[255], false),
        ("the first byte of padding", &[5, 9], &[1], false),
        ("the last byte of padding", last_byte, &[0], false),
    ];
    for (name, positions, counts, valid) in cases {
        assert_eq!(none.with_hints(positions, counts).is_accepted(), valid, "{name}");
    }
}
