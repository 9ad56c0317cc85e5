//! Loading the certificates and keys for a TLS connection to a broker, a database or a webhook.

use std::path::Path;
use std::sync::Arc;

use rustls::client::WantsClientCert;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, ConfigBuilder, InconsistentKeys, RootCertStore, WantsVerifier};
use zeroize::Zeroizing;

use super::files;
use crate::{Error, Result};

const MAX_PEM_FILE: u64 = 4 << 20;

pub(crate) fn provider() -> Arc<CryptoProvider> {
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, as the manual says")]
    rustls::crypto::ring::default_provider().into()
}

pub(crate) fn builder() -> Result<ConfigBuilder<ClientConfig, WantsVerifier>> {
    let builder = ClientConfig::builder_with_provider(provider());
    let builder = builder.with_safe_default_protocol_versions();
    builder.map_err(|cause| Error::refused(format!("cannot set up TLS: {cause}")))
}

/// Loads the certificate authorities in `file`, or else the system's. If there are none, the error
/// tells the user to set `setting`.
pub(crate) fn authorities(file: Option<&Path>, setting: &str) -> Result<RootCertStore> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(match file {
        Some(path) => certificates(path)?,
        None => rustls_native_certs::load_native_certs().certs,
    });
    if roots.is_empty() {
        return Err(Error::refused(format!("no certificate authority is known; set {setting}")));
    }
    Ok(roots)
}

/// Finishes `builder`, with the client certificate and key in the files `identity`, if given.
pub(crate) fn with_identity(
    builder: ConfigBuilder<ClientConfig, WantsClientCert>,
    identity: Option<(&Path, &Path)>,
) -> Result<ClientConfig> {
    let Some((certificate, path)) = identity else { return Ok(builder.with_no_client_auth()) };
    let text = Zeroizing::new(files::read_text(path, MAX_PEM_FILE)?);
    let key = PrivateKeyDer::from_pem_slice(text.as_bytes())
        .map_err(|_| Error::bad_file(path, None, "expected an unencrypted private key in PEM"))?;
    let unfit = |cause| {
        Error::bad_file(path, None, format!("cannot be used with the certificate: {cause}"))
    };
    let key = provider().key_provider.load_private_key(key).map_err(unfit)?;
    let identity = CertifiedKey::new(certificates(certificate)?, key);
    // The check cannot read X.509 version 1, which servers take all the same.
    if let Err(mismatch @ rustls::Error::InconsistentKeys(InconsistentKeys::KeyMismatch)) =
        identity.keys_match()
    {
        return Err(unfit(mismatch));
    }
    Ok(builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity))))
}

pub(crate) fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let text = files::read_text(path, MAX_PEM_FILE)?;
    let found = CertificateDer::pem_slice_iter(text.as_bytes()).collect::<Result<Vec<_>, _>>();
    let found = found.ok().filter(|certificates| !certificates.is_empty());
    found.ok_or_else(|| Error::bad_file(path, None, "expected certificates in PEM"))
}
