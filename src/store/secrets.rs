//! Redaction of everything that is about to be stored.

use std::borrow::Cow;
use std::sync::{LazyLock, OnceLock};

use aho_corasick::AhoCorasick;
use regex::bytes::{Regex, RegexBuilder};
use serde::Deserialize;

use crate::redact::Redactor;

const TESTED: &str = "a test loads every token shape";

/// See policies/token-shapes.toml.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Shape {
    name: String,
    hints: Vec<String>,
    pattern: String,
    /// Compiling every pattern takes longer than a run, so each waits until a hint is seen.
    #[serde(skip)]
    compiled: OnceLock<Regex>,
}

struct Shapes {
    shapes: Vec<Shape>,
    hints: AhoCorasick,
    /// For each hint, the index of its shape.
    owners: Vec<usize>,
}

static SHAPES: LazyLock<Shapes> = LazyLock::new(|| {
    #[derive(Deserialize)]
    struct File {
        shape: Vec<Shape>,
    }
    let file: File =
        toml::from_str(include_str!("../../policies/token-shapes.toml")).expect(TESTED);
    let shapes = file.shape;
    let owners =
        shapes.iter().enumerate().flat_map(|(at, shape)| shape.hints.iter().map(move |_| at));
    let hints = shapes.iter().flat_map(|shape| &shape.hints);
    let hints = AhoCorasick::builder().ascii_case_insensitive(true).build(hints).expect(TESTED);
    Shapes { owners: owners.collect(), hints, shapes }
});

impl Shape {
    fn regex(&self) -> &Regex {
        self.compiled
            .get_or_init(|| RegexBuilder::new(&self.pattern).unicode(false).build().expect(TESTED))
    }
}

/// Replaces whatever is shaped like a well-known token with `[redacted:SHAPE]`.
pub(crate) fn without_tokens(text: &[u8]) -> Cow<'_, [u8]> {
    let Shapes { shapes, hints, owners } = &*SHAPES;
    let mut is_hinted = vec![false; shapes.len()];
    hints.find_overlapping_iter(text).for_each(|hint| is_hinted[owners[hint.pattern()]] = true);
    let mut found = Vec::new();
    for (shape, _) in shapes.iter().zip(is_hinted).filter(|(_, is_hinted)| *is_hinted) {
        let secrets = shape.regex().captures_iter(text).filter_map(|all| all.get(1).or(all.get(0)));
        found.extend(secrets.map(|secret| (secret.range(), &shape.name)));
    }
    if found.is_empty() {
        return Cow::Borrowed(text);
    }
    found.sort_by_key(|(range, _)| range.start);
    let (mut clean, mut done) = (Vec::with_capacity(text.len()), 0);
    for (range, name) in found {
        // Matches that overlap become one marker, so that no part of either shows.
        if range.start >= done {
            clean.extend_from_slice(&text[done..range.start]);
            clean.extend_from_slice(format!("[redacted:{name}]").as_bytes());
        }
        done = done.max(range.end);
    }
    clean.extend_from_slice(&text[done..]);
    Cow::Owned(clean)
}

/// Without the values that `redactor` knows, and without tokens.
pub(super) fn clean(bytes: &[u8], redactor: &Redactor) -> Vec<u8> {
    let bytes = redactor.redact(bytes);
    match without_tokens(&bytes) {
        Cow::Owned(clean) => clean,
        Cow::Borrowed(_) => bytes,
    }
}

pub(super) fn clean_text(text: &str, redactor: &Redactor) -> String {
    String::from_utf8_lossy(&clean(text.as_bytes(), redactor)).into_owned()
}
