//! Holds every HDF5 function that we bind against the declaration in `hdf5-sys`.
//!
//! The table is compiled here with a `functions!` of our own, so no entry can go unchecked. Only
//! types are compared: HDF5 is never called.

#[allow(dead_code)]
#[path = "../src/native/hdf5/signatures.rs"]
mod signatures;

use hdf5_sys::{h5d, h5e, h5f, h5fd, h5o, h5r, h5s, h5t};
use std::ffi::c_void;

/// How a value is passed. Constness is left out, as it changes nothing in a call.
#[derive(Clone, Debug, PartialEq)]
enum Kind {
    /// `void`, or a struct. `hdf5_abi.c` checks the layout of those that we look into.
    Opaque,
    Bool,
    Signed(usize),
    Unsigned(usize),
    Real(usize),
    Pointer(Box<Kind>),
    /// The result, then the arguments.
    Function(Vec<Kind>),
}

impl Kind {
    fn pointer(self) -> Self {
        Self::Pointer(Box::new(self))
    }

    /// Whether our `self` may stand for the vendor's type. An untyped pointer stands for a pointer
    /// to a struct or a function, but not for one to numbers.
    fn matches(&self, vendors: &Self) -> bool {
        match (self, vendors) {
            (Self::Opaque, Self::Function(_)) => true,
            (Self::Pointer(ours), Self::Pointer(vendors)) => ours.matches(vendors),
            (Self::Function(ours), Self::Function(vendors)) => {
                ours.len() == vendors.len() && ours.iter().zip(vendors).all(|(a, b)| a.matches(b))
            }
            _ => self == vendors,
        }
    }
}

trait Passed {
    fn kind() -> Kind;
}

macro_rules! kinds {
    ($($kind:expr => [$($type:ty),*];)*) => {
        $($(impl Passed for $type {
            fn kind() -> Kind {
                $kind
            }
        })*)*
    };
}

kinds! {
    Kind::Opaque => [h5fd::H5FD_t, (), c_void, signatures::ErrorRecord, h5e::H5E_error2_t, h5fd::H5FD_class_t,
        h5o::H5O_info1_t, h5t::H5T_cdata_t];
    Kind::Bool => [bool];
    Kind::Signed(size_of::<Self>()) => [i8, i32, i64, isize];
    Kind::Unsigned(size_of::<Self>()) => [u8, u32, u64, usize];
    Kind::Real(size_of::<Self>()) => [f64];
    // C passes an enum as an int.
    Kind::Signed(size_of::<Self>()) => [h5d::H5D_alloc_time_t, h5d::H5D_fill_time_t,
        h5d::H5D_fill_value_t,
        h5d::H5D_layout_t, h5e::H5E_direction_t, h5f::H5F_scope_t, h5s::H5S_seloper_t,
        h5t::H5T_class_t, h5t::H5T_direction_t, h5t::H5T_order_t, h5t::H5T_pers_t,
        h5r::H5R_type_t];
}

impl<T: Passed> Passed for *const T {
    fn kind() -> Kind {
        T::kind().pointer()
    }
}

impl<T: Passed> Passed for *mut T {
    fn kind() -> Kind {
        T::kind().pointer()
    }
}

/// A pointer to a function, which may be null.
impl<T: Passed> Passed for Option<T> {
    fn kind() -> Kind {
        T::kind()
    }
}

macro_rules! function_kinds {
    (@one $($arg:ident)*) => {
        function_kinds!(@for unsafe extern "C" fn($($arg),*) -> R; $($arg)*);
        function_kinds!(@for extern "C" fn($($arg),*) -> R; $($arg)*);
    };
    (@for $function:ty; $($arg:ident)*) => {
        impl<R: Passed, $($arg: Passed),*> Passed for $function {
            fn kind() -> Kind {
                Kind::Function(vec![R::kind(), $($arg::kind()),*]).pointer()
            }
        }
    };
    () => {};
    ($first:ident $($rest:ident)*) => {
        function_kinds!(@one $first $($rest)*);
        function_kinds!($($rest)*);
    };
}

function_kinds!(A B C D E F G H I);

/// The kind of what a closure would give. It is not called, so nothing needs linking.
fn kind_of<T: Passed>(_: impl FnOnce() -> T) -> Kind {
    T::kind()
}

/// The function of an `IS(name, result, arguments...)` line in `hdf5_abi.c`, which the C tests
/// compile against the headers of each stack that has it.
fn pinned_in_c(name: &str) -> Kind {
    let source = include_str!("../c_tests/api/hdf5_abi.c");
    let (_, rest) = source.split_once(&format!("\nIS({name},")).expect(name);
    let (types, _) = rest.split_once(");").expect(name);
    Kind::Function(types.split(',').map(c_kind).collect()).pointer()
}

fn c_kind(text: &str) -> Kind {
    let text = text.trim().trim_start_matches("const ");
    if let Some(target) = text.strip_suffix('*') {
        return c_kind(target).pointer();
    }
    match text {
        "void" | "H5O_info_t" | "H5O_info2_t" => Kind::Opaque,
        "void (*)(void *)" => <extern "C" fn(*mut c_void)>::kind(),
        "char" => std::ffi::c_char::kind(),
        "herr_t" | "H5FD_mpio_xfer_t" => Kind::Signed(4),
        "hid_t" => Kind::Signed(8),
        "unsigned" | "uint32_t" => Kind::Unsigned(4),
        "hsize_t" | "haddr_t" | "size_t" => Kind::Unsigned(8),
        _ => panic!("say here how C passes a {text}"),
    }
}

/// The vendor's declaration of a function. Those named here are pinned in `hdf5_abi.c`.
macro_rules! vendors {
    // Debian's HDF5 1.10 lacks these.
    (H5atclose $_:tt) => { pinned_in_c("H5atclose") };
    (H5Dread_chunk2 $_:tt) => { pinned_in_c("H5Dread_chunk2") };
    (H5Oget_info3 $_:tt) => { pinned_in_c("H5Oget_info3") };
    (H5Pencode2 $_:tt) => { pinned_in_c("H5Pencode2") };
    (H5Pset_driver_by_name $_:tt) => { pinned_in_c("H5Pset_driver_by_name") };
    // The crate lacks these.
    (H5DSdetach_scale $_:tt) => { pinned_in_c("H5DSdetach_scale") };
    (H5Dget_chunk_storage_size $_:tt) => { pinned_in_c("H5Dget_chunk_storage_size") };
    // Only a parallel HDF5 has this.
    (H5Pget_dxpl_mpio $_:tt) => { pinned_in_c("H5Pget_dxpl_mpio") };
    // The crate numbers these, as HDF5 2 does.
    (H5Pencode $args:tt) => { vendors!(H5Pencode1 $args) };
    (H5Dread_chunk $args:tt) => { vendors!(H5Dread_chunk1 $args) };
    ($name:ident ($($arg:ty),*)) => {{
        use $crate::vendor::*;
        kind_of(|| $name as unsafe extern "C" fn($(inferred!($arg)),*) -> _)
    }};
}

macro_rules! inferred {
    ($_:ty) => {
        _
    };
}

mod vendor {
    pub use hdf5_sys::{
        h5::H5is_library_threadsafe, h5a::*, h5d::*, h5e::*, h5f::*, h5fd::*, h5g::*, h5i::*,
        h5l::*, h5o::*, h5p::*, h5r::*, h5s::*, h5t::*, h5z::*,
    };
}

/// Stands in for the library's macro. A wrong number of arguments does not compile.
macro_rules! functions {
    ($table:ident {
        $($name:ident($($arg:ty),*) -> $ret:ty,)*
        ; $($maybe:ident($($maybe_arg:ty),*) -> $maybe_ret:ty,)*
    }) => {
        /// Each function's name, our declaration and the vendor's.
        #[allow(deprecated)]
        pub(super) fn declarations() -> Vec<(&'static str, $crate::Kind, $crate::Kind)> {
            use $crate::{Passed, inferred, kind_of, pinned_in_c, vendors};
            vec![
                $((stringify!($name), <extern "C" fn($($arg),*) -> $ret>::kind(), vendors!($name($($arg),*))),)*
                $((stringify!($maybe), <extern "C" fn($($maybe_arg),*) -> $maybe_ret>::kind(), vendors!($maybe($($maybe_arg),*))),)*
            ]
        }
    };
}
use {functions, inferred, vendors};

#[test]
fn every_function_is_declared_as_hdf5_declares_it() {
    let wrong: Vec<_> = signatures::declarations()
        .into_iter()
        .filter(|(_, ours, vendors)| !ours.matches(vendors))
        .map(|(name, ours, vendors)| format!("{name}:\n  ours   {ours:?}\n  HDF5's {vendors:?}"))
        .collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn a_wrong_declaration_would_show() {
    let vendors = vendors!(H5Pget_userblock(i64, *mut u64));
    assert!(<extern "C" fn(i64, *mut u64) -> i32>::kind().matches(&vendors));
    for wrong in [
        <extern "C" fn(i64) -> i32>::kind(),
        <extern "C" fn(i32, *mut u64) -> i32>::kind(),
        <extern "C" fn(f64, *mut u64) -> i32>::kind(),
        <extern "C" fn(i64, u64) -> i32>::kind(),
        <extern "C" fn(i64, *mut u32) -> i32>::kind(),
        <extern "C" fn(i64, *mut c_void) -> i32>::kind(),
        <extern "C" fn(i64, *mut u64) -> u32>::kind(),
    ] {
        assert!(!wrong.matches(&vendors), "{wrong:?}");
    }
}
