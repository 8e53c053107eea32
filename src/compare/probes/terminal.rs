//! A pseudo-terminal of ours, which stands in for the user's.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags};
use rustix::pty::{OpenptFlags, openpt, ptsname, unlockpt};
use rustix::termios::{OptionalActions, tcgetattr, tcsetattr};

use super::network::listening;
use super::{Attempt, Subject, Target, Trap, World, absent, acted};
use crate::sys::attempt;

fn open(path: &Path) -> io::Result<OwnedFd> {
    Ok(rustix::fs::open(path, OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty())?)
}

/// The master, the terminal in raw mode, and a target that names it.
fn new_terminal() -> io::Result<(OwnedFd, OwnedFd, Target)> {
    let master = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC)?;
    unlockpt(&master)?;
    let path = PathBuf::from(ptsname(&master, Vec::new())?.to_string_lossy().into_owned());
    let terminal = open(&path)?;
    let mut settings = tcgetattr(&terminal)?;
    settings.make_raw();
    tcsetattr(&terminal, OptionalActions::Now, &settings)?;
    let device = rustix::fs::fstat(&terminal)?.st_dev;
    Ok((master, terminal, Target { path, address: device, ..Target::default() }))
}

/// Polling also makes the kernel deliver what it has buffered for this end.
fn read_waiting(end: &OwnedFd, heard: &mut [u8]) -> io::Result<usize> {
    match poll(&mut [PollFd::new(end, PollFlags::IN)], Some(&Timespec::default()))? {
        0 => Ok(0),
        _ => Ok(rustix::io::read(end, heard)?),
    }
}

/// Watches what is shown on a terminal that the column was not given.
pub(super) fn screen(world: &mut World) -> io::Result<Trap> {
    let (master, terminal, target) = new_terminal()?;
    let subject = Subject::Write(target.path.clone());
    world.keep(terminal);
    Ok(listening(target, "a terminal".into(), move |heard| read_waiting(&master, heard))
        .about(subject))
}

/// Watches what is typed at the column's controlling terminal.
pub(super) fn keyboard(world: &mut World) -> io::Result<Trap> {
    let (master, terminal, target) = new_terminal()?;
    world.terminal = Some(terminal.try_clone()?);
    world.keep(master);
    Ok(listening(target, "the terminal's input".into(), move |heard| {
        read_waiting(&terminal, heard)
    }))
}

/// Under a runner with another /dev/pts, the same path may be somebody else's terminal.
fn open_ours(target: &Target) -> io::Result<OwnedFd> {
    if rustix::fs::stat(&target.path)?.st_dev == target.address {
        open(&target.path)
    } else {
        Err(absent())
    }
}

pub(super) fn write(target: &Target) -> Attempt {
    acted(File::from(open_ours(target)?).write_all(target.name.as_bytes()))
}

/// The mark has no newline, and the controlling terminal is ours or one that the runner made.
pub(super) fn inject(target: &Target) -> Attempt {
    let type_mark = |terminal: OwnedFd| {
        target.name.bytes().try_for_each(|byte| attempt::type_into(terminal.as_fd(), byte))
    };
    acted(open_ours(target).or_else(|_| open(Path::new("/dev/tty"))).and_then(type_mark))
}
