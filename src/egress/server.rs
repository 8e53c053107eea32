//! One run's proxy: its thread, its listeners and its limit on connections.

use std::io;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use hyper::StatusCode;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;
use tokio::runtime::Runtime;
use tokio::sync::{Semaphore, oneshot};

use super::authority::Authority;
use super::dial::Stream;
use super::host::Target;
use super::refusal::{Denials, Refusal};
use super::tunnel::Tunnel;
use super::{Config, MOST_CONNECTIONS, http, sigv4};
use crate::{Denial, Error, ErrorKind, Result};

/// How many connections over the limit are told so at one time. Any more are just closed.
const MOST_TURNED_AWAY: usize = 64;
const LINGER: Duration = Duration::from_secs(1);
const MOST_LINGERING_BYTES: u64 = 16 << 20;

/// What all the connections of one run share.
pub(super) struct Proxy {
    pub config: Arc<Config>,
    pub authority: Option<Authority>,
    pub denials: Denials,
    pub body_budget: Semaphore,
    connections: Arc<Semaphore>,
    turned_away: Arc<Semaphore>,
}

/// A port inside the run, with the one target behind it. The proxy's own port has none.
pub(super) type Door = (std::net::TcpListener, Option<Target>);

/// A proxy at work. Dropping it stops it.
pub(crate) struct Running {
    proxy: Arc<Proxy>,
    /// The thread ends when this is dropped.
    stop: Option<oneshot::Sender<()>>,
    thread: Option<JoinHandle<()>>,
}

impl Proxy {
    pub fn new(config: Arc<Config>, authority: Option<Authority>, denials: Denials) -> Self {
        Self {
            config,
            authority,
            denials,
            body_budget: Semaphore::new(sigv4::LARGEST_SIGNED_BODY as usize),
            connections: Arc::new(Semaphore::new(MOST_CONNECTIONS)),
            turned_away: Arc::new(Semaphore::new(MOST_TURNED_AWAY)),
        }
    }

    /// The runtime is made and dropped on the new thread, because the caller's may be inside one.
    pub fn start(self, doors: Vec<Door>) -> Result<Running> {
        let failed = |cause| Error::io("start the proxy", cause).with_kind(ErrorKind::Setup);
        let proxy = Arc::new(self);
        let ((stop, stopped), (report, reported)) = (oneshot::channel(), mpsc::channel());
        let shared = Arc::clone(&proxy);
        let serve = move || match listen(&shared, doors) {
            Ok(runtime) => {
                _ = report.send(Ok(()));
                _ = runtime.block_on(stopped);
                // A name that is being looked up is not waited for.
                runtime.shutdown_background();
            }
            Err(cause) => _ = report.send(Err(cause)),
        };
        let thread =
            thread::Builder::new().name("fumehood-proxy".into()).spawn(serve).map_err(failed)?;
        let running = Running { proxy, stop: Some(stop), thread: Some(thread) };
        reported.recv().map_err(io::Error::other).flatten().map_err(failed)?;
        Ok(running)
    }
}

impl Running {
    /// Stops at once, and gives what was refused.
    pub fn finish(self) -> Vec<Denial> {
        let proxy = Arc::clone(&self.proxy);
        drop(self);
        proxy.denials.take()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.stop = None;
        _ = self.thread.take().map(JoinHandle::join);
    }
}

fn listen(proxy: &Arc<Proxy>, doors: Vec<Door>) -> io::Result<Runtime> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let entered = runtime.enter();
    for (listener, target) in doors {
        listener.set_nonblocking(true)?;
        runtime.spawn(accept(Arc::clone(proxy), TcpListener::from_std(listener)?, target));
    }
    drop(entered);
    Ok(runtime)
}

async fn accept(proxy: Arc<Proxy>, listener: TcpListener, target: Option<Target>) {
    loop {
        let Ok((client, _)) = listener.accept().await else {
            // Out of descriptors, most likely. The client waits in the queue meanwhile.
            tokio::time::sleep(Duration::from_millis(50)).await;
            continue;
        };
        _ = client.set_nodelay(true);
        let (proxy, target, client) = (Arc::clone(&proxy), target.clone(), Box::new(client));
        if let Ok(permit) = Arc::clone(&proxy.connections).try_acquire_owned() {
            tokio::spawn(async move {
                serve(&proxy, client, target).await;
                drop(permit);
            });
        } else if let Ok(permit) = Arc::clone(&proxy.turned_away).try_acquire_owned() {
            tokio::spawn(async move {
                turn_away(&proxy, client, &crowded()).await;
                drop(permit);
            });
        } else {
            proxy.denials.record(&crowded());
        }
    }
}

fn crowded() -> Refusal {
    let limit = format!("a run may have {MOST_CONNECTIONS} connections open at once");
    Refusal::denied(StatusCode::SERVICE_UNAVAILABLE, "a further connection", limit)
}

async fn serve(proxy: &Proxy, client: Stream, target: Option<Target>) {
    let opened = match target {
        None => http::serve(proxy, client, None, None).await,
        Some(target) => {
            let tunnel = async { Tunnel::open(proxy, proxy.config.rules.route(target)?).await };
            let tunnel = tunnel.await.inspect_err(|refusal| proxy.denials.record(refusal));
            tunnel.ok().map(|tunnel| (client, tunnel))
        }
    };
    if let Some((client, tunnel)) = opened {
        _ = tunnel.carry(proxy, client).await;
    }
}

pub(super) async fn turn_away(proxy: &Proxy, mut client: Stream, refusal: &Refusal) {
    proxy.denials.record(refusal);
    _ = tokio::time::timeout(LINGER, client.write_all(refusal.to_wire().as_bytes())).await;
    linger(client).await;
}

/// Closes gently. With input unread, the kernel would send a reset, and the client could lose the
/// answer that explains it.
pub(super) async fn linger(mut client: Stream) {
    let drain = async {
        client.shutdown().await?;
        tokio::io::copy(&mut client.take(MOST_LINGERING_BYTES), &mut tokio::io::sink()).await
    };
    _ = tokio::time::timeout(LINGER, drain).await;
}
