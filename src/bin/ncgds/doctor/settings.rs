//! The settings in force, spelled as a user would set them.

use ncgds::config::cpus::Cpus;
use ncgds::config::{ReportTo, Settings, Source, Vfd, name};
use ncgds::gpu::{CufilePolicy, DeviceLimit};
use serde::Serialize;

#[derive(Serialize)]
pub struct Row {
    pub name: &'static str,
    /// `None` if it is unset.
    pub value: Option<String>,
    pub source: String,
}

pub fn rows(settings: &Settings) -> Vec<Row> {
    let from = &settings.sources;
    let row = |name, value: Option<&str>, source: &Source| Row {
        name,
        value: value.map(Into::into),
        source: source.to_string(),
    };
    let (vfd, config) = match &settings.vfd {
        Vfd::Unset => (None, None),
        Vfd::Off => (Some("off".into()), None),
        Vfd::Gds => (Some("gds".into()), None),
        Vfd::Other { name, config } => (Some(name.to_string_lossy()), config.as_ref()),
    };
    let cufile = match settings.cufile {
        CufilePolicy::Auto => "auto",
        CufilePolicy::Require => "require",
        CufilePolicy::Off => "off",
    };
    let report = settings.report.as_ref().map(|to| match to {
        ReportTo::Summary => "summary".into(),
        ReportTo::Stderr => "stderr".into(),
        ReportTo::File(path) => path.to_string_lossy(),
    });
    let device_memory = match settings.device_memory {
        DeviceLimit::Automatic => None,
        DeviceLimit::Soft(bytes) | DeviceLimit::Hard(bytes) => Some(size(bytes as u64)),
    };
    let purge_types = if settings.purge_types { "on" } else { "off" };
    let trusted: Vec<_> = settings.trusted_filters.iter().map(u32::to_string).collect();
    let trusted = (!trusted.is_empty()).then(|| trusted.join(","));

    let mut threads = row(name::THREADS, Some(&settings.threads.to_string()), &from.threads);
    if let (Source::Default, process @ Cpus { ranks: Some(ranks), .. }) =
        (&from.threads, Cpus::of_process())
    {
        let own = process.own(&settings.cpus);
        let job = process.job.unwrap_or(own);
        let (count, told_by) = (ranks.count, ranks.told_by);
        threads.source +=
            &format!(": {job} CPUs for {count} ranks by {told_by}, {own} open to this one");
    }

    let mut rows = vec![row(name::VFD, vfd.as_deref(), &from.vfd)];
    rows.extend(
        config.map(|text| row("HDF5.VFD.CONFIG", Some(&text.to_string_lossy()), &from.vfd_config)),
    );
    let background =
        Some(&settings.background).filter(|it| !it.is_empty()).map(ToString::to_string);
    let compress = Some(&settings.compress).filter(|it| !it.is_empty()).map(ToString::to_string);
    rows.extend([
        row(name::BACKGROUND, background.as_deref(), &from.background),
        row(name::COMPRESS, compress.as_deref(), &from.compress),
        threads,
        row(name::CPUS, Some(&settings.cpus.to_string()), &from.cpus),
        row(name::MEMORY, Some(&size(settings.memory as u64)), &from.memory),
        row(name::DEVICE_MEMORY, device_memory.as_deref(), &from.device_memory),
        row(name::CUFILE, Some(cufile), &from.cufile),
        row(name::REPORT, report.as_deref(), &from.report),
        row(name::PURGE_TYPES, Some(purge_types), &from.purge_types),
        row(name::TRUSTED_FILTERS, trusted.as_deref(), &from.trusted_filters),
    ]);
    rows
}

/// In the largest unit that keeps it exact.
pub fn size(bytes: u64) -> String {
    let units = [(30, "G"), (20, "M"), (10, "K")];
    let exact = units.into_iter().find(|(shift, _)| bytes.trailing_zeros() >= *shift);
    exact.map_or(bytes.to_string(), |(shift, unit)| format!("{}{unit}", bytes >> shift))
}
