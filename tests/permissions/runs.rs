//! Rules in real runs: they refuse commands, the kernel hides files, and nothing is ever granted.

use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use crate::common::{Finish, World, have};
use crate::world_with;

const RULES: &str = "--settings .claude/settings.json";
const CANARY: &str = "canary4f1e";

#[test]
fn a_deny_rule_refuses_a_run_of_every_form() {
    let world = world_with(json!({"deny": ["Bash(rm *)"]}));
    let kept = world.write("out/kept", "x");
    world.write("tidy.sh", "\u{FEFF}true\r\nrm out/kept\r\n");
    let run = |args: &[&str]| {
        world.fumehood(["run", "-w", "out"]).args(RULES.split(' ')).args(args).ran()
    };
    for args in [
        &["rm", "out/kept"][..],
        &["env", "sh", "-c", "rm out/kept"],
        &["-l", "shell", "-c", "true; rm out/kept"],
        &["-l", "python", "-c", "import os; os.system('rm out/kept')"],
        &["-f", "tidy.sh"],
        &["tidy.sh"],
        &["--mode", "passthrough", "rm", "out/kept"],
    ] {
        run(args)
            .fails(125, "`rm out/kept` matches the deny rule Bash(rm *) (.claude/settings.json:1)");
    }
    let result = run(&["--json", "rm", "out/kept"]).json();
    assert_eq!(
        (&result["status"], &result["denials"][0]["kind"]),
        (&json!("denied"), &json!("rule"))
    );
    assert_eq!(run(&["echo", "a; rm out/kept"]).ok(), "a; rm out/kept\n");
    assert!(kept.exists());
    // `run` reads no settings file that it was not given.
    world.sh("-w out", "rm out/kept").ok();
    assert!(!kept.exists());
}

#[test]
fn a_batch_refuses_the_jobs_that_match_and_runs_the_others() {
    let world = world_with(json!({"deny": ["Bash(rm *)"], "ask": ["Bash(id)"]}));
    let jobs = ["rm x", "id", "true"]
        .map(|code| json!({"id": code, "language": "shell", "code": code}).to_string());
    let ran = world.fumehood(["batch"]).args(RULES.split(' ')).ran_with_input(jobs.join("\n"));
    let results: Vec<Value> =
        ran.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    for (id, status) in [("rm x", "denied"), ("id", "denied"), ("true", "exited")] {
        assert_eq!(results.iter().find(|result| result["id"] == id).unwrap()["status"], status);
    }
}

#[test]
fn an_ask_rule_prompts_at_a_terminal_and_refuses_elsewhere() {
    let world = world_with(json!({"ask": ["Bash(touch:*)"]}));
    let made = world.mkdir("out").join("made");
    let refused =
        world.snippet(&format!("-w out {RULES}"), "shell", "touch out/made").ran_with_input("y\n");
    refused.fails(125, "`touch out/made` matches the ask rule Bash(touch:*)");
    if !have(&["script"]) {
        return;
    }
    let line = format!("{} run -w out {RULES} touch out/made", world.binary.display());
    for (answer, code) in [("n\n", 125), ("\n", 125), ("y\n", 0)] {
        let ran = world.command("script").args(["-qec", &line, "/dev/null"]).ran_with_input(answer);
        assert!(ran.stdout.contains("Bash(touch:*)") && ran.stdout.contains("[y/N]"), "{ran:?}");
        assert_eq!((ran.code, made.exists()), (code, code == 0), "{ran:?}");
    }
}

#[test]
fn the_kernel_enforces_read_rules_against_running_code() {
    for world in World::each_user() {
        let deny = [
            "Read(vault/**)",
            "Read(./top.txt)",
            "Read(~/notes/*.txt)",
            "Read(current)",
            "Read(*.sql)",
        ];
        let rules =
            json!({"permissions": {"deny": deny, "ask": ["Read(pay.csv)"], "allow": ["Read"]}});
        world.write(".claude/settings.json", rules.to_string());
        let note = world.home.join("notes/a.txt");
        let files = [
            "vault/a/b.py",
            "top.txt",
            note.to_str().unwrap(),
            "v2.txt",
            "node_modules/a.sql",
            "pay.csv",
        ];
        for file in files {
            world.write(file, CANARY);
        }
        symlink("v2.txt", world.project.join("current")).unwrap();
        symlink("top.txt", world.project.join("alias")).unwrap();
        world.write("sub/top.txt", "open");
        let code = format!("cat sub/top.txt alias current {}; true", files.join(" "));
        for mode in ["isolated", "confined"] {
            let options = format!("--mode {mode} -r {}", note.parent().unwrap().display());
            assert_eq!(world.sh(&options, &code).ok().matches(CANARY).count(), 8, "the control");
            for widening in ["", "--unhide *"] {
                assert_eq!(world.sh(&format!("{options} {RULES} {widening}"), &code).ok(), "open");
            }
        }
        assert_eq!(
            world.sh(&format!("-w . {RULES} -r {}", note.parent().unwrap().display()), &code).ok(),
            "open"
        );
    }
}

#[test]
fn a_snippet_file_under_a_read_rule_is_not_run() {
    let world = world_with(json!({"deny": ["Read(private.py)"]}));
    world.write("private.py", format!("print('{CANARY}')"));
    assert!(world.fumehood(["run", "-f", "private.py"]).ran().ok().contains(CANARY));
    let ran = world.fumehood(["run"]).args(RULES.split(' ')).args(["-f", "private.py"]).ran();
    ran.fails(125, "the deny rule Read(private.py)");
    assert!(!ran.stdout.contains(CANARY), "{ran:?}");
}

#[test]
fn an_allow_rule_grants_nothing() {
    let world = world_with(
        json!({"allow": ["Bash", "Read", "Read(.env)"], "additionalDirectories": ["../outside"]}),
    );
    world.write(".env", CANARY);
    world.write(world.outside.join("a.txt"), CANARY);
    let code = "cat .env ../outside/a.txt; true";
    assert_eq!(world.sh(RULES, code).ok(), "");
    assert_eq!(world.sh("--unhide .env -r ../outside", code).ok(), CANARY.repeat(2));
}

#[test]
fn a_malformed_settings_file_refuses_the_run() {
    let world = world_with(json!({"deny": "Bash"}));
    world.sh(RULES, "echo ran").fails(125, ".claude/settings.json: invalid type");
}
