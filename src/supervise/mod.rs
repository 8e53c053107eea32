//! From a plan to an [`Outcome`]: starts the run, watches it, and accounts for how it ended.

mod cancel;
mod capture;
mod cgroup;
mod changes;
pub(crate) mod failure;
mod inflow;
mod outflow;
mod protected;
mod scratch;
mod sink;
mod streams;
mod terminal;
mod tree;
mod watch;
mod watchdog;

use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use rustix::io::Errno;

pub use cancel::Cancel;
pub(crate) use capture::Capture;
pub(crate) use cgroup::Cgroups;
pub(crate) use scratch::{Scratch, reclaim_scratch};
pub(crate) use watch::{catch_signals, ending_signals};

use crate::launch::{Failure, Handover, Keeper, Order, Report, Step, Wiring};
use crate::plan::{Access, Plan};
use crate::redact::Redactor;
use crate::sys::signals::SignalQueue;
use crate::{Error, Guarantee, Guarantees, Limit, Outcome, Result, Status};
use watch::{End, Stop, Watch};
use watchdog::{Temp, Watchdog};

/// One of the payload's two output streams.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stream {
    /// Standard output.
    Stdout,
    /// Standard error.
    Stderr,
}

pub(crate) type Listener<'a> = Box<dyn FnMut(Stream, &[u8]) + Send + 'a>;

pub(crate) enum Input {
    Bytes(Vec<u8>),
    Inherit,
}

/// How a run is joined to its caller.
pub(crate) struct Io<'a> {
    pub input: Input,
    /// Whether output goes on to our own stdout and stderr.
    pub forwards: bool,
    /// How many bytes of each stream to keep, if it is captured.
    pub keep: Option<usize>,
    pub listener: Option<Listener<'a>>,
    pub cancel: Option<Cancel>,
    pub signals: Option<&'a SignalQueue>,
}

/// What a run holds on the host.
#[derive(Default)]
pub(crate) struct Resources {
    pub cgroups: Cgroups,
    pub scratch: Option<Scratch>,
}

/// A sandbox whose keeper has started. Dropping it ends the run.
pub(crate) struct Started {
    pub keeper: Keeper,
    /// The proxy's sockets, in the order of the plan's ports.
    pub listeners: Vec<OwnedFd>,
    master: Option<OwnedFd>,
    stage: Option<OwnedFd>,
    ends: streams::Ends,
    is_held: bool,
    begun: Instant,
}

impl Started {
    pub fn new(
        plan: &Plan,
        resources: &Resources,
        io: &Io,
        ruleset: Option<OwnedFd>,
    ) -> Result<Self, Failure> {
        let begun = Instant::now();
        let failed = |step| move |errno| Failure { step, index: 0, errno };
        let (ends, stdio) = streams::open(io).map_err(failed(Step::Descriptors))?;
        let (cgroup, cgroup_tasks) = resources.cgroups.entrances().map_err(failed(Step::Cgroup))?;
        let wiring = Wiring { stdio, on_terminal: ends.on_terminal, ruleset, cgroup, cgroup_tasks };
        let (keeper, listeners) = (Keeper::start(plan, wiring)?, Vec::new());
        Ok(Self { keeper, listeners, master: None, stage: None, ends, is_held: true, begun })
    }

    /// Waits until the sandbox is set up. With `holds_payload`, the payload starts only in
    /// [`finish`](Self::finish).
    pub fn await_ready(mut self, holds_payload: bool) -> Result<Self, Failure> {
        self.is_held = holds_payload || self.ends.on_terminal.contains(&true);
        if !self.is_held {
            self.keeper.channel.order(Order::Go);
        }
        loop {
            match self.keeper.channel.next_report() {
                Some(Report::Handover(Handover::Listener, fd)) => self.listeners.push(fd),
                Some(Report::Handover(Handover::Terminal, fd)) => self.master = Some(fd),
                Some(Report::Handover(Handover::Stage, fd)) => self.stage = Some(fd),
                Some(Report::Ready) => return Ok(self),
                Some(Report::Failed(failure)) => return Err(failure),
                Some(Report::Ended(_)) | None => {
                    return Err(Failure { step: Step::Fork, index: 0, errno: Errno::SRCH });
                }
            }
        }
    }

    /// Sees the run to its end. `on_end` is called before the keeper is reaped.
    pub fn finish(
        self,
        plan: &Plan,
        resources: Resources,
        io: &mut Io,
        redactor: &Redactor,
        on_end: impl FnOnce(),
    ) -> Result<Outcome> {
        let Self { keeper, master, stage, ends, begun, .. } = self;
        let mut streams = ends
            .connect(io, master, redactor)
            .map_err(|errno| Error::io("set up the terminal", errno))?;
        if self.is_held {
            keeper.channel.order(Order::Go);
        }
        let folder = resources.scratch.as_ref().map(|scratch| Temp::Folder(&scratch.folder));
        let temp = stage.as_ref().map(Temp::Tmpfs).or(folder);
        let watchdog =
            Watchdog::new(keeper.pid.as_raw_pid(), &plan.limits, &resources.cgroups, temp);
        let deadline = plan
            .limits
            .value(Limit::Timeout)
            .map(|millis| Instant::now() + Duration::from_millis(millis));
        let allowance = plan.limits.value(Limit::MaxOutput).unwrap_or(u64::MAX);
        let mut watch = Watch {
            keeper: &keeper,
            streams: &mut streams,
            watchdog,
            io,
            deadline,
            allowance,
            end: None,
            stop: None,
            was_signalled: false,
        };
        watch.until_done();
        let Watch { end, stop, watchdog, .. } = watch;
        keeper.end_run();
        on_end();
        // A keeper that has reported the end can exit while we clean up.
        let exiting = matches!(end, Some(End::Ended(_))).then_some(keeper);
        let mut outcome = Outcome::blank(plan.mode, Status::Signaled);
        let accounted = account(&mut outcome, plan, end.unwrap_or(End::Lost), stop, &watchdog);
        drop((resources, exiting));

        // Even where the payload never started, a compiler may have run before it.
        let absent = plan.view.protection.absent.iter().filter(|_| stage.is_some());
        outcome.denials =
            absent.filter_map(|path| protected::set_aside(path, &plan.view, &outcome.id)).collect();
        accounted.map_err(|error| outcome.denials.iter().fold(error, Error::at))?;
        streams.inflow.finish();
        for outflow in streams.outflows {
            let stream = outflow.stream;
            outcome.lost_output = outcome.lost_output.or(outflow
                .sink_error
                .or((stop.is_none() && !outflow.is_done()).then_some(Errno::INTR))
                .map(|errno| Error::io("pass on the output", errno)));
            *if stream == Stream::Stdout { &mut outcome.stdout } else { &mut outcome.stderr } =
                outflow.finish(&mut io.listener);
        }
        if let Some(stage) = &stage {
            list_changes(plan, stage, &mut outcome);
        }
        outcome.usage.wall_ms = begun.elapsed().as_micros() as f64 / 1e3;
        Ok(outcome)
    }
}

fn account(
    outcome: &mut Outcome,
    plan: &Plan,
    end: End,
    stop: Option<Stop>,
    watchdog: &Watchdog,
) -> Result<()> {
    outcome.guarantees = plan.guarantees.clone();
    outcome.limits = plan.limits.applied.clone();
    for (&limit, applied) in &mut outcome.limits {
        applied.reached = stop == Some(Stop::Limit(limit)) || watchdog.was_reached(limit, *applied);
    }
    let is_out_of_memory = outcome.limits.get(&Limit::Memory).is_some_and(|memory| memory.reached);
    let mut ended_in_compiler = false;
    match end {
        End::Failed(failure) => return Err(failure::describe(plan, failure)),
        End::Lost => {
            outcome.signal = Some(libc::SIGKILL);
            // A PID namespace ends with its keeper. Without one, nobody was left to end the rest.
            if plan.namespaces.is_none() {
                withdraw_cleanup(outcome);
            }
        }
        End::Ended(ending) => {
            let status = ExitStatus::from_raw(ending.wait_status);
            (outcome.exit_code, outcome.signal) = (status.code(), status.signal());
            outcome.usage.cpu_ms = ending.cpu_micros as f64 / 1e3;
            outcome.usage.max_rss_bytes = ending.max_rss_bytes;
            ended_in_compiler = ending.command + 1 < plan.commands.len();
        }
    }
    outcome.status = match stop {
        Some(Stop::Cancelled) => Status::Cancelled,
        _ if is_out_of_memory => Status::MemoryLimit,
        Some(Stop::Limit(Limit::Timeout)) => Status::Timeout,
        Some(Stop::Limit(Limit::CpuTime)) => Status::CpuLimit,
        Some(Stop::Limit(Limit::MaxOutput)) => Status::OutputLimit,
        Some(Stop::Limit(_)) => Status::Signaled,
        None if outcome.signal.is_some() => Status::Signaled,
        None if ended_in_compiler => Status::CompileFailed,
        None => Status::Exited,
    };
    if stop.is_some() || is_out_of_memory {
        (outcome.exit_code, outcome.signal) = (None, Some(libc::SIGKILL));
    }
    Ok(())
}

fn withdraw_cleanup(outcome: &mut Outcome) {
    let Guarantees { enforced, missing, .. } = &mut outcome.guarantees;
    missing.extend(enforced.extract_if(.., |guarantee| *guarantee == Guarantee::Cleanup));
    outcome.notes.push("the run's keeper was killed, so some of its processes may be left".into());
}

fn list_changes(plan: &Plan, stage: &OwnedFd, outcome: &mut Outcome) {
    let Some(project) = plan.view.grants.list.iter().find(|grant| grant.access == Access::Overlay)
    else {
        return;
    };
    match changes::list(stage.as_fd(), &project.path) {
        Ok(changes) => outcome.changes = Some(changes),
        Err(errno) => {
            outcome.notes.push(format!("the changes to the project could not be listed: {errno}"))
        }
    }
}
