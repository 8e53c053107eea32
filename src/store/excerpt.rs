//! The part of a passage that shows best why it matched.

use std::collections::HashSet;
use std::ops::Range;

use rusqlite::{Connection, OptionalExtension};
use serde::Serialize;

use super::fault::Attempt;

const ELLIPSIS: &str = "…";
/// Bytes that UTF-8 never uses, so that no stored text can pass for a mark.
const MARK: u8 = 0xFF;

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub(crate) struct Excerpt {
    #[serde(rename = "excerpt")]
    pub text: String,
    /// The start and end of each match, as byte offsets into `text`, in order.
    pub highlights: Vec<(usize, usize)>,
}

impl Excerpt {
    /// At most `size` bytes of `text`, around the most distinct `matches`, with an ellipsis at each
    /// cut. Also gives the offset in `text` at which it starts.
    pub(super) fn new(text: &str, matches: Vec<Range<usize>>, size: usize) -> (Self, usize) {
        let matches = merged(matches);
        let window = window(text, &matches, size);
        let lead = if text[..window.start].trim().is_empty() { "" } else { ELLIPSIS };
        let tail = if text[window.end..].trim().is_empty() { "" } else { ELLIPSIS };
        let shifted = |at: usize| at.clamp(window.start, window.end) - window.start + lead.len();
        let highlights = matches.iter().map(|found| (shifted(found.start), shifted(found.end)));
        let highlights = highlights.filter(|(start, end)| start < end).collect();
        (Self { text: format!("{lead}{}{tail}", &text[window.clone()]), highlights }, window.start)
    }

    /// The text with control characters escaped, and each match between `open` and `close`.
    pub fn marked(&self, open: &str, close: &str) -> String {
        let piece = |range: Range<usize>| crate::text::printable(&self.text[range]);
        let (mut marked, mut done) = (String::new(), 0);
        for &(start, end) in &self.highlights {
            marked.extend([&piece(done..start), open, &piece(start..end), close]);
            done = end;
        }
        marked + &piece(done..self.text.len())
    }
}

fn merged(mut ranges: Vec<Range<usize>>) -> Vec<Range<usize>> {
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|next, kept| {
        let overlaps = next.start <= kept.end;
        if overlaps {
            kept.end = kept.end.max(next.end);
        }
        overlaps
    });
    ranges
}

fn window(text: &str, matches: &[Range<usize>], size: usize) -> Range<usize> {
    let lead = size / 4;
    let variety = |first: &usize| {
        let reach = matches[*first].start.saturating_add(size - lead);
        let seen = matches[*first..].iter().take_while(|found| found.end <= reach).take(64);
        seen.map(|found| text[found.clone()].to_lowercase()).collect::<HashSet<_>>().len()
    };
    let best = (0..matches.len()).rev().max_by_key(variety).map_or(0..0, |at| matches[at].clone());
    let mut start = text
        .ceil_char_boundary(best.start.saturating_sub(lead).min(text.len().saturating_sub(size)));
    let mut end = text.floor_char_boundary(start.saturating_add(size));
    // Whole lines read best, then whole words; neither is worth the match itself.
    if let Some(before) = text.get(start..best.start).filter(|_| start > 0) {
        start += before.find('\n').or(before.find(' ')).map_or(0, |border| border + 1);
    }
    if let Some(after) = text.get(best.end..end).filter(|_| end < text.len()) {
        let line = after.rfind('\n').filter(|&border| after.len() - border <= lead);
        end = line.or(after.rfind(' ')).map_or(end, |border| best.end + border);
    }
    let kept = text.get(start..end).unwrap_or_default();
    let start = start + (kept.len() - kept.trim_start_matches('\n').len());
    start..start + kept.trim_start_matches('\n').trim_end().len()
}

/// The index keeps no text to highlight, so a table in memory indexes each quoted passage again.
/// Making it aborts any statement that is running, so this comes before the search.
pub(super) fn prepare(db: &Connection) -> Attempt<()> {
    Ok(db.execute_batch(
        "CREATE VIRTUAL TABLE IF NOT EXISTS temp.quoted
         USING fts5 (text, tokenize = 'porter unicode61 remove_diacritics 2')",
    )?)
}

/// Where `expression` matches in `text`, by the index's own rules of stemming.
pub(super) fn word_matches(
    db: &Connection,
    text: &str,
    expression: &str,
) -> Attempt<Vec<Range<usize>>> {
    db.prepare_cached("INSERT INTO quoted VALUES (?)")?.execute([text])?;
    let marked: Option<Vec<u8>> = db
        .prepare_cached("SELECT CAST(highlight(quoted, 0, ?1, ?1) AS BLOB) FROM quoted(?2)")?
        .query_row(([MARK], expression), |row| row.get(0))
        .optional()?;
    db.prepare_cached("DELETE FROM quoted")?.execute([])?;
    let marked = marked.unwrap_or_default();
    let marks = memchr::memchr_iter(MARK, &marked).enumerate();
    let borders: Vec<_> = marks.map(|(earlier, at)| at - earlier).collect();
    let ranges = borders.as_chunks().0.iter().map(|&[start, end]| start..end);
    Ok(ranges.filter(|range| text.get(range.clone()).is_some()).collect())
}
