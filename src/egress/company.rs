//! The caller's own proxy, which `https_proxy`, `http_proxy` and `no_proxy` describe.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hyper::header::HeaderValue;
use percent_encoding::percent_decode_str;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};

use super::LARGEST_HEAD;
use super::dial::Stream;
use super::host::{self, HTTP, HTTPS, Host, HostRule, Hosts, Target};
use super::refusal::Refusal;
use crate::caller::Caller;
use crate::redact::Redactor;
use crate::{Error, Result};

#[derive(Default)]
pub(super) struct CompanyProxies {
    for_http: Option<CompanyProxy>,
    for_tunnels: Option<CompanyProxy>,
    bypassed: Vec<HostRule>,
}

pub(super) struct CompanyProxy {
    pub address: Target,
    pub uses_tls: bool,
    pub login: Option<HeaderValue>,
    /// Masks the login, which a proxy's error pages may quote.
    pub scrubber: Redactor,
}

impl CompanyProxies {
    pub fn of(caller: &Caller) -> Result<Self> {
        let variable = |lower: &str| {
            [lower.to_owned(), lower.to_ascii_uppercase()]
                .into_iter()
                .find_map(|name| Some((caller.var(&name)?.to_string_lossy(), name)))
        };
        let proxy = |lower| {
            let (url, name) = variable(lower).or_else(|| variable("all_proxy"))?;
            Some(parse_url(url.trim()).map_err(|error| error.at(name)))
        };
        let bypass = variable("no_proxy").map(|(list, _)| list).unwrap_or_default();
        let entries = || bypass.split([',', ' ']);
        if entries().any(|entry| entry == "*") {
            return Ok(Self::default());
        }
        Ok(Self {
            for_http: proxy("http_proxy").transpose()?,
            for_tunnels: proxy("https_proxy").transpose()?,
            bypassed: entries().flat_map(bypass_rules).collect(),
        })
    }

    pub fn for_target(&self, target: &Target, is_plain_http: bool) -> Option<&CompanyProxy> {
        let is_direct =
            target.host.is_loopback() || self.bypassed.iter().any(|it| it.covers(target));
        if is_plain_http { &self.for_http } else { &self.for_tunnels }
            .as_ref()
            .filter(|_| !is_direct)
    }
}

/// In `no_proxy` a name covers the names under it, and every port. What cannot be read is skipped,
/// as other programs skip it.
fn bypass_rules(entry: &str) -> Vec<HostRule> {
    let entry = entry.trim_start_matches(['*', '.']);
    let Ok(mut rule) = host::parse_rule(entry.as_bytes(), &[]) else { return Vec::new() };
    rule.ports = rule.ports.filter(|ports| !ports.is_empty());
    match &rule.hosts {
        Hosts::One(Host::Name(name)) => {
            vec![HostRule { hosts: Hosts::Under(name.clone()), ports: rule.ports.clone() }, rule]
        }
        _ => vec![rule],
    }
}

/// Its errors do not repeat the URL, which may hold a password.
fn parse_url(url: &str) -> Result<CompanyProxy> {
    let (scheme, rest) = url.split_once("://").unwrap_or(("http", url));
    let uses_tls = scheme.eq_ignore_ascii_case("https");
    if !uses_tls && !scheme.eq_ignore_ascii_case("http") {
        return Err(Error::unsupported(
            "fumehood can go through an http:// or https:// proxy only",
        )
        .with_help("set https_proxy and http_proxy to one, or unset this variable"));
    }
    let (login, address) =
        rest.rsplit_once('@').map_or((None, rest), |(login, at)| (Some(login), at));
    let port = if uses_tls { HTTPS } else { HTTP };
    let address = host::parse_target(address.trim_end_matches('/').as_bytes(), port)?;
    let pair = login.map(|login| {
        let colon = if login.contains(':') { "" } else { ":" };
        percent_decode_str(login).chain(colon.bytes()).collect::<Vec<u8>>()
    });
    let header =
        |pair| HeaderValue::try_from(format!("Basic {}", BASE64_STANDARD.encode(pair))).ok();
    let scrubber = Redactor::masking(pair.as_deref())?;
    Ok(CompanyProxy { address, uses_tls, login: pair.and_then(header), scrubber })
}

impl CompanyProxy {
    /// Turns a connection to this proxy into one to `target`.
    pub async fn tunnel(&self, stream: Stream, target: &Target) -> Result<Stream, Refusal> {
        let failed = |cause: &dyn std::fmt::Display| {
            Refusal::unreachable(target, format_args!("the proxy at {} {cause}", self.address))
        };
        let broke = |cause| failed(&format_args!("failed: {cause}"));
        let login = self.login.as_ref().and_then(|login| login.to_str().ok());
        let login = login.map(|it| format!("Proxy-Authorization: {it}\r\n")).unwrap_or_default();
        let request = format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{login}\r\n");
        // The buffer stays with the stream, because the server may have spoken already.
        let mut stream = BufReader::new(stream);
        stream.write_all(request.as_bytes()).await.map_err(broke)?;
        stream.flush().await.map_err(broke)?;

        let (mut limited, mut head) = ((&mut stream).take(LARGEST_HEAD as u64), Vec::new());
        while !head.ends_with(b"\n\r\n") && !head.ends_with(b"\n\n") {
            if limited.read_until(b'\n', &mut head).await.map_err(broke)? == 0 {
                return Err(failed(&"gave no answer"));
            }
        }
        let mut headers = [httparse::EMPTY_HEADER; 100];
        let mut response = httparse::Response::new(&mut headers);
        match response.parse(&head).ok().and(response.code) {
            Some(200..300) => Ok(Box::new(stream)),
            Some(code) => {
                let reason = format!("the proxy at {} answered {code}", self.address);
                Err(Refusal::denied(hyper::StatusCode::BAD_GATEWAY, target, reason))
            }
            None => Err(failed(&"does not speak HTTP")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_proxy_is_read_as_curl_and_go_read_it() {
        let env = [
            ("HTTPS_PROXY", "proxy.test:3128"),
            ("no_proxy", "a.test, .b.test,c.test:8443,10.0.0.0/8,<local>"),
        ];
        let caller =
            Caller { env: env.iter().map(|(name, it)| (name.into(), it.into())).collect() };
        let proxies = CompanyProxies::of(&caller).unwrap();
        let is_proxied = |target: &str, is_plain_http| {
            let target = host::parse_target(target.as_bytes(), HTTPS).unwrap();
            proxies.for_target(&target, is_plain_http).is_some()
        };
        for direct in ["a.test:22", "x.a.test", "b.test", "c.test:8443", "10.1.1.1", "localhost"] {
            assert!(!is_proxied(direct, false), "{direct}");
        }
        for proxied in ["xa.test", "c.test", "192.0.2.7"] {
            assert!(is_proxied(proxied, false) && !is_proxied(proxied, true), "{proxied}");
        }
    }
}
