//! From clone to exec. It applies a [`Plan`], and decides nothing.
//!
//! The supervisor clones a *keeper*, which sets up the sandbox, starts the payload, and ends every
//! process of the run when the payload or the supervisor has gone. In `isolated` the keeper is
//! PID 1. Nothing in the keeper, or in the payload before its exec, allocates or locks.

mod channel;
mod keeper;
mod namespaces;
mod oom_score;
mod payload;
mod root;

use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions};

pub(crate) use channel::{Channel, Ending, Failure, Handover, Order, Report, Step};

use crate::plan::Plan;
use crate::sys::process;
use crate::sys::signals::Mask;
use channel::During;

type Result<T, E = rustix::io::Errno> = std::result::Result<T, E>;

/// The descriptors that a launch needs beside its plan.
pub(crate) struct Wiring {
    /// The payload's ends of its three pipes.
    pub stdio: [OwnedFd; 3],
    /// Which of those a new pseudo-terminal replaces.
    pub on_terminal: [bool; 3],
    /// A Landlock ruleset with no rules yet.
    pub ruleset: Option<OwnedFd>,
    /// A cgroup v2 to start the payload in.
    pub cgroup: Option<OwnedFd>,
    /// The `tasks` files of the v1 cgroups that the payload joins.
    pub cgroup_tasks: Vec<OwnedFd>,
}

impl Wiring {
    /// Moves every descriptor above 2, where the keeper's own stdio cannot overwrite it, and lists
    /// them. One lies lower only if the caller has closed a standard stream.
    fn lift(&mut self, channel: &mut OwnedFd) -> Result<Vec<RawFd>> {
        let others = self.ruleset.iter_mut().chain(&mut self.cgroup).chain(&mut self.cgroup_tasks);
        let mut listed = Vec::new();
        for fd in self.stdio.iter_mut().chain(others).chain([channel]) {
            if fd.as_raw_fd() < 3 {
                *fd = rustix::io::fcntl_dupfd_cloexec(&*fd, 3)?;
            }
            listed.push(fd.as_raw_fd());
        }
        listed.sort_unstable();
        Ok(listed)
    }
}

/// The supervisor's handle on a keeper. Dropping it ends the run, and waits for that.
pub(crate) struct Keeper {
    pub pid: Pid,
    pub channel: Channel,
    pidfd: OwnedFd,
}

impl Keeper {
    /// The keeper sets the sandbox up, and starts the payload at [`Order::Go`].
    pub fn start(plan: &Plan, mut wiring: Wiring) -> Result<Self, Failure> {
        let (channel, mut keeper_end) = Channel::pair().during(Step::Descriptors)?;
        let kept = wiring.lift(&mut keeper_end.0).during(Step::Descriptors)?;
        let (flags, step) = match &plan.namespaces {
            // The keeper makes the network namespace itself, while its root is being built.
            Some(namespaces) => (namespaces.clone_flags & !libc::CLONE_NEWNET, Step::Namespaces),
            None => (0, Step::Fork),
        };
        // None of the host program's handlers may run in the keeper.
        let earlier = Mask::ALL.block();
        // SAFETY: the child runs only `keeper::run`, which neither allocates nor returns.
        let Some(forked) = unsafe { process::fork_into(flags) }.transpose() else {
            keeper::run(plan, &wiring, &keeper_end, &kept)
        };
        earlier.restore();
        let (pid, pidfd) = forked.during(step)?;
        Ok(Self { pid, channel, pidfd })
    }

    /// For a keeper that no longer answers. In `isolated` this ends the whole run.
    pub fn kill(&self) {
        self.signal(Signal::KILL);
    }

    /// Has the keeper end every process. A payload that can signal it may have stopped it.
    pub fn end_run(&self) {
        self.channel.hang_up();
        self.signal(Signal::CONT);
    }

    fn signal(&self, signal: Signal) {
        // It fails only if the keeper has gone already.
        let _ = rustix::process::pidfd_send_signal(&self.pidfd, signal);
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        self.end_run();
        let options = WaitIdOptions::EXITED | WaitIdOptions::from_bits_retain(libc::__WALL as u32);
        let reap = || rustix::process::waitid(WaitId::PidFd(self.pidfd.as_fd()), options);
        let _ = rustix::io::retry_on_intr(reap);
    }
}
