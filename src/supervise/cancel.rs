//! Stops runs from another thread.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::event::EventfdFlags;

use crate::{Error, Result};

/// Ends the runs that it was given to, with [`Status::Cancelled`](crate::Status::Cancelled).
///
/// Clones share one state, and once cancelled it stays so.
#[derive(Debug, Clone)]
pub struct Cancel(Arc<(AtomicBool, OwnedFd)>);

impl Cancel {
    /// Fails only if the process is out of descriptors.
    pub fn new() -> Result<Self> {
        let event = rustix::event::eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK);
        let event = event.map_err(|errno| Error::io("make an eventfd", errno))?;
        Ok(Self(Arc::new((AtomicBool::new(false), event))))
    }

    /// Kills every process of those runs. It does not wait for that.
    pub fn cancel(&self) {
        if !self.0.0.swap(true, Ordering::SeqCst) {
            // The first write to an eventfd cannot fail.
            let _ = rustix::io::write(&self.0.1, &1u64.to_ne_bytes());
        }
    }

    /// Whether [`cancel`](Self::cancel) has been called.
    pub fn is_cancelled(&self) -> bool {
        self.0.0.load(Ordering::SeqCst)
    }

    /// Readable once cancelled.
    pub(crate) fn event(&self) -> BorrowedFd<'_> {
        self.0.1.as_fd()
    }
}
