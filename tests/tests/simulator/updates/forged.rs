//! A node starts on a saved download that it cannot have written.

use fyber_node::ItemKey;
use fyber_node::update::UpdateEvent::Downloading;
use fyber_proto::wire::{Reader, Writer};

use super::{count, expect_installed, reach, thermometer};
use crate::harness::{Build, LinkModel, Profile, SECOND, World};

/// Takes the image's size and the download's offset, and gives others.
type Change = fn(u32, u32) -> (u32, u32);

fn forge(key: ItemKey, item: &[u8], change: Change) -> Vec<u8> {
    type Front<'a> = ([u8; 5], u64, u64, u8, bool, [u8; 8], u32, &'a str, u64);
    type Middle = ([u8; 32], u8, u8, u8);
    if key.to_byte() != 4 {
        return item.to_vec();
    }
    let mut item = Reader(item);
    let (front, size, middle, offset): (Front<'_>, u32, Middle, u32) = item.get().unwrap();
    assert!(0 < offset && offset < size, "{offset} of {size} bytes");
    let (size, offset) = change(size, offset);
    let mut buffer = [0; 160];
    let mut forged = Writer::new(&mut buffer);
    forged.put(&(front, size, middle, offset)).unwrap();
    [forged.written(), item.0].concat()
}

#[test]
fn a_saved_download_that_does_not_fit_the_slot_starts_again() {
    let cases: [(Change, usize); 6] = [
        (|size, offset| (size, offset), 1),
        (|_, offset| (u32::MAX, offset), 2),
        (|_, _| (u32::MAX, 0xffff_f000), 2),
        (|size, _| (size, size.next_multiple_of(32)), 2),
        (|_, offset| (offset, offset), 2),
        (|size, offset| (size, offset + 1), 2),
    ];
    for (case, (change, downloads)) in cases.into_iter().enumerate() {
        let link = LinkModel { delay: SECOND, ..LinkModel::default() };
        let mut world = World::connected(Profile { link, ..thermometer() });
        world.deploy(&Build::rewritten(2).signed());
        reach(&mut world, Downloading);
        world.run_for(7 * SECOND);
        world.devices[0].forgery = Some(Box::new(move |key, item| forge(key, item, change)));
        world.reboot(0);
        expect_installed(&mut world, Build::rewritten(2));
        assert_eq!(count(&world, Downloading), downloads, "case {case}");
    }
}
