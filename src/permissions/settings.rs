//! Claude settings files: where they lie, and the permission rules in them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::rule::{TOOLS, is_for_another_tool};
use crate::caller::Caller;
use crate::policy::{Origin, Rule, each};
use crate::{Error, ErrorKind, Policy, Result, text};

const LARGEST_FILE: u64 = 1 << 20;
const MANAGED: &str = "/etc/claude-code/managed-settings.json";
const FORM: &str = r#"a settings file is JSON, like {"permissions": {"deny": ["Bash(rm *)"]}}"#;

#[derive(Deserialize)]
#[serde(expecting = "an object")]
struct Settings {
    permissions: Option<Lists>,
    #[serde(flatten)]
    others: BTreeMap<String, IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "an object with allow, ask and deny lists")]
struct Lists {
    allow: Vec<String>,
    ask: Vec<String>,
    deny: Vec<String>,
    #[serde(flatten)]
    others: BTreeMap<String, Value>,
}

/// Adds the settings files that Claude Code would read in `project`, in its order.
pub(crate) fn discover(policy: &mut Policy, project: Option<&Path>, caller: &Caller) -> Result<()> {
    let mut files = vec![PathBuf::from(MANAGED)];
    for project in project.into_iter().chain(caller.path_var("CLAUDE_PROJECT_DIR")) {
        let names = ["settings.local.json", "settings.json"];
        files.extend(names.map(|name| project.join(".claude").join(name)));
    }
    let config = caller.var("CLAUDE_CONFIG_DIR").map(|dir| caller.expand_home(dir.as_ref()));
    let config = config.or_else(|| Some(caller.home()?.join(".claude")));
    files.extend(config.map(|dir| dir.join("settings.json")));
    for file in files {
        use std::io::ErrorKind::{NotADirectory, NotFound};
        match file.metadata() {
            Ok(found) if found.is_file() => policy.push(Rule::Settings(file), Origin::Code),
            // A project could plant a pipe there, and reading it would never end.
            Ok(_) => return Err(Error::invalid(format!("{} is not a file", file.display()))),
            Err(cause) if matches!(cause.kind(), NotFound | NotADirectory) => {}
            Err(cause) => return Err(Error::io(format_args!("read {}", file.display()), cause)),
        }
    }
    Ok(())
}

/// The policy with the rules of its settings files in their stead, so that nothing which is
/// written to those files later counts.
pub(crate) fn inlined(policy: &Policy, caller: &Caller) -> Result<Policy> {
    let mut inlined = policy.clone();
    inlined.retain(|rule| !matches!(rule, Rule::Settings(_)));
    for (file, origin) in each!(policy, Settings) {
        let file = caller.expand_home(file);
        let content = text::read_file(&file, LARGEST_FILE)
            .map_err(|error| origin.blame(error.with_kind(ErrorKind::Invalid)))?;
        for (rule, origin) in parse(&content, &file)? {
            inlined.push(rule, origin);
        }
    }
    Ok(inlined)
}

/// The `Bash` and `Read` rules in the text of the settings file at `path`.
pub(crate) fn parse(content: &str, path: &Path) -> Result<Vec<(Rule, Origin)>> {
    let malformed = |problem: &dyn std::fmt::Display| {
        Error::invalid(format!("{}: {problem}", path.display())).with_help(FORM)
    };
    if content.trim().is_empty() {
        return Err(malformed(&"the file is empty"));
    }
    let settings: Settings = serde_json::from_str(content).map_err(|cause| malformed(&cause))?;
    let lists = settings.permissions.unwrap_or_default();
    let stray = misspelling(&settings.others, &["permissions", "allow", "ask", "deny"]);
    let stray = stray.or(misspelling(&lists.others, &["allow", "ask", "deny"]));
    if let Some(key) = stray.or(holder_of_rules(&lists.others)) {
        return Err(malformed(&format_args!("the key `{key}` is misspelt or out of place")));
    }
    let (path, mut rules): (Arc<Path>, _) = (path.into(), Vec::new());
    let kinds = [
        ("allow", lists.allow, Rule::Allow as fn(String) -> Rule),
        ("ask", lists.ask, Rule::Ask),
        ("deny", lists.deny, Rule::Deny),
    ];
    for (key, list, kind) in kinds {
        let mut lines = Lines { rest: content, line: 1 };
        lines.find(key);
        for rule in list {
            let origin = Origin::File { path: Arc::clone(&path), line: lines.find(&rule) };
            if !is_for_another_tool(&rule) {
                rules.push((kind(rule), origin));
            }
        }
    }
    Ok(rules)
}

/// Claude has many other keys, so only one that is nearly ours is an error.
fn misspelling<'a, V>(keys: &'a BTreeMap<String, V>, ours: &[&str]) -> Option<&'a String> {
    let is_near = |key: &str, our: &str| strsim::damerau_levenshtein(&key.to_lowercase(), our) <= 1;
    keys.keys().find(|key| key.len() < 16 && ours.iter().any(|our| is_near(key, our)))
}

/// Whatever it is called, as with `denied` or `block`, a list of our rules was meant to count.
fn holder_of_rules(keys: &BTreeMap<String, Value>) -> Option<&String> {
    let is_rule = |text: &str| TOOLS.contains(&text.split('(').next().unwrap_or_default().trim());
    let holds = |value: &Value| {
        value.as_array().into_iter().flatten().filter_map(Value::as_str).any(is_rule)
    };
    keys.iter().find(|(_, value)| holds(value)).map(|(key, _)| key)
}

/// Finds the lines of strings that come in order, since `serde_json` keeps no positions.
struct Lines<'a> {
    rest: &'a str,
    line: usize,
}

impl Lines<'_> {
    fn find(&mut self, wanted: &str) -> usize {
        while let Some((before, after)) = self.rest.split_once('"') {
            self.line += before.matches('\n').count();
            let inside = super::escape::until(after, "\"").unwrap_or(after);
            self.rest = after.get(inside.len() + 1..).unwrap_or_default();
            if serde_json::from_str::<String>(&format!("\"{inside}\"")).is_ok_and(|it| it == wanted)
            {
                break;
            }
        }
        self.line
    }
}
