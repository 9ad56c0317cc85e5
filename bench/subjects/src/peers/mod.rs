//! The ML-KEM implementations. None is made to do work that its interface lets it skip.

#[cfg(all(feature = "peers", target_arch = "x86_64"))]
mod aws_lc;
mod libcrux;
#[cfg(all(feature = "peers", target_arch = "x86_64"))]
mod pqcrypto;
#[cfg(feature = "peers")]
mod rustcrypto;

use crate::{KeyForm, Label, Platform, Visitor};

pub(crate) fn visit_all(platform: Platform, visitor: &mut impl Visitor) {
    libcrux::visit_all(platform, visitor);
    #[cfg(feature = "peers")]
    rustcrypto::visit_all(visitor);
    #[cfg(all(feature = "peers", target_arch = "x86_64"))]
    {
        aws_lc::visit_all(visitor);
        pqcrypto::visit_all(visitor);
    }
}

fn packed(implementation: &'static str, set: &'static str) -> Label {
    Label { implementation, set, form: KeyForm::Packed }
}
