//! Runs many jobs under one policy, each in a fresh sandbox.

pub(crate) mod job;
mod queue;
pub(crate) mod resume;

use std::sync::{Mutex, PoisonError, RwLock};

pub(crate) use queue::{Entry, Queue, Shard};

use crate::{Cancel, Outcome, Payload, Result, Sandbox, Status};

/// Where results go. It is called by one worker at a time.
pub(crate) trait Results: Send {
    /// `payload` is `None` for a line that is no job.
    fn add(
        &mut self,
        entry_id: &serde_json::Value,
        line: u64,
        payload: Option<&Payload>,
        outcome: &Outcome,
    ) -> Result<()>;
}

pub(crate) struct Batch<R> {
    pub sandbox: std::sync::Arc<Sandbox>,
    pub queue: Mutex<Queue>,
    pub results: Mutex<R>,
    pub cancel: Cancel,
    /// Shared by the workers that have a job in hand.
    pub busy: RwLock<()>,
}

impl<R: Results> Batch<R> {
    /// Takes jobs until there are none, or the batch is cancelled. Each worker thread calls this.
    pub fn work(&self) -> Result<()> {
        loop {
            let next = self.queue.lock().unwrap_or_else(PoisonError::into_inner).next()?;
            let _busy = self.busy.read();
            let Some(Entry { id, line, job }) = next.filter(|_| !self.cancel.is_cancelled()) else {
                return Ok(());
            };
            let ran = job.as_ref().map_err(Clone::clone).and_then(|job| {
                let run = self
                    .sandbox
                    .prepare(&job.payload)
                    .stdin(job.stdin.as_str())
                    .unattended()
                    .cancel_with(&self.cancel);
                job.timeout.into_iter().fold(run, |run, limit| run.timeout(limit)).run()
            });
            let outcome = ran.unwrap_or_else(|error| {
                Outcome::refused(self.sandbox.policy().asked_mode(), error)
            });
            // A job that was cut short has no result, so that `--resume` runs it again.
            if outcome.status != Status::Cancelled {
                let payload = job.as_ref().ok().map(|job| &job.payload);
                self.results
                    .lock()
                    .unwrap_or_else(PoisonError::into_inner)
                    .add(&id, line, payload, &outcome)?;
            }
        }
    }

    /// Ends the running jobs, and returns once no process is left and no result is half written. A
    /// worker that waits for input is not waited for.
    pub fn stop(&self) {
        self.cancel.cancel();
        drop(self.busy.write());
    }
}
