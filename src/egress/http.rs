//! Serves HTTP to the run, on the proxy's port or inside a tunnel, and checks every request.

use std::convert::Infallible;
use std::io;

use http_body_util::Full;
use hyper::body::{Body as _, Incoming};
use hyper::header::{self, HeaderValue};
use hyper::http::request::Parts;
use hyper::server::conn::http1::Builder;
use hyper::upgrade::OnUpgrade;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::sync::Mutex;

use super::dial::Stream;
use super::exchange::{Body, Destination, Upstream, boxed, strip_hop_headers};
use super::host::{HTTP, HTTPS, Target, parse_target};
use super::refusal::Refusal;
use super::rules::Route;
use super::server::{Proxy, linger, turn_away};
use super::tunnel::{Tunnel, relay};
use super::{HEAD_TIMEOUT, LARGEST_HEAD, MOST_HEADERS, scrub};
use crate::text;

/// One client connection.
struct Conversation<'a> {
    proxy: &'a Proxy,
    /// Inside a tunnel, the one place that requests may go.
    only: Option<Destination>,
    upstream: Upstream,
    has_begun: bool,
    /// What the connection becomes after the last response.
    sequel: Option<(OnUpgrade, Sequel)>,
}

enum Sequel {
    Tunnel(Tunnel),
    Upgrade { server: OnUpgrade, is_brokered: bool },
}

/// Serves requests until the client is done. A CONNECT ends that, and gives the client's stream
/// with its tunnel.
pub(super) async fn serve(
    proxy: &Proxy,
    client: Stream,
    only: Option<Destination>,
    dialled: Option<Stream>,
) -> Option<(Stream, Tunnel)> {
    let upstream = Upstream::new(dialled);
    let conversation =
        Mutex::new(Conversation { proxy, only, upstream, has_begun: false, sequel: None });
    let service = hyper::service::service_fn(|request| async {
        Ok::<_, Infallible>(conversation.lock().await.answer(request).await)
    });
    let mut connection = Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEAD_TIMEOUT)
        .max_header_size(LARGEST_HEAD)
        .max_headers(MOST_HEADERS)
        .half_close(true)
        .preserve_header_case(true)
        .auto_date_header(false)
        .serve_connection(TokioIo::new(client), service)
        .with_upgrades();
    let ended = (&mut connection).await;
    let left =
        connection.into_parts().map(|parts| (parts.io.into_inner(), !parts.read_buf.is_empty()));
    let Conversation { sequel, has_begun, .. } = conversation.into_inner();
    if let Some((client, has_sent_part)) = left {
        close(proxy, client, ended.err(), has_sent_part || !has_begun).await;
        return None;
    }

    let (client, sequel) = sequel?;
    let client: Stream = Box::new(TokioIo::new(client.await.ok()?));
    match sequel {
        Sequel::Tunnel(tunnel) => return Some((client, tunnel)),
        Sequel::Upgrade { server, is_brokered } => {
            let server = Box::new(TokioIo::new(server.await.ok()?));
            _ = if is_brokered {
                relay_masked(proxy, client, server).await
            } else {
                relay(client, server).await
            };
        }
    }
    None
}

async fn close(proxy: &Proxy, client: Stream, fault: Option<hyper::Error>, is_awaited: bool) {
    match fault {
        Some(fault) if fault.is_timeout() && is_awaited => {
            return turn_away(proxy, client, &stalled()).await;
        }
        // hyper has answered these itself.
        Some(fault) if fault.is_parse_too_large() => {
            let size = text::size(LARGEST_HEAD as u64);
            let limit = format!("a request may have {MOST_HEADERS} headers, and {size} of them");
            proxy.denials.record(&Refusal::forbidden("an oversized request", limit));
        }
        Some(fault) if fault.is_parse() => proxy.denials.record(&Refusal::malformed(fault)),
        _ => {}
    }
    linger(client).await;
}

pub(super) fn stalled() -> Refusal {
    let limit = format!("a request's headers, or a TLS handshake, may take {HEAD_TIMEOUT:?}");
    Refusal::denied(StatusCode::REQUEST_TIMEOUT, "a stalled client", limit)
}

async fn relay_masked(proxy: &Proxy, client: Stream, server: Stream) -> io::Result<()> {
    let (mut from_client, to_client) = tokio::io::split(client);
    let (from_server, mut to_server) = tokio::io::split(server);
    let send = async {
        tokio::io::copy(&mut from_client, &mut to_server).await?;
        tokio::io::AsyncWriteExt::shutdown(&mut to_server).await
    };
    tokio::try_join!(send, scrub::relay(from_server, to_client, &proxy.config.scrubber)).map(drop)
}

impl Conversation<'_> {
    async fn answer(&mut self, mut request: Request<Incoming>) -> Response<Body> {
        self.has_begun = true;
        let client = hyper::upgrade::on(&mut request);
        let (head, body) = request.into_parts();
        let answered = match head.method {
            Method::CONNECT => self.connect(head, client).await,
            _ => self.pass_on(head, boxed(body), client).await,
        };
        answered.unwrap_or_else(|refusal| {
            self.proxy.denials.record(&refusal);
            let mut response = Response::new(boxed(Full::from(refusal.body())));
            *response.status_mut() = refusal.status;
            response
                .headers_mut()
                .insert(header::CONTENT_TYPE, HeaderValue::from_static("text/plain"));
            response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
            response
        })
    }

    async fn connect(&mut self, head: Parts, client: OnUpgrade) -> Result<Response<Body>, Refusal> {
        let target =
            url_target(&head, HTTPS)?.ok_or_else(|| Refusal::malformed("CONNECT needs a host"))?;
        if let Some(only) = &self.only {
            let reason = format!("it was asked for inside a connection to {}", only.route.target);
            return Err(Refusal::forbidden(target, reason));
        }
        let route = self.proxy.config.rules.route(target)?;
        self.check_host_header(&head, &route)?;
        self.sequel = Some((client, Sequel::Tunnel(Tunnel::open(self.proxy, route).await?)));
        Ok(Response::default())
    }

    async fn pass_on(
        &mut self,
        mut head: Parts,
        body: Body,
        client: OnUpgrade,
    ) -> Result<Response<Body>, Refusal> {
        let to = self.destination(&head)?;
        self.check_host_header(&head, &to.route)?;
        strip_hop_headers(&mut head.headers, true);
        if !head.headers.contains_key(header::HOST) {
            head.headers
                .insert(header::HOST, to.authority().try_into().map_err(Refusal::malformed)?);
        }
        // hyper would drop the body of a GET whose length is not known.
        if body.size_hint().exact().is_none() {
            head.headers.insert(header::TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
        }
        let (response, upgrade) = self.upstream.exchange(self.proxy, &to, (head, body)).await?;
        let is_brokered = !to.route.brokers.is_empty();
        self.sequel = upgrade.map(|server| (client, Sequel::Upgrade { server, is_brokered }));
        Ok(response)
    }

    fn destination(&self, head: &Parts) -> Result<Destination, Refusal> {
        let rules = &self.proxy.config.rules;
        let is_secure = match head.uri.scheme_str() {
            Some("https") => true,
            Some("http") | None => false,
            Some(_) => return Err(Refusal::malformed("the proxy takes http and https URLs")),
        };
        match (&self.only, url_target(head, if is_secure { HTTPS } else { HTTP })?) {
            (Some(only), None) => Ok(only.clone()),
            (Some(only), Some(named)) => {
                rules.check_claim(&only.route, &named, "URL's host").map(|()| only.clone())
            }
            (None, Some(target)) => Ok(Destination { route: rules.route(target)?, is_secure }),
            (None, None) => Err(Refusal::malformed("a request to a proxy needs a whole URL")),
        }
    }

    fn check_host_header(&self, head: &Parts, route: &Route) -> Result<(), Refusal> {
        match head.headers.get_all(header::HOST).iter().collect::<Vec<_>>()[..] {
            [] => Ok(()),
            [host] => {
                let claimed =
                    parse_target(host.as_bytes(), route.target.port).map_err(Refusal::malformed)?;
                self.proxy.config.rules.check_claim(route, &claimed, "Host header")
            }
            _ => Err(Refusal::malformed("it has more than one Host header")),
        }
    }
}

fn url_target(head: &Parts, usual_port: u16) -> Result<Option<Target>, Refusal> {
    let target = head.uri.authority().map(|it| parse_target(it.as_str().as_bytes(), usual_port));
    target.transpose().map_err(Refusal::malformed)
}
