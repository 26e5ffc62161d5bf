//! What a program puts in one go, before it pauses or leaves the rest to the background.
//!
//! It is measured only to tell the user which budget would have kept the puts from waiting.

use crate::report::{Meter, meters};

#[derive(Clone, Copy)]
pub enum Memory {
    Host,
    Device,
}

#[derive(Default)]
pub struct Frame {
    /// By [`Memory`]: what its batches have taken, and whether a put has waited for more.
    bytes: [usize; 2],
    has_waited: [bool; 2],
}

impl Frame {
    pub fn add(&mut self, memory: Memory, bytes: usize) {
        self.bytes[memory as usize] = self.bytes[memory as usize].saturating_add(bytes);
    }

    pub fn note_wait(&mut self, memory: Memory) {
        self.has_waited[memory as usize] = true;
    }

    /// Call if the program has not waited for the end of the work. Only then would more room help.
    pub fn end(&mut self) {
        let Self { bytes, has_waited } = std::mem::take(self);
        for (memory, meter) in
            [(Memory::Host, Meter::HostFrame), (Memory::Device, Meter::DeviceFrame)]
        {
            if has_waited[memory as usize] {
                meters::raise(meter, bytes[memory as usize]);
            }
        }
    }
}
