//! Passes one allowed HTTP request to its server, and brings back the response.

use std::error::Error;
use std::io;

use bytes::Bytes;
use http_body_util::BodyExt;
use http_body_util::combinators::UnsyncBoxBody;
use hyper::client::conn::http1::{Builder, SendRequest};
use hyper::header::{self, HeaderValue};
use hyper::http::request::Parts;
use hyper::upgrade::OnUpgrade;
use hyper::{HeaderMap, Method, Request, Response, StatusCode, Uri, Version};
use hyper_util::rt::TokioIo;
use tokio::sync::SemaphorePermit;

use super::dial::{self, Stream};
use super::host::{HTTP, HTTPS, Target};
use super::refusal::Refusal;
use super::rules::Route;
use super::server::Proxy;
use super::{MOST_HEADERS, authorize, scrub, sigv4};
use crate::credential::broker::Auth;

pub(super) type Body = UnsyncBoxBody<Bytes, io::Error>;

pub(super) fn boxed<B>(body: B) -> Body
where
    B: hyper::body::Body<Data = Bytes, Error: Into<Box<dyn Error + Send + Sync>>> + Send + 'static,
{
    body.map_err(io::Error::other).boxed_unsync()
}

/// Where requests go, and whether over TLS.
#[derive(Clone)]
pub(super) struct Destination {
    pub route: Route,
    pub is_secure: bool,
}

impl Destination {
    /// The host as a URL names it.
    pub fn authority(&self) -> String {
        let target = &self.route.target;
        let is_usual = target.port == if self.is_secure { HTTPS } else { HTTP };
        if is_usual { target.host.to_string() } else { target.to_string() }
    }
}

/// The server's side of one client connection.
#[derive(Default)]
pub(super) struct Upstream {
    /// What was dialled for a tunnel, before it turned out to carry HTTP.
    dialled: Option<Stream>,
    kept: Option<Line>,
}

struct Line {
    to: (Target, bool),
    sender: SendRequest<Body>,
    /// It leads to a company proxy, which takes whole URLs.
    is_proxied: bool,
}

impl Upstream {
    pub fn new(dialled: Option<Stream>) -> Self {
        Self { dialled, kept: None }
    }

    /// The second value is the server's side of the connection, if it agreed to an upgrade.
    pub async fn exchange(
        &mut self,
        proxy: &Proxy,
        to: &Destination,
        (mut head, mut body): (Parts, Body),
    ) -> Result<(Response<Body>, Option<OnUpgrade>), Refusal> {
        let (config, target) = (&proxy.config, &to.route.target);
        let is_brokered = !to.route.brokers.is_empty();
        if is_brokered && !to.is_secure && !target.host.is_loopback() {
            return Err(Refusal::forbidden(
                target,
                "plain HTTP is brokered only to loopback; use https",
            ));
        }
        let _held = if is_brokered {
            add_credentials(proxy, to, &mut head, &mut body).await?
        } else {
            None
        };
        let line = dial::in_time(target, self.line_to(proxy, to)).await?;
        let company = config.company.for_target(target, true).filter(|_| line.is_proxied);
        head.version = Version::HTTP_11;
        head.uri = uri_for(&head.uri, company.map(|_| to.authority()))?;
        if let Some(login) = company.and_then(|company| company.login.clone()) {
            head.headers.insert(header::PROXY_AUTHORIZATION, login);
        }

        let is_echo = head.method == Method::TRACE;
        let sent = line.sender.send_request(Request::from_parts(head, body)).await;
        let mut response = sent.map_err(|cause| Refusal::unreachable(target, cause))?.map(boxed);
        let is_upgrade = response.status() == StatusCode::SWITCHING_PROTOCOLS;
        let upgrade = is_upgrade.then(|| hyper::upgrade::on(&mut response));
        if is_brokered {
            response = scrub::response(response, &config.scrubber, target)?;
        } else if let Some(company) = company.filter(|it| it.login.is_some())
            && (is_echo || response.status().as_u16() >= 400)
        {
            response = scrub::response(response, &company.scrubber, target)?;
        }
        strip_hop_headers(response.headers_mut(), is_upgrade);
        *response.version_mut() = Version::HTTP_11;
        Ok((response, upgrade))
    }

    async fn line_to(
        &mut self,
        proxy: &Proxy,
        destination: &Destination,
    ) -> Result<&mut Line, Refusal> {
        let (config, target) = (&proxy.config, &destination.route.target);
        let to = (target.clone(), destination.is_secure);
        if let Some(mut line) = self.kept.take().filter(|line| line.to == to)
            && line.sender.ready().await.is_ok()
        {
            return Ok(self.kept.insert(line));
        }
        let (stream, is_proxied) =
            match (self.dialled.take(), config.company.for_target(target, true)) {
                (Some(stream), _) => (stream, false),
                _ if destination.is_secure => {
                    (config.reach_securely(&destination.route).await?, false)
                }
                (None, Some(company)) => (config.reach_company(company).await?, true),
                (None, None) => {
                    (dial::checked(&dial::HostNetwork, &config.rules, target).await?, false)
                }
            };
        let mut builder = Builder::new();
        builder.preserve_header_case(true).max_headers(MOST_HEADERS);
        let handshake = builder.handshake(TokioIo::new(stream)).await;
        let (sender, connection) =
            handshake.map_err(|cause| Refusal::unreachable(target, cause))?;
        tokio::spawn(connection.with_upgrades());
        Ok(self.kept.insert(Line { to, sender, is_proxied }))
    }
}

async fn add_credentials<'a>(
    proxy: &'a Proxy,
    to: &Destination,
    head: &mut Parts,
    body: &mut Body,
) -> Result<Option<SemaphorePermit<'a>>, Refusal> {
    let target = &to.route.target;
    if head.method == Method::TRACE {
        return Err(Refusal::forbidden(target, "TRACE would send a brokered credential back"));
    }
    scrub::limit_codings(&mut head.headers);
    let mut held = None;
    for broker in &to.route.brokers {
        match &broker.auth {
            Auth::Token { swap, header } => {
                authorize::put_token(&mut head.headers, swap, header.as_deref())
            }
            Auth::Certificate { placeholder, .. } => {
                authorize::drop_placeholder(&mut head.headers, placeholder)
            }
            Auth::Aws { key_id, secret, session } => {
                let keys = sigv4::Keys { key_id, secret, session: session.as_ref() };
                held = held
                    .or(sigv4::sign_again((head, body), keys, target, &proxy.body_budget).await?);
            }
        }
    }
    Ok(held)
}

/// The path and query of `uri`, or for a company proxy the whole URL with the checked authority.
fn uri_for(uri: &Uri, authority: Option<String>) -> Result<Uri, Refusal> {
    let start = authority.map(|authority| format!("http://{authority}")).unwrap_or_default();
    let query = uri.query().map(|query| format!("?{query}")).unwrap_or_default();
    // After an authority, anything but a slash would become a part of it.
    if !uri.path().starts_with('/') && (uri.path() != "*" || !start.is_empty()) {
        return Err(Refusal::malformed("its path does not start with a slash"));
    }
    format!("{start}{}{query}", uri.path()).parse().map_err(Refusal::malformed)
}

/// Removes the headers that concern one connection only.
pub(super) fn strip_hop_headers(headers: &mut HeaderMap, keeps_upgrade: bool) {
    const ALWAYS: &str = "connection,keep-alive,proxy-authenticate,proxy-authorization,\
        proxy-connection,te,transfer-encoding,upgrade,http2-settings,expect";
    // In HTTP/2 each request names its own host, out of the proxy's sight.
    let is_http2 = |protocol: &HeaderValue| {
        protocol.as_bytes().to_ascii_lowercase().windows(2).any(|it| it == b"h2")
    };
    let upgrade = headers.get(header::UPGRADE).filter(|it| keeps_upgrade && !is_http2(it)).cloned();
    if headers.contains_key(header::TRANSFER_ENCODING) {
        headers.remove(header::CONTENT_LENGTH);
    }
    let named = headers.get_all(header::CONNECTION).iter().filter_map(|list| list.to_str().ok());
    let names = named.chain([ALWAYS]).collect::<Vec<_>>().join(",");
    for name in names.split(',') {
        headers.remove(name.trim());
    }
    if let Some(protocol) = upgrade {
        headers.insert(header::CONNECTION, HeaderValue::from_static("Upgrade"));
        headers.insert(header::UPGRADE, protocol);
    }
}
