//! The tests run the PTX that the library embeds: damage to that text in a copy of this program
//! does not go unnoticed.

use crate::self_check::{assert_refuses, child};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// A copy of this program, in the working directory.
struct Damaged {
    path: PathBuf,
    /// A file cannot be run while another thread's child has inherited it open for writing.
    _alone: MutexGuard<'static, ()>,
}

impl Damaged {
    /// Replaces an opcode throughout one kernel.
    fn new(kernel: &str, opcode: &str, replacement: &str) -> Self {
        static ALONE: Mutex<()> = Mutex::new(());
        let alone = ALONE.lock().unwrap_or_else(PoisonError::into_inner);
        let original = std::env::current_exe().unwrap();
        let mut program = std::fs::read(&original).unwrap();
        let start = find(&program, &format!(".entry ncgds_{kernel}("));
        let end = start + find(&program[start..], "\n}\n");
        let text = std::str::from_utf8(&program[start..end]).unwrap();
        assert!(text.contains(opcode), "ncgds_{kernel} has no {opcode} any more; pick another");
        let text = text.replace(opcode, &format!("{replacement:0$}", opcode.len()));
        program[start..end].copy_from_slice(text.as_bytes());

        let path = Path::new(".").join(format!("damaged-{kernel}"));
        std::fs::write(&path, program).unwrap();
        std::fs::set_permissions(&path, original.metadata().unwrap().permissions()).unwrap();
        Self { path, _alone: alone }
    }
}

impl Drop for Damaged {
    fn drop(&mut self) {
        std::fs::remove_file(&self.path).unwrap();
    }
}

fn find(bytes: &[u8], text: &str) -> usize {
    bytes.windows(text.len()).position(|window| window == text.as_bytes()).unwrap()
}

#[track_caller]
fn assert_fails_with(command: &mut Command, words: &str) {
    let Output { status, stdout, stderr } = command.output().unwrap();
    let said = String::from_utf8([stdout, stderr].concat()).unwrap();
    assert!(!status.success() && said.contains(words), "{status}: {said}");
}

#[test]
#[ignore = "needs the simulator"]
fn a_wrong_instruction_fails_the_first_use_check() {
    for (kernel, opcode, replacement, refused, warnings) in [
        ("copy", "st.global.u16", "st.global.u8", "copy fill", 1),
        ("convert", "st.global.u32", "st.global.u16", "narrow widen", 1),
        ("checksum", "atom.shared.add", "atom.shared.max", "fletcher32", 1),
        ("deflate", "brev.b32", "not.b32", "deflate", 1),
        ("join", "shr.u32", "shl.b32", "deflate", 1),
    ] {
        let damaged = Damaged::new(kernel, opcode, replacement);
        assert_refuses(&mut child(&damaged.path), refused, warnings);
    }
}

#[test]
#[ignore = "needs the simulator"]
fn rounding_the_wrong_way_fails_the_test_of_quantizing() {
    let damaged = Damaged::new("convert", "cvt.rmi", "cvt.rpi");
    let mut test = Command::new(&damaged.path);
    assert_fails_with(test.args(["--ignored", "quantizing_gives_the_hosts_bits"]), "1 failed");
}

#[test]
#[ignore = "needs the simulator"]
fn a_missing_barrier_is_a_race() {
    let damaged = Damaged::new("checksum", "bar.sync", "//");
    assert_fails_with(child(&damaged.path).env("SIMGPU_RACES", "1"), ": race at ");
}

#[test]
#[ignore = "needs the simulator"]
fn an_unknown_instruction_keeps_the_kernels_from_loading() {
    let damaged = Damaged::new("unshuffle", "add.s64", "adb.s64");
    assert_fails_with(&mut child(&damaged.path), "CUDA_ERROR_INVALID_PTX");
}
