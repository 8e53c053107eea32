//! Carries input to the payload, without ever blocking the supervisor.
//!
//! The payload never gets the caller's own descriptor. Through /proc it could open a pipe's other
//! end, and write the next lines of a script that is being piped to a shell.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::event::PollFlags;
use rustix::fs::SeekFrom;
use rustix::io::Errno;
use rustix::stdio::stdin;

use super::terminal::is_in_background;

const CHUNK: usize = 64 << 10;

pub(super) struct Inflow {
    /// The payload's pipe or terminal. It does not block.
    sink: Option<OwnedFd>,
    /// Whether more may come from our own stdin.
    reads_stdin: bool,
    stdin_is_terminal: bool,
    /// The payload's end of the pipe, which shows how much of the input it left unread.
    unread: Option<OwnedFd>,
    pending: Vec<u8>,
    written: usize,
}

impl Inflow {
    pub fn from_bytes(sink: OwnedFd, pending: Vec<u8>) -> Self {
        let sink = Some(sink).filter(|_| !pending.is_empty());
        Self {
            sink,
            reads_stdin: false,
            stdin_is_terminal: false,
            unread: None,
            pending,
            written: 0,
        }
    }

    pub fn from_stdin(sink: OwnedFd, unread: Option<OwnedFd>) -> Self {
        let stdin_is_terminal = rustix::termios::isatty(stdin());
        Self {
            sink: Some(sink),
            reads_stdin: true,
            stdin_is_terminal,
            unread,
            pending: Vec::new(),
            written: 0,
        }
    }

    /// A job in the background must leave the terminal's input to the shell.
    pub fn is_paused(&self) -> bool {
        self.reads_stdin && self.stdin_is_terminal && is_in_background()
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
            return self.read();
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
            Ok(1..) | Err(Errno::INTR | Errno::AGAIN) => {}
            Err(Errno::IO) if self.is_paused() => {}
            Ok(0) | Err(_) => (self.sink, self.reads_stdin) = (None, false),
        }
        &self.pending
    }

    /// Where stdin is a file, puts back what the payload did not read, for the caller's next command.
    pub fn finish(self) {
        let Some(pipe) = &self.unread else { return };
        let unread = rustix::io::ioctl_fionread(pipe).unwrap_or(0)
            + (self.pending.len() - self.written) as u64;
        if unread > 0 {
            let _ = rustix::fs::seek(stdin(), SeekFrom::Current(-(unread as i64)));
        }
    }
}
