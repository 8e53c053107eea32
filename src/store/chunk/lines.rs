//! Cuts a range into pieces under a cap, at the best border that each offers.

use std::ops::Range;

/// In content with no structure, this many lines make a passage.
pub(super) const MOST_LINES: usize = 40;
/// Short lines go on until they fill this many bytes.
const SHORTEST: usize = 512;

pub(super) fn pieces(
    bytes: &[u8],
    mut rest: Range<usize>,
    cap: usize,
    most_lines: usize,
) -> impl Iterator<Item = Range<usize>> {
    std::iter::from_fn(move || {
        let text = bytes.get(rest.clone()).filter(|text| !text.is_empty())?;
        let start = rest.start;
        rest.start += first_piece(text, cap, most_lines);
        Some(start..rest.start)
    })
}

/// The length of the first piece of `text`: at least 1 and at most `cap`.
fn first_piece(text: &[u8], cap: usize, most_lines: usize) -> usize {
    let window = &text[..text.len().min(cap)];
    let last_line =
        memchr::memchr_iter(b'\n', window).skip(most_lines - 1).find(|&at| at >= SHORTEST);
    let window = last_line.map_or(window, |newline| &window[..=newline]);
    if window.len() == text.len() {
        return text.len();
    }
    // A border in the first half would leave a scrap.
    let last_end = |is_border: fn(&[u8]) -> bool| {
        (window.len() / 2 + 1..=window.len()).rev().find(|&end| is_border(&window[..end]))
    };
    let starts_character = |&end: &usize| text[end] & 0xC0 != 0x80;
    last_end(|piece| piece.ends_with(b"\n\n") || piece.ends_with(b"\n\r\n"))
        .or_else(|| memchr::memrchr(b'\n', window).map(|newline| newline + 1))
        .or_else(|| last_end(|piece| piece.last().is_some_and(u8::is_ascii_whitespace)))
        .or_else(|| last_end(|piece| piece.last().is_some_and(|byte| b",;}]".contains(byte))))
        .or_else(|| last_end(|piece| piece.last().is_some_and(u8::is_ascii_punctuation)))
        .or_else(|| (1..=window.len()).rev().take(4).find(starts_character))
        .unwrap_or(window.len())
}
