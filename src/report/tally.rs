//! The running counts and the notes of one variable.

use super::clock;
use super::file::{COUNTERS, DEMOTED, MICROS, STAGES_FOR_LIBNETCDF, VariableLabel, VariableReport};
use super::live::Live;
use super::open_file::{Access, OpenFile};
use super::snapshot::Label;
use crate::model::Direction;
use crate::note::Note;
use crate::sys::lock;
use crate::sys::scoreboard::{Row, values_of};
use crate::sys::signals::Section;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock, Weak};

const MOST_NOTES: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Path {
    /// Device data that we never copied to host memory.
    Cufile,
    /// Device data that we did.
    Staged,
    /// Host data through our pipeline.
    Host,
    /// Host data left to libnetcdf.
    Stock,
}

/// In bytes of the caller's buffers. The default one, for a file with no report, counts nothing.
#[derive(Default)]
pub struct Tally {
    file: Weak<OpenFile>,
    label: VariableLabel,
    is_for_writer: bool,
    row: OnceLock<Row>,
    notes: Mutex<Vec<(Note, Row)>>,
}

impl Tally {
    pub fn new(file: &Arc<OpenFile>, label: VariableLabel) -> Arc<Self> {
        let (is_for_writer, file) = (file.access != Access::ReadOnly, Arc::downgrade(file));
        Arc::new(Self { file, label, is_for_writer, ..Self::default() })
    }

    /// The same variable in the file that [`OpenFile::anew`] has made, with nothing counted.
    pub fn anew(&self, file: &Arc<OpenFile>) -> Arc<Self> {
        Self::new(file, self.label.clone())
    }

    #[inline]
    fn row(&self) -> Option<&Row> {
        self.row.get().or_else(|| self.file.upgrade().and_then(|file| self.add_row(&file)))
    }

    #[cold]
    fn add_row(&self, file: &OpenFile) -> Option<&Row> {
        let _section = Section::enter();
        let (live, label) = (Live::get()?, Label::Variable(file.id()?, self.label.clone()));
        Some(self.row.get_or_init(|| live.board.add(&label, COUNTERS)))
    }

    #[inline]
    fn count(&self, counter: usize, amount: impl FnOnce() -> u64) {
        self.row().map(|row| row.counters[counter].fetch_add(amount(), Relaxed));
    }

    /// Call once the work on the bytes is done, as far as the call does it.
    #[inline]
    pub fn add(&self, direction: Direction, path: Path, bytes: usize) {
        self.count(4 * direction as usize + path as usize, || bytes as u64);
        if path != Path::Host {
            self.count(MICROS, clock::lap);
        }
    }

    /// Moves bytes from `Cufile` to `Staged`, before or after they are added.
    pub fn demote(&self, direction: Direction, bytes: usize, why: Note) {
        self.count(DEMOTED + direction as usize, || bytes as u64);
        self.note(why);
    }

    /// Says that the `Staged` bytes go on to libnetcdf, and so are not accelerated.
    pub fn stage_for_libnetcdf(&self) {
        self.count(STAGES_FOR_LIBNETCDF, || 1);
    }

    pub fn note(&self, note: Note) {
        let Some(variable) = self.row() else { return };
        // A handler that closes the file reads them.
        let _section = Section::enter();
        let mut notes = lock(&self.notes);
        if notes.len() < MOST_NOTES && notes.iter().all(|(known, _)| *known != note) {
            let row =
                variable.board.add(&Label::Note(variable.id, note.wording(self.is_for_writer)), 0);
            notes.push((note, row));
        }
    }

    pub fn report(&self) -> VariableReport {
        let counters = values_of(self.row.get().map_or(&[], |row| row.counters));
        let mut report = VariableReport::new(self.label.clone(), &counters);
        for (note, _) in lock(&self.notes).iter() {
            report.add_note(note.wording(self.is_for_writer));
        }
        report
    }
}
