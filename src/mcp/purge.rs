//! The `purge` tool.

use std::fmt;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Map, Value};

use super::arguments::{Purge, PurgeScope};
use super::call::{Call, Halt};
use super::report::{Reply, fields};
use super::server::Server;
use crate::store::Scope;
use crate::{Error, Result};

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
