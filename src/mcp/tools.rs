//! The tools as the client sees them. What they say follows from the operator's policy.

use rmcp::model::{Tool, ToolAnnotations};
use schemars::JsonSchema;

use super::batch::BatchReport;
use super::ceiling::Ceiling;
use super::doctor::Diagnosis;
use super::index::IndexReport;
use super::purge::PurgeReport;
use super::report::{Reply, RunReport};
use super::search::SearchReport;
use super::stats::Stats;
use super::{arguments, schema};
use crate::Mode;
use crate::policy::{each, last};

pub(super) const NOT_ISOLATED: &str = "NOT ISOLATED: the operator chose --mode passthrough, so code \
    runs with the user's files, environment, credentials and network";

pub(super) const INSTRUCTIONS: &str = "Use these tools to run code, and to work on large files and \
    outputs without reading them whole: have the code print only the answer, or pass `intent` and \
    get the passages that match. Every run is stored, and `search` finds more in it later.";

pub(super) fn list(ceiling: &Ceiling) -> Vec<Tool> {
    let terms = terms(ceiling);
    let runs = running(ceiling);
    let reads = || ToolAnnotations::new().read_only(true).open_world(false);
    let changes =
        |destroys| ToolAnnotations::new().read_only(false).destructive(destroys).open_world(false);
    vec![
        tool::<arguments::Execute, RunReport>("execute", "Run code", runs.clone(), format!(
            "Run a snippet, and get its exit status, stdout and stderr. Large output is stored, and \
             the reply holds its head, its tail and the passages that match `intent`. {terms}"
        )),
        tool::<arguments::ExecuteFile, RunReport>("execute_file", "Run code on a file", runs.clone(), format!(
            "Run a snippet on a file that you need not read whole. The variable FILE_CONTENT holds \
             its text, and FILE_CONTENT_PATH and file_path its path (in lower case in Rust and \
             Elixir; after `$` in shell, PHP and Perl). {terms}"
        )),
        tool::<arguments::BatchExecute, BatchReport>("batch_execute", "Run commands and search their output", runs, format!(
            "Run several shell commands, each on its own and with its own `timeout`, and search \
             their output for `queries`, in one call. {terms}"
        )),
        tool::<arguments::Background, RunReport>("background", "Read or stop a background run", changes(true),
            "Get the status of a run that `execute` started with `background`, and its output \
             since the last reply; or stop it. Such runs end with the server.".into()),
        tool::<arguments::Index, IndexReport>("index", "Store text for searching", changes(true).idempotent(true),
            "Store text, a file or a folder, so that `search` finds it. It replaces this session's \
             earlier copy of the same source. Files that a run could not read are refused.".into()),
        tool::<arguments::Search, SearchReport>("search", "Search stored output and documents", reads(),
            "Find passages in this project's stored runs and documents, from this session and \
             from earlier ones.".into()),
        tool::<arguments::Nothing, Stats>("stats", "Show the session and the store", reads(),
            "Get this session's id, its runs, how much output was kept out of replies, and what \
             the store holds.".into()),
        tool::<arguments::Nothing, Diagnosis>("doctor", "Show what this host enforces", reads(),
            "Get what runs may do, what this host can enforce, and which languages are installed.".into()),
        tool::<arguments::Purge, PurgeReport>("purge", "Delete stored data", changes(true).idempotent(true),
            "Delete stored runs and documents for good. It needs `confirm` and a `scope`. Use it \
             only when the user asks.".into()),
    ]
}

fn tool<A: JsonSchema, R: Reply>(
    name: &'static str,
    title: &str,
    annotations: ToolAnnotations,
    description: String,
) -> Tool {
    let mut input = schema::of_arguments::<A>();
    input.insert("additionalProperties".into(), false.into());
    let tool = Tool::new(name, description, input).with_title(title).with_annotations(annotations);
    tool.with_raw_output_schema(schema::of_result::<R>())
}

fn reaches_out(ceiling: &Ceiling) -> bool {
    let basis = ceiling.basis();
    // A credential may be a socket, such as an SSH agent's.
    basis.host_network() || basis.proxy_option().is_some() || !ceiling.offered().is_empty()
}

/// A run is never read-only, because it is recorded. `confined` cannot stop `chmod`.
fn running(ceiling: &Ceiling) -> ToolAnnotations {
    let is_open = reaches_out(ceiling) || ceiling.mode == Mode::Passthrough;
    let writes = each!(ceiling.policy(), Write).next().is_some() || ceiling.mode != Mode::Isolated;
    let annotations = ToolAnnotations::new().read_only(false).idempotent(false);
    annotations.destructive(writes || is_open).open_world(is_open)
}

/// What a run may do, for the model.
pub(super) fn terms(ceiling: &Ceiling) -> String {
    let policy = ceiling.policy();
    let listed = |label: &str, items: Vec<String>| {
        (!items.is_empty()).then(|| format!("{label}: {}.", items.join(", ")))
    };
    let time = match last!(policy, Timeout) {
        Some(None) => "A run has no time limit but its `timeout`.".into(),
        Some(&Some(limit)) => {
            format!("A run may take {} at most.", humantime::format_duration(limit))
        }
        None => "The default timeout is 60 s.".into(),
    };
    if ceiling.mode == Mode::Passthrough {
        return format!("{NOT_ISOLATED}. {time}");
    }
    let basis = ceiling.basis();
    let project = match (&basis.project, basis.overlay()) {
        (None, _) => "no project is granted",
        (_, true) => "writes to the project are thrown away",
        (_, false) => "the project is readable, less its secrets",
    };
    let hosts = each!(policy, AllowHost).map(|(host, _)| host.clone());
    let hosts = hosts.chain(each!(policy, Forward).map(|(port, _)| format!("localhost:{port}")));
    let network = match listed("It can reach only", hosts.collect()) {
        _ if basis.host_network() => "It has the host's network.".into(),
        hosts => hosts.unwrap_or("It has no network.".into()),
    };
    let writable = each!(policy, Write).map(|(path, _)| path.display().to_string()).collect();
    let sentences = [
        Some(format!("Each run has a fresh sandbox ({}), in which {project}.", ceiling.mode)),
        listed("Writes last only in", writable)
            .or(Some("Only $TMPDIR and HOME take writes, and none lasts.".into())),
        Some(network),
        listed("Credentials that a call may name", ceiling.offered()),
        Some(time),
    ];
    sentences.into_iter().flatten().collect::<Vec<_>>().join(" ")
}
