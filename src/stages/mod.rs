//! Conversion and filters: the same stages on the host and on the GPU. They know no file.

pub mod device;
pub mod host;
