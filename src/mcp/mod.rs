//! The MCP server: tools with which an agent runs code and searches what it printed.

mod approval;
mod arguments;
mod background;
mod batch;
mod call;
mod ceiling;
mod doctor;
mod execute;
mod index;
mod purge;
mod readable;
mod report;
mod schema;
mod search;
mod server;
mod session;
mod stats;
mod tools;
pub(crate) mod transport;

use std::sync::Arc;

use rmcp::service::ServerInitializeError;
use tokio_util::sync::CancellationToken;

use self::server::{Handler, Server};
use crate::supervise::ending_signals;
use crate::sys::signals::{Mask, SignalQueue};
use crate::{Error, ErrorKind, Policy, Result};

/// What the operator sets beside the policy.
pub(crate) struct Options {
    /// How many runs may go on at once; as many again may go on in the background.
    pub jobs: usize,
    /// The most output that a reply holds in full.
    pub inline_output: usize,
    pub session: Option<String>,
    pub reads_claude_settings: bool,
}

/// Serves one client on stdin and stdout. `remark` is told what the operator should know.
pub(crate) fn serve(policy: Policy, options: Options, remark: fn(&str)) -> Result<()> {
    crate::sys::heap::share_one_arena();
    let ending = CancellationToken::new();
    let server = Arc::new(Server::new(policy, options, ending.clone())?);
    server.ceiling.remarks.iter().for_each(|line| remark(line));
    end_on_signals(ending.clone())?;
    let transport = transport::Stdio::start(ending.clone())?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build();
    let runtime = runtime.map_err(|cause| Error::io("start the server", cause))?;
    // Dropping the runtime waits for the threads of the runs, which clean up after themselves.
    runtime.block_on(async {
        let handler = Handler(server);
        let served =
            match rmcp::service::serve_server_with_ct(handler, transport, ending.clone()).await {
                Ok(service) => service.waiting().await.map(drop).map_err(|cause| cause.to_string()),
                Err(
                    ServerInitializeError::Cancelled | ServerInitializeError::ConnectionClosed(_),
                ) => Ok(()),
                Err(cause) => Err(cause.to_string()),
            };
        ending.cancel();
        served.map_err(|cause| Error::new(ErrorKind::Io, format!("the connection failed: {cause}")))
    })
}

/// It comes before any other thread is started.
fn end_on_signals(ending: CancellationToken) -> Result<()> {
    let signals = SignalQueue::new(Mask::of(ending_signals()));
    let signals = signals.map_err(|errno| Error::io("catch signals", errno))?;
    let watch = move || {
        signals.wait();
        ending.cancel();
    };
    std::thread::Builder::new()
        .spawn(watch)
        .map(drop)
        .map_err(|cause| Error::io("start a thread", cause))
}

/// Locks a mutex whose content a panic cannot leave half changed.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
