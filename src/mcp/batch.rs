//! `batch_execute`: several shell commands, and questions about what they print.

use std::fmt;

use futures_util::{StreamExt, TryStreamExt, stream};
use schemars::JsonSchema;
use serde::Serialize;

use super::arguments::{BatchExecute, MOST_COMMANDS, MOST_QUERIES, QueryScope, counted};
use super::call::{Call, Halt};
use super::execute::{self, Finished};
use super::report::{Reply, RunReport};
use super::search::{Answer, Sought};
use super::server::Server;
use crate::store::Filter;
use crate::{Language, Result};

/// However many commands there are, each may show this much.
const LEAST_ROOM: usize = 400;

#[derive(Serialize, JsonSchema)]
pub(super) struct BatchReport {
    /// In the order of the commands
    runs: Vec<RunReport>,
    results: Vec<Answer>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    notes: Vec<String>,
}

pub(super) async fn batch_execute(
    call: &Call,
    arguments: BatchExecute,
) -> Result<BatchReport, Halt> {
    let BatchExecute { commands, queries, concurrency, query_scope, conditions } = arguments;
    counted("the number of commands", commands.len(), MOST_COMMANDS)?;
    counted("the number of queries", queries.len().max(1), MOST_QUERIES)?;
    let concurrency = counted("`concurrency`", concurrency.unwrap_or(1), MOST_COMMANDS)?;
    let (labels, codes): (Vec<_>, _) = commands
        .into_iter()
        .map(|it| (format!("{:.80}", it.label.as_ref().unwrap_or(&it.command)), it.command))
        .unzip();
    let jobs = execute::admit(call, Language::Shell, codes, None, &conditions).await?;
    // Unordered, so that one slow command does not keep the others' places.
    let runs = stream::iter(jobs.into_iter().enumerate())
        .map(|(index, job)| async move { call.run(job).await.map(|finished| (index, finished)) })
        .buffer_unordered(concurrency);
    let mut finished: Vec<_> = call.attend(runs.try_collect()).await??;
    finished.sort_by_key(|(index, _)| *index);
    let runs = labels.into_iter().zip(finished.into_iter().map(|(_, finished)| finished)).collect();
    let scope = query_scope.unwrap_or_default();
    Ok(call.blocking(move |server| BatchReport::new(server, runs, &queries, scope)).await?)
}

impl BatchReport {
    fn new(
        server: &Server,
        runs: Vec<(String, Finished)>,
        queries: &[String],
        scope: QueryScope,
    ) -> Result<Self> {
        let room = (server.inline_output / runs.len().max(1)).max(LEAST_ROOM);
        let labelled = |(label, finished)| {
            RunReport::new(server, finished, room).map(|report| report.labelled(label))
        };
        let runs = runs.into_iter().map(labelled).collect::<Result<Vec<_>>>()?;
        let sought = match scope {
            QueryScope::Batch => {
                Sought::OutputOf(runs.iter().filter_map(|run| run.id.clone()).collect())
            }
            QueryScope::Global => Sought::Anything(Filter::default()),
        };
        let (mut results, notes) = match sought.answers(server, queries, 3) {
            Ok(results) => (results, Vec::new()),
            Err(error) => (Vec::new(), vec![format!("the queries failed: {error}")]),
        };
        for hit in results.iter_mut().flat_map(|answer| &mut answer.hits) {
            hit.label = runs.iter().find(|run| run.id == hit.run).and_then(|run| run.label.clone());
        }
        Ok(Self { runs, results, notes })
    }
}

impl Reply for BatchReport {
    /// One command's failure is an answer like any other.
    fn is_error(&self) -> bool {
        self.runs.iter().all(Reply::is_error)
    }
}

impl fmt::Display for BatchReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.runs.iter().try_for_each(|run| writeln!(f, "{run}"))?;
        self.results.iter().try_for_each(|answer| writeln!(f, "{answer}"))?;
        self.notes.iter().try_for_each(|note| writeln!(f, "note: {note}"))
    }
}
