//! The parameter sets.

use core::fmt::Debug;

use crate::array::Array;
use crate::key_code::Plan;
use crate::ring::Poly;

/// A Fyber parameter set. Sealed.
pub trait Params: sealed::Shape + Copy + Debug + Default + Ord + Send + Sync + 'static {
    /// The set's name, such as `"fyber576"`.
    const NAME: &'static str;
    /// Bytes in a public key.
    const PUBLIC_KEY_SIZE: usize = Self::PublicKeyBytes::LEN;
    /// Bytes in a ciphertext.
    const CIPHERTEXT_SIZE: usize = Self::U_SIZE * Self::RANK + Self::V_SIZE;
    /// Random bytes that one encapsulation consumes.
    const MESSAGE_SIZE: usize = Self::Message::LEN;
    /// Bytes in a packed private key: see [`raw::packed_key`](crate::raw::packed_key).
    const PACKED_KEY_SIZE: usize = Self::S_SIZE + Self::PUBLIC_KEY_SIZE + 64;
}

/// Bits that a packed private key spends on each coefficient: enough to lose nothing.
pub(crate) const S_BITS: u32 = 12;

pub(crate) mod sealed {
    use super::{Array, Poly, S_BITS};

    /// What the implementation needs to know of a set.
    #[allow(unreachable_pub)]
    pub trait Shape {
        type Poly: Poly;
        type Vector: Array<Self::Poly>;
        type Matrix: Array<Self::Vector>;
        /// Half as many coefficients as a vector has.
        type HalfVector: Array<i16>;
        type Message: Array<u8>;
        type PublicKeyBytes: Array<u8>;

        const T_U: u32;
        const T_V: u32;
        const N: usize = Self::Poly::LEN;
        const RANK: usize = Self::Vector::LEN;
        /// Bytes in one compressed polynomial of u, in v, and in all of a packed s.
        const U_SIZE: usize = Self::N / 8 * Self::T_U as usize;
        const V_SIZE: usize = Self::N / 8 * Self::T_V as usize;
        const S_SIZE: usize = Self::N / 8 * S_BITS as usize * Self::RANK;
    }
}

/// A parameter set as data.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct SetInfo {
    /// The set's name, such as `"fyber576"`.
    pub name: &'static str,
    /// The degree of the ring.
    pub n: usize,
    /// The rank of the module.
    pub rank: usize,
    /// Bits that a ciphertext keeps of each coefficient of u.
    pub t_u: u32,
    /// Bits that a ciphertext keeps of each coefficient of v.
    pub t_v: u32,
    /// Bytes in a public key.
    pub public_key: usize,
    /// Bytes in a ciphertext.
    pub ciphertext: usize,
    /// Base-2 logarithm of a bound on the chance that an honest decapsulation fails.
    pub failure_log2: f64,
    /// Classical core-SVP cost of the primal lattice attack. Key search caps it at min(n, 256).
    pub security_bits: u32,
    /// The same against a quantum computer.
    pub quantum_bits: u32,
}

/// Makes the type `$set` a parameter set.
macro_rules! declare {
    ($set:ident $name:literal: n $n:literal, rank $rank:literal, t $t_u:literal $t_v:literal) => {
        impl Params for $set {
            const NAME: &'static str = $name;
        }

        impl sealed::Shape for $set {
            type Poly = [i16; $n];
            type Vector = [Self::Poly; $rank];
            type Matrix = [Self::Vector; $rank];
            type HalfVector = [i16; $n * $rank / 2];
            type Message = [u8; $n / 8];
            type PublicKeyBytes = [u8; $n / 8 + Plan::new($n * $rank).size()];

            const T_U: u32 = $t_u;
            const T_V: u32 = $t_v;
        }
    };
}

macro_rules! sets {
    ($($set:ident $name:literal: n $n:literal, rank $rank:literal, t $t_u:literal $t_v:literal,
       failure $failure:literal, bits $classical:literal $quantum:literal;)*) => {
        $(
            #[doc = concat!(
                "Degree ", $n, " and rank ", $rank, ": ", $classical, " bits of core-SVP hardness."
            )]
            #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
            pub struct $set;

            declare!($set $name: n $n, rank $rank, t $t_u $t_v);

            #[cfg(feature = "traits")]
            crate::traits::impl_kem!($set);
        )*

        /// Every parameter set, weakest first.
        pub const SETS: &[SetInfo] = &[$(SetInfo {
            name: $name,
            n: $n,
            rank: $rank,
            t_u: $t_u,
            t_v: $t_v,
            public_key: $set::PUBLIC_KEY_SIZE,
            ciphertext: $set::CIPHERTEXT_SIZE,
            failure_log2: $failure,
            security_bits: $classical,
            quantum_bits: $quantum,
        }),*];

        /// Calls `visitor` with the set called `name`, if there is one.
        pub(crate) fn visit<V: Visitor>(name: &str, visitor: V) -> Option<V::Output> {
            match name {
                $($name => Some(visitor.visit::<$set>()),)*
                _ => None,
            }
        }
    };
}

sets! {
    Fyber576 "fyber576": n 192, rank 3, t 10 4, failure -177.8, bits 130 118;
    Fyber648 "fyber648": n 216, rank 3, t 10 4, failure -160.2, bits 150 136;
    Fyber768 "fyber768": n 192, rank 4, t 11 5, failure -197.6, bits 183 166;
    Fyber864 "fyber864": n 216, rank 4, t 11 6, failure -187.8, bits 211 191;
    Fyber1152 "fyber1152": n 288, rank 4, t 11 6, failure -143.0, bits 294 267;
}

/// A set that offers no security, and fails often enough for its failures to be counted.
#[cfg(feature = "insecure-analysis")]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Weak;

#[cfg(feature = "insecure-analysis")]
declare!(Weak "weak": n 192, rank 1, t 6 6);

/// A closure that is generic over the set.
pub(crate) trait Visitor {
    type Output;

    fn visit<P: Params>(self) -> Self::Output;
}
