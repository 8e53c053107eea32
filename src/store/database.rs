//! One connection to a store: opening it, and its transactions.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, Instant};

use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags, Transaction, TransactionBehavior};

use super::fault::Attempt;
use super::folder::{Folder, POLL, Tenancy};
use super::schema::{self, MIGRATIONS, Meta};

/// How long to wait for another writer. It has to outlast the purge of a large store.
pub(super) const PATIENCE: Duration = Duration::from_secs(120);
/// A write that leaves the write-ahead log larger than this empties it.
pub(super) const LARGEST_LOG: u64 = 8 << 20;
const CHECKPOINT_TURN: Duration = Duration::from_millis(250);

/// Temporary tables stay in memory, so that no stored text reaches a file outside the data folder.
const SETTINGS: &str = "
    PRAGMA foreign_keys = ON;
    PRAGMA trusted_schema = OFF;
    PRAGMA secure_delete = ON;
    PRAGMA temp_store = MEMORY;
    PRAGMA synchronous = NORMAL;
    PRAGMA cache_size = -32768;
    PRAGMA journal_size_limit = 4194304;";

pub(super) struct Database {
    pub db: Connection,
    /// `None` for the empty stand-in of a store that does not exist. It is dropped after `db`.
    pub tenancy: Option<Tenancy>,
}

impl Database {
    /// Answers every question as an empty store would, and touches no file.
    pub fn absent() -> Attempt<Self> {
        let db = Connection::open_in_memory()?;
        db.execute_batch(SETTINGS)?;
        schema::migrate(&db, MIGRATIONS)?;
        Ok(Self { db, tenancy: None })
    }

    /// `project` is written into a store that does not name its own yet.
    pub fn open(folder: &Folder, tenancy: Tenancy, project: Option<&Path>) -> Attempt<Self> {
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let mut db = Connection::open_with_flags(folder.database(), flags)?;
        db.busy_handler(Some(wait_for_turn))?;
        db.set_db_config(DbConfig::SQLITE_DBCONFIG_DEFENSIVE, true)?;
        db.set_prepared_statement_cache_capacity(32);
        db.execute_batch(SETTINGS)?;
        if schema::version(&db, MIGRATIONS)? < MIGRATIONS.len() {
            // SQLite does not wait when two connections change the journal mode at once.
            let _upkeep = folder.lock_upkeep(PATIENCE)?.ok_or_else(|| folder.busy())?;
            db.pragma_update(None, "journal_mode", "WAL")?;
            schema::migrate(&db, MIGRATIONS)?;
        }
        if let (Some(project), None) = (project, schema::get::<Vec<u8>>(&db, Meta::Project)?) {
            schema::set(&db, Meta::Project, project.as_os_str().as_bytes())?;
        }
        let mut database = Self { db, tenancy: Some(tenancy) };
        database.resume_purge(folder);
        Ok(database)
    }

    /// Runs `work` on one snapshot. With `Immediate` it may write, and does so wholly or not at all.
    pub fn transact<T>(
        &self,
        behavior: TransactionBehavior,
        work: impl FnOnce(&Connection) -> Attempt<T>,
    ) -> Attempt<T> {
        let transaction = Transaction::new_unchecked(&self.db, behavior)?;
        // A newer release may have migrated the store since this one opened it.
        schema::version(&self.db, MIGRATIONS)?;
        let done = work(&self.db)?;
        transaction.commit()?;
        Ok(done)
    }

    /// SQLite's own checkpoints never catch up with writers that take turns without a pause, and
    /// neither would ours. So each writer that finds the log too large stops here until its turn.
    /// A checkpoint that fails is tried again after the next write.
    pub fn bound_log(&mut self, folder: &Folder) {
        let is_too_large = || folder.log_bytes() > LARGEST_LOG;
        if is_too_large()
            && let Ok(Some(_turn)) = folder.lock_log(PATIENCE)
            && is_too_large()
        {
            let _ = self.empty_log(Duration::ZERO);
        }
    }

    /// Moves the write-ahead log into the database and cuts it to nothing. False if a reader of an
    /// older snapshot outlasts `patience`.
    pub fn empty_log(&mut self, patience: Duration) -> Attempt<bool> {
        // Writers are locked out while a checkpoint waits, so it waits in short turns.
        self.db.busy_handler(Some(|tries| wait_up_to(CHECKPOINT_TURN, tries)))?;
        let start = Instant::now();
        let blocked = loop {
            match self.db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0)) {
                Ok(true) if start.elapsed() < patience => std::thread::sleep(POLL * 5),
                blocked => break blocked,
            }
        };
        self.db.busy_handler(Some(wait_for_turn))?;
        Ok(!blocked?)
    }
}

/// SQLite's own handler backs off to long sleeps, in which busier writers take every turn.
fn wait_for_turn(tries: i32) -> bool {
    wait_up_to(PATIENCE, tries)
}

fn wait_up_to(patience: Duration, tries: i32) -> bool {
    std::thread::sleep(POLL);
    POLL * tries.unsigned_abs() < patience
}
