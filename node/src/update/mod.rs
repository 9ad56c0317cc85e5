//! Firmware updates over the link, under ML-DSA signatures. `docs/updates.md` is the manual.
//!
//! Wrap the node's storage in an [`Updatable`], and the node downloads, verifies and marks what
//! its gateway offers. The application has two duties:
//!
//! - Reset the device when [`Node::wants_restart`](crate::Node::wants_restart).
//! - Call [`Node::approve_firmware`](crate::Node::approve_firmware) once it knows that it works.
//!   New firmware is on trial until then, and is reverted otherwise.

#[cfg(feature = "embassy-boot")]
mod boot;
mod control;
mod download;
mod event;
mod firmware;
mod install;
pub(crate) mod saved;
pub(crate) mod signature;
mod slots;
pub(crate) mod trial;
mod updatable;

pub use fyber_proto::update::{Consent, Reason, STAMP_SIZE, Stamp};

#[cfg(feature = "embassy-boot")]
pub use self::boot::BootSlots;
pub use self::event::UpdateEvent;
pub use self::firmware::Firmware;
pub use self::slots::{Slots, Verified, WRITE_SIZE};
#[doc(hidden)]
pub use self::updatable::Updater;
pub use self::updatable::{Updatable, buffer_size};
