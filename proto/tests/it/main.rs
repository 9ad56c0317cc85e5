//! The protocol's parts, one by one. Whole conversations are the simulator's.

mod compact;
mod credential;
mod features;
mod handshake;
mod kem;
mod patch;
mod record;
mod transfer;
mod vectors;
mod wire;

use fyber_proto::Secret;

fn secret(byte: u8) -> Secret {
    Secret::new(&[byte; 32])
}
