//! The stages of the pipeline for host memory. They are the reference for the device kernels.

#[allow(unsafe_code)]
mod cast;
mod chain;
mod checksum;
mod codec;
mod fill;
mod quantize;
mod shuffle;
#[allow(unsafe_code)]
mod simd;
mod strided;
#[cfg(test)]
mod tests;
mod transfer;

pub use chain::{decode, encode, stored_limit};
pub use checksum::fletcher32;
pub use fill::fill;
pub use quantize::granular_terms;
pub use shuffle::{shuffle, unshuffle, unshuffle_from};
pub use transfer::{gather, scatter};
