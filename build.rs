//! Link options of the shared library.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libncgds.so.0");
    // libnetcdf's GOT, HDF5's driver table and our threads point into this library for good.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    // Without this function, Rust keeps the destructors of thread-locals under a pthread key. With
    // it, a new worker needs the loader's lock, which a library that closes its files as it is
    // unloaded holds while it waits for that worker.
    println!("cargo::rustc-cdylib-link-arg=-Wl,--wrap=__cxa_thread_atexit_impl");
}
