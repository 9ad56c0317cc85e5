//! The file that holds a signed firmware image.
//!
//! The layout is `FYBU`, the format, the algorithm (44, 65 or 87), le16 length of the
//! manifest, the manifest, the signature, le32 CRC-32 of all that, and then the image. The
//! checksum lets a gateway, which has no key, tell that a signature is damaged.

use fyber_proto::update::{BadManifest, ImageHasher, MAX_MANIFEST, Manifest, SignatureSet};
use fyber_proto::wire::{Reader, Writer};

const MAGIC: [u8; 4] = *b"FYBU";
const FORMAT: u8 = 1;
const HEADER_SIZE: usize = MAGIC.len() + 4;
static CRC: crc::Crc<u32> = crc::Crc::<u32>::new(&crc::CRC_32_ISO_HDLC);

/// A firmware image with its signed manifest, as `fyber update sign` writes it.
///
/// The image agrees with the manifest. Who signed that is known only to a holder of the public key.
#[derive(Clone, Copy)]
pub struct Package<'a> {
    manifest: Manifest<'a>,
    manifest_bytes: &'a [u8],
    set: SignatureSet,
    signature: &'a [u8],
    image: &'a [u8],
}

/// Why bytes are no [`Package`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's message describes it")]
pub enum BadPackage {
    #[error("this is {found}, and not a package; `fyber update sign` makes one")]
    #[non_exhaustive]
    Foreign { found: &'static str },
    #[error("the package has a newer format than this program reads; upgrade fyber")]
    Newer,
    #[error("the package is cut short; copy it again")]
    CutShort,
    #[error("the package is damaged: {cause}")]
    #[non_exhaustive]
    Damaged { cause: &'static str },
    #[error("the image has {size} bytes, and the limit is {} MiB", Package::MAX_IMAGE >> 20)]
    #[non_exhaustive]
    TooLarge { size: u64 },
    #[error("{cause}")]
    #[non_exhaustive]
    Manifest { cause: String },
}

impl<'a> Package<'a> {
    /// The first bytes of a package's file.
    #[doc(hidden)]
    pub const MAGIC: [u8; 4] = MAGIC;
    /// The most bytes in an image.
    pub const MAX_IMAGE: usize = 32 << 20;
    /// No package has more bytes than this.
    pub const MAX_SIZE: usize = Self::MAX_IMAGE + (8 << 10);

    /// Reads a package, and checks the image's size and hash.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, BadPackage> {
        if !bytes.starts_with(&MAGIC) {
            return Err(without_magic(bytes));
        }
        let mut rest = Reader(&bytes[MAGIC.len()..]);
        let [format, algorithm, low, high] = rest.array().map_err(|_| BadPackage::CutShort)?;
        if format > FORMAT {
            return Err(BadPackage::Newer);
        }
        let set = SignatureSet::ALL.into_iter().find(|&set| describe(set).0 == algorithm);
        let length = usize::from(u16::from_le_bytes([low, high]));
        let set = set.filter(|_| format == FORMAT && length <= MAX_MANIFEST);
        let set = set.ok_or(BadPackage::Damaged { cause: "its header is not valid" })?;

        let mut take = |count| rest.0.split_off(..count).ok_or(BadPackage::CutShort);
        let (manifest, signature) = (take(length)?, take(set.signature_size())?);
        let checksum = take(size_of::<u32>())?;
        if checksum != CRC.checksum(&bytes[..HEADER_SIZE + length + signature.len()]).to_le_bytes()
        {
            let cause = "its manifest or its signature fails the checksum";
            return Err(BadPackage::Damaged { cause });
        }
        Self::from_parts(manifest, signature, rest.0)
    }

    /// Puts a package together, with the checks of [`parse`](Self::parse).
    #[doc(hidden)]
    pub fn from_parts(
        manifest_bytes: &'a [u8],
        signature: &'a [u8],
        image: &'a [u8],
    ) -> Result<Self, BadPackage> {
        let damaged = |cause| BadPackage::Damaged { cause };
        let manifest = Manifest::parse(manifest_bytes).map_err(bad_manifest)?;
        let set = SignatureSet::ALL.into_iter().find(|set| set.signature_size() == signature.len());
        let set = set.ok_or(damaged("its signature has the wrong length"))?;
        let size = manifest.size as usize;
        if size > Self::MAX_IMAGE {
            Err(BadPackage::TooLarge { size: manifest.size.into() })
        } else if image.len() < size {
            Err(BadPackage::CutShort)
        } else if image.len() > size {
            Err(damaged("it goes on after the end of its image"))
        } else if Self::hash_of(image) != manifest.hash {
            Err(damaged("its image does not have the manifest's hash"))
        } else {
            Ok(Self { manifest, manifest_bytes, set, signature, image })
        }
    }

    /// The bytes of the package's file.
    #[doc(hidden)]
    pub fn encode(&self) -> Vec<u8> {
        let length = (self.manifest_bytes.len() as u16).to_le_bytes();
        let versions = [FORMAT, describe(self.set).0];
        let mut bytes =
            [&MAGIC, &versions[..], &length, self.manifest_bytes, self.signature].concat();
        bytes.extend(CRC.checksum(&bytes).to_le_bytes());
        bytes.extend(self.image);
        bytes
    }

    /// The file of a package for `image`. `sign` is given the message, and returns its signature.
    #[doc(hidden)]
    pub fn build<E: From<BadPackage>>(
        manifest: &Manifest<'_>,
        image: &[u8],
        sign: impl FnOnce(&[u8]) -> Result<Vec<u8>, E>,
    ) -> Result<Vec<u8>, E> {
        let mut buffer = [0; MAX_MANIFEST];
        let mut message = Writer::new(&mut buffer);
        let emitted = manifest.checked().map_err(bad_manifest)?.emit(&mut message);
        emitted.map_err(|_| bad_manifest(BadManifest::Malformed))?;
        let signature = sign(message.written())?;
        Ok(Package::from_parts(message.written(), &signature, image)?.encode())
    }

    /// What a manifest holds as the hash of `image`.
    #[doc(hidden)]
    pub fn hash_of(image: &[u8]) -> [u8; 32] {
        let mut hasher = ImageHasher::new();
        hasher.absorb(image);
        hasher.finish()
    }

    /// All of the manifest's fields.
    #[doc(hidden)]
    pub fn manifest(&self) -> Manifest<'a> {
        self.manifest
    }

    /// The hardware that the image is for.
    pub fn board(&self) -> &'a str {
        self.manifest.board
    }

    /// The image's name for people.
    pub fn version(&self) -> &'a str {
        self.manifest.version
    }

    /// A node takes only an image whose sequence is above its own.
    pub fn sequence(&self) -> u64 {
        self.manifest.sequence
    }

    /// The first 32 bytes of the image's SHAKE256.
    pub fn hash(&self) -> [u8; 32] {
        self.manifest.hash
    }

    /// The address of the image's first byte, or `None` for a file that was signed as it is.
    pub fn address(&self) -> Option<u32> {
        self.manifest.placement.map(|placement| placement.address)
    }

    /// The signature's algorithm, such as `ml-dsa-65`.
    pub fn algorithm(&self) -> &'static str {
        describe(self.set).1
    }

    /// The message that is signed.
    pub fn manifest_bytes(&self) -> &'a [u8] {
        self.manifest_bytes
    }

    /// The signature, as FIPS 204 encodes it.
    pub fn signature(&self) -> &'a [u8] {
        self.signature
    }

    /// The bytes that a node installs.
    pub fn image(&self) -> &'a [u8] {
        self.image
    }
}

impl std::fmt::Debug for Package<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Package").field("manifest", &self.manifest).finish_non_exhaustive()
    }
}

/// An algorithm's code in the file, and its name.
fn describe(set: SignatureSet) -> (u8, &'static str) {
    match set {
        SignatureSet::MlDsa44 => (44, "ml-dsa-44"),
        SignatureSet::MlDsa65 => (65, "ml-dsa-65"),
        SignatureSet::MlDsa87 => (87, "ml-dsa-87"),
    }
}

fn bad_manifest(cause: BadManifest) -> BadPackage {
    match cause {
        BadManifest::Format => BadPackage::Newer,
        cause => BadPackage::Manifest { cause: cause.to_string() },
    }
}

/// Names the files that are most easily taken for a package.
fn without_magic(bytes: &[u8]) -> BadPackage {
    let found = match bytes {
        [] => "an empty file",
        _ if MAGIC.starts_with(bytes) => return BadPackage::CutShort,
        [0x7f, b'E', b'L', b'F', ..] => "an ELF file",
        [b':', ..] => "Intel HEX",
        _ if bytes.starts_with(b"-----BEGIN ") => "a key in PEM",
        _ => "some other kind of file",
    };
    BadPackage::Foreign { found }
}

#[cfg(test)]
mod tests {
    use fyber_proto::update::Placement;

    use super::*;

    const IMAGE: &[u8] = b"the bytes of an image";

    fn manifest() -> Manifest<'static> {
        Manifest {
            board: "nrf52840",
            version: "1.2.0",
            sequence: 7,
            size: IMAGE.len() as u32,
            hash: Package::hash_of(IMAGE),
            placement: Some(Placement { address: 0x8000, is_stamped: true }),
        }
    }

    fn build(manifest: Manifest, set: SignatureSet) -> Result<Vec<u8>, BadPackage> {
        Package::build(&manifest, IMAGE, |_| Ok(vec![0x5a; set.signature_size()]))
    }

    #[test]
    fn a_package_gives_back_what_went_into_it() {
        for (set, name) in SignatureSet::ALL.into_iter().zip(["44", "65", "87"]) {
            let bytes = build(manifest(), set).unwrap();
            let package = Package::parse(&bytes).unwrap();
            assert_eq!((package.manifest(), package.image()), (manifest(), IMAGE));
            assert_eq!(package.signature(), vec![0x5a; set.signature_size()]);
            assert_eq!(package.algorithm(), format!("ml-dsa-{name}"));
            assert_eq!(package.encode(), bytes);
            assert!(HEADER_SIZE + MAX_MANIFEST + set.signature_size() + 4 <= 8 << 10);
        }
    }

    #[test]
    fn every_cut_and_every_changed_byte_is_noticed() {
        let bytes = build(manifest(), SignatureSet::MlDsa44).unwrap();
        for at in 1..bytes.len() {
            assert_eq!(Package::parse(&bytes[..at]).unwrap_err(), BadPackage::CutShort);
            let mut changed = bytes.clone();
            changed[at] ^= 1;
            let error = Package::parse(&changed).unwrap_err();
            assert_eq!(matches!(error, BadPackage::Damaged { .. }), at >= MAGIC.len(), "{at}");
        }
        let longer = [&bytes[..], b"\n"].concat();
        assert!(Package::parse(&longer).unwrap_err().to_string().contains("after the end"));
    }

    #[test]
    fn a_refusal_names_its_cause() {
        for (bytes, cause) in [
            (&b""[..], "an empty file"),
            (b"\x7fELF\x01\x01", "an ELF file"),
            (b":020000040000FA\n", "Intel HEX"),
            (b"-----BEGIN PRIVATE KEY-----\n", "a key"),
            (b"FYBU\x02\0\0\0", "newer format"),
        ] {
            assert!(Package::parse(bytes).unwrap_err().to_string().contains(cause), "{cause}");
        }
        for (manifest, cause) in [
            (Manifest { size: (32 << 20) + 1, ..manifest() }, "the limit is 32 MiB"),
            (Manifest { board: "", ..manifest() }, "the board must have"),
        ] {
            let error = build(manifest, SignatureSet::MlDsa65).unwrap_err();
            assert!(error.to_string().contains(cause), "{error}");
        }
    }
}
