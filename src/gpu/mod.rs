//! CUDA: pointers, contexts, buffers and cuFile.

/// Whether device data goes through cuFile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CufilePolicy {
    Auto,
    Require,
    Off,
}
