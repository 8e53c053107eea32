//! Cuts content into passages: by Markdown heading, by JSON path or by lines.

mod json;
mod lines;
mod markdown;

use std::ops::Range;
use std::path::Path;

use crate::text::named_enum;

/// The cap on a stored passage, in bytes.
pub(crate) const LARGEST: usize = 4096;
pub(crate) const LONGEST_TITLE: usize = 200;
/// Past this many headings, or members of one JSON value, the rest is cut by size alone. Content
/// that is nothing but structure would otherwise cost many times its size.
const MOST_SECTIONS: usize = 200_000;

named_enum! {
    /// How content is cut.
    Format, "format" {
        /// By heading.
        Markdown = "markdown",
        /// By path.
        Json = "json",
        /// By lines.
        Text = "text",
        /// By lines, and marked as code.
        Code = "code",
    }
}

const CODE_EXTENSIONS: &str = "c cc cpp cs css ex exs go h hpp java js jsx kt lua mjs php pl py r rb \
                               rs scala sh sql swift toml ts tsx yaml yml";

impl Format {
    /// A file's extension decides; without one, the content does.
    pub(crate) fn detect(path: Option<&Path>, bytes: &[u8]) -> Self {
        let Some(extension) = path.and_then(Path::extension) else {
            return match bytes {
                [b'#', b'!', ..] => Self::Code,
                _ if json::is_container(bytes) => Self::Json,
                _ if markdown::has_heading(bytes) => Self::Markdown,
                _ => Self::Text,
            };
        };
        match extension.to_string_lossy().to_ascii_lowercase().as_str() {
            "md" | "markdown" | "mdx" | "mdc" => Self::Markdown,
            known if CODE_EXTENSIONS.split(' ').any(|code| code == known) => Self::Code,
            _ if json::is_container(bytes) => Self::Json,
            _ => Self::Text,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Chunk {
    pub range: Range<usize>,
    /// The trail of headings, or the JSON path. It may be empty.
    pub title: String,
    pub is_code: bool,
}

/// The chunks cover `bytes` exactly and in order. None is empty or longer than `cap`, and with a
/// cap of 4 or more none ends inside a character. What is not in `format` is cut by lines.
pub(crate) fn split(bytes: &[u8], format: Format, cap: usize) -> Vec<Chunk> {
    let cap = cap.max(1);
    let sections = match (format, str::from_utf8(bytes)) {
        (Format::Markdown, _) => markdown::sections(bytes),
        (Format::Json, Ok(text)) if json::is_container(bytes) => json::sections(text, cap),
        _ => {
            let is_code = format == Format::Code;
            vec![Chunk { range: 0..bytes.len(), title: String::new(), is_code }]
        }
    };
    let is_flat = matches!(format, Format::Text | Format::Code);
    let most_lines = if is_flat { lines::MOST_LINES } else { usize::MAX };
    let mut chunks = Vec::new();
    for Chunk { range, mut title, is_code } in sections {
        title.truncate(title.floor_char_boundary(LONGEST_TITLE));
        let pieces = lines::pieces(bytes, range, cap, most_lines);
        chunks.extend(pieces.map(|range| Chunk { range, title: title.clone(), is_code }));
    }
    chunks
}
