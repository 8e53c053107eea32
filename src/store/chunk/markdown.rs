//! Finds the sections of a Markdown text, each titled with its trail of headings.

use pulldown_cmark::{CodeBlockKind, Event, HeadingLevel, Options, Parser, Tag};

use super::{Chunk, LONGEST_TITLE, MOST_SECTIONS};

pub(super) fn has_heading(bytes: &[u8]) -> bool {
    bytes.split(|&byte| byte == b'\n').any(|line| {
        let level = line.iter().take_while(|&&byte| byte == b'#').count();
        (1..=6).contains(&level) && line.get(level) == Some(&b' ')
    })
}

pub(super) fn sections(bytes: &[u8]) -> Vec<Chunk> {
    let text = with_same_offsets(bytes);
    let mut sections = Vec::new();
    let mut open = Chunk { range: 0..text.len(), title: String::new(), is_code: false };
    let mut trail: Vec<(HeadingLevel, String)> = Vec::new();
    let parser = Parser::new_ext(&text, Options::ENABLE_YAML_STYLE_METADATA_BLOCKS);
    for (event, range) in parser.into_offset_iter() {
        match event {
            _ if sections.len() >= MOST_SECTIONS => break,
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_))) => open.is_code = true,
            Event::Start(Tag::Heading { level, .. }) if range.start >= open.range.start => {
                trail.retain(|(outer, _)| *outer < level);
                trail.push((level, heading(text.get(range.clone()).unwrap_or_default())));
                let names: Vec<_> = trail.iter().map(|(_, name)| name.as_str()).collect();
                let next = Chunk {
                    range: range.start..text.len(),
                    title: names.join(" > "),
                    is_code: false,
                };
                open.range.end = range.start;
                sections.push(std::mem::replace(&mut open, next));
            }
            _ => {}
        }
    }
    sections.push(open);
    sections
}

/// The heading as it was written. Rendering it could join the parts of a secret that redaction,
/// which came first, saw apart.
fn heading(source: &str) -> String {
    let line = source.lines().next().unwrap_or_default().trim();
    let name = line.trim_start_matches('#').trim_start();
    let unclosed = name.trim_end_matches('#');
    let name = if unclosed.ends_with(' ') { unclosed.trim_end() } else { name };
    name[..name.floor_char_boundary(LONGEST_TITLE)].to_owned()
}

/// As text, with one `?` for each byte that is not UTF-8.
fn with_same_offsets(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for piece in bytes.utf8_chunks() {
        text.push_str(piece.valid());
        text.extend(piece.invalid().iter().map(|_| '?'));
    }
    text
}
