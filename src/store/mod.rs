//! Runs, events, documents and project memory, in one SQLite database for each project.
//!
//! Everything stored is an *entry*, whose content is cut into *passages*. Search finds passages;
//! a purge deletes entries.

pub(crate) mod chunk;
mod database;
mod entry;
mod excerpt;
mod fault;
mod files;
mod folder;
mod index;
mod instructions;
mod inventory;
mod lookup;
mod purge;
pub(crate) mod query;
mod runs;
mod schema;
mod search;
pub(crate) mod secrets;
mod tally;
#[cfg(test)]
mod tests;
mod vocabulary;
mod walk;

use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::{Connection, TransactionBehavior};

use self::database::Database;
#[cfg(feature = "mcp")]
pub(crate) use self::entry::Part;
pub(crate) use self::entry::{Kind, Time};
use self::fault::Attempt;
pub(crate) use self::files::FileState;
use self::files::Files;
use self::folder::Folder;
pub(crate) use self::index::{Change, IndexReport, Indexed, LARGEST_DOCUMENT, Label};
pub(crate) use self::inventory::{Inventory, ProjectInventory};
pub(crate) use self::purge::{PurgeReport, Scope};
pub(crate) use self::runs::{HistoryFilter, RunPayload, RunSummary, Stored, StoredContent};
pub(crate) use self::search::{Filter, Found, Hit, Search};
pub(crate) use self::tally::{Contents, Tally};
pub(crate) use self::walk::Selection;
use crate::caller::Caller;
use crate::policy::last;
use crate::{Error, Policy, Result};

/// The quota of a policy that names none.
const DEFAULT_QUOTA: u64 = 1 << 30;
const LONGEST_SESSION_NAME: usize = 128;

/// One project's store. Many processes may have it open at once.
pub(crate) struct Store {
    folder: Folder,
    database: Database,
    files: Files,
    retention: Option<Duration>,
    quota: Option<u64>,
}

impl Store {
    /// Opens the store of `project`, a canonical path, and makes it if there is none.
    pub fn open(caller: &Caller, project: &Path, policy: &Policy) -> Result<Self> {
        let folder = Folder::of(caller, project)?;
        let files = Files::new(caller, project, policy)?;
        let database = Database::open(&folder, folder.create()?, Some(project));
        Self::new(folder, database, files, policy)
    }

    /// As `open`, but makes nothing: where there is no store, this one reads as empty until
    /// something is written.
    pub fn open_lazily(caller: &Caller, project: &Path, policy: &Policy) -> Result<Self> {
        let folder = Folder::of(caller, project)?;
        let files = Files::new(caller, project, policy)?;
        let database = match folder.enter()? {
            Some(tenancy) => Database::open(&folder, tenancy, Some(project)),
            None => Database::absent(),
        };
        Self::new(folder, database, files, policy)
    }

    fn new(
        folder: Folder,
        database: Attempt<Database>,
        files: Files,
        policy: &Policy,
    ) -> Result<Self> {
        let database = database.map_err(|fault| fault.explain(&folder.database()))?;
        let retention = last!(policy, Retention).copied().flatten();
        let quota = last!(policy, StoreQuota).copied().unwrap_or(Some(DEFAULT_QUOTA));
        Ok(Self { folder, database, files, retention, quota })
    }

    /// Whether the store is on disk.
    pub fn exists(&self) -> bool {
        self.database.tenancy.is_some()
    }

    /// Swaps the empty stand-in for the real store, if that exists by now or is to be made.
    fn connect(&mut self, create: bool) -> Attempt<()> {
        if !self.exists() {
            let tenancy = if create { Some(self.folder.create()?) } else { self.folder.enter()? };
            if let Some(tenancy) = tenancy {
                self.database = Database::open(&self.folder, tenancy, Some(&self.files.project))?;
            }
        }
        Ok(())
    }

    /// Runs `work` on one snapshot, from which what is past the retention age has gone.
    fn read<T>(&mut self, work: impl FnOnce(&Connection, &Files) -> Attempt<T>) -> Result<T> {
        let read = self.connect(false).and_then(|()| {
            self.expire()?;
            self.database.transact(TransactionBehavior::Deferred, |db| work(db, &self.files))
        });
        self.explained(read)
    }

    /// Runs `work` in one transaction, which may add entries up to the quota.
    fn write<T>(&mut self, work: impl FnOnce(&mut entry::Writer) -> Attempt<T>) -> Attempt<T> {
        self.connect(true)?;
        // Expiry comes first to make room, but its failure must not cost the new entry.
        let expired = self.expire();
        let done = self.database.transact(TransactionBehavior::Immediate, |db| {
            entry::Writer::within_quota(db, self.quota, work)
        })?;
        self.database.bound_log(&self.folder);
        expired.map(|()| done)
    }

    fn explained<T>(&self, attempt: Attempt<T>) -> Result<T> {
        attempt.map_err(|fault| fault.explain(&self.folder.database()))
    }
}

/// Refuses a name that would be hard to tell from another, or that is itself a secret.
pub(crate) fn check_session_name(name: &str) -> Result<()> {
    let fault = if name.is_empty() || name.len() > LONGEST_SESSION_NAME {
        format!("needs 1 to {LONGEST_SESSION_NAME} bytes")
    } else if name.contains(char::is_control) || crate::text::printable(name) != name {
        "cannot hold control characters".into()
    } else if name.trim() != name {
        "cannot start or end with a space".into()
    } else if *secrets::without_tokens(name.as_bytes()) != *name.as_bytes() {
        "is stored as it is, and this one looks like a token".into()
    } else {
        return Ok(());
    };
    Err(Error::invalid(format!("a session name {fault}")).with_help("use one like `review-42`"))
}

/// The project whose store a command uses: the policy's, else the current folder. Canonical.
pub(crate) fn project_of(policy: &Policy, caller: &Caller) -> Result<PathBuf> {
    policy.real_project(caller).or_else(|error| {
        // A store outlives its project's folder, and must still be there to read and to purge.
        std::path::absolute(caller.expand_home(policy.named_project()))
            .map(|gone| gone.components().collect::<PathBuf>())
            .ok()
            .filter(|gone| Folder::of(caller, gone).is_ok_and(|folder| folder.0.exists()))
            .ok_or(error)
    })
}
