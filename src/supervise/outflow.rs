//! Carries one output stream of the payload to the caller, without ever waiting for either side.

use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use rustix::event::PollFlags;
use rustix::fs::FileType;
use rustix::io::Errno;
use rustix::pipe::SpliceFlags;

use super::capture::Capture;
use super::sink::Sink;
use super::{Listener, Stream};
use crate::Output;
use crate::redact::Redacting;

const CHUNK: usize = 64 << 10;
/// A stream that has carried this much gets pipes of this size.
const LARGE_PIPE: u64 = 1 << 20;
/// Being woken for each write of a fast writer halves its rate, so its pipe gets this long to fill.
const BREATHER: Duration = Duration::from_micros(100);
/// Less is a message that somebody may wait for, and more needs no breather.
const BULK: Range<u64> = 4096..LARGE_PIPE / 4;

pub(super) struct Outflow {
    pub stream: Stream,
    /// `None` once it has ended, or nobody reads on.
    source: Option<OwnedFd>,
    sink: Option<Sink>,
    kept: Option<(Redacting, Capture)>,
    /// Read, and from `written` on not yet passed to the sink.
    pending: Vec<u8>,
    written: usize,
    sink_is_full: bool,
    total: u64,
    /// After the run has ended: how much more can be in the pipe.
    left_to_drain: Option<u64>,
    pub cut_short: bool,
    pub sink_error: Option<Errno>,
}

impl Outflow {
    /// `source` must not block.
    pub fn new(
        stream: Stream,
        source: OwnedFd,
        sink: Option<Sink>,
        kept: Option<(Redacting, Capture)>,
    ) -> Self {
        Self {
            stream,
            source: Some(source),
            sink,
            kept,
            pending: Vec::new(),
            written: 0,
            sink_is_full: false,
            total: 0,
            left_to_drain: None,
            cut_short: false,
            sink_error: None,
        }
    }

    fn waits_for_sink(&self) -> bool {
        self.sink_is_full || self.written < self.pending.len()
    }

    /// What to poll for. A stream that is draining needs no poll to be read.
    pub fn interest(&self) -> Option<(BorrowedFd<'_>, PollFlags)> {
        match self.sink.as_ref().filter(|_| self.waits_for_sink()) {
            Some(sink) => Some((sink.fd, PollFlags::OUT)),
            None => self.source.as_ref().map(|source| (source.as_fd(), PollFlags::IN)),
        }
    }

    pub fn is_done(&self) -> bool {
        self.interest().is_none()
    }

    pub fn can_drain_now(&self) -> bool {
        self.left_to_drain.is_some() && self.source.is_some() && !self.waits_for_sink()
    }

    /// No process of the run writes any more, so an empty pipe is the end.
    pub fn start_draining(&mut self) {
        self.left_to_drain = Some(2 * LARGE_PIPE);
    }

    /// Moves what can be moved. `allowance` is what the output limit leaves.
    pub fn advance(&mut self, allowance: &mut u64, listener: &mut Option<Listener>) {
        if self.waits_for_sink() {
            return self.feed_sink();
        }
        let Some(source) = &self.source else { return };
        let splices_to = self
            .sink
            .as_ref()
            .filter(|sink| sink.kind == FileType::Fifo && self.kept.is_none() && *allowance > 0)
            .map(|sink| sink.fd);
        let moved = match splices_to {
            Some(sink) => {
                let most = (*allowance).min(LARGE_PIPE) as usize;
                rustix::pipe::splice(source, None, sink, None, most, SpliceFlags::NONBLOCK)
            }
            None => self.read(*allowance, listener),
        };
        match moved {
            Ok(length @ 1..) => {
                let is_bulk = self.total >= LARGE_PIPE && BULK.contains(&(length as u64));
                self.count(length as u64, allowance);
                if is_bulk && splices_to.is_some() && !self.has_unread() {
                    std::thread::sleep(BREATHER);
                }
            }
            Err(Errno::INTR) => {}
            Err(Errno::AGAIN) if self.has_unread() => self.sink_is_full = splices_to.is_some(),
            Err(Errno::AGAIN) if self.left_to_drain.is_none() => {}
            Err(errno) if splices_to.is_some() && errno != Errno::AGAIN => self.lose_sink(errno),
            Ok(0) | Err(_) => self.source = None,
        }
    }

    fn has_unread(&self) -> bool {
        self.source
            .as_ref()
            .is_some_and(|source| rustix::io::ioctl_fionread(source).is_ok_and(|unread| unread > 0))
    }

    fn read(
        &mut self,
        allowance: u64,
        listener: &mut Option<Listener>,
    ) -> rustix::io::Result<usize> {
        let source = self.source.as_ref().ok_or(Errno::BADF)?;
        self.pending.clear();
        self.pending.reserve(CHUNK);
        let length = rustix::io::read(source, rustix::buffer::spare_capacity(&mut self.pending));
        self.written = 0;
        if length? as u64 > allowance {
            self.pending.truncate(allowance as usize);
            self.cut_short = true;
        }
        if let Some((redacting, capture)) = &mut self.kept {
            let mut clean = Vec::new();
            redacting.push(&self.pending, &mut clean);
            deliver(self.stream, &clean, capture, listener);
        }
        if self.sink.is_none() {
            self.written = self.pending.len();
        }
        Ok(self.pending.len())
    }

    fn count(&mut self, length: u64, allowance: &mut u64) {
        if self.total < LARGE_PIPE && self.total + length >= LARGE_PIPE {
            let sink = self.sink.as_ref().map(|sink| sink.fd);
            self.source.iter().map(AsFd::as_fd).chain(sink).for_each(enlarge);
        }
        self.total += length;
        *allowance -= length;
        self.left_to_drain = self.left_to_drain.map(|left| left.saturating_sub(length));
        if self.left_to_drain == Some(0) {
            self.source = None;
        }
    }

    fn feed_sink(&mut self) {
        self.sink_is_full = false;
        let (Some(sink), rest @ [_, ..]) = (&self.sink, &self.pending[self.written..]) else {
            return;
        };
        match sink.write(rest) {
            Ok(length) => self.written += length,
            Err(Errno::INTR | Errno::AGAIN) => {}
            Err(errno) => self.lose_sink(errno),
        }
    }

    /// Closing our end gives the payload the SIGPIPE that it would get without us.
    fn lose_sink(&mut self, errno: Errno) {
        self.sink_error = Some(errno)
            .filter(|errno| !matches!(*errno, Errno::PIPE | Errno::CONNRESET | Errno::IO));
        (self.sink, self.source, self.written) = (None, None, self.pending.len());
    }

    pub fn finish(self, listener: &mut Option<Listener>) -> Output {
        let truncated = self.cut_short || !self.is_done();
        let Some((mut redacting, mut capture)) = self.kept else {
            return Output { bytes: Vec::new(), total_bytes: self.total, truncated };
        };
        // What the redactor holds back of a stream that was cut may be most of a secret.
        if !truncated {
            let mut clean = Vec::new();
            redacting.finish(&mut clean);
            deliver(self.stream, &clean, &mut capture, listener);
        }
        capture.finish(self.total, truncated)
    }
}

/// Only speed depends on it, so it may fail, as on what is no pipe.
fn enlarge(pipe: BorrowedFd) {
    if rustix::pipe::fcntl_getpipe_size(pipe).is_ok_and(|size| size < LARGE_PIPE as usize) {
        let _ = rustix::pipe::fcntl_setpipe_size(pipe, LARGE_PIPE as usize);
    }
}

fn deliver(stream: Stream, clean: &[u8], capture: &mut Capture, listener: &mut Option<Listener>) {
    capture.push(clean);
    if let Some(listener) = listener.as_mut().filter(|_| !clean.is_empty()) {
        listener(stream, clean);
    }
}
