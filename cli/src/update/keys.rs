//! The keys that sign packages, in the files of RFC 9881: PKCS #8 with a seed, and its public half.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use fyber_gateway::Package;
use fyber_proto::update::{CONTEXT, SignatureSet, verify};
use ml_dsa::{ExpandedSigningKey, MlDsa44, MlDsa65, MlDsa87, MlDsaParams};
use pkcs8::der::asn1::{BitStringRef, OctetStringRef};
use pkcs8::der::{Decode, EncodePem};
use pkcs8::spki::AssociatedAlgorithmIdentifier;
use pkcs8::{
    AlgorithmIdentifierRef, LineEnding, PrivateKeyInfoRef, SecretDocument, SubjectPublicKeyInfoRef,
};
use zeroize::Zeroizing;

use super::pem;
use crate::input::text::read_bytes;

const MAX_FILE: u64 = 64 << 10;
const SEED_SIZE: usize = 32;
/// The tag and the length that come before a seed.
const SEED_HEADER: [u8; 2] = [0x80, SEED_SIZE as u8];

/// A parameter set of ML-DSA.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Algorithm {
    /// Signatures of 2,420 bytes
    #[value(name = "ml-dsa-44")]
    MlDsa44,
    /// Signatures of 3,309 bytes
    #[default]
    #[value(name = "ml-dsa-65")]
    MlDsa65,
    /// Signatures of 4,627 bytes
    #[value(name = "ml-dsa-87")]
    MlDsa87,
}

impl Algorithm {
    /// Such as `ml-dsa-65`.
    pub fn name(self) -> &'static str {
        self.parts().0
    }

    fn parts(self) -> (&'static str, SignatureSet, AlgorithmIdentifierRef<'static>) {
        match self {
            Self::MlDsa44 => ("ml-dsa-44", SignatureSet::MlDsa44, MlDsa44::ALGORITHM_IDENTIFIER),
            Self::MlDsa65 => ("ml-dsa-65", SignatureSet::MlDsa65, MlDsa65::ALGORITHM_IDENTIFIER),
            Self::MlDsa87 => ("ml-dsa-87", SignatureSet::MlDsa87, MlDsa87::ALGORITHM_IDENTIFIER),
        }
    }

    fn of(identifier: AlgorithmIdentifierRef<'_>) -> Result<Self> {
        let mut all = <Self as clap::ValueEnum>::value_variants().iter().copied();
        all.find(|algorithm| algorithm.parts().2 == identifier)
            .with_context(|| format!("its algorithm is {}, and not ML-DSA", identifier.oid))
    }
}

/// A key that signs packages. It is erased on drop.
pub struct PrivateKey {
    algorithm: Algorithm,
    key: Box<dyn Sign>,
}

/// What the three parameter sets have in common.
trait Sign {
    fn public_key(&self) -> Vec<u8>;
    fn sign(&self, manifest: &[u8]) -> Result<Vec<u8>>;
}

impl<P: MlDsaParams> Sign for ExpandedSigningKey<P> {
    fn public_key(&self) -> Vec<u8> {
        self.verifying_key().encode().to_vec()
    }

    /// Deterministic, so that anyone with the key can build a package again and compare it.
    fn sign(&self, manifest: &[u8]) -> Result<Vec<u8>> {
        let signature = self.sign_deterministic(manifest, CONTEXT);
        Ok(signature.map_err(|error| anyhow!("cannot sign: {error}"))?.encode().to_vec())
    }
}

impl PrivateKey {
    /// The file of a new key.
    pub fn generate(algorithm: Algorithm) -> Result<Zeroizing<String>> {
        // The crate's own encoder leaves a copy of the seed behind.
        let mut tagged = Zeroizing::new([0; SEED_HEADER.len() + SEED_SIZE]);
        let (header, seed) = tagged.split_at_mut(SEED_HEADER.len());
        header.copy_from_slice(&SEED_HEADER);
        getrandom::fill(seed).context("the system's random generator failed")?;
        let info = PrivateKeyInfoRef::new(algorithm.parts().2, OctetStringRef::new(&*tagged)?);
        Ok(SecretDocument::encode_msg(&info)?.to_pem("PRIVATE KEY", LineEnding::LF)?)
    }

    /// A new key that no file keeps, for simulated nodes.
    pub fn throwaway() -> Result<Self> {
        Self::parse(Self::generate(Algorithm::default())?.as_bytes())
    }

    /// Reads a key's file.
    pub fn read(path: &Path) -> Result<Self> {
        let file = Zeroizing::new(read_bytes(path, MAX_FILE)?);
        Self::parse(&file).with_context(|| format!("cannot sign with {}", path.display()))
    }

    /// Reads the bytes of a key's file.
    pub fn parse(file: &[u8]) -> Result<Self> {
        let (label, der) = pem::decode(file)?;
        match &*label {
            "PRIVATE KEY" => {}
            "PUBLIC KEY" => bail!("it is a public key; name the private one, without .pub"),
            "ENCRYPTED PRIVATE KEY" => bail!("it is encrypted; `openssl pkey` decrypts it"),
            _ => bail!("its PEM is labelled {label}, and is no private key of ML-DSA"),
        }
        let info = PrivateKeyInfoRef::from_der(&der).context("the key is damaged")?;
        let algorithm = Algorithm::of(info.algorithm)?;
        let seed = info.private_key.as_bytes().strip_prefix(&SEED_HEADER);
        let seed = seed.and_then(|seed| seed.try_into().ok()).context(
            "it holds something other than a seed alone; \
             `openssl pkey -provparam ml-dsa.output_formats=seed-only` converts it",
        )?;
        let key: Box<dyn Sign> = match algorithm {
            Algorithm::MlDsa44 => Box::new(ExpandedSigningKey::<MlDsa44>::from_seed(seed)),
            Algorithm::MlDsa65 => Box::new(ExpandedSigningKey::<MlDsa65>::from_seed(seed)),
            Algorithm::MlDsa87 => Box::new(ExpandedSigningKey::<MlDsa87>::from_seed(seed)),
        };
        Ok(Self { algorithm, key })
    }

    /// The key that verifies this one's signatures.
    pub fn public_key(&self) -> PublicKey {
        PublicKey { algorithm: self.algorithm, bytes: self.key.public_key() }
    }

    /// Signs an encoded manifest, and has the node's own verifier check the result.
    pub(super) fn sign(&self, manifest: &[u8]) -> Result<Vec<u8>> {
        let signature = self.key.sign(manifest)?;
        // A signature from a faulty computation could give the key away.
        let is_valid = verify(&self.key.public_key(), manifest, &signature);
        ensure!(is_valid, "the new signature does not verify; this computer may be faulty");
        Ok(signature)
    }
}

/// A key that verifies packages.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PublicKey {
    algorithm: Algorithm,
    bytes: Vec<u8>,
}

impl PublicKey {
    /// Reads a key's file.
    pub fn read(path: &Path) -> Result<Self> {
        // It may be the private key, by mistake.
        let file = Zeroizing::new(read_bytes(path, MAX_FILE)?);
        Self::parse(&file).with_context(|| format!("cannot verify with {}", path.display()))
    }

    /// Reads the bytes of a key's file.
    pub fn parse(file: &[u8]) -> Result<Self> {
        let (label, der) = pem::decode(file)?;
        ensure!(!label.ends_with("PRIVATE KEY"), "it is a private key; name the file with .pub");
        ensure!(label == "PUBLIC KEY", "its PEM is labelled {label}, and is no public key");
        let info = SubjectPublicKeyInfoRef::from_der(&der).context("the key is damaged")?;
        let algorithm = Algorithm::of(info.algorithm)?;
        let size = algorithm.parts().1.public_key_size();
        let bytes = info.subject_public_key.as_bytes().filter(|bytes| bytes.len() == size);
        let bytes = bytes.context("the key is damaged: it has the wrong length")?.to_vec();
        Ok(Self { algorithm, bytes })
    }

    /// The key's file.
    pub fn to_pem(&self) -> Result<String> {
        let subject_public_key = BitStringRef::from_bytes(&self.bytes)?;
        let info =
            SubjectPublicKeyInfoRef { algorithm: self.algorithm.parts().2, subject_public_key };
        Ok(info.to_pem(LineEnding::LF)?)
    }

    /// The key as FIPS 204 encodes it.
    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }

    /// Fails unless this key's owner has signed `package`.
    pub fn verify(&self, package: &Package<'_>) -> Result<()> {
        let (ours, theirs) = (self.algorithm.name(), package.algorithm());
        ensure!(ours == theirs, "the key is for {ours}, and the signature is of {theirs}");
        let is_valid = verify(&self.bytes, package.manifest_bytes(), package.signature());
        ensure!(is_valid, "another key has made the signature, or the package has been changed");
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use ml_dsa::{Keypair, SigningKey, VerifyingKey};
    use pkcs8::{DecodePrivateKey, DecodePublicKey, EncodePrivateKey};

    use super::*;

    #[test]
    fn the_files_are_those_of_the_signing_crate() {
        let file = PrivateKey::generate(Algorithm::MlDsa44).unwrap();
        let theirs = SigningKey::<MlDsa44>::from_pkcs8_pem(&file).unwrap();
        assert_eq!(theirs.to_pkcs8_pem(LineEnding::LF).unwrap(), file);
        let public = PrivateKey::parse(file.as_bytes()).unwrap().public_key();
        let public_file = public.to_pem().unwrap();
        assert_eq!(
            VerifyingKey::from_public_key_pem(&public_file).unwrap(),
            theirs.verifying_key()
        );
        assert_eq!(PublicKey::parse(public_file.as_bytes()).unwrap(), public);
        assert_ne!(PrivateKey::generate(Algorithm::MlDsa44).unwrap(), file);
    }

    #[test]
    fn a_key_of_another_algorithm_or_length_is_refused() {
        let refusal = |file: &str| PublicKey::parse(file.as_bytes()).unwrap_err().to_string();
        let short = PublicKey { algorithm: Algorithm::MlDsa65, bytes: vec![0; 1312] };
        assert!(refusal(&short.to_pem().unwrap()).contains("wrong length"));
        let ed25519 = format!("MCowBQYDK2VwAyEA{}=", "A".repeat(43));
        let file = format!("-----BEGIN PUBLIC KEY-----\n{ed25519}\n-----END PUBLIC KEY-----");
        assert!(refusal(&file).contains("1.3.101.112, and not ML-DSA"));
    }
}
