//! Recording runs, listing them, and reading an entry back.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::{Connection, Row, named_params};
use serde::Serialize;
use serde_json::{Map, Value};

use super::chunk::Format;
use super::entry::{self, Content, Kind, NewEntry, Part, Time};
use super::fault::{Attempt, Fault};
use super::{Store, check_session_name, secrets};
use crate::redact::Redactor;
use crate::{Error, Outcome, Result, Status, text};

const LONGEST_COMMAND: usize = 200;
/// The fields of a result in which a run's own words can appear.
const FREE_TEXT: [&str; 4] = ["denials", "changes", "notes", "error"];

/// What a run was asked to do.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum RunPayload {
    Snippet { language: String, code: Vec<u8> },
    Program { argv: Vec<OsString> },
}

#[derive(Debug, Clone, Default)]
pub(crate) struct HistoryFilter {
    pub session: Option<String>,
    /// Runs that were given any of these credentials.
    pub credentials: Vec<String>,
    pub status: Option<Status>,
    /// Runs no older than this.
    pub since: Option<Duration>,
    pub limit: Option<u32>,
}

#[derive(Debug, Clone, Serialize)]
pub(crate) struct RunSummary {
    pub id: String,
    pub time: Time,
    pub session: String,
    /// `None` for a program.
    pub language: Option<String>,
    /// The start of the command line or the snippet.
    pub command: String,
    /// The fields of `run --json`, less the output.
    #[serde(flatten)]
    pub result: Map<String, Value>,
}

/// One whole entry.
#[derive(Debug, Clone)]
pub(crate) struct Stored {
    pub id: String,
    pub kind: Kind,
    pub session: Option<String>,
    pub source: String,
    pub time: Time,
    pub path: Option<PathBuf>,
    pub content: StoredContent,
}

#[derive(Debug, Clone)]
pub(crate) enum StoredContent {
    Text(Vec<u8>),
    Run { payload: RunPayload, result: Map<String, Value>, stdout: Vec<u8>, stderr: Vec<u8> },
}

impl Store {
    /// Records a run under `outcome.id`. If its output does not fit the quota, the run is recorded
    /// without it, and the error says so.
    pub fn record_run(
        &mut self,
        session: &str,
        payload: &RunPayload,
        outcome: &Outcome,
        redactor: &Redactor,
    ) -> Result<()> {
        check_session_name(session)?;
        let mut record = Record::new(session, payload, outcome, redactor)?;
        let mut recorded = self.write(|writer| record.store(writer));
        // A payload must not be able to keep itself out of the history by printing a lot.
        if matches!(recorded, Err(Fault::OverQuota(_))) {
            record.drop_output();
            if self.write(|writer| record.store(writer)).is_ok() {
                let error = self.explained(recorded).err();
                recorded = error.map_or(Ok(()), |error| {
                    Err(error.at("the run is recorded without its output").into())
                });
            }
        }
        self.explained(recorded).inspect(|()| self.remember_instructions(redactor))
    }

    /// The newest first.
    pub fn history(&mut self, filter: &HistoryFilter) -> Result<Vec<RunSummary>> {
        let sql = "SELECT * FROM entries e JOIN runs r ON r.entry = e.id
                   WHERE (:session IS NULL OR e.session = :session)
                     AND (:since IS NULL OR e.created >= :since)
                     AND (:status IS NULL OR r.result ->> 'status' = :status)
                     AND (:credentials = '[]' OR EXISTS (
                         SELECT 1 FROM run_credentials c, json_each(:credentials) wanted
                         WHERE c.entry = e.id AND c.name = wanted.value COLLATE NOCASE))
                   ORDER BY e.created DESC, e.id DESC LIMIT coalesce(:limit, -1)";
        let values = named_params! {
            ":session": filter.session,
            ":since": filter.since.map(Time::ago),
            ":status": filter.status.map(Status::name),
            ":credentials": Value::from(filter.credentials.clone()).to_string(),
            ":limit": filter.limit,
        };
        self.read(|db, _| db.prepare(sql)?.query_and_then(values, summary)?.collect())
    }

    /// The entry whose ID starts with `id`.
    pub fn show(&mut self, id: &str) -> Result<Stored> {
        self.read(|db, files| {
            let id = whole_id(db, id)?;
            let sql = "SELECT * FROM entries e LEFT JOIN runs r ON r.entry = e.id WHERE e.name = ?";
            let stored = db.query_row_and_then(sql, [&id], |row| stored(db, row))?;
            if stored.path.as_deref().is_some_and(|path| files.is_withheld(path, None)) {
                let message = format!("{id} is a copy of a file that the policy now hides");
                return Err(super::files::denied(message).into());
            }
            Ok(stored)
        })
    }

    /// The one ID that starts with `start`.
    pub fn whole_id(&mut self, start: &str) -> Result<String> {
        self.read(|db, _| whole_id(db, start))
    }
}

fn whole_id(db: &Connection, start: &str) -> Attempt<String> {
    let sql = "SELECT name FROM entries WHERE name >= ?1 AND name < ?1 || char(0x10FFFF) AND ?1 != '' LIMIT 2";
    let ids: Vec<String> =
        db.prepare(sql)?.query_map([start], |row| row.get(0))?.collect::<Result<_, _>>()?;
    let error = match ids.as_slice() {
        [id] => return Ok(id.clone()),
        [] => Error::invalid(format!("nothing in this project's store has the ID `{start}`"))
            .with_help("`fumehood history` and `fumehood search` list IDs"),
        _ => Error::invalid(format!("more than one ID starts with `{start}`"))
            .with_help("give more of it"),
    };
    Err(error.into())
}

fn result_of(row: &Row) -> Attempt<Map<String, Value>> {
    let json: String = row.get("result")?;
    serde_json::from_str(&json).map_err(|cause| Fault::Damaged(format!("a run's result: {cause}")))
}

fn summary(row: &Row) -> Attempt<RunSummary> {
    Ok(RunSummary {
        id: row.get("name")?,
        time: row.get("created")?,
        session: row.get("session")?,
        language: row.get("language")?,
        command: row.get("command")?,
        result: result_of(row)?,
    })
}

fn stored(db: &Connection, row: &Row) -> Attempt<Stored> {
    let (entry, kind) = (row.get("id")?, row.get("kind")?);
    let part = |part| entry::content(db, entry, part);
    let content = if kind == Kind::Run {
        let payload = match row.get("language")? {
            Some(language) => RunPayload::Snippet { language, code: part(Part::Code)? },
            None => {
                let argv = part(Part::Argv)?;
                let argv = argv.split(|&byte| byte == 0).map(|word| OsStr::from_bytes(word).into());
                RunPayload::Program { argv: argv.collect() }
            }
        };
        let (stdout, stderr) = (part(Part::Stdout)?, part(Part::Stderr)?);
        StoredContent::Run { payload, result: result_of(row)?, stdout, stderr }
    } else {
        StoredContent::Text(part(Part::Text)?)
    };
    let path: Option<Vec<u8>> = row.get("path")?;
    Ok(Stored {
        id: row.get("name")?,
        kind,
        session: row.get("session")?,
        source: row.get("source")?,
        time: row.get("created")?,
        path: path.map(|path| OsStr::from_bytes(&path).into()),
        content,
    })
}

/// A run, redacted and ready to store.
struct Record<'a> {
    outcome: &'a Outcome,
    session: String,
    source: String,
    language: Option<&'a str>,
    command: String,
    result: Map<String, Value>,
    /// The payload, the words of the result, then the output.
    contents: Vec<Content>,
}

impl<'a> Record<'a> {
    fn new(
        session: &str,
        payload: &'a RunPayload,
        outcome: &'a Outcome,
        redactor: &Redactor,
    ) -> Result<Self> {
        let clean = |bytes: &[u8]| secrets::clean(bytes, redactor);
        let (language, name, mut command, payload) = match payload {
            RunPayload::Snippet { language, code } => {
                let code = clean(code);
                let command = String::from_utf8_lossy(&code).trim().to_owned();
                (
                    Some(language.as_str()),
                    language.clone(),
                    command,
                    Content::new(Part::Code, code, Format::Code),
                )
            }
            RunPayload::Program { argv } => {
                let argv: Vec<_> = argv.iter().map(|word| clean(word.as_bytes())).collect();
                let words: Vec<_> = argv.iter().map(|word| String::from_utf8_lossy(word)).collect();
                let quoted: Vec<_> = words.iter().map(|word| text::shell_word(word)).collect();
                let program = words.first().and_then(|program| Path::new(&**program).file_name());
                let name = program.unwrap_or_default().display().to_string();
                (
                    None,
                    name,
                    quoted.join(" "),
                    Content::new(Part::Argv, argv.join(&0), Format::Code),
                )
            }
        };
        command.truncate(command.floor_char_boundary(LONGEST_COMMAND));
        let (result, remarks) = clean_result(outcome, redactor)?;
        let mut contents = vec![payload, Content::new(Part::Result, remarks.into(), Format::Text)];
        for (part, output) in [(Part::Stdout, &outcome.stdout), (Part::Stderr, &outcome.stderr)] {
            let bytes = clean(&output.bytes);
            let format = Format::detect(None, &bytes);
            contents.push(Content::new(part, bytes, format));
        }
        let session = secrets::clean_text(session, redactor);
        Ok(Self {
            outcome,
            session,
            source: format!("run:{name}"),
            language,
            command,
            result,
            contents,
        })
    }

    fn drop_output(&mut self) {
        self.contents.truncate(2);
        self.result.insert("truncated".into(), true.into());
    }

    fn store(&self, writer: &mut entry::Writer) -> Attempt<()> {
        let (id, session) = (self.outcome.id.as_str(), Some(self.session.as_str()));
        let entry =
            NewEntry { name: id, kind: Kind::Run, session, source: &self.source, run: Some(id) };
        let row = writer.add(&entry, &self.contents)?;
        let result = Value::from(self.result.clone()).to_string();
        let mut insert = writer.db.prepare_cached("INSERT INTO runs VALUES (?, ?, ?, ?)")?;
        insert.execute((row, self.language, &self.command, result))?;
        for name in self.outcome.credentials.iter().chain(&self.outcome.credential_holders) {
            writer
                .db
                .prepare_cached("INSERT OR IGNORE INTO run_credentials VALUES (?, ?)")?
                .execute((row, name))?;
        }
        Ok(())
    }
}

/// The result's JSON without the output, and the text in it that is worth searching.
fn clean_result(outcome: &Outcome, redactor: &Redactor) -> Result<(Map<String, Value>, String)> {
    let json = serde_json::to_value(outcome).and_then(serde_json::from_value);
    let mut result: Map<String, Value> =
        json.map_err(|cause| Error::io("record the run", cause))?;
    for stored_apart in ["schema", "id", "stdout", "stderr", "stdout_base64", "stderr_base64"] {
        result.remove(stored_apart);
    }
    let mut remarks = outcome.credentials.clone();
    let free_text = result.iter_mut().filter(|(field, _)| FREE_TEXT.contains(&field.as_str()));
    let mut pending: Vec<_> = free_text.map(|(_, value)| value).collect();
    while let Some(value) = pending.pop() {
        match value {
            Value::String(text) => {
                *text = secrets::clean_text(text, redactor);
                remarks.push(text.clone());
            }
            Value::Array(items) => pending.extend(items.iter_mut().rev()),
            Value::Object(fields) => pending.extend(fields.values_mut()),
            _ => {}
        }
    }
    Ok((result, remarks.join("\n")))
}
