//! `search`, and the searches that come with a run.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use schemars::JsonSchema;
use serde::Serialize;

use super::arguments::{self, ContentType, MOST_HITS, MOST_QUERIES, Sort, counted};
use super::call::{Call, Halt};
use super::report::Reply;
use super::server::Server;
use crate::Result;
use crate::store::{Filter, Hit, Part, Search};

/// The excerpts of one reply share this many bytes.
const ROOM: usize = 24_000;
/// A run's code and result match too, and must not crowd out its output.
const SPARE_HITS: usize = 8;

#[derive(Serialize, JsonSchema)]
pub(super) struct SearchReport {
    results: Vec<Answer>,
}

#[derive(Clone, Default, Serialize, JsonSchema)]
pub(super) struct Answer {
    query: String,
    pub hits: Vec<Passage>,
    /// Each word that matched nothing, with the one that was sought in its place
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    corrections: BTreeMap<String, String>,
    /// Matches that are left out, because their file is now deleted or refused
    withheld: usize,
}

#[derive(Clone, Serialize, JsonSchema)]
pub(super) struct Passage {
    source: String,
    /// The label of the batch's command
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<String>,
    /// Null for project memory
    session: Option<String>,
    time: String,
    /// text, or a run's code, argv, stdout, stderr or result
    part: &'static str,
    line: i64,
    title: String,
    excerpt: String,
    /// The file has changed since it was indexed
    stale: bool,
}

pub(super) enum Sought {
    Anything(Filter),
    /// What these runs printed.
    OutputOf(Vec<String>),
}

pub(super) async fn search(
    call: &Call,
    arguments: arguments::Search,
) -> Result<SearchReport, Halt> {
    let arguments::Search { queries, limit, run, source, session_id, content_type, sort } =
        arguments;
    counted("the number of queries", queries.len(), MOST_QUERIES)?;
    let limit = counted("`limit`", limit.unwrap_or(3), MOST_HITS)?;
    let filter = Filter {
        session: session_id.map(|id| call.server.session.resolve(id)),
        is_code: content_type.map(|content| content == ContentType::Code),
        source,
        run,
        kind: None,
    };
    let sought = Sought::Anything(filter);
    let is_timeline = sort == Some(Sort::Timeline);
    let results =
        call.blocking(move |server| sought.sorted_answers(server, &queries, limit, is_timeline));
    Ok(SearchReport { results: results.await? })
}

impl Sought {
    pub fn answers(
        &self,
        server: &Server,
        queries: &[String],
        limit: usize,
    ) -> Result<Vec<Answer>> {
        self.sorted_answers(server, queries, limit, false)
    }

    fn sorted_answers(
        &self,
        server: &Server,
        queries: &[String],
        limit: usize,
        is_timeline: bool,
    ) -> Result<Vec<Answer>> {
        // Whoever indexed a file, its copy is shown only if a run could read it now.
        let readable = server.ceiling.readable();
        let permits =
            |file: &Path| server.session.is_approved(file) || readable.check(file).is_ok();
        let excerpt_bytes = (ROOM / (queries.len() * limit).max(1)).clamp(160, 1000);
        let answer = |query: &String| {
            let search =
                Search { limit, excerpt_bytes, permits: Some(&permits), ..Search::new(query) };
            let (mut answer, mut hits) = self.find(server, search)?;
            if is_timeline {
                hits.sort_by_key(|hit| hit.time);
            }
            answer.hits = hits.into_iter().map(Passage::from).collect();
            Ok(answer)
        };
        queries.iter().map(answer).collect()
    }

    fn find(&self, server: &Server, search: Search) -> Result<(Answer, Vec<Hit>)> {
        let of_run = |run: &String| Filter { run: Some(run.clone()), ..Filter::default() };
        let (filters, spare) = match self {
            Self::Anything(filter) => (vec![filter.clone()], 0),
            Self::OutputOf(runs) => (runs.iter().map(of_run).collect(), SPARE_HITS),
        };
        let mut answer = Answer { query: format!("{:.200}", search.query), ..Answer::default() };
        let mut ranked = Vec::new();
        for filter in filters {
            let search = Search { filter, limit: search.limit + spare, ..search.clone() };
            let mut found = server.session.with_store(|store| store.search(&search))?;
            found.hits.retain(|hit| spare == 0 || matches!(hit.part, Part::Stdout | Part::Stderr));
            answer.withheld += found.withheld;
            let corrections = found.corrections;
            ranked.extend(
                found
                    .hits
                    .into_iter()
                    .enumerate()
                    .map(|(rank, hit)| (corrections.clone(), rank, hit)),
            );
        }
        // A guess at a misspelling counts only if no run has the words as they are.
        if ranked.iter().any(|(corrections, ..)| corrections.is_empty()) {
            ranked.retain(|(corrections, ..)| corrections.is_empty());
        }
        if spare > 0 {
            ranked.sort_by_key(|(_, rank, hit)| (hit.matched as u8, *rank));
        }
        ranked.truncate(search.limit);
        let (corrections, hits): (Vec<_>, _) =
            ranked.into_iter().map(|(words, _, hit)| (words, hit)).unzip();
        answer.corrections = corrections.into_iter().flatten().collect();
        Ok((answer, hits))
    }
}

impl Answer {
    /// Whether it has hits for the words as they were given.
    pub fn is_literal(&self) -> bool {
        !self.hits.is_empty() && self.corrections.is_empty()
    }
}

impl From<Hit> for Passage {
    fn from(hit: Hit) -> Self {
        Self {
            stale: hit.file == Some(crate::store::FileState::Changed),
            source: hit.source,
            label: None,
            run: hit.run,
            session: hit.session,
            time: hit.time.to_string(),
            part: hit.part.name(),
            line: hit.line,
            title: hit.title,
            excerpt: hit.excerpt.text,
        }
    }
}

impl Reply for SearchReport {}

impl fmt::Display for SearchReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.results.iter().try_for_each(|answer| writeln!(f, "{answer}"))
    }
}

impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "## matches for \"{}\": {}", self.query, self.hits.len())?;
        for (word, meant) in &self.corrections {
            writeln!(f, "searched for {meant} in the place of {word}")?;
        }
        if self.withheld > 0 {
            writeln!(f, "{} more are in files that are now deleted or refused", self.withheld)?;
        }
        for hit in &self.hits {
            write!(f, "--- {}", hit.label.as_ref().unwrap_or(&hit.source))?;
            hit.run.iter().try_for_each(|run| write!(f, ", run {run}, {}", hit.part))?;
            let stale = if hit.stale { " (the file has changed since)" } else { "" };
            writeln!(f, ", line {}{stale}\n{}", hit.line, hit.excerpt.trim_end())?;
        }
        Ok(())
    }
}
