//! `fumehood show`

use std::os::unix::ffi::OsStrExt;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Map, Value, json};

use super::options::StoreOptions;
use super::render::{self, one_line, plain};
use crate::cli::print;
use crate::store::{RunPayload, Stored, StoredContent};
use crate::{Result, text};

const EXAMPLES: &str = "\
Examples:
  fumehood show 3f9a1c
  fumehood show 3f9a1c --json | jq -r .stdout";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(in crate::cli) struct Args {
    /// An ID from `history` or `search`, or enough of its start to tell it from the others
    id: String,
    #[command(flatten)]
    store: StoreOptions,
}

impl Args {
    pub(super) fn run(self) -> Result<u8> {
        let stored = self.store.open()?.show(&self.id)?;
        if self.store.json {
            render::json(&to_json(stored))?
        } else {
            print::line(to_text(&stored))?
        }
        Ok(0)
    }
}

fn to_json(stored: Stored) -> Map<String, Value> {
    let Stored { id, kind, session, source, time, path, content } = stored;
    let mut fields = Map::new();
    match content {
        StoredContent::Text(bytes) => {
            fields.insert("path".into(), json!(path.map(|path| path.display().to_string())));
            insert_bytes(&mut fields, "text", &bytes);
        }
        StoredContent::Run { payload, result, stdout, stderr } => {
            fields = result;
            fields.insert("payload".into(), payload_json(&payload).into());
            insert_bytes(&mut fields, "stdout", &stdout);
            insert_bytes(&mut fields, "stderr", &stderr);
        }
    }
    let labels = [
        ("id", json!(id)),
        ("kind", json!(kind)),
        ("session", json!(session)),
        ("source", json!(source)),
        ("time", json!(time)),
    ];
    fields.extend(labels.map(|(name, value)| (name.to_owned(), value)));
    fields
}

fn payload_json(payload: &RunPayload) -> Map<String, Value> {
    let mut fields = Map::new();
    match payload {
        RunPayload::Snippet { language, code } => {
            fields.insert("language".into(), json!(language));
            insert_bytes(&mut fields, "code", code);
        }
        RunPayload::Program { argv } => {
            fields.insert("argv".into(), argv.iter().map(|word| word.to_string_lossy()).collect());
            if argv.iter().any(|word| word.to_str().is_none()) {
                let exact = argv.iter().map(|word| BASE64_STANDARD.encode(word.as_bytes()));
                fields.insert("argv_base64".into(), exact.collect());
            }
        }
    }
    fields
}

/// As in the result of `run`: bytes that are not UTF-8 add a field with their exact value.
fn insert_bytes(fields: &mut Map<String, Value>, name: &str, bytes: &[u8]) {
    fields.insert(name.into(), String::from_utf8_lossy(bytes).into());
    if str::from_utf8(bytes).is_err() {
        fields.insert(format!("{name}_base64"), BASE64_STANDARD.encode(bytes).into());
    }
}

fn to_text(stored: &Stored) -> String {
    let mut facts = vec![
        (stored.kind.name(), stored.id.clone()),
        ("time", stored.time.to_string()),
        ("belongs to", render::owner(stored.session.as_deref())),
    ];
    let mut blocks = Vec::new();
    match &stored.content {
        StoredContent::Text(bytes) => {
            facts.push(("source", one_line(&stored.source)));
            facts
                .extend(stored.path.iter().map(|path| ("path", one_line(&path.to_string_lossy()))));
            blocks.push(("text", bytes));
        }
        StoredContent::Run { payload, result, stdout, stderr } => {
            match payload {
                RunPayload::Snippet { language, code } => blocks.push((language, code)),
                RunPayload::Program { argv } => {
                    let words = argv
                        .iter()
                        .map(|word| one_line(&text::shell_word(&word.to_string_lossy())));
                    facts.push(("command", words.collect::<Vec<_>>().join(" ")));
                }
            }
            facts.extend(result_facts(result));
            blocks.extend([("stdout", stdout), ("stderr", stderr)]);
        }
    }
    let facts = facts.into_iter().filter(|(_, value)| !value.is_empty());
    let mut shown = print::columns(facts.map(|(name, value)| vec![name.to_owned(), value]));
    // Indented, so that stored text cannot pass for a heading or a fact.
    for (name, bytes) in blocks.into_iter().filter(|(_, bytes)| !bytes.is_empty()) {
        let content = String::from_utf8_lossy(bytes).replace("\r\n", "\n");
        shown +=
            &format!("\n\n{}:\n{}", one_line(name), render::indented(&text::printable(&content)));
    }
    shown
}

fn result_facts(result: &Map<String, Value>) -> Vec<(&'static str, String)> {
    let within =
        |field: &str, inner: &str| plain(result.get(field).and_then(|value| value.get(inner)));
    let each = |field: &str| result.get(field).and_then(Value::as_array).into_iter().flatten();
    let mut facts = vec![
        ("mode", plain(result.get("mode"))),
        ("status", render::ending(result)),
        ("error", within("error", "message")),
        ("credentials", plain(result.get("credentials"))),
    ];
    facts.extend(
        ["enforced", "waived", "missing"].map(|state| (state, within("guarantees", state))),
    );
    facts.extend(each("denials").map(|denial| {
        ("denied", format!("{} {}", plain(denial.get("kind")), plain(denial.get("target"))))
    }));
    facts.extend(["added", "changed", "deleted"].map(|change| (change, within("changes", change))));
    facts.extend(each("notes").map(|note| ("note", plain(Some(note)))));
    let usage =
        |name: &str| result.get("usage").and_then(|usage| usage.get(name)?.as_f64()).unwrap_or(0.0);
    let (wall, cpu, peak) = (usage("wall_ms"), usage("cpu_ms"), usage("max_rss_bytes") as u64);
    facts.push(("usage", format!("{wall:.0} ms, {cpu:.0} ms of CPU, {}", text::size(peak))));
    if result.get("truncated") == Some(&Value::Bool(true)) {
        facts.push(("output", "not all of it was kept".into()));
    }
    facts
}
