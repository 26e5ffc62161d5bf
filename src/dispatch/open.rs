//! Creating and opening: which route a file takes.

use super::select::{Earlier, Reached, Selection};
use super::session::parallel::Parallel;
use super::session::reuse::Request;
use super::session::{self, Driver, File, Route, Session};
use super::{background, compress, deferral, events, exclusion, kept, lifecycle, unloading};
use crate::config::{self, Settings, Source, Vfd};
use crate::disk::FileId;
use crate::error::{Error, ErrorKind, Result};
use crate::gpu;
use crate::native::mpi::Ranks;
use crate::native::netcdf::{Format, mode};
use crate::native::{self, Hdf5File, Stack, hooks};
use crate::note::Note;
use crate::pipeline::{self, ranks::SharedFile};
use crate::report::{self, Meter, clock, meters};
use crate::stderr;
use crate::store::classic;
use crate::store::hdf5::format::{SIGNATURE, Superblock};
use crate::sys::library_lock::LibraryLock;
use crate::sys::scoped::Meanwhile;
use crate::sys::signals::{self, outside_section};
use crate::sys::{closing_mark, memory, workers};
use std::ffi::{CStr, OsStr, c_int};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

#[derive(Clone, Copy)]
pub struct Opening<'a> {
    pub stack: &'static Stack,
    pub path: Option<&'a CStr>,
    pub mode: c_int,
    pub create: bool,
    /// The file is an image in memory, whatever the mode says.
    pub in_memory: bool,
    /// If all the ranks of a communicator make the call.
    pub ranks: Option<Ranks>,
    /// Makes the same call in libnetcdf with another mode, and gives the ncid.
    pub real: &'a dyn Fn(c_int) -> Result<c_int>,
    /// Gives the caller an ncid, in place of that call.
    pub hand_out: &'a dyn Fn(c_int),
}

pub fn open(opening: &Opening) -> Result<()> {
    let was_in_section = signals::in_section();
    let mut lock = exclusion::lock_for(opening.stack);
    background::finish_path(&mut lock, opening.path());
    // Another rank of this job may have had its turn with the file.
    if !lock.is_nested() && config::is_in_background(opening.path()) {
        lock.released(|| closing_mark::wait_for_other_processes(opening.path()));
    }
    // A rank that failed by itself would leave the others waiting.
    if opening.create && opening.ranks.is_none() && !lock.is_nested() {
        background::take_error_of_closed_file(&lock)?;
    }
    let session = session::get(&lock);
    // libnetcdf hands some opens on to others that we export, as nc_create does to nc__create.
    let path = opening.path.map(|path| path.as_ptr() as usize);
    if (path.is_some() && session.opening.get() == path) || session.files.try_borrow_mut().is_err()
    {
        return opening.call(opening.mode, was_in_section).map(drop);
    }
    let _under_way = Meanwhile::set(&session.opening, path);
    native::unloading::listen(unloading::before_unload);
    stderr::remember();
    let settings = opening.agree_with_other_ranks(Settings::load())?;
    let is_counted = report::start(settings.report.as_ref());
    // The call that starts the clock has come in without it.
    clock::timed(Meter::Opening, || open_and_route(&lock, opening, settings, is_counted))
}

fn open_and_route(
    lock: &LibraryLock,
    opening: &Opening,
    settings: Settings,
    is_counted: bool,
) -> Result<()> {
    let session = session::get(lock);
    if session::has_pipeline() {
        pipeline::forget_closed(lock);
    }
    let (Opening { stack, create, .. }, parallel) = (*opening, opening.ranks.is_some());
    let path = opening.path();
    let netcdf = &stack.netcdf;
    let (flagged, is_users) = opening.classify(path)?;
    let mut mode = opening.mode;
    if flagged {
        if create && mode & (mode::OFFSET_64BIT | mode::DATA_64BIT) != 0 {
            return Err(Error::new(ErrorKind::Invalid));
        }
        mode = mode & !mode::HDF5GDS | if create { mode::NETCDF4 } else { 0 };
    }
    if opts_in(&settings, flagged) {
        exclusion::enable();
        exclusion::prepare_thread(lock, stack);
        netcdf.prepare_for_threads();
        lifecycle::watch_fork();
    }
    let on_disk = !opening.in_memory && mode & (mode::DISKLESS | mode::INMEMORY | mode::MMAP) == 0;
    let writable = create || mode & mode::WRITE != 0;
    let is_image = !(on_disk || writable || parallel) && mode & mode::MMAP == 0;
    let wanted = match &settings.vfd {
        Vfd::Off => Driver::Stock,
        _ if is_users || !(on_disk || is_image) => Driver::Stock,
        _ if flagged => Driver::Gds,
        Vfd::Gds => Driver::Gds,
        Vfd::Other { name, config } if on_disk && !parallel => {
            Driver::Other { name: name.clone(), config: config.clone() }
        }
        _ => Driver::Stock,
    };
    let wants_gds = wanted == Driver::Gds;
    let may_compress = wants_gds && writable && !settings.compress.is_empty() && !opening.is_url();
    let codec = may_compress.then(|| settings.compress.codec_for(path)).flatten();
    let for_codec = codec
        .filter(|_| create && !parallel)
        .map(|codec| compress::choose_for_create(stack, path, mode, codec));
    let new_compressed = for_codec.transpose()?.flatten();
    mode = new_compressed.map_or(mode, |new| new.mode);
    let may_share = on_disk && !is_users && !parallel;
    let earlier = may_share.then(|| earlier_open(session, stack, path)).flatten();
    session.files.borrow_mut().has_opened_twice |= earlier.is_some();
    let kept_earlier = earlier.as_ref().is_some_and(|earlier| earlier.driver != wanted);
    let driver = earlier.as_ref().map_or(wanted, |earlier| earlier.driver.clone());
    let ours_already = earlier.as_ref().and_then(|earlier| Some(earlier.gds.as_ref()?.0.id));
    let _reopening = Meanwhile::set(&session.reopening, ours_already);

    // What another open has yet to write must not reach the new file.
    if create
        && mode & mode::NOCLOBBER == 0
        && session.files.borrow_mut().all().any(|file| file.writable && file.classic().is_some())
    {
        share_classic_file(session, file_id(path), true);
    }
    let may_be_kept = may_share && wants_gds && !writable;
    let request = opening.path.filter(|_| may_be_kept).and_then(|it| Request::new(stack, it, mode));
    let reopened = request.as_ref().filter(|_| earlier.is_none());
    let reopened = reopened.and_then(|request| kept::reopen(lock, request, settings.cufile));
    let (ncid, reached) = match (reopened, &driver) {
        (Some((ncid, disk, in_hdf5)), _) => {
            (opening.hand_out)(ncid);
            (ncid, Reached::Gds(disk, in_hdf5))
        }
        (None, Driver::Stock) => (opening.call(mode, false)?, Reached::Nothing),
        _ => {
            let settings = &settings;
            let selection = Selection {
                driver: &driver,
                settings,
                earlier,
                create,
                writable,
                parallel,
                is_image,
            };
            opening.with_driver(mode, &selection, flagged)?
        }
    };
    let format = if is_users { Format::User } else { netcdf.format(ncid) };
    let may_be_classic_route =
        format == Format::Classic && wants_gds && on_disk && mode & mode::SHARE == 0;
    let classic =
        may_be_classic_route.then(|| classic::take_over(stack, ncid, settings.cufile)).flatten();
    let needs_id =
        on_disk && (format.is_hdf5() || (format == Format::Classic && exclusion::is_enabled()));
    let id =
        classic.as_ref().map(|file| file.disk.id).or_else(|| needs_id.then(|| file_id(path))?);
    let in_hdf5 = reached.in_hdf5();
    let forward = |why| Ok(Route::Forward { why, collective: parallel });
    let route = match (reached, &driver) {
        _ if is_users => forward(Note::UserFormat),
        _ if format == Format::Pnetcdf => forward(Note::Pnetcdf),
        _ if format == Format::Other => forward(Note::OtherFormat),
        _ if !(on_disk || (is_image && format.is_hdf5())) => forward(Note::InMemory),
        _ if classic.is_some() => Ok(Route::Classic),
        _ if may_be_classic_route && opening.is_url() => forward(Note::NotOnDisk),
        _ if may_be_classic_route => forward(Note::UnknownClassic),
        _ if format == Format::Classic && wants_gds => forward(Note::Unbuffered),
        (_, Driver::Stock | Driver::Other { .. }) if kept_earlier => {
            forward(Note::OpenWithAnotherDriver)
        }
        (_, Driver::Stock) if settings.vfd == Vfd::Off => forward(Note::SwitchedOff),
        (_, Driver::Stock) => forward(Note::NotOptedIn),
        (Reached::Unhookable(error), ..) if flagged && on_disk => Err(error),
        (Reached::Unhookable(error), ..) => forward(Note::Unhookable(error)),
        (Reached::Declined(why), ..) => forward(why),
        (_, Driver::Other { .. }) => forward(Note::AnotherDriver),
        (Reached::WithoutMpiIo(error), _) => forward(Note::Unhookable(error)),
        (Reached::Parallel(mpi, in_hdf5), _) => match native::mpi::hook_reductions(stack) {
            Ok(()) => in_hdf5.number().map(|number| {
                let file = SharedFile::new(mpi, number, path.canonicalize().ok(), settings.cufile);
                Route::Parallel(Arc::new(Parallel::new(file, format.is_classic_model(), create)))
            }),
            Err(error) => forward(Note::Unhookable(error)),
        },
        (Reached::Gds(disk, _), ..) => Ok(Route::Gds(disk)),
        // A URL, which libnetcdf reads through a driver of its own.
        _ if id.is_none() => forward(Note::NotOnDisk),
        _ if !flagged => forward(Note::OpenedOutOfReach),
        _ => Err(Error::because(
            ErrorKind::File,
            format!(
                "{} did not reach the gds driver; set NCGDS_VFD=off to go on without it",
                path.display()
            ),
        )),
    };
    let route = route.inspect_err(|_| netcdf.abort(ncid))?;
    let reusable_for = request.filter(|_| matches!(&route, Route::Gds(it) if it.stamp().is_some()));
    if let (Route::Gds(_), Some(in_hdf5)) = (&route, in_hdf5) {
        signals::handlers::start_wrapping(lock);
        memory::keep_heap_between_files();
        if writable {
            crate::store::hdf5::driver::watch_listed_ids(in_hdf5.hdf5);
        } else if reusable_for.is_some() {
            kept::prepare(in_hdf5);
        }
    }
    if classic.is_some() && writable {
        signals::handlers::start_wrapping(lock);
    }
    let is_ours = !matches!(route, Route::Forward { .. });
    memory::set_budget(settings.memory, settings.sources.memory != Source::Default);
    if is_ours || gpu::cuda_is_loaded() {
        gpu::set_device_limit(settings.device_memory);
        workers::set_threads(settings.threads);
        workers::allow_sleeper(settings.sources.threads == Source::Default);
        settings.place_workers();
        crate::codec::foreign::trusted::trust(&settings.trusted_filters);
        memory::fit_to_limits();
    }
    lifecycle::watch_exit(stack);
    if is_ours || is_counted {
        lifecycle::watch_fork();
        lifecycle::watch_mpi(stack);
    }
    let has_driver = format.is_hdf5() && (is_ours || driver != Driver::Gds);
    let may_be_in_background = writable && !settings.background.is_empty() && config::may_defer();
    let why_uncompressed =
        if parallel { Note::SharedNotCompressed } else { Note::NotForCompression };
    let mut file = File {
        stack,
        ncid,
        id,
        format,
        in_hdf5,
        driver: if has_driver { driver } else { Driver::Stock },
        route,
        writable,
        has_flag: flagged,
        wants_background: is_ours && may_be_in_background && settings.background.matches(path),
        may_be_in_define_mode: create,
        compression: None,
        why_uncompressed: (create && codec.is_some() && new_compressed.is_none())
            .then_some(why_uncompressed),
        purge_types: settings.purge_types,
        reusable_for,
        reporting: None,
        vars: Default::default(),
        lengths: Default::default(),
    };
    if may_compress && create {
        meters::add(Meter::CompressCandidates, 1);
        meters::add(Meter::CompressMatches, codec.is_some().into());
    }
    if let Some(codec) = codec.filter(|_| !create || new_compressed.is_some()) {
        compress::begin(lock, &mut file, codec, new_compressed);
    }
    if may_be_in_background {
        meters::add(Meter::BackgroundCandidates, 1);
        meters::add(Meter::BackgroundMatches, file.wants_background.into());
    }
    if file.wants_background {
        deferral::prepare(lock, &file);
    }
    if format == Format::Classic && share_classic_file(session, id, writable) {
        classic.inspect(|classic| classic.share_with_another_open());
    }
    if is_counted {
        file.start_report(path, create, settings.report);
    }
    session.files.borrow_mut().insert(file);
    Ok(())
}

fn opts_in(settings: &Settings, flagged: bool) -> bool {
    settings.vfd == Vfd::Gds || (flagged && settings.vfd != Vfd::Off)
}

fn file_id(path: &Path) -> Option<FileId> {
    path.metadata().ok().as_ref().map(FileId::from)
}

/// Two opens of a classic file see each other's writes only on disk, so neither may hold any back.
/// Tells those that there are of one more. True if there is one, and it or the new one can write.
fn share_classic_file(session: &Session, id: Option<FileId>, is_writable: bool) -> bool {
    let mut files = session.files.borrow_mut();
    let others = files.all().filter(|other| id.is_some() && other.id == id);
    let shared: Vec<_> = others.filter(|other| other.writable || is_writable).collect();
    for (ncid, classic) in shared.iter().filter_map(|other| Some((other.ncid, other.classic()?))) {
        exclusion::on_classic(ncid, || classic.share_with_another_open());
    }
    !shared.is_empty()
}

/// An earlier open of the same file. HDF5 cannot share a file between two drivers.
fn earlier_open(session: &Session, stack: &Stack, path: &Path) -> Option<Earlier> {
    let mut files = session.files.borrow_mut();
    let mut others = files
        .all()
        .filter(|file| {
            file.id.is_some() && file.format.is_hdf5() && file.stack.index == stack.index
        })
        .peekable();
    let id = others.peek().and_then(|_| file_id(path))?;
    let serial = |file: &&mut File| match &file.route {
        Route::Gds(disk) => !disk.is_closed(),
        route => matches!(route, Route::Forward { .. }),
    };
    let first = others.filter(serial).find(|file| file.id == Some(id))?;
    let gds: Option<(_, Hdf5File)> = first.disk().cloned().zip(first.in_hdf5);
    Some(Earlier { driver: first.driver.clone(), gds })
}

/// Eight bytes of a file.
fn bytes_at(file: &std::fs::File, at: u64) -> Option<[u8; 8]> {
    let mut bytes = [0; 8];
    file.read_exact_at(&mut bytes, at).ok().map(|()| bytes)
}

fn is_hdf5_file(path: &Path) -> bool {
    let Ok(file) = std::fs::File::open(path) else { return false };
    Superblock::places().map_while(|at| bytes_at(&file, at)).any(|bytes| bytes == SIGNATURE)
}

impl Opening<'_> {
    fn path(&self) -> &Path {
        Path::new(OsStr::from_bytes(self.path.map_or(&[], CStr::to_bytes)))
    }

    fn is_url(&self) -> bool {
        self.path.is_some_and(|path| path.to_bytes().windows(3).any(|it| it == b"://"))
    }

    /// The real call. Signal handlers must not wait for one that may itself wait for other ranks or
    /// for a server, or may open and close other files.
    fn call(&self, mode: c_int, holds_handlers_off: bool) -> Result<c_int> {
        if holds_handlers_off { (self.real)(mode) } else { outside_section(|| (self.real)(mode)) }
    }

    /// A rank that failed by itself, or took another route, would leave the others waiting.
    fn agree_with_other_ranks(&self, settings: Result<Settings>) -> Result<Settings> {
        let Some(ranks) = self.ranks else { return settings };
        let flagged = self.mode & mode::HDF5GDS != 0;
        let choice =
            settings.as_ref().map_or(0, |settings| 1 + u8::from(opts_in(settings, flagged)));
        let disagreement = outside_section(|| ranks.disagreement(self.stack.library(), choice));
        let cause = "another rank has a bad setting, or differs from this one in NC_HDF5GDS or \
                     NCGDS_VFD; give all ranks the same";
        match disagreement {
            Some(it) if it.is_spokesman => {
                settings.and(Err(Error::because(ErrorKind::Invalid, cause)))
            }
            Some(_) => settings.and(Err(Error::new(ErrorKind::Invalid))),
            None => settings,
        }
    }

    /// Whether the mode has our flag, and whether the file has a format that the program has
    /// registered. Our flag is the same bit as netCDF 4.10's `NC_UDF7`.
    fn classify(&self, path: &Path) -> Result<(bool, bool)> {
        // netCDF 4.10 registers the formats that .ncrc names as it starts.
        self.stack.netcdf.initialize()?;
        let formats = self.stack.netcdf.user_formats();
        let ours_anyway =
            || if self.create { self.mode & mode::NETCDF4 != 0 } else { is_hdf5_file(path) };
        let flagged = self.mode & mode::HDF5GDS != 0
            && (formats.iter().all(|format| format.bit != mode::HDF5GDS) || ours_anyway());
        let mode = if flagged { self.mode & !mode::HDF5GDS } else { self.mode };
        let may_start_with = |magic: &[u8]| {
            let start = || bytes_at(&std::fs::File::open(path).ok()?, 0);
            self.in_memory || start().is_some_and(|start| start.starts_with(magic))
        };
        let is_users = formats.iter().any(|format| {
            mode & format.bit != 0
                || (!self.create && !format.magic.is_empty() && may_start_with(&format.magic))
        });
        Ok((flagged, is_users))
    }

    /// The real call, with another driver in place of HDF5's default.
    fn with_driver(
        &self,
        mode: c_int,
        selection: &Selection,
        flagged: bool,
    ) -> Result<(c_int, Reached)> {
        hooks::listen(events::on_event);
        let hdf5 = match hooks::install(self.stack) {
            Ok(hdf5) => hdf5,
            // Before it can overwrite a file. An open only fails once the file proves to be HDF5.
            Err(error) if self.create && flagged => return Err(error),
            Err(error) => return Ok((self.call(mode, false)?, Reached::Unhookable(error))),
        };
        let mut reached = Ok(Reached::Nothing);
        let in_hdf5 = |open: hooks::Open| {
            let (file, outcome) = selection
                .open(hdf5, open)
                .map_or_else(|error| (-1, Err(error)), |(file, reached)| (file, Ok(reached)));
            reached = outcome;
            file
        };
        // An ordinary file is opened by HDF5, which a handler that saves our files needs whole.
        let ncid = hooks::intercept_open(in_hdf5, || {
            self.call(mode, self.ranks.is_none() && !self.is_url())
        });
        let reached = reached?;
        Ok((ncid?, reached))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::guard;
    use std::cell::Cell;

    #[test]
    fn an_open_that_panics_is_no_longer_under_way() {
        let (_alone, opening) = (guard::alone(), Cell::new(None));
        let panicked = guard::contain(|| {
            let _under_way = Meanwhile::set(&opening, Some(1));
            assert_eq!(opening.get(), None, "on purpose");
        });
        assert_eq!((panicked, opening.get()), (None, None));
    }
}
