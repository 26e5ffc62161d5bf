//! Stored bytes from a damaged file give a whole chunk or `NC_EHDFERR`, and nothing else.
#![no_main]

use libfuzzer_sys::arbitrary::{Result, Unstructured};
use ncgds::error::{Error, ErrorKind};
use ncgds::stages::host::{decode, encode};
use ncgds_fuzz::{buffer, filters};

fn run(mut input: Unstructured) -> Result<()> {
    let (filters, skipped) = (filters(&mut input)?, input.arbitrary::<u8>()?.into());
    let (stored, len) = if input.arbitrary()? {
        let len = input.arbitrary::<u16>()?.into();
        (buffer(input.take_rest()), len)
    } else {
        // A sound chunk with a little damage gets past the first checks.
        let (damage, cut): ([(u16, u8); 2], u8) = input.arbitrary()?;
        let chunk = input.take_rest();
        let mut stored = encode(&filters, buffer(chunk), 1).unwrap();
        for (at, bits) in damage {
            stored.get_mut(usize::from(at)).into_iter().for_each(|byte| *byte ^= bits);
        }
        stored.truncate(stored.len().saturating_sub(cut.into()));
        (stored, chunk.len())
    };
    let outcomes = [0x00, 0xff].map(|before| {
        let mut chunk = vec![before; len];
        decode(&filters, skipped, buffer(&stored), &mut chunk).map(|()| chunk)
    });
    assert!(outcomes[0] == outcomes[1], "the chunk was not wholly written");
    assert!(outcomes[0].as_ref().err().is_none_or(|error| *error == Error::new(ErrorKind::File)));
    Ok(())
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = run(Unstructured::new(bytes));
});
