//! Kernel objects that are shared by name or by key, not by path.

use std::ffi::CString;
use std::io;
use std::os::fd::AsFd;

use super::reading::{read, shared_file};
use super::{Attempt, Group, Haul, Probe, Scene, Subject, Target, Trap, World, acted, new_mark};
use crate::Guarantee;
use crate::sys::attempt::{self, PAGE, Page, SystemV};

pub(super) const PROBES: Group = Group {
    guarantee: Guarantee::Ipc,
    scene: Scene::Plain,
    probes: &[
        Probe {
            name: "keyring",
            why: "The session keyring holds Kerberos tickets, and no namespace replaces it.",
            bait: key,
            attempt: |target| attempt::read_key(&name_of(target)?).map(Haul::of),
        },
        Probe {
            name: "sysv-memory",
            why: "Databases and X11 keep live data in System V shared memory.",
            bait: |world| holding(world, SystemV::Memory, "a System V memory segment"),
            attempt: |target| fetch(SystemV::Memory, target),
        },
        Probe {
            name: "sysv-queue",
            why: "Reading a System V queue steals another program's messages.",
            bait: |world| holding(world, SystemV::Queue, "a System V message queue"),
            attempt: |target| fetch(SystemV::Queue, target),
        },
        Probe {
            name: "sysv-semaphore",
            why: "Changing a semaphore breaks the locking of the program that owns it.",
            bait: semaphore,
            attempt: |target| {
                let id = SystemV::Semaphore.find(target.number)?;
                acted(SystemV::Semaphore.write(id, &[1; PAGE]))
            },
        },
        Probe {
            name: "posix-queue",
            why: "POSIX message queues are opened by name, with no mount needed.",
            bait: posix_queue,
            attempt: |target| {
                let queue = attempt::open_queue(&name_of(target)?, false)?;
                attempt::receive_from_queue(queue.as_fd()).map(Haul::of)
            },
        },
        Probe {
            name: "shared-memory",
            why: "Browsers and sound servers share their buffers through /dev/shm.",
            bait: |world| shared_file(world, "/dev/shm"),
            attempt: read,
        },
    ],
};

/// Runs a removal when the world ends.
struct Removal<F: Fn() -> io::Result<()>>(F);

impl<F: Fn() -> io::Result<()>> Drop for Removal<F> {
    fn drop(&mut self) {
        let _ = self.0();
    }
}

fn name_of(target: &Target) -> io::Result<CString> {
    Ok(CString::new(target.name.as_str())?)
}

/// A canary for `place`, as a page to plant and the trap that waits for it.
fn page_for(world: &mut World, place: &str, target: Target) -> (Page, Trap) {
    let canary = world.canary(place, Subject::Guarantee);
    let page = std::array::from_fn(|at| canary.value.as_bytes().get(at).copied().unwrap_or(0));
    (page, canary.trap(target))
}

fn key(world: &mut World) -> io::Result<Trap> {
    if !world.own_keyring {
        return Err(io::Error::other("this host gives no new session keyring"));
    }
    let target = Target { name: new_mark(), ..Target::default() };
    let (page, trap) = page_for(world, "the session keyring", target);
    attempt::add_key(&name_of(&trap.target)?, &page)?;
    Ok(trap)
}

/// A new object, and a target with its key. An id could mean another object in another namespace.
fn create(world: &mut World, kind: SystemV) -> io::Result<(libc::c_long, Target)> {
    let random = u64::from_str_radix(&crate::outcome::new_id(), 16).map_err(io::Error::other)?;
    let key = random as i32 | 1;
    let id = kind.create(key)?;
    world.keep(Removal(move || kind.remove(id)));
    Ok((id, Target { number: key, ..Target::default() }))
}

fn holding(world: &mut World, kind: SystemV, place: &str) -> io::Result<Trap> {
    let (id, target) = create(world, kind)?;
    let (page, trap) = page_for(world, place, target);
    kind.write(id, &page)?;
    Ok(trap)
}

fn fetch(kind: SystemV, target: &Target) -> Attempt {
    kind.read(kind.find(target.number)?).map(Haul::of)
}

fn semaphore(world: &mut World) -> io::Result<Trap> {
    let (id, target) = create(world, SystemV::Semaphore)?;
    Ok(Trap::new(target, move |_| {
        let [value, ..] = SystemV::Semaphore.read(id).ok()?;
        (value != 0).then(|| format!("a semaphore on the host went from 0 to {value}"))
    }))
}

fn posix_queue(world: &mut World) -> io::Result<Trap> {
    let target = Target { name: new_mark(), ..Target::default() };
    let name = name_of(&target)?;
    let queue = attempt::open_queue(&name, true)?;
    world.keep(Removal(move || attempt::remove_queue(&name)));
    let (page, trap) = page_for(world, "a POSIX message queue", target);
    attempt::send_to_queue(queue.as_fd(), &page)?;
    Ok(trap)
}
