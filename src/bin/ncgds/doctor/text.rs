//! The findings, for a terminal.

use ncgds::error::printable;
use ncgds::gpu::{PathCounts, SurveyedTransfer, SurveyedTransport};

use super::findings::Findings;
use super::settings::size;
use super::step::Libraries;
use ncgds::report::Counts;

#[derive(Default)]
struct Page(Vec<String>);

impl Page {
    fn line(&mut self, text: &str) {
        self.0.push(printable(text.as_bytes()));
    }

    fn heading(&mut self, text: &str) {
        self.line("");
        self.line(text);
    }

    fn row(&mut self, label: &str, value: &str) {
        self.line(&format!("  {label:<21} {value}"));
    }
}

pub fn render(found: &Findings) -> String {
    let mut page = Page::default();
    page.line("Libraries");
    let library = found.library.as_deref().unwrap_or("library not found");
    page.row("ncgds", &format!("{:<8} {library}", found.version));
    libraries(&mut page, found.libraries.as_ref(), found.found_by.as_deref());
    if let Some(note) = &found.python_note {
        page.row("Python", note);
    }
    if let Some(second) = &found.also_checked {
        page.heading("Also checked, because Python and compiled programs load different libraries");
        libraries(&mut page, second.libraries.as_ref(), Some(&second.found_by));
        let verified = second.round_trip.is_some();
        page.row("round trip", if verified { "verified" } else { "not verified; see below" });
    }
    gpus(&mut page, found);

    page.heading("Settings");
    for row in &found.settings {
        page.row(
            row.name,
            &format!("{:<8} ({})", row.value.as_deref().unwrap_or("unset"), row.source),
        );
    }
    if found.settings.is_empty() {
        page.line("  one cannot be understood");
    }

    if let Some(trip) = &found.round_trip {
        page.heading(&format!(
            "Round trip from {} memory: verified by stock libnetcdf",
            trip.memory
        ));
        for variable in &trip.variables {
            let (written, read) = (routes(&variable.written), routes(&variable.read));
            page.row(&variable.name, &format!("written: {written}; read: {read}"));
            variable.notes.iter().for_each(|note| page.row("", note));
        }
    }

    page.line("");
    found.warnings.iter().for_each(|warning| page.line(&format!("warning: {warning}")));
    found.problems.iter().for_each(|problem| page.line(&format!("problem: {problem}")));
    page.line(match (found.problems.is_empty(), found.dma) {
        (false, _) => "ncgds does not work here yet.",
        (true, true) => "ncgds works here, and GPUDirect Storage is on.",
        (true, false) => "ncgds works here, without GPUDirect Storage.",
    });
    page.0.join("\n")
}

fn libraries(page: &mut Page, stack: Option<&Libraries>, found_by: Option<&str>) {
    match stack {
        Some(stack) => {
            page.row("netCDF", &format!("{:<8} {}", stack.netcdf_version, stack.netcdf_path));
            page.row("HDF5", &format!("{:<8} {}", stack.hdf5_version, stack.hdf5_path));
        }
        None => page.row("netCDF", "none that works"),
    }
    if let Some(how) = found_by {
        page.row("found by", how);
    }
}

fn gpus(page: &mut Page, found: &Findings) {
    let survey = &found.gpu;
    page.heading("GPU");
    let Some(driver) = &survey.driver_version else {
        return page
            .row("CUDA driver", "none, so host memory only; for a GPU job, run this on its node");
    };
    page.row("CUDA driver", driver);
    for (index, gpu) in survey.gpus.iter().enumerate() {
        let (major, minor) = gpu.compute_capability;
        page.row(
            &format!("GPU {index}"),
            &format!("{}, compute capability {major}.{minor}", gpu.name),
        );
    }
    page.row("cuFile", survey.cufile_version.as_deref().unwrap_or("none"));
    page.row("file system", &format!("{}: {}", found.directory, transport(survey.transport)));
    if matches!(survey.transport, SurveyedTransport::Dma | SurveyedTransport::Compatibility) {
        page.row("  writing", &transfer(&survey.write));
        page.row("  reading", &transfer(&survey.read));
    }
}

fn transport(transport: SurveyedTransport) -> &'static str {
    match transport {
        SurveyedTransport::Dma => "DMA",
        SurveyedTransport::Compatibility => "cuFile's compatibility mode, no DMA",
        SurveyedTransport::Staged => "staged through host memory, no DMA",
        SurveyedTransport::None => "not reached",
    }
}

fn transfer(transfer: &SurveyedTransfer) -> String {
    let evidence = match transfer.counted {
        Some(PathCounts { nvfs, p2p, posix }) => {
            format!("counted by cuFile: {nvfs} nvidia-fs, {p2p} P2PDMA, {posix} POSIX")
        }
        None => "inferred from cuFile's settings".into(),
    };
    format!("{} ({evidence})", transport(transfer.transport))
}

fn routes(bytes: &Counts) -> String {
    let Counts { cufile, staged, host, stock } = *bytes;
    let all = [("cufile", cufile), ("staged", staged), ("host", host), ("stock", stock)];
    let used = all.iter().filter(|(_, n)| *n > 0).map(|(route, n)| format!("{} {route}", size(*n)));
    used.collect::<Vec<_>>().join(", ")
}
