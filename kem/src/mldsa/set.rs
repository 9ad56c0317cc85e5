//! The three parameter sets, from table 1 of FIPS 204.

use super::coding::{RHO_SIZE, T1_SIZE};
use super::hint::Rounding;
use super::ring::N;

/// A parameter set of ML-DSA.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Set {
    MlDsa44,
    MlDsa65,
    MlDsa87,
}

impl Set {
    /// From the smallest to the largest.
    pub const ALL: [Self; 3] = [Self::MlDsa44, Self::MlDsa65, Self::MlDsa87];

    /// Bytes in an encoded public key.
    pub const fn public_key_size(self) -> usize {
        RHO_SIZE + self.params().rows * T1_SIZE
    }

    /// Bytes in a signature.
    pub const fn signature_size(self) -> usize {
        self.params().signature_size()
    }

    /// The set whose public keys have `length` bytes.
    pub const fn of_public_key(length: usize) -> Option<Self> {
        let mut index = 0;
        while index < Self::ALL.len() {
            if Self::ALL[index].public_key_size() == length {
                return Some(Self::ALL[index]);
            }
            index += 1;
        }
        None
    }

    pub(crate) const fn params(self) -> &'static Params {
        match self {
            Self::MlDsa44 => &ML_DSA_44,
            Self::MlDsa65 => &ML_DSA_65,
            Self::MlDsa87 => &ML_DSA_87,
        }
    }
}

/// The parameters are values rather than types, so that one body of code serves every set.
pub(crate) struct Params {
    /// The standard's k.
    pub(crate) rows: usize,
    /// The standard's l.
    pub(crate) columns: usize,
    /// Bytes in the commitment hash, from which the challenge is drawn.
    pub(crate) hash_size: usize,
    /// The challenge's coefficients that are not zero.
    pub(crate) tau: usize,
    /// The range of z's encoding: 2^17 or 2^19.
    pub(crate) gamma1: i32,
    /// How far z must stay inside that range.
    pub(crate) beta: i32,
    /// The most hints that a signature may have.
    pub(crate) omega: usize,
    pub(crate) rounding: Rounding,
}

impl Params {
    /// Bytes in one polynomial of z.
    pub(crate) const fn z_size(&self) -> usize {
        N / 8 * (self.gamma1.trailing_zeros() as usize + 1)
    }

    pub(crate) const fn signature_size(&self) -> usize {
        self.hash_size + self.columns * self.z_size() + self.omega + self.rows
    }
}

const ML_DSA_44: Params = Params {
    rows: 4,
    columns: 4,
    hash_size: 32,
    tau: 39,
    gamma1: 1 << 17,
    beta: 78,
    omega: 80,
    rounding: Rounding::new(44),
};

const ML_DSA_65: Params = Params {
    rows: 6,
    columns: 5,
    hash_size: 48,
    tau: 49,
    gamma1: 1 << 19,
    beta: 196,
    omega: 55,
    rounding: Rounding::new(16),
};

const ML_DSA_87: Params = Params {
    rows: 8,
    columns: 7,
    hash_size: 64,
    tau: 60,
    gamma1: 1 << 19,
    beta: 120,
    omega: 75,
    rounding: Rounding::new(16),
};
