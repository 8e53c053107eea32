//! The messages between the supervisor and the keeper.

use std::io::{IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::io::{Errno, retry_on_intr};
use rustix::net::{
    AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, Shutdown, SocketFlags, SocketType,
};

use super::Result;

macro_rules! numbered {
    ($(#[$doc:meta])* $type:ident { $($variant:ident),+ $(,)? }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub(crate) enum $type { $($variant),+ }

        impl $type {
            fn from_number(number: u64) -> Option<Self> {
                [$(Self::$variant),+].get(number as usize).copied()
            }
        }
    };
}

numbered! {
    /// A step of the launch.
    Step {
        Fork, Namespaces, Descriptors, Session, IdMaps, Hostname, PidMax, Network, Loopback, Listen, Stage,
        Root, Pivot, Terminal, Capabilities, Workdir, Rule, Cgroup, Limits, Landlock, Seccomp, Exec,
    }
}

numbered! {
    /// A descriptor that only the keeper can open, and the supervisor needs.
    Handover { Terminal, Listener, Stage }
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Failure {
    pub step: Step,
    /// Which of the plan's items of that step failed.
    pub index: usize,
    pub errno: Errno,
}

/// Names the step in which a call failed.
pub(super) trait During<T>: Sized {
    fn during_item(self, step: Step, index: usize) -> Result<T, Failure>;

    fn during(self, step: Step) -> Result<T, Failure> {
        self.during_item(step, 0)
    }
}

impl<T> During<T> for Result<T> {
    fn during_item(self, step: Step, index: usize) -> Result<T, Failure> {
        self.map_err(|errno| Failure { step, index, errno })
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Ending {
    /// As `waitpid` gives it.
    pub wait_status: i32,
    /// Which of the plan's commands ran last.
    pub command: usize,
    pub cpu_micros: u64,
    pub max_rss_bytes: u64,
}

/// From the keeper.
pub(crate) enum Report<Fd> {
    Handover(Handover, Fd),
    /// The sandbox is set up.
    Ready,
    Failed(Failure),
    /// No process of the run is left.
    Ended(Ending),
}

/// From the supervisor. Hanging up is the order to end the run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Order {
    Go,
    /// Send this signal to the payload's process group.
    Signal(u8),
}

type Words = [u64; 5];
const ONE_DESCRIPTOR: usize = rustix::cmsg_space!(ScmRights(1));

pub(crate) struct Channel(pub(super) OwnedFd);

impl Channel {
    pub(super) fn pair() -> Result<(Self, Self)> {
        let (family, kind) = (AddressFamily::UNIX, SocketType::SEQPACKET);
        let (one, other) = rustix::net::socketpair(family, kind, SocketFlags::CLOEXEC, None)?;
        Ok((Self(one), Self(other)))
    }

    pub(super) fn report(&self, report: Report<BorrowedFd>) -> Result<()> {
        let (words, fd): (Words, _) = match report {
            Report::Handover(what, fd) => ([0, what as u64, 0, 0, 0], Some(fd)),
            Report::Ready => ([1, 0, 0, 0, 0], None),
            Report::Failed(Failure { step, index, errno }) => {
                ([2, step as u64, index as u64, errno.raw_os_error() as u64, 0], None)
            }
            Report::Ended(Ending { wait_status, command, cpu_micros, max_rss_bytes }) => {
                ([3, wait_status as u64, command as u64, cpu_micros, max_rss_bytes], None)
            }
        };
        let mut space = [MaybeUninit::uninit(); ONE_DESCRIPTOR];
        let mut control = SendAncillaryBuffer::new(&mut space);
        if fd.is_some() {
            control.push(SendAncillaryMessage::ScmRights(fd.as_slice()));
        }
        let bytes = words.map(u64::to_ne_bytes);
        let data = [IoSlice::new(bytes.as_flattened())];
        rustix::net::sendmsg(&self.0, &data, &mut control, SendFlags::NOSIGNAL).map(drop)
    }

    /// For a process that the keeper started: reports its failure, if it has one.
    pub(super) fn exit_code_for<T>(&self, result: Result<T, Failure>) -> i32 {
        let Err(failure) = result else { return 0 };
        let _ = self.report(Report::Failed(failure));
        125
    }

    /// Waits for a report. `None` means that the keeper has gone.
    pub fn next_report(&self) -> Option<Report<OwnedFd>> {
        let mut bytes = [[0; 8]; 5];
        let mut space = [MaybeUninit::uninit(); ONE_DESCRIPTOR];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let mut data = [IoSliceMut::new(bytes.as_flattened_mut())];
        let received = loop {
            match rustix::net::recvmsg(&self.0, &mut data, &mut control, RecvFlags::CMSG_CLOEXEC) {
                // A keeper that left an order unread causes one reset, ahead of its last report.
                Err(Errno::INTR | Errno::CONNRESET) => {}
                other => break other.ok()?,
            }
        };
        if received.bytes != size_of::<Words>() {
            return None;
        }
        let fd = control.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut fds) => fds.next(),
            _ => None,
        });
        Some(match bytes.map(u64::from_ne_bytes) {
            [0, what, ..] => Report::Handover(Handover::from_number(what)?, fd?),
            [1, ..] => Report::Ready,
            [2, step, index, errno, _] => Report::Failed(Failure {
                step: Step::from_number(step)?,
                index: index as usize,
                errno: Errno::from_raw_os_error(errno as i32),
            }),
            [_, wait_status, command, cpu_micros, max_rss_bytes] => Report::Ended(Ending {
                wait_status: wait_status as i32,
                command: command as usize,
                cpu_micros,
                max_rss_bytes,
            }),
        })
    }

    /// An order to a keeper that has gone is moot.
    pub fn order(&self, order: Order) {
        let byte = match order {
            Order::Go => 0,
            Order::Signal(signal) => signal,
        };
        let _ = rustix::net::send(&self.0, &[byte], SendFlags::NOSIGNAL | SendFlags::DONTWAIT);
    }

    /// Waits for an order. `None` means that the supervisor has hung up or died.
    pub(super) fn next_order(&self) -> Option<Order> {
        let mut byte = [0];
        match (retry_on_intr(|| rustix::io::read(&self.0, &mut byte)), byte) {
            (Ok(1), [0]) => Some(Order::Go),
            (Ok(1), [signal]) => Some(Order::Signal(signal)),
            _ => None,
        }
    }

    pub(super) fn hang_up(&self) {
        let _ = rustix::net::shutdown(&self.0, Shutdown::Write);
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
