//! Recorded runs: `run --session`, `history` and `show`.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use serde_json::json;

use crate::*;

fn history(world: &World, options: &str) -> Vec<Value> {
    list(&world.ask(&format!("history --json {options}")).json()["runs"])
}

fn newest(world: &World) -> Value {
    world.ask(&format!("show --json {}", each(&history(world, ""), "id")[0])).json()
}

#[test]
fn a_run_without_a_session_stores_nothing() {
    let world = World::new();
    world.sh("", "echo text").ok();
    assert!(!world.data().exists());
}

#[test]
fn show_gives_back_the_result_that_the_run_gave() {
    let world = World::new();
    let code = "echo out; echo err >&2; exit 3";
    let result = world.sh("--session s --json", code).json();
    let shown = newest(&world);
    for (field, value) in result.as_object().unwrap() {
        assert_eq!(&shown[field], value, "{field}");
    }
    assert_eq!(
        (&shown["payload"], &shown["session"]),
        (&json!({"language": "shell", "code": code}), &json!("s"))
    );
    let text = world.ask(&format!("show {}", &result["id"].as_str().unwrap()[..6]));
    for expected in ["exited 3", "enforced", "stdout:\n  out", "stderr:\n  err"] {
        assert!(text.ok().contains(expected), "{expected}: {text:?}");
    }
}

#[test]
fn history_tells_which_runs_were_given_a_credential_and_never_its_value() {
    let world = World::new();
    let run = |options: &str, code: &str| {
        world
            .snippet(options, "shell", code)
            .env("ONE", "first-secret")
            .env("TWO", "second-secret")
            .ran()
    };
    run("--session a --cred ONE", "echo $ONE; echo $ONE | base64 # first-secret").ok();
    run("--session b --cred ONE --cred TWO", "echo $TWO >&2").ok();
    run("--session c --timeout 50ms", "sleep 60");
    for (options, sessions) in [
        ("", &["c", "b", "a"][..]),
        ("--cred ONE", &["b", "a"]),
        ("--cred TWO", &["b"]),
        ("--cred ON", &[]),
        ("--cred ONE --session a", &["a"]),
        ("--status timeout", &["c"]),
        ("--since 1h -n 2", &["c", "b"]),
        ("--since 1ms", &[]),
    ] {
        assert_eq!(each(&history(&world, options), "session"), sessions, "{options}");
    }
    assert!(world.ask("history --cred TWO").ok().contains("ONE, TWO"));
    assert!(
        world.is_on_disk("[redacted:ONE]")
            && !world.is_on_disk("-secret")
            && !world.is_on_disk("Zmlyc3Qtc2Vj")
    );
}

#[test]
fn history_finds_a_variable_that_was_given_under_another_name() {
    let world = World::new();
    for options in ["a --cred github", "b --broker github", "c --cred OTHER=env:GH_TOKEN", "d"] {
        let mut run = world.snippet(&format!("--session {options}"), "shell", "true");
        run.env("GH_TOKEN", "an-invented-token").ran().ok();
    }
    assert_eq!(each(&history(&world, "--cred GH_TOKEN"), "session"), ["c", "b", "a"]);
    assert_eq!(each(&history(&world, "--cred github"), "session"), ["b", "a"]);
}

#[test]
fn a_token_that_a_run_prints_is_not_stored() {
    let world = World::new();
    let ran = world.sh("--session s", "printf ghp_; printf 'x1%.0s' $(seq 18)");
    assert!(ran.ok().contains("x1x1x1") && !world.is_on_disk("x1x1x1"));
    assert_eq!(newest(&world)["stdout"], "[redacted:github-token]");
}

#[test]
fn arguments_and_output_that_are_not_utf8_survive_and_are_flagged() {
    let world = World::new();
    world.cli("run --session s echo -n").arg(OsStr::from_bytes(b"\xFF")).ran().ok();
    let shown = newest(&world);
    assert_eq!((&shown["stdout"], &shown["stdout_base64"]), (&json!("\u{FFFD}"), &json!("/w==")));
    assert_eq!(shown["payload"]["argv_base64"][2], "/w==");
}

#[test]
fn a_run_whose_output_is_over_the_quota_is_still_in_the_history() {
    let world = World::new();
    world.write("p.toml", "store-quota = '200K'");
    let ran = world.sh("--session s --policy p.toml", "seq 40000");
    assert!(
        ran.ok().ends_with("\n40000\n") && ran.stderr.contains("recorded without its output"),
        "{}",
        ran.stderr
    );
    let shown = newest(&world);
    assert_eq!((&shown["stdout"], &shown["truncated"]), (&json!(""), &json!(true)));
}

#[test]
fn no_run_sees_the_store_even_under_a_grant_that_covers_it() {
    for world in World::each_user() {
        world.put("", "canary");
        world.write(world.home.join(".local/share/neighbour"), "granted");
        let (database, share) = (world.database(), world.home.join(".local/share"));
        let code =
            format!("cat {}/neighbour; grep -ac canary {}", share.display(), database.display());
        let attempt = |mode: &str, grant: &str, path: &Path| {
            world.sh(&format!("--mode {mode} {grant} {}", path.display()), &code)
        };
        assert!(
            attempt("passthrough", "-r", &share).ok().starts_with("granted"),
            "the control reads it"
        );
        for (mode, grant) in [("isolated", "-r"), ("isolated", "-w"), ("confined", "-r")] {
            let ran = attempt(mode, grant, &share);
            assert!(ran.code != 0 && ran.stdout == "granted", "{mode} {grant}: {ran:?}");
        }
        // A grant of the store itself may be refused outright, or leave it hidden.
        for mode in ["isolated", "confined"] {
            for (grant, path) in [
                ("-w", &share),
                ("-r", &world.data()),
                ("-r", &database),
                ("--unhide * -r", &share),
            ] {
                let ran = attempt(mode, grant, path);
                assert!(
                    ran.code != 0 && !ran.stdout.contains(char::is_numeric),
                    "{mode} {grant} {path:?}: {ran:?}"
                );
            }
        }
    }
}

#[test]
fn no_run_sees_or_changes_a_store_inside_its_project() {
    let world = World::new();
    let data = world.project.join("target/data");
    let run = |options: &str, code: &str| {
        world.snippet(options, "shell", code).env("FUMEHOOD_DATA_DIR", &data).ran()
    };
    run("--session s", "echo canary").ok();
    let read = "grep -rac canary target";
    run("--mode passthrough", read).ok();
    for options in
        ["--mode isolated", "--mode isolated -w .", "--mode isolated --overlay", "--mode confined"]
    {
        let ran = run(options, read);
        assert!(![0, 125].contains(&ran.code), "{options}: {ran:?}");
    }
    run("--mode isolated -w .", "rm -rf target/data; mv target moved");
    world.cli("search canary").env("FUMEHOOD_DATA_DIR", &data).ran().ok();
}

#[test]
fn no_run_sees_a_store_that_is_made_while_it_runs_or_takes_its_place() {
    for mode in ["isolated", "confined", "passthrough"] {
        let world = World::new();
        let share = world.mkdir(world.home.join(".local/share")).display().to_string();
        let code = format!("echo ready; read go; grep -raq canary {share}");
        let mut run = world.snippet(&format!("--mode {mode} -r {share}"), "shell", &code);
        let mut run =
            run.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        std::io::Read::read_exact(run.stdout.as_mut().unwrap(), &mut [0; 6]).unwrap();
        world.put("", "canary");
        drop(run.stdin.take());
        assert_eq!(run.wait().unwrap().success(), mode == "passthrough", "{mode}");
    }
    let world = World::new();
    let share = world.mkdir(world.home.join(".local/share")).display().to_string();
    world.sh(
        &format!("--mode isolated -w {share}"),
        &format!("ln -s /var/tmp {share}/fumehood; touch {share}/ran"),
    );
    assert!(Path::new(&share).join("ran").exists() && !world.data().is_symlink());
}
