//! Finds the passages that match a query: by word, then by substring, with typos corrected.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::ops::ControlFlow;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use regex::{Regex, RegexBuilder};
use rusqlite::{Connection, named_params};

use super::fault::Attempt;
use super::search::{Filter, Matched};
use super::{chunk, entry, query, vocabulary};
use crate::{Error, Result};

pub(super) enum Lookup {
    /// An FTS5 expression, ranked by BM25.
    Words(String),
    /// Passages that hold all of these, the newest first.
    Substrings(Vec<String>),
}

#[derive(Default)]
pub(super) struct Plan {
    pub terms: Vec<String>,
    pub corrections: BTreeMap<String, String>,
    /// Each is tried only if those before it leave room.
    pub lookups: Vec<(Matched, Lookup)>,
}

impl Plan {
    pub fn exact(query: &str) -> Self {
        let text = entry::searchable(query.as_bytes());
        if text.is_empty() || text.len() > chunk::LARGEST {
            return Self::default();
        }
        let lookups = vec![(Matched::Substring, Lookup::Substrings(vec![text.clone()]))];
        Self { terms: vec![text], lookups, ..Self::default() }
    }
}

/// The passages that pass a filter.
pub(super) struct Index<'a> {
    pub db: &'a Connection,
    pub filter: &'a Filter,
    /// The passages of such a file are treated as absent, so that not even a count or a correction
    /// tells what it holds.
    pub is_hidden: &'a dyn Fn(&Path) -> bool,
}

impl Index<'_> {
    pub fn plan(&self, text: &str) -> Attempt<Plan> {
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

    /// A word that occurs beyond the filter is no typo, and a correction must match within it.
    fn correction(&self, typo: &str) -> Attempt<Option<String>> {
        if (Index { filter: &Filter::default(), ..*self }).has_word(typo)? {
            return Ok(None);
        }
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
    pub fn scan(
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
            if self.holds_all(passage, &required)?
                && self.is_visible(passage)?
                && visit(passage)?.is_break()
            {
                return Ok(ControlFlow::Break(()));
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    fn is_visible(&self, passage: i64) -> Attempt<bool> {
        let sql = "SELECT path FROM passages p JOIN entries e ON e.id = p.entry WHERE p.id = ?";
        let path: Option<Vec<u8>> =
            self.db.prepare_cached(sql)?.query_row([passage], |row| row.get(0))?;
        Ok(!path.is_some_and(|path| (self.is_hidden)(Path::new(OsStr::from_bytes(&path)))))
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
    // A shell completes a path to `./docs`, whose source is `docs`.
    let has_path = entry::has_source("substr(:source, 3)");
    format!(
        "(coalesce(:session, :source, :kind, :run, :is_code) IS NULL OR EXISTS (
            SELECT 1 FROM passages p CROSS JOIN entries e ON e.id = p.entry
            WHERE p.id = f.rowid
              AND (:session IS NULL OR e.session = :session)
              AND (:source IS NULL OR {has_source} OR (:source LIKE './_%' AND {has_path}))
              AND (:kind IS NULL OR e.kind = :kind)
              AND (:run IS NULL OR e.run = :run)
              AND (:is_code IS NULL OR p.is_code = :is_code)))"
    )
}

/// As a substring, such a word would match nearly everything.
fn is_short_word(term: &str) -> bool {
    term.len() < 3 && term.bytes().all(|byte| byte.is_ascii_alphanumeric())
}

pub(super) fn finders(terms: &[String]) -> Result<Vec<Regex>> {
    let finder =
        |term: &String| RegexBuilder::new(&regex::escape(term)).case_insensitive(true).build();
    let finders: Result<_, _> = terms.iter().map(finder).collect();
    finders.map_err(|cause| Error::invalid(format!("the query is too long: {cause}")))
}
