//! A connection to one allowed target: made by CONNECT, or to a granted port of the loopback.

use std::io::{self, Cursor};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::{Instant, sleep_until, timeout};
use tokio_rustls::TlsAcceptor;

use super::dial::{self, Stream};
use super::exchange::Destination;
use super::host::{Host, Target};
use super::opening::{Opening, classify};
use super::refusal::Refusal;
use super::rules::Route;
use super::server::{Proxy, linger};
use super::{CHUNK, HEAD_TIMEOUT, http};

/// A fatal TLS alert, `access_denied`: the only refusal that a TLS client can read.
const ACCESS_DENIED: [u8; 7] = [0x15, 3, 3, 0, 2, 2, 49];

pub(super) struct Tunnel {
    route: Route,
    /// `None` for a brokered route, whose server is dialled for its first request.
    server: Option<Stream>,
}

/// What the client has sent so far.
#[derive(Default)]
struct Start {
    bytes: Vec<u8>,
    /// How many of them the server has had.
    passed: usize,
}

impl Tunnel {
    pub async fn open(proxy: &Proxy, route: Route) -> Result<Self, Refusal> {
        let server = match route.brokers.is_empty() {
            true => Some(dial::in_time(&route.target, proxy.config.reach(&route.target)).await?),
            false => None,
        };
        Ok(Self { route, server })
    }

    /// An error means that one side has gone, and there is nobody to tell.
    pub async fn carry(mut self, proxy: &Proxy, mut client: Stream) -> io::Result<()> {
        if let Some(server) = self.server.take_if(|_| self.route.is_forwarded) {
            return relay(client, server).await;
        }
        let mut start = Start::default();
        let opening = self.await_opening(&mut client, &mut start).await?;
        if let Err(refusal) = self.check(proxy, &opening) {
            proxy.denials.record(&refusal);
            if matches!(opening, Opening::Tls(_) | Opening::BrokenTls | Opening::UnfinishedTls) {
                client.write_all(&ACCESS_DENIED).await?;
            }
            linger(client).await;
            return Ok(());
        }
        let Self { route, server } = self;
        match (opening, server) {
            (Opening::Http, server) => {
                // A server that has had a part of the request line cannot be given all of it.
                let unused = server.filter(|_| start.passed == 0);
                let only = Destination { route, is_secure: false };
                http::serve(proxy, replay(start.bytes, client), Some(only), unused).await;
                Ok(())
            }
            (Opening::Tls(name), None) => {
                end_tls(proxy, route, name, replay(start.bytes, client)).await
            }
            (_, Some(mut server)) => {
                server.write_all(&start.bytes[start.passed..]).await?;
                server.flush().await?;
                relay(client, server).await
            }
            (_, None) => Ok(()),
        }
    }

    /// Reads until the client's protocol is known. Meanwhile the server is heard, since in some
    /// protocols it speaks first.
    async fn await_opening(
        &mut self,
        client: &mut Stream,
        start: &mut Start,
    ) -> io::Result<Opening> {
        let (mut opening, mut chunk) = (Opening::UnfinishedLine, Vec::with_capacity(CHUNK));
        let mut deadline = self.server.is_none().then(|| Instant::now() + HEAD_TIMEOUT);
        let mut is_server_open = true;
        loop {
            let from_server = async {
                match self.server.as_mut().filter(|_| is_server_open) {
                    Some(server) => server.read_buf(&mut chunk).await,
                    None => std::future::pending().await,
                }
            };
            start.bytes.reserve(4096);
            tokio::select! {
                read = client.read_buf(&mut start.bytes) => {
                    opening = match (read?, opening) {
                        (0, Opening::UnfinishedLine) if self.server.is_some() => Opening::Other,
                        (0, _) => return Err(io::ErrorKind::UnexpectedEof.into()),
                        _ => classify(&start.bytes),
                    };
                }
                read = from_server => {
                    is_server_open = read? > 0;
                    client.write_all(&chunk).await?;
                    chunk.clear();
                    if is_server_open { client.flush().await? } else { client.shutdown().await? }
                }
                () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => {
                    return Ok(opening);
                }
            }
            match (&opening, &mut self.server) {
                (Opening::UnfinishedTls, _) => {
                    _ = deadline.get_or_insert(Instant::now() + HEAD_TIMEOUT)
                }
                // It names no host yet, and the server may be waiting for just these bytes.
                (Opening::UnfinishedLine, Some(server)) => {
                    server.write_all(&start.bytes[start.passed..]).await?;
                    server.flush().await?;
                    start.passed = start.bytes.len();
                }
                (Opening::UnfinishedLine, None) => {}
                _ => return Ok(opening),
            }
        }
    }

    fn check(&self, proxy: &Proxy, opening: &Opening) -> Result<(), Refusal> {
        let target = &self.route.target;
        let is_named = matches!(target.host, Host::Name(_)) && !target.host.is_localhost();
        let reason = match opening {
            Opening::Tls(Some(name)) => {
                let host = Host::parse(name).map_err(Refusal::malformed)?;
                let claimed = Target { host, port: target.port };
                return proxy.config.rules.check_claim(&self.route, &claimed, "TLS name");
            }
            Opening::UnfinishedTls | Opening::UnfinishedLine => return Err(http::stalled()),
            Opening::BrokenTls => "the client's TLS hello is damaged, or older than TLS 1.2",
            Opening::Http2 | Opening::Other if self.server.is_none() => {
                "a brokered host is reached by HTTP/1.1 only"
            }
            Opening::Http2 if is_named => "HTTP/2 with no TLS hides which host it asks for",
            Opening::Tls(None) | Opening::Http | Opening::Http2 | Opening::Other => return Ok(()),
        };
        Err(Refusal::forbidden(target, reason))
    }
}

/// Answers as the brokered host, so that requests can be given their credential.
async fn end_tls(
    proxy: &Proxy,
    route: Route,
    name: Option<String>,
    client: Stream,
) -> io::Result<()> {
    let authority = proxy.authority.as_ref().ok_or(io::ErrorKind::Unsupported)?;
    let config = authority.impersonate(&route.target.host, name).map_err(io::Error::other)?;
    let refusal = match timeout(HEAD_TIMEOUT, TlsAcceptor::from(config).accept(client)).await {
        Ok(Ok(client)) => {
            let only = Destination { route, is_secure: true };
            http::serve(proxy, Box::new(client), Some(only), None).await;
            return Ok(());
        }
        Ok(Err(cause)) if cause.kind() != io::ErrorKind::InvalidData => return Err(cause),
        Ok(Err(cause)) => {
            let needs = "it must speak HTTP/1.1, and trust the CAs in $SSL_CERT_FILE";
            Refusal::forbidden(
                &route.target,
                format_args!("the client's TLS failed ({cause}); {needs}"),
            )
        }
        Err(_) => http::stalled(),
    };
    proxy.denials.record(&refusal);
    Ok(())
}

pub(super) async fn relay(mut client: Stream, mut server: Stream) -> io::Result<()> {
    tokio::io::copy_bidirectional_with_sizes(&mut client, &mut server, CHUNK, CHUNK).await.map(drop)
}

/// `stream`, with `bytes` put back at its start.
fn replay(bytes: Vec<u8>, stream: Stream) -> Stream {
    let (reader, writer) = tokio::io::split(stream);
    Box::new(tokio::io::join(Cursor::new(bytes).chain(reader), writer))
}
