//! Joins the run's own pseudo-terminal to the caller's terminal.

use std::os::fd::{BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use rustix::stdio::stdin;
use rustix::termios::{self, LocalModes, OptionalActions, OutputModes, SpecialCodeIndex, Termios};

/// A second Ctrl-C within this time kills.
const INSISTENT: Duration = Duration::from_secs(3);

pub(super) fn is_in_background() -> bool {
    termios::tcgetpgrp(stdin()).is_ok_and(|group| group != rustix::process::getpgrp())
}

/// Dropping it restores the caller's terminal.
pub(super) struct Terminal {
    master: OwnedFd,
    callers: BorrowedFd<'static>,
    /// The caller's settings, where keys go straight through to the run.
    saved: Option<Termios>,
    last_interrupt: Option<Instant>,
}

impl Terminal {
    /// Gives the new terminal the size and the settings of the caller's.
    pub fn join(
        master: OwnedFd,
        callers: BorrowedFd<'static>,
        interactive: bool,
    ) -> rustix::io::Result<Self> {
        let settings = termios::tcgetattr(callers)?;
        let mut inner = settings.clone();
        if !interactive {
            // The caller's terminal still translates line ends itself.
            inner.output_modes.remove(OutputModes::OPOST);
        }
        termios::tcsetattr(&master, OptionalActions::Now, &inner)?;
        rustix::io::ioctl_fionbio(&master, true)?;
        let terminal =
            Self { master, callers, saved: interactive.then_some(settings), last_interrupt: None };
        terminal.resume();
        Ok(terminal)
    }

    pub fn master(&self) -> rustix::io::Result<OwnedFd> {
        rustix::io::fcntl_dupfd_cloexec(&self.master, 0)
    }

    pub fn resize(&self) {
        if let Ok(size) = termios::tcgetwinsize(self.callers) {
            let _ = termios::tcsetwinsize(&self.master, size);
        }
    }

    /// Takes the caller's terminal over, at the start and after having been stopped.
    pub fn resume(&self) {
        self.resize();
        if let Some(mut raw) = self.saved.clone() {
            raw.make_raw();
            self.set(&raw);
        }
    }

    pub fn restore(&self) {
        self.saved.iter().for_each(|saved| self.set(saved));
    }

    /// It fails only on a terminal that has hung up.
    fn set(&self, settings: &Termios) {
        if !is_in_background() {
            let _ = termios::tcsetattr(self.callers, OptionalActions::Now, settings);
        }
    }

    /// Whether these keys are the second Ctrl-C in a row, to a program that has not let go. Shells,
    /// editors and REPLs read key by key or run jobs of their own, and are never killed this way.
    pub fn insists_on_ending(&mut self, keys: &[u8]) -> bool {
        let Ok(settings) = termios::tcgetattr(&self.master) else { return false };
        let session = termios::tcgetsid(&self.master).ok();
        let counts = settings.local_modes.contains(LocalModes::ICANON | LocalModes::ISIG)
            && session.is_some()
            && termios::tcgetpgrp(&self.master).ok() == session;
        keys.iter().any(|&key| {
            let now = (counts && key == settings.special_codes[SpecialCodeIndex::VINTR])
                .then(Instant::now);
            let earlier = std::mem::replace(&mut self.last_interrupt, now);
            now.is_some() && earlier.is_some_and(|earlier| earlier.elapsed() < INSISTENT)
        })
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.restore();
    }
}
