//! The database's format, and the way from each older one to it.

use rusqlite::types::FromSql;
use rusqlite::{Connection, OptionalExtension, ToSql, Transaction, TransactionBehavior};

use super::fault::{Attempt, Fault};
use crate::Error;

/// Step N makes format N of format N - 1. Format 0 is an empty file.
pub(super) const MIGRATIONS: &[&str] = &[include_str!("migrations/1.sql")];
/// "fume", in the file's header.
const APPLICATION_ID: u32 = 0x6675_6d65;

/// The database's format. One that `migrations` do not lead to is refused.
pub(super) fn version(db: &Connection, migrations: &[&str]) -> Attempt<usize> {
    let header = "SELECT * FROM pragma_user_version, pragma_application_id, pragma_schema_version";
    let (version, application, changes): (i64, i64, i64) =
        db.prepare_cached(header)?.query_row([], |row| row.try_into())?;
    let is_empty = (version, application, changes) == (0, 0, 0);
    if !is_empty && (application != i64::from(APPLICATION_ID) || version < 1) {
        return Err(Fault::Damaged("it is some other program's database".into()));
    }
    let (version, known) = (version as usize, migrations.len());
    if version > known {
        let message = format!(
            "this store has format {version}, which a newer fumehood wrote; this one reads up to \
             format {known}"
        );
        let help = "upgrade fumehood, or set FUMEHOOD_DATA_DIR to another folder";
        return Err(Error::unsupported(message).with_help(help).into());
    }
    Ok(version)
}

/// Applies all the steps that the database lacks, or none.
pub(super) fn migrate(db: &Connection, migrations: &[&str]) -> Attempt<()> {
    let transaction = Transaction::new_unchecked(db, TransactionBehavior::Immediate)?;
    for step in migrations.iter().skip(version(db, migrations)?) {
        db.execute_batch(step)?;
    }
    db.pragma_update(None, "application_id", APPLICATION_ID)?;
    db.pragma_update(None, "user_version", migrations.len() as i64)?;
    Ok(transaction.commit()?)
}

/// The keys of the `meta` table.
#[derive(Clone, Copy)]
pub(super) enum Meta {
    /// The project's path.
    Project,
    /// The step that a purge has yet to take, once its rows are deleted.
    UnfinishedPurge,
    /// When the retention age last deleted something.
    LastExpiry,
}

impl Meta {
    fn key(self) -> &'static str {
        match self {
            Self::Project => "project",
            Self::UnfinishedPurge => "unfinished-purge",
            Self::LastExpiry => "last-expiry",
        }
    }
}

pub(super) fn get<T: FromSql>(db: &Connection, meta: Meta) -> Attempt<Option<T>> {
    let mut select = db.prepare_cached("SELECT value FROM meta WHERE key = ?")?;
    Ok(select.query_row([meta.key()], |row| row.get(0)).optional()?)
}

pub(super) fn set(db: &Connection, meta: Meta, value: impl ToSql) -> Attempt<()> {
    db.execute("REPLACE INTO meta VALUES (?, ?)", (meta.key(), value))?;
    Ok(())
}

pub(super) fn unset(db: &Connection, meta: Meta) -> Attempt<()> {
    db.execute("DELETE FROM meta WHERE key = ?", [meta.key()])?;
    Ok(())
}
