//! Stored data as text and as JSON, neither of which can drive a terminal.

use serde::Serialize;
use serde_json::{Map, Value};

use crate::cli::print;
use crate::store::{Contents, Tally, Time};
use crate::{Result, text};

/// Prints an object with `"schema": 1` before its own fields.
pub(super) fn json(fields: &impl Serialize) -> Result<()> {
    #[derive(Serialize)]
    struct Versioned<T> {
        schema: u32,
        #[serde(flatten)]
        fields: T,
    }
    print::json(&Versioned { schema: 1, fields })
}

/// Text that must not pass for more than one line of a listing.
pub(super) fn one_line(text: &str) -> String {
    text::printable(text).replace('\n', "\\n").replace('\t', " ")
}

pub(super) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub(super) fn indented(text: &str) -> String {
    let lines = text.lines().map(|line| format!("  {line}").trim_end().to_owned());
    lines.collect::<Vec<_>>().join("\n")
}

/// Whom an entry belongs to.
pub(super) fn owner(session: Option<&str>) -> String {
    session.map_or_else(|| "project memory".into(), |name| format!("session {}", one_line(name)))
}

/// A value in a stored result, with the items of a list joined by commas.
pub(super) fn plain(value: Option<&Value>) -> String {
    match value {
        None | Some(Value::Null) => String::new(),
        Some(Value::String(text)) => one_line(text),
        Some(Value::Array(items)) => {
            items.iter().map(|item| plain(Some(item))).collect::<Vec<_>>().join(", ")
        }
        Some(other) => one_line(&other.to_string()),
    }
}

/// Such as `exited 0`, `signaled 9` or `timeout`.
pub(super) fn ending(result: &Map<String, Value>) -> String {
    let status = plain(result.get("status"));
    match status.as_str() {
        "exited" => format!("exited {}", plain(result.get("exit_code"))),
        "signaled" => format!("signaled {}", plain(result.get("signal"))),
        _ => status,
    }
}

/// A row for each session, and one for project memory.
pub(super) fn contents(contents: &Contents) -> String {
    if contents.total.is_empty() {
        return "nothing".into();
    }
    let heading = ["", "RUNS", "EVENTS", "DOCUMENTS", "PASSAGES", "SIZE", "OLDEST", "NEWEST"];
    let sessions = contents.sessions.iter().map(|session| (Some(&*session.name), &session.tally));
    let owners = sessions.chain([(None, &contents.memory)]).filter(|(_, tally)| !tally.is_empty());
    let rows = owners.map(|(session, tally)| tally_row(owner(session), tally));
    print::columns([heading.map(String::from).to_vec()].into_iter().chain(rows))
}

fn tally_row(owner: String, tally: &Tally) -> Vec<String> {
    let mut row = vec![owner];
    row.extend([tally.runs, tally.events, tally.documents, tally.passages].map(|n| n.to_string()));
    row.push(text::size(tally.bytes));
    row.extend([tally.oldest, tally.newest].map(|time| time.map(age).unwrap_or_default()));
    row
}

fn age(time: Time) -> String {
    let seconds = time.age().as_secs();
    let units = [(86_400, "d"), (3600, "h"), (60, "m")];
    let (length, unit) =
        units.into_iter().find(|(length, _)| seconds >= *length).unwrap_or((1, "s"));
    format!("{}{unit} ago", seconds / length)
}
