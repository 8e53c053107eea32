//! A connection's place in the store.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use schemars::JsonSchema;
use serde::Serialize;

use super::ceiling::Ceiling;
use super::lock;
use crate::caller::Caller;
use crate::outcome::new_id;
use crate::permissions::Permissions;
use crate::policy::Rule;
use crate::redact::Redactor;
use crate::store::{Store, check_session_name};
use crate::{Outcome, Payload, Policy, Result};

/// Closing the store frees SQLite's page cache, which would otherwise grow with every call.
const USES_PER_OPENING: u32 = 64;

pub(super) struct Session {
    pub name: String,
    /// Opened when it is needed, and kept with a count of its uses.
    store: Mutex<Option<(Store, u32)>>,
    caller: Caller,
    project: PathBuf,
    policy: Policy,
    savings: Mutex<Savings>,
    /// The real paths that the user has agreed to index, in spite of an ask rule.
    approved: Mutex<HashSet<PathBuf>>,
}

#[derive(Clone, Copy, Default, Serialize, JsonSchema)]
pub(super) struct Savings {
    pub runs: u64,
    /// What the runs printed
    pub output_bytes: u64,
    /// How much of that the replies held as stdout and stderr
    pub returned_bytes: u64,
}

impl Session {
    pub fn new(name: Option<String>, ceiling: &Ceiling, caller: Caller) -> Result<Self> {
        let name = name.unwrap_or_else(|| format!("mcp-{}", new_id()));
        check_session_name(&name)?;
        // The store reads some files unasked, such as AGENTS.md, so it must know the deny rules.
        let mut policy = ceiling.policy().clone();
        policy.retain(|rule| !matches!(rule, Rule::Ask(_)));
        let denied = Permissions::new(&policy, &ceiling.project, &caller)?.unwrap_or_default();
        let policy = denied.hidden_patterns().into_iter().fold(policy, Policy::hide);
        let (store, savings, approved) = Default::default();
        Ok(Self {
            name,
            store,
            caller,
            project: ceiling.project.clone(),
            policy,
            savings,
            approved,
        })
    }

    pub fn with_store<T>(&self, work: impl FnOnce(&mut Store) -> Result<T>) -> Result<T> {
        let mut slot = lock(&self.store);
        let open = || Store::open_lazily(&self.caller, &self.project, &self.policy);
        let (mut store, uses) = slot.take().map_or_else(|| open().map(|store| (store, 0)), Ok)?;
        let done = work(&mut store);
        *slot = (uses < USES_PER_OPENING).then_some((store, uses + 1));
        if slot.is_none() {
            crate::sys::heap::release_free_memory();
        }
        done
    }

    pub fn record(&self, payload: &Payload, outcome: &Outcome, redactor: &Redactor) -> Result<()> {
        self.with_store(|store| store.record_run(&self.name, &payload.into(), outcome, redactor))
    }

    /// The session that a `sessionId` names.
    pub fn resolve(&self, id: String) -> String {
        if id == "current" { self.name.clone() } else { id }
    }

    pub fn count_run(&self, output_bytes: u64, returned_bytes: u64) {
        let mut savings = lock(&self.savings);
        savings.runs += 1;
        savings.output_bytes += output_bytes;
        savings.returned_bytes += returned_bytes;
    }

    pub fn savings(&self) -> Savings {
        *lock(&self.savings)
    }

    pub fn approve(&self, real: PathBuf) {
        lock(&self.approved).insert(real);
    }

    pub fn is_approved(&self, real: &Path) -> bool {
        lock(&self.approved).contains(real)
    }
}
