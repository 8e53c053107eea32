//! Reads presets and TOML policy files into rules.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use toml::Spanned;
use toml::de::{DeString, DeTable, DeValue};

use super::keys::{KEYS, Key, Shape};
use super::{Origin, Rule};
use crate::{Error, ErrorKind, Result, text};

const LARGEST_FILE: u64 = 1 << 20;
const DEEPEST_EXTENDS: usize = 16;
const MOST_FILES: usize = 64;

pub(crate) const PRESETS: &[(&str, &str)] = &[
    ("default", include_str!("../../policies/default.toml")),
    ("strict", include_str!("../../policies/strict.toml")),
    ("passthrough", include_str!("../../policies/passthrough.toml")),
];

/// Collects rules from a source and from all that it extends, the base first.
#[derive(Default)]
pub(super) struct Loader {
    pub rules: Vec<(Rule, Origin)>,
    /// The files being read, outermost first.
    chain: Vec<PathBuf>,
    files_read: usize,
}

struct Source<'a> {
    text: &'a str,
    origin: Origin,
    folder: &'a Path,
}

impl Source<'_> {
    fn origin_at(&self, offset: usize) -> Origin {
        match &self.origin {
            Origin::File { path, .. } => {
                let line = text::line_at(self.text.as_bytes(), offset);
                Origin::File { path: Arc::clone(path), line }
            }
            other => other.clone(),
        }
    }
}

impl Loader {
    /// A preset wins over a file of the same name, so that a project cannot plant one.
    pub fn preset_or_file(&mut self, name: &OsStr, folder: &Path) -> Result<()> {
        if let Some((name, text)) = PRESETS.iter().find(|(preset, _)| name == *preset) {
            return self.source(&Source { text, origin: Origin::Preset(name), folder });
        }
        let (path, word) = (folder.join(name), name.to_string_lossy());
        if !word.contains(['/', '.']) && !path.exists() {
            let presets: Vec<_> = PRESETS.iter().map(|(name, _)| *name).collect();
            return Err(text::unknown_name("policy preset or file", &word, &presets));
        }
        self.file(&path)
    }

    fn file(&mut self, path: &Path) -> Result<()> {
        let content = text::read_file(path, LARGEST_FILE);
        let content = content.map_err(|error| error.with_kind(ErrorKind::Invalid))?;
        let real = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        if self.chain.contains(&real) {
            return Err(Error::invalid(format!("{} extends itself", path.display()))
                .with_help("remove one `extends` of the cycle"));
        }
        self.files_read += 1;
        if self.chain.len() >= DEEPEST_EXTENDS || self.files_read > MOST_FILES {
            return Err(Error::invalid(format!(
                "`extends` may go {DEEPEST_EXTENDS} files deep, and read {MOST_FILES} in all"
            )));
        }
        self.chain.push(real);
        let loaded = self.text(&content, path);
        self.chain.pop();
        loaded
    }

    /// Reads `text` as the content of the file at `path`.
    pub fn text(&mut self, text: &str, path: &Path) -> Result<()> {
        let origin = Origin::File { path: path.into(), line: 1 };
        self.source(&Source { text, origin, folder: path.parent().unwrap_or(Path::new("")) })
    }

    fn source(&mut self, source: &Source) -> Result<()> {
        let table = DeTable::parse(source.text).map_err(|error| {
            let origin = source.origin_at(error.span().map_or(0, |span| span.start));
            let help = match source.text {
                text if text.contains('\r') && !text.contains('\n') => {
                    "its lines end in carriage returns alone; save it with LF or CRLF"
                }
                text if text.contains('\u{A0}') => "it holds a no-break space; type a plain one",
                _ => "a policy is TOML: text goes in straight quotes, as in timeout = \"30s\"",
            };
            origin.blame(Error::invalid(error.message().trim()).with_help(help))
        })?;
        if table.get_ref().is_empty() {
            return Err(source.origin.blame(
                Error::invalid("the policy is empty")
                    .with_help("for the default policy, write `extends = \"default\"`"),
            ));
        }
        let mut entries = Vec::new();
        collect_entries(table.get_ref(), "", source, &mut entries)?;
        // Bases come first and `unhide` last, wherever they stand in the file.
        entries.sort_by_key(|(key, value)| {
            (key.name != "extends", key.name == "unhide", value.span().start)
        });
        for (key, value) in entries {
            for (offset, item) in items(key, value) {
                let origin = source.origin_at(offset);
                let added = item.and_then(|item| self.add(key, item, &origin, source.folder));
                added.map_err(|error| origin.blame(error.at(format_args!("`{}`", key.name))))?;
            }
        }
        Ok(())
    }

    fn add(&mut self, key: &Key, item: Item, origin: &Origin, folder: &Path) -> Result<()> {
        let beside_file = |path: PathBuf| match path.starts_with("~") {
            true => path,
            false => folder.join(path),
        };
        let rule = match (key.name, item) {
            ("description", _) => return Ok(()),
            ("extends", Item::Text(base)) => return self.preset_or_file(base.as_ref(), folder),
            ("project", Item::Switch(_)) => Rule::Project(None),
            (_, Item::Switch(on)) => Rule::Overlay(on),
            (name, Item::Text(value)) => match Rule::parse(name, value.as_ref())? {
                Rule::Project(dir) => Rule::Project(dir.map(beside_file)),
                Rule::Settings(file) => Rule::Settings(beside_file(file)),
                Rule::UpstreamCa(file) => Rule::UpstreamCa(beside_file(file)),
                rule => rule,
            },
        };
        self.rules.push((rule, origin.clone()));
        Ok(())
    }
}

type Value<'a> = Spanned<DeValue<'a>>;

fn collect_entries<'a>(
    table: &'a DeTable<'a>,
    prefix: &str,
    source: &Source,
    entries: &mut Vec<(&'static Key, &'a Value<'a>)>,
) -> Result<()> {
    for (written, value) in table {
        let name = format!("{prefix}{}", key_name(written.get_ref()));
        match (KEYS.iter().find(|key| key.name == name), value.get_ref()) {
            (Some(key), _) => entries.push((key, value)),
            (None, DeValue::Table(inner)) if name == "permissions" => {
                collect_entries(inner, "permissions.", source, entries)?;
            }
            (None, _) => {
                let error = unknown_key(prefix, written.get_ref());
                return Err(source.origin_at(written.span().start).blame(error));
            }
        }
    }
    Ok(())
}

fn key_name(written: &str) -> String {
    written.replace('_', "-")
}

fn unknown_key(prefix: &str, written: &str) -> Error {
    let mut known: Vec<_> = KEYS.iter().filter_map(|key| key.name.strip_prefix(prefix)).collect();
    if prefix.is_empty() {
        known.retain(|name| !name.contains('.'));
        known.push("permissions");
    }
    let error = text::unknown_name("key", written, &known);
    if !prefix.is_empty() && KEYS.iter().any(|key| key.name == written) {
        return error.with_help("move this line above [permissions]");
    }
    error
}

enum Item {
    Text(String),
    Switch(bool),
}

/// The items of a value, each with its offset in the file.
fn items(key: &Key, value: &Value) -> Vec<(usize, Result<Item>)> {
    let one = |value: &Value| (value.span().start, item(key.shape, value.get_ref()));
    match (key.shape, value.get_ref()) {
        (Shape::List | Shape::Ports | Shape::Variables, DeValue::Array(array)) => {
            array.iter().map(one).collect()
        }
        (Shape::Variables, DeValue::Table(table)) => {
            let assignment = |(name, value): (&Spanned<DeString>, &Value)| {
                let item = match item(Shape::Amount, value.get_ref()) {
                    _ if KEYS.iter().any(|key| key.name == key_name(name.get_ref())) => {
                        Err(Error::invalid(format!("`{}` is a key of the policy", name.get_ref()))
                            .with_help("move this line above [env]; `env = [\"NAME=VALUE\"]` sets any name"))
                    }
                    Ok(Item::Text(value)) => Ok(Item::Text(format!("{}={value}", name.get_ref()))),
                    other => other,
                };
                (value.span().start, item)
            };
            table.iter().map(assignment).collect()
        }
        _ => vec![one(value)],
    }
}

fn item(shape: Shape, value: &DeValue) -> Result<Item> {
    let expected = match (shape, value) {
        (Shape::Switch, DeValue::Boolean(on)) => return Ok(Item::Switch(*on)),
        (Shape::Switch, _) => "true or false",
        (_, DeValue::String(text)) => return Ok(Item::Text(text.to_string())),
        (Shape::TextOrOff, DeValue::Boolean(false)) => return Ok(Item::Switch(false)),
        (Shape::Amount | Shape::Ports, DeValue::Integer(number)) if number.radix() == 10 => {
            return Ok(Item::Text(number.as_str().into()));
        }
        (Shape::Amount, DeValue::Float(number)) => return Ok(Item::Text(number.as_str().into())),
        (Shape::Text, _) => "a string",
        (Shape::Amount, _) => "a string or a decimal number",
        (Shape::TextOrOff, _) => "a string or false",
        (Shape::Ports, _) => "a list of port numbers",
        (Shape::List | Shape::Variables, _) => "a list of strings",
    };
    Err(Error::invalid(format!("expected {expected}, found {}", value.type_str())))
}

/// The `description` of a preset.
pub(crate) fn description(preset: &str) -> String {
    let table = preset.parse::<toml::Table>().unwrap_or_default();
    table.get("description").and_then(toml::Value::as_str).unwrap_or_default().to_owned()
}
