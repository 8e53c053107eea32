//! Reads jobs one at a time, and leaves out those of other shards and those already done.

use std::collections::HashMap;
use std::io::{BufRead, Read};

use serde_json::Value;

use super::job::{self, Job};
use crate::payload::LARGEST_SNIPPET;
use crate::{Error, Result, text};

/// Every `count`th job, from number `index` on.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Shard {
    index: u64,
    count: u64,
}

impl std::str::FromStr for Shard {
    type Err = String;

    /// Shard 0 is shard N, so counting from 0 and counting from 1 both cover every job once.
    fn from_str(text: &str) -> Result<Self, String> {
        let numbers = text.split_once('/').and_then(|(index, count)| {
            Some((index.trim().parse().ok()?, count.trim().parse().ok()?))
        });
        match numbers {
            Some((index, count @ 1..)) if index <= count => Ok(Self { index, count }),
            _ => Err("write it as I/N, like 2/8, with I from 1 to N or from 0 to N-1".into()),
        }
    }
}

pub(crate) struct Entry {
    /// The line number, as a string, where the job has no id.
    pub id: Value,
    pub line: u64,
    pub job: Result<Job>,
}

pub(crate) struct Queue {
    input: Box<dyn BufRead + Send>,
    name: String,
    shard: Option<Shard>,
    /// How many results each id has already.
    finished: HashMap<String, u64>,
    lines: u64,
    jobs: u64,
    pub skipped: u64,
}

impl Queue {
    pub fn new(
        input: Box<dyn BufRead + Send>,
        name: String,
        shard: Option<Shard>,
        finished: HashMap<String, u64>,
    ) -> Self {
        Self { input, name, shard, finished, lines: 0, jobs: 0, skipped: 0 }
    }

    /// An error is about the whole input. A bad line is an entry.
    pub fn next(&mut self) -> Result<Option<Entry>> {
        while let Some(line) = self.next_line()? {
            if line.as_ref().is_ok_and(|line| line.trim_ascii().is_empty()) {
                continue;
            }
            self.jobs += 1;
            if self.shard.is_some_and(|Shard { index, count }| self.jobs % count != index % count) {
                continue;
            }
            let (id, job) = line.map_or_else(|error| (None, Err(error)), |line| job::parse(&line));
            let id = id.unwrap_or_else(|| self.lines.to_string().into());
            if let Some(results @ 1..) = self.finished.get_mut(&id.to_string()) {
                *results -= 1;
                self.skipped += 1;
                continue;
            }
            let job = job.map_err(|error| error.at(format_args!("line {}", self.lines)));
            return Ok(Some(Entry { id, line: self.lines, job }));
        }
        Ok(None)
    }

    fn next_line(&mut self) -> Result<Option<Result<Vec<u8>>>> {
        let failed = |cause| Error::io(format_args!("read {}", self.name), cause);
        let mut line = Vec::new();
        if (&mut self.input)
            .take(LARGEST_SNIPPET + 1)
            .read_until(b'\n', &mut line)
            .map_err(failed)?
            == 0
        {
            return Ok(None);
        }
        self.lines += 1;
        if line.len() as u64 > LARGEST_SNIPPET && !line.ends_with(b"\n") {
            self.input.skip_until(b'\n').map_err(failed)?;
            return Ok(Some(Err(Error::invalid(format!(
                "a job may take {} at most",
                text::size(LARGEST_SNIPPET)
            )))));
        }
        // Files that were joined end to end each bring their own byte order mark.
        match text::without_bom(&line, &self.name) {
            Err(error) if self.lines == 1 => Err(error),
            clean => Ok(Some(clean.map(<[u8]>::to_vec))),
        }
    }
}
