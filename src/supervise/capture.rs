//! Keeps the head and the tail of a stream, in bounded memory.

use std::collections::VecDeque;

use crate::Output;

pub(crate) struct Capture {
    keep: usize,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    dropped: u64,
}

impl Capture {
    pub fn new(keep: usize) -> Self {
        Self { keep, head: Vec::new(), tail: VecDeque::new(), dropped: 0 }
    }

    pub fn push(&mut self, chunk: &[u8]) {
        let (for_head, for_tail) = chunk.split_at(chunk.len().min(self.keep / 2 - self.head.len()));
        self.head.extend_from_slice(for_head);
        self.tail.extend(for_tail);
        let excess = self.tail.len().saturating_sub(self.keep - self.keep / 2);
        self.tail.drain(..excess);
        self.dropped += excess as u64;
    }

    /// `cut_short` says that the stream was ended in mid-flow, perhaps inside a character.
    pub fn finish(self, total_bytes: u64, cut_short: bool) -> Output {
        let Self { head: mut bytes, mut tail, mut dropped, .. } = self;
        if dropped > 0 {
            let torn = tail.iter().take(3).take_while(|&&byte| is_continuation(byte)).count();
            tail.drain(..torn);
            dropped += (torn + drop_torn_character(&mut bytes)) as u64;
            bytes.extend(format!("\n[... {dropped} bytes left out ...]\n").bytes());
        }
        bytes.extend(tail);
        if cut_short {
            drop_torn_character(&mut bytes);
        }
        Output { bytes, total_bytes, truncated: dropped > 0 || cut_short }
    }
}

fn is_continuation(byte: u8) -> bool {
    byte & 0xC0 == 0x80
}

/// Drops the start of a character at the end of `bytes`, and returns its length.
fn drop_torn_character(bytes: &mut Vec<u8>) -> usize {
    let is_torn = |length: &usize| {
        let error = str::from_utf8(&bytes[bytes.len() - length..]).err();
        error.is_some_and(|error| error.valid_up_to() == 0 && error.error_len().is_none())
    };
    let torn = (1..=bytes.len().min(3)).find(is_torn).unwrap_or(0);
    bytes.truncate(bytes.len() - torn);
    torn
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::text::seeded_cases())]

        #[test]
        fn text_keeps_its_head_and_tail_whole(text in "[aé€😀\n]{0,80}", keep in 0..120usize, step in 1..40usize) {
            let mut capture = Capture::new(keep);
            text.as_bytes().chunks(step).for_each(|chunk| capture.push(chunk));
            let output = capture.finish(text.len() as u64, false);
            let kept = String::from_utf8(output.bytes).unwrap();
            prop_assert_eq!(output.truncated, text.len() > keep);
            if let Some((head, rest)) = kept.split_once("\n[... ") {
                let (dropped, tail) = rest.split_once(" bytes left out ...]\n").unwrap();
                prop_assert!(text.starts_with(head) && text.ends_with(tail));
                prop_assert_eq!(head.len() + dropped.parse::<usize>().unwrap() + tail.len(), text.len());
                prop_assert!((keep.saturating_sub(6)..=keep).contains(&(head.len() + tail.len())));
            } else {
                prop_assert_eq!(kept, text);
            }
        }
    }
}
