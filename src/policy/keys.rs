//! The keys of a policy file, and what follows from them: a file's text, and its JSON Schema.

use serde_json::{Map, Value, json};

use super::{Guarantee, Mode, Network, Rule};

/// What a key accepts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Shape {
    /// One string; a later layer replaces it.
    Text,
    /// One string or number; a later layer replaces it.
    Amount,
    Switch,
    /// A string, or `false`.
    TextOrOff,
    /// Strings, or one string; layers add up.
    List,
    /// Like `List`, of numbers.
    Ports,
    /// Like `List`, or a table of names and values.
    Variables,
}

pub(crate) struct Key {
    pub name: &'static str,
    pub shape: Shape,
    pub help: &'static str,
}

const fn key(name: &'static str, shape: Shape, help: &'static str) -> Key {
    Key { name, shape, help }
}

pub(crate) const KEYS: &[Key] = &[
    key("extends", Shape::List, "Presets, or files relative to this one, to apply first"),
    key("description", Shape::Text, "What this policy is for"),
    key("mode", Shape::Text, "How strongly the run is separated from the host"),
    key("project", Shape::TextOrOff, "The working folder, relative to this file; false for none"),
    key("read", Shape::List, "Paths to grant for reading, relative to the project"),
    key("write", Shape::List, "Paths to grant for writing, relative to the project"),
    key("overlay", Shape::Switch, "Let the run write to the project, and throw the writes away"),
    key("hide", Shape::List, "gitignore-style patterns of files to keep unreadable"),
    key("unhide", Shape::List, "gitignore-style patterns of hidden files to make readable"),
    key("env", Shape::Variables, "Variables to pass (NAME) or set (NAME=VALUE)"),
    key("cred", Shape::List, "Credentials to hand over: variables or presets"),
    key("broker", Shape::List, "Credentials that the proxy adds to requests: NAME[=HOST]"),
    key("net", Shape::Text, "Which network the run has"),
    key("allow-host", Shape::List, "Hosts to reach through the proxy: HOST[:PORT]"),
    key("forward", Shape::Ports, "Loopback ports of the host to reach"),
    key("upstream-ca", Shape::List, "Further CAs for the proxy to trust, relative to this file"),
    key("timeout", Shape::Amount, "Wall time, like 30s; or none"),
    key("cpu-time", Shape::Amount, "CPU time of all processes, like 10s; or none"),
    key("memory", Shape::Amount, "Memory and swap, like 512M; or none"),
    key("processes", Shape::Amount, "Live processes and threads; or none"),
    key("max-output", Shape::Amount, "Bytes of stdout and stderr together, like 10M; or none"),
    key("tmp-size", Shape::Amount, "Space in the private folders, like 1G; or none"),
    key("require", Shape::List, "Guarantees without which the run is refused"),
    key("settings", Shape::List, "Claude settings files, relative to this file"),
    key("permissions.allow", Shape::List, "Bash(...) and Read(...) rules that allow"),
    key("permissions.ask", Shape::List, "Bash(...) and Read(...) rules that need a yes"),
    key("permissions.deny", Shape::List, "Bash(...) and Read(...) rules that refuse"),
    key("retention", Shape::Amount, "The age at which stored data is purged, like 14d; or none"),
    key("store-quota", Shape::Amount, "The most that a project's store may hold, like 1G; or none"),
];

/// Whether a later value of this key adds to the earlier ones, and does not replace them.
pub(crate) fn adds_up(name: &str) -> bool {
    let is_list = |key: &Key| matches!(key.shape, Shape::List | Shape::Ports | Shape::Variables);
    KEYS.iter().any(|key| key.name == name && is_list(key))
}

/// A policy file with these rules.
pub(crate) fn to_toml<'a>(rules: impl IntoIterator<Item = &'a Rule>) -> String {
    let mut file = toml::Table::new();
    for rule in rules {
        let (key, text) = rule.spelling();
        let value = match rule {
            Rule::Project(None) => false.into(),
            Rule::Overlay(on) => (*on).into(),
            Rule::Forward(port) => i64::from(*port).into(),
            _ => toml::Value::String(text),
        };
        // The loader takes "permissions.deny" as one quoted key, too.
        match file.get_mut(key) {
            Some(toml::Value::Array(list)) => {
                list.retain(|earlier| *earlier != value);
                list.push(value);
            }
            _ => _ = file.insert(key.into(), if adds_up(key) { vec![value].into() } else { value }),
        }
    }
    file.to_string()
}

/// A JSON Schema for policy files.
pub(crate) fn schema() -> Value {
    let (mut top, mut permissions) = (Map::new(), Map::new());
    for key in KEYS {
        match key.name.strip_prefix("permissions.") {
            Some(name) => permissions.insert(name.into(), key_schema(key)),
            None => top.insert(key.name.into(), key_schema(key)),
        };
    }
    let table = |keys| json!({"type": "object", "additionalProperties": false, "properties": keys});
    top.insert("permissions".into(), table(permissions));
    let mut schema = table(top);
    schema["$schema"] = json!("https://json-schema.org/draft/2020-12/schema");
    schema["title"] = json!("fumehood policy");
    schema
}

fn key_schema(key: &Key) -> Value {
    let text = match key.name {
        "mode" => json!({"enum": Mode::ALL}),
        "net" => json!({"enum": Network::ALL}),
        "require" => json!({"enum": Guarantee::ALL}),
        _ => json!({"type": "string", "minLength": 1}),
    };
    let list = |item: Value| json!({"anyOf": [{"type": "array", "items": item}, item]});
    let mut schema = match key.shape {
        Shape::Text => text,
        Shape::Amount => json!({"type": ["string", "number"]}),
        Shape::Switch => json!({"type": "boolean"}),
        Shape::TextOrOff => json!({"anyOf": [text, {"const": false}]}),
        Shape::List => list(text),
        Shape::Ports => list(json!({"type": "integer", "minimum": 1, "maximum": 65535})),
        Shape::Variables => {
            let values = json!({"type": ["string", "number"]});
            json!({"anyOf": [list(text), {"type": "object", "additionalProperties": values}]})
        }
    };
    schema["description"] = json!(key.help);
    schema
}
