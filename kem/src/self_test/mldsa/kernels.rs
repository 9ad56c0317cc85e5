//! ML-DSA's kernels against the standard's formulas, up to the ends of their stated bounds. Where
//! the target has kernels of its own, they must also give exactly what the portable ones do.

use core::array::from_fn;

use shake::digest::{ExtendableOutput, Update, XofReader};

use crate::mldsa::ring::{self, N, Poly, Q};
use crate::mldsa::{Set, Shake256, kernels as native, portable, sample};
use crate::self_test::reference::Random;

/// Tests each kernel.
pub fn kernels() {
    ntt_gives_the_residues();
    inverse_ntt_undoes_it_for_any_input();
    products_take_what_is_below_q();
    rounding_follows_its_definition();
    challenge_follows_its_definition();
    shake256_takes_pieces_of_any_length();
}

/// Coefficients within `bound`: all at one end, at either by turns or by chance, or any.
fn poly(random: &mut Random, kind: usize, bound: i32) -> Poly {
    // A sweep takes equal values through both ends of whatever they are reduced to.
    let end = bound - 71 * (kind as i32 / 5);
    let period = 1 << (random.next() % 8);
    from_fn(|i| match kind % 5 {
        0 => end,
        1 => -end,
        2 => [end, -end][i / period % 2],
        3 => [bound, -bound][random.next() as usize % 2],
        _ => random.next() as i32 % bound,
    })
}

fn reduced(x: impl Into<i64>) -> i64 {
    x.into().rem_euclid(Q.into())
}

fn within(poly: &Poly, bound: i32) -> bool {
    poly.iter().all(|x| (-bound..=bound).contains(x))
}

/// The polynomial at each root 1753^(2 BitRev8(i) + 1).
fn residues(poly: &Poly) -> [i64; N] {
    from_fn(|i| {
        let exponent = 2 * u32::from((i as u8).reverse_bits()) + 1;
        let root = (0..exponent).fold(1, |power, _| reduced(power * 1753i64));
        poly.iter().rfold(0, |value, &x| reduced(value * root + i64::from(x)))
    })
}

fn ntt_gives_the_residues() {
    let mut random = Random::new();
    for kind in 0..500 {
        let input = poly(&mut random, kind, Q);
        let (mut plain, mut fast) = (input, input);
        portable::ntt(&mut plain);
        native::ntt(&mut fast);
        assert!(fast == plain, "ntt differs from the portable one");
        assert!(within(&plain, 7 * Q), "ntt breaks its bound");
        assert!(kind >= 10 || plain.map(reduced) == residues(&input), "ntt is wrong");
    }
}

fn inverse_ntt_undoes_it_for_any_input() {
    let mut random = Random::new();
    for kind in 0..500 {
        let input = poly(&mut random, kind / 2, [i32::MAX, 5 * Q][kind % 2]);
        let (mut plain, mut fast) = (input, input);
        portable::inverse_ntt(&mut plain);
        native::inverse_ntt(&mut fast);
        assert!(fast == plain, "inverse_ntt differs from the portable one");
        assert!(within(&plain, 192 * Q), "inverse_ntt breaks its bound");
        let mut again = plain.map(ring::canonical);
        portable::ntt(&mut again);
        let unscaled = input.map(|x| reduced(i64::from(x) << 32));
        assert!(again.map(reduced) == unscaled, "inverse_ntt is wrong");
    }
}

/// Every amount of room meets candidates at and around q, with and without their top bit.
fn products_take_what_is_below_q() {
    let mut random = Random::new();
    for (kind, room) in (0..=64).cycle().take(650).enumerate() {
        let candidates: [i32; 56] = from_fn(|_| {
            let any = (random.next() >> 9) as i32;
            [Q - 1, any, 0, Q, Q + 1, (1 << 23) - 1][random.next() as usize % (2 + kind / 130)]
        });
        let stream = candidates.map(|x| [x as u8, (x >> 8) as u8, (x >> 16) as u8]);
        let stream = stream.map(|[a, b, c]| [a, b, c | random.next() as u8 & 0x80]);
        let (factor, before) = (poly(&mut random, kind, 8 * Q), poly(&mut random, kind / 5, 5 * Q));
        let (mut plain, mut fast) = (before, before);
        let done = portable::accumulate(stream.as_flattened(), &factor[..room], &mut plain[..room]);
        let also = native::accumulate(stream.as_flattened(), &factor[..room], &mut fast[..room]);
        assert!((also, fast) == (done, plain), "accumulate differs from the portable one");

        let kept = candidates.into_iter().filter(|&x| x < Q).take(room);
        assert_eq!(done, kept.clone().count(), "accumulate keeps other candidates");
        assert!(plain[done..] == before[done..], "accumulate writes too far");
        for (i, candidate) in kept.enumerate() {
            let (change, product) =
                (plain[i] - before[i], i64::from(candidate) * i64::from(factor[i]));
            assert!(change.abs() <= 5 * Q / 8, "accumulate breaks its bound");
            assert_eq!(reduced(i64::from(change) << 32), reduced(product), "accumulate is wrong");
        }
    }
}

/// UseHint, as algorithms 36 and 40 of the standard give it.
fn use_hint(hint: bool, x: i32, steps: i32) -> i32 {
    let (x, step) = (x.rem_euclid(Q), (Q - 1) / steps);
    let low = if x % step > step / 2 { x % step - step } else { x % step };
    let (high, low) = if x - low == Q - 1 { (0, low - 1) } else { ((x - low) / step, low) };
    match hint {
        false => high,
        true => (if low > 0 { high + 1 } else { high - 1 }).rem_euclid(steps),
    }
}

/// The result changes only at multiples of gamma2, so this tries the values around each.
fn rounding_follows_its_definition() {
    let positions: [u8; N / 2] = from_fn(|i| 2 * i as u8 + 1);
    for (set, steps) in Set::ALL.into_iter().zip([44, 16, 16]) {
        for edge in (0..=2 * steps).map(|multiple| multiple * ((Q - 1) / steps / 2)) {
            for shift in [-191, -1, 0, 1, 190] {
                let input: Poly = from_fn(|i| shift * Q + edge + i as i32 / 2 - 64);
                let mut output = input;
                set.params().rounding.use_hints(&mut output, &positions);
                let expected: Poly = from_fn(|i| use_hint(i % 2 == 1, input[i], steps));
                assert!(output == expected, "use_hints is wrong around {edge}");
            }
        }
    }
}

/// No set's weight is likely ever to need a second block, so a far larger one is tried too.
fn challenge_follows_its_definition() {
    let (mut random, mut seed) = (Random::new(), [0; 64]);
    for (length, tau) in [(32, 39), (48, 49), (64, 60), (64, 200)].into_iter().cycle().take(40) {
        random.fill(&mut seed);
        let mut reader = shake::Shake256::default().chain(&seed[..length]).finalize_xof();
        let mut stream = core::iter::repeat_with(|| {
            let mut byte = [0];
            reader.read(&mut byte);
            byte[0]
        });
        let signs: [u8; 8] = from_fn(|_| stream.next().unwrap());
        let (mut actual, mut expected) = ([7; N], [0; N]);
        for (count, i) in (N - tau..N).enumerate() {
            let j = stream.by_ref().map(usize::from).find(|&j| j <= i).unwrap();
            let sign = signs.get(count / 8).map_or(0, |byte| byte >> (count % 8) & 1);
            expected[i] = expected[j];
            expected[j] = 1 - 2 * i32::from(sign);
        }
        sample::challenge(&seed[..length], tau, &mut actual);
        assert!(actual == expected, "challenge is wrong");
    }
}

/// The pieces start and end at every offset in a word and a block.
fn shake256_takes_pieces_of_any_length() {
    let mut input = [0; 2 * 136 + 9];
    Random::new().fill(&mut input);
    for input in (0..=input.len()).map(|length| &input[..length]) {
        let mut expected = [0; 32];
        shake::Shake256::digest_xof(input, &mut expected);
        for size in [1, 3, 8, 13, 137, 300] {
            let mut hash = Shake256::new();
            input.chunks(size).flat_map(|piece| [piece, &[]]).for_each(|piece| hash.absorb(piece));
            assert!(hash.finish() == expected, "Shake256 is wrong in pieces of {size}");
        }
    }
}
