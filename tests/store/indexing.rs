//! What is indexed, what is refused, and what is replaced.

use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::json;

use crate::*;

fn indexed(world: &World, arguments: &str) -> Vec<String> {
    each(&list(&world.ask(&format!("index --json {arguments}")).json()["indexed"]), "source")
}

#[test]
fn a_folder_is_indexed_without_what_is_hidden_ignored_or_binary() {
    let world = World::new();
    world.write(".gitignore", "*.log\n!keep.log\nbuild/\n");
    let names =
        "a.md docs/keep.log docs/skip.log docs/deep/b.txt build/c node_modules/d .git/config";
    names.split(' ').for_each(|name| _ = world.write(name, "text"));
    world.write("docs/image", b"\x89PNG\0\0\0");
    for name in [".env", "docs/aws-credentials.json", ".ssh/config", "private/plan.md"] {
        world.write(name, "canary");
    }
    let all = indexed(&world, ". --hide private/");
    assert_eq!(all, [".gitignore", "a.md", "docs/deep/b.txt", "docs/keep.log"]);
    assert!(!world.is_on_disk("canary"));
    assert_eq!(indexed(&world, "docs"), ["docs/deep/b.txt", "docs/keep.log"]);
    assert_eq!(
        indexed(&world, "docs --no-ignore --include *.log --exclude keep*"),
        ["docs/skip.log"]
    );
    assert_eq!(indexed(&world, "node_modules"), ["node_modules/d"]);
    assert!(world.ask("index docs").stderr.contains("skipped docs/aws-credentials.json: hidden"));

    world.ask("index . --unhide .env").ok();
    assert!(world.is_on_disk("canary"));
}

#[cfg(feature = "rules")]
#[test]
fn a_read_rule_of_the_policy_hides_files_too() {
    let world = World::new();
    world.write("docs/open.md", "text");
    world.write("docs/closed.md", "canary");
    world.write("p.toml", "[permissions]\ndeny = [\"Read(docs/closed.md)\"]");
    assert_eq!(indexed(&world, "docs --policy p.toml"), ["docs/open.md"]);
    assert!(!world.is_on_disk("canary"));
}

#[test]
fn a_hidden_file_is_refused_by_any_spelling() {
    let world = World::new();
    world.write(".env", "canary");
    world.write(world.outside.join(".aws/config"), "canary");
    world.write(world.outside.join("vendor/app/.env"), "canary");
    world.write("plain.txt", "canary");
    world.mkdir("sub");
    symlink(".env", world.project.join("notes.txt")).unwrap();
    symlink("plain.txt", world.project.join(".env.local")).unwrap();
    fs::hard_link(world.project.join(".env"), world.project.join("sub/twin")).unwrap();
    let absolute = world.project.join(".env").display().to_string();
    let outside = ["../outside/.aws/config", "../outside/vendor/app/.env"];
    for path in [".env", "./.env", "sub/../.env", "notes.txt", ".env.local", "sub/twin", &absolute]
        .iter()
        .chain(&outside)
    {
        world.ask(&format!("index {path}")).fails(2, "is hidden by the policy");
    }
    for folder in ["sub", "../outside/.aws"] {
        world.ask(&format!("index {folder}")).fails(1, "found nothing to index");
    }
    assert!(!world.is_on_disk("canary"));
}

#[test]
fn a_link_does_not_lead_out_of_the_project() {
    let world = World::new();
    world.write(world.outside.join("file.txt"), "canary");
    world.write("docs/real.txt", "inside");
    for (link, target) in [
        ("docs/file.txt", world.outside.join("file.txt")),
        ("AGENTS.md", world.outside.join("file.txt")),
        ("docs/folder", world.outside.clone()),
        ("docs/loop", world.project.clone()),
        ("docs/dangling", "nowhere".into()),
        ("alias.txt", world.project.join("docs/real.txt")),
    ] {
        symlink(target, world.project.join(link)).unwrap();
    }
    for path in
        ["docs/file.txt", "docs/folder", "docs/folder/file.txt", "docs/folder/../outside/file.txt"]
    {
        world.ask(&format!("index {path}")).fails(2, "leads out of the project");
    }
    assert_eq!(indexed(&world, "."), ["docs/real.txt"]);
    assert_eq!(indexed(&world, "alias.txt"), ["docs/real.txt"]);
    assert!(!world.is_on_disk("canary"));

    world.ask("index ../outside/file.txt").ok();
    assert!(world.is_on_disk("canary"));
}

#[test]
fn a_folder_that_turns_into_a_link_meanwhile_is_not_followed() {
    use rustix::fs::{CWD, RenameFlags, renameat_with};
    let world = World::new();
    for number in 0..20 {
        world.write(format!("docs/real/{number}.txt"), "inside");
        world.write(world.outside.join(format!("{number}.txt")), "canary");
    }
    let (real, link) = (world.project.join("docs/real"), world.project.join("docs/link"));
    symlink(&world.outside, &link).unwrap();
    std::thread::scope(|scope| {
        let indexer = scope.spawn(|| {
            (0..20).for_each(|run| _ = world.ask(&format!("index docs --session s{run}")))
        });
        while !indexer.is_finished() {
            renameat_with(CWD, &real, CWD, &link, RenameFlags::EXCHANGE).unwrap();
            std::thread::sleep(std::time::Duration::from_micros(200));
        }
    });
    assert!(world.is_on_disk("inside") && !world.is_on_disk("canary"));
}

#[test]
fn bad_input_is_named() {
    let world = World::new();
    world.put("", "text");
    world.write("wide.txt", b"\xFF\xFEa\0b\0");
    world.write("binary", b"\0\0\0\0");
    fs::File::create(world.project.join("huge.txt")).unwrap().set_len(65 << 20).unwrap();
    world.command("mkfifo").arg("pipe").ran().ok();
    for (arguments, message) in [
        ("wide.txt", "wide.txt is UTF-16"),
        ("binary", "binary is a binary file"),
        ("huge.txt", "over the limit of 64.0 MiB"),
        ("pipe", "pipe is not a regular file"),
        ("-", "the input is empty"),
        ("../home/.local/share/fumehood", "own data folder"),
        (". --format yaml", "unknown format `yaml`"),
        (". --include {a", "bad pattern"),
        (". --exclude *.log,*.key", "--exclude takes one pattern"),
        (". --session s --event e", "--event reads stdin"),
        (". --session=", "a session name needs 1 to 128 bytes"),
        (". -C nowhere", "cannot use nowhere as the project"),
    ] {
        world.ask(&format!("index {arguments}")).fails(2, message);
    }
    assert_eq!(world.stock()["total"]["documents"], 1);
    world.cli("history").env_remove("HOME").ran().fails(2, "set FUMEHOOD_DATA_DIR");
}

#[test]
fn files_as_people_save_them_give_the_same_passages() {
    let markdown = "# Setup\n\ntext\n\n## Größe\n\nthe needle\nis here\n";
    let json = "{\n\"a\": 1,\n\"db\": {\"host\": \"needle\"}\n}\n";
    for (name, text, title) in
        [("my notés.md", markdown, "Setup > Größe"), ("a b.json", json, "$.db")]
    {
        let saved = [
            text.into(),
            format!("\u{FEFF}{text}"),
            text.replace('\n', "\r\n"),
            text.trim().into(),
        ];
        let found = saved.map(|text| {
            let world = World::new();
            world.write(name, text);
            world.fumehood(["index", name]).ran().ok();
            let hit = world.hits("needle").remove(0);
            assert_eq!((&hit["source"], &hit["title"]), (&json!(name), &json!(title)));
            json!([hit["excerpt"], hit["line"], hit["highlights"]])
        });
        assert!(found.iter().all(|hit| *hit == found[0]), "{found:?}");
    }
}

#[test]
fn bytes_that_are_not_utf8_survive_and_are_flagged() {
    let world = World::new();
    world.put("", b"# Menu\ncaf\xE9 needle");
    let hit = world.hits("needle").remove(0);
    assert_eq!((&hit["lossy"], &hit["title"]), (&json!(true), &json!("Menu")));
    let shown = world.ask(&format!("show --json {}", hit["id"].as_str().unwrap())).json();
    assert_eq!(shown["text_base64"], "IyBNZW51CmNhZukgbmVlZGxl");
}

#[test]
fn a_source_replaces_only_its_own_sessions_text() {
    let world = World::new();
    world.put("--session a --source log", "first needle");
    world.put("--session b --source log", "second needle");
    world.put("--session a --source log", "third needle");
    assert_eq!(sorted(each(&world.hits("needle"), "excerpt")), ["second needle", "third needle"]);
    world.put("", "one note");
    world.put("", "another note");
    assert_eq!(world.hits("note").len(), 2);
}

#[test]
fn indexing_a_folder_again_brings_it_up_to_date() {
    let world = World::new();
    for name in ["changed", "deleted", "same"] {
        world.write(format!("docs/{name}"), "before");
    }
    world.ask("index docs --session s").ok();
    world.ask("index docs --session other").ok();
    world.write("docs/changed", "after");
    world.write("docs/new", "after");
    fs::remove_file(world.project.join("docs/deleted")).unwrap();
    let report = world.ask("index docs --session s --json").json();
    assert_eq!(each(&list(&report["indexed"]), "change"), ["replaced", "added", "unchanged"]);
    assert_eq!(report["removed"], 1);
    assert_eq!(world.sources("--include-deleted --session s before"), ["docs/same"]);
    assert_eq!(world.hits("--include-deleted --session other before").len(), 3);
}

#[test]
fn instruction_files_are_project_memory_and_stay_current() {
    let world = World::new();
    world.write("AGENTS.md", "indent with tabs");
    world.write("CLAUDE.md", "canary");
    world.put("--session s --hide CLAUDE.md", "anything");
    assert!(world.ask("search tabs").ok().contains("AGENTS.md:1  (project memory)"));
    assert!(!world.is_on_disk("canary"));

    world.write("AGENTS.md", "indent with four spaces");
    world.sh("--session s", "true").ok();
    assert_eq!(each(&world.hits("indent"), "excerpt"), ["indent with four spaces"]);
    world.ask("index . --session s").ok();
    let hits = world.hits("indent");
    assert_eq!(
        (hits.len(), &hits[0]["kind"], &hits[0]["session"]),
        (1, &json!("memory"), &Value::Null)
    );
}

#[test]
fn tokens_and_named_credentials_are_redacted_in_text_and_labels() {
    let world = World::new();
    let token = format!("ghp_{}", "x1".repeat(18));
    world.write(format!("d/{token}.md"), format!("# {token}\nneedle {token} opensesame"));
    world.write("p.toml", "cred = ['WORD', 'NOT_SET']");
    world.cli("index d --policy p.toml").env("WORD", "opensesame").ran().ok();
    world.put(&format!("--source {token}"), format!("{{\"{token}\": [1]}}"));
    world.ask(&format!("index d --session {token}")).fails(2, "looks like a token");
    world.ask("index d --cred NOT_SET").fails(2, "not set");
    assert!(
        world.ask("search needle").ok().contains("needle [redacted:github-token] [redacted:WORD]")
    );
    assert!(!world.is_on_disk("x1x1x1") && !world.is_on_disk("sesame"));
}

#[test]
fn the_quota_refuses_more_and_keeps_what_is_there() {
    let world = World::new();
    world.write("p.toml", "store-quota = '400K'");
    let put = |seed| {
        world
            .cli(&format!("index - --policy p.toml --session s{seed}"))
            .ran_with_input(filler(seed, 60))
    };
    let fitted = (0..20).take_while(|&seed| put(seed).code == 0).count() as u64;
    assert!((1..20).contains(&fitted), "{fitted}");
    put(fitted).fails(2, "over its quota of 400.0 KiB");
    assert_eq!(world.stock()["total"]["passages"], fitted * 60);
    assert!(fs::metadata(world.database()).unwrap().len() <= 420 << 10);

    world.ask("purge older-than 1ms --confirm --policy p.toml").ok();
    put(fitted).ok();
}

#[test]
fn the_files_are_owner_only_whatever_the_umask() {
    for world in World::each_user() {
        let script = "umask 0; echo text | \"$0\" index -";
        world.command("sh").args(["-c", script]).arg(&world.binary).ran().ok();
        let _holder = world.hold_open();
        let paths = [paths_under(&world.data()), vec![world.data()]].concat();
        assert!(paths.len() >= 6, "{paths:?}");
        for path in paths {
            assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o077, 0, "{path:?}");
        }
    }
}

#[test]
fn a_project_has_one_store_by_any_spelling_and_shares_it_with_none() {
    let world = World::new();
    symlink(&world.project, world.home.join("link")).unwrap();
    world.put("", "needle");
    assert_eq!(world.hits("-C ../home/link needle").len(), 1);
    assert_eq!(world.hits("-C ../outside needle").len(), 0);
    for variable in ["FUMEHOOD_DATA_DIR", "XDG_DATA_HOME"] {
        world.cli("search needle").env(variable, &world.tmp).ran().fails(1, "no store yet");
    }
}
