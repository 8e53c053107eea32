//! Adding and deleting entries, with their passages and all that is derived from them.

use std::fmt;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ValueRef};
use rusqlite::{Connection, ToSql, params};
use serde::{Serialize, Serializer};

use super::chunk::{self, Chunk, Format};
use super::fault::{Attempt, Fault};
use super::vocabulary::Words;
use crate::text::named_enum;

/// The gap between the numbers of passages. FTS5 keeps deleted rows in a hash table that it probes
/// linearly; consecutive numbers would fill one long stretch of it, and slow a purge severalfold.
const ROW_STRIDE: i64 = 7;

named_enum! {
    /// What sort of thing an entry is.
    Kind, "kind" {
        /// A run, with its payload and output.
        Run = "run",
        /// Something that happened in a session.
        Event = "event",
        /// A file or text that was indexed in a session.
        Document = "document",
        /// A note or an instruction file, which belongs to the project and to no session.
        Memory = "memory",
    }
}

named_enum! {
    /// Which of an entry's contents a passage is from.
    Part, "part" {
        /// All of an entry that is not a run.
        Text = "text",
        /// A run's snippet.
        Code = "code",
        /// A run's program and arguments.
        Argv = "argv",
        /// A run's standard output.
        Stdout = "stdout",
        /// A run's standard error.
        Stderr = "stderr",
        /// A run's credential names, denials, notes and error.
        Result = "result",
    }
}

macro_rules! stored_by_name {
    ($($type:ty),+) => {$(
        impl ToSql for $type {
            fn to_sql(&self, assign: Assign) -> rusqlite::Result<()> {
                self.name().to_sql(assign)
            }
        }

        impl FromSql for $type {
            fn column_result(value: ValueRef) -> FromSqlResult<Self> {
                value.as_str()?.parse().map_err(FromSqlError::other)
            }
        }
    )+};
}
stored_by_name!(Kind, Part);

/// Milliseconds since 1970. It is shown in UTC, as in RFC 3339.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Time(i64);

impl Time {
    /// The last second that RFC 3339 can spell.
    const LATEST: i64 = 253_402_300_799_000;

    pub fn now() -> Self {
        Self(
            SystemTime::now()
                .duration_since(UNIX_EPOCH)
                .map_or(0, |since| since.as_millis() as i64),
        )
    }

    pub fn ago(age: Duration) -> Self {
        Self(Self::now().0.saturating_sub(age.as_millis().try_into().unwrap_or(i64::MAX)))
    }

    pub fn age(self) -> Duration {
        Duration::from_millis(Self::now().0.saturating_sub(self.0).max(0) as u64)
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let since = Duration::from_millis(self.0.clamp(0, Self::LATEST) as u64);
        humantime::format_rfc3339_seconds(UNIX_EPOCH + since).fmt(f)
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl From<Time> for rusqlite::types::Value {
    fn from(time: Time) -> Self {
        time.0.into()
    }
}

impl ToSql for Time {
    fn to_sql(&self, assign: Assign) -> rusqlite::Result<()> {
        self.0.to_sql(assign)
    }
}

impl FromSql for Time {
    fn column_result(value: ValueRef) -> FromSqlResult<Self> {
        value.as_i64().map(Self)
    }
}

/// Redacted content, cut into passages. That is done before the store is locked.
pub(super) struct Content {
    part: Part,
    pub bytes: Vec<u8>,
    pub chunks: Vec<Chunk>,
}

impl Content {
    pub fn new(part: Part, bytes: Vec<u8>, format: Format) -> Self {
        Self { part, chunks: chunk::split(&bytes, format, chunk::LARGEST), bytes }
    }
}

/// The columns of a new entry, already redacted.
pub(super) struct NewEntry<'a> {
    pub name: &'a str,
    pub kind: Kind,
    pub session: Option<&'a str>,
    pub source: &'a str,
    pub run: Option<&'a str>,
}

/// Adds entries within one transaction.
pub(super) struct Writer<'a> {
    pub db: &'a Connection,
    quota: Option<u64>,
    words: Words,
}

impl<'a> Writer<'a> {
    /// Runs `work`, and fails if it has grown the database past `quota`.
    pub fn within_quota<T>(
        db: &'a Connection,
        quota: Option<u64>,
        work: impl FnOnce(&mut Self) -> Attempt<T>,
    ) -> Attempt<T> {
        let before = used_bytes(db)?;
        let mut writer = Self { db, quota, words: Words::default() };
        let done = work(&mut writer)?;
        writer.words.save(db)?;
        // A savepoint makes FTS5 write out what it holds in memory, so that it is counted.
        db.execute_batch("SAVEPOINT counted; RELEASE counted")?;
        let after = used_bytes(db)?;
        match quota {
            Some(quota) if after > quota.max(before) => Err(Fault::OverQuota(quota)),
            _ => Ok(done),
        }
    }

    /// Returns the entry's row.
    pub fn add(&mut self, entry: &NewEntry, contents: &[Content]) -> Attempt<i64> {
        let bytes: usize = contents.iter().map(|content| content.bytes.len()).sum();
        if let Some(quota) = self.quota.filter(|&quota| bytes as u64 > quota) {
            return Err(Fault::OverQuota(quota));
        }
        let NewEntry { name, kind, session, source, run } = entry;
        let sql = "INSERT INTO entries (name, kind, session, source, run, created, bytes)
                   VALUES (?, ?, ?, ?, ?, ?, ?)";
        let values = params![name, kind, session, source, run, Time::now(), bytes as i64];
        let row = self.db.prepare_cached(sql)?.insert(values)?;
        contents.iter().try_for_each(|content| self.add_passages(row, content))?;
        Ok(row)
    }

    fn add_passages(&mut self, entry: i64, content: &Content) -> Attempt<()> {
        let db = self.db;
        let mut passages = db.prepare_cached(
            "INSERT INTO passages (id, entry, part, line, is_code, title, body)
             VALUES (coalesce((SELECT max(id) FROM passages), 0) + ?, ?, ?, ?, ?, ?, ?)",
        )?;
        let mut words =
            db.prepare_cached("INSERT INTO words (rowid, title, body) VALUES (?, ?, ?)")?;
        let mut trigrams = db.prepare_cached("INSERT INTO trigrams (rowid, text) VALUES (?, ?)")?;
        let mut line = 1;
        for Chunk { range, title, is_code } in &content.chunks {
            let body = &content.bytes[range.clone()];
            let row = passages.insert(params![
                ROW_STRIDE,
                entry,
                content.part,
                line,
                is_code,
                title,
                body
            ])?;
            let text = searchable(body);
            words.execute(params![row, title, text])?;
            trigrams.execute(params![row, text])?;
            self.words.learn(title);
            self.words.learn(&text);
            line += memchr::memchr_iter(b'\n', body).count() as i64;
        }
        Ok(())
    }
}

/// A passage as it is indexed and quoted. Colour codes go, as each would join the word after it.
pub(super) fn searchable(body: &[u8]) -> String {
    let text = String::from_utf8_lossy(body).replace('\0', " ").replace("\r\n", "\n");
    let mut pieces = text.split("\x1b[");
    let mut plain = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let command = piece.trim_start_matches(|c: char| c.is_ascii_digit() || c == ';');
        match command.strip_prefix(['m', 'K']) {
            Some(rest) => plain.push_str(rest),
            None => plain.extend(["\x1b[", piece]),
        }
    }
    plain
}

/// Deletes the entries `e` that meet `condition`. Their bytes stay in the files until a purge.
pub(super) fn delete(db: &Connection, condition: &str, values: &[&dyn ToSql]) -> Attempt<()> {
    let doomed = format!("SELECT e.id FROM entries e WHERE {condition}");
    let passages = format!("SELECT id FROM passages WHERE entry IN ({doomed})");
    for sql in [
        format!("DELETE FROM words WHERE rowid IN ({passages})"),
        format!("DELETE FROM trigrams WHERE rowid IN ({passages})"),
        format!("DELETE FROM entries WHERE id IN ({doomed})"),
    ] {
        db.prepare_cached(&sql)?.execute(values)?;
    }
    Ok(())
}

/// The exact bytes of one part of an entry.
pub(super) fn content(db: &Connection, entry: i64, part: Part) -> Attempt<Vec<u8>> {
    let mut select =
        db.prepare_cached("SELECT body FROM passages WHERE entry = ? AND part = ? ORDER BY id")?;
    let bodies = select.query_map((entry, part), |row| row.get::<_, Vec<u8>>(0))?;
    Ok(bodies.collect::<Result<Vec<_>, _>>()?.concat())
}

/// A condition on entries `e`: the source is `parameter`, or lies in a folder of that name.
pub(super) fn has_source(parameter: &str) -> String {
    format!("(e.source = {parameter} OR instr(e.source, rtrim({parameter}, '/') || '/') = 1)")
}

/// The size of the database, less its free pages.
fn used_bytes(db: &Connection) -> Attempt<u64> {
    let sql = "SELECT (page_count - freelist_count) * page_size
               FROM pragma_page_count, pragma_freelist_count, pragma_page_size";
    Ok(db.prepare_cached(sql)?.query_row([], |row| row.get::<_, i64>(0))? as u64)
}
