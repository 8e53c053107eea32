//! What a reply says of a run.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::execute::Finished;
use super::search::{Answer, Sought};
use super::server::Server;
use super::tools::NOT_ISOLATED;
use crate::supervise::Capture;
use crate::{Error, Mode, Output, Result, Status};

/// How many names of a long list a reply holds.
pub(super) const LISTED: usize = 20;
const RUNNING: &str = "running";
/// How much of a stream's head and tail a reply shows, when the rest is in the store.
const PREVIEW: usize = 2000;
/// What to look for in large output that came with no intent.
const TROUBLE: &str = "error failed failure warning exception panic fatal";

/// A tool's result, which goes out both as JSON and as text.
pub(super) trait Reply: Serialize + JsonSchema + fmt::Display {
    fn is_error(&self) -> bool {
        false
    }
}

pub(super) fn fields(value: impl Serialize) -> Result<Map<String, Value>> {
    let json = serde_json::to_value(value).and_then(serde_json::from_value);
    json.map_err(|cause| Error::io("write the reply", cause))
}

/// The fields of `fumehood run --json`, and a few more.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
pub(super) struct RunReport {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    /// For `search` and `purge`. A run has one once it has ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// For the `background` tool
    #[serde(skip_serializing_if = "Option::is_none")]
    handle: Option<String>,
    /// isolated, confined, or passthrough, which is no sandbox
    mode: String,
    /// running, exited, signaled, timeout, cpu-limit, memory-limit, output-limit, cancelled,
    /// compile-failed, denied or setup-failed
    status: String,
    exit_code: Option<i32>,
    signal: Option<i32>,
    stdout: String,
    stderr: String,
    /// Some output is left out of this reply
    truncated: bool,
    /// The output can be searched
    #[serde(default)]
    stored: bool,
    /// The passages of the output that match the intent
    #[serde(default, skip_deserializing, skip_serializing_if = "Vec::is_empty")]
    results: Vec<Answer>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    notes: Vec<String>,
    #[serde(flatten)]
    others: Map<String, Value>,
}

impl RunReport {
    /// Holds the output in full if it fits in `room` bytes, and otherwise its head and tail.
    pub fn new(server: &Server, finished: Finished, room: usize) -> Result<Self> {
        let Finished { mut outcome, is_stored } = finished;
        let lost_middle = outcome.stdout.truncated || outcome.stderr.truncated;
        let printed = outcome.stdout.total_bytes + outcome.stderr.total_bytes;
        if outcome.stdout.bytes.len() + outcome.stderr.bytes.len() > room {
            let room = if is_stored { PREVIEW.min(room / 2) } else { room / 2 };
            shorten(&mut outcome.stdout, room);
            shorten(&mut outcome.stderr, room);
        }
        server
            .session
            .count_run(printed, (outcome.stdout.bytes.len() + outcome.stderr.bytes.len()) as u64);
        let json = serde_json::to_value(&outcome).and_then(serde_json::from_value);
        let mut report: Self = json.map_err(|cause| Error::io("report the run", cause))?;
        report.stored = is_stored;
        report.others.remove("schema");
        if lost_middle {
            report
                .notes
                .push("the output was too long to keep whole, and its middle is lost".into());
        }
        if outcome.mode == Mode::Passthrough {
            report.notes.push(NOT_ISOLATED.into());
        }
        if report.truncated {
            report.tell_how_to_search();
        }
        Ok(report)
    }

    pub fn running(server: &Server) -> Self {
        let mode = server.ceiling.mode;
        let notes = Vec::from_iter((mode == Mode::Passthrough).then(|| NOT_ISOLATED.into()));
        Self { mode: mode.to_string(), status: RUNNING.into(), notes, ..Self::default() }
    }

    pub fn labelled(self, label: String) -> Self {
        Self { label: Some(label), ..self }
    }

    /// Adds the passages that match the intent or, in output that was cut, that tell of trouble.
    pub fn with_excerpts(mut self, server: &Server, intent: Option<&str>) -> Self {
        if !self.stored || (intent.is_none() && !self.truncated) {
            return self;
        }
        let sought = Sought::OutputOf(self.id.iter().cloned().collect());
        match sought.answers(server, &[intent.unwrap_or(TROUBLE).into()], intent.map_or(3, |_| 5)) {
            Ok(answers) => self.results = answers,
            Err(error) => self.notes.push(format!("the output could not be searched: {error}")),
        }
        self.results.retain(|answer| intent.is_some() || answer.is_literal());
        self.tell_how_to_search();
        self
    }

    /// For a background run, puts the output since the last reply in the place of all of it.
    pub fn set_unread(&mut self, handle: &str, stdout: String, stderr: String, is_cut: bool) {
        (self.handle, self.stdout, self.stderr) = (Some(handle.into()), stdout, stderr);
        self.truncated = is_cut;
        self.others.retain(|field, _| !field.ends_with("_base64"));
        if is_cut {
            self.tell_how_to_search();
        }
    }

    fn tell_how_to_search(&mut self) {
        let Some(id) = self.id.as_ref().filter(|_| self.stored) else { return };
        let note = format!(
            r#"the output is stored; for more, call search with {{"queries": ["..."], "run": "{id}"}}"#
        );
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    /// The strings at `pointer` in each item of the list `field`, or in `field` itself.
    fn texts<'a>(&'a self, field: &str, pointer: &'a str) -> impl Iterator<Item = &'a str> {
        let value = self.others.get(field).unwrap_or(&Value::Null);
        let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        items.iter().filter_map(move |item| item.pointer(pointer)?.as_str())
    }
}

fn shorten(output: &mut Output, room: usize) {
    if output.bytes.len() > room {
        let mut capture = Capture::new(room);
        capture.push(&output.bytes);
        *output = capture.finish(output.total_bytes, false);
    }
}

impl Reply for RunReport {
    /// Stopping a background run is no error.
    fn is_error(&self) -> bool {
        let is_stopped = self.handle.is_some() && self.status == Status::Cancelled.name();
        let succeeded = self.status == Status::Exited.name() && self.exit_code == Some(0);
        !(succeeded || is_stopped || self.status == RUNNING)
    }
}

impl fmt::Display for RunReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.label.iter().try_for_each(|label| writeln!(f, "## {label}"))?;
        write!(f, "status: {}", self.status)?;
        self.exit_code.iter().try_for_each(|code| write!(f, ", exit code: {code}"))?;
        self.signal.iter().try_for_each(|signal| write!(f, ", signal: {signal}"))?;
        self.handle.iter().try_for_each(|handle| write!(f, ", handle: {handle}"))?;
        writeln!(f, ", mode: {}", self.mode)?;
        for (name, text) in [("stdout", &self.stdout), ("stderr", &self.stderr)] {
            if !text.is_empty() {
                writeln!(f, "{name}:\n{}", text.strip_suffix('\n').unwrap_or(text))?;
            }
        }
        self.results.iter().try_for_each(|answer| write!(f, "{answer}"))?;
        self.texts("error", "/message").try_for_each(|error| writeln!(f, "error: {error}"))?;
        self.texts("error", "/help").try_for_each(|help| writeln!(f, "help: {help}"))?;
        self.texts("denials", "/target").try_for_each(|target| writeln!(f, "denied: {target}"))?;
        self.notes.iter().try_for_each(|note| writeln!(f, "note: {note}"))
    }
}
