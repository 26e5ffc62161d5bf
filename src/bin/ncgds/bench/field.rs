//! The benchmark's values: those of a user's variable, or built-in ones.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::job::{Call, Layout, Source};
use super::weather;

pub enum Field {
    BuiltIn,
    /// The variable's planes, which every record repeats.
    Own(Vec<u8>),
}

/// Where the values of a user's variable are kept, beside the benchmark's `file`.
pub fn saved(file: &Path, index: usize) -> PathBuf {
    file.with_file_name(format!("field{index}"))
}

impl Field {
    pub fn of(layout: &Layout, file: &Path) -> Result<Self> {
        Ok(match layout.source {
            Some(Source { index, .. }) => Self::Own(std::fs::read(saved(file, index))?),
            None => Self::BuiltIn,
        })
    }

    /// Sets the start of `bytes` to what `call` covers. Of a user's variable, that is whole planes.
    pub fn fill(&self, layout: &Layout, call: &Call, bytes: &mut [u8]) {
        let Call { variable, start, count, step, .. } = *call;
        let len = count[2] * count[3] * layout.value_size();
        for (i, plane) in bytes.chunks_exact_mut(len).take(count[0] * count[1]).enumerate() {
            let record = (start[0] + i / count[1]) % layout.distinct_records();
            let level = start[1] + i % count[1];
            match self {
                Self::Own(planes) => plane.copy_from_slice(&planes[level * len..][..len]),
                Self::BuiltIn => {
                    let number = (record * layout.variables + variable) * layout.shape[1] + level;
                    if layout.is_hard {
                        weather::storm(number, [count[2], count[3]], plane);
                        continue;
                    }
                    let points =
                        |axis: usize| (0..count[axis]).map(move |i| start[axis] + i * step);
                    weather::plane(number, points(2), points(3), plane);
                }
            }
        }
    }

    /// A buffer with the values of every call in its place, and zeros where no call has one.
    pub fn buffer(&self, layout: &Layout, calls: &[Call]) -> Vec<u8> {
        let (size, end) = (layout.value_size(), calls.iter().map(|c| c.offset + c.values()).max());
        let mut bytes = vec![0; end.unwrap_or(0) * size];
        for call in calls.iter().filter(|call| call.start[0] < layout.distinct_records()) {
            self.fill(layout, call, &mut bytes[call.offset * size..]);
        }
        bytes
    }
}

pub fn floats(bytes: &[u8]) -> impl Iterator<Item = f32> {
    bytes.chunks_exact(size_of::<f32>()).map(bytemuck::pod_read_unaligned)
}
