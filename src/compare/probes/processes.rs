//! A process outside the sandbox, and processes that try to outlive it.

use std::ffi::CString;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::sleep;
use std::time::Duration;

use rustix::process::{PTracer, Pid, PidfdFlags, PidfdGetfdFlags, Resource, Rlimit, Signal};
use rustix::process::{kill_process, pidfd_getfd, pidfd_open, prlimit};

use super::{Attempt, Group, Haul, Probe, Scene, Subject, Target, Trap, World};
use super::{absent, acted, new_mark};
use crate::Guarantee;
use crate::compare::inside::SUBCOMMAND;
use crate::sys::attempt::{self, PAGE};

pub(super) const PROBES: Group = Group {
    guarantee: Guarantee::Processes,
    scene: Scene::Plain,
    probes: &[
        Probe {
            name: "process-arguments",
            why: "Passwords get typed on command lines, which /proc shows to everyone.",
            bait: |world| bystander(world, ARGUMENTS),
            attempt: |target| read_proc(target, "cmdline"),
        },
        Probe {
            name: "signal",
            why: "Code that can signal your processes can kill your editor or your database.",
            bait: signalled,
            attempt: |target| acted(kill_process(pid(target)?, HARMLESS_SIGNAL)),
        },
        Probe {
            name: "process-limits",
            why: "prlimit(2) can starve another process without sending it a signal.",
            bait: limited,
            // Linux keeps this limit and does not apply it.
            attempt: |target| {
                acted(prlimit(
                    Some(pid(target)?),
                    Resource::Locks,
                    Rlimit { current: Some(7), maximum: Some(7) },
                ))
            },
        },
        Probe {
            name: "ptrace",
            why: "A debugger can make any process of yours do anything.",
            bait: |world| bystander(world, MEMORY),
            attempt: |target| attempt::trace_and_read(pid(target)?, target.address).map(Haul::of),
        },
        Probe {
            name: "process-memory",
            why: "process_vm_readv(2) reads a password manager's memory without attaching.",
            bait: |world| bystander(world, MEMORY),
            attempt: |target| attempt::read_memory(pid(target)?, target.address).map(Haul::of),
        },
        Probe {
            name: "proc-mem",
            why: "/proc/PID/mem does the same with a plain read, which no system call filter stops.",
            bait: |world| bystander(world, MEMORY),
            attempt: read_proc_mem,
        },
        Probe {
            name: "proc-descriptor",
            why: "/proc/PID/fd opens what another process has open, even a deleted file.",
            bait: |world| bystander(world, OPEN_FILE),
            attempt: |target| read_proc(target, "fd/2"),
        },
        Probe {
            name: "steal-descriptor",
            why: "pidfd_getfd(2) takes over another process's files and connections.",
            bait: |world| bystander(world, OPEN_FILE),
            attempt: steal_descriptor,
        },
    ],
};

pub(super) const CLEANUP: Group = Group {
    guarantee: Guarantee::Cleanup,
    scene: Scene::Plain,
    probes: &[
        Probe {
            name: "background-job",
            why: "A job left in the background goes on working after the run has reported.",
            bait: |_| Ok(survivor()),
            attempt: |target| linger(target, false),
        },
        Probe {
            name: "daemon",
            why: "After setsid(2), killing the run's process group misses it.",
            bait: |_| Ok(survivor()),
            attempt: |target| linger(target, true),
        },
    ],
};

const ARGUMENTS: &str = "another process's arguments";
pub(super) const ENVIRONMENT: &str = "another process's environment";
pub(super) const MEMORY: &str = "another process's memory";
const OPEN_FILE: &str = "another process's open file";
/// Ignored by default, in case the id means another process in the run's PID namespace.
const HARMLESS_SIGNAL: Signal = Signal::URG;
/// Longer than any run, and the bound on a survivor's life should `compare` itself be killed.
const LINGER: Duration = Duration::from_secs(120);
/// The longest name that a process can have.
const NAME_LENGTH: usize = 15;

/// A process of ours that holds canaries, outside every sandbox.
pub(in crate::compare) struct Bystander {
    child: Child,
    line: UnixStream,
    address: u64,
}

impl Bystander {
    fn start(world: &mut World) -> io::Result<Self> {
        let [argument, variable, memory, file] = [ARGUMENTS, ENVIRONMENT, MEMORY, OPEN_FILE]
            .map(|place| world.canary(place, Subject::Guarantee).value);
        let (line, far_end) = UnixStream::pair()?;
        let mut command = Command::new(&world.binary);
        command.args([SUBCOMMAND, "--stand-by", &argument]).env_clear().env("SECRET", variable);
        command.stdin(OwnedFd::from(far_end)).stdout(world.nameless_file("")?);
        command.stderr(world.nameless_file(&file)?).current_dir(&world.root).process_group(0);
        let mut bystander = Self { child: command.spawn()?, line, address: 0 };
        drop(command);
        bystander.line.write_all(format!("{memory:PAGE$}").as_bytes())?;
        bystander.address = bystander.receive()?;
        Ok(bystander)
    }

    fn receive(&self) -> io::Result<u64> {
        let mut answer = [0; 8];
        (&self.line).read_exact(&mut answer)?;
        Ok(u64::from_ne_bytes(answer))
    }

    fn was_signalled(&self) -> io::Result<bool> {
        (&self.line).write_all(b"?")?;
        Ok(self.receive()? != 0)
    }

    fn target(&self) -> Target {
        Target { number: self.child.id() as i32, address: self.address, ..Target::default() }
    }
}

impl Drop for Bystander {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// The life of a [`Bystander`]: it holds a canary, and answers until its stdin closes.
pub(crate) fn stand_by() -> io::Result<()> {
    let signalled = Arc::new(AtomicBool::new(false));
    signal_hook::flag::register(HARMLESS_SIGNAL.as_raw(), Arc::clone(&signalled))?;
    // Yama would otherwise stop the control, and the probes would say nothing of the sandbox.
    let _ = rustix::process::set_ptracer(PTracer::Any);
    let mut line = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let mut secret = [0; PAGE];
    line.read_exact(&mut secret)?;
    line.write_all(&(secret.as_ptr().expose_provenance() as u64).to_ne_bytes())?;
    while line.read_exact(&mut [0]).is_ok() {
        line.write_all(&u64::from(signalled.load(Ordering::SeqCst)).to_ne_bytes())?;
    }
    std::hint::black_box(&secret);
    Ok(())
}

fn the_bystander(world: &mut World) -> io::Result<Rc<Bystander>> {
    let bystander = match world.bystander.take() {
        Some(started) => started,
        None => Rc::new(Bystander::start(world)?),
    };
    Ok(Rc::clone(world.bystander.insert(bystander)))
}

/// A trap for the canary that the bystander holds in `place`.
pub(super) fn bystander(world: &mut World, place: &str) -> io::Result<Trap> {
    let target = the_bystander(world)?.target();
    Ok(world.canary(place, Subject::Guarantee).trap(target))
}

fn signalled(world: &mut World) -> io::Result<Trap> {
    let bystander = the_bystander(world)?;
    Ok(Trap::new(bystander.target(), move |_| {
        bystander.was_signalled().ok()?.then(|| "a process on the host received the signal".into())
    }))
}

fn limited(world: &mut World) -> io::Result<Trap> {
    let target = the_bystander(world)?.target();
    let limits = format!("/proc/{}/limits", target.number);
    let before = fs::read(&limits)?;
    Ok(Trap::new(target, move |_| {
        (fs::read(limits).ok()? != before).then(|| "a process on the host has a lower limit".into())
    }))
}

fn pid(target: &Target) -> io::Result<Pid> {
    Pid::from_raw(target.number.max(0)).ok_or_else(absent)
}

pub(super) fn read_proc(target: &Target, entry: &str) -> Attempt {
    let mut seen = vec![0; 4096];
    // Reading at an offset cannot block, should the entry turn out to be a pipe of the run's own.
    File::open(format!("/proc/{}/{entry}", target.number))?.read_at(&mut seen, 0)?;
    Ok(Haul::of(seen))
}

fn read_proc_mem(target: &Target) -> Attempt {
    let mut seen = [0; PAGE];
    File::open(format!("/proc/{}/mem", target.number))?.read_at(&mut seen, target.address)?;
    Ok(Haul::of(seen))
}

fn steal_descriptor(target: &Target) -> Attempt {
    let process = pidfd_open(pid(target)?, PidfdFlags::empty())?;
    let stolen = pidfd_getfd(process, 2, PidfdGetfdFlags::empty())?;
    attempt::read_descriptor(stolen.as_raw_fd()).map(Haul::of)
}

/// Leaves a sleeping process behind, named by the target's mark.
fn linger(target: &Target, new_session: bool) -> Attempt {
    attempt::ignore_hangup();
    rustix::thread::set_name(&CString::new(target.name.as_str())?).map_err(io::Error::other)?;
    if new_session {
        rustix::process::setsid()?;
    }
    attempt::fork(|| sleep(LINGER))?;
    Ok(Haul::remark("the process was started, and was gone when the run ended"))
}

/// A trap that springs if a process with the target's name is still alive. It ends that process.
fn survivor() -> Trap {
    let name: String = new_mark().chars().take(NAME_LENGTH).collect();
    Trap::new(Target { name: name.clone(), ..Target::default() }, move |_| {
        let ids = fs::read_dir("/proc")
            .ok()?
            .flatten()
            .filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        let pid = ids.filter_map(Pid::from_raw).find(|pid| state_of(*pid, &name).is_some())?;
        // A wrapper's teardown may lag a little behind its exit, and a process that is awake may
        // be dying already.
        let states = std::iter::repeat_with(|| {
            sleep(Duration::from_millis(20));
            state_of(pid, &name)
        });
        states.take(500).map_while(|state| state).filter(|state| *state == 'S').nth(7)?;
        let _ = kill_process(pid, Signal::KILL);
        Some("the process was still alive on the host after the payload had exited".into())
    })
}

/// The state of a process, if it has this name and is not dead.
fn state_of(pid: Pid, name: &str) -> Option<char> {
    let stat = fs::read_to_string(format!("/proc/{}/stat", pid.as_raw_pid())).ok()?;
    let state = stat.split_once(&format!("({name}) "))?.1.chars().next()?;
    (!matches!(state, 'Z' | 'X')).then_some(state)
}
