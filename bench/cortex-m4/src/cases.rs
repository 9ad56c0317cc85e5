//! NIST's cases, from the files that `scripts/test-backends` writes. A file has one case to a line,
//! as `name=hex` fields with spaces between them, and is empty without the outside data.

use core::ffi::CStr;

use semihosting::fs::File;
use semihosting::io::Read;

/// The longest line has a key, a message and a signature of ML-DSA-87.
const LINE_SIZE: usize = 40_960;
const MAX_FIELDS: usize = 8;

pub struct Case<'a>([(&'a str, &'a [u8]); MAX_FIELDS]);

impl<'a> Case<'a> {
    pub fn field(&self, name: &str) -> Option<&'a [u8]> {
        self.0.iter().find(|field| field.0 == name).map(|field| field.1)
    }

    fn parse(line: &'a str, mut room: &'a mut [u8]) -> Self {
        let mut fields = [("", &[][..]); MAX_FIELDS];
        for (index, field) in line.split(' ').enumerate() {
            let (name, digits) = field.split_once('=').expect("name=hex");
            let bytes = room.split_off_mut(..digits.len() / 2).expect("room for the field");
            hex::decode_to_slice(digits, bytes).expect("hexadecimal");
            fields[index] = (name, bytes);
        }
        Self(fields)
    }
}

/// Checks each case in the file, and returns how many there were.
pub fn check_each(path: &CStr, check: fn(&Case)) -> usize {
    let mut file = File::open(path).expect("the file of cases");
    let (buffer, mut filled, mut count) = (&mut [0; LINE_SIZE], 0, 0);
    loop {
        filled += file.read(&mut buffer[filled..]).expect("a readable file");
        let Some(end) = buffer[..filled].iter().position(|&byte| byte == b'\n') else {
            assert_eq!(filled, 0, "a line without an end");
            return count;
        };
        let line = str::from_utf8(&buffer[..end]).expect("text");
        check(&Case::parse(line, &mut [0; LINE_SIZE / 2]));
        buffer.copy_within(end + 1..filled, 0);
        (filled, count) = (filled - end - 1, count + 1);
    }
}
