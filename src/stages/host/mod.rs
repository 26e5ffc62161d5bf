//! The stages of the pipeline for host memory. They are the reference for the device kernels.

#[allow(unsafe_code)]
mod cast;
mod chain;
mod fill;
mod quantize;
mod strided;
#[cfg(test)]
mod tests;
mod transfer;

pub use crate::codec::fletcher32::fletcher32;
pub use crate::codec::shuffle::{shuffle, unshuffle, unshuffle_from};
pub use chain::{decode, encode, may_be_padded, stored_limit};
pub use fill::fill;
pub use quantize::granular_terms;
pub use transfer::{gather, scatter};
