//! A large put or get on a classic file.
//!
//! The call is cut into *pieces*, each of which is one read or write: its values, and any small gaps
//! between them. A put writes those gaps back as it has read them, as stock does with its blocks.
//!
//! What a value that is out of range becomes in a classic file depends on how libnetcdf was built. So
//! we stop at the first piece that has one, and libnetcdf makes the whole call.
//!
//! Imports point down this list.

mod call;

mod device;
mod host;

mod pieces;

mod layout;
mod rules;

pub use call::ClassicCall;
pub use layout::Layout;
pub use pieces::Stop;
pub use rules::conversion;
