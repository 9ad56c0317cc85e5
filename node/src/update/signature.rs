//! An offer whose signature is on its way. It waits in RAM, so that nothing is erased or written
//! for an image that the operator has not signed.

use fyber_proto::update::{MAX_MANIFEST, Manifest, ManifestId, SignatureSet, verify};

use super::saved::Image;
use super::{Reason, Updater};
use crate::Failure;

/// The updater's buffer holds the manifest at its front, and the signature from [`MAX_MANIFEST`].
#[derive(Clone, Copy, Debug)]
pub(crate) struct Candidate {
    pub(crate) id: ManifestId,
    pub(crate) round: u32,
    /// As the manifest claims.
    pub(crate) sequence: u64,
    manifest_size: u8,
    signature_size: u16,
    pub(crate) received: u16,
    /// Whether it has come under two offers, between which the image may have been signed anew.
    pub(crate) may_be_spliced: bool,
}

impl Candidate {
    /// Checks all that can be checked without the signature, which spares the link.
    pub(crate) fn new(
        updater: &mut Updater<'_>,
        manifest: &[u8],
        round: u32,
        signature_size: u16,
    ) -> Result<Self, Reason> {
        let parsed = Manifest::parse(manifest).or(Err(Reason::BadManifest))?;
        updater.firmware.admit(&parsed, updater.slots.capacity())?;
        let mut sets =
            updater.firmware.keys.iter().flat_map(|key| SignatureSet::of_public_key(key.len()));
        if !sets.any(|set| set.signature_size() == signature_size.into()) {
            return Err(Reason::BadSignature);
        }
        updater.buffer[..manifest.len()].copy_from_slice(manifest);
        let (id, manifest_size) = (ManifestId::of(manifest), manifest.len() as u8);
        Ok(Self {
            id,
            round,
            sequence: parsed.sequence,
            manifest_size,
            signature_size,
            received: 0,
            may_be_spliced: false,
        })
    }

    /// Takes up another offer of the same manifest. Returns false if its signature must be another.
    pub(crate) fn resume(&mut self, round: u32, signature_size: u16) -> bool {
        (self.round, self.may_be_spliced) = (round, self.received > 0);
        signature_size == self.signature_size
    }

    pub(crate) fn restarted(self) -> Self {
        Self { received: 0, may_be_spliced: false, ..self }
    }

    /// Takes the next part of the signature, and says whether that is now whole.
    pub(crate) fn receive(
        &mut self,
        updater: &mut Updater<'_>,
        part: &[u8],
    ) -> Result<bool, Failure> {
        let signature = &mut updater.buffer[MAX_MANIFEST..][..self.signature_size.into()];
        let place = signature[self.received.into()..].get_mut(..part.len());
        place.filter(|_| !part.is_empty()).ok_or(Failure::Protocol)?.copy_from_slice(part);
        self.received += part.len() as u16;
        Ok(self.received == self.signature_size)
    }

    /// The image that the manifest describes, if one of the firmware's keys has signed it.
    #[inline(never)]
    pub(crate) fn verify(&self, updater: &Updater<'_>) -> Result<Image, Reason> {
        let manifest = &updater.buffer[..self.manifest_size.into()];
        let signature = &updater.buffer[MAX_MANIFEST..][..self.signature_size.into()];
        // SECURITY: Only a key in the firmware can sign an update, and no gateway has one.
        if !updater.firmware.keys.iter().any(|key| verify(key, manifest, signature)) {
            return Err(Reason::BadSignature);
        }
        let manifest = Manifest::parse(manifest).or(Err(Reason::BadManifest))?;
        Ok(Image::new(self.id, self.round, &manifest))
    }
}
