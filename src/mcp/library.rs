//! `index`, `stats`, `purge` and `doctor`.

use std::fmt;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Map, Value};

use super::arguments::{Index, Nothing, Purge, PurgeScope, counted};
use super::call::{Call, Halt};
use super::readable::Readable;
use super::report::Reply;
use super::server::Server;
use super::session::Savings;
use crate::store::{self, Label, Scope, Selection};
use crate::{Error, Result, text};

/// How many names of a long list a reply holds.
const LISTED: usize = 20;

fn fields(value: impl Serialize) -> Result<Map<String, Value>> {
    let json = serde_json::to_value(value).and_then(serde_json::from_value);
    json.map_err(|cause| Error::io("write the reply", cause))
}

#[derive(Serialize, JsonSchema)]
pub(super) struct IndexReport {
    session: String,
    documents: usize,
    passages: usize,
    bytes: usize,
    /// The first few, each of which `search` takes as `source`
    sources: Vec<String>,
    /// The first few files that were left out, each with the reason
    skipped: Vec<String>,
    /// The folder has more files than `maxFiles`
    truncated: bool,
}

pub(super) async fn index(call: &Call, mut arguments: Index) -> Result<IndexReport, Halt> {
    let report = match (arguments.content.take(), arguments.path.take()) {
        (Some(content), None) => {
            let index = move |server: &Server| {
                let (label, redactor) = (arguments.label(server), server.ceiling.redactor());
                server
                    .session
                    .with_store(|store| store.index_text(content.as_bytes(), &label, redactor))
            };
            call.blocking(index).await?
        }
        (None, Some(path)) => index_path(call, path, arguments).await?,
        _ => return Err(Error::invalid("give either `content` or `path`").into()),
    };
    let skipped = report.skipped.iter().map(|file| format!("{}: {}", file.path, file.reason));
    Ok(IndexReport {
        session: call.server.session.name.clone(),
        documents: report.indexed.len(),
        passages: report.indexed.iter().map(|entry| entry.passages).sum(),
        bytes: report.indexed.iter().map(|entry| entry.bytes).sum(),
        sources: report.indexed.iter().take(LISTED).map(|entry| entry.source.clone()).collect(),
        skipped: skipped.take(LISTED).collect(),
        truncated: report.truncated,
    })
}

async fn index_path(
    call: &Call,
    path: PathBuf,
    arguments: Index,
) -> Result<store::IndexReport, Halt> {
    let admitted = path.clone();
    let (sandbox, asks) =
        call.blocking(move |server| server.ceiling.admit(&[], &[&admitted])).await?;
    call.approve(&asks.reasons, &format!("index {}", path.display())).await?;
    let index = move |server: &Server| {
        let readable = Readable::of(&sandbox);
        let permits = |file: &Path| {
            let is_readable = readable.check(file).is_ok();
            if is_readable && !asks.lifted.is_empty() {
                server.session.approve(file.to_owned());
            }
            is_readable
        };
        let selection = Selection { permits: Some(&permits), ..arguments.selection()? };
        let (label, redactor) = (arguments.label(server), server.ceiling.redactor());
        server.session.with_store(|store| store.index_path(&path, &label, &selection, redactor))
    };
    Ok(call.attend(call.blocking(index)).await??)
}

impl Index {
    fn label<'a>(&'a self, server: &'a Server) -> Label<'a> {
        Label {
            session: Some(&server.session.name),
            source: self.source.as_deref(),
            ..Label::default()
        }
    }

    fn selection(&self) -> Result<Selection<'static>> {
        if self.follow_symlinks == Some(true) {
            return Err(Error::invalid("links in a folder are never followed")
                .with_help("index what a link leads to by its own path"));
        }
        let extensions =
            self.extensions.iter().map(|it| format!("*.{}", it.trim_start_matches(['*', '.'])));
        Ok(Selection {
            include: self.include.iter().cloned().chain(extensions).collect(),
            exclude: self.exclude.clone(),
            max_depth: Some(counted("`maxDepth`", self.max_depth.unwrap_or(5), 1000)?),
            max_files: Some(counted("`maxFiles`", self.max_files.unwrap_or(200), 100_000)?),
            no_ignore: self.respect_gitignore == Some(false),
            permits: None,
        })
    }
}

impl Reply for IndexReport {}

impl fmt::Display for IndexReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { documents, passages, bytes, .. } = *self;
        writeln!(
            f,
            "documents: {documents}, passages: {passages}, size: {}",
            text::size(bytes as u64)
        )?;
        self.sources.iter().try_for_each(|source| writeln!(f, "source: {source}"))?;
        self.skipped.iter().try_for_each(|file| writeln!(f, "skipped {file}"))?;
        if self.truncated {
            writeln!(f, "the folder has more files; raise maxFiles to index them")?;
        }
        Ok(())
    }
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Stats {
    /// This connection's `sessionId`
    session: String,
    #[serde(flatten)]
    savings: Savings,
    /// The handles of the background runs that are going on
    background: Vec<String>,
    /// What this project's store holds, as in `fumehood inventory --json`, or why that is unknown
    store: Map<String, Value>,
}

pub(super) async fn stats(call: &Call, _: Nothing) -> Result<Stats, Halt> {
    let stats = |server: &Server| {
        let store = match server.session.with_store(store::Store::stats) {
            Ok(mut inventory) => {
                let sessions = &mut inventory.contents.sessions;
                sessions.sort_by_key(|session| std::cmp::Reverse(session.tally.newest));
                sessions.truncate(LISTED);
                fields(inventory)?
            }
            Err(error) => Map::from_iter([("error".into(), error.with_help_line().into())]),
        };
        let (session, background) = (&server.session, server.handles.running());
        Ok(Stats { session: session.name.clone(), savings: session.savings(), background, store })
    };
    Ok(call.blocking(stats).await?)
}

impl Reply for Stats {}

impl fmt::Display for Stats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Savings { runs, output_bytes, returned_bytes } = self.savings;
        let (printed, returned) = (text::size(output_bytes), text::size(returned_bytes));
        writeln!(f, "session: {}", self.session)?;
        writeln!(f, "runs: {runs}, output: {printed}, returned: {returned}")?;
        self.background.iter().try_for_each(|handle| writeln!(f, "running: {handle}"))?;
        writeln!(f, "store: {}", Value::from(self.store.clone()))
    }
}

/// The fields of `fumehood purge --json`.
#[derive(Serialize, JsonSchema)]
pub(super) struct PurgeReport {
    scope: String,
    /// False for a preview
    purged: bool,
    /// What went, or would go
    deleted: Map<String, Value>,
    kept: Map<String, Value>,
    note: &'static str,
}

pub(super) async fn purge(call: &Call, arguments: Purge) -> Result<PurgeReport, Halt> {
    let confirm = arguments.confirm;
    let scope = arguments.scope(&call.server)?;
    let purge = move |server: &Server| {
        let report = server.session.with_store(|store| match confirm {
            true => store.purge(&scope),
            false => store.preview_purge(&scope),
        })?;
        if confirm {
            server.handles.forget_ended(|run| match &scope {
                Scope::Run(id) => run.id.as_ref() == Some(id),
                Scope::Session(name) => *name == server.session.name,
                Scope::Source(source) => source.starts_with("run:"),
                Scope::Project | Scope::OlderThan(_) => true,
            });
        }
        let (deleted, kept) = (fields(report.deleted.total)?, fields(report.kept.total)?);
        Ok(PurgeReport {
            scope: report.scope,
            purged: report.purged,
            deleted,
            kept,
            note: report.note,
        })
    };
    Ok(call.blocking(purge).await?)
}

impl Purge {
    fn scope(self, server: &Server) -> Result<Scope> {
        match (self.scope, self.session_id, self.run, self.source) {
            (PurgeScope::Session, Some(id), None, None) => Ok(Scope::Session(server.session.resolve(id))),
            (PurgeScope::Run, None, Some(id), None) => Ok(Scope::Run(id)),
            (PurgeScope::Source, None, None, Some(name)) => Ok(Scope::Source(name)),
            (PurgeScope::Project, None, None, None) => Ok(Scope::Project),
            _ => Err(Error::invalid("the arguments do not fit the scope, so nothing was deleted").with_help(
                "session takes `sessionId` (\"current\" is this one), run takes `run`, source takes \
                 `source`, and project takes none of them",
            )),
        }
    }
}

impl Reply for PurgeReport {}

impl fmt::Display for PurgeReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (deleted, kept) = (Value::from(self.deleted.clone()), Value::from(self.kept.clone()));
        match self.purged {
            true => writeln!(
                f,
                "purged {}\ndeleted: {deleted}\nkept: {kept}\n{}",
                self.scope, self.note
            ),
            false => writeln!(
                f,
                "nothing was deleted; with confirm true, {} would lose {deleted}",
                self.scope
            ),
        }
    }
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Diagnosis {
    /// What this server lets a run do
    server: String,
    /// The credentials that a call may name
    credentials: Vec<String>,
    /// The fields of `fumehood doctor --json`
    host: Map<String, Value>,
    #[serde(skip)]
    text: String,
}

pub(super) async fn doctor(call: &Call, _: Nothing) -> Result<Diagnosis, Halt> {
    let examine = |server: &Server| {
        let report = crate::doctor::examine();
        let (text, credentials) = (report.to_string(), server.ceiling.offered());
        Ok(Diagnosis {
            server: super::tools::terms(&server.ceiling),
            credentials,
            host: fields(report)?,
            text,
        })
    };
    Ok(call.blocking(examine).await?)
}

impl Reply for Diagnosis {}

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}\n\n{}", self.server, self.text)
    }
}
