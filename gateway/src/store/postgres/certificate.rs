//! The certificates that PostgreSQL's manual makes, and that the rules of the web refuse: one that is
//! its own authority, one of X.509 version 1, and one whose host is only in its common name.

use rustls::pki_types::{CertificateDer, ServerName, SignatureVerificationAlgorithm, UnixTime};
use rustls::{CertificateError, Error};
use x509_cert::der::oid::db::rfc4519::COMMON_NAME;
use x509_cert::der::{Any, Decode, Encode};
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::ext::pkix::{BasicConstraints, NameConstraints, SubjectAltName};
use x509_cert::spki::AlgorithmIdentifierOwned;
use x509_cert::{TbsCertificate, Version};

type Algorithm = &'static dyn SignatureVerificationAlgorithm;

#[derive(Debug, PartialEq)]
pub(super) struct Certificate(x509_cert::Certificate);

impl Certificate {
    pub(super) fn parse(der: &CertificateDer<'_>) -> Result<Self, Error> {
        x509_cert::Certificate::from_der(der)
            .map(Self)
            .or(Err(CertificateError::BadEncoding.into()))
    }

    fn fields(&self) -> &TbsCertificate {
        &self.0.tbs_certificate
    }

    pub(super) fn is_version_1(&self) -> bool {
        self.fields().version == Version::V1
    }

    pub(super) fn check_dates(&self, now: UnixTime) -> Result<(), Error> {
        let validity = &self.fields().validity;
        let [from, to] =
            [validity.not_before, validity.not_after].map(|it| it.to_unix_duration().as_secs());
        match now.as_secs() {
            now if now < from => Err(CertificateError::NotValidYet.into()),
            now if now > to => Err(CertificateError::Expired.into()),
            _ => Ok(()),
        }
    }

    /// Whether it may sign certificates for any name.
    pub(super) fn is_free_authority(&self) -> bool {
        let is_authority =
            matches!(self.fields().get(), Ok(Some((_, BasicConstraints { ca: true, .. }))));
        let is_own_root = self.is_version_1() && self.fields().issuer == self.fields().subject;
        (is_authority || is_own_root) && !self.has_constraints()
    }

    pub(super) fn has_constraints(&self) -> bool {
        !matches!(self.fields().get::<NameConstraints>(), Ok(None))
    }

    pub(super) fn has_issued(&self, other: &Self, algorithms: &[Algorithm]) -> bool {
        let algorithms = algorithms
            .iter()
            .filter(|it| is_named(&other.0.signature_algorithm, &it.signature_alg_id()));
        self.fields().subject == other.fields().issuer
            && other.fields().to_der().is_ok_and(|signed| {
                self.has_signed(&signed, other.0.signature.raw_bytes(), algorithms)
            })
    }

    pub(super) fn has_signed<'a>(
        &self,
        message: &[u8],
        signature: &[u8],
        mut algorithms: impl Iterator<Item = &'a Algorithm>,
    ) -> bool {
        let key = &self.fields().subject_public_key_info;
        algorithms.any(|it| {
            is_named(&key.algorithm, &it.public_key_alg_id())
                && it
                    .verify_signature(key.subject_public_key.raw_bytes(), message, signature)
                    .is_ok()
        })
    }

    pub(super) fn public_key(&self) -> Result<Vec<u8>, Error> {
        self.fields().subject_public_key_info.to_der().or(Err(CertificateError::BadEncoding.into()))
    }

    /// As in libpq, the common name counts only where there is no alternative name of the host's kind.
    pub(super) fn has_common_name(&self, host: &ServerName<'_>) -> bool {
        let is_of_its_kind = |name: &GeneralName| match host {
            ServerName::IpAddress(_) => matches!(name, GeneralName::IpAddress(_)),
            _ => matches!(name, GeneralName::DnsName(_)),
        };
        let has_alternative = match self.fields().get::<SubjectAltName>() {
            Ok(found) => found.is_some_and(|(_, names)| names.0.iter().any(is_of_its_kind)),
            Err(_) => true,
        };
        let mut parts = self.fields().subject.0.iter().flat_map(|part| part.0.iter());
        let common = parts.find(|part| part.oid == COMMON_NAME).map(|part| part.value.value());
        let host = host.to_str();
        let wildcard = host.split_once('.').map(|(_, domain)| format!("*.{domain}"));
        let matches =
            |name: &str| common.is_some_and(|common| common.eq_ignore_ascii_case(name.as_bytes()));
        !has_alternative && (matches(&host) || wildcard.as_deref().is_some_and(matches))
    }
}

fn is_named(identifier: &AlgorithmIdentifierOwned, contents: &[u8]) -> bool {
    Any::encode_from(identifier).is_ok_and(|encoded| encoded.value() == contents)
}
