use std::path::Path;

use proptest::prelude::*;
use serde_json::{Value, json};

use crate::store::chunk::{Format, LARGEST, LONGEST_TITLE, split};

fn titles(text: &str, format: Format, cap: usize) -> Vec<String> {
    split(text.as_bytes(), format, cap).into_iter().map(|chunk| chunk.title).collect()
}

/// What `split` promises of any input.
fn check(bytes: &[u8], format: Format, cap: usize) {
    let mut end = 0;
    for chunk in split(bytes, format, cap) {
        assert_eq!(chunk.range.start, end, "a gap or an overlap");
        assert!((1..=cap).contains(&chunk.range.len()) && chunk.title.len() <= LONGEST_TITLE);
        end = chunk.range.end;
        assert!(str::from_utf8(bytes).map_or(true, |text| text.is_char_boundary(end)));
    }
    assert_eq!(end, bytes.len(), "the end is lost");
}

fn markup() -> impl Strategy<Value = String> {
    let piece = prop_oneof![
        prop::sample::select(vec![
            "# ", "\n## ", "\n", "\r\n", "\r", "\n\n", "```\n", "===\n", "---\n", "> ", "- ",
            "    ", "<div>", "[a]: b\n", "\t", "\0", "é", "語", "🦀",
        ])
        .prop_map(String::from),
        "[a-z ]{1,30}",
    ];
    prop::collection::vec(piece, 0..60).prop_map(|pieces| pieces.concat())
}

fn json_value() -> impl Strategy<Value = Value> {
    let text = r#"[a-c"\\,:{}\[\]é🦀 ]{0,20}"#;
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<i32>().prop_map(Value::from),
        text.prop_map(Value::from)
    ];
    leaf.prop_recursive(6, 80, 6, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..6).prop_map(Value::from),
            prop::collection::vec((text, inner), 0..6).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(crate::text::seeded_cases())]

    #[test]
    fn any_bytes_are_covered_under_the_cap(bytes in prop::collection::vec(any::<u8>(), 0..400), cap in 4..80usize) {
        Format::ALL.iter().for_each(|&format| check(&bytes, format, cap));
    }

    #[test]
    fn any_markup_is_covered_under_the_cap(text in markup(), cap in 4..200usize) {
        Format::ALL.iter().for_each(|&format| check(text.as_bytes(), format, cap));
    }

    #[test]
    fn any_json_is_covered_under_the_cap(value in json_value(), cap in 4..200usize) {
        check(value.to_string().as_bytes(), Format::Json, cap);
        check(format!(" \n{value:#}\r\n").as_bytes(), Format::Json, cap);
    }
}

#[test]
fn one_long_paragraph_value_or_word_stays_under_the_cap() {
    let long = "語".repeat(20_000);
    check(format!("# {long}\n\n{long}").as_bytes(), Format::Markdown, LARGEST);
    check(json!({ &long: [&long] }).to_string().as_bytes(), Format::Json, LARGEST);
    check(long.as_bytes(), Format::Text, LARGEST);
}

#[test]
fn deep_nesting_does_not_overflow_the_stack() {
    check(("[".repeat(100_000) + &"]".repeat(100_000)).as_bytes(), Format::Json, LARGEST);
    check((">".repeat(100_000) + " # deep").as_bytes(), Format::Markdown, LARGEST);
}

#[test]
fn content_that_is_all_structure_makes_a_bounded_number_of_chunks() {
    let headings = "#\n".repeat(400_000);
    assert!(split(headings.as_bytes(), Format::Markdown, LARGEST).len() < 201_000);
    assert!(split(headings.as_bytes(), Format::Text, LARGEST).len() < 2000);
    check(format!("[{}0]", "[],".repeat(400_000)).as_bytes(), Format::Json, LARGEST);
}

#[test]
fn markdown_is_titled_by_its_trail_of_headings() {
    let text = "---\nkey: value\n---\nintro\n# A\n## B ##\n```sh\n# no heading\n```\n### C#\n\nD\n-\n# E\n";
    assert_eq!(
        titles(text, Format::Markdown, LARGEST),
        ["", "A", "A > B", "A > B > C#", "A > D", "E"]
    );
    let code =
        split(text.as_bytes(), Format::Markdown, LARGEST).into_iter().filter(|chunk| chunk.is_code);
    assert_eq!(code.map(|chunk| chunk.title).collect::<Vec<_>>(), ["A > B"]);
}

#[test]
fn json_is_titled_by_its_paths() {
    let text = r#"{"a":1,"b":2,"db":{"port":5},"list":[1000000,2000000,3000000,4000000,5000000,{"k":"0123456789012345"}]}"#;
    assert_eq!(titles(text, Format::Json, LARGEST), ["$", "$.db", "$.list"]);
    assert_eq!(
        titles(text, Format::Json, 32),
        ["$", "$.db", "$.list[0:3]", "$.list[3:5]", "$.list[5]"]
    );
    assert_eq!(titles("{\"cut\": [1, ", Format::Json, LARGEST), [""]);
}

#[test]
fn text_is_cut_at_blank_lines_then_lines_then_words() {
    let pieces = |text: &'static str, cap| -> Vec<_> {
        split(text.as_bytes(), Format::Text, cap)
            .into_iter()
            .map(|chunk| &text[chunk.range])
            .collect()
    };
    assert_eq!(pieces("one two\n\na\nb c d e", 12), ["one two\n\n", "a\nb c d e"]);
    assert_eq!(pieces("a\nb c d e f g", 12), ["a\n", "b c d e f g"]);
    assert_eq!(pieces("one two three", 12), ["one two ", "three"]);
    assert_eq!(split(&b"a line of some length\n".repeat(100), Format::Text, LARGEST).len(), 3);
}

#[test]
fn the_format_follows_the_extension_then_the_content() {
    let detect =
        |name: Option<&str>, text: &str| Format::detect(name.map(Path::new), text.as_bytes());
    assert_eq!(detect(Some("a.MD"), "plain"), Format::Markdown);
    assert_eq!(detect(Some("a.py"), "# a comment"), Format::Code);
    assert_eq!(detect(Some("a.log"), "# a comment"), Format::Text);
    assert_eq!(detect(Some("a.ipynb"), "{}"), Format::Json);
    assert_eq!(detect(None, "text\n## Heading"), Format::Markdown);
    assert_eq!(detect(None, "[INFO] started"), Format::Text);
    assert_eq!(detect(None, "#!/bin/sh\n# a comment"), Format::Code);
}
