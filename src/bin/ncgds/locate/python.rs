//! Asks a Python which libnetcdf it loads. A wheel has a private copy, which no search would find.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Result, bail};
use ncgds::config::name;

use super::path::{folders_in_path, is_runnable, program};

/// Names the Python to ask, in place of the one in `PATH`.
const VARIABLE: &str = "NCGDS_PYTHON";
const SCRIPT: &str = include_str!("which_netcdf.py");
/// Starts the script's one line among whatever else Python prints.
const MARK: &[u8] = b"ncgds-answer ";
/// A first import from a busy network file system takes seconds.
const PATIENCE: Duration = Duration::from_secs(20);
const LONGEST_LINE: u64 = 8192;

pub struct Python {
    pub path: PathBuf,
    pub answer: Answer,
    /// The user has picked it on purpose: by name, or as a virtual environment.
    pub is_chosen: bool,
}

pub enum Answer {
    Loads { netcdf: PathBuf, in_venv: bool },
    NoNetcdf4,
    Failed(String),
}

/// The Python that `NCGDS_PYTHON` names, or else the first in `PATH`.
pub fn of_user() -> Option<Python> {
    match std::env::var_os(VARIABLE).filter(|name| !name.as_bytes().trim_ascii().is_empty()) {
        Some(name) => {
            let in_prefix = python_in(&Path::new(&name).join("bin"));
            let path = in_prefix.or_else(|| program(&name)).unwrap_or_else(|| name.into());
            Some(Python { is_chosen: true, ..Python::ask(path) })
        }
        None => folders_in_path().iter().find_map(|folder| python_in(folder)).map(Python::ask),
    }
}

/// The Python of a virtual environment or a conda environment.
pub fn under(prefix: &Path) -> Option<Python> {
    python_in(&prefix.join("bin")).map(Python::ask)
}

fn python_in(folder: &Path) -> Option<PathBuf> {
    let path = ["python3", "python"].map(|name| folder.join(name)).into_iter();
    // Links stay: behind that of a virtual environment is a Python without its packages.
    path.filter_map(|path| std::path::absolute(path).ok()).find(|path| is_runnable(path))
}

impl Python {
    fn ask(path: PathBuf) -> Self {
        let answer = run_script(&path, PATIENCE).unwrap_or_else(|e| Answer::Failed(e.to_string()));
        let is_chosen = matches!(answer, Answer::Loads { in_venv: true, .. })
            || path.with_file_name("../pyvenv.cfg").is_file();
        Self { path, answer, is_chosen }
    }

    /// Why it has named no libnetcdf.
    pub fn lack(&self) -> Option<String> {
        let path = self.path.display();
        match &self.answer {
            Answer::Loads { .. } => None,
            Answer::NoNetcdf4 => Some(format!("{path} has no netCDF4")),
            Answer::Failed(why) => Some(format!("cannot tell which libnetcdf {path} loads: {why}")),
        }
    }

    /// Having no netCDF4 is no fault, but failing to answer is.
    pub fn warning(&self) -> Option<String> {
        let lack = self.lack().filter(|_| matches!(self.answer, Answer::Failed(_)))?;
        Some(format!("{lack}; try `import netCDF4` in it, or name another Python in {VARIABLE}"))
    }
}

fn run_script(python: &Path, patience: Duration) -> Result<Answer> {
    let (output, input) = std::io::pipe()?;
    let mut command = Command::new(python);
    command.args(["-c", SCRIPT]).stdin(Stdio::null()).stdout(input.try_clone()?).stderr(input);
    // In case the shim is preloaded into this very process.
    command.env(name::VFD, "off").env_remove(name::REPORT);
    // `python` is often a wrapper script, whose children must end with it. A group of its own is
    // out of the reach of Ctrl-C, so it is also told to end when we do.
    command.process_group(0);
    // SAFETY: prctl is a bare system call, which is allowed between fork and exec.
    unsafe {
        command.pre_exec(|| {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong);
            Ok(())
        });
    }
    let mut child = command.spawn()?;
    // It holds our ends of the pipe, which would keep the reader from seeing the end.
    drop(command);

    let (sender, receiver) = mpsc::channel();
    let reader = std::thread::Builder::new().spawn(move || sender.send(read_answer(output)));
    let heard = receiver.recv_timeout(patience);
    // SAFETY: takes no pointer. The child has not been waited for, so the group is still its own.
    unsafe { libc::killpg(child.id() as libc::pid_t, libc::SIGKILL) };
    reader?;
    // One that hangs in a file system may outlast even the signal, so it is not waited for.
    let Ok(heard) = heard else { bail!("no answer in {} s", patience.as_secs()) };
    let status = child.wait()?;
    match heard {
        Ok(answer) => Ok(answer),
        Err(last_line) if last_line.is_empty() => bail!("it ended with {status}"),
        Err(last_line) => bail!("it ended with {status}, after {last_line:?}"),
    }
}

/// The script's answer, or else the last thing that was said.
fn read_answer(output: impl Read) -> Result<Answer, String> {
    let (mut output, mut last_line) = (BufReader::new(output), String::new());
    loop {
        let mut line = Vec::new();
        if output.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line).unwrap_or(0) == 0 {
            return Err(last_line);
        }
        if let Some(answer) = parse(&line) {
            return Ok(answer);
        }
        if !line.trim_ascii().is_empty() {
            last_line = String::from_utf8_lossy(line.trim_ascii()).chars().take(300).collect();
        }
    }
}

fn parse(line: &[u8]) -> Option<Answer> {
    let mut words = line.strip_prefix(MARK)?.strip_suffix(b"\n")?.splitn(2, |&c| c == b' ');
    let (kind, rest) = (words.next()?, words.next()?);
    Some(match kind {
        b"loads" | b"venv" => {
            Answer::Loads { netcdf: OsStr::from_bytes(rest).into(), in_venv: kind == b"venv" }
        }
        b"absent" => Answer::NoNetcdf4,
        b"failed" => Answer::Failed(String::from_utf8_lossy(rest).into()),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;
    use std::time::Instant;

    use super::*;

    #[test]
    fn a_python_that_hangs_is_given_up_and_its_children_end() {
        let folder = tempfile::tempdir().unwrap();
        let python = folder.path().join("python");
        std::fs::write(&python, "#!/bin/sh\nsleep 100 &\necho $! >\"$0.child\"\nwait\n").unwrap();
        std::fs::set_permissions(&python, std::fs::Permissions::from_mode(0o755)).unwrap();

        let error = run_script(&python, Duration::from_secs(2)).err().unwrap();
        assert_eq!(error.to_string(), "no answer in 2 s");

        // A process that has ended has no command line, even before it is waited for.
        let child = std::fs::read_to_string(python.with_extension("child")).unwrap();
        let command_line = format!("/proc/{}/cmdline", child.trim());
        let start = Instant::now();
        while !std::fs::read(&command_line).unwrap_or_default().is_empty() {
            assert!(start.elapsed() < Duration::from_secs(20), "the wrapper's child still runs");
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}
