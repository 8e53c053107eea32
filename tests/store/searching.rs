//! What a query finds, in what order, and how it is shown.

use serde_json::json;

use crate::*;

fn world_with(documents: &[(&str, &str)]) -> World {
    let world = World::new();
    for (source, text) in documents {
        world.put(&format!("--session s --source {source}"), *text);
    }
    world
}

fn highlighted(hit: &Value) -> Vec<String> {
    let offset = |value: &Value| value.as_u64().unwrap() as usize;
    let excerpt = hit["excerpt"].as_str().unwrap();
    list(&hit["highlights"])
        .iter()
        .map(|at| excerpt[offset(&at[0])..offset(&at[1])].into())
        .collect()
}

#[test]
fn stems_substrings_and_typos_are_found_and_highlighted() {
    let world = world_with(&[
        ("a", "Él said: the workers were Connecting to the café"),
        ("b", "call useEffectOnce() when a => b, see 日本語の設定"),
        ("c", "the \x1b[1;32mKubernetes\x1b[0m configuration"),
    ]);
    for (query, source, matched, marked) in [
        ("connections", "a", "all-words", "Connecting"),
        ("cafe", "a", "all-words", "café"),
        ("effecton", "b", "substring", "EffectOn"),
        ("=>", "b", "substring", "=>"),
        ("設定", "b", "substring", "設定"),
        ("kuberentes", "c", "all-words", "Kubernetes"),
        ("vonfiguraton", "c", "all-words", "configuration"),
    ] {
        let hits = world.hits(query);
        assert_eq!(
            (each(&hits, "source"), each(&hits, "matched")),
            (vec![source.into()], vec![matched.into()]),
            "{query}"
        );
        assert_eq!(highlighted(&hits[0]), [marked], "{query}");
    }
    assert!(world.ask("search --color always cafe").ok().contains("\x1b[1;31mcafé\x1b[0m"));
}

#[test]
fn a_typo_is_corrected_even_when_another_word_has_hits() {
    let world = world_with(&[("both", "deploy the kubernetes cluster"), ("one", "deploy deploy")]);
    let found = world.ask("search --json deploy kuberntes").json();
    assert_eq!(found["corrections"], json!({"kuberntes": "kubernetes"}));
    assert_eq!(each(&list(&found["hits"]), "source"), ["both", "one"]);
    assert!(world.ask("search kuberntes").stderr.contains("searching for `kubernetes`"));
}

#[test]
fn ids_exact_queries_and_words_of_other_sessions_are_not_corrected() {
    let world = world_with(&[("a", "build1234 parser job_one")]);
    world.put("--session other", "parsec");
    for query in ["build1235", "job_two", "--exact parsed", "--session s parsec"] {
        world.ask(&format!("search {query}")).fails(1, "nothing matches");
    }
}

#[test]
fn all_words_beat_some_and_titles_and_phrases_rank_first() {
    let world = world_with(&[
        ("phrase", "one two the disk full three"),
        ("apart", "one disk two the three full"),
        ("some", "disk disk disk"),
        ("title", "# Quota\none two three"),
        ("body", "# Other\none quota three"),
    ]);
    world.put("", filler(1, 20));
    assert_eq!(world.sources("disk full"), ["phrase", "apart", "some"]);
    assert_eq!(world.sources("\"disk full\""), ["phrase"]);
    assert_eq!(world.sources("what is the quota"), ["title", "body"]);
}

#[test]
fn equal_titles_do_not_collapse_and_the_limit_is_the_users() {
    let world = world_with(&[("log", &"# Error\ntimeout\n".repeat(30))]);
    assert_eq!(world.hits("timeout").len(), 10);
    assert_eq!(world.hits("-n 100 timeout").len(), 30);
}

#[test]
fn one_search_covers_every_kind_and_filters_apply_before_the_limit() {
    let world = world_with(&[("noise", &"# needle\nneedle\n".repeat(200))]);
    world.put("--session t --source api", "a needle among other words");
    world.put("--session t --source api-old", "a needle among other words");
    world.put("--session t --source api/v2", "a needle among other words");
    world.put("--session t --event decision", "a needle among other words");
    world.put("--source note", "a needle among other words");
    world.sh("--session t", "echo a nee''dle among other words").ok();
    let all = ["api", "api-old", "api/v2", "event:decision", "run:shell"];
    for query in ["needle", "eedl"] {
        assert_eq!(sorted(world.sources(&format!("--session t {query}"))), all);
    }
    for source in ["api", "./api/"] {
        let found = world.sources(&format!("--source {source} needle"));
        assert!(found.contains(&"api/v2".into()) && !found.contains(&"api-old".into()));
    }
    assert_eq!(sorted(world.sources("--source api needle")), ["api", "api/v2"]);
    for (kind, source) in [("event", "event:decision"), ("memory", "note"), ("run", "run:shell")] {
        assert_eq!(world.sources(&format!("--kind {kind} needle")), [source]);
    }
    let run = &each(&world.hits("--kind run needle"), "id")[0];
    assert_eq!(each(&world.hits(&format!("--run {} needle", &run[..8])), "part"), ["stdout"]);
    world.ask("search --kind memroy needle").fails(2, "did you mean `memory`?");
}

#[test]
fn the_excerpt_is_where_the_words_are_and_names_its_line() {
    let padding = "some other text that fills a line of the log\n".repeat(15);
    let world = world_with(&[("log", &format!("alpha\n{padding}alpha meets omega\n{padding}"))]);
    let hit = &world.hits("alpha omega")[0];
    assert_eq!(highlighted(hit), ["alpha", "omega"]);
    let lines_before =
        hit["excerpt"].as_str().unwrap().lines().position(|line| line.contains("meets"));
    assert_eq!(hit["line"].as_u64().unwrap() + lines_before.unwrap() as u64, 17);
}

#[test]
fn search_syntax_is_only_text() {
    let world = world_with(&[("a", "run --no-verify AND NOT (title:x*) 100% it's")]);
    for query in [
        "--no-verify",
        "AND",
        "NOT (",
        "title:x*",
        "100%",
        "it's",
        "\"run",
        "run'; DROP TABLE entries; --",
    ] {
        world.fumehood(["search", "--", query]).ran().ok();
    }
    for query in ["", " ", "\"", "_", "NEAR(q z)"] {
        world.fumehood(["search", "--", query]).ran().fails(1, "nothing matches");
    }
}

#[test]
fn a_changed_file_is_flagged_and_a_deleted_or_hidden_one_is_left_out() {
    let world = World::new();
    for name in ["kept", "changed", "deleted", "hidden"] {
        world.write(format!("{name}.txt"), "needle");
    }
    world.ask("index . --session s").ok();
    let hidden = each(&world.hits("--source hidden.txt needle"), "id").remove(0);
    world.write("changed.txt", "something else");
    fs::remove_file(world.project.join("deleted.txt")).unwrap();
    world.write("p.toml", "hide = 'hidden.txt'");

    let found = world.ask("search --json --policy p.toml needle").json();
    let hits = list(&found["hits"]);
    assert_eq!(sorted(each(&hits, "file")), ["changed", "unchanged"]);
    assert_eq!((each(&hits, "session"), &found["withheld"]), (vec!["s".into(); 2], &json!(1)));
    assert_eq!(world.hits("--include-deleted needle").len(), 4);
    world.ask(&format!("show --policy p.toml {hidden}")).fails(2, "the policy now hides");
}

#[test]
fn stored_control_characters_cannot_drive_the_terminal() {
    const CONTROLS: &str = "\x1b]0;x\x07\x1b[2J\r\u{9b}31m\x7f\u{202e}";
    let world = World::new();
    world.write(
        format!("d/needle{CONTROLS}\nname.md"),
        format!("# needle{CONTROLS}\nneedle{CONTROLS}"),
    );
    world.write(format!("d/binary{CONTROLS}"), "\0\0\0");
    let mut outputs = vec![world.ask("index d --session s")];
    world.fumehood(["run", "--session", "s", "echo", &format!("needle{CONTROLS}")]).ran().ok();
    let shows = each(&world.hits("needle"), "id").into_iter().map(|id| format!("show {id}"));
    for command in ["search needle", "history", "index d --session s"]
        .map(String::from)
        .into_iter()
        .chain(shows)
    {
        outputs.extend([world.ask(&command), world.ask(&format!("{command} --json"))]);
    }
    for ran in outputs {
        let text = format!("{}{}", ran.ok(), ran.stderr);
        assert!(text.contains("\\u"), "the controls are there, escaped: {text}");
        assert!(
            !text.contains(|c: char| (c.is_control() && c != '\n') || c == '\u{202e}'),
            "{text:?}"
        );
    }
}

#[test]
fn reading_makes_no_store() {
    let world = World::new();
    world.write("AGENTS.md", "rules");
    world.ask("search rules").fails(1, "no store yet");
    world.ask("show 12ab").fails(2, "has the ID `12ab`");
    world.ask("purge session s --confirm").fails(2, "unknown session s");
    world.ask("index missing.txt").fails(2, "cannot read missing.txt");
    for command in
        ["history", "inventory", "purge project --confirm", "purge older-than 1d --confirm"]
    {
        world.ask(command).ok();
    }
    assert_eq!(paths_under(&world.home), Vec::<PathBuf>::new());
}
