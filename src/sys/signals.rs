//! Signal masks and dispositions. Nothing here allocates.
//!
//! These are raw calls, because libc's wrappers skip the two signals that it keeps for itself.

use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd};
use std::ptr;

use rustix::event::{PollFd, PollFlags};
use rustix::io::Result;

use super::checked;

/// A set of signals, as the kernel stores it.
#[derive(Clone, Copy)]
pub(crate) struct Mask(u64);

impl Mask {
    pub const ALL: Self = Self(u64::MAX);
    pub const NONE: Self = Self(0);

    pub fn of(signals: impl IntoIterator<Item = i32>) -> Self {
        Self(signals.into_iter().fold(0, |mask, signal| mask | 1 << (signal - 1)))
    }

    /// Adds these to the calling thread's blocked signals, and returns the earlier mask.
    pub fn block(self) -> Self {
        self.apply(libc::SIG_BLOCK)
    }

    /// Makes these the calling thread's blocked signals.
    pub fn restore(self) {
        self.apply(libc::SIG_SETMASK);
    }

    fn apply(self, how: i32) -> Self {
        let mut earlier = 0u64;
        // SAFETY: both pointers are to sets of the size given. With a valid `how` it cannot fail.
        unsafe { libc::syscall(libc::SYS_rt_sigprocmask, how, &self.0, &raw mut earlier, 8usize) };
        Self(earlier)
    }
}

pub(crate) fn reset_all() {
    (1..=64).filter(|signal| ![libc::SIGKILL, libc::SIGSTOP].contains(signal)).for_each(reset);
}

/// Sets a signal's disposition to the default.
pub(crate) fn reset(signal: i32) {
    let default = [0u64; 4];
    // SAFETY: all zeroes is a kernel `sigaction` with SIG_DFL, and it outlives the call.
    unsafe { libc::syscall(libc::SYS_rt_sigaction, signal, &default, ptr::null::<u8>(), 8usize) };
}

pub(crate) fn is_ignored(signal: i32) -> bool {
    let mut action = [0usize; 4];
    // SAFETY: `action` is as large as a kernel `sigaction`, whose first field is the handler.
    unsafe {
        libc::syscall(libc::SYS_rt_sigaction, signal, ptr::null::<u8>(), &raw mut action, 8usize)
    };
    action[0] == libc::SIG_IGN
}

/// Delivers blocked signals through a descriptor.
pub(crate) struct SignalQueue(OwnedFd);

impl SignalQueue {
    /// Blocks `signals` in this thread, and so in the threads that it starts later.
    pub fn new(signals: Mask) -> Result<Self> {
        signals.block();
        let flags = libc::SFD_CLOEXEC | libc::SFD_NONBLOCK;
        // SAFETY: the pointer is to a set of the size given.
        let fd =
            checked(unsafe { libc::syscall(libc::SYS_signalfd4, -1, &signals.0, 8usize, flags) })?;
        // SAFETY: the descriptor is new, and nothing else owns it.
        Ok(Self(unsafe { OwnedFd::from_raw_fd(fd as i32) }))
    }

    /// Waits for the next signal.
    pub fn wait(&self) -> i32 {
        loop {
            let _ = rustix::event::poll(&mut [PollFd::new(self, PollFlags::IN)], None);
            if let Some(signal) = self.take() {
                return signal;
            }
        }
    }

    /// The next pending signal, if there is one.
    pub fn take(&self) -> Option<i32> {
        let mut info = [0u8; size_of::<libc::signalfd_siginfo>()];
        rustix::io::read(&self.0, &mut info).ok()?;
        info.first_chunk().map(|number| i32::from_ne_bytes(*number))
    }
}

impl AsFd for SignalQueue {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
