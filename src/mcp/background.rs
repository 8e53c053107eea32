//! Runs that outlive their call, and the `background` tool.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::arguments::{Action, Background};
use super::call::{Call, Halt, Leash};
use super::execute::{ENDLESS, Job};
use super::lock;
use super::report::RunReport;
use super::server::Server;
use crate::outcome::new_id;
use crate::{Cancel, Error, Result, Stream};

const DEFAULT_WAIT_MILLIS: u64 = 250;
const LONGEST_WAIT_MILLIS: u64 = 5000;
/// How many runs that have ended keep their handles.
const MOST_ENDED: usize = 64;

#[derive(Default)]
pub(super) struct Handles(Mutex<VecDeque<Arc<Handle>>>);

struct Handle {
    name: String,
    stop: CancellationToken,
    state: watch::Sender<State>,
}

#[derive(Default)]
struct State {
    stdout: Unread,
    stderr: Unread,
    ended: Option<Result<RunReport>>,
}

/// The latest output that no reply has held yet.
#[derive(Default)]
struct Unread {
    bytes: Vec<u8>,
    dropped: usize,
}

/// Starts a job, and waits a little for its first output or its end.
pub(super) async fn start(
    call: &Call,
    mut job: Job,
    intent: Option<String>,
    wait: Option<u64>,
) -> Result<RunReport> {
    let server = Arc::clone(&call.server);
    let leash = Leash(Cancel::new()?);
    let stop = server.ending.child_token();
    let handle = Arc::new(Handle { name: new_id(), stop, state: watch::Sender::default() });
    server.handles.add(&handle, server.jobs)?;
    job.timeout = Some(ENDLESS);
    let (cancel, running) = (leash.0.clone(), Arc::clone(&handle));
    let run =
        tokio::task::spawn_blocking(move || running.run(&server, job, &cancel, intent.as_deref()));
    let stop = handle.stop.clone();
    tokio::spawn(async move {
        let _leash = leash;
        stop.run_until_cancelled(run).await
    });
    // A call that is cancelled never delivers the handle, so its run must not go on.
    let undelivered = handle.stop.clone().drop_guard();
    let wait = Duration::from_millis(wait.unwrap_or(DEFAULT_WAIT_MILLIS).min(LONGEST_WAIT_MILLIS));
    let has_news = |state: &State| !state.stdout.bytes.is_empty() || !state.stderr.bytes.is_empty();
    call.attend(handle.wait(wait, has_news)).await?;
    undelivered.disarm();
    handle.read(&call.server)
}

pub(super) async fn background(call: &Call, arguments: Background) -> Result<RunReport, Halt> {
    let handle = call.server.handles.find(&arguments.handle)?;
    let mut wait = Duration::from_millis(arguments.wait.unwrap_or_default());
    if arguments.action == Some(Action::Stop) {
        handle.stop.cancel();
        wait = Duration::MAX;
    }
    call.attend(handle.wait(wait, |_| false)).await?;
    Ok(handle.read(&call.server)?)
}

impl Handles {
    pub fn running(&self) -> Vec<String> {
        let handles = lock(&self.0);
        handles
            .iter()
            .filter(|handle| handle.is_running())
            .map(|handle| handle.name.clone())
            .collect()
    }

    fn add(&self, handle: &Arc<Handle>, most_running: usize) -> Result<()> {
        let running = self.running();
        if running.len() >= most_running {
            let message =
                format!("the operator's limit of {most_running} background runs is reached");
            return Err(
                Error::invalid(message).with_help(format!("stop one of: {}", running.join(", ")))
            );
        }
        let mut handles = lock(&self.0);
        if handles.len().saturating_sub(running.len()) >= MOST_ENDED
            && let Some(oldest) = handles.iter().position(|handle| !handle.is_running())
        {
            handles.remove(oldest);
        }
        handles.push_back(Arc::clone(handle));
        Ok(())
    }

    fn find(&self, name: &str) -> Result<Arc<Handle>> {
        lock(&self.0).iter().find(|handle| handle.name == name).cloned().ok_or_else(|| {
            Error::invalid(format!("no background run has the handle `{name:.40}`")).with_help(
                "`stats` lists those that are running; `search` finds the output of old ones",
            )
        })
    }

    /// Forgets the runs that have ended, whose last output a purge must not leave readable.
    pub fn forget_ended(&self, is_purged: impl Fn(&RunReport) -> bool) {
        lock(&self.0).retain(
            |handle| !matches!(&handle.state.borrow().ended, Some(Ok(report)) if is_purged(report)),
        );
    }
}

impl Handle {
    fn is_running(&self) -> bool {
        self.state.borrow().ended.is_none()
    }

    fn run(&self, server: &Server, job: Job, cancel: &Cancel, intent: Option<&str>) {
        let room = server.inline_output / 2;
        let finished = job.run(server, cancel, |stream, bytes| {
            self.state.send_modify(|state| match stream {
                Stream::Stdout => state.stdout.push(bytes, room),
                _ => state.stderr.push(bytes, room),
            });
        });
        let report = RunReport::new(server, finished, server.inline_output);
        let report = report.map(|report| report.with_excerpts(server, intent));
        self.state.send_modify(|state| state.ended = Some(report));
    }

    /// Returns when the run has ended, the time is up, or `is_enough`.
    async fn wait(&self, time: Duration, is_enough: impl Fn(&State) -> bool) {
        let mut state = self.state.subscribe();
        let waiting = state.wait_for(|state| state.ended.is_some() || is_enough(state));
        let _ = tokio::time::timeout(time, waiting).await;
    }

    /// The run's state, with the output since the last reply.
    fn read(&self, server: &Server) -> Result<RunReport> {
        let mut report = Ok(RunReport::running(server));
        self.state.send_modify(|State { stdout, stderr, ended }| {
            if let Some(ended) = ended {
                report = ended.clone();
            }
            if let Ok(report) = &mut report {
                let has_ended = ended.is_some();
                let is_cut = stdout.dropped + stderr.dropped > 0;
                report.set_unread(
                    &self.name,
                    stdout.take(has_ended),
                    stderr.take(has_ended),
                    is_cut,
                );
            }
        });
        report
    }
}

impl Unread {
    fn push(&mut self, bytes: &[u8], room: usize) {
        self.bytes.extend(bytes);
        if let Some(excess @ 1..) = self.bytes.len().checked_sub(room) {
            let continuation = |byte: &&u8| **byte & 0xC0 == 0x80;
            let excess =
                excess + self.bytes.iter().skip(excess).take(3).take_while(continuation).count();
            self.bytes.drain(..excess);
            self.dropped += excess;
        }
    }

    /// Half a character waits for its other half, unless the run has ended.
    fn take(&mut self, has_ended: bool) -> String {
        let last = self.bytes.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
        let is_partial = str::from_utf8(last).is_err_and(|error| error.error_len().is_none());
        let kept = if is_partial && !has_ended { last.len() } else { 0 };
        let rest = self.bytes.split_off(self.bytes.len() - kept);
        let text = String::from_utf8_lossy(&std::mem::replace(&mut self.bytes, rest)).into_owned();
        match std::mem::take(&mut self.dropped) {
            0 => text,
            dropped => format!("[{dropped} earlier bytes are left out]\n{text}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unread_output_is_cut_between_characters() {
        let mut unread = Unread::default();
        unread.push("a€".as_bytes().split_last().unwrap().1, 8);
        assert_eq!(unread.take(false), "a");
        unread.push(&[0xAC], 8);
        assert_eq!(unread.take(false), "€");
        unread.push("€€€".as_bytes(), 8);
        assert_eq!(unread.take(false), "[3 earlier bytes are left out]\n€€");
    }
}
