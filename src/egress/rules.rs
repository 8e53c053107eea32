//! What a policy lets the proxy reach, and with which credentials.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use super::address;
use super::host::{self, HTTP, HTTPS, Host, HostRule, Hosts, LOOPBACK, Target};
use super::refusal::Refusal;
use super::trust::{Certificates, Trust};
use crate::credential::broker::{Auth, Brokered};
use crate::policy::each;
use crate::text::printable;
use crate::{Error, Policy, Result};

#[derive(Default)]
pub(super) struct Rules {
    brokers: Vec<Arc<Broker>>,
    forwarded: Vec<HostRule>,
    allowed: Vec<HostRule>,
}

pub(super) struct Broker {
    hosts: Vec<HostRule>,
    pub auth: Auth,
    /// For a credential that brings TLS settings of its own.
    pub trust: Option<Trust>,
}

/// A target that the rules allow, and how it is treated.
#[derive(Clone)]
pub(super) struct Route {
    pub target: Target,
    /// With any of these, the proxy ends TLS.
    pub brokers: Vec<Arc<Broker>>,
    /// A forwarded port carries whatever is sent.
    pub is_forwarded: bool,
}

impl Rules {
    pub fn new(policy: &Policy, brokered: &[Brokered], authorities: &Certificates) -> Result<Self> {
        let mut rules = Self::default();
        for (text, origin) in each!(policy, AllowHost) {
            // What stands before an `@` may be a password.
            let shown = printable(text.rsplit('@').next().unwrap_or_default());
            let rule = checked_rule(text, &[HTTP, HTTPS]);
            let blame = |error: Error| origin.blame(error.at(format_args!("--allow-host {shown}")));
            rules.allowed.push(rule.map_err(blame)?);
        }
        for (&port, origin) in each!(policy, Forward) {
            if port == 0 {
                return Err(origin.blame(Error::invalid("--forward takes a port from 1 to 65535")));
            }
            let hosts = Hosts::One(Host::localhost());
            rules.forwarded.push(HostRule { hosts, ports: Some(vec![port]) });
        }
        for credential in brokered {
            let hosts = credential.hosts.iter().map(|host| checked_rule(host, &[HTTPS]));
            let place = format!("the host of --broker {}", credential.name);
            let hosts =
                hosts.collect::<Result<_>>().map_err(|it| credential.origin.blame(it.at(place)))?;
            let trust = credential.has_own_tls().then(|| Trust::new(authorities, Some(credential)));
            let trust = trust.transpose().map_err(|error| credential.origin.blame(error))?;
            rules.brokers.push(Arc::new(Broker { hosts, auth: credential.auth.clone(), trust }));
        }
        Ok(rules)
    }

    fn all(&self) -> impl Iterator<Item = &HostRule> {
        let brokered = self.brokers.iter().flat_map(|broker| &broker.hosts);
        brokered.chain(&self.forwarded).chain(&self.allowed)
    }

    fn cover(&self, target: &Target) -> bool {
        self.all().any(|rule| rule.covers(target))
    }

    pub fn have_brokers(&self) -> bool {
        !self.brokers.is_empty()
    }

    /// Whether there is more to them than forwarded ports.
    pub fn need_http_proxy(&self) -> bool {
        !self.allowed.is_empty() || self.have_brokers()
    }

    pub fn name_ipv6_loopback(&self) -> bool {
        self.all().any(|rule| rule.hosts == Hosts::One(Host::Address(LOOPBACK[1])))
    }

    /// The granted ports of the host's loopback. Many clients never use a proxy for those, so each
    /// is also served on the run's own loopback.
    pub fn loopback_targets(&self) -> BTreeMap<u16, Target> {
        let mut targets = BTreeMap::new();
        for rule in self.all() {
            let host = rule.hosts.on_loopback();
            let host = host.filter(|host| matches!(host, Host::Name(_)) || host.is_localhost());
            let (Some(host), Some(ports)) = (host, &rule.ports) else { continue };
            for &port in ports {
                targets.entry(port).or_insert_with(|| Target { host: host.clone(), port });
            }
        }
        targets
    }

    pub fn route(&self, target: Target) -> Result<Route, Refusal> {
        if !self.cover(&target) {
            return Err(Refusal::not_allowed(&target));
        }
        let is_among = |rules: &[HostRule]| rules.iter().any(|rule| rule.covers(&target));
        let brokers =
            self.brokers.iter().filter(|broker| is_among(&broker.hosts)).cloned().collect();
        Ok(Route { brokers, is_forwarded: is_among(&self.forwarded), target })
    }

    /// Whether an allowed `target` may be dialled at an address that it resolved to.
    pub fn admit(&self, target: &Target, address: IpAddr) -> bool {
        let is_under_localhost = target.host.is_loopback() && !target.host.is_localhost();
        address::is_public(address)
            || self.cover(&Target { host: Host::Address(address), port: target.port })
            || (is_under_localhost && LOOPBACK.contains(&address))
    }

    /// Refuses a TLS name or a Host header, called `what`, that is not the route's own.
    pub fn check_claim(&self, route: &Route, claimed: &Target, what: &str) -> Result<(), Refusal> {
        let target = &route.target;
        // A connection to the run's loopback does not say which of the granted names it is for.
        let is_alias = target.host.is_loopback()
            && claimed.host.is_loopback()
            && self.cover(claimed)
            && route.brokers.iter().all(|broker| broker.hosts.iter().any(|it| it.covers(claimed)));
        if claimed.port == target.port && (claimed.host == target.host || is_alias) {
            return Ok(());
        }
        Err(Refusal::forbidden(claimed, format!("it is the {what} on a connection to {target}")))
    }
}

fn checked_rule(text: &str, usual_ports: &[u16]) -> Result<HostRule> {
    let rule = host::parse_rule(text.as_bytes(), usual_ports)?;
    let is_loopback_range = matches!(rule.hosts, Hosts::Range(network, _) if network.is_loopback());
    if is_loopback_range || (rule.hosts.on_loopback().is_some() && rule.ports.is_none()) {
        return Err(Error::invalid("the loopback is granted one port at a time")
            .with_help("write localhost:PORT, or use `--forward PORT`"));
    }
    if matches!(rule.hosts, Hosts::One(Host::Address(address)) if address.is_unspecified()) {
        return Err(Error::invalid("that address is for listening, and names no host")
            .with_help("write localhost:PORT, or use `--net host` for the whole network"));
    }
    Ok(rule)
}
