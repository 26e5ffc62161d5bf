//! CUDA: pointers, contexts, buffers and cuFile.
