//! The payload's process, from its fork to its exec.

use std::convert::Infallible;
use std::os::fd::AsFd;

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::process::{Pid, Resource, Rlimit, Signal};

use super::channel::During;
use super::{Channel, Failure, Result, Step, Wiring};
use crate::plan::Plan;
use crate::sys::signals::Mask;
use crate::sys::{confine, process};

/// Starts the plan's command number `index`. A child that cannot reach its exec says why, and exits.
pub(super) fn spawn(
    plan: &Plan,
    index: usize,
    wiring: &Wiring,
    channel: &Channel,
) -> Result<Pid, Failure> {
    let child = |joins_late| channel.exit_code_for(become_payload(plan, index, wiring, joins_late));
    // Joining a cgroup v2 later costs milliseconds, so that is only for hosts that refuse clone3.
    if let Some(cgroup) = &wiring.cgroup {
        // SAFETY: `child` neither allocates nor unwinds.
        if let Ok(pid) = unsafe { process::spawn_into(cgroup.as_fd(), &|| child(false)) } {
            return Ok(pid);
        }
    }
    // SAFETY: as above. It does not recurse, and writes only to its stack.
    unsafe { process::spawn(&|| child(true)) }.during(Step::Fork)
}

fn become_payload(
    plan: &Plan,
    index: usize,
    wiring: &Wiring,
    joins_late: bool,
) -> Result<Infallible, Failure> {
    join_cgroups(wiring, joins_late).during(Step::Cgroup)?;
    start_session(wiring).during(Step::Session)?;
    set_limits(plan).during(Step::Limits)?;
    if let Some(confinement) = &plan.confinement {
        let ruleset = wiring.ruleset.as_ref().ok_or(Errno::BADF).during(Step::Landlock)?;
        confine::landlock_enter(ruleset.as_fd()).during(Step::Landlock)?;
        confine::seccomp_install(&confinement.filter).during(Step::Seccomp)?;
    }
    Mask::NONE.restore();
    let command = plan.commands.get(index).ok_or(Errno::NOENT).during(Step::Exec)?;
    let mut errno = process::execute(&command.program, &command.argv, &plan.env);
    if errno == Errno::NOEXEC {
        errno = process::execute(c"/bin/sh", &command.argv_as_script, &plan.env);
    }
    Err(errno).during_item(Step::Exec, index)
}

fn join_cgroups(wiring: &Wiring, joins_late: bool) -> Result<()> {
    if let Some(cgroup) = wiring.cgroup.as_ref().filter(|_| joins_late) {
        let flags = OFlags::WRONLY | OFlags::CLOEXEC;
        rustix::io::write(
            rustix::fs::openat(cgroup, c"cgroup.procs", flags, Mode::empty())?,
            b"0",
        )?;
    }
    wiring.cgroup_tasks.iter().try_for_each(|tasks| rustix::io::write(tasks, b"0").map(drop))
}

/// A new session has no terminal but the run's own.
fn start_session(wiring: &Wiring) -> Result<()> {
    rustix::process::setsid()?;
    let stdio = [rustix::stdio::stdin(), rustix::stdio::stdout(), rustix::stdio::stderr()];
    if let Some((terminal, _)) = stdio.into_iter().zip(wiring.on_terminal).find(|(_, on)| *on) {
        rustix::process::ioctl_tiocsctty(terminal)?;
    }
    // The keeper has one thread, so this fires only if the keeper itself is killed.
    rustix::process::set_parent_process_death_signal(Some(Signal::KILL))
}

fn set_limits(plan: &Plan) -> Result<()> {
    let lower = |resource, value: u64| {
        let value = Some(
            rustix::process::getrlimit(resource).maximum.map_or(value, |most| most.min(value)),
        );
        rustix::process::setrlimit(resource, Rlimit { current: value, maximum: value })
    };
    if let Some(processes) = plan.limits.process_rlimit {
        lower(Resource::Nproc, processes)?;
    }
    if plan.confinement.is_some() {
        lower(Resource::Core, 0)?;
    }
    Ok(())
}
