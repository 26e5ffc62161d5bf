//! The HDF5 filters that we run ourselves on the host. `docs/dev/architecture.md` tells how to add one.

mod deflate;
pub mod fletcher32;
#[allow(unsafe_code)]
pub mod foreign;
mod interface;
mod segments;
pub mod shuffle;
mod spares;
pub mod zstandard;

pub use interface::{CORRUPT, Codec};

use crate::error::Result;
use crate::model::{Filter, FilterParameters};
use interface::Support;

static CODECS: &[Codec] = &[
    // A variable with a filter that is neither here nor in `foreign` is left to libnetcdf.
    deflate::CODEC,
    fletcher32::CODEC,
    shuffle::CODEC,
    zstandard::CODEC,
];

fn with_id(id: u32) -> Option<&'static Codec> {
    CODECS.iter().find(|codec| codec.id == id)
}

pub fn has_own(id: u32) -> bool {
    with_id(id).is_some()
}

/// The filter that a file describes. None if we do not run it.
pub fn parse(id: u32, parameters: &[u32]) -> Result<Option<Filter>> {
    let Some(codec) = with_id(id) else { return Ok(None) };
    match (codec.check)(parameters) {
        Support::Supported => Ok(FilterParameters::new(parameters)
            .map(|parameters| Filter::new(id, parameters, codec.compresses))),
        Support::Unsupported => Ok(None),
        Support::Invalid => Err(CORRUPT),
    }
}

/// The codec of a filter that [`parse`] or [`foreign`] gave.
pub fn of(filter: Filter) -> &'static Codec {
    let foreign = || foreign::codec(filter.id());
    with_id(filter.id()).or_else(foreign).expect("every filter comes from a table")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parameters_are_accepted_left_to_hdf5_or_refused() {
        assert_eq!(parse(1, &[9]), Ok(Some(Filter::Deflate { level: 9 })));
        assert_eq!(parse(2, &[4]), Ok(Some(Filter::Shuffle { size: 4 })));
        assert_eq!(parse(3, &[7]), Ok(Some(Filter::Fletcher32)));
        assert_eq!(parse(32015, &[-3i32 as u32]), Ok(Some(zstandard::filter(-3))));
        for (id, parameters) in [(4, &[4, 32][..]), (32015, &[]), (32015, &[1, 2])] {
            assert_eq!(parse(id, parameters), Ok(None));
        }
        for (id, parameters) in [(1, &[10][..]), (1, &[]), (2, &[0]), (2, &[4, 4])] {
            assert_eq!(parse(id, parameters), Err(CORRUPT));
        }
    }

    #[test]
    fn every_codec_keeps_the_promises_of_the_table() {
        let chunk: Vec<u8> = (0..10_007u32).map(|i| (i * i / 64) as u8).collect();
        for codec in CODECS {
            assert!(std::ptr::eq(with_id(codec.id).unwrap(), codec), "{} is taken", codec.id);
            let mut candidates = (0..=FilterParameters::MOST).map(|len| vec![4; len]);
            let filter = candidates.find_map(|values| parse(codec.id, &values).ok()?);
            let filter = filter.expect("add parameters that this codec accepts to the candidates");
            assert_eq!((filter.id(), filter.compresses()), (codec.id, codec.compresses));

            let parameters = filter.parameters();
            let stored = (codec.encode)(parameters.values(), &chunk, 1).unwrap();
            assert!(stored.len() <= chunk.len() + (codec.growth)(chunk.len()), "{filter:?}");
            let decode = |bytes: &mut [u8]| (codec.decode)(parameters.values(), &stored, bytes);
            let mut bytes = vec![0; chunk.len()];
            assert_eq!(decode(&mut bytes), Ok(chunk.len()), "{filter:?}");
            assert!(bytes == chunk, "{filter:?}");
            assert_eq!(decode(&mut bytes[1..]), Err(CORRUPT), "{filter:?}");
        }
    }
}
