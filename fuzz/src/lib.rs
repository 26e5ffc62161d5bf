//! What the targets for chunks share.

use libfuzzer_sys::arbitrary::{Result, Unstructured};
use ncgds::codec::zstandard;
use ncgds::model::Filter;
use ncgds::sys::memory::Buffer;

/// Up to four filters, in any order.
pub fn filters(input: &mut Unstructured) -> Result<Vec<Filter>> {
    let count = input.int_in_range(0..=4)?;
    let filter = |_| {
        let setting: u8 = input.arbitrary()?;
        Ok(match input.int_in_range(0..=3)? {
            0 => Filter::Deflate { level: u32::from(setting % 10) },
            1 => Filter::Shuffle { size: setting.into() },
            2 => zstandard::filter(i32::from(setting % 10) - 3),
            _ => Filter::Fletcher32,
        })
    };
    (0..count).map(filter).collect()
}

pub fn buffer(bytes: &[u8]) -> Buffer {
    let mut buffer = Buffer::new(bytes.len()).unwrap();
    buffer.copy_from_slice(bytes);
    buffer
}
