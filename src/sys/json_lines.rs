//! Files with a JSON value on each line, to which many processes append.

use serde::Serialize;
use serde::de::DeserializeOwned;
use std::io::{self, BufRead, Read as _, Write as _};
use std::path::Path;

/// A longer line is skipped, so that any input takes bounded memory.
const LONGEST_LINE: u64 = 32 << 20;

/// Writes them in one piece, so that those of several processes do not mix.
pub fn append(path: &Path, may_create: bool, values: &[impl Serialize]) -> io::Result<()> {
    let lines = values.iter().map(|value| Ok(serde_json::to_string(value)? + "\n"));
    let text: String = lines.collect::<io::Result<_>>()?;
    let mut file = std::fs::File::options().append(true).create(may_create).open(path)?;
    super::limits::check_room(&file, text.len())?;
    file.write_all(text.as_bytes())
}

/// Hands each value to `take`. Gives the number of lines that hold anything but such a value.
pub fn read<T: DeserializeOwned>(input: impl io::Read, mut take: impl FnMut(T)) -> io::Result<u64> {
    let (mut input, mut bytes, mut skipped) = (io::BufReader::new(input), Vec::new(), 0);
    while input.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut bytes)? > 0 {
        if !bytes.ends_with(b"\n") {
            input.skip_until(b'\n')?;
        }
        let line = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).trim_ascii();
        match serde_json::from_slice(line) {
            Ok(value) => take(value),
            Err(_) => skipped += u64::from(!line.is_empty()),
        }
        bytes.clear();
    }
    Ok(skipped)
}
