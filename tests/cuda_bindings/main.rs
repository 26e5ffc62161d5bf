//! Holds our CUDA and cuFile bindings against those of `cudarc`, which are generated from NVIDIA's
//! headers. Only declarations are compared: no driver is loaded.
//!
//! Ours are private to the library, so functions and constants are read from its source. That way
//! none can go unchecked.

#[allow(dead_code)]
#[path = "../../src/gpu/cufile_abi.rs"]
mod abi;
mod constants;
mod functions;
mod layouts;

/// All of `src/gpu`, without comments.
fn our_source() -> String {
    let folder = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src/gpu")).unwrap();
    let text: String =
        folder.map(|entry| std::fs::read_to_string(entry.unwrap().path()).unwrap()).collect();
    text.lines().filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n")
}
