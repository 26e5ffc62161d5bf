//! The totals as a few lines for people.

use super::children::Children;
use super::remedies::{self, Remedy};
use super::totals::{Compression, Totals};
use super::{identity, no_files};
use crate::error::printable;

pub fn of_process(totals: &Totals) -> String {
    let unseen = no_files::has_h5py()
        .then(|| row("not counted", "any files of h5py or h5netcdf, which bypass ncgds"));
    format!(
        "ncgds: summary of {}\n{}{}",
        identity::label(),
        lines(totals),
        unseen.unwrap_or_default()
    )
}

pub fn of_children(Children { count, left_out, totals }: &Children) -> String {
    let whose =
        if *count == 1 { "1 forked child".into() } else { format!("{count} forked children") };
    let rest =
        if *left_out > 0 { format!(", not counting {left_out} more") } else { String::new() };
    format!("ncgds: summary of {whose} of {}{rest}\n{}", identity::label(), lines(totals))
}

fn lines(totals: &Totals) -> String {
    let Totals { files, accelerated_files, netcdf_seconds, elapsed_seconds, .. } = totals;
    let mut rows = vec![
        ("files", format!("{files} opened, {accelerated_files} accelerated")),
        ("bytes", bytes(totals)),
        ("time", format!("{netcdf_seconds:.3} s inside netCDF calls, of {elapsed_seconds:.3} s")),
        ("compression", compression(totals)),
        ("threads", threads(totals)),
        ("peak memory", memory(totals)),
        ("evictions", totals.evictions.to_string()),
    ];
    let told = |it: &Remedy| format!("for {}: {}", size(it.bytes), printable(it.note.as_bytes()));
    rows.extend(
        remedies::worth_showing(&totals.remedies).iter().map(|remedy| ("remedy", told(remedy))),
    );
    rows.extend(totals.no_remedy.iter().map(|cause| ("no remedy", told(cause))));
    rows.iter().map(|(label, text)| row(label, text)).collect()
}

fn row(label: &str, text: &str) -> String {
    format!("  {label:12} {text}\n")
}

fn bytes(totals: &Totals) -> String {
    let (written, read) = (totals.written_bytes, totals.read_bytes);
    if written + read == 0 {
        return "none were written or read".into();
    }
    let share = percent(totals.accelerated_bytes, written + read);
    format!("{share} accelerated, of {} written and {} read", size(written), size(read))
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

fn memory(totals: &Totals) -> String {
    let (peak, budget) = (size(totals.peak_memory as u64), size(totals.memory_budget as u64));
    format!("{peak} in caches and queues, with a budget of {budget}")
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
