//! The stages of the pipeline on the GPU.
