//! A file's report as a table for people.

use super::file::{Counts, FileReport, VariableReport};
use crate::error::printable;
use std::cmp::Reverse;
use std::fmt::Write as _;

/// A file with more variables than this shows only its largest, and the sum of the others.
const MOST_VARIABLES: usize = 10;
const LARGEST: usize = 6;

type Column = (&'static str, fn(&Counts) -> u64);
const GPU_COLUMNS: [Column; 2] = [("cufile", |it| it.cufile), ("staged", |it| it.staged)];
const HOST_COLUMNS: [Column; 2] = [("host", |it| it.host), ("stock", |it| it.stock)];

/// One variable, or the sum of several.
struct Entry {
    name: String,
    written: Counts,
    read: Counts,
    /// The numbers of its notes.
    notes: Vec<usize>,
}

/// `notes` are those that earlier tables have spelled out, numbered from 1. This one adds its own.
pub fn table(file: &FileReport, notes: &mut Vec<String>) -> String {
    let rank = file.rank.map(|rank| format!(", rank {rank}")).unwrap_or_default();
    let mut table =
        format!("ncgds: {} (driver {}{rank})\n", shown(&file.path), shown(&file.driver));
    let told = notes.len();
    let entries = entries(&file.variables, notes);
    if !entries.is_empty() {
        table += &rows(&entries);
    }
    for (note, number) in notes.iter().zip(1..).skip(told) {
        let _ = writeln!(table, "  note {number}: {}", shown(note));
    }
    table
}

fn shown(text: &str) -> String {
    printable(text.as_bytes())
}

fn entries(variables: &[VariableReport], notes: &mut Vec<String>) -> Vec<Entry> {
    let mut named: Vec<_> = variables.iter().filter(|it| it.moved().total() > 0).collect();
    let mut others = Vec::new();
    if named.len() > MOST_VARIABLES {
        named.sort_by_key(|variable| Reverse(variable.moved().total()));
        others = named.split_off(LARGEST);
    }
    let mut entries: Vec<_> = named.iter().map(|&it| sum(shown(&it.name), &[it], notes)).collect();
    if !others.is_empty() {
        entries.push(sum(format!("{} others", others.len()), &others, notes));
    }
    entries
}

fn sum(name: String, variables: &[&VariableReport], notes: &mut Vec<String>) -> Entry {
    let (mut written, mut read, mut numbers) = (Counts::default(), Counts::default(), Vec::new());
    for variable in variables {
        (written, read) = (written + variable.written, read + variable.read);
        numbers.extend(variable.notes.iter().map(|note| number_of(note, notes)));
    }
    numbers.sort_unstable();
    numbers.dedup();
    Entry { name, written, read, notes: numbers }
}

fn number_of(note: &str, notes: &mut Vec<String>) -> usize {
    1 + notes.iter().position(|known| known == note).unwrap_or_else(|| {
        notes.push(note.into());
        notes.len() - 1
    })
}

fn rows(entries: &[Entry]) -> String {
    let is_used = |(_, count): &Column| entries.iter().any(|it| count(&(it.written + it.read)) > 0);
    let columns: Vec<_> = GPU_COLUMNS.into_iter().filter(is_used).chain(HOST_COLUMNS).collect();
    let width = entries.iter().map(|entry| entry.name.chars().count()).fold(8, usize::max);
    let heads: String = columns.iter().map(|(head, _)| format!(" {head:>13}")).collect();
    let mut rows = format!("  {:width$} {:>7}{heads}\n", "variable", "bytes");
    for Entry { name, written, read, notes } in entries {
        let numbers: Vec<_> = notes.iter().map(usize::to_string).collect();
        let notes = match &numbers[..] {
            [] => String::new(),
            [one] => format!("  note {one}"),
            several => format!("  notes {}", several.join(", ")),
        };
        for (label, counts) in [("written", written), ("read", read)] {
            if counts.total() > 0 {
                let cells = columns.iter().map(|(_, count)| format!(" {:>13}", count(counts)));
                let cells: String = cells.collect();
                let _ = writeln!(rows, "  {name:width$} {label:>7}{cells}{notes}");
            }
        }
    }
    rows
}
