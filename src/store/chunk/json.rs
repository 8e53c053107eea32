//! Finds the sections of a JSON text, each titled with its path.
//!
//! Sections are ranges of the text as it was written, which a parsed value cannot give.

use std::ops::Range;

use super::{Chunk, LONGEST_TITLE, MOST_SECTIONS};

/// Each level reads its part of the text again. Deeper values are cut by lines.
const DEEPEST: usize = 16;
/// An object with more members than this is a table, whose rows share sections.
const MOST_FIELDS: usize = 64;

/// Whether this is one valid JSON object or array.
pub(super) fn is_container(bytes: &[u8]) -> bool {
    matches!(bytes.trim_ascii_start().first(), Some(b'{' | b'['))
        && serde_json::from_slice::<serde::de::IgnoredAny>(bytes).is_ok()
}

/// `text` has passed [`is_container`].
pub(super) fn sections(text: &str, cap: usize) -> Vec<Chunk> {
    let mut cutter = Cutter { text, cap, sections: Vec::new() };
    cutter.cut(text.len() - text.trim_ascii_start().len(), text.len(), "$", 0);
    cutter.sections
}

/// A member of an object, or an element of an array.
struct Member<'a> {
    /// As it was written, so that an escape cannot spell a secret that redaction did not see.
    key: Option<&'a str>,
    /// The offset of its value's bracket, if that has one.
    opens: Option<usize>,
    /// The offset after its comma, or of the bracket that closes its parent.
    end: usize,
}

struct Cutter<'a> {
    text: &'a str,
    cap: usize,
    sections: Vec<Chunk>,
}

impl Cutter<'_> {
    /// Adds sections up to `end` for the container whose bracket is at `opens`.
    fn cut(&mut self, opens: usize, end: usize, path: &str, depth: usize) {
        let mut members = members(self.text, opens);
        if let Some(last) = members.last_mut() {
            last.end = end;
        }
        let is_record = members.len() <= MOST_FIELDS;
        let mut waiting = 0..0;
        for (at, member) in members.iter().enumerate() {
            let start = at.checked_sub(1).map_or(self.done(), |before| members[before].end);
            let is_large = member.end - start > self.cap;
            let stands_alone = is_large || (is_record && member.key.and(member.opens).is_some());
            if stands_alone || member.end - self.done() > self.cap {
                self.emit(&members, waiting, path);
                waiting = at..at;
            }
            waiting.end = at + 1;
            if stands_alone {
                match member.opens.filter(|_| is_large && depth < DEEPEST) {
                    Some(inner) => {
                        self.cut(inner, member.end, &title(path, &members, waiting), depth + 1);
                    }
                    None => self.emit(&members, waiting, path),
                }
                waiting = at + 1..at + 1;
            }
        }
        self.emit(&members, waiting, path);
    }

    fn emit(&mut self, members: &[Member], which: Range<usize>, path: &str) {
        if let Some(last) = members[which.clone()].last() {
            let (range, title) = (self.done()..last.end, title(path, members, which));
            self.sections.push(Chunk { range, title, is_code: false });
        }
    }

    fn done(&self) -> usize {
        self.sections.last().map_or(0, |section| section.range.end)
    }
}

fn title(path: &str, members: &[Member], which: Range<usize>) -> String {
    match &members[which.clone()] {
        [Member { key: Some(key), .. }] => {
            format!("{path}.{}", &key[..key.floor_char_boundary(LONGEST_TITLE)])
        }
        [_] if members.len() > 1 || members[0].opens.is_some() => {
            format!("{path}[{}]", which.start)
        }
        [Member { key: None, .. }, _, ..] => format!("{path}[{}:{}]", which.start, which.end),
        _ => path.to_owned(),
    }
}

/// The members of the container whose bracket is at `opens`. An empty one has one, with no key.
fn members(text: &str, opens: usize) -> Vec<Member<'_>> {
    let bytes = text.as_bytes();
    let is_object = bytes.get(opens) == Some(&b'{');
    let (mut members, mut depth, mut at) = (Vec::new(), 0usize, opens + 1);
    let (mut key, mut inner) = (None, None);
    while let Some(&byte) = bytes.get(at) {
        match byte {
            _ if members.len() >= MOST_SECTIONS => break,
            b'"' => {
                let close = closing_quote(bytes, at + 1);
                key = key.or(text.get(at + 1..close).filter(|_| is_object));
                at = close;
            }
            b'{' | b'[' => {
                inner = inner.or(Some(at));
                depth += 1;
            }
            b'}' | b']' if depth == 0 => break,
            b'}' | b']' => depth -= 1,
            b',' if depth == 0 => {
                members.push(Member {
                    key: key.take(),
                    opens: inner.take(),
                    end: past_line_end(bytes, at + 1),
                });
            }
            _ => {}
        }
        at += 1;
    }
    members.push(Member { key, opens: inner, end: at.min(bytes.len()) });
    members
}

/// Keeps a line's break with that line, so that the next section starts on its own.
fn past_line_end(bytes: &[u8], at: usize) -> usize {
    match bytes.get(at..) {
        Some([b'\n', ..]) => at + 1,
        Some([b'\r', b'\n', ..]) => at + 2,
        _ => at,
    }
}

fn closing_quote(bytes: &[u8], mut at: usize) -> usize {
    while let Some(found) = bytes.get(at..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
        at += found;
        if bytes[at] == b'"' {
            return at;
        }
        at += 2;
    }
    bytes.len()
}
