//! Turns any text into search terms, and terms into FTS5 expressions.
//!
//! Every term is quoted, so nothing that a user types is read as FTS5 syntax.

/// The rest of a longer query is ignored.
const LONGEST_QUERY: usize = 1024;
const MOST_TERMS: usize = 32;
/// More would cost more than checking the passages that these let through.
const MOST_TRIGRAMS: usize = 12;
const STOP_WORDS: &str = "a an and are as at be by did do does for from how i in is it of on or \
                          that the this to was what when where which who why with";

/// The words of `query`, with each "quoted phrase" as one term. Stop words are dropped unless
/// there is nothing else.
pub(crate) fn terms(query: &str) -> Vec<String> {
    let query = query[..query.floor_char_boundary(LONGEST_QUERY)].replace(char::is_control, " ");
    let pieces: Vec<_> = query.split('"').collect();
    let mut terms = Vec::new();
    for (at, piece) in pieces.iter().enumerate() {
        if at % 2 == 1 && at + 1 < pieces.len() {
            terms.push(piece.trim());
        } else {
            terms.extend(piece.split_whitespace());
        }
    }
    terms.retain(|term| !term.is_empty());
    if terms.is_empty() {
        terms.extend(query.split_whitespace());
    }
    let is_telling = |term: &&str| {
        term.contains(char::is_alphanumeric)
            && !STOP_WORDS.split(' ').any(|stop| stop.eq_ignore_ascii_case(term))
    };
    if terms.iter().any(is_telling) {
        terms.retain(is_telling);
    }
    let mut seen = std::collections::HashSet::new();
    terms.retain(|term| seen.insert(term.to_lowercase()));
    terms.into_iter().take(MOST_TERMS).map(str::to_owned).collect()
}

/// Matches passages that have every term. The terms in a row count as a further one for BM25,
/// which lifts the passages that have them so.
pub(crate) fn all_words(terms: &[String]) -> String {
    match terms {
        [_, _, ..] => format!("({}) OR {}", joined(terms, " AND "), quoted(&terms.join(" "))),
        _ => any_word(terms),
    }
}

pub(crate) fn any_word(terms: &[String]) -> String {
    joined(terms, " OR ")
}

/// Matches every passage that has all the terms as substrings, and some others. `None` if the
/// terms are too short to narrow anything.
pub(crate) fn trigrams(terms: &[String]) -> Option<String> {
    let mut trigrams = Vec::new();
    for term in terms {
        let letters: Vec<_> = term.chars().collect();
        let step = letters.len().div_ceil(MOST_TRIGRAMS).max(1);
        trigrams.extend(letters.windows(3).step_by(step).map(String::from_iter));
    }
    (!trigrams.is_empty()).then(|| joined(&trigrams, " AND "))
}

fn joined(terms: &[String], operator: &str) -> String {
    match terms {
        [] => quoted(""),
        _ => terms.iter().map(|term| quoted(term)).collect::<Vec<_>>().join(operator),
    }
}

fn quoted(term: &str) -> String {
    format!("\"{}\"", term.replace('"', "\"\"").replace('\0', " "))
}
