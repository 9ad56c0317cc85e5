//! Each security check of the two state machines, met by a peer that has the right keys but follows
//! a script. `scripts/check-mutants` deletes the checks, and requires that these tests notice.

mod addresses;
mod downloads;
mod features;
mod node;
mod permissions;
mod scripted_gateway;
mod scripted_node;
mod sessions;
mod shares;
mod updates;

use fyber_proto::transfer::Blocks;
use fyber_proto::wire::piece::{LinkLimits, Piece};
use fyber_proto::wire::{NoRoom, Writer};
use fyber_proto::{MAX_DATAGRAM, Secret, Suite};

const SUITE: Suite = Suite::FYBER576;
const LIMITS: LinkLimits = LinkLimits { datagram: MAX_DATAGRAM as u16, burst: 0 };

fn secret(byte: u8) -> Secret {
    Secret::new(&[byte; 32])
}

fn written(write: impl FnOnce(&mut Writer<'_>) -> Result<(), NoRoom>) -> Vec<u8> {
    let mut buffer = [0; 4096];
    let mut out = Writer::new(&mut buffer);
    write(&mut out).unwrap();
    out.written().to_vec()
}

fn datagram(emit: impl FnOnce(&mut [u8]) -> Result<usize, NoRoom>) -> Vec<u8> {
    let mut buffer = [0; 2 * MAX_DATAGRAM];
    let length = emit(&mut buffer).unwrap();
    buffer[..length].to_vec()
}

fn pieces(message: &[u8]) -> impl Iterator<Item = Piece<'_>> {
    let mut blocks = Blocks::covering(0..message.len());
    std::iter::from_fn(move || blocks.take_piece(message, 1160, 0))
}
