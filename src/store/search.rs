//! One search over every kind of content: by word, then by substring, with typos corrected.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsStr;
use std::ops::ControlFlow;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use regex::{Regex, RegexBuilder};
use rusqlite::{Connection, Row, named_params};
use serde::Serialize;

use super::entry::{self, Kind, Part, Time};
use super::excerpt::{self, Excerpt};
use super::fault::Attempt;
use super::files::{FileState, Files, Permits};
use super::{Store, chunk, query, vocabulary};
use crate::{Error, Result};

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
    /// How many matches were left out because their file is now deleted, hidden or refused.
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
            let index = Index { db, filter: &search.filter };
            let plan =
                if search.exact { Plan::exact(search.query) } else { index.plan(search.query)? };
            let (words, substrings) = (query::any_word(&plan.terms), finders(&plan.terms)?);
            let words = (!search.exact).then_some(words);
            let found = Found { corrections: plan.corrections, ..Found::default() };
            let mut hits =
                Collector { db, files, search, words, substrings, seen: HashSet::new(), found };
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

enum Lookup {
    /// An FTS5 expression, ranked by BM25.
    Words(String),
    /// Passages that hold all of these, the newest first.
    Substrings(Vec<String>),
}

#[derive(Default)]
struct Plan {
    terms: Vec<String>,
    corrections: BTreeMap<String, String>,
    /// Each is tried only if those before it leave room.
    lookups: Vec<(Matched, Lookup)>,
}

impl Plan {
    fn exact(query: &str) -> Self {
        let text = entry::searchable(query.as_bytes());
        if text.is_empty() || text.len() > chunk::LARGEST {
            return Self::default();
        }
        let lookups = vec![(Matched::Substring, Lookup::Substrings(vec![text.clone()]))];
        Self { terms: vec![text], lookups, ..Self::default() }
    }
}

/// The passages that pass a filter.
struct Index<'a> {
    db: &'a Connection,
    filter: &'a Filter,
}

impl Index<'_> {
    fn plan(&self, text: &str) -> Attempt<Plan> {
        let mut plan = Plan { terms: query::terms(text), ..Plan::default() };
        let mut fragments = Vec::new();
        for term in &mut plan.terms {
            if self.has_word(term)? {
                continue;
            }
            let fragment = Lookup::Substrings(vec![term.clone()]);
            if !is_short_word(term) && self.has(&fragment)? {
                fragments.push((Matched::SomeWords, fragment));
            } else if let Some(meant) = self.correction(term)? {
                plan.corrections.insert(std::mem::replace(term, meant.clone()), meant);
            }
        }
        plan.lookups.push((Matched::AllWords, Lookup::Words(query::all_words(&plan.terms))));
        if !plan.terms.iter().all(|term| is_short_word(term)) {
            plan.lookups.push((Matched::Substring, Lookup::Substrings(plan.terms.clone())));
        }
        if plan.terms.len() > 1 {
            plan.lookups.extend(fragments);
            plan.lookups.push((Matched::SomeWords, Lookup::Words(query::any_word(&plan.terms))));
        }
        Ok(plan)
    }

    /// The vocabulary spans the store, so a correction counts only if the filter lets it match.
    fn correction(&self, typo: &str) -> Attempt<Option<String>> {
        let word = typo.trim_matches(|c: char| c.is_ascii_punctuation());
        for candidate in vocabulary::corrections(self.db, word)? {
            if self.has_word(&candidate)? {
                return Ok(Some(candidate));
            }
        }
        Ok(None)
    }

    fn has_word(&self, term: &str) -> Attempt<bool> {
        self.has(&Lookup::Words(query::any_word(&[term.to_owned()])))
    }

    fn has(&self, lookup: &Lookup) -> Attempt<bool> {
        Ok(self.scan(lookup, false, |_| Ok(ControlFlow::Break(())))?.is_break())
    }

    /// Gives `visit` the row of each matching passage until it has had enough.
    fn scan(
        &self,
        lookup: &Lookup,
        ranked: bool,
        mut visit: impl FnMut(i64) -> Attempt<ControlFlow<()>>,
    ) -> Attempt<ControlFlow<()>> {
        let (table, expression, required) = match lookup {
            Lookup::Words(expression) => ("words(:match)", Some(expression.clone()), Vec::new()),
            Lookup::Substrings(terms) => match query::trigrams(terms) {
                Some(expression) => ("trigrams(:match)", Some(expression), finders(terms)?),
                None => ("(SELECT id AS rowid, :match FROM passages)", None, finders(terms)?),
            },
        };
        let order = match lookup {
            Lookup::Words(_) if ranked => "ORDER BY bm25(words, 5, 1), f.rowid DESC",
            Lookup::Substrings(_) if ranked => "ORDER BY f.rowid DESC",
            _ => "",
        };
        let sql = format!("SELECT f.rowid FROM {table} f WHERE {} {order}", filter_condition());
        let Filter { session, source, kind, run, is_code } = self.filter;
        let mut select = self.db.prepare_cached(&sql)?;
        let mut rows = select.query(named_params! {
            ":match": expression, ":session": session, ":source": source, ":kind": kind,
            ":run": run, ":is_code": is_code,
        })?;
        while let Some(row) = rows.next()? {
            let passage = row.get(0)?;
            if self.holds_all(passage, &required)? && visit(passage)?.is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    /// The trigram index keeps no positions, so it only narrows the passages to read.
    fn holds_all(&self, passage: i64, required: &[Regex]) -> Attempt<bool> {
        if required.is_empty() {
            return Ok(true);
        }
        let mut select = self.db.prepare_cached("SELECT body FROM passages WHERE id = ?")?;
        let text = entry::searchable(&select.query_row([passage], |row| row.get::<_, Vec<u8>>(0))?);
        Ok(required.iter().all(|finder| finder.is_match(&text)))
    }
}

/// True of the passage `f.rowid` if it passes the filter. With no filter, no passage is read.
fn filter_condition() -> String {
    let has_source = entry::has_source(":source");
    format!(
        "(coalesce(:session, :source, :kind, :run, :is_code) IS NULL OR EXISTS (
            SELECT 1 FROM passages p CROSS JOIN entries e ON e.id = p.entry
            WHERE p.id = f.rowid
              AND (:session IS NULL OR e.session = :session)
              AND (:source IS NULL OR {has_source})
              AND (:kind IS NULL OR e.kind = :kind)
              AND (:run IS NULL OR e.run = :run)
              AND (:is_code IS NULL OR p.is_code = :is_code)))"
    )
}

/// As a substring, such a word would match nearly everything.
fn is_short_word(term: &str) -> bool {
    term.len() < 3 && term.bytes().all(|byte| byte.is_ascii_alphanumeric())
}

fn finders(terms: &[String]) -> Result<Vec<Regex>> {
    let finder =
        |term: &String| RegexBuilder::new(&regex::escape(term)).case_insensitive(true).build();
    let finders: Result<_, _> = terms.iter().map(finder).collect();
    finders.map_err(|cause| Error::invalid(format!("the query is too long: {cause}")))
}

/// Turns matching passages into hits.
struct Collector<'a> {
    db: &'a Connection,
    files: &'a Files,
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
        let is_refused = |path| self.files.is_withheld(path, self.search.permits);
        if path.is_some_and(is_refused)
            || (file == Some(FileState::Deleted) && !self.search.include_deleted)
        {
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
