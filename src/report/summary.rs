//! The totals as a few lines for people.

use super::totals::{Compression, Remedy, Totals};
use crate::error::printable;

pub fn summary(of: &str, processes: usize, totals: &Totals) -> String {
    let Totals { files, accelerated_files, netcdf_seconds, elapsed_seconds, .. } = totals;
    let Totals { open_close_seconds: opens, definition_seconds: definitions, .. } = totals;
    let Totals { value_seconds: values, evictions, .. } = totals;
    let Totals { compression_wait_seconds: encoding, disk_wait_seconds: disk, .. } = totals;
    let (bytes, compression, threads) = (bytes(totals), compression(totals), threads(totals));
    let (peak, budget) = (size(totals.peak_memory), size(totals.memory_budget));
    let mut text = format!("ncgds: summary of {}\n", printable(of.as_bytes()));
    text.extend(
        (processes > 1).then(|| format!("  processes    {processes}, with times added up\n")),
    );
    text += &format!(
        "  files        {files} opened, {accelerated_files} accelerated
  bytes        {bytes}
  time         {netcdf_seconds:.3} s inside netCDF calls, of {elapsed_seconds:.3} s
  spent on     opens and closes {opens:.3} s, definitions {definitions:.3} s, moving values {values:.3} s
  waiting for  compression {encoding:.3} s, the disk {disk:.3} s
  compression  {compression}
  threads      {threads}
  peak memory  {peak} in caches and queues, with a budget of {budget}
  evictions    {evictions}\n"
    );
    text.extend(totals.remedies.iter().map(|it| format!("  remedy       {}\n", advice(it))));
    text.extend(totals.no_remedy.iter().map(|it| format!("  no remedy    {}\n", advice(it))));
    text
}

fn advice(Remedy { note, bytes, seconds, .. }: &Remedy) -> String {
    let note = printable(note.as_bytes());
    match *seconds > 0.0 {
        true => format!("could save {:.3} s: {note}", seconds.max(0.001)),
        false => format!("for {}: {note}", size(*bytes)),
    }
}

fn bytes(totals: &Totals) -> String {
    if totals.moved_bytes() == 0 {
        return "none were written or read".into();
    }
    let share = percent(totals.accelerated_bytes, totals.moved_bytes());
    let (written, read) = (size(totals.written_bytes), size(totals.read_bytes));
    format!("{share} accelerated, of {written} written and {read} read")
}

fn compression(totals: &Totals) -> String {
    let of = |it: &Compression, direction| {
        it.ratio
            .map(|ratio| format!("{ratio:.2} to 1 {direction} ({} stored)", size(it.stored_bytes)))
    };
    let both = [of(&totals.compressed, "written"), of(&totals.decompressed, "read")];
    let ratios: Vec<_> = both.into_iter().flatten().collect();
    if ratios.is_empty() { "none by ncgds".into() } else { ratios.join(", ") }
}

fn threads(totals: &Totals) -> String {
    match (totals.accelerated_files, totals.peak_workers) {
        (0, 0) => "none started".into(),
        (_, 0) => format!("{} allowed, none started", totals.threads),
        (_, started) => format!("{} allowed, {started} started", totals.threads),
    }
}

/// Only none is 0%, and only all is 100%.
fn percent(part: u64, whole: u64) -> String {
    match part {
        0 => "0%".into(),
        _ if part == whole => "100%".into(),
        _ => format!("{:.1}%", (100.0 * part as f64 / whole as f64).clamp(0.1, 99.9)),
    }
}

fn size(bytes: u64) -> String {
    let units = [(40, "TiB"), (30, "GiB"), (20, "MiB"), (10, "KiB")];
    match units.into_iter().find(|(shift, _)| bytes >> shift > 0) {
        Some((shift, unit)) => format!("{:.1} {unit}", bytes as f64 / (1u64 << shift) as f64),
        None => format!("{bytes} B"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_never_hides_a_byte() {
        let shares = [0, 1, 500_000, 999_999, 1_000_000].map(|part| percent(part, 1_000_000));
        assert_eq!(shares, ["0%", "0.1%", "50.0%", "99.9%", "100%"]);
    }

    #[test]
    fn sizes_have_the_largest_unit_that_fits() {
        assert_eq!([0, 1023, 1536, 3 << 30].map(size), ["0 B", "1023 B", "1.5 KiB", "3.0 GiB"]);
    }
}
