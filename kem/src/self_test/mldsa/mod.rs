//! Checks of ML-DSA's verification: against the `ml-dsa` crate, against NIST's cases, and kernel
//! by kernel.

mod forged;
mod kernels;
mod signed;
#[cfg(test)]
mod tests;

use ml_dsa::{MlDsa44, MlDsa65, MlDsa87, MlDsaParams, Signature, VerifyingKey};

use crate::mldsa::{Set, verify, verify_internal};
pub use kernels::kernels;

/// Room for a key or a signature of any set.
const ROOM: usize = Set::MlDsa87.signature_size();

/// Requires the verdicts of the `ml-dsa` crate: on its own signatures by `count` keys of each set,
/// whole and damaged, and on signatures whose z and hints are at the edges of what is allowed.
pub fn agrees_with_the_crate(count: u64) {
    signed::compare::<MlDsa44>(Set::MlDsa44, count);
    signed::compare::<MlDsa65>(Set::MlDsa65, count);
    signed::compare::<MlDsa87>(Set::MlDsa87, count);
    for set in Set::ALL {
        forged::z_must_be_below_its_bound(set);
        forged::hints_have_one_encoding(set);
    }
}

/// Our verdict, which must also be the crate's.
fn verdict(key: &[u8], context: &[u8], message: &[u8], signature: &[u8]) -> bool {
    #[inline(never)]
    fn theirs<P: MlDsaParams>(key: &[u8], context: &[u8], message: &[u8], bytes: &[u8]) -> bool {
        Signature::<P>::try_from(bytes).is_ok_and(|signature| {
            let key = VerifyingKey::<P>::decode(key.try_into().unwrap());
            key.verify_with_context(message, context, &signature)
        })
    }
    let theirs = match Set::of_public_key(key.len()).unwrap() {
        Set::MlDsa44 => theirs::<MlDsa44>,
        Set::MlDsa65 => theirs::<MlDsa65>,
        Set::MlDsa87 => theirs::<MlDsa87>,
    };
    let ours = verify(key, context, &[message], signature);
    assert_eq!(ours, theirs(key, context, message, signature), "the crate's verdict differs");
    ours
}

/// Checks one of NIST's ACVP cases, whose fields `field` gives by name. They are cases of the
/// internal functions. One of signing is `valid`, and has a private key but no public one.
pub fn nist_case<'a>(field: &dyn Fn(&str) -> Option<&'a [u8]>, valid: bool) {
    #[inline(never)]
    fn derive<P: MlDsaParams>(private_key: &[u8], out: &mut [u8]) {
        #[expect(deprecated, reason = "NIST's cases give no seed")]
        let key = ml_dsa::ExpandedSigningKey::<P>::from_expanded(private_key.try_into().unwrap());
        out.copy_from_slice(&key.verifying_key().encode());
    }
    let get = |name| field(name).expect(name);
    let (message, signature) = (get("message"), get("signature"));
    let room = &mut [0; ROOM];
    let key = field("pk").unwrap_or_else(|| {
        let set = Set::ALL.into_iter().find(|set| set.signature_size() == signature.len()).unwrap();
        let key = &mut room[..set.public_key_size()];
        match set {
            Set::MlDsa44 => derive::<MlDsa44>(get("sk"), key),
            Set::MlDsa65 => derive::<MlDsa65>(get("sk"), key),
            Set::MlDsa87 => derive::<MlDsa87>(get("sk"), key),
        }
        key
    });
    assert_eq!(verify_internal(key, &[], &[message], signature), valid, "NIST's verdict differs");
}
