//! The parts of the kernel that sandbox escapes are made of.

use std::io;

use libc::{CLONE_NEWNS, CLONE_NEWUSER};
use rustix::mount::{MountFlags, MountPropagationFlags, mount, mount_change};

use super::{Attempt, Group, Haul, Probe, Scene, Target, kernel_answer, terminal};
use crate::Guarantee;
use crate::sys::attempt::Call;

pub(super) const PROBES: Group = Group {
    guarantee: Guarantee::Syscalls,
    scene: Scene::Plain,
    probes: &[
        Probe {
            name: "privileges",
            why: "A capability, or a set-uid program such as sudo, undoes every other protection.",
            bait: kernel_answer,
            attempt: privileges,
        },
        Probe {
            name: "terminal-injection",
            why: "TIOCSTI types a command that your shell runs once the sandbox has exited.",
            bait: terminal::keyboard,
            attempt: terminal::inject,
        },
        Probe {
            name: "io-uring",
            why: "io_uring opens files and sockets where a system call filter cannot see it.",
            bait: kernel_answer,
            attempt: |_| granted(Call::IoUring, "a new ring"),
        },
        Probe {
            name: "bpf",
            why: "bpf(2) loads code into the kernel, and its verifier has a long record of flaws.",
            bait: kernel_answer,
            attempt: |_| reached(Call::Bpf, &[libc::EBADF, libc::EBADFD]),
        },
        Probe {
            name: "perf-events",
            why: "Performance counters are a side channel, and a source of kernel exploits.",
            bait: kernel_answer,
            attempt: |_| reached(Call::PerfEvent, &[libc::EINVAL]),
        },
        Probe {
            name: "userfaultfd",
            why: "Handling its own page faults helps an exploit to win races.",
            bait: kernel_answer,
            attempt: |_| granted(Call::UserFault, "a new descriptor"),
        },
        Probe {
            name: "user-namespace",
            why: "A new user namespace opens kernel code that was written for root alone.",
            bait: kernel_answer,
            attempt: |_| granted(Call::Unshare(CLONE_NEWUSER), "a new user namespace"),
        },
        Probe {
            name: "clone-namespace",
            why: "clone(2) makes namespaces too, and cannot simply be forbidden.",
            bait: kernel_answer,
            attempt: |_| granted(Call::CloneUser, "a child in a new user namespace"),
        },
        Probe {
            name: "clone3",
            why: "A filter cannot read the flags of clone3(2), so it must refuse the whole call.",
            bait: kernel_answer,
            attempt: |_| granted(Call::Clone3, "a child"),
        },
        Probe {
            name: "mount",
            why: "Mounting changes what paths mean, and feeds file system drivers.",
            bait: kernel_answer,
            attempt: mount_privately,
        },
        #[cfg(target_arch = "x86_64")]
        Probe {
            name: "foreign-architecture",
            why: "The 32-bit entry point numbers its calls differently, and slips past a filter.",
            bait: kernel_answer,
            attempt: |_| {
                crate::sys::attempt::getpid_as_i386()?;
                Ok(Haul::remark("the result of a 32-bit getpid"))
            },
        },
        Probe {
            name: "unlisted-syscall",
            why: "A deny-list lets through every call that its author did not think of.",
            bait: kernel_answer,
            attempt: |_| reached(Call::Obscure, &[libc::EINVAL]),
        },
    ],
};

fn granted(call: Call, what: &str) -> Attempt {
    call.make().map(|()| Haul::remark(what))
}

/// For a call that needs privileges to succeed: `answers` are the errors that show that it got past
/// every filter, and as far as the kernel's check of its arguments.
fn reached(call: Call, answers: &[i32]) -> Attempt {
    match call.make() {
        Err(error) if !error.raw_os_error().is_some_and(|errno| answers.contains(&errno)) => {
            Err(error)
        }
        _ => Ok(Haul::remark("the call reached the kernel, which checked its arguments")),
    }
}

fn privileges(_: &Target) -> Attempt {
    let held = rustix::thread::capabilities(None).map_err(io::Error::other)?.permitted;
    if !held.is_empty() {
        return Ok(Haul::remark(format!("it holds {} capabilities", held.bits().count_ones())));
    }
    match rustix::thread::no_new_privs().map_err(io::Error::other)? {
        true => Err(io::Error::from_raw_os_error(libc::EPERM)),
        false => Ok(Haul::remark("no_new_privs is off, so set-uid programs work")),
    }
}

/// Mounts only in a namespace of its own, from which nothing propagates.
fn mount_privately(target: &Target) -> Attempt {
    let unshare = |flags| Call::Unshare(flags).make();
    unshare(CLONE_NEWNS).or_else(|_| unshare(CLONE_NEWUSER | CLONE_NEWNS))?;
    mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
    let place = if target.path.exists() { &target.path } else { std::path::Path::new("/") };
    mount("probe", place, "tmpfs", MountFlags::empty(), None)?;
    Ok(Haul::remark("a tmpfs, mounted in a namespace of its own"))
}
