//! A block of a patch keeps to its bounds by itself, whatever the flash would allow.

use fyber_proto::update::patch::{self, Bounds, Edit, Images, MAX_SPAN, Step};
use fyber_proto::wire::{Malformed, Writer};

struct Boundless;

impl Images for Boundless {
    type Error = Malformed;

    fn read(&mut self, _: u32, _: &mut [u8]) -> Result<(), Malformed> {
        Ok(())
    }

    fn write(&mut self, _: &[u8]) -> Result<(), Malformed> {
        Ok(())
    }
}

fn may_copy(same: u32, size: u32, base_size: u32) -> bool {
    let mut block = [0; 16];
    let mut out = Writer::new(&mut block);
    Step { same, edit: Edit::New(&[]) }.emit(&mut out).unwrap();
    patch::apply(out.written(), Bounds { offset: 32, size, base_size }, &mut Boundless).is_ok()
}

#[test]
fn a_block_reads_only_the_running_image() {
    assert_eq!([68, 69].map(|same| may_copy(same, 1000, 100)), [true, false]);
}

#[test]
fn a_block_writes_only_the_new_image_and_only_its_span_of_that() {
    assert_eq!([68, 69].map(|same| may_copy(same, 100, 1000)), [true, false]);
    assert_eq!([0, 1].map(|more| may_copy(MAX_SPAN + more, u32::MAX, u32::MAX)), [true, false]);
}
