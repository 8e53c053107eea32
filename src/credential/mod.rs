//! The credentials that a run is given.

mod shape;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

pub(crate) use shape::looks_secret;
use zeroize::Zeroizing;

use crate::caller::Caller;
use crate::policy::each;
use crate::redact::Redactor;
use crate::supplies::{Layout, Supplies};
use crate::{Error, Policy, Result};

pub(crate) struct Credentials {
    variables: Vec<(String, Zeroizing<Vec<u8>>)>,
}

impl Credentials {
    pub fn resolve(policy: &Policy, caller: &Caller) -> Result<Self> {
        let mut variables = Vec::new();
        for (name, origin) in each!(policy, Cred) {
            let unset = || origin.blame(Error::invalid("--cred names a variable that is not set"));
            let value = caller.var(name).ok_or_else(unset)?;
            variables.push((name.clone(), value.as_bytes().to_vec().into()));
        }
        Ok(Self { variables })
    }

    pub fn names(&self) -> Vec<String> {
        self.variables.iter().map(|(name, _)| name.clone()).collect()
    }

    pub fn redactor(&self) -> Result<Redactor> {
        Redactor::new(self.variables.iter().map(|(name, value)| (name.as_str(), &value[..])))
    }

    pub fn supplies(&self, _layout: &Layout) -> Supplies {
        let mut supplies = Supplies::default();
        for (name, value) in &self.variables {
            supplies.set(name, OsStr::from_bytes(value));
        }
        supplies
    }

    pub fn hosts(&self) -> Vec<String> {
        Vec::new()
    }
}

pub(crate) fn presets() -> Vec<(String, String)> {
    Vec::new()
}
