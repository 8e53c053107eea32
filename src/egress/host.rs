//! Hosts, and the rules that name them. Every name is parsed here, once, and compared as a value.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use super::address;
use crate::{Error, Result};

pub(super) const HTTP: u16 = 80;
pub(super) const HTTPS: u16 = 443;
pub(super) const LOOPBACK: [IpAddr; 2] =
    [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Host {
    /// In lower case, with no dot at the end.
    Name(String),
    /// An IPv4 address is never in its IPv6 form.
    Address(IpAddr),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Target {
    pub host: Host,
    pub port: u16,
}

/// One value of `--allow-host`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct HostRule {
    pub hosts: Hosts,
    /// `None` is every port.
    pub ports: Option<Vec<u16>>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Hosts {
    One(Host),
    /// Every name that ends in a dot and this domain.
    Under(String),
    /// A network and the length of its prefix.
    Range(IpAddr, u8),
}

impl Host {
    pub fn localhost() -> Self {
        Self::Name("localhost".into())
    }

    /// Its errors do not repeat `text`, which may be hostile or secret.
    pub fn parse(text: &str) -> Result<Self> {
        let bracketed = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
        let address = match bracketed {
            Some(inner) => inner.parse::<Ipv6Addr>().map(IpAddr::V6),
            None => text.parse::<IpAddr>(),
        };
        match address {
            Ok(address) => Ok(Self::Address(address.to_canonical())),
            Err(_) => parse_name(text).map(Self::Name),
        }
    }

    /// Names under `localhost` are loopback by RFC 6761, and are never looked up.
    pub fn is_loopback(&self) -> bool {
        match self {
            Self::Name(name) => name == "localhost" || name.ends_with(".localhost"),
            Self::Address(address) => address.is_loopback(),
        }
    }

    /// Whether it is `localhost`, `127.0.0.1` or `::1`.
    pub fn is_localhost(&self) -> bool {
        match self {
            Self::Name(name) => name == "localhost",
            Self::Address(address) => LOOPBACK.contains(address),
        }
    }

    /// As a certificate names it: with no brackets.
    pub fn bare(&self) -> String {
        match self {
            Self::Name(name) => name.clone(),
            Self::Address(address) => address.to_string(),
        }
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Address(IpAddr::V6(address)) => write!(f, "[{address}]"),
            other => f.write_str(&other.bare()),
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

/// Reads `HOST[:PORT]` as a request gives it.
pub(crate) fn parse_target(text: &[u8], usual_port: u16) -> Result<Target> {
    let (host, port) = split_port(ascii(text)?);
    Ok(Target { host: Host::parse(host)?, port: port.map_or(Ok(usual_port), parse_port)? })
}

/// Reads a name, `*.domain`, an address or a range, each with `:PORT` or `:*`, or a URL with no
/// path. `usual_ports` apply where none is given.
pub(crate) fn parse_rule(text: &[u8], usual_ports: &[u16]) -> Result<HostRule> {
    let text = ascii(text.trim_ascii())?;
    let (usual_ports, text) = match text.split_once("://") {
        Some((scheme, rest)) if scheme.eq_ignore_ascii_case("https") => (&[HTTPS][..], rest),
        Some((scheme, rest)) if scheme.eq_ignore_ascii_case("http") => (&[HTTP][..], rest),
        Some(_) => {
            return Err(
                Error::invalid("only http and https imply a port").with_help("write HOST:PORT")
            );
        }
        None => (usual_ports, text),
    };
    let (hosts, port) = parse_hosts(text.strip_suffix('/').unwrap_or(text))?;
    let ports = match port {
        Some("*") => None,
        Some(port) => Some(vec![parse_port(port)?]),
        None => Some(usual_ports.to_vec()),
    };
    Ok(HostRule { hosts, ports })
}

fn parse_hosts(text: &str) -> Result<(Hosts, Option<&str>)> {
    if let Some((network, rest)) = text.split_once('/') {
        let (length, port) = split_port(rest);
        return match (Host::parse(network), length.parse::<u8>()) {
            (Ok(Host::Address(network)), Ok(length)) if length <= address::bits(network) => {
                Ok((Hosts::Range(network, length), port))
            }
            (Ok(Host::Address(_)), Ok(_)) => Err(Error::invalid("the range's prefix is too long")),
            _ => Err(Error::invalid("a host is allowed as a whole, not by path")
                .with_help("leave out the path")),
        };
    }
    let (host, port) = split_port(text);
    let hosts = match host.strip_prefix("*.") {
        Some(domain) => Hosts::Under(parse_name(domain)?),
        None if host.contains('*') || host.starts_with('.') => {
            return Err(Error::invalid("a wildcard is written `*.domain`")
                .with_help("for the whole network, use `--net host`"));
        }
        None => Hosts::One(Host::parse(host)?),
    };
    Ok((hosts, port))
}

impl HostRule {
    pub fn covers(&self, target: &Target) -> bool {
        self.ports.as_ref().is_none_or(|ports| ports.contains(&target.port))
            && self.hosts.contain(&target.host)
    }
}

impl Hosts {
    fn contain(&self, host: &Host) -> bool {
        match (self, host) {
            (Self::One(Host::Address(one)), Host::Address(address)) => one == address,
            (Self::One(one), host) => one == host || (one.is_localhost() && host.is_localhost()),
            (Self::Under(domain), Host::Name(name)) => {
                name.strip_suffix(domain).is_some_and(|start| start.ends_with('.'))
            }
            (Self::Range(network, length), Host::Address(address)) => {
                address::is_within(*address, *network, *length) && !address::is_this_host(*address)
            }
            _ => false,
        }
    }

    /// A host that stands for all of them, if they are on the loopback.
    pub fn on_loopback(&self) -> Option<Host> {
        let host = match self {
            Self::One(host) => host.clone(),
            Self::Under(domain) => Host::Name(format!("any.{domain}")),
            Self::Range(..) => return None,
        };
        host.is_loopback().then_some(host)
    }
}

fn ascii(text: &[u8]) -> Result<&str> {
    match str::from_utf8(text) {
        Ok(text) if text.bytes().all(|byte| byte.is_ascii_graphic()) => Ok(text),
        _ if text.is_ascii() => Err(Error::invalid("a host cannot hold a space or a control byte")),
        _ => Err(Error::invalid("a host name is ASCII").with_help("write it in its xn-- form")),
    }
}

/// An IPv6 address has a port only after brackets.
fn split_port(text: &str) -> (&str, Option<&str>) {
    match text.rsplit_once(':') {
        Some((host, port)) if !host.contains(':') || host.ends_with(']') => (host, Some(port)),
        _ => (text, None),
    }
}

fn parse_port(text: &str) -> Result<u16> {
    let port = text.parse().ok().filter(|&port| port != 0 && !text.starts_with('+'));
    port.ok_or_else(|| Error::invalid("a port is a number from 1 to 65535"))
}

fn parse_name(text: &str) -> Result<String> {
    let name = text.strip_suffix('.').unwrap_or(text).to_ascii_lowercase();
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
    };
    if name.len() > 253 || !name.split('.').all(is_label) {
        return Err(Error::invalid("this is neither a host name nor an address")
            .with_help("write one host, as in example.com, *.example.com or 192.0.2.7:8443"));
    }
    // The resolver would take `2130706433`, `0x7f.1` or `0177.0.0.1` for an address.
    let last = name.rsplit('.').next().unwrap_or_default();
    if last.starts_with("0x") || last.bytes().all(|byte| byte.is_ascii_digit()) {
        return Err(Error::invalid(
            "an IPv4 address is four decimal numbers with no leading zeros",
        )
        .with_help("for a port of this machine, use `--forward PORT`"));
    }
    Ok(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn covers(rule: &str, target: &str) -> bool {
        let rule = parse_rule(rule.as_bytes(), &[HTTP, HTTPS]).unwrap();
        rule.covers(&parse_target(target.as_bytes(), HTTPS).unwrap())
    }

    #[test]
    fn a_rule_covers_what_it_names_and_no_more() {
        let cases = [
            ("a.test", "a.test A.TEST. a.test:80", "a.test:22 b.a.test aa.test a.test.b"),
            (" HTTPS://A.test/ ", "a.test", "a.test:80"),
            ("*.a.test:8443", "b.a.test:8443 c.b.a.test:8443", "a.test:8443 ba.test:8443 b.a.test"),
            ("a.test:*", "a.test:22", "b.test:22"),
            ("192.0.2.7:22", "192.0.2.7:22 [::ffff:192.0.2.7]:22", "192.0.2.8:22 192.0.2.7"),
            ("2001:db8::1", "[2001:DB8:0::1]:443", "[2001:db8::2]"),
            ("10.1.0.0/16:22", "10.1.2.3:22", "10.2.0.1:22 10.1.2.3"),
            ("0.0.0.0/0", "192.0.2.7", "127.0.0.1 0.0.0.0 169.254.1.1 a.test [2001:db8::1]"),
            ("localhost:81", "127.0.0.1:81 [::1]:81", "127.0.0.2:81 a.localhost:81"),
            ("127.0.0.1:81", "localhost:81", "[::1]:81"),
        ];
        for (rule, covered, others) in cases {
            covered.split(' ').for_each(|it| assert!(covers(rule, it), "{rule} {it}"));
            others.split(' ').for_each(|it| assert!(!covers(rule, it), "{rule} {it}"));
        }
    }

    proptest::proptest! {
        #![proptest_config(crate::text::seeded_cases())]

        #[test]
        fn the_option_that_a_denial_suggests_covers_its_target(
            text in r"(\[(::|::ffff:1\.2\.3\.4|[0-9A-f]{1,4}::1)\]|([aB0_x-]{1,3}\.?){1,4})(:[0-9]{1,5})?",
        ) {
            if let Ok(target) = parse_target(text.as_bytes(), HTTPS) {
                let suggested = target.to_string();
                proptest::prop_assert!(covers(&suggested, &text));
                proptest::prop_assert_eq!(parse_target(suggested.as_bytes(), 1).unwrap(), target);
            }
        }
    }

    #[test]
    fn control_bytes_and_ambiguous_hosts_are_refused() {
        let ambiguous = "|a..test|a b|é.test|me@a.test|a.test:0|a.test:65536|a.test:+1|a.test:|\
            a.test/path|a%2etest|2130706433|0x7f.1|0177.0.0.1|127.1|[a.test]|[fe80::1%eth0]|*|a*.test";
        let controls = (0..0x20u8).chain([0x7f]).map(|byte| format!("a{}.test", char::from(byte)));
        for bad in ambiguous.split('|').map(str::to_owned).chain(controls).chain(["a".repeat(64)]) {
            assert!(parse_target(bad.as_bytes(), HTTPS).is_err(), "{bad:?}");
            assert!(parse_rule(bad.as_bytes(), &[HTTPS]).is_err(), "{bad:?}");
        }
    }
}
