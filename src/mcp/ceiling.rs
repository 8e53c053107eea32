//! The operator's policy, which a call can narrow and never widen.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::readable::Readable;
use super::tools::NOT_ISOLATED;
use crate::caller::Caller;
use crate::credential::spec::{self, Source, Spec};
use crate::permissions::{Decision, Permissions, settings};
use crate::plan::Basis;
use crate::policy::{Rule, last};
use crate::redact::Redactor;
use crate::sandbox::Prepared;
use crate::store::project_of;
use crate::{Error, ErrorKind, Language, Mode, Payload, Policy, Result, Sandbox};

pub(super) struct Ceiling {
    /// Holds every offered credential, which proves that each is there. Nothing runs in it.
    full: Sandbox,
    /// For the calls that name no credential.
    plain: Arc<Sandbox>,
    policy: Policy,
    permissions: Permissions,
    /// Where relative paths start, and whose store is used.
    pub project: PathBuf,
    /// The mode in which runs start on this host.
    pub mode: Mode,
    /// What the operator should know at start-up.
    pub remarks: Vec<String>,
}

/// The ask rules that a call meets.
#[derive(Default)]
pub(super) struct Asks {
    pub reasons: Vec<String>,
    /// The `Read` rules among them, which a yes lifts for this call.
    pub lifted: Vec<String>,
}

impl Ceiling {
    /// Settings files are read here and never again, since a run may be able to write to them.
    pub fn new(mut policy: Policy, reads_claude_settings: bool, caller: &Caller) -> Result<Self> {
        let project = project_of(&policy, caller)?;
        if reads_claude_settings {
            settings::discover(&mut policy, Some(&project), caller)?;
        }
        let policy = settings::inlined(&policy, caller)?;
        let full = Sandbox::new(policy.clone())?;
        let plain = Arc::new(Sandbox::new(narrowed(&policy, &[], &[], caller))?);
        // A policy that this host cannot enforce should stop the server, and not each call.
        let Prepared { plan, fallback, .. } =
            plain.prepare(&Payload::snippet(Language::Shell, "")).rehearse()?;
        let warning = (plan.mode == Mode::Passthrough).then(|| NOT_ISOLATED.to_owned());
        Ok(Self {
            remarks: plain.basis.notes.iter().cloned().chain(fallback).chain(warning).collect(),
            plain,
            permissions: Permissions::new(&policy, &project, caller)?.unwrap_or_default(),
            mode: plan.mode,
            full,
            policy,
            project,
        })
    }

    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    pub fn basis(&self) -> &Basis {
        &self.full.basis
    }

    /// What a call with no approval can read.
    pub fn readable(&self) -> Readable<'_> {
        Readable::of(&self.plain)
    }

    /// Knows every offered credential.
    pub fn redactor(&self) -> &Redactor {
        self.full.redactor()
    }

    pub fn offered(&self) -> Vec<String> {
        let specs = self.policy.rules().iter().filter_map(|(rule, _)| credential(rule));
        let names: std::collections::BTreeSet<_> = specs.map(|spec| spec.name).collect();
        names.into_iter().collect()
    }

    /// The time limit, if the operator set one.
    pub fn longest_run(&self) -> Option<Duration> {
        last!(self.policy, Timeout).copied().flatten()
    }

    /// The sandbox of one call, once each of its path arguments has passed the one check: no
    /// `Read` rule denies it, and a run in that sandbox could read it.
    pub fn admit(&self, credentials: &[String], paths: &[&Path]) -> Result<(Arc<Sandbox>, Asks)> {
        let mut asks = Asks::default();
        for verdict in paths.iter().flat_map(|path| self.permissions.path_matches(path)) {
            match (verdict.decision, verdict.rule) {
                (Decision::Deny, _) => return Err(Error::new(ErrorKind::Denied, verdict.reason)),
                (Decision::Ask, Some(rule)) => {
                    asks.lifted.push(rule.text.clone());
                    asks.reasons.push(verdict.reason);
                }
                _ => {}
            }
        }
        let sandbox = self.sandbox(credentials, &asks.lifted)?;
        let readable = Readable::of(&sandbox);
        paths.iter().try_for_each(|path| readable.check(&self.project.join(path)))?;
        drop(readable);
        Ok((sandbox, asks))
    }

    /// Built anew for each call that differs from the plain one, so a rotated secret is read again.
    fn sandbox(&self, credentials: &[String], lifted: &[String]) -> Result<Arc<Sandbox>> {
        if credentials.is_empty() && lifted.is_empty() {
            return Ok(Arc::clone(&self.plain));
        }
        let offered = self.offered();
        if let Some(name) = credentials.iter().find(|name| !offered.contains(name)) {
            let message = format!("the operator has not offered the credential `{name:.60}`");
            return Err(Error::new(ErrorKind::Denied, message).with_help(
                match offered.is_empty() {
                    true => "none is offered; `fumehood mcp --cred NAME` offers one".into(),
                    false => format!("these are offered: {}", offered.join(", ")),
                },
            ));
        }
        let policy = narrowed(&self.policy, credentials, lifted, &self.basis().caller);
        let sandbox = Sandbox::new(policy)?;
        // An earlier run may have put a link in the place of a granted path.
        let paths = |basis: &Basis| {
            Vec::from_iter(basis.grants.list.iter().map(|grant| grant.path.clone()))
        };
        if paths(&sandbox.basis) != paths(self.basis()) {
            let message = "a granted path leads elsewhere than when the server started";
            return Err(Error::new(ErrorKind::Denied, message).with_help("restart the server"));
        }
        Ok(Arc::new(sandbox))
    }
}

fn credential(rule: &Rule) -> Option<Spec> {
    match rule {
        Rule::Cred(text) => spec::parse_cred(text.as_bytes()).ok(),
        Rule::Broker(text) => spec::parse_broker(text.as_bytes()).ok(),
        _ => None,
    }
}

/// The policy with only these credentials, and without the ask rules in `lifted`.
fn narrowed(policy: &Policy, credentials: &[String], lifted: &[String], caller: &Caller) -> Policy {
    let mut narrowed = policy.clone();
    narrowed.retain(|rule| match rule {
        Rule::Cred(_) | Rule::Broker(_) => {
            credential(rule).is_some_and(|spec| credentials.contains(&spec.name))
        }
        Rule::Ask(text) => !lifted.iter().any(|rule| rule == text.trim()),
        _ => true,
    });
    // The file that a withheld credential comes from may lie in a grant.
    let specs = policy.rules().iter().filter_map(|(rule, _)| credential(rule));
    let files = specs.filter_map(|spec| match spec.source {
        Some(Source::File(file)) => caller.expand_home(&file).canonicalize().ok(),
        _ => None,
    });
    files.fold(narrowed, |policy, file| policy.hide(globset::escape(&file.to_string_lossy())))
}
