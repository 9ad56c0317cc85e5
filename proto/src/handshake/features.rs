//! What an end understands beyond version 1.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A set of additions to the protocol. `docs/protocol.md` assigns the bits.
///
/// The node claims a set in its first message, and the gateway's welcome grants the part of it that
/// the gateway supports too. The result belongs to one session and is never stored, because
/// firmware gets reverted and gateways get restored.
///
/// The set is the last field of its message, where version 1 ignores it. An empty set is left out,
/// so whoever adds a field after it must first make it write a zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Features(u16);

impl Features {
    /// Version 1 and nothing more.
    pub const NONE: Self = Self(0);
    /// Batches in which a reading is given by its difference from the last.
    pub const COMPACT_BATCHES: Self = Self(1);
    /// The call that reports the cause of a reset.
    pub const RESETS: Self = Self(1 << 1);
    /// Firmware updates.
    pub const UPDATES: Self = Self(1 << 2);
    /// The operator's settings.
    pub const SETTINGS: Self = Self(1 << 3);
    /// Every bit that can be assigned. With a fifteenth, a Resume would not fit 64 bytes.
    pub const ALL: Self = Self((1 << 14) - 1);

    /// The set with those of `bits` that can be assigned.
    pub const fn from_bits(bits: u32) -> Self {
        Self(bits as u16 & Self::ALL.0)
    }

    pub const fn bits(self) -> u32 {
        self.0 as u32
    }

    pub const fn contains(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }

    #[must_use]
    pub const fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    #[must_use]
    pub const fn intersection(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl Serialize for Features {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match *self {
            Self::NONE => serializer.serialize_unit(),
            Self(bits) => serializer.serialize_u32(bits.into()),
        }
    }
}

impl<'de> Deserialize<'de> for Features {
    /// A tail that holds no number claims nothing, since version 1 accepts any tail.
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(u32::deserialize(deserializer).map_or(Self::NONE, Self::from_bits))
    }
}
