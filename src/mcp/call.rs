//! One tool call in flight: its questions, its progress and its runs.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use rmcp::RoleServer;
use rmcp::model::{CallToolRequestParams, InputRequiredResult, ProgressNotificationParam};
use rmcp::service::RequestContext;

use super::execute::{Finished, Job};
use super::server::Server;
use crate::{Cancel, Error, ErrorKind, text};

const HEARTBEAT: Duration = Duration::from_millis(500);

/// Why a call has no result.
pub(super) enum Halt {
    Failed(Error),
    /// The client must ask its user, and call again.
    Question(Box<InputRequiredResult>),
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

pub(super) struct Call {
    pub server: Arc<Server>,
    pub request: CallToolRequestParams,
    pub context: RequestContext<RoleServer>,
    started: Instant,
    output_bytes: Arc<AtomicU64>,
    runs_ended: AtomicU64,
}

/// Ends a run when whatever waits for it goes away.
pub(super) struct Leash(pub Cancel);

impl Drop for Leash {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

impl Call {
    pub fn new(
        server: Arc<Server>,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Self {
        let (output_bytes, runs_ended) = Default::default();
        Self { server, request, context, started: Instant::now(), output_bytes, runs_ended }
    }

    /// Does work that blocks on a thread of its own.
    pub async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Server) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let server = Arc::clone(&self.server);
        let done = tokio::task::spawn_blocking(move || work(&server)).await;
        done.map_err(|cause| Error::io("finish the call", cause))?
    }

    /// Returns at once if there is no reason to ask, and otherwise only after a yes.
    pub async fn approve(&self, reasons: &[String], detail: &str) -> Result<(), Halt> {
        if reasons.is_empty() {
            return Ok(());
        }
        let reason = reasons.join("; ");
        self.server.approvals.obtain(&self.request, &self.context, &reason, detail).await
    }

    /// Waits for `work`, and tells the client that it goes on. Cancelling the call drops it.
    pub async fn attend<T>(&self, work: impl Future<Output = T>) -> Result<T, Error> {
        tokio::select! {
            biased;
            () = self.context.ct.cancelled() => Err(Error::new(ErrorKind::Io, "the call was cancelled")),
            done = work => Ok(done),
            never = self.heartbeat() => match never {},
        }
    }

    /// Runs a job once a slot is free, and records it. Dropping the future ends the run.
    pub async fn run(&self, job: Job) -> Result<Finished, Error> {
        let slot = Arc::clone(&self.server.slots).acquire_owned().await;
        let leash = Leash(Cancel::new()?);
        let (cancel, output_bytes) = (leash.0.clone(), Arc::clone(&self.output_bytes));
        let finished = self.blocking(move |server| {
            let _slot = slot;
            Ok(job.run(server, &cancel, move |_, bytes| {
                output_bytes.fetch_add(bytes.len() as u64, Ordering::Relaxed);
            }))
        });
        finished.await.inspect(|_| _ = self.runs_ended.fetch_add(1, Ordering::Relaxed))
    }

    /// Progress counts seconds, since nothing tells how much of a run is left.
    async fn heartbeat(&self) -> std::convert::Infallible {
        let Some(token) = self.context.meta.get_progress_token() else {
            return std::future::pending().await;
        };
        loop {
            let printed = text::size(self.output_bytes.load(Ordering::Relaxed));
            let message = match self.runs_ended.load(Ordering::Relaxed) {
                0 => format!("{printed} of output so far"),
                ended => format!("{printed} of output so far; commands done: {ended}"),
            };
            let seconds = self.started.elapsed().as_secs_f64();
            let progress =
                ProgressNotificationParam::new(token.clone(), seconds).with_message(message);
            // A client that has gone cancels the call in another way.
            let _ = self.context.peer.notify_progress(progress).await;
            tokio::time::sleep(HEARTBEAT).await;
        }
    }
}
