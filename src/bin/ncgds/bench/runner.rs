//! Runs the sides of a workload in turn, and checks their values and the path that ours took.

use std::hash::{DefaultHasher, Hasher};
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Once;

use anyhow::{Context, Result, ensure};
use indicatif::ProgressBar;
use ncgds::config::name;
use ncgds::error::warn;
use ncgds::gpu::SurveyedTransport;

use super::bare::{self, Kind};
use super::children::{ask, step, stock_command, time_command};
use super::clock::Timing;
use super::job::{Access, Codec, Job, Layout, Memory};
use super::model;
use super::results::{Machine, Measured, Outcome, Row, WithThreads};
use super::step::{Request, Stack};
use super::workloads::{Task, Workload};
use crate::closes::{self, closes};
use crate::locate;
use ncgds::report::Counts;

/// Starting a program is so quick that each round does it this many times.
const STARTS: usize = 20;
/// On a classic file, the shim leaves small calls to libnetcdf. How small depends on the file system,
/// but none has more bytes than this.
const SMALL_CLASSIC_CALL: usize = 256 << 10;

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Stock,
    Shim,
    /// As `Shim`, with this many threads.
    Threads(u16),
    /// As `Unreported`, with one thread.
    OneThread,
    /// Without the report, for which the shim would count and time every call.
    Unreported,
}

impl Side {
    fn name(self) -> &'static str {
        if self == Self::Stock { "stock" } else { "with the shim" }
    }
}

pub struct Runner<'a> {
    machine: &'a Machine,
    dir: &'a Path,
    repeats: usize,
    /// The further thread counts to time each job with.
    thread_counts: &'a [u16],
    progress: &'a ProgressBar,
    /// What stock last wrote for the reads.
    input: Option<Layout>,
}

impl<'a> Runner<'a> {
    pub fn new(
        machine: &'a Machine,
        dir: &'a Path,
        repeats: usize,
        thread_counts: &'a [u16],
        progress: &'a ProgressBar,
    ) -> Self {
        Self { machine, dir, repeats, thread_counts, progress, input: None }
    }

    pub fn measure(&mut self, workload: &Workload) -> Row {
        let outcome = match self.obstacle(workload) {
            Some(reason) => Outcome::Skipped { reason: reason.into() },
            None => match self.compare(&workload.task) {
                Ok(measured) => Outcome::Measured(Box::new(measured.with_ratio())),
                Err(error) => Outcome::Failed { reason: format!("{error:#}") },
            },
        };
        let Workload { name, title, field, .. } = workload;
        Row { name: name.clone(), title: title.clone(), field: field.clone(), outcome }
    }

    fn obstacle(&self, workload: &Workload) -> Option<&'static str> {
        let Stack { zstd, blosc, bzip2, .. } = self.machine.stack;
        match workload.task {
            _ if workload.needs_gpu() && self.machine.gpu.is_none() => {
                Some("it needs a GPU, and there is none")
            }
            Task::Job(job) => match job.layout.codec {
                Codec::Zstd(_) if !zstd => Some("this libnetcdf has no zstd filter"),
                Codec::BloscLz4 | Codec::BloscZstd if !blosc => {
                    Some("this libnetcdf has no blosc filter")
                }
                Codec::Bzip2 if !bzip2 => Some("this libnetcdf has no bzip2 filter"),
                _ => None,
            },
            _ => None,
        }
    }

    fn compare(&mut self, task: &Task) -> Result<Measured> {
        match task {
            Task::Job(job) => self.compare_job(job),
            Task::Longer(job, factor) => self.compare_longer(job, *factor),
            Task::Copy(file) => self.compare_copy(file),
            Task::Start => self.compare_start(),
        }
    }

    /// Calls `round` once for each repeat.
    fn rounds(&self, mut round: impl FnMut(&mut Measured) -> Result<()>) -> Result<Measured> {
        let mut measured = Measured::default();
        for _ in 0..self.repeats {
            round(&mut measured)?;
            self.progress.inc(1);
        }
        Ok(measured)
    }

    fn compare_job(&mut self, job: &Job) -> Result<Measured> {
        let (stock, ours, input) = (self.file("stock"), self.file("ours"), self.file("input"));
        if !job.writes && self.input.take().is_none_or(|layout| layout != job.layout) {
            self.time(Side::Stock, &Job::plain(job.layout, true), &input)?;
        }
        let (stock, ours) = if job.writes { (&stock, &ours) } else { (&input, &input) };
        if !job.writes {
            self.input = Some(job.layout);
        }
        let has_cufile = self.machine.gpu.as_ref().is_some_and(|gpu| {
            matches!(gpu.transport, SurveyedTransport::Dma | SurveyedTransport::Compatibility)
        });
        let bare = bare::kind(job).filter(|&kind| kind != Kind::Cufile || has_cufile);
        let has_workers = job.is_opted_in
            && job.memory != Memory::Device
            && !matches!(job.access, Access::Paced | Access::Model(_))
            && self.machine.threads > 1;
        // The report would be a good part of the cost of calls that move a single value.
        let is_small = !job.is_opted_in || job.layout.shape[1..] == [1; 3];
        let side = if is_small { Side::Unreported } else { Side::Shim };
        let mut measured = self.rounds(|measured| {
            measured.baseline.push(self.time(Side::Stock, job, stock)?.wall);
            if has_workers {
                measured.one_thread.push(self.time(Side::OneThread, job, ours)?.wall);
            }
            if bare.is_some() {
                let (netcdf, file) = (&self.machine.netcdf, self.file("bare"));
                measured.bare.push(ask(&mut step(netcdf, &file, &Request::TimeBare(*job))?)?);
                remove(&file)?;
            }
            let timing = self.time(side, job, ours)?;
            measured.shim.push(timing.wall);
            // In a read, and without a codec, the caller is one of the threads that share the work.
            if has_workers && job.writes && job.layout.codec != Codec::None {
                measured.caller_cpu.push(timing.caller);
                measured.all_cpu.push(timing.all);
                let file = self.file("bare");
                measured.file_write.push(bare::write_file(&file, ours.metadata()?.len())?);
                remove(&file)?;
            }
            Ok(())
        })?;
        if side == Side::Unreported {
            self.time(Side::Shim, job, ours)?;
        }
        measured.bare_kind = bare;
        measured.set_routes(job.bytes() as u64, self.check_job(job, ours)?);
        if job.writes {
            measured.set_sizes(take_size(stock)?, take_size(ours)?);
        }
        for &threads in self.thread_counts {
            let runs = self.time_with_threads(threads, job, ours);
            measured.by_threads.push(runs.with_context(|| format!("at --threads {threads}"))?);
        }
        if job.writes {
            remove_output(job, stock).and(remove_output(job, ours))?;
        }
        Ok(measured)
    }

    fn time_with_threads(&self, threads: u16, job: &Job, file: &Path) -> Result<WithThreads> {
        let mut runs = WithThreads { threads, ..WithThreads::default() };
        let cpus = std::thread::available_parallelism()?.get();
        if usize::from(threads) > cpus {
            runs.skipped = Some(format!("it needs {threads} CPUs, and we have {cpus}"));
            return Ok(runs);
        }
        for _ in 0..self.repeats {
            runs.shim.push(self.time(Side::Threads(threads), job, file)?.wall);
        }
        self.check_job(job, file).map(|_| runs)
    }

    fn compare_longer(&self, job: &Job, factor: usize) -> Result<Measured> {
        let (mut longer, file) = (*job, self.file("ours"));
        longer.layout.shape[0] *= factor;
        let mut measured = self.rounds(|measured| {
            measured.baseline.push(factor as f64 * self.time(Side::Shim, job, &file)?.wall);
            measured.shim.push(self.time(Side::Shim, &longer, &file)?.wall);
            Ok(())
        })?;
        measured.set_routes(longer.bytes() as u64, self.check_job(&longer, &file)?);
        remove(&file)?;
        Ok(measured)
    }

    /// After our side's run: the report must show our path, and stock must read what we wrote.
    fn check_job(&self, job: &Job, file: &Path) -> Result<Counts> {
        let closes = closes(&self.report())?;
        let timed = closes.get(usize::from(job.warm_up().is_some())..).unwrap_or_default();
        let (routes, bytes) = (closes::sum(timed, job.writes), job.bytes() as u64);
        let ours =
            if job.memory == Memory::Device { routes.cufile + routes.staged } else { routes.host };
        let expected = if job.is_opted_in { bytes } else { 0 };
        let each_call = job.bytes() / job.calls().len();
        let may_be_left = job.stays_classic() && each_call <= SMALL_CLASSIC_CALL;
        let counted = ours + if may_be_left { routes.stock } else { 0 };
        ensure!(counted == expected, "the shim carried {ours} bytes, not {expected}");
        ensure!(is_classic(file)? == job.stays_classic(), "the file has the wrong format");
        if job.writes {
            for file in model::earlier_files(job, file).iter().map(PathBuf::as_path).chain([file]) {
                self.time(Side::Stock, &Job::plain(job.layout_of_last_file(), false), file)
                    .context("reading back what the shim wrote")?;
            }
        }
        Ok(routes)
    }

    fn compare_copy(&self, source: &Path) -> Result<Measured> {
        let (stock, ours, source) = (self.file("stock"), self.file("ours"), source.canonicalize()?);
        let copy = |side: Side, target: &Path| {
            remove(target)?;
            let mut command = self.tool("nccopy")?;
            self.equip(command.args(["-4", "-d1", "-s"]).arg(&source).arg(target), side)?;
            time_command(command.env(name::VFD, "gds")).context(side.name())
        };
        let mut measured = self.rounds(|measured| {
            measured.baseline.push(copy(Side::Stock, &stock)?);
            measured.shim.push(copy(Side::Shim, &ours)?);
            Ok(())
        })?;
        let routes = closes::sum(&closes(&self.report())?, true);
        ensure!(routes.host > 0, "the shim carried none of the data");
        ensure!(self.digest(&stock)? == self.digest(&ours)?, "the two copies hold other values");
        measured.set_routes(routes.host + routes.stock, routes);
        measured.set_sizes(take_size(&stock)?, take_size(&ours)?);
        Ok(measured)
    }

    /// A hash of everything that stock's ncdump shows of `file`, at full precision.
    fn digest(&self, file: &Path) -> Result<u64> {
        let mut command = self.tool("ncdump")?;
        command.args(["-n", "copy", "-p", "9,17"]).arg(file).stdout(Stdio::piped());
        let (mut child, mut hasher) = (command.spawn()?, DefaultHasher::new());
        for line in BufReader::new(child.stdout.take().context("no pipe")?).split(b'\n') {
            hasher.write(&line?);
        }
        ensure!(child.wait()?.success(), "ncdump cannot read the copy");
        Ok(hasher.finish())
    }

    fn compare_start(&self) -> Result<Measured> {
        let program = locate::program("true".as_ref()).context("there is no `true` in PATH")?;
        let start = |side| time_command(self.equip(&mut stock_command(&program), side)?);
        self.rounds(|measured| {
            for _ in 0..STARTS {
                measured.baseline.push(start(Side::Stock)?);
                measured.shim.push(start(Side::Unreported)?);
            }
            Ok(())
        })
    }

    fn time(&self, side: Side, job: &Job, file: &Path) -> Result<Timing> {
        if job.writes {
            remove_output(job, file)?;
        }
        let request = Request::Time { job: *job, preloaded: side != Side::Stock };
        let mut step = step(&self.machine.netcdf, file, &request)?;
        step.envs(job.settings().filter(|_| side != Side::Stock));
        ask(self.equip(&mut step, side)?).context(side.name())
    }

    fn equip<'c>(&self, command: &'c mut Command, side: Side) -> Result<&'c mut Command> {
        if side != Side::Stock {
            remove(&self.report())?;
            crate::run::preload(command.env(name::REPORT, self.report()))?;
        }
        if side == Side::Unreported || side == Side::OneThread {
            command.env_remove(name::REPORT);
        }
        if side == Side::OneThread {
            command.env(name::THREADS, "1");
        }
        if let Side::Threads(threads) = side {
            command.env(name::THREADS, threads.to_string());
        }
        Ok(command)
    }

    /// The program `name` of the stack that is measured, or else the one in `PATH`.
    fn tool(&self, name: &str) -> Result<Command> {
        let prefixes = self.machine.netcdf.ancestors().skip(2).take(2);
        let mut beside = prefixes.map(|prefix| prefix.join("bin").join(name));
        let path = beside.find(|path| path.is_file()).or_else(|| {
            static SAID: Once = Once::new();
            let path = locate::program(name.as_ref())?;
            SAID.call_once(|| {
                warn(format_args!(
                    "warning: the libnetcdf that is measured has no {name}, so the copy rows time \
                     {} with its own; choose that library with --netcdf",
                    path.display()
                ));
            });
            Some(path)
        });
        let path = path.with_context(|| format!("there is no {name}; install netCDF's tools"))?;
        Ok(stock_command(&path))
    }

    fn file(&self, stem: &str) -> PathBuf {
        self.dir.join(stem).with_extension("nc")
    }

    fn report(&self) -> PathBuf {
        self.dir.join("report.jsonl")
    }
}

fn is_classic(file: &Path) -> Result<bool> {
    let mut magic = [0; 3];
    std::fs::File::open(file)?.read_exact(&mut magic)?;
    Ok(&magic == b"CDF")
}

fn remove(file: &Path) -> Result<()> {
    match std::fs::remove_file(file) {
        Err(error) if error.kind() != std::io::ErrorKind::NotFound => Err(error.into()),
        _ => Ok(()),
    }
}

fn remove_output(job: &Job, file: &Path) -> Result<()> {
    model::earlier_files(job, file).iter().try_for_each(|file| remove(file)).and(remove(file))
}

/// The size of a file that is no longer needed.
fn take_size(file: &Path) -> Result<u64> {
    let size = file.metadata()?.len();
    remove(file)?;
    Ok(size)
}
