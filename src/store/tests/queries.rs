use std::cell::RefCell;

use proptest::prelude::*;
use proptest::test_runner::TestRunner;

use super::*;
use crate::store::chunk::Format;
use crate::text::seeded_cases;

fn hostile_text() -> impl Strategy<Value = String> {
    let syntax = [
        "\"", "'", " ", "*", "^", "-", "+", ":", "(", ")", "{", "}", ",", "%", "_", "\\", "\0",
        "\n", "\r\n", " AND ", " OR ", " NOT ", "NEAR(", "title:", "rank", "the", "İ", "ß", "語",
        "🦀", "\u{301}", "\u{FFFD}", "running", "runing",
    ];
    let piece = prop_oneof![4 => prop::sample::select(syntax.to_vec()).prop_map(String::from), 1 => ".{1,4}"];
    prop::collection::vec(piece, 0..12).prop_map(|pieces| pieces.concat())
}

#[test]
fn any_text_is_a_valid_query() {
    let scratch = Scratch::new();
    let store = RefCell::new(scratch.open());
    note(&mut store.borrow_mut(), "the İ ß 語 🦀 was \"running\" AND rank\0 NEAR(title: 100%)\r\n");
    let checked = TestRunner::new(seeded_cases()).run(
        &(hostile_text(), any::<bool>(), 0..40usize),
        |(query, exact, excerpt_bytes)| {
            let found =
                store.borrow_mut().search(&Search { exact, excerpt_bytes, ..Search::new(&query) });
            for hit in found.unwrap().hits {
                prop_assert!(hit.excerpt.text.trim_matches('…').len() <= excerpt_bytes);
                prop_assert!(!hit.excerpt.marked("<", ">").contains(['\0', '\r']));
            }
            Ok(())
        },
    );
    checked.unwrap();
    for long in [
        "word ".repeat(100_000),
        "語".repeat(100_000),
        (0..9999).map(|n| format!("{n} ")).collect(),
    ] {
        store.borrow_mut().search(&Search::new(&long)).unwrap();
        store.borrow_mut().search(&Search { exact: true, ..Search::new(&long) }).unwrap();
    }
}

#[test]
fn any_stored_text_is_found_by_itself() {
    let scratch = Scratch::new();
    let store = RefCell::new(scratch.open());
    let checked = TestRunner::new(seeded_cases()).run(&hostile_text(), |text| {
        let mut store = store.borrow_mut();
        let label = Label { source: Some("only"), format: Some(Format::Text), ..Label::default() };
        store
            .index_text(format!("begin {text} end").as_bytes(), &label, &Redactor::default())
            .unwrap();
        let found = store.search(&Search { exact: true, ..Search::new(&text) }).unwrap();
        prop_assert_eq!(found.hits.len(), usize::from(!text.is_empty()));
        Ok(())
    });
    checked.unwrap();
}

#[test]
fn terms_keep_phrases_and_drop_stop_words() {
    assert_eq!(query::terms("how is the \"disk  full\" handled?"), ["disk  full", "handled?"]);
    assert_eq!(query::terms("to be"), ["to", "be"]);
    assert_eq!(query::terms("5\" disk Disk"), ["5", "disk"]);
    assert_eq!(query::terms("=>"), ["=>"]);
}

#[test]
fn a_refused_file_leaves_no_hit_count_or_correction() {
    let scratch = Scratch::new();
    let mut store = scratch.open();
    std::fs::write(scratch.project.join("plan.txt"), "acquire contoso").unwrap();
    store
        .index_path(Path::new("."), &Label::default(), &Selection::default(), &Redactor::default())
        .unwrap();
    for query in ["contoso", "contosa", "ontos"] {
        assert_eq!(hits(&mut store, query).len(), 1, "{query}");
        let found =
            store.search(&Search { permits: Some(&|_| false), ..Search::new(query) }).unwrap();
        assert!(
            found.hits.is_empty() && found.corrections.is_empty() && found.withheld == 0,
            "{found:?}"
        );
    }
}
