//! Every host encoder gives the same bytes for the same chunk: with any number of threads, on any
//! thread, and whatever its tables and buffers held before.
//!
//! This is a program of its own, because it changes the number of threads and how `malloc` works.

#![allow(unsafe_code)]

use fastrand::Rng;
use ncgds::codec::{self, foreign};
use ncgds::model::Filter;
use ncgds::sys::library::{Library, Scope};
use ncgds::sys::memory::Buffer;
use ncgds::sys::workers;
use std::ffi::{CString, c_int};
use std::path::PathBuf;

const SEED: u64 = 1;
const CHUNKS_PER_FILTER: usize = 12;
const SZIP: u32 = 4;
const BZIP2: u32 = 307;
const BLOSC: u32 = 32001;
const ZSTD: u32 = 32015;

struct Case {
    filter: Filter,
    chunk: Vec<u8>,
    planes: usize,
}

impl Case {
    /// Leaves `junk` in the memory that the encoder is about to be given.
    fn encode_after(&self, junk: u8) -> Vec<u8> {
        // SAFETY: from now on, `malloc` fills each block that it hands out.
        unsafe { libc::mallopt(libc::M_PERTURB, c_int::from(junk)) };
        for sixteenths in 16..=36 {
            Buffer::new(self.chunk.len() * sixteenths / 16 + 64).unwrap().fill(junk);
        }
        let encode = codec::of(self.filter).encode;
        encode(self.filter.parameters().values(), &self.chunk, self.planes).unwrap().to_vec()
    }
}

/// Stretches of noise, runs, smooth values and repeats, so that each way of searching gets a turn.
fn chunk(rng: &mut Rng, len: usize) -> Vec<u8> {
    let mut bytes = vec![rng.u8(..)];
    while bytes.len() < len {
        let (stretch, value) = (rng.usize(1..=len.min(60_000)), rng.u8(..));
        match rng.u8(..5) {
            0 => bytes.extend((0..stretch).map(|_| rng.u8(..))),
            1 => bytes.extend((0..stretch).map(|_| value)),
            2 => bytes.extend((0..stretch).map(|i| (i / 40) as u8 ^ rng.u8(..=value % 8))),
            3 => bytes.extend((0..stretch / 4).flat_map(|i| (i as f32).sqrt().to_le_bytes())),
            _ => {
                let distance = rng.usize(1..=bytes.len().min(40_000));
                for _ in 0..stretch {
                    let repeated = bytes[bytes.len() - distance];
                    bytes.push(if rng.u8(..) < value / 8 { rng.u8(..) } else { repeated });
                }
            }
        }
    }
    bytes.truncate(len);
    bytes
}

/// The filter `id`, with the library of that name from a stack that `scripts/setup` installs, or
/// else from the system. None if neither has it.
fn borrowed(id: u32, name: &str, parameters: &[u32]) -> Option<Filter> {
    let path_in = |variable| std::env::var_os(variable).map(PathBuf::from);
    let caches = path_in("XDG_CACHE_HOME").or_else(|| Some(path_in("HOME")?.join(".cache")));
    let cache = path_in("NCGDS_CACHE").unwrap_or(caches.unwrap_or_default().join("ncgds"));
    let load = |path: PathBuf| {
        let path = CString::new(path.into_os_string().into_encoded_bytes()).unwrap();
        Library::load_pinned(&path, Scope::Local).ok()
    };
    let Some(library) = load(cache.join("conda-2.x/lib").join(name)).or_else(|| load(name.into()))
    else {
        eprintln!("filter {id} is not tested: there is no {name}");
        return None;
    };
    let known = foreign::with_id(id).unwrap();
    // SAFETY: the library is that filter's, and is pinned.
    assert!(unsafe { known.bind(&|function| library.symbol(function)) });
    Some(known.parse(parameters, &[], 8).unwrap())
}

fn filters() -> Vec<Filter> {
    let own = |id, parameter| codec::parse(id, &[parameter]).unwrap().unwrap();
    let mut filters =
        vec![Filter::Fletcher32, own(Filter::SHUFFLE_ID, 4), own(Filter::SHUFFLE_ID, 7)];
    filters.extend([0, 1, 1, 2, 4, 6].map(|level| own(Filter::DEFLATE_ID, level)));
    filters.extend([-3, 1, 3, 7, 12].map(|level: i32| own(ZSTD, level as u32)));
    filters.extend(borrowed(BZIP2, "libbz2.so.1.0", &[1]));
    // The options, the pixels of a block, the bits of a pixel, and the pixels of a scanline.
    for parameters in [[169, 32, 32, 360], [141, 2, 16, 33], [169, 14, 8, 15], [169, 8, 64, 4096]] {
        filters.extend(borrowed(SZIP, "libsz.so.2", &parameters));
    }
    // Each compressor but snappy, with no shuffle, that of bytes, and that of bits in turn.
    for compressor in [0, 1, 2, 4, 5] {
        let parameters = [2, 2, 4, 0, 3, compressor % 3, compressor];
        filters.extend(borrowed(BLOSC, "libblosc.so.1", &parameters));
    }
    filters
}

#[test]
fn an_encoder_gives_the_same_bytes_whatever_came_before() {
    let mut rng = Rng::with_seed(SEED);
    let mut cases = Vec::new();
    for filter in filters() {
        for index in 0..CHUNKS_PER_FILTER {
            // Deflate cuts a large chunk into segments, and zstd limits its tables for one.
            let is_large = index == 0 && [Filter::DEFLATE_ID, ZSTD].contains(&filter.id());
            let most = 1 << rng.u32(4..=15);
            let len = 8 * if is_large { rng.usize(400_000..700_000) } else { rng.usize(1..most) };
            let planes = [1, 2, 4, 8][rng.usize(..4)];
            cases.push(Case { filter, chunk: chunk(&mut rng, len), planes });
        }
    }

    workers::set_threads(1);
    let mut pairs: Vec<_> = cases.iter().map(|case| (case, case.encode_after(0))).collect();
    for (threads, junk) in [(1, 0xff), (2, 0x55), (8, 0xa3)] {
        workers::set_threads(threads);
        rng.shuffle(&mut pairs);
        std::thread::scope(|scope| {
            for share in pairs.chunks(pairs.len().div_ceil(threads.min(3))) {
                scope.spawn(move || {
                    for (case @ Case { filter, chunk, .. }, first) in share {
                        let (is_same, len) = (case.encode_after(junk) == *first, chunk.len());
                        assert!(is_same, "{filter:?}, {len} bytes, {threads} threads");
                    }
                });
            }
        });
    }
}
