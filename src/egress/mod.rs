//! The proxy that is a run's only way out.

use std::net::TcpListener;

use crate::caller::Caller;
use crate::credential::Credentials;
use crate::policy::Rule;
use crate::supplies::{Layout, Supplies};
use crate::{Denial, Error, Policy, Result};

pub(crate) struct Egress;
pub(crate) struct Gateway;
pub(crate) struct Running;

fn unsupported() -> Error {
    Error::unsupported("this build cannot enforce --allow-host, --forward or --broker")
}

impl Egress {
    pub fn new(policy: &Policy, _: &Credentials, _: &Caller) -> Result<Option<Self>> {
        let asks =
            |rule: &Rule| matches!(rule, Rule::AllowHost(_) | Rule::Forward(_) | Rule::Broker(_));
        if policy.rules().iter().any(|(rule, _)| asks(rule)) {
            Err(unsupported())
        } else {
            Ok(None)
        }
    }

    pub fn prepare(&self, _: &Layout) -> Result<(Gateway, Supplies)> {
        Err(unsupported())
    }
}

impl Gateway {
    pub fn ports(&self) -> Vec<u16> {
        Vec::new()
    }

    pub fn start(
        self,
        _: Vec<TcpListener>,
        _: Box<dyn Fn(&Denial) + Send + Sync>,
    ) -> Result<Running> {
        Err(unsupported())
    }
}

impl Running {
    pub fn finish(self) -> Vec<Denial> {
        Vec::new()
    }
}
