//! Removes known secret values from a stream, wherever its chunks are cut.

use std::sync::Arc;

use aho_corasick::{AhoCorasick, Input, MatchKind};
use base64::Engine;
use base64::prelude::{BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use zeroize::Zeroizing;

use crate::{Error, Result};

/// The encoded forms of a shorter value would turn up in unrelated text.
pub(crate) const SHORTEST_ENCODED: usize = 6;
pub(crate) const URL_RESERVED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
/// What JavaScript's `encodeURIComponent` escapes.
const SCRIPT_RESERVED: &AsciiSet =
    &URL_RESERVED.remove(b'!').remove(b'*').remove(b'\'').remove(b'(').remove(b')');

/// Finds a set of values, plain or encoded. Cheap to clone.
#[derive(Clone, Default)]
pub(crate) struct Redactor(Option<Arc<Needles>>);

struct Needles {
    finder: AhoCorasick,
    forms: Vec<Zeroizing<Vec<u8>>>,
    style: Style,
}

enum Style {
    /// Each form has a marker that stands in for it.
    Markers(Vec<String>),
    /// Each byte of a form becomes a `*`. The table has the bytes that a form might hold.
    Mask(Box<[bool; 256]>),
}

impl Redactor {
    /// Each value comes with the name that stands in for it, as `[redacted:NAME]`.
    pub fn new<'a>(secrets: impl IntoIterator<Item = (&'a str, &'a [u8])>) -> Result<Self> {
        let (forms, markers) = secrets
            .into_iter()
            .filter(|(_, value)| !value.is_empty())
            .flat_map(|(name, value)| {
                forms_of(value).into_iter().map(move |form| (form, format!("[redacted:{name}]")))
            })
            .unzip();
        Self::build(forms, Style::Markers(markers))
    }

    /// For a stream that the run itself reads. It keeps its length, and how much of it is held
    /// back does not depend on how much of a value it matches: that would let the run guess the
    /// value a byte at a time.
    pub fn masking<'a>(values: impl IntoIterator<Item = &'a [u8]>) -> Result<Self> {
        // A folded form is sought line by line, so that the end of a line is never held back.
        let lines = |form: Vec<u8>| -> Vec<Vec<u8>> {
            form.split(|byte| b"\r\n".contains(byte)).map(<[u8]>::to_vec).collect()
        };
        let forms = values.into_iter().flat_map(forms_of).flat_map(lines);
        let forms: Vec<_> = forms.filter(|form| form.len() >= SHORTEST_ENCODED).collect();
        let mut alphabet = Box::new([false; 256]);
        let usual = (0..=u8::MAX).filter(u8::is_ascii_alphanumeric).chain(*b"+/=-_.~%\\");
        for byte in usual.chain(forms.iter().flatten().copied()) {
            alphabet[usize::from(byte)] = true;
        }
        Self::build(forms, Style::Mask(alphabet))
    }

    fn build(forms: Vec<Vec<u8>>, style: Style) -> Result<Self> {
        if forms.is_empty() {
            return Ok(Self(None));
        }
        let finder = AhoCorasick::builder()
            .match_kind(MatchKind::LeftmostLongest)
            .build(&forms)
            .map_err(|error| Error::invalid(format!("the credentials are too large: {error}")))?;
        let forms = forms.into_iter().map(Zeroizing::new).collect();
        Ok(Self(Some(Arc::new(Needles { finder, forms, style }))))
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
        self.release(self.held.len() - needles.undecided(&self.held), clean);
    }

    /// Appends the rest to `clean`.
    pub fn finish(&mut self, clean: &mut Vec<u8>) {
        self.release(self.held.len(), clean);
    }

    /// Emits `held[..end]`. Values that overlap become one marker, so that no part of either shows.
    fn release(&mut self, end: usize, clean: &mut Vec<u8>) {
        let Some(needles) = &self.redactor.0 else { return };
        let (mut done, mut from) = (self.covered, 0);
        let next = |from| needles.finder.find(Input::new(&self.held).range(from..));
        while let Some(hit) = next(from).filter(|hit| hit.start() < end) {
            clean.extend_from_slice(&self.held[done.min(hit.start())..hit.start()]);
            match &needles.style {
                Style::Markers(_) if hit.start() < done => {}
                Style::Markers(markers) => clean.extend(markers[hit.pattern()].bytes()),
                Style::Mask(_) => clean.extend((done.max(hit.start())..hit.end()).map(|_| b'*')),
            }
            (done, from) = (done.max(hit.end()), hit.start() + 1);
        }
        clean.extend_from_slice(&self.held[done.min(end)..end]);
        self.covered = done.saturating_sub(end);
        self.held.drain(..end);
    }
}

impl Needles {
    /// How many bytes at the end of `text` must wait for what follows.
    fn undecided(&self, text: &[u8]) -> usize {
        match &self.style {
            Style::Markers(_) => self.forms.iter().map(|form| begun(text, form)).max().unwrap_or(0),
            Style::Mask(alphabet) => {
                let tail = text.iter().rev().take(self.finder.max_pattern_len() - 1);
                tail.take_while(|&&byte| alphabet[usize::from(byte)]).count()
            }
        }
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
            percent_encode(value, SCRIPT_RESERVED).to_string(),
            url,
        ];
        encoded.extend(base64_forms(value));
        // As `xxd -p` prints it.
        encoded.extend(folded(&hex::encode(value), 60));
        if let Ok(text) = str::from_utf8(value) {
            let quoted = serde_json::Value::from(text).to_string();
            let json = &quoted[1..quoted.len() - 1];
            encoded.extend([json.to_owned(), json.replace('/', "\\/"), text.replace('\n', "\r\n")]);
        }
        forms.extend(encoded.into_iter().map(String::into_bytes));
        // As a part of a host's or a header's name.
        forms.push(value.to_ascii_lowercase());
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
    // base64(1) folds its output at 76 columns, and OpenSSL at 64.
    let plain = BASE64_STANDARD_NO_PAD.encode(value);
    for digits in [&plain, &plain[..value.len() * 8 / 6]] {
        forms.extend([76, 64].into_iter().flat_map(|width| folded(digits, width)));
    }
    forms
}

/// ASCII text in lines of `width`, as a pipe and as a terminal carry them.
fn folded(text: &str, width: usize) -> [String; 2] {
    let lines: Vec<_> = text.as_bytes().chunks(width).map(String::from_utf8_lossy).collect();
    [lines.join("\n"), lines.join("\r\n")]
}

fn lower_case_escapes(url: &str) -> String {
    let mut lower = url.to_owned();
    for (at, _) in url.match_indices('%') {
        lower[at..at + 3].make_ascii_lowercase();
    }
    lower
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE};
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    fn marking(values: &[impl AsRef<[u8]>]) -> Redactor {
        Redactor::new(values.iter().map(|value| ("X", value.as_ref()))).unwrap()
    }

    fn in_chunks(redactor: &Redactor, mut text: &[u8], sizes: &[usize]) -> Vec<u8> {
        let (mut stream, mut clean) = (redactor.stream(), Vec::new());
        for size in sizes.iter().cycle() {
            let (chunk, rest) = text.split_at(text.len().min(*size));
            stream.push(chunk, &mut clean);
            text = rest;
            if text.is_empty() {
                break;
            }
        }
        stream.finish(&mut clean);
        clean
    }

    /// `text` with a `*` for each byte that lies in a form of a value, found the slow way.
    fn starred(text: &[u8], values: &[String]) -> Vec<u8> {
        let mut starred = text.to_vec();
        for form in values.iter().flat_map(|value| forms_of(value.as_bytes())) {
            for at in (0..text.len()).filter(|&at| text[at..].starts_with(&form)) {
                starred[at..at + form.len()].fill(b'*');
            }
        }
        starred
    }

    /// What is left of `text` beside the markers.
    fn remains(redactor: &Redactor, text: &str, sizes: &[usize]) -> String {
        let clean = String::from_utf8(in_chunks(redactor, text.as_bytes(), sizes)).unwrap();
        assert!(clean.contains("[redacted:X]"), "{text}");
        clean.replace("[redacted:X]", "")
    }

    proptest! {
        #![proptest_config(crate::text::seeded_cases())]

        // Two letters make values overlap, nest and repeat.
        #[test]
        fn markers_cover_every_value_and_no_more_at_any_chunk_border(
            values in vec("[ab]{1,8}", 1..4),
            text in "[ab ]{0,80}",
            sizes in vec(1..9usize, 1..6),
        ) {
            let redactor = marking(&values);
            let clean = in_chunks(&redactor, text.as_bytes(), &sizes);
            prop_assert_eq!(&clean, &redactor.redact(text.as_bytes()));
            let mut expected = starred(text.as_bytes(), &values);
            expected.retain(|&byte| byte != b'*');
            let left = String::from_utf8(clean).unwrap().replace("[redacted:X]", "");
            prop_assert_eq!(left.as_bytes(), expected);
        }

        #[test]
        fn a_mask_covers_every_value_and_keeps_the_length_at_any_chunk_border(
            values in vec("[ab]{6,8}", 1..4),
            text in "([ab]{0,60} ){1,4}",
            sizes in vec(1..30usize, 1..6),
        ) {
            let redactor = Redactor::masking(values.iter().map(String::as_bytes)).unwrap();
            let clean = in_chunks(&redactor, text.as_bytes(), &sizes);
            prop_assert_eq!(clean, starred(text.as_bytes(), &values));
        }

        #[test]
        fn base64_is_found_at_every_alignment(
            value in vec(any::<u8>(), 6..100),
            before in vec(any::<u8>(), 0..7),
            after in vec(any::<u8>(), 0..7),
            sizes in vec(1..40usize, 1..4),
        ) {
            let redactor = marking(&[&value]);
            for engine in [BASE64_STANDARD, BASE64_URL_SAFE] {
                let text = engine.encode([&before[..], &value, &after].concat());
                // The neighbours' digits, one that each of them shares, and padding.
                let most = (before.len() + after.len()) * 4 / 3 + 4;
                prop_assert!(remains(&redactor, &text, &sizes).len() <= most);
            }
        }

        #[test]
        fn hex_urls_json_and_folded_lines_are_found(
            value in "[ -~é\n]{6,100}",
            sizes in vec(1..40usize, 1..4),
        ) {
            let redactor = marking(&[&value]);
            let escaped = |kept: &str, escape: fn(u8) -> String| -> String {
                let is_kept = |byte: u8| byte.is_ascii_alphanumeric() || kept.contains(char::from(byte));
                value.bytes().map(|it| if is_kept(it) { char::from(it).into() } else { escape(it) }).collect()
            };
            let upper: fn(u8) -> String = |byte| format!("%{byte:02X}");
            let json = serde_json::to_string(&value).unwrap();
            let base64 = BASE64_STANDARD_NO_PAD.encode(&value);
            let texts = [
                value.bytes().map(|byte| format!("{byte:02x}")).collect(),
                value.bytes().map(|byte| format!("{byte:02X}")).collect(),
                escaped("", upper),
                escaped("-._~", upper),
                escaped("-._~/", upper),
                escaped("-._~!*'()", upper),
                escaped("-._~ ", upper).replace(' ', "+"),
                escaped("-._~", |byte| format!("%{byte:02x}")),
                json[1..json.len() - 1].to_owned(),
                value.replace('\n', "\r\n"),
            ];
            let folds = [folded(&base64, 76), folded(&base64, 64), folded(&hex::encode(&value), 60)];
            for text in texts.iter().chain(folds.iter().flatten()) {
                prop_assert_eq!(remains(&redactor, &format!("«{text}»"), &sizes), "«»");
            }
        }
    }

    #[test]
    fn a_prompt_is_not_held_back() {
        let (mut stream, mut clean) = (marking(&["secret-value"]).stream(), Vec::new());
        stream.push(b"name? ", &mut clean);
        assert_eq!(clean, b"name? ");
    }

    #[test]
    fn a_mask_holds_back_as_much_of_a_wrong_guess_as_of_a_right_one() {
        let redactor = Redactor::masking([&b"secret-value"[..]]).unwrap();
        for guess in ["data: secr", "data: wxyz"] {
            let (mut stream, mut clean) = (redactor.stream(), Vec::new());
            stream.push(guess.as_bytes(), &mut clean);
            assert_eq!(clean, b"data: ");
            stream.push(b"\n", &mut clean);
            assert_eq!(clean, format!("{guess}\n").as_bytes());
        }
    }
}
