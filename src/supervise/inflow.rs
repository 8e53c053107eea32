//! Carries input to the payload, without ever blocking the supervisor.
//!
//! The payload never gets the caller's own descriptor. Through /proc it could open a pipe's other
//! end, and write the next lines of a script that is being piped to a shell.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::event::PollFlags;
use rustix::fs::SeekFrom;
use rustix::io::Errno;
use rustix::stdio::stdin;
use rustix::termios::{LocalModes, tcgetattr};

use super::terminal::is_in_background;

const CHUNK: usize = 64 << 10;

pub(super) struct Inflow {
    /// The payload's pipe or terminal. It does not block.
    sink: Option<OwnedFd>,
    /// Whether more may come from our own stdin.
    reads_stdin: bool,
    is_terminal: bool,
    /// Whether other programs of a pipeline may be reading that terminal.
    shares_terminal: bool,
    /// The payload's end of the pipe, which shows how much of the input it left unread.
    unread: Option<OwnedFd>,
    pending: Vec<u8>,
    written: usize,
    total_read: u64,
}

impl Inflow {
    pub fn from_bytes(sink: OwnedFd, pending: Vec<u8>) -> Self {
        let sink = Some(sink).filter(|_| !pending.is_empty());
        Self {
            sink,
            reads_stdin: false,
            is_terminal: false,
            shares_terminal: false,
            unread: None,
            pending,
            written: 0,
            total_read: 0,
        }
    }

    pub fn from_stdin(sink: OwnedFd, unread: Option<OwnedFd>, owns_terminal: bool) -> Self {
        let (is_terminal, shares_terminal) = (rustix::termios::isatty(stdin()), !owns_terminal);
        Self {
            sink: Some(sink),
            reads_stdin: true,
            is_terminal,
            shares_terminal,
            unread,
            pending: Vec::new(),
            written: 0,
            total_read: 0,
        }
    }

    /// A job in the background must leave the keys to the shell, and one that feeds a pager must
    /// leave them to the pager, which reads them one by one.
    pub fn is_paused(&self) -> bool {
        let is_read_by_key = || {
            tcgetattr(stdin())
                .is_ok_and(|settings| !settings.local_modes.contains(LocalModes::ICANON))
        };
        self.reads_stdin
            && self.is_terminal
            && (is_in_background() || (self.shares_terminal && is_read_by_key()))
    }

    pub fn interest(&self) -> Option<(BorrowedFd<'_>, PollFlags)> {
        let sink = self.sink.as_ref()?;
        if self.written < self.pending.len() {
            return Some((sink.as_fd(), PollFlags::OUT));
        }
        (!self.is_paused()).then_some((stdin(), PollFlags::IN))
    }

    /// Moves what can be moved, and returns what it has just read.
    pub fn advance(&mut self) -> &[u8] {
        let Some(sink) = &self.sink else { return &[] };
        if self.written == self.pending.len() {
            return if self.is_paused() { &[] } else { self.read() };
        }
        match rustix::io::write(sink, &self.pending[self.written..]) {
            Ok(length) => self.written += length,
            Err(Errno::INTR | Errno::AGAIN) => {}
            Err(_) => self.sink = None,
        }
        if self.written == self.pending.len() && !self.reads_stdin {
            self.sink = None;
        }
        &[]
    }

    fn read(&mut self) -> &[u8] {
        self.pending.clear();
        self.pending.reserve(CHUNK);
        self.written = 0;
        match rustix::io::read(stdin(), rustix::buffer::spare_capacity(&mut self.pending)) {
            Ok(length @ 1..) => self.total_read += length as u64,
            Err(Errno::INTR | Errno::AGAIN) => {}
            Err(Errno::IO) if self.is_paused() => {}
            Ok(0) | Err(_) => (self.sink, self.reads_stdin) = (None, false),
        }
        &self.pending
    }

    /// Where stdin is a file that the payload left alone, puts back what was read ahead, for the
    /// caller's next command. It is all or nothing: the payload can change how much is in its pipe,
    /// and must not choose where a shell goes on reading its script.
    pub fn finish(self) {
        let Some(pipe) = self.unread.as_ref().filter(|_| self.total_read > 0) else { return };
        let in_pipe = rustix::io::ioctl_fionread(pipe).unwrap_or(0);
        if in_pipe + (self.pending.len() - self.written) as u64 == self.total_read {
            let _ = rustix::fs::seek(stdin(), SeekFrom::Current(-(self.total_read as i64)));
        }
    }
}
