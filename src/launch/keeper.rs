//! The keeper: sets up the sandbox, runs the plan's commands, and leaves no process behind.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd, RawFd};

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::process::{DumpableBehavior, Pid, Signal, WaitOptions};
use rustix::pty::OpenptFlags;

use super::channel::During;
use super::oom_score::OomScore;
use super::{Channel, Ending, Failure, Handover, Order, Report, Result, Step, Wiring};
use super::{namespaces, payload, root};
use crate::plan::{Confinement, Namespaces, Plan};
use crate::sys::signals::{self, Mask, SignalQueue};
use crate::sys::{confine, process};

pub(super) fn run(plan: &Plan, wiring: &Wiring, channel: &Channel, kept: &[RawFd]) -> ! {
    let ending = set_up(plan, wiring, channel, kept)
        .and_then(|oom_score| keep(plan, wiring, channel, &oom_score));
    let _ = channel.report(ending.map_or_else(Report::Failed, Report::Ended));
    process::exit(0)
}

fn set_up(
    plan: &Plan,
    wiring: &Wiring,
    channel: &Channel,
    kept: &[RawFd],
) -> Result<OomScore, Failure> {
    // SAFETY: this process never returns to the owners of the descriptors that are not in `kept`.
    unsafe { process::close_all_but(kept) }.during(Step::Descriptors)?;
    replace_stdio(wiring.stdio.each_ref().map(|pipe| Some(pipe.as_fd())))
        .during(Step::Descriptors)?;
    leave_callers_session().during(Step::Session)?;
    let oom_score = OomScore::open().during(Step::Limits)?;
    match &plan.namespaces {
        Some(namespaces) => {
            namespaces::configure(namespaces)?;
            build_root_beside(namespaces, channel, || {
                namespaces::make_network(namespaces, channel).and_then(|()| shed(plan))
            })?;
        }
        None => shed(plan)?,
    }
    if wiring.on_terminal.contains(&true) {
        open_terminal(plan, wiring, channel).during(Step::Terminal)?;
    }
    // The capabilities have gone, so these two reach only what the payload could.
    if let Some((confinement, ruleset)) = plan.confinement.as_ref().zip(wiring.ruleset.as_ref()) {
        add_rules(confinement, ruleset.as_fd())?;
    }
    rustix::process::chdir(&*plan.workdir).during(Step::Workdir)?;
    channel.report(Report::Ready).during(Step::Descriptors)?;
    if channel.next_order() != Some(Order::Go) {
        process::exit(0);
    }
    // This process is a copy of the supervisor, with the caller's secrets in its memory. Landlock
    // keeps the payload out of it; this is the second lock.
    rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable).during(Step::Session)?;
    Ok(oom_score)
}

/// The root takes longest, so a child builds it while we do `other`.
fn build_root_beside(
    plan: &Namespaces,
    channel: &Channel,
    other: impl FnOnce() -> Result<(), Failure>,
) -> Result<(), Failure> {
    let root = || channel.exit_code_for(root::build(plan, channel));
    // SAFETY: neither allocates, unwinds or recurses, and `root` writes only to its stack.
    let (has_root, other) = unsafe { process::side_by_side(&root, other) }.during(Step::Fork)?;
    if !has_root {
        process::exit(0);
    }
    other
}

/// Gives up what the payload must not inherit.
fn shed(plan: &Plan) -> Result<(), Failure> {
    signals::reset_all();
    if plan.confinement.is_some() {
        confine::drop_capabilities().during(Step::Capabilities)?;
        rustix::thread::set_no_new_privs(true).during(Step::Capabilities)?;
    }
    Ok(())
}

fn replace_stdio([stdin, stdout, stderr]: [Option<BorrowedFd>; 3]) -> Result<()> {
    stdin.map_or(Ok(()), rustix::stdio::dup2_stdin)?;
    stdout.map_or(Ok(()), rustix::stdio::dup2_stdout)?;
    stderr.map_or(Ok(()), rustix::stdio::dup2_stderr)
}

/// A signal to the caller's process group must not take the keeper before it has cleaned up, and
/// orphans must come to it.
fn leave_callers_session() -> Result<()> {
    rustix::process::setsid()?;
    signals::reset(libc::SIGCHLD);
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))
}

fn open_terminal(plan: &Plan, wiring: &Wiring, channel: &Channel) -> Result<()> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let master = rustix::pty::openpt(flags)?;
    rustix::pty::unlockpt(&master)?;
    let terminal = rustix::pty::ioctl_tiocgptpeer(&master, flags)?;
    if let Some((confinement, ruleset)) = plan.confinement.as_ref().zip(wiring.ruleset.as_ref()) {
        confine::landlock_allow(ruleset.as_fd(), &terminal, confinement.device_rights)?;
    }
    replace_stdio(wiring.on_terminal.map(|on| on.then(|| terminal.as_fd())))?;
    channel.report(Report::Handover(Handover::Terminal, master.as_fd()))
}

fn add_rules(confinement: &Confinement, ruleset: BorrowedFd) -> Result<(), Failure> {
    for (index, rule) in confinement.rules.iter().enumerate() {
        let added = root::open_without_links(&rule.path)
            .and_then(|path| confine::landlock_allow(ruleset, path, rule.rights));
        // A rule only ever grants, so doing without one is safe.
        if rule.required {
            added.during_item(Step::Rule, index)?;
        }
    }
    Ok(())
}

/// Runs the commands in turn, until one fails or the supervisor hangs up.
fn keep(
    plan: &Plan,
    wiring: &Wiring,
    channel: &Channel,
    oom_score: &OomScore,
) -> Result<Ending, Failure> {
    let deaths = SignalQueue::new(Mask::of([libc::SIGCHLD])).during(Step::Descriptors)?;
    let mut ending = Ending { wait_status: 0, command: 0, cpu_micros: 0, max_rss_bytes: 0 };
    for index in 0..plan.commands.len() {
        oom_score.step_forward().during(Step::Limits)?;
        let pid = payload::spawn(plan, index, wiring, channel)?;
        // PID 1 stays: its death ends the run, and having shared its memory with the root's builder,
        // it could pass a new score on to a payload that is still in its exec.
        if plan.namespaces.is_none() {
            oom_score.step_back();
        }
        let mut brood = Brood { payload: pid, payload_status: None, deaths: &deaths };
        let hung_up = !brood.await_payload(channel);
        brood.end_all();
        ending.command = index;
        ending.wait_status = brood.payload_status.unwrap_or(libc::SIGKILL);
        if hung_up || ending.wait_status != 0 {
            break;
        }
    }
    (ending.cpu_micros, ending.max_rss_bytes) = process::usage_of_children();
    Ok(ending)
}

/// The keeper's children: the payload, and the orphans that it leaves.
struct Brood<'a> {
    payload: Pid,
    payload_status: Option<i32>,
    deaths: &'a SignalQueue,
}

impl Brood<'_> {
    /// Forwards signals until the payload has ended. False if the supervisor hung up first.
    fn await_payload(&mut self, channel: &Channel) -> bool {
        while self.payload_status.is_none() {
            let mut fds =
                [PollFd::new(channel, PollFlags::IN), PollFd::new(self.deaths, PollFlags::IN)];
            if !matches!(rustix::event::poll(&mut fds, None), Ok(_) | Err(Errno::INTR)) {
                return false;
            }
            if !fds[0].revents().is_empty() {
                match channel.next_order() {
                    Some(Order::Signal(number)) => self.forward(number),
                    Some(Order::Go) => {}
                    None => return false,
                }
            }
            self.reap();
        }
        true
    }

    fn forward(&self, number: u8) {
        if let Some(signal) = Signal::from_named_raw(number.into()) {
            let _ = rustix::process::kill_process_group(self.payload, signal);
        }
    }

    /// Collects the children that have ended. False once there is no child at all.
    fn reap(&mut self) -> bool {
        self.deaths.take();
        loop {
            match rustix::process::wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) if pid == self.payload && self.payload_status.is_none() => {
                    self.payload_status = Some(status.as_raw());
                }
                Ok(Some(_)) => {}
                Ok(None) => return true,
                Err(_) => return false,
            }
        }
    }

    /// Kills children until none is left. Each death makes that child's children ours, so this
    /// reaches the whole tree, and signals no process id that another could have taken over.
    fn end_all(&mut self) {
        const PAUSE: Timespec = Timespec { tv_sec: 0, tv_nsec: 5_000_000 };
        while self.reap() {
            if self.payload_status.is_none() {
                kill_with_group(self.payload);
            }
            // What cannot be listed or killed here falls to the PID namespace or the cgroup.
            let killed_any = kill_children().unwrap_or(false);
            if !killed_any && self.payload_status.is_some() {
                return;
            }
            let _ =
                rustix::event::poll(&mut [PollFd::new(self.deaths, PollFlags::IN)], Some(&PAUSE));
        }
    }
}

fn kill_children() -> Result<bool> {
    let flags = OFlags::RDONLY | OFlags::CLOEXEC;
    let list: OwnedFd = rustix::fs::open(c"/proc/thread-self/children", flags, Mode::empty())?;
    let (mut buffer, mut number, mut killed_any) = ([0; 4096], 0, false);
    while let length @ 1.. = rustix::io::read(&list, &mut buffer)? {
        for &byte in buffer.iter().take(length) {
            if byte.is_ascii_digit() {
                number = number * 10 + i32::from(byte - b'0');
            } else if let Some(child) = Pid::from_raw(std::mem::take(&mut number)) {
                killed_any |= kill_with_group(child);
            }
        }
    }
    Ok(killed_any)
}

/// The payload starts a session of its own, so the group of any child holds only the run's
/// processes. Killing it whole outruns a fork loop.
fn kill_with_group(child: Pid) -> bool {
    let own_group = rustix::process::getpid();
    if let Some(group) = rustix::process::getpgid(Some(child)).ok().filter(|&id| id != own_group) {
        let _ = rustix::process::kill_process_group(group, Signal::KILL);
    }
    rustix::process::kill_process(child, Signal::KILL).is_ok()
}
