//! The options that choose a store and the policy over it.

use std::ffi::OsString;
use std::path::PathBuf;

use crate::caller::Caller;
use crate::cli::policy_args::flag_rule;
use crate::policy::Origin;
use crate::store::{Store, project_of};
use crate::{Policy, Result};

// They are global so that they may follow the scope of `purge`.
#[derive(clap::Args)]
pub(super) struct StoreOptions {
    /// The project whose store to use [default: the current folder]
    #[arg(short = 'C', long, global = true, value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    pub project: Option<OsString>,
    /// A preset or a TOML file, for its retention, quota and hidden patterns
    #[arg(long, global = true, value_name = "NAME|FILE")]
    policy: Vec<OsString>,
    /// Print JSON
    #[arg(long, global = true)]
    pub json: bool,
}

/// A project, with the policy and the caller that go with it.
pub(super) struct Setting {
    pub caller: Caller,
    pub policy: Policy,
    pub project: PathBuf,
}

impl StoreOptions {
    /// `flags` are further policy keys, each with the values that were given for it.
    pub fn setting(&self, flags: &[(&str, &[OsString])]) -> Result<Setting> {
        let mut policy = self.policy.iter().try_fold(Policy::default(), Policy::layer)?;
        for (key, values) in [("project", self.project.as_slice())].iter().chain(flags) {
            for value in *values {
                policy.push(flag_rule(key, value)?, Origin::Flag);
            }
        }
        let caller = Caller::current();
        #[cfg(feature = "rules")]
        let (policy, _) = crate::sandbox::load_permissions(policy, &caller)?;
        crate::sandbox::check_rules_feature(&policy)?;
        Ok(Setting { project: project_of(&policy, &caller)?, caller, policy })
    }

    pub fn open(&self) -> Result<Store> {
        self.setting(&[])?.open()
    }
}

impl Setting {
    pub fn open(&self) -> Result<Store> {
        Store::open_lazily(&self.caller, &self.project, &self.policy)
    }
}
