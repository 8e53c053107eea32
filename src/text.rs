//! Text as people save it, and text that is safe to show them.

use std::borrow::Cow;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::{Error, Result};

const UTF8_BOM: &[u8] = b"\xEF\xBB\xBF";

/// Reads at most `limit` bytes; a longer input is an error. `name` is what errors call it.
pub(crate) fn read_limited(input: impl Read, limit: u64, name: &str) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = input.take(limit + 1).read_to_end(&mut bytes);
    read.map_err(|cause| Error::io(format_args!("read {name}"), cause))?;
    if bytes.len() as u64 > limit {
        return Err(Error::invalid(format!("{name} is over the limit of {}", size(limit))));
    }
    Ok(bytes)
}

/// Drops a UTF-8 byte order mark. UTF-16 is refused, with or without a mark of its own.
pub(crate) fn without_bom<'a>(bytes: &'a [u8], name: &str) -> Result<&'a [u8]> {
    match bytes {
        [0xFF, 0xFE, ..]
        | [0xFE, 0xFF, ..]
        | [1..=255, 0, 1..=255, 0, ..]
        | [0, 1..=255, 0, 1..=255, ..] => {
            Err(Error::invalid(format!("{name} is UTF-16 text")).with_help("save it as UTF-8"))
        }
        _ => Ok(bytes.strip_prefix(UTF8_BOM).unwrap_or(bytes)),
    }
}

/// UTF-8 text, less its byte order mark.
pub(crate) fn decode<'a>(bytes: &'a [u8], name: &str) -> Result<&'a str> {
    let bytes = without_bom(bytes, name)?;
    str::from_utf8(bytes).map_err(|cause| {
        let line = line_at(bytes, cause.valid_up_to());
        Error::invalid(format!("{name}:{line}: this line is not UTF-8"))
            .with_help("save the file as UTF-8")
    })
}

/// Reads a text file of at most `limit` bytes.
pub(crate) fn read_file(path: &Path, limit: u64) -> Result<String> {
    let name = path.display().to_string();
    let file = File::open(path).map_err(|cause| Error::io(format_args!("read {name}"), cause))?;
    decode(&read_limited(file, limit, &name)?, &name).map(str::to_owned)
}

/// The line, counted from 1, that holds the byte at `offset`.
pub(crate) fn line_at(bytes: &[u8], offset: usize) -> usize {
    1 + bytes.iter().take(offset).filter(|&&byte| byte == b'\n').count()
}

/// Escapes whatever could drive a terminal or reorder its text. Newlines and tabs stay.
pub(crate) fn printable(text: &str) -> Cow<'_, str> {
    escape_controls(text, |c| c.escape_default().collect())
}

pub(crate) fn escape_controls(text: &str, escape: impl Fn(char) -> String) -> Cow<'_, str> {
    let is_unsafe = |c: char| {
        (c.is_control() && c != '\n' && c != '\t')
            || matches!(c, '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}')
    };
    if !text.contains(is_unsafe) {
        return Cow::Borrowed(text);
    }
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if is_unsafe(c) { escaped.push_str(&escape(c)) } else { escaped.push(c) }
    }
    Cow::Owned(escaped)
}

/// A word as it must be typed in a shell.
pub(crate) fn shell_word(word: &str) -> Cow<'_, str> {
    let is_plain = |c: char| c.is_alphanumeric() || "/._-+=:,@%".contains(c);
    if !word.is_empty() && word.chars().all(is_plain) {
        return Cow::Borrowed(word);
    }
    Cow::Owned(format!("'{}'", word.replace('\'', r"'\''")))
}

/// A byte count for people, such as `1.5 MiB`.
pub(crate) fn size(bytes: u64) -> String {
    bytesize::ByteSize(bytes).display().iec().to_string()
}

/// The candidate that `word` is most likely a misspelling of.
pub(crate) fn closest<'a>(
    word: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let word = word.to_lowercase();
    candidates
        .into_iter()
        .map(|candidate| (strsim::jaro_winkler(&word, &candidate.to_lowercase()), candidate))
        .filter(|(score, _)| *score > 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}

/// The error for a `word` that is none of the `known` names of its kind.
pub(crate) fn unknown_name(kind: &str, word: &str, known: &[&str]) -> Error {
    let help = match closest(word, known.iter().copied()) {
        _ if word.contains(',') => format!("give one at a time, of: {}", known.join(", ")),
        Some(meant) => format!("did you mean `{meant}`?"),
        None => format!("use one of: {}", known.join(", ")),
    };
    Error::invalid(format!("unknown {kind} `{word}`")).with_help(help)
}

/// The entries under `[section]` in one of the `.list` files of `policies/`.
///
/// Those files hold words separated by white space, and `#` comments. They are read at every
/// start, which is why they are not TOML.
pub(crate) fn list_section<'a>(
    list: &'a str,
    section: &str,
) -> impl Iterator<Item = &'a str> + use<'a> {
    let body = |at: usize| list[at + 1..].strip_prefix(section)?.strip_prefix("]\n");
    let body = memchr::memchr_iter(b'[', list.as_bytes()).find_map(body);
    body.unwrap_or_default()
        .lines()
        .take_while(|line| !line.starts_with('['))
        .flat_map(|line| line.split_ascii_whitespace().take_while(|word| !word.starts_with('#')))
}

/// Defines a public enum whose values have fixed names on the command line and in JSON.
macro_rules! named_enum {
    ($(#[$doc:meta])* $type:ident, $kind:literal {
        $($(#[$variant_doc:meta])* $variant:ident = $name:literal,)+
    }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize)]
        #[non_exhaustive]
        pub enum $type {
            $($(#[$variant_doc])* #[serde(rename = $name)] $variant,)+
        }

        impl $type {
            #[allow(dead_code, reason = "not every enum is listed somewhere")]
            pub(crate) const ALL: &[Self] = &[$(Self::$variant),+];

            /// Its name on the command line and in JSON.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)+
                }
            }
        }

        impl std::fmt::Display for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.name())
            }
        }

        impl std::str::FromStr for $type {
            type Err = $crate::Error;

            fn from_str(word: &str) -> $crate::Result<Self> {
                match word.trim().to_ascii_lowercase().as_str() {
                    $($name => Ok(Self::$variant),)+
                    _ => Err($crate::text::unknown_name($kind, word, &[$($name),+])),
                }
            }
        }
    };
}
pub(crate) use named_enum;

/// The same cases in every run of a property test.
#[cfg(test)]
pub(crate) fn seeded_cases() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bom_is_dropped_and_utf16_is_named() {
        assert_eq!(decode(b"\xEF\xBB\xBFa = 1", "f").unwrap(), "a = 1");
        for utf16 in [&b"\xFF\xFEa\0"[..], b"\xFE\xFF\0a", b"a\0b\0", b"\0a\0b"] {
            assert_eq!(decode(utf16, "f").unwrap_err().to_string(), "f is UTF-16 text");
        }
        assert_eq!(decode(b"a\n\xE9", "f").unwrap_err().to_string(), "f:2: this line is not UTF-8");
    }

    #[test]
    fn control_characters_are_escaped() {
        assert_eq!(printable("a\x1b[2J\r\u{202E}\tb\n"), "a\\u{1b}[2J\\r\\u{202e}\tb\n");
    }

    #[test]
    fn a_list_section_ends_at_the_next() {
        let list = "[a]\none two # note\n# skipped\n[b]\nthree\n";
        assert_eq!(list_section(list, "a").collect::<Vec<_>>(), ["one", "two"]);
        assert_eq!(list_section(list, "b").collect::<Vec<_>>(), ["three"]);
    }
}
