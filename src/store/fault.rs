//! SQLite's errors, turned into ones that name the store and the way on.

use std::path::Path;

use rusqlite::ErrorCode;

use crate::{Error, ErrorKind, text};

pub(super) type Attempt<T> = Result<T, Fault>;

/// Private, so that rusqlite's types stay out of the public [`Error`].
#[derive(Debug)]
pub(super) enum Fault {
    Sql(rusqlite::Error),
    Damaged(String),
    /// The store would grow past this many bytes.
    OverQuota(u64),
    Other(Error),
}

impl From<rusqlite::Error> for Fault {
    fn from(cause: rusqlite::Error) -> Self {
        use rusqlite::Error::{FromSqlConversionFailure, InvalidColumnType, Utf8Error};
        let code = cause.sqlite_error_code();
        if matches!(code, Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase))
            || matches!(cause, FromSqlConversionFailure(..) | InvalidColumnType(..) | Utf8Error(..))
        {
            return Self::Damaged(cause.to_string());
        }
        Self::Sql(cause)
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

impl Fault {
    pub fn explain(self, database: &Path) -> Error {
        let store = database.display();
        let (message, help) = match self {
            Self::Other(error) => return error,
            Self::Damaged(why) => (
                format!("the store {store} is damaged: {why}"),
                "restore it from a backup, or delete it with `fumehood purge project`",
            ),
            Self::OverQuota(quota) => (
                format!("this would take the store over its quota of {}", text::size(quota)),
                "make room with `fumehood purge`, or raise `store-quota` in the policy",
            ),
            Self::Sql(cause) => match cause.sqlite_error_code() {
                _ if is_disk_full(&cause, database) => (
                    format!("cannot write to the store {store}: the disk is full"),
                    "free some space; `fumehood purge project` needs none",
                ),
                Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => (
                    format!("another process keeps the store {store} locked"),
                    "try again once it has finished",
                ),
                _ => (
                    format!("cannot use the store {store}: {cause}"),
                    "check its disk and permissions, or set FUMEHOOD_DATA_DIR to another folder",
                ),
            },
        };
        Error::new(ErrorKind::Io, message).with_help(help)
    }
}

/// SQLite reports a full disk as such only when it writes a page, not when it sizes a file.
fn is_disk_full(cause: &rusqlite::Error, database: &Path) -> bool {
    match cause.sqlite_error_code() {
        Some(ErrorCode::DiskFull) => true,
        Some(ErrorCode::SystemIoFailure | ErrorCode::CannotOpen) => {
            rustix::fs::statvfs(database).is_ok_and(|disk| disk.f_bavail == 0)
        }
        _ => false,
    }
}
