//! What a node says of its firmware, and what it asks for. The order of variants is the wire's.

use serde::{Deserialize, Serialize};

use super::{ContentId, ManifestId};

/// How things stand on a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report<'a> {
    /// The board that its firmware is for.
    pub board: &'a str,
    /// The sequence of the firmware that runs, also if that is on trial.
    pub sequence: u64,
    /// What the application allows at present.
    pub consent: Consent,
    /// How far the last update has got.
    pub progress: Progress,
}

/// How much of an update the application allows at present.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Consent {
    /// A download waits, or stops where it is.
    Nothing,
    /// An image is downloaded and verified, and the restart waits.
    Download,
    /// The node may also ask for a restart.
    #[default]
    Install,
}

/// How far an update has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Progress {
    /// None is under way.
    Idle,
    /// The node has part of this image.
    Downloading(ManifestId),
    /// It has all of this image, and has verified it.
    Downloaded(ManifestId),
    /// The firmware that runs is on trial.
    Trial,
    /// It will not take this image, unless that is offered in a later round.
    GaveUp {
        /// The image.
        manifest: ManifestId,
        /// The round of the offer that it gave up.
        round: u32,
        /// Why.
        reason: Reason,
    },
}

/// The part of a package that a node fetches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Part {
    /// The signature, as it is.
    Signature,
    /// The image, as a [block](super::patch) that reads the running image only if that is named.
    Image {
        /// The image that the node runs.
        base: Option<ContentId>,
    },
}

/// Declares [`Reason`] from its codes on the wire and its messages.
macro_rules! reasons {
    ($($code:literal $name:ident $text:literal,)*) => {
        /// Why a node has given up an image.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        #[cfg_attr(feature = "defmt", derive(defmt::Format))]
        #[serde(from = "u8", into = "u8")]
        #[non_exhaustive]
        #[repr(u8)]
        pub enum Reason {
            $(#[doc = concat!("\"", $text, "\"")] $name = $code,)*
        }

        impl From<u8> for Reason {
            fn from(code: u8) -> Self {
                match code {
                    $($code => Self::$name,)*
                    FIRST_OF_TRIAL.. => Self::Reverted,
                    _ => Self::Unknown,
                }
            }
        }

        impl core::fmt::Display for Reason {
            fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                f.write_str(match self {
                    $(Self::$name => $text,)*
                })
            }
        }
    };
}

/// Codes from this one up end a trial, so that a gateway can tell the kind of one that is new to it.
const FIRST_OF_TRIAL: u8 = 0x80;

reasons! {
    0x00 Unknown "the node gave no known reason",
    0x01 BadManifest "the node cannot read the manifest",
    0x02 BadSignature "none of the node's keys verifies the signature",
    0x03 WrongBoard "the image is for another board",
    0x04 NotNewer "the sequence is not above the one that the node runs",
    0x05 TooLarge "the image does not fit the node's slot",
    0x06 WrongAddress "the image is linked for another address",
    0x07 NotStamped "the image has no stamp, or was signed with --raw",
    0x08 Damaged "the image arrived damaged at each attempt",
    0x09 Flash "the node's flash failed",
    0x0a OutOfAttempts "the node is out of attempts: sign with a higher sequence",
    0x0b NotInstalled "the node's installer refused the image",
    0x80 Reverted "the new firmware was reverted",
    0x81 Crashed "the new firmware crashed",
    0x82 Hung "the new firmware hung",
    0x83 Rejected "the application rejected the new firmware",
    0x84 NotApproved "the application did not approve the new firmware in time",
    0x85 Unreachable "the new firmware did not reach a gateway",
    0x86 Interrupted "each trial was cut short by a reset or a power cut",
}

impl From<Reason> for u8 {
    fn from(reason: Reason) -> Self {
        reason as Self
    }
}

impl Reason {
    /// True if the image was installed, and the old firmware has come back.
    pub fn is_revert(self) -> bool {
        u8::from(self) >= FIRST_OF_TRIAL
    }
}
