//! The summary's advice: what would help, how much time it could save, and what is worth showing.

use super::file::{Counts, MICROS, VariableReport};
use super::readings::{Meter, Readings};
use super::totals::{Remedy, Totals, ratio};
use crate::config::name;
use crate::note::{Helps, Note};

const SHOWN_OF_EACH_KIND: usize = 3;
/// Less than this is not worth a change of format, or of chunks.
const LEAST_BYTES: u64 = 1 << 20;
const LEAST_REPEATED_OPENS: u64 = 8;

fn share(part: u64, whole: u64) -> f64 {
    ratio(part, whole).map_or(0.0, |share| share.min(1.0))
}

/// The remedies in a variable's notes, each with the time of the calls that it would speed up.
pub fn of_variable(variable: &VariableReport) -> impl Iterator<Item = Remedy> {
    let Counts { cufile, staged, host, stock } = variable.moved();
    let remedies = variable.wordings.iter().filter(|_| !variable.is_beyond_help);
    remedies.filter_map(move |wording| {
        let (bytes, timed_bytes) = match wording.helps? {
            Helps::SlowerPaths => (staged + stock, staged + stock),
            Helps::Staged => (staged, staged),
            Helps::Cufile => (cufile, cufile),
            Helps::Pipeline => (host + staged, staged),
            Helps::Size => (variable.written.total(), 0),
        };
        let seconds =
            variable.counters[MICROS] as f64 / 1e6 * share(timed_bytes, cufile + staged + stock);
        let saves_space = wording.helps == Some(Helps::Size);
        (bytes > 0).then(|| Remedy { note: wording.text.clone(), bytes, seconds, saves_space })
    })
}

/// Why a variable's bytes were left to libnetcdf, if nothing can be done about that.
pub fn lack_of_remedy(variable: &VariableReport) -> Option<Remedy> {
    let bytes = Some(variable.moved().stock).filter(|&bytes| bytes > 0)?;
    let note = match variable.is_beyond_help {
        true => "strings and vlens are always left to libnetcdf",
        false if of_variable(variable).any(|it| !it.saves_space) => return None,
        false => variable.notes.last()?,
    };
    Some(Remedy::new(note, bytes, 0.0))
}

/// Whether compression has held the program up so long that more CPUs would matter.
pub fn has_waited_for_compression(readings: &Readings) -> bool {
    let least = (readings.seconds_in_calls() / 5.0).max(0.02);
    readings.get(Meter::CompressedPlain) > 0
        && readings.seconds(&[Meter::WaitingForCompression]) > least
}

/// Completes the remedies of the variables, which `totals` has, with those of the whole process.
pub fn complete(totals: &Totals, readings: &Readings) -> Vec<Remedy> {
    let (get, moved, written) = (|it| readings.get(it), totals.moved_bytes(), totals.written_bytes);
    let waits = totals.compression_wait_seconds + totals.disk_wait_seconds;
    let closing = readings.seconds(&[Meter::Closing]);
    let (saving, on_values) = (waits + closing, waits + totals.value_seconds);
    let mut remedies = totals.remedies.clone();
    // Much of the work on a variable is done at a sync or close, for the whole file.
    for remedy in remedies.iter_mut().filter(|it| !it.saves_space) {
        remedy.seconds += saving * share(remedy.bytes, moved);
    }
    let cpus =
        Some(get(Meter::JobCpus)).filter(|&it| it > 1 && has_waited_for_compression(readings));
    if cpus.is_some() {
        remedies.retain(|it| it.note != Note::WorkersShareCore.text(true));
    }
    let has_only_missed = |candidates, matches| get(candidates) > 0 && get(matches) == 0;
    if has_only_missed(Meter::CompressCandidates, Meter::CompressMatches) {
        remedies.retain(|it| it.note != Note::Uncompressed.text(true));
        let note = "NCGDS_COMPRESS names no accelerated file that was created; check its patterns";
        remedies.push(Remedy { saves_space: true, ..Remedy::new(note, written, 0.0) });
    }
    let mut add = |note: &str, bytes, time| remedies.push(Remedy::new(note, bytes, time));
    if has_only_missed(Meter::BackgroundCandidates, Meter::BackgroundMatches) {
        let note =
            "NCGDS_BACKGROUND names no accelerated file that was written; check its patterns";
        add(note, written, saving);
    }
    // A chunk whose values are all put again has to be stored again.
    let compressed = totals.compressed.plain_bytes;
    let needless =
        get(Meter::StoredAgain).min(compressed.saturating_sub(get(Meter::PutToCompress)));
    if needless >= LEAST_BYTES.max(compressed / 5) {
        let note = "the same chunks were compressed and stored again and again; use chunks that \
                    one put fills, such as one level of one record";
        add(note, needless, on_values * share(needless, compressed));
    }
    let repeats = get(Meter::RepeatedOpens);
    let reopening =
        readings.seconds(&[Meter::RepeatedOpening]) + closing * share(repeats, totals.files);
    if repeats >= LEAST_REPEATED_OPENS && reopening > totals.netcdf_seconds / 20.0 {
        let note = "the same files were opened again and again; keep them open, in xarray by \
                    raising file_cache_maxsize";
        add(note, 0, reopening);
    }
    if let (budget @ 1.., bytes) = (get(Meter::BudgetForChunks), get(Meter::Reloaded)) {
        let note = format!("chunks were evicted and then needed again; set NCGDS_MEMORY={budget}M");
        add(&note, bytes, on_values * share(bytes, bytes + moved));
    }
    // The queues have a quarter of the host's budget. On a GPU, a quarter is kept for scratch.
    for (frame, setting, halves) in
        [(Meter::HostFrame, name::MEMORY, 8), (Meter::DeviceFrame, name::DEVICE_MEMORY, 3)]
    {
        if let budget @ 1.. = (get(frame) * halves / 2).next_multiple_of(16 << 20) >> 20 {
            let cause = "puts waited because a frame did not fit in memory";
            add(&format!("{cause}; set {setting}={budget}M"), written, waits);
        }
    }
    if let Some(cpus) = cpus {
        let note = format!(
            "calls waited for compression, and the job has {cpus} CPUs on this node; \
             if the others are idle meanwhile, set NCGDS_CPUS=job"
        );
        let others = share(cpus.saturating_sub(totals.threads).max(1), cpus);
        add(&note, compressed, totals.compression_wait_seconds * others);
    }
    remedies.iter_mut().for_each(|it| it.seconds = it.seconds.min(totals.netcdf_seconds));
    remedies
}

/// Keeps the few that save most time, then those that save space, and the main cause without one.
pub fn keep_best(Totals { remedies, other_remedies, no_remedy, causes, .. }: &mut Totals) {
    *no_remedy = causes.drain(..).max_by_key(|it| it.bytes);
    remedies.sort_by(|a, b| b.seconds.total_cmp(&a.seconds).then(b.bytes.cmp(&a.bytes)));
    remedies.sort_by_key(|it| it.saves_space);
    let mut counts = [0; 2];
    other_remedies.extend(remedies.extract_if(.., |it| {
        counts[usize::from(it.saves_space)] += 1;
        counts[usize::from(it.saves_space)] > SHOWN_OF_EACH_KIND
            || (it.bytes < LEAST_BYTES && it.note == Note::Uncompressed.text(true))
    }));
}
