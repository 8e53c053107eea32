//! The proxy that is a run's only way out, and the broker of its credentials.
//!
//! It listens on sockets inside the run's network namespace, and dials from the host's. `server`
//! accepts a connection, `http` and `tunnel` hold it to the `rules`, `dial` reaches the target,
//! and for a brokered host `exchange` adds the credential and has the response scrubbed.

mod address;
mod authority;
mod authorize;
mod clients;
mod company;
mod dial;
mod exchange;
pub(crate) mod host;
mod http;
pub(crate) mod opening;
mod refusal;
mod rules;
mod scrub;
mod server;
pub(crate) mod sigv4;
mod trust;
mod tunnel;

use std::collections::BTreeMap;
use std::net::TcpListener;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use authority::Authority;
use company::{CompanyProxies, CompanyProxy};
use dial::{HostNetwork, Stream};
use host::Target;
use refusal::{Denials, OnDenial, Refusal};
use rules::{Route, Rules};
use server::Proxy;
pub(crate) use server::Running;
use trust::{Certificates, Trust};

use crate::caller::Caller;
use crate::credential::Credentials;
use crate::policy::{Rule, each};
use crate::redact::Redactor;
use crate::supplies::{Layout, Supplies};
use crate::{Error, ErrorKind, Policy, Result};

/// The most bytes in a request's line and headers, or in a TLS ClientHello.
const LARGEST_HEAD: usize = 64 << 10;
const MOST_HEADERS: usize = 200;
const HEAD_TIMEOUT: Duration = Duration::from_secs(10);
const MOST_CONNECTIONS: usize = 256;
/// How much of a stream is copied at a time.
const CHUNK: usize = 64 << 10;
/// Below the ephemeral ports, and one that a run's own servers are unlikely to want.
const PROXY_PORT: u16 = 31280;

/// A policy's ways out, checked once for all its runs.
pub(crate) struct Egress(Arc<Config>);

struct Config {
    rules: Rules,
    company: CompanyProxies,
    further_authorities: Certificates,
    usual_trust: OnceLock<Result<Trust>>,
    /// Masks brokered values in what the run receives.
    scrubber: Redactor,
    /// Removes every credential from what the user is told.
    redactor: Redactor,
}

/// One run's proxy, before it has its sockets.
pub(crate) struct Gateway {
    config: Arc<Config>,
    authority: Option<Authority>,
    doors: BTreeMap<u16, Option<Target>>,
}

impl Egress {
    /// `None` unless the policy asks for a way out.
    pub fn new(
        policy: &Policy,
        credentials: &Credentials,
        caller: &Caller,
    ) -> Result<Option<Self>> {
        let asks =
            |rule: &Rule| matches!(rule, Rule::AllowHost(_) | Rule::Forward(_) | Rule::Broker(_));
        if !policy.rules().iter().any(|(rule, _)| asks(rule)) {
            return Ok(None);
        }
        let mut further_authorities = Vec::new();
        for (path, origin) in each!(policy, UpstreamCa) {
            let read = trust::read_authorities(&caller.expand_home(path));
            further_authorities
                .extend(read.map_err(|error| origin.blame(error.at("--upstream-ca")))?);
        }
        let rules = Rules::new(policy, credentials.brokered(), &further_authorities)?;
        let company = match rules.need_http_proxy() {
            true => CompanyProxies::of(caller)?,
            false => CompanyProxies::default(),
        };
        Ok(Some(Self(Arc::new(Config {
            rules,
            company,
            further_authorities,
            usual_trust: OnceLock::new(),
            scrubber: credentials.scrubber()?,
            redactor: credentials.redactor()?,
        }))))
    }

    /// Makes one run's CA, and what its programs need to find the proxy.
    pub fn prepare(&self, layout: &Layout) -> Result<(Gateway, Supplies)> {
        let config = Arc::clone(&self.0);
        let rules = &config.rules;
        let authority = rules.have_brokers().then(Authority::new).transpose()?;
        let targets = rules.loopback_targets().into_iter();
        let mut doors: BTreeMap<_, _> =
            targets.map(|(port, target)| (port, Some(target))).collect();
        let mut supplies = Supplies::default();
        if rules.need_http_proxy() {
            let port = (PROXY_PORT..=u16::MAX).find(|port| !doors.contains_key(port));
            let port = port.ok_or_else(|| Error::invalid("no port is left for the proxy"))?;
            doors.insert(port, None);
            // Only IPv4 is served inside, so the host's `::1` must be asked of the proxy.
            let direct = ["localhost", "127.0.0.1", "0.0.0.0", "::1"];
            let direct = &direct[..if rules.name_ipv6_loopback() { 3 } else { 4 }];
            let own = authority.iter().map(Authority::certificate);
            let authorities = own.chain(&config.further_authorities).collect();
            supplies = clients::Settings { port, direct, authorities }.supplies(layout);
        }
        Ok((Gateway { config, authority, doors }, supplies))
    }
}

impl Gateway {
    /// The ports of 127.0.0.1, inside the run, that must listen before the payload starts.
    pub fn ports(&self) -> Vec<u16> {
        self.doors.keys().copied().collect()
    }

    /// Serves `listeners`, which are in the order of [`Self::ports`]. `on_denial` hears of each
    /// refused target once.
    pub fn start(self, listeners: Vec<TcpListener>, on_denial: OnDenial) -> Result<Running> {
        if listeners.len() != self.doors.len() {
            return Err(Error::new(ErrorKind::Setup, "the proxy did not get all its sockets"));
        }
        let denials = Denials::new(on_denial, self.config.redactor.clone());
        let doors = listeners.into_iter().zip(self.doors.into_values()).collect();
        Proxy::new(self.config, self.authority, denials).start(doors)
    }
}

impl Config {
    /// A stream to an allowed target, through the company proxy if there is one.
    async fn reach(&self, target: &Target) -> Result<Stream, Refusal> {
        match self.company.for_target(target, false) {
            Some(company) => company.tunnel(self.reach_company(company).await?, target).await,
            None => dial::checked(&HostNetwork, &self.rules, target).await,
        }
    }

    async fn reach_securely(&self, route: &Route) -> Result<Stream, Refusal> {
        let own = route.brokers.iter().find_map(|broker| broker.trust.as_ref());
        let trust = own.map_or_else(|| self.usual_trust(&route.target), Ok)?;
        trust.secure(self.reach(&route.target).await?, &route.target).await
    }

    async fn reach_company(&self, company: &CompanyProxy) -> Result<Stream, Refusal> {
        let stream = dial::unchecked(&HostNetwork, &company.address).await?;
        match company.uses_tls {
            true => self.usual_trust(&company.address)?.secure(stream, &company.address).await,
            false => Ok(stream),
        }
    }

    fn usual_trust(&self, target: &Target) -> Result<&Trust, Refusal> {
        let trust = self.usual_trust.get_or_init(|| Trust::new(&self.further_authorities, None));
        trust.as_ref().map_err(|error| Refusal::forbidden(target, error.with_help_line()))
    }
}
