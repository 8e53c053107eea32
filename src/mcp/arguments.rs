//! What each tool takes. The comments on the fields are what the model reads.

use std::path::PathBuf;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;

use crate::language::Language;
use crate::{Error, Result};

pub(super) const MOST_COMMANDS: usize = 64;
pub(super) const MOST_QUERIES: usize = 16;
pub(super) const MOST_HITS: usize = 20;

fn languages(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "string", "enum": Language::ALL})
}

/// Refuses a count outside `1..=most`.
pub(super) fn counted(what: &str, count: usize, most: usize) -> Result<usize> {
    match count {
        1.. if count <= most => Ok(count),
        _ => Err(Error::invalid(format!("{what} must be from 1 to {most}, and is {count}"))),
    }
}

/// What the tools that run code have in common.
#[derive(Clone, Deserialize, JsonSchema)]
pub(super) struct Conditions {
    /// Wall time of a run, in milliseconds
    #[schemars(range(min = 1))]
    pub timeout: Option<u64>,
    /// Working directory, relative to the project
    pub cwd: Option<PathBuf>,
    /// Names of the offered credentials that this call needs; it gets no others
    #[serde(default)]
    pub credentials: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Snippet {
    #[schemars(schema_with = "languages")]
    pub language: Language,
    /// The code. Print only what you need to see.
    pub code: String,
    /// Words to look for in the output: the reply then holds the passages that match
    pub intent: Option<String>,
    #[serde(flatten)]
    pub conditions: Conditions,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Execute {
    #[serde(flatten)]
    pub snippet: Snippet,
    /// Keep running, and return a handle for the `background` tool. `timeout` is then only how
    /// long to wait for the first output, 5000 at most.
    #[serde(default)]
    pub background: bool,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct ExecuteFile {
    /// The file to work on, relative to the project
    pub path: PathBuf,
    #[serde(flatten)]
    pub snippet: Snippet,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = r#"a command like {"command": "ls"}"#)]
pub(super) struct BatchCommand {
    /// What to call it in the reply
    pub label: Option<String>,
    /// Shell code
    pub command: String,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum QueryScope {
    #[default]
    Batch,
    Global,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct BatchExecute {
    #[schemars(length(min = 1, max = MOST_COMMANDS))]
    pub commands: Vec<BatchCommand>,
    /// What to search the output for
    #[serde(default)]
    #[schemars(length(max = MOST_QUERIES))]
    pub queries: Vec<String>,
    /// How many commands run at once; by default they run one by one, in order
    #[schemars(range(min = 1, max = MOST_COMMANDS))]
    pub concurrency: Option<usize>,
    /// Search the output of this batch (the default), or all of the store
    pub query_scope: Option<QueryScope>,
    #[serde(flatten)]
    pub conditions: Conditions,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum Action {
    Read,
    Stop,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Background {
    /// The handle that `execute` returned
    pub handle: String,
    /// The default is read
    pub action: Option<Action>,
    /// For read: how many milliseconds to wait for the run to end
    pub wait: Option<u64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Index {
    /// Text to store. Give this or `path`.
    pub content: Option<String>,
    /// A file or folder to store, relative to the project
    pub path: Option<PathBuf>,
    /// A label to search by. It replaces earlier text with that label in this session.
    pub source: Option<String>,
    /// For a folder: gitignore-style patterns, one of which a file must match
    #[serde(default)]
    pub include: Vec<String>,
    /// For a folder: gitignore-style patterns of files to leave out
    #[serde(default)]
    pub exclude: Vec<String>,
    /// For a folder: like `include`, by extension
    #[serde(default)]
    pub extensions: Vec<String>,
    /// For a folder: 1 is its own files. The default is 5.
    #[schemars(range(min = 1))]
    pub max_depth: Option<usize>,
    /// For a folder. The default is 200.
    #[schemars(range(min = 1))]
    pub max_files: Option<usize>,
    /// For a folder. The default is true.
    pub respect_gitignore: Option<bool>,
    /// Links in a folder are never followed, so this can only be false
    pub follow_symlinks: Option<bool>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum ContentType {
    Code,
    Prose,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum Sort {
    Relevance,
    Timeline,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Search {
    /// A few words each. Ask all your questions in one call.
    #[schemars(length(min = 1, max = MOST_QUERIES))]
    pub queries: Vec<String>,
    /// Hits for each query. The default is 3.
    #[schemars(range(min = 1, max = MOST_HITS))]
    pub limit: Option<usize>,
    /// Only this run, by its id
    pub run: Option<String>,
    /// Only this label, file or folder
    pub source: Option<String>,
    /// Only this session; "current" is this connection's
    pub session_id: Option<String>,
    pub content_type: Option<ContentType>,
    /// The best first (the default), or the oldest first
    pub sort: Option<Sort>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum PurgeScope {
    Session,
    Run,
    Source,
    Project,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Purge {
    /// True deletes for good. False only shows what would be deleted.
    pub confirm: bool,
    /// What to delete. Each scope but project needs its argument.
    pub scope: PurgeScope,
    /// For the scope session; "current" is this connection's
    pub session_id: Option<String>,
    /// For the scope run: its id
    pub run: Option<String>,
    /// For the scope source: a label, file or folder
    pub source: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Nothing {}
