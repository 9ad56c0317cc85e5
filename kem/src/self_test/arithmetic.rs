//! The NTT and products.

use core::{array, slice};

use super::reference::{Factors, Q, Random, assert_congruent, embedded, from_fn, schoolbook, sum};
use crate::backend::Backend;
use crate::ring::Poly;

pub(super) fn ntt_gives_the_residues<R: Poly, B: Backend>(backend: B) {
    let (factors, mut random) = (Factors::<R>::new(), Random::new());
    for round in 0..12 {
        let inputs: [R; 4] = array::from_fn(|i| random.poly(round + i));
        let (mut outputs, count) = (inputs, 1 + round % 4);
        backend.ntt(&mut outputs[..count]);
        for (output, input) in outputs[..count].iter().zip(&inputs) {
            assert_congruent(output, &factors.ntt(input), B::NAME);
        }
    }
}

pub(super) fn products_hold_at_the_extremes<R: Poly, B: Backend>(backend: B) {
    let (factors, mut random) = (Factors::<R>::new(), Random::new());
    let mut check = |a: &[R], stride: usize, b: &[R], term: R| {
        let products = b.iter().enumerate().map(|(i, b)| factors.product(&a[i * stride], b));
        let expected = products.fold(R::ZERO, |total, product| sum(&total, &product));

        let (mut at_once, mut one_by_one) = (R::ZERO, R::ZERO);
        backend.dot(&mut at_once, a, stride, b);
        for (i, b) in b.iter().enumerate() {
            backend.dot(&mut one_by_one, &a[i * stride..], stride, slice::from_ref(b));
        }
        for mut total in [at_once, one_by_one] {
            backend.finish_dot(&mut total, &term);
            assert_eq!(total.as_ref(), sum(&expected, &term).as_ref(), "{}", B::NAME);
        }

        // Each place in a batch of each size gets its turn.
        let count = 1 + random.next() as usize % 4;
        let place = random.next() as usize % count;
        let mut batch = [R::ZERO; 4];
        batch[place] = at_once;
        backend.inverse_ntt(&mut batch[..count]);
        assert!(batch[place].as_ref().iter().all(|&x| i32::from(x).abs() <= Q), "{}", B::NAME);
        assert_congruent(&factors.ntt(&batch[place]), &expected, B::NAME);
    };

    let mut random = Random::new();
    for round in 0..36 {
        let a: [R; 7] = array::from_fn(|_| random.poly(round));
        let b: [R; 4] = array::from_fn(|_| random.poly(round / 6));
        check(&a, 1 + round % 2, &b[..4 - round % 5 % 4], random.poly(round + round / 6));
    }
    // Equal values pile up in the inverse NTT, and a sweep takes them through both ends of
    // whatever range `dot` reduces to.
    for step in 0..48 {
        let sign = [1, -1][step as usize % 2];
        let mut a = [from_fn::<R>(|_| sign * Q); 4];
        a[0] = from_fn(|_| sign * (Q - 1 - 71 * (step / 2)));
        check(&a, 1, &[from_fn(|_| Q - 1); 4], R::ZERO);
    }
}

pub(super) fn products_match_schoolbook_and_embedding<R: Poly, B: Backend>(backend: B) {
    let mut random = Random::new();
    for kind in 2..6 {
        let (a, b) = (random.poly::<R>(kind), random.poly(kind + 1 - kind / 5));
        let mut both = [a, b];
        backend.ntt(&mut both);
        let mut product = R::ZERO;
        backend.dot(&mut product, &both[..1], 1, &both[1..]);
        backend.inverse_ntt(slice::from_mut(&mut product));
        assert_congruent(&product, &schoolbook(&a, &b), B::NAME);
        assert_congruent(&product, &embedded(&a, &b), B::NAME);
    }
}
