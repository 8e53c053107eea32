//! One search over every kind of content, and the hits that it gives.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsStr;
use std::ops::ControlFlow;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use regex::Regex;
use rusqlite::{Connection, Row};
use serde::Serialize;

use super::entry::{self, Kind, Part, Time};
use super::excerpt::{self, Excerpt};
use super::fault::Attempt;
use super::files::{FileState, Permits};
use super::lookup::{Index, Plan, finders};
use super::{Store, query};
use crate::Result;

/// What a hit must be. Filters apply before ranking, so they never cost a hit.
#[derive(Debug, Clone, Default)]
pub(crate) struct Filter {
    pub session: Option<String>,
    /// A whole source, or a folder of sources.
    pub source: Option<String>,
    pub kind: Option<Kind>,
    /// A run's whole ID.
    pub run: Option<String>,
    /// Only code, or only prose.
    pub is_code: Option<bool>,
}

#[derive(Clone)]
pub(crate) struct Search<'a> {
    /// Any text.
    pub query: &'a str,
    pub filter: Filter,
    pub limit: usize,
    pub excerpt_bytes: usize,
    /// The query is one substring, in any case, and is never corrected.
    pub exact: bool,
    /// Files that have been deleted since they were indexed count too.
    pub include_deleted: bool,
    /// A further check on each indexed file, by its real path.
    pub permits: Option<Permits<'a>>,
}

impl<'a> Search<'a> {
    pub fn new(query: &'a str) -> Self {
        let filter = Filter::default();
        let (limit, excerpt_bytes) = (10, 320);
        Self {
            query,
            filter,
            limit,
            excerpt_bytes,
            exact: false,
            include_deleted: false,
            permits: None,
        }
    }
}

#[derive(Debug, Clone, Default, Serialize)]
pub(crate) struct Found {
    /// The best first.
    pub hits: Vec<Hit>,
    /// Each word that matched nothing, with the one that was searched for in its place.
    pub corrections: BTreeMap<String, String>,
    /// How many matches were left out because their file has been deleted.
    pub withheld: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Matched {
    AllWords,
    Substring,
    SomeWords,
}

#[derive(Debug, Clone, Serialize)]
pub(crate) struct Hit {
    /// The entry, as `show` takes it.
    pub id: String,
    pub kind: Kind,
    /// `None` for project memory.
    pub session: Option<String>,
    pub source: String,
    pub run: Option<String>,
    pub time: Time,
    pub path: Option<String>,
    /// What has become of the file at `path`.
    pub file: Option<FileState>,
    pub part: Part,
    pub title: String,
    /// The line of its part on which the excerpt starts.
    pub line: i64,
    pub is_code: bool,
    pub matched: Matched,
    #[serde(flatten)]
    pub excerpt: Excerpt,
    /// The passage has bytes that are not UTF-8, which the excerpt shows as U+FFFD.
    pub lossy: bool,
}

impl Store {
    pub fn search(&mut self, search: &Search) -> Result<Found> {
        self.read(|db, files| {
            excerpt::prepare(db)?;
            let is_hidden = &|path: &Path| files.is_withheld(path, search.permits);
            let index = Index { db, filter: &search.filter, is_hidden };
            let plan =
                if search.exact { Plan::exact(search.query) } else { index.plan(search.query)? };
            let (words, substrings) = (query::any_word(&plan.terms), finders(&plan.terms)?);
            let words = (!search.exact).then_some(words);
            let found = Found { corrections: plan.corrections, ..Found::default() };
            let mut hits = Collector { db, search, words, substrings, seen: HashSet::new(), found };
            for (matched, lookup) in &plan.lookups {
                if search.limit == 0
                    || index.scan(lookup, true, |passage| hits.offer(passage, *matched))?.is_break()
                {
                    break;
                }
            }
            Ok(hits.found)
        })
    }
}

/// Turns matching passages into hits.
struct Collector<'a> {
    db: &'a Connection,
    search: &'a Search<'a>,
    /// What to highlight: an FTS5 expression, and substrings where that finds nothing.
    words: Option<String>,
    substrings: Vec<Regex>,
    seen: HashSet<i64>,
    found: Found,
}

impl Collector<'_> {
    fn offer(&mut self, passage: i64, matched: Matched) -> Attempt<ControlFlow<()>> {
        if self.seen.insert(passage) {
            let sql = "SELECT * FROM passages p JOIN entries e ON e.id = p.entry WHERE p.id = ?";
            let mut select = self.db.prepare_cached(sql)?;
            match select
                .query_and_then([passage], |row| self.hit(row, matched))?
                .next()
                .transpose()?
            {
                Some(Some(hit)) => self.found.hits.push(hit),
                _ => self.found.withheld += 1,
            }
        }
        let is_full = self.found.hits.len() >= self.search.limit;
        Ok(if is_full { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    }

    /// `None` if the passage is withheld.
    fn hit(&self, row: &Row, matched: Matched) -> Attempt<Option<Hit>> {
        let (path, stamp): (Option<Vec<u8>>, Option<String>) =
            (row.get("path")?, row.get("stamp")?);
        let path = path.as_deref().map(|path| Path::new(OsStr::from_bytes(path)));
        let file = path.zip(stamp).map(|(path, stamp)| FileState::of(path, &stamp));
        if file == Some(FileState::Deleted) && !self.search.include_deleted {
            return Ok(None);
        }
        let body: Vec<u8> = row.get("body")?;
        let text = entry::searchable(&body);
        let (excerpt, start) =
            Excerpt::new(&text, self.matches(&text, matched)?, self.search.excerpt_bytes);
        Ok(Some(Hit {
            id: row.get("name")?,
            kind: row.get("kind")?,
            session: row.get("session")?,
            source: row.get("source")?,
            run: row.get("run")?,
            time: row.get("created")?,
            path: path.map(|path| path.display().to_string()),
            file,
            part: row.get("part")?,
            title: row.get("title")?,
            line: row
                .get::<_, i64>("line")?
                .saturating_add(text[..start].matches('\n').count() as i64),
            is_code: row.get("is_code")?,
            matched,
            excerpt,
            lossy: str::from_utf8(&body).is_err(),
        }))
    }

    fn matches(&self, text: &str, matched: Matched) -> Attempt<Vec<std::ops::Range<usize>>> {
        let mut matches = match &self.words {
            Some(expression) => excerpt::word_matches(self.db, text, expression)?,
            None => Vec::new(),
        };
        if matches.is_empty() || matched == Matched::Substring {
            let substrings = self.substrings.iter().flat_map(|finder| finder.find_iter(text));
            matches.extend(substrings.map(|found| found.range()));
        }
        Ok(matches)
    }
}
