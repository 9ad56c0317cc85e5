//! Builds of a device's firmware, and the operator's laptop that signs them.

use std::sync::LazyLock;
use std::time::Duration;

use fastrand::Rng;
use fyber_node::SuiteSet;
use fyber_node::update::{Firmware, Stamp};
use fyber_proto::update::{CONTEXT, ImageHasher, MAX_MANIFEST, Manifest, Placement};
use fyber_proto::wire::Writer;
use ml_dsa::{ExpandedSigningKey, MlDsa44, MlDsa65, MlDsa87, MlDsaParams};

use super::MINUTE;

pub(crate) const TRIAL: u64 = 30 * MINUTE;
const ADDRESS: u32 = 0x8000;

/// A private key of the operator's. Each is of another parameter set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Signer {
    Daily,
    Spare,
    Successor,
}

type Sign = Box<dyn Fn(&[u8]) -> Vec<u8> + Send + Sync>;

fn key_pair<P: MlDsaParams + 'static>() -> (Vec<u8>, Sign)
where
    ExpandedSigningKey<P>: Send + Sync,
{
    let key = ExpandedSigningKey::<P>::from_seed(&[7; 32].into());
    let public = key.verifying_key().encode().to_vec();
    (public, Box::new(move |it| key.sign_deterministic(it, CONTEXT).unwrap().encode().to_vec()))
}

static KEY_PAIRS: LazyLock<[(Vec<u8>, Sign); 3]> =
    LazyLock::new(|| [key_pair::<MlDsa65>(), key_pair::<MlDsa44>(), key_pair::<MlDsa87>()]);
static PUBLIC_KEYS: LazyLock<[&[u8]; 3]> =
    LazyLock::new(|| KEY_PAIRS.each_ref().map(|(public, _)| &public[..]));

/// What a build does while it is on trial.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Conduct {
    Approves,
    Dithers,
    Rejects,
    Crashes,
    Hangs,
    /// It approves, but its radio does not work.
    Deaf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Build {
    pub(crate) board: &'static str,
    pub(crate) version: &'static str,
    pub(crate) sequence: u64,
    pub(crate) size: u32,
    /// Builds from one source differ only in a few bytes.
    pub(crate) source: u64,
    /// The whole image, in place of one that is made up from `source`.
    pub(crate) code: Option<&'static [u8]>,
    pub(crate) conduct: Conduct,
    /// Whether it holds the successor's key in place of the daily one.
    pub(crate) has_new_keys: bool,
    /// The suites that it has code for, if not those of the device's profile.
    pub(crate) suites: Option<SuiteSet>,
}

impl Build {
    pub(crate) const FACTORY: Self = Self {
        board: "thermometer",
        version: "1.0",
        sequence: 1,
        size: 14_003,
        source: 0,
        code: None,
        conduct: Conduct::Approves,
        has_new_keys: false,
        suites: None,
    };

    /// The factory's firmware with a small change.
    pub(crate) fn mended(sequence: u64) -> Self {
        Self { version: format!("{sequence}.0").leak(), sequence, ..Self::FACTORY }
    }

    /// Firmware that has nothing in common with any other.
    pub(crate) fn rewritten(sequence: u64) -> Self {
        Self { source: sequence, size: 15_001, ..Self::mended(sequence) }
    }

    /// Firmware that is exactly these bytes.
    pub(crate) fn of(sequence: u64, code: &[u8]) -> Self {
        Self { size: code.len() as u32, code: Some(code.to_vec().leak()), ..Self::mended(sequence) }
    }

    fn stamp(&self) -> Stamp<'static> {
        let Self { board, version, sequence, size, .. } = *self;
        Stamp { board, version, sequence, size }
    }

    pub(crate) fn image(&self) -> Vec<u8> {
        if let Some(code) = self.code {
            return code.to_vec();
        }
        let mut image = vec![0; self.size as usize];
        Rng::with_seed(self.source).fill(&mut image);
        let stamp = self.stamp().to_bytes();
        image[200..][..stamp.len()].copy_from_slice(&stamp);
        image[500..502].copy_from_slice(&[self.conduct as u8, self.has_new_keys.into()]);
        // Linkers pad with what looks like erased flash.
        image[1000..1200].fill(0xff);
        image
    }

    pub(super) fn firmware(&self) -> Firmware {
        let keys = &PUBLIC_KEYS[self.has_new_keys.into()..][..2];
        let mut firmware = Firmware::stamped(self.stamp(), ADDRESS, keys);
        firmware.trial = Duration::from_millis(TRIAL);
        firmware
    }

    pub(crate) fn signed(&self) -> Signed {
        self.signed_as(Signer::Daily, |_| ())
    }

    /// With a manifest that `change` has had its way with.
    pub(crate) fn signed_as(&self, signer: Signer, change: fn(&mut Manifest<'_>)) -> Signed {
        let (Self { board, version, sequence, size, .. }, image) = (*self, self.image());
        let mut hasher = ImageHasher::new();
        hasher.absorb(&image);
        let placement = Some(Placement { address: ADDRESS, is_stamped: true });
        let mut manifest =
            Manifest { board, version, sequence, size, hash: hasher.finish(), placement };
        change(&mut manifest);
        let mut buffer = [0; MAX_MANIFEST];
        let mut out = Writer::new(&mut buffer);
        manifest.emit(&mut out).unwrap();
        let manifest = out.written().to_vec();
        let signature = KEY_PAIRS[signer as usize].1(&manifest);
        Signed { build: *self, manifest, signature, image }
    }
}

/// The parts of a package.
#[derive(Clone, Debug)]
pub(crate) struct Signed {
    pub(crate) build: Build,
    pub(crate) manifest: Vec<u8>,
    pub(crate) signature: Vec<u8>,
    pub(crate) image: Vec<u8>,
}
