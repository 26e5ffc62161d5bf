//! Plain values: element types, conversions, filters, slabs and the chunk grid.

mod element;
mod filter;
mod footprint;
mod plan;
mod range;
mod slab;
mod window;

pub use element::{Conversion, Element, Number, Quantize, QuantizeMode};
pub use filter::{Filter, FilterParameters};
pub use footprint::{Cuboid, Footprint};
pub use plan::{Key, Plan};
pub use range::RangeStatus;
pub use slab::{Part, Reach, Slab, SlabAxis};
pub use window::{Axis, Window};

/// One value for each dimension of a variable.
pub type Dims<T> = smallvec::SmallVec<[T; 5]>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Put,
    Get,
}
