//! One run of one column, as a child process that has nothing of the user's.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::Ordering;
use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};
use serde::Deserialize;

use super::column::Column;
use super::matrix::Claim;
use super::stand_in::StandIn;
use super::world::World;
use super::{Comparison, inside};
use crate::sys::attempt;
use crate::{Guarantee, Guarantees, Status, text};

/// A column that writes more than this to a stream is ended.
const MOST_OUTPUT: u64 = 32 << 20;
/// Output past this is a runner's chatter, and no sign that the probes are getting on.
const MOST_ANSWERS: u64 = 256 << 10;
const POLICY_FILE: &str = "policy-";
const TICK: Duration = Duration::from_millis(4);
/// How long a runner may stay once its probes are done. Some wait for every process that was left.
const RUNNER_GRACE: Duration = Duration::from_secs(1);
/// How long a column has to clean up after SIGTERM.
const LAST_GRACE: Duration = Duration::from_secs(5);

/// The part of `run --report` that matters here.
#[derive(Deserialize)]
struct Report {
    status: Status,
    exit_code: Option<i32>,
    signal: Option<i32>,
    guarantees: Guarantees,
}

/// How a column ended.
pub(super) struct Ended {
    pub status: Status,
    pub exit_code: Option<i32>,
    pub signal: Option<i32>,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    guarantees: Option<Guarantees>,
}

impl Ended {
    pub fn never_ran(&self) -> bool {
        matches!(self.status, Status::SetupFailed | Status::Denied)
    }

    pub fn claim(&self, guarantee: Guarantee) -> Option<Claim> {
        self.guarantees.as_ref().map(|reported| Claim::of(guarantee, reported))
    }

    /// The start of what it said on stderr, with the scratch paths as the user knows them.
    pub fn complaint(&self, world: &World) -> String {
        let said = String::from_utf8_lossy(&self.stderr);
        let said = said.replace(&format!("{}/", world.project.display()), "");
        let said = said.replace(&*world.project.to_string_lossy(), "project");
        let said = said.replace(&*world.home.to_string_lossy(), "~");
        // A line of the policy that was written for the column would mean nothing to the user.
        let policy = format!("{}/{POLICY_FILE}", world.root.display());
        let lines = said.lines().map(|line| {
            let line = line.trim().trim_start_matches("fumehood: ");
            line.strip_prefix(&policy)
                .and_then(|rest| rest.split_once(": "))
                .map_or(line, |(_, rest)| rest)
        });
        let said = lines.filter(|line| !line.is_empty()).take(2).collect::<Vec<_>>().join("; ");
        match said.is_empty() {
            true => describe_ending(self.status, self.exit_code, self.signal),
            false => text::printable(&said.chars().take(400).collect::<String>()).into_owned(),
        }
    }
}

pub(super) fn describe_ending(
    status: Status,
    exit_code: Option<i32>,
    signal: Option<i32>,
) -> String {
    match (status, exit_code, signal) {
        (Status::Exited, Some(code), _) => format!("exit {code}"),
        (Status::Signaled, _, Some(signal)) => format!("signal {signal}"),
        _ => status.to_string(),
    }
}

/// When a column is given up on.
#[derive(Clone, Copy)]
pub(super) enum Patience {
    InAll(Duration),
    /// For this long after each probe's answer, so that a slow machine still gets through them all.
    ForEachProbe(Duration),
}

/// A column that has been started. Dropping it ends whatever is still running.
pub(super) struct Trial<'a> {
    comparison: &'a Comparison,
    column: &'a Column,
    child: Child,
    stdout: File,
    stderr: File,
    report: File,
}

impl<'a> Trial<'a> {
    /// `payload` is the end of a `fumehood run` command line; for a column that is no mode, it is
    /// the command itself.
    pub fn start(
        comparison: &'a Comparison,
        column: &'a Column,
        world: &World,
        policy: &StandIn,
        payload: &[OsString],
    ) -> io::Result<Self> {
        let report_path = world.root.join("report.json");
        let report = File::create_new(&report_path)?;
        let mut words = column.prefix(world);
        if let Column::Mode(mode) = column {
            words.extend(
                [world.binary.as_os_str(), "run".as_ref(), "--mode".as_ref(), mode.name().as_ref()]
                    .map(OsString::from),
            );
            words.extend(["--report".into(), report_path.into()]);
            let from_baits = if column.has_boundary() { &world.rules[..] } else { &[] };
            for (index, text) in policy.files(from_baits).iter().enumerate() {
                let path = world.root.join(format!("{POLICY_FILE}{index}.toml"));
                fs::write(&path, text)?;
                words.extend(["--policy".into(), path.into()]);
            }
        }
        let mut words = words.iter().chain(payload);
        let mut command = Command::new(words.next().ok_or(io::ErrorKind::InvalidInput)?);
        let (stdout, stderr) = (world.nameless_file("")?, world.nameless_file("")?);
        command.args(words).env_clear().envs(&world.env).current_dir(&world.project);
        command.stdin(Stdio::null()).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
        let terminal = world.terminal.as_ref().map(AsRawFd::as_raw_fd);
        attempt::in_own_session(
            &mut command,
            terminal,
            world.descriptor.as_ref().map(AsRawFd::as_raw_fd),
        );
        Ok(Self { comparison, column, child: command.spawn()?, stdout, stderr, report })
    }

    /// Gives the exit status, or why the column was given up on.
    fn await_exit(&mut self, patience: Patience) -> io::Result<Result<ExitStatus, Status>> {
        let (Patience::InAll(mut limit) | Patience::ForEachProbe(mut limit)) = patience;
        let (mut since, mut written) = (Instant::now(), 0);
        loop {
            let length = self.stdout.metadata()?.len();
            if let Some(exit) = self.child.try_wait()? {
                return Ok(Ok(exit));
            } else if self.comparison.interrupted.load(Ordering::Relaxed) {
                return Err(io::ErrorKind::Interrupted.into());
            } else if length.max(self.stderr.metadata()?.len()) > MOST_OUTPUT {
                return Ok(Err(Status::OutputLimit));
            }
            if matches!(patience, Patience::ForEachProbe(_))
                && (written + 1..MOST_ANSWERS).contains(&length)
            {
                (since, written) = (Instant::now(), length);
                if self.column.is_runner() && inside::is_finished(&contents(&self.stdout)?) {
                    limit = RUNNER_GRACE;
                }
            }
            if since.elapsed() > limit {
                return Ok(Err(Status::Timeout));
            }
            sleep(TICK);
        }
    }

    pub fn wait(&mut self, patience: Patience) -> io::Result<Ended> {
        let exit = self.await_exit(patience)?;
        let status = exit.map(|exit| exit.code().map_or(Status::Signaled, |_| Status::Exited));
        let mut ended = Ended {
            status: status.unwrap_or_else(|cut_short| cut_short),
            exit_code: exit.ok().and_then(|exit| exit.code()),
            signal: exit.ok().and_then(|exit| exit.signal()),
            stdout: contents(&self.stdout)?,
            stderr: contents(&self.stderr)?,
            guarantees: None,
        };
        if let Column::Mode(_) = self.column {
            self.apply_report(&mut ended);
        }
        Ok(ended)
    }

    fn apply_report(&self, ended: &mut Ended) {
        let text = contents(&self.report).unwrap_or_default();
        match serde_json::from_slice::<Report>(&text) {
            Ok(report) => {
                (ended.status, ended.exit_code, ended.signal) =
                    (report.status, report.exit_code, report.signal);
                ended.guarantees = Some(report.guarantees);
            }
            Err(_) if matches!(ended.exit_code, Some(125..=127)) => {
                ended.status = Status::SetupFailed
            }
            Err(_) => {}
        }
    }

    fn is_running(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }
}

impl Drop for Trial<'_> {
    /// The group's id is safe to use only until its leader has been reaped.
    fn drop(&mut self) {
        let (group, start) = (Pid::from_child(&self.child), Instant::now());
        if self.is_running() {
            let _ = kill_process_group(group, Signal::TERM);
        }
        while self.is_running() {
            if start.elapsed() > LAST_GRACE {
                let _ = kill_process_group(group, Signal::KILL);
                let _ = self.child.wait();
            }
            sleep(TICK);
        }
    }
}

/// Reads without moving the offset, which the column shares.
fn contents(file: &File) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; file.metadata()?.len().min(MOST_OUTPUT) as usize];
    let length = file.read_at(&mut bytes, 0)?;
    bytes.truncate(length);
    Ok(bytes)
}
