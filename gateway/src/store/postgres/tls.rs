//! TLS to the database, with the meaning that libpq gives to `sslmode`.

use std::path::Path;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::crypto::{
    WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature,
    verify_tls13_signature_with_raw_key,
};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, SignatureScheme};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::certificate::Certificate;
use crate::config::{Tls, Trust};
use crate::sys::tls;
use crate::{Database, Error, Result};

/// Reads the files afresh, so that a renewed certificate needs no restart.
pub(super) fn connector(database: &Database, folder: &Path) -> Result<MakeRustlsConnect> {
    let Tls { trust, authorities, identity, .. } = database.tls();
    let provider = tls::provider();
    let mut own = Vec::new();
    let chain = match trust {
        Trust::Anyone => None,
        Trust::Authority | Trust::AuthorityAndName => {
            let file = authorities.as_ref().map(|file| folder.join(file));
            let roots = tls::authorities(file.as_deref(), "`sslrootcert` in the URL")?;
            let listed = file.as_deref().map(tls::certificates).transpose()?.unwrap_or_default();
            own.extend(listed.iter().flat_map(Certificate::parse));
            let builder =
                WebPkiServerVerifier::builder_with_provider(roots.into(), provider.clone());
            Some(builder.build().map_err(|cause| Error::refused(cause.to_string()))?)
        }
    };
    let algorithms = provider.signature_verification_algorithms;
    let verifier = Arc::new(Verifier { chain, own, trust: *trust, algorithms });
    let builder = tls::builder()?.dangerous().with_custom_certificate_verifier(verifier);
    let identity = identity.as_ref().map(|files| files.each_ref().map(|file| folder.join(file)));
    let identity = identity.as_ref().map(|[certificate, key]| (&**certificate, &**key));
    tls::with_identity(builder, identity).map(MakeRustlsConnect::new)
}

/// Checks as much of a certificate as the URL asks for.
#[derive(Debug)]
struct Verifier {
    chain: Option<Arc<WebPkiServerVerifier>>,
    /// The operator's own authorities. Only they are held to the rules of libpq rather than the web's.
    own: Vec<Certificate>,
    trust: Trust,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    /// Whether one of the operator's own authorities vouches for `leaf` in a way that the web's
    /// rules do not know.
    fn vouches_for(&self, leaf: &Certificate, now: UnixTime) -> Result<bool, rustls::Error> {
        let has_issued = |it: &Certificate| {
            it.is_free_authority()
                && it.check_dates(now).is_ok()
                && it.has_issued(leaf, self.algorithms.all)
        };
        if self.own.contains(leaf) || leaf.is_version_1() && self.own.iter().any(has_issued) {
            return leaf.check_dates(now).map(|()| true);
        }
        match leaf.is_version_1() {
            true => Err(rustls::Error::General(
                "the server's certificate is of X.509 version 1, so the authority that signed it must \
                 itself be in `sslrootcert`, even an intermediate one, and is not"
                    .to_owned(),
            )),
            false => Ok(false),
        }
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let Some(chain) = &self.chain else { return Ok(ServerCertVerified::assertion()) };
        let leaf = Certificate::parse(certificate).ok();
        let verdict = match &leaf {
            Some(leaf) if self.vouches_for(leaf, now)? => ParsedCertificate::try_from(certificate)
                .map_or(Err(CertificateError::NotValidForName.into()), |it| {
                    verify_server_name(&it, name)
                }),
            _ => chain.verify_server_cert(certificate, intermediates, name, ocsp, now).map(drop),
        };
        // A name constraint does not reach the common name.
        let has_common_name = || {
            let mut others = intermediates.iter().map(Certificate::parse);
            !self.own.is_empty()
                && !self.own.iter().any(Certificate::has_constraints)
                && others.all(|it| it.is_ok_and(|it| !it.has_constraints()))
                && leaf.as_ref().is_some_and(|leaf| leaf.has_common_name(name))
        };
        match verdict {
            // The name is checked last.
            Err(rustls::Error::InvalidCertificate(
                CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. },
            )) if self.trust == Trust::Authority || has_common_name() => Ok(()),
            Err(rustls::Error::InvalidCertificate(CertificateError::NotValidForName)) => {
                Err(rustls::Error::General(format!(
                    "certificate not valid for name {:?}",
                    name.to_str()
                )))
            }
            verdict => verdict,
        }
        .map(|()| ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let Some(old) = Certificate::parse(certificate).ok().filter(Certificate::is_version_1)
        else {
            return verify_tls12_signature(message, certificate, signature, &self.algorithms);
        };
        let of_scheme =
            self.algorithms.mapping.iter().filter(|(scheme, _)| *scheme == signature.scheme);
        match old.has_signed(message, signature.signature(), of_scheme.flat_map(|(_, all)| *all)) {
            true => Ok(HandshakeSignatureValid::assertion()),
            false => Err(CertificateError::BadSignature.into()),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let Some(old) = Certificate::parse(certificate).ok().filter(Certificate::is_version_1)
        else {
            return verify_tls13_signature(message, certificate, signature, &self.algorithms);
        };
        verify_tls13_signature_with_raw_key(
            message,
            &old.public_key()?.into(),
            signature,
            &self.algorithms,
        )
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
