//! Makes the payload the OOM killer's first choice.

use std::ffi::CStr;
use std::os::fd::OwnedFd;

use rustix::fs::{Mode, OFlags};

use super::Result;
use super::namespaces::open_to_write;

const FILE: &CStr = c"/proc/self/oom_score_adj";
const FIRST: &[u8] = b"1000\n";

/// The keeper's own score, which the payload inherits. It has to be opened early, because /proc is
/// read-only in the new root.
pub(super) struct OomScore(Option<OwnedFd>);

impl OomScore {
    /// Inside another run it cannot be written, and is already what we need.
    pub fn open() -> Result<Self> {
        match open_to_write(FILE) {
            Err(_) if is_first() == Ok(true) => Ok(Self(None)),
            file => file.map(|file| Self(Some(file))),
        }
    }

    pub fn step_forward(&self) -> Result<()> {
        self.0.iter().try_for_each(|file| rustix::io::write(file, FIRST).map(drop))
    }

    pub fn step_back(&self) {
        self.0.iter().for_each(|file| _ = rustix::io::write(file, b"0"));
    }
}

fn is_first() -> Result<bool> {
    let mut score = [0; 8];
    let file = rustix::fs::open(FILE, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())?;
    let length = rustix::io::read(file, &mut score)?;
    Ok(score.get(..length) == Some(FIRST))
}
