//! The `index` tool.

use std::fmt;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Serialize;

use super::arguments::{Index, counted};
use super::call::{Call, Halt};
use super::readable::Readable;
use super::report::{LISTED, Reply};
use super::server::Server;
use crate::store::{self, Label, Selection};
use crate::{Error, Result, text};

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
