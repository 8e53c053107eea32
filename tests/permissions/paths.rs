//! `Read(...)` rules. The decisions are model-labelled.

use std::os::unix::fs::symlink;

use serde_json::json;

use crate::common::World;
use crate::{assert_all, check, decision, world_with};

#[test]
fn every_form_of_pattern_starts_where_claude_starts_it() {
    #[rustfmt::skip]
    let cases: [(&str, &[&str], &[&str]); 11] = [
        ("Read(a.txt)", &["a.txt", "./a.txt", "sub/a.txt", "gone/../a.txt"], &["aa.txt"]),
        ("Read(./a.txt)", &["a.txt", "sub/../a.txt"], &["sub/a.txt"]),
        ("Read(/a.txt)", &["a.txt", "/a.txt"], &["sub/a.txt"]),
        ("Read(//srv/data/**)", &["/srv/data/a/b"], &["/srv/database"]),
        ("Read(~/notes)", &["~/notes", "../home/notes/a"], &["notes"]),
        ("Read(../outside/*.txt)", &["../outside/a.txt"], &["outside/a.txt", "../outside/b/a.txt"]),
        ("Read(sub)", &["sub", "sub/a/b", "c/sub/a"], &["subway"]),
        ("Read(sub/)", &["sub/a"], &["c/sub"]),
        ("Read(sub/*.csv)", &["sub/a.csv"], &["sub/b/a.csv", "a.csv"]),
        ("Read(**/*.{csv,tsv})", &["a.csv", "b/é ü.tsv"], &["a.txt", ".env"]),
        ("Read", &["a", "/b/c"], &[]),
    ];
    for (rule, matching, others) in cases {
        let world = world_with(json!({"deny": [rule]}));
        world.mkdir("sub");
        assert_all(&world, &["--file"], "deny", matching);
        assert_all(&world, &["--file"], "allow", others);
    }
}

#[test]
fn links_lead_to_the_rule_from_both_ends() {
    let world = world_with(json!({"deny": ["Read(vault/**)", "Read(current)"]}));
    world.write("vault/deep/key", "x");
    world.write("v2.txt", "x");
    for (target, link) in
        [("vault/deep", "door"), ("vault/gone", "dangling"), ("v2.txt", "current")]
    {
        symlink(target, world.project.join(link)).unwrap();
    }
    symlink("loop", world.project.join("loop")).unwrap();
    let denied = ["door/key", "door/new", "door/../other", "dangling", "current", "v2.txt"];
    assert_all(&world, &["--file"], "deny", &denied);
    assert_all(&world, &["--file"], "allow", &["loop"]);
}

#[test]
fn deny_beats_ask_and_ask_beats_allow() {
    let world =
        world_with(json!({"allow": ["Read"], "ask": ["Read(*.csv)"], "deny": ["Read(a.*)"]}));
    for (path, expected) in [("a.csv", "deny"), ("b.csv", "ask"), ("b.txt", "allow")] {
        assert_all(&world, &["--deny-only", "--file"], expected, &[path]);
    }
}

#[test]
fn wildcards_in_the_projects_own_name_are_plain_text() {
    let world = World::new();
    let rules = json!({"permissions": {"deny": ["Read(./data/*.csv)"]}});
    world.write("my [old] {é}*\\/.claude/settings.json", rules.to_string());
    assert_eq!(
        decision(&check(&world, &["-C", "my [old] {é}*\\", "--file", "data/a.csv"])),
        "deny"
    );
}
