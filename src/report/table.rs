//! A file's report as a table for people.

use super::file::{Counts, FileReport, VariableReport};
use crate::error::printable;
use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fmt::Write as _;

/// A file with more variables than this shows only its largest, and the sum of the others.
const MOST_VARIABLES: usize = 10;
const LARGEST: usize = 6;

type Column = (&'static str, fn(&Counts) -> u64);
const GPU_COLUMNS: [Column; 2] = [("cufile", |it| it.cufile), ("staged", |it| it.staged)];
const HOST_COLUMNS: [Column; 2] = [("host", |it| it.host), ("stock", |it| it.stock)];

/// `notes` are those that earlier tables have spelled out, numbered from 1. This one adds its own.
pub fn table(file: &FileReport, notes: &mut Vec<String>) -> String {
    let rank = file.rank.map(|rank| format!(", rank {rank}")).unwrap_or_default();
    let mut table =
        format!("ncgds: {} (driver {}{rank})\n", shown(&file.path), shown(&file.driver));
    let told = notes.len();
    let entries = entries(&file.variables);
    if !entries.is_empty() {
        table += &rows(&entries, notes);
    }
    for (note, number) in notes.iter().zip(1..).skip(told) {
        let _ = writeln!(table, "  note {number}: {}", shown(note));
    }
    table
}

fn shown(text: &str) -> String {
    printable(text.as_bytes())
}

fn entries(variables: &[VariableReport]) -> Vec<VariableReport> {
    let mut entries: Vec<_> = variables.iter().filter(|it| it.moved().total() > 0).collect();
    let mut others = None;
    if entries.len() > MOST_VARIABLES {
        entries.sort_by_key(|variable| Reverse(variable.moved().total()));
        let label = (format!("{} others", entries.len() - LARGEST), false);
        let sum = others.insert(VariableReport::new(label, &[]));
        for variable in entries.drain(LARGEST..) {
            (sum.written, sum.read) = (sum.written + variable.written, sum.read + variable.read);
            sum.notes.extend_from_slice(&variable.notes);
        }
    }
    entries.into_iter().cloned().chain(others).collect()
}

fn number_of(note: &str, notes: &mut Vec<String>) -> usize {
    1 + notes.iter().position(|known| known == note).unwrap_or_else(|| {
        notes.push(note.into());
        notes.len() - 1
    })
}

fn rows(entries: &[VariableReport], known_notes: &mut Vec<String>) -> String {
    let is_used = |(_, count): &Column| entries.iter().any(|it| count(&it.moved()) > 0);
    let columns: Vec<_> = GPU_COLUMNS.into_iter().filter(is_used).chain(HOST_COLUMNS).collect();
    let width = entries.iter().map(|it| shown(&it.name).chars().count()).fold(8, usize::max);
    let heads: String = columns.iter().map(|(head, _)| format!(" {head:>13}")).collect();
    let mut rows = format!("  {:width$} {:>7}{heads}\n", "variable", "bytes");
    for VariableReport { name, written, read, notes, .. } in entries {
        let numbers: BTreeSet<_> = notes.iter().map(|note| number_of(note, known_notes)).collect();
        let numbers: Vec<_> = numbers.iter().map(usize::to_string).collect();
        let notes = match &numbers[..] {
            [] => String::new(),
            [one] => format!("  note {one}"),
            several => format!("  notes {}", several.join(", ")),
        };
        for (label, counts) in [("written", written), ("read", read)] {
            if counts.total() > 0 {
                let cells = columns.iter().map(|(_, count)| format!(" {:>13}", count(counts)));
                let cells: String = cells.collect();
                let _ = writeln!(rows, "  {:width$} {label:>7}{cells}{notes}", shown(name));
            }
        }
    }
    rows
}
