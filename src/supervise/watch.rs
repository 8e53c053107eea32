//! The event loop of a started run: streams, timers, signals and the keeper's reports.

use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::process::Signal;

use super::Io;
use super::streams::Streams;
use super::watchdog::Watchdog;
use crate::Limit;
use crate::launch::{Ending, Failure, Keeper, Order, Report};
use crate::sys::signals::{self, Mask, SignalQueue};

/// After we have ended a run: how long a reader that takes nothing can hold up the result.
const PATIENCE_WITH_READER: Duration = Duration::from_millis(250);
/// A keeper that has not ended the run by then is killed itself.
const PATIENCE_WITH_KEEPER: Duration = Duration::from_secs(5);
/// A shell brings a job to the foreground without telling it.
const FOREGROUND_CHECK: Duration = Duration::from_millis(200);

/// The first of these reaches the payload, and the second kills it.
const ENDING_SIGNALS: [i32; 4] = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT];

/// Under nohup a run is meant to outlive the terminal.
pub(crate) fn ending_signals() -> impl Iterator<Item = i32> {
    ENDING_SIGNALS
        .into_iter()
        .filter(|&signal| signal != libc::SIGHUP || !signals::is_ignored(signal))
}

/// Takes over the signals that [`Watch`] handles, for the whole process. Call it before any thread
/// is started.
pub(crate) fn catch_signals() -> rustix::io::Result<SignalQueue> {
    let others =
        [libc::SIGUSR1, libc::SIGUSR2, libc::SIGALRM, libc::SIGWINCH, libc::SIGTSTP, libc::SIGCONT];
    // Blocked, these two turn a background job's use of the terminal into an error instead of a stop.
    Mask::of([libc::SIGTTIN, libc::SIGTTOU]).block();
    SignalQueue::new(Mask::of(ending_signals().chain(others)))
}

/// Why the supervisor ended a run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Stop {
    Limit(Limit),
    Cancelled,
}

pub(super) enum End {
    Ended(Ending),
    Failed(Failure),
    /// The keeper was killed.
    Lost,
}

#[derive(Clone, Copy)]
enum Event {
    Report,
    Signal,
    Cancel,
    Input,
    Output(usize),
}

pub(super) struct Watch<'a, 'io, 'w> {
    pub keeper: &'a Keeper,
    pub streams: &'a mut Streams,
    pub watchdog: Watchdog<'w>,
    pub io: &'a mut Io<'io>,
    pub deadline: Option<Instant>,
    /// What the output limit leaves.
    pub allowance: u64,
    pub end: Option<End>,
    pub stop: Option<Stop>,
    pub was_signalled: bool,
}

impl Watch<'_, '_, '_> {
    /// Returns once no process is left, and the output has been passed on or given up.
    pub fn until_done(&mut self) {
        while self.end.is_none() || !self.streams.outflows.iter().all(|outflow| outflow.is_done()) {
            let events = self.wait();
            let is_overdue = self.deadline.is_some_and(|deadline| deadline <= Instant::now());
            if self.end.is_some() && events.is_empty() && is_overdue {
                return;
            }
            events.into_iter().for_each(|event| self.handle(event));
            if self.end.is_none() {
                self.check_limits();
            } else if self.stop.is_some() || self.wants_to_leave() {
                self.deadline = Some(Instant::now() + PATIENCE_WITH_READER);
            }
        }
    }

    /// A payload that handled a signal and went on has its output delivered like any other.
    fn wants_to_leave(&self) -> bool {
        self.was_signalled && !matches!(self.end, Some(End::Ended(Ending { wait_status: 0, .. })))
    }

    fn wait(&self) -> Vec<Event> {
        let outflows = self.streams.outflows.iter().enumerate();
        let drainable = outflows.clone().filter(|(_, outflow)| outflow.can_drain_now());
        let drainable: Vec<_> = drainable.map(|(index, _)| Event::Output(index)).collect();
        if !drainable.is_empty() {
            return drainable;
        }
        let (is_running, readable) = (self.end.is_none(), |fd| (fd, PollFlags::IN));
        let cancel = self.io.cancel.as_ref().filter(|_| self.stop.is_none());
        let interests = [
            (Event::Report, is_running.then(|| readable(self.keeper.channel.as_fd()))),
            (Event::Signal, self.io.signals.map(|signals| readable(signals.as_fd()))),
            (Event::Cancel, cancel.map(|cancel| readable(cancel.event()))),
            (Event::Input, self.streams.inflow.interest().filter(|_| is_running)),
        ];
        let outputs = outflows.map(|(index, outflow)| (Event::Output(index), outflow.interest()));
        let (events, mut fds): (Vec<_>, Vec<_>) = outputs
            .chain(interests)
            .filter_map(|(event, interest)| {
                interest.map(|(fd, flags)| (event, PollFd::from_borrowed_fd(fd, flags)))
            })
            .unzip();
        let timeout = self.next_wake().map(|wake| wake.saturating_duration_since(Instant::now()));
        // An interrupted poll reports nothing, and the loop comes back to it.
        let _ = rustix::event::poll(
            &mut fds,
            timeout.and_then(|time| Timespec::try_from(time).ok()).as_ref(),
        );
        events
            .into_iter()
            .zip(fds)
            .filter(|(_, fd)| !fd.revents().is_empty())
            .map(|(event, _)| event)
            .collect()
    }

    fn next_wake(&self) -> Option<Instant> {
        let is_watched = self.end.is_none() && self.stop.is_none();
        let sample = self.watchdog.next_sample().filter(|_| is_watched);
        let foreground = (is_watched && self.streams.inflow.is_paused())
            .then(|| Instant::now() + FOREGROUND_CHECK);
        [self.deadline, sample, foreground].into_iter().flatten().min()
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Report => self.take_report(),
            Event::Signal => self
                .io
                .signals
                .and_then(SignalQueue::take)
                .into_iter()
                .for_each(|signal| self.on_signal(signal)),
            Event::Cancel => self.stop(Stop::Cancelled),
            Event::Input => {
                let keys = self.streams.inflow.advance();
                if self
                    .streams
                    .terminal
                    .as_mut()
                    .is_some_and(|terminal| terminal.insists_on_ending(keys))
                {
                    self.stop(Stop::Cancelled);
                }
            }
            Event::Output(index) => {
                let outflow = &mut self.streams.outflows[index];
                outflow.advance(&mut self.allowance, &mut self.io.listener);
                if outflow.cut_short {
                    self.stop(Stop::Limit(Limit::MaxOutput));
                }
            }
        }
    }

    fn take_report(&mut self) {
        self.end = Some(match self.keeper.channel.next_report() {
            Some(Report::Ended(ending)) => End::Ended(ending),
            Some(Report::Failed(failure)) => End::Failed(failure),
            Some(Report::Ready | Report::Handover(..)) => return,
            None => End::Lost,
        });
        // The time limit is for the payload, not for a slow reader of what it wrote.
        self.deadline = None;
        self.streams.outflows.iter_mut().for_each(|outflow| outflow.start_draining());
    }

    fn on_signal(&mut self, signal: i32) {
        let forward = |signal: i32| self.keeper.channel.order(Order::Signal(signal as u8));
        let terminal = self.streams.terminal.as_ref();
        match signal {
            libc::SIGWINCH => terminal.into_iter().for_each(|terminal| terminal.resize()),
            libc::SIGTSTP => {
                forward(libc::SIGSTOP);
                terminal.into_iter().for_each(|terminal| terminal.restore());
                let _ = rustix::process::kill_process(rustix::process::getpid(), Signal::STOP);
            }
            libc::SIGCONT => {
                terminal.into_iter().for_each(|terminal| terminal.resume());
                forward(signal);
            }
            _ if !ENDING_SIGNALS.contains(&signal) => forward(signal),
            _ if self.was_signalled || self.end.is_some() => self.stop(Stop::Cancelled),
            _ => {
                // A stopped payload would not see it.
                [signal, libc::SIGCONT].into_iter().for_each(forward);
                self.was_signalled = true;
            }
        }
    }

    fn check_limits(&mut self) {
        let is_overdue = self.deadline.is_some_and(|deadline| deadline <= Instant::now());
        if self.stop.is_some() && is_overdue {
            self.keeper.kill();
            self.deadline = None;
        } else if is_overdue {
            self.stop(Stop::Limit(Limit::Timeout));
        } else if self.stop.is_none()
            && let Some(limit) = self.watchdog.sample()
        {
            self.stop(Stop::Limit(limit));
        }
    }

    fn stop(&mut self, why: Stop) {
        if self.stop.is_none() {
            self.stop = Some(why);
            self.deadline = Some(Instant::now() + PATIENCE_WITH_KEEPER);
            self.keeper.end_run();
        }
    }
}
