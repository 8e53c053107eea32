//! Reads an earlier output file, for `--resume`.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind};
use std::path::Path;

use crate::{Error, Result, Status, text};

#[derive(serde::Deserialize)]
struct Earlier {
    id: serde_json::Value,
    status: Status,
    #[serde(default)]
    error: Option<serde::de::IgnoredAny>,
}

#[derive(Default)]
pub(crate) struct Resumed {
    /// How many results each id has.
    pub finished: HashMap<String, u64>,
    /// Whether the file ends in the middle of a line.
    pub lacks_line_end: bool,
    /// Where a last line that is no whole result begins.
    pub torn_at: Option<u64>,
    /// How many of the results are of jobs that never ran.
    pub not_run: u64,
}

/// A file that does not exist yet is an empty one, so that one command serves every attempt.
pub(crate) fn read(path: &Path) -> Result<Resumed> {
    let name = path.display().to_string();
    let failed = |cause| Error::io(format_args!("read {name}"), cause);
    let mut input = match File::open(path) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(Resumed::default()),
        file => BufReader::new(file.map_err(failed)?),
    };
    let (mut resumed, mut line, mut offset) = (Resumed::default(), Vec::new(), 0);
    for number in 1.. {
        line.clear();
        if input.read_until(b'\n', &mut line).map_err(failed)? == 0 {
            break;
        }
        let text = text::without_bom(&line, &name)?.trim_ascii();
        resumed.lacks_line_end = !line.ends_with(b"\n");
        match serde_json::from_slice::<Earlier>(text) {
            Ok(Earlier { status: Status::Cancelled, .. }) => {}
            Ok(earlier) => {
                *resumed.finished.entry(earlier.id.to_string()).or_default() += 1;
                resumed.not_run += u64::from(earlier.error.is_some());
            }
            Err(_) if text.is_empty() => {}
            // A torn line lies further up if somebody appended to the file since.
            Err(cause) if text.starts_with(b"{") && !cause.is_data() => {
                resumed.torn_at = resumed.lacks_line_end.then_some(offset)
            }
            Err(_) => {
                return Err(Error::invalid(format!(
                    "{name}:{number}: this is not a result of `fumehood batch`"
                ))
                .with_help("--resume takes an earlier output file, not the jobs"));
            }
        }
        offset += line.len() as u64;
    }
    Ok(resumed)
}
