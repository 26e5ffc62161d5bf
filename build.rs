//! Link options of the shared library.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libncgds.so.0");
    // libnetcdf's GOT, HDF5's driver table and our threads point into this library for good.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
}
