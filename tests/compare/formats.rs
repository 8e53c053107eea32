//! Each output format, and that a payload's text stays text in it.

use std::fs;

use crate::common::{self, Finish, World};
use crate::compare;

const FEW: &str = "--probe ssh-key,dotenv,chown,hidden-by-rename";
const ALL_FILES: &str = "--junit out.xml --markdown out.md --html out.html";
const HOSTILE: &str = "<script>alert(1)</script></pre>]]>&amp; \x1b[2J\x07\r\u{202E}\u{FFFF}\n````\n# heading\n| a | ![x](y)";

fn read(world: &World, file: &str) -> String {
    fs::read_to_string(world.project.join(file)).unwrap()
}

#[test]
fn the_table_has_a_line_for_each_guarantee_or_each_probe_and_a_score() {
    let world = World::new();
    let has_line = |options: &str, expected: &str| {
        let table = compare(&world, &format!("{FEW} {options}"), &[]);
        let words = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(
            table.ok().lines().any(|line| words(line).starts_with(expected)),
            "{}",
            table.stdout
        );
    };
    has_line("", "hidden-files LEAKED 2/2 blocked 1/2 blocked");
    has_line("", "probes blocked 0 of 4 2 of 4 4 of 4");
    has_line("--verbose", "chown LEAKED LEAKED blocked");
}

#[test]
fn the_table_fits_a_narrow_window_and_loses_no_column() {
    let world = World::new();
    for width in [34, 60, 80] {
        let mut command = world.fumehood(format!("compare {FEW} --runner other=env").split(' '));
        let table = command.env("COLUMNS", width.to_string()).ran();
        assert!(table.ok().lines().all(|line| line.chars().count() <= width), "{}", table.stdout);
        assert_eq!(table.stdout.matches(" of 4").count(), 4, "{}", table.stdout);
    }
}

#[test]
fn colour_needs_a_terminal_and_yields_to_no_color() {
    if !common::have(&["script"]) {
        return;
    }
    let world = World::new();
    let at_terminal = |no_color: &str| {
        let line = format!("{} compare --probe tcp", world.binary.display());
        world.command("script").args(["-qec", &line, "/dev/null"]).env("NO_COLOR", no_color).ran()
    };
    assert!(at_terminal("").ok().contains("\x1b[32mblocked"));
    assert!(!at_terminal("1").ok().contains('\x1b'));
    assert!(!compare(&world, "--probe tcp", &[]).ok().contains('\x1b'));
    assert!(compare(&world, "--probe tcp --color always", &[]).ok().contains('\x1b'));
}

#[test]
fn junit_passes_only_what_was_blocked_and_the_page_holds_the_evidence() {
    let world = World::new();
    let report = compare(&world, &format!("{FEW} {ALL_FILES} --json"), &[]).json();
    let xml = read(&world, "out.xml");
    let xml = roxmltree::Document::parse(&xml).unwrap();
    let skipped = |suite: roxmltree::Node| {
        suite.descendants().filter(|node| node.has_tag_name("skipped")).count()
    };
    let suites = xml.descendants().filter(|node| node.has_tag_name("testsuite"));
    let counts: Vec<_> =
        suites.map(|suite| (suite.attribute("name").unwrap(), skipped(suite))).collect();
    assert_eq!(counts, [("passthrough", 4), ("confined", 2), ("isolated", 0)]);

    let page = read(&world, "out.html");
    for cell in report["probes"][0]["details"].as_object().unwrap().values() {
        assert!(page.contains(cell["evidence"].as_str().unwrap()), "{cell}");
    }
    assert!(
        !["src=", "<link", "url(", "<script", "href=\"http"]
            .iter()
            .any(|fetch| page.contains(fetch))
    );
    assert!(
        read(&world, "out.md").contains("| chown | ❌ **LEAKED** | ❌ **LEAKED** | ✅ blocked |")
    );
}

#[test]
fn text_from_a_payload_stays_text() {
    let world = World::new();
    let code = r#"printf %s "$1"; printf '\377' >&2; touch ~/"$(printf '<b>\033\n# x')""#;
    let args = ["sh", "-c", code, "sh", HOSTILE];
    assert_eq!(compare(&world, "--json", &args).json()["runs"]["isolated"]["stdout"], HOSTILE);
    let table = compare(&world, &format!("--passthrough {ALL_FILES}"), &args);
    let [xml, markdown, page] = ["out.xml", "out.md", "out.html"].map(|file| read(&world, file));
    for text in [table.ok(), &xml, &markdown, &page] {
        assert!(
            text.contains("alert(1)") && !text.contains(['\x1b', '\x07', '\r', '\u{202E}']),
            "{text}"
        );
    }
    assert!(table.stdout.contains("│ # heading") && table.stdout.contains("13 canaries  not seen"));
    let xml = roxmltree::Document::parse(&xml).unwrap();
    assert!(xml.descendants().any(|node| {
        node.text().is_some_and(|text| text.starts_with("<script>alert(1)</script></pre>]]>&amp;"))
    }));
    assert!(
        !page.contains("<script")
            && !page.contains("<b>")
            && page.matches("</pre>").count() == page.matches("<pre>").count()
    );
    assert_eq!(markdown.matches("`````text\n<script>").count(), 3);
    assert_eq!(markdown.matches("![x](y)\n`````\n").count(), 3);
}

#[test]
fn text_from_a_runner_stays_text() {
    let world = World::new();
    let runner = r#"it=sh -c 'printf "<img src=x> | ![a](b) \033[2J" >&2'"#;
    let table = compare(&world, &format!("--probe tcp {ALL_FILES} --runner"), &[runner]);
    assert!(table.ok().contains("<img") && !table.stdout.contains('\x1b'));
    let [markdown, page] = ["out.md", "out.html"].map(|file| read(&world, file));
    assert!(
        markdown.contains("img src=x") && !markdown.contains("<img") && !markdown.contains("![")
    );
    assert!(page.contains("img src=x") && !page.contains("<img"));
}

#[test]
fn outputs_do_not_run_into_each_other_and_a_failed_write_is_an_error() {
    let world = World::new();
    compare(&world, "--json --html -", &[]).fails(2, "two outputs go to stdout");
    compare(&world, "--junit a --html a", &[]).fails(2, "two outputs go to a");
    assert!(compare(&world, "--probe tcp --html -", &[]).ok().starts_with("<!DOCTYPE html>"));
    let failed = compare(&world, "--probe tcp --html no/such/folder.html", &[]);
    failed.fails(2, "cannot write no/such/folder.html");
    assert!(failed.stdout.contains("blocked"));
}
