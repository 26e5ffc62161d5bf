//! Holds our CUDA and cuFile bindings against those of `cudarc`, which are generated from NVIDIA's
//! headers. Only declarations are compared: no driver is loaded.
//!
//! Ours are private to the library, so functions and constants are read from its source. That way
//! none can go unchecked.

#[allow(dead_code)]
#[path = "../../src/gpu/vendor/cufile/abi.rs"]
mod abi;
mod constants;
mod functions;
mod layouts;

/// All of `src/gpu`, without comments.
fn our_source() -> String {
    let text = text_under(concat!(env!("CARGO_MANIFEST_DIR"), "/src/gpu").as_ref());
    text.lines().filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n")
}

/// The text of a file, or of all the files under a folder.
fn text_under(path: &std::path::Path) -> String {
    match std::fs::read_dir(path) {
        Ok(folder) => folder.map(|entry| text_under(&entry.unwrap().path())).collect(),
        Err(_) => std::fs::read_to_string(path).unwrap(),
    }
}
