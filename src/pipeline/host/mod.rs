//! The stages of the pipeline on the host. They are the reference for the kernels.
