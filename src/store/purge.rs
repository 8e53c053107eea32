//! Deleting a scope so that its text is left in no file.
//!
//! One transaction deletes the rows, rewrites the indexes and notes that a purge is unfinished.
//! VACUUM then rewrites the database, because freed and rebalanced pages keep old bytes, and a
//! checkpoint empties the log. Whoever opens the store next finishes what a killed purge left.

use std::path::Path;
use std::time::Duration;

use rusqlite::types::Value;
use rusqlite::{Connection, TransactionBehavior};
use serde::Serialize;

use super::database::{Database, PATIENCE};
use super::entry::{self, Time};
use super::fault::Attempt;
use super::folder::{Folder, Tenancy};
use super::schema::{self, Meta};
use super::tally::Contents;
use super::{Store, vocabulary};
use crate::caller::Caller;
use crate::policy::units::format_expiry;
use crate::{Error, ErrorKind, Result, text};

pub(super) const BEYOND_A_PURGE: &str = "Backups, snapshots and copies of these files lie outside a purge, as do blocks that the disk has freed.";
/// How long a purge waits for readers of the snapshot before it.
const READERS_PATIENCE: Duration = Duration::from_secs(10);
/// The values of [`Meta::UnfinishedPurge`].
const VACUUM: &str = "vacuum";
const CHECKPOINT: &str = "checkpoint";

/// What to purge. There is no default.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Scope {
    /// By its whole ID.
    Run(String),
    Session(String),
    /// A whole source or a folder of sources, in every session.
    Source(String),
    OlderThan(Duration),
    Project,
}

#[derive(Debug, Clone, Serialize)]
pub(crate) struct PurgeReport {
    pub project: String,
    /// As it is typed after `fumehood purge`.
    pub scope: String,
    /// False for a preview.
    pub purged: bool,
    /// What goes, or went.
    pub deleted: Contents,
    pub kept: Contents,
    /// Why the store's contents could not be counted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unreadable: Option<String>,
    pub note: &'static str,
}

impl std::fmt::Display for Scope {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Run(id) => write!(f, "run {}", text::shell_word(id)),
            Self::Session(name) => write!(f, "session {}", text::shell_word(name)),
            Self::Source(name) => write!(f, "source {}", text::shell_word(name)),
            Self::OlderThan(age) => {
                write!(f, "older-than {}", text::shell_word(&format_expiry(*age)))
            }
            Self::Project => f.write_str("project"),
        }
    }
}

impl Scope {
    /// A condition on entries `e`, with the value of its one parameter.
    fn condition(&self) -> (String, Value) {
        match self {
            Self::Run(id) => ("e.run IS ?1".into(), id.clone().into()),
            Self::Session(name) => ("e.session IS ?1".into(), name.clone().into()),
            Self::Source(name) => {
                (format!("?1 != '' AND {}", entry::has_source("?1")), name.clone().into())
            }
            Self::OlderThan(age) => ("e.created < ?1".into(), Time::ago(*age).into()),
            Self::Project => ("?1".into(), true.into()),
        }
    }

    /// A name that matches nothing is a mistake, and must not pass for a purge.
    fn check(&self, report: &PurgeReport) -> Result<()> {
        let help = match self {
            _ if !report.deleted.total.is_empty() => return Ok(()),
            Self::OlderThan(_) | Self::Project => return Ok(()),
            Self::Run(_) => "give a whole ID, as `fumehood history` lists it".into(),
            Self::Source(_) => "`fumehood search` shows the source of each hit".into(),
            Self::Session(name) => {
                match text::closest(name, report.kept.sessions.iter().map(|session| &*session.name))
                {
                    Some(meant) => format!("did you mean `{meant}`?"),
                    None => "`fumehood inventory` lists the sessions".into(),
                }
            }
        };
        Err(Error::invalid(format!("unknown {self} in the project {}", report.project))
            .with_help(help))
    }
}

impl PurgeReport {
    fn new(project: &Path, scope: &Scope) -> Self {
        Self {
            project: project.display().to_string(),
            scope: scope.to_string(),
            purged: false,
            deleted: Contents::default(),
            kept: Contents::default(),
            unreadable: None,
            note: BEYOND_A_PURGE,
        }
    }

    fn count(
        db: &Connection,
        project: &Path,
        scope: &Scope,
        (condition, value): &(String, Value),
    ) -> Attempt<Self> {
        let deleted = Contents::count(db, condition, &[value])?;
        let kept = Contents::count(db, &format!("NOT ({condition})"), &[value])?;
        let report = Self { deleted, kept, ..Self::new(project, scope) };
        scope.check(&report)?;
        Ok(report)
    }

    /// The preview of a project purge for a store that `why` keeps from being read.
    pub fn of_unreadable(project: &Path, why: &Error) -> Self {
        Self { unreadable: Some(why.to_string()), ..Self::new(project, &Scope::Project) }
    }
}

impl Store {
    /// What [`Store::purge`] would delete and keep.
    pub fn preview_purge(&mut self, scope: &Scope) -> Result<PurgeReport> {
        self.read(|db, files| PurgeReport::count(db, &files.project, scope, &scope.condition()))
    }

    /// Succeeds only once the purged text is in none of the store's files.
    pub fn purge(&mut self, scope: &Scope) -> Result<PurgeReport> {
        let preview = self.preview_purge(scope)?;
        if !self.exists() {
            return Ok(PurgeReport { purged: true, ..preview });
        }
        let purged = match scope {
            Scope::Project => self.purge_project(),
            _ => self.purge_rows(scope),
        };
        self.explained(purged).map(|report| PurgeReport { purged: true, ..report })
    }

    /// Purges what is past the policy's retention age, as every other use of the store does first.
    pub fn apply_retention(&mut self) -> Result<()> {
        self.read(|_, _| Ok(()))
    }

    /// Deletes the files of a store that cannot be read, if nobody has it open.
    pub fn discard(caller: &Caller, project: &Path) -> Result<()> {
        let folder = Folder::of(caller, project)?;
        match folder.enter()? {
            Some(tenancy) if tenancy.is_sole() && !folder.has_foreign_user() => folder.remove(),
            Some(_) => Err(folder.busy()),
            None => Ok(()),
        }
    }

    /// Removing the files needs no space on the disk. But another process that has them open would
    /// go on reading and writing them, so then they are emptied instead.
    fn purge_project(&mut self) -> Attempt<PurgeReport> {
        let (scope, project) = (&Scope::Project, &self.files.project);
        let Database { db, tenancy } = std::mem::replace(&mut self.database, Database::absent()?);
        let is_sole = tenancy.as_ref().is_some_and(Tenancy::is_sole);
        let report = PurgeReport::count(&db, project, scope, &scope.condition())?;
        drop(db);
        if is_sole && !self.folder.has_foreign_user() {
            self.folder.remove()?;
            return Ok(report);
        }
        drop(tenancy);
        self.connect(true)?;
        self.purge_rows(scope)
    }

    fn purge_rows(&mut self, scope: &Scope) -> Attempt<PurgeReport> {
        let _upkeep = self.folder.lock_upkeep(PATIENCE)?.ok_or_else(|| self.folder.busy())?;
        self.delete_and_scrub(scope, |_| Ok(()))
    }

    /// The caller holds the upkeep lock. `also` joins the transaction that deletes.
    fn delete_and_scrub(
        &mut self,
        scope: &Scope,
        also: impl FnOnce(&Connection) -> Attempt<()>,
    ) -> Attempt<PurgeReport> {
        let report = self.database.transact(TransactionBehavior::Immediate, |db| {
            let condition = scope.condition();
            let report = PurgeReport::count(db, &self.files.project, scope, &condition)?;
            entry::delete(db, &condition.0, &[&condition.1])?;
            let rewrite = if report.kept.total.is_empty() { "delete-all" } else { "optimize" };
            for index in ["words", "trigrams"] {
                db.execute(&format!("INSERT INTO {index} ({index}) VALUES (?)"), [rewrite])?;
            }
            vocabulary::rebuild(db)?;
            schema::set(db, Meta::UnfinishedPurge, VACUUM)?;
            also(db).map(|()| report)
        })?;
        let scrubbed = self.database.scrub(READERS_PATIENCE);
        self.explained(scrubbed).map_err(|error| {
            error.at("the purge is unfinished: its rows are deleted, but their text may still be on disk")
                .with_help("mend that, then run `fumehood inventory`, which finishes the purge or says that it cannot")
        })?;
        Ok(report)
    }

    /// Purges what is past the retention age. A purge rewrites the whole store, so this waits a
    /// twenty-fourth of that age, or an hour at most, before it does so again.
    pub(super) fn expire(&mut self) -> Attempt<()> {
        let Some(age) = self.retention else { return Ok(()) };
        let db = &self.database.db;
        let pause = (age / 24).min(Duration::from_secs(3600));
        let paused = Time::ago(pause)..=Time::now();
        let is_paused =
            schema::get(db, Meta::LastExpiry)?.is_some_and(|last| paused.contains(&last));
        if is_paused
            || !db
                .prepare_cached("SELECT 1 FROM entries WHERE created < ?")?
                .exists([Time::ago(age)])?
        {
            return Ok(());
        }
        // Whoever holds the lock is purging, most likely for the same reason.
        let Some(_upkeep) = self.folder.lock_upkeep(Duration::ZERO)? else { return Ok(()) };
        let noted = |db: &Connection| schema::set(db, Meta::LastExpiry, Time::now());
        self.delete_and_scrub(&Scope::OlderThan(age), noted).map(drop)
    }
}

impl Database {
    /// Takes the steps that an unfinished purge has left. The caller holds the upkeep lock.
    fn scrub(&mut self, patience: Duration) -> Attempt<()> {
        let Some(step) = schema::get::<String>(&self.db, Meta::UnfinishedPurge)? else {
            return Ok(());
        };
        if step == VACUUM {
            self.db.execute_batch("VACUUM")?;
            schema::set(&self.db, Meta::UnfinishedPurge, CHECKPOINT)?;
        }
        if !self.empty_log(patience)? {
            let message = "another process is in the middle of reading the store";
            return Err(Error::new(ErrorKind::Io, message).into());
        }
        schema::unset(&self.db, Meta::UnfinishedPurge)
    }

    /// Finishes a purge that was killed or held up. If it still cannot be finished, the store is no
    /// less usable, and the inventory says so.
    pub(super) fn resume_purge(&mut self, folder: &Folder) {
        if let Ok(Some(_)) = schema::get::<String>(&self.db, Meta::UnfinishedPurge)
            && let Ok(Some(_upkeep)) = folder.lock_upkeep(Duration::ZERO)
        {
            let _ = self.scrub(Duration::ZERO);
        }
    }
}
