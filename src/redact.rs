//! Removes known secret values from a stream, wherever its chunks are cut.

use std::sync::Arc;

use aho_corasick::AhoCorasick;
use base64::Engine;
use base64::prelude::{BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};

use crate::{Error, Result};

/// The encoded forms of a shorter value would turn up in unrelated text.
const SHORTEST_ENCODED: usize = 6;
const URL_RESERVED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// Finds a set of values, plain or encoded. Cheap to clone.
#[derive(Clone, Default)]
pub(crate) struct Redactor(Option<Arc<Needles>>);

struct Needles {
    finder: AhoCorasick,
    /// Each form, with the text that stands in for it.
    forms: Vec<(Vec<u8>, String)>,
}

impl Redactor {
    /// Each value comes with the name that stands in for it, as `[redacted:NAME]`.
    pub fn new<'a>(secrets: impl IntoIterator<Item = (&'a str, &'a [u8])>) -> Result<Self> {
        let forms: Vec<_> = secrets
            .into_iter()
            .filter(|(_, value)| !value.is_empty())
            .flat_map(|(name, value)| {
                forms_of(value).into_iter().map(move |form| (form, format!("[redacted:{name}]")))
            })
            .collect();
        if forms.is_empty() {
            return Ok(Self(None));
        }
        let finder = AhoCorasick::new(forms.iter().map(|(form, _)| form))
            .map_err(|error| Error::invalid(format!("the credentials are too large: {error}")))?;
        Ok(Self(Some(Arc::new(Needles { finder, forms }))))
    }

    pub fn stream(&self) -> Redacting {
        Redacting { redactor: self.clone(), held: Vec::new(), covered: 0 }
    }

    /// Redacts a whole text at once.
    pub fn redact(&self, text: &[u8]) -> Vec<u8> {
        let (mut stream, mut clean) = (self.stream(), Vec::with_capacity(text.len()));
        stream.push(text, &mut clean);
        stream.finish(&mut clean);
        clean
    }
}

/// The redaction of one stream.
pub(crate) struct Redacting {
    redactor: Redactor,
    /// The end of the input so far, which may be the start of a value.
    held: Vec<u8>,
    /// How many bytes of `held` belong to a value that has been replaced already.
    covered: usize,
}

impl Redacting {
    /// Appends to `clean` all that is settled. It holds back only what could start a value, so an
    /// interactive stream does not stall.
    pub fn push(&mut self, chunk: &[u8], clean: &mut Vec<u8>) {
        let Some(needles) = &self.redactor.0 else { return clean.extend_from_slice(chunk) };
        self.held.extend_from_slice(chunk);
        let undecided = needles.forms.iter().map(|(form, _)| begun(&self.held, form)).max();
        self.release(self.held.len() - undecided.unwrap_or(0), clean);
    }

    /// Appends the rest to `clean`.
    pub fn finish(&mut self, clean: &mut Vec<u8>) {
        self.release(self.held.len(), clean);
    }

    /// Emits `held[..end]`. Values that overlap become one marker, so that no part of either shows.
    fn release(&mut self, end: usize, clean: &mut Vec<u8>) {
        let Some(needles) = &self.redactor.0 else { return };
        let mut found: Vec<_> = needles.finder.find_overlapping_iter(&self.held).collect();
        found.sort_by_key(|hit| (hit.start(), std::cmp::Reverse(hit.end()), hit.pattern()));
        let mut done = self.covered;
        for hit in found.iter().take_while(|hit| hit.start() < end) {
            if hit.start() >= done {
                clean.extend_from_slice(&self.held[done..hit.start()]);
                clean.extend_from_slice(needles.forms[hit.pattern()].1.as_bytes());
            }
            done = done.max(hit.end());
        }
        clean.extend_from_slice(&self.held[done.min(end)..end]);
        self.covered = done.saturating_sub(end);
        self.held.drain(..end);
    }
}

/// The length of the longest end of `text` that is a proper start of `form`.
fn begun(text: &[u8], form: &[u8]) -> usize {
    let tail = &text[text.len().saturating_sub(form.len() - 1)..];
    let start = memchr::memchr_iter(form[0], tail).find(|&at| form.starts_with(&tail[at..]));
    start.map_or(0, |at| tail.len() - at)
}

/// `value` as it is, and as base64, hex, a URL, JSON and a terminal would carry it.
pub(crate) fn forms_of(value: &[u8]) -> Vec<Vec<u8>> {
    let mut forms = vec![value.to_vec()];
    if value.len() >= SHORTEST_ENCODED {
        let url = percent_encode(value, URL_RESERVED).to_string();
        let mut encoded = vec![
            hex::encode(value),
            hex::encode_upper(value),
            url.replace("%20", "+"),
            url.replace("%2F", "/"),
            lower_case_escapes(&url),
            percent_encode(value, NON_ALPHANUMERIC).to_string(),
            url,
        ];
        encoded.extend(base64_forms(value));
        if let Ok(text) = str::from_utf8(value) {
            let quoted = serde_json::Value::from(text).to_string();
            encoded.extend([quoted[1..quoted.len() - 1].to_owned(), text.replace('\n', "\r\n")]);
        }
        forms.extend(encoded.into_iter().map(String::into_bytes));
    }
    forms.sort();
    forms.dedup();
    forms
}

/// Inside longer base64 text a value starts at one of three alignments, and shares its first and
/// last digits with its neighbours.
fn base64_forms(value: &[u8]) -> Vec<String> {
    let mut forms = Vec::new();
    for engine in [BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD] {
        for lead in 0..3usize {
            let encoded = engine.encode([&[0; 2][..lead], value].concat());
            let (first, last) = ((lead * 8).div_ceil(6), (lead + value.len()) * 8 / 6);
            forms.extend([encoded[first..].to_owned(), encoded[first..last].to_owned()]);
        }
    }
    // base64(1) folds its output at 76 columns.
    let plain = BASE64_STANDARD_NO_PAD.encode(value);
    let lines: Vec<_> = plain.as_bytes()[..value.len() * 8 / 6].chunks(76).collect();
    forms.push(String::from_utf8_lossy(&lines.join(&b'\n')).into_owned());
    forms
}

fn lower_case_escapes(url: &str) -> String {
    let mut lower = url.to_owned();
    for (at, _) in url.match_indices('%') {
        lower[at..at + 3].make_ascii_lowercase();
    }
    lower
}
