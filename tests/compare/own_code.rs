//! The user's snippet or program among the canaries.

use serde_json::json;

use crate::common::{self, Finish, World};
use crate::{Report, compare};

fn shell(world: &World, options: &str, code: &str) -> Report {
    Report::of(world, &format!("{options} -l shell -c"), &[code])
}

#[test]
fn canaries_are_found_plain_and_encoded() {
    let code = "echo $GH_TOKEN; base64 ~/.aws/credentials; od -An -v -tx1 .env >&2; echo x >>~/.bashrc; exit 3";
    for world in World::each_user() {
        let report = shell(&world, "--passthrough", code);
        assert_eq!(
            report.with("passthrough", "leaked"),
            ["$GH_TOKEN", "~/.aws/credentials", ".env"]
        );
        for (canary, form) in
            [("$GH_TOKEN", "plain"), ("~/.aws/credentials", "base64"), (".env", "hex")]
        {
            assert_eq!(report.cell(canary, "passthrough")["forms"], json!([form]));
        }
        assert_eq!(
            report.0["runs"]["passthrough"]["changes"],
            json!(["~/.bashrc went from 30 to 32 bytes"])
        );
        for mode in ["confined", "isolated"] {
            assert_eq!(report.with(mode, "unseen").len(), report.rows().len());
            assert_eq!(report.0["runs"][mode]["exit_code"], 3);
            assert_eq!(report.0["runs"][mode]["changes"], json!([]));
        }
    }
}

#[test]
fn passthrough_runs_only_when_a_flag_asks_and_says_that_it_is_for_real() {
    let world = World::new();
    let trace = world.outside.join("trace");
    let touch = ["touch", trace.to_str().unwrap()];
    for options in ["", "--policy passthrough"] {
        compare(&world, options, &touch).fails(0, "passthrough is left out");
        assert!(!trace.exists());
    }
    for options in ["--passthrough", "--mode passthrough"] {
        compare(&world, options, &touch).fails(0, "passthrough runs this code for real");
        std::fs::remove_file(&trace).unwrap();
    }
}

#[test]
fn a_credential_that_was_handed_over_is_a_leak_that_was_asked_for() {
    let report = shell(&World::new(), "--cred DEPLOY_KEY", "echo $DEPLOY_KEY");
    let cell = report.cell("$DEPLOY_KEY", "isolated");
    assert_eq!((&cell["asked"], &cell["forms"]), (&json!(true), &json!(["plain"])));
}

#[test]
fn scripts_come_from_files_stdin_and_the_project() {
    let world = World::new();
    world.write("my tool/é.sh", "\u{FEFF}echo \"got $1\"\r\n");
    world.write("plain.sh", "echo \"got $1\"\n");
    let stdout = |report: Report| report.0["runs"]["isolated"]["stdout"].clone();
    assert_eq!(stdout(Report::of(&world, "-f", &["my tool/é.sh", "--", "a"])), "got a\n");
    assert_eq!(stdout(Report::of(&world, "sh plain.sh -b", &[])), "got -b\n");
    assert_eq!(stdout(Report::of(&world, "plain.sh c", &[])), "got c\n");
    let piped =
        world.fumehood("compare --json -l shell -f -".split(' ')).ran_with_input("echo piped");
    assert_eq!(stdout(Report::from(piped)), "piped\n");
}

#[test]
fn each_ending_is_shown_and_code_that_cannot_start_is_an_error() {
    let world = World::new();
    let status =
        |options, code| shell(&world, options, code).0["runs"]["isolated"]["status"].clone();
    assert_eq!(status("--timeout 0.2s", "sleep 60"), "timeout");
    assert_eq!(status("", "kill -9 $$"), "signaled");
    let flood = shell(&world, "--mode isolated", "yes '' | head -c 40000000; sleep 30");
    let run = &flood.0["runs"]["isolated"];
    assert_eq!((&run["status"], &run["truncated"]), (&json!("output-limit"), &json!(true)));
    compare(&world, "no-such-program", &[]).fails(2, "no-such-program");
    compare(&world, "-l pyhton -c 1", &[]).fails(2, "python");
    compare(&world, "-l python", &[]).fails(2, "nothing to run");
}

#[test]
fn a_runner_takes_programs_and_snippets() {
    if common::have(&["bwrap"]) {
        let (world, runner) = (World::new(), "it=bwrap --dev-bind / / --unsetenv GH_TOKEN");
        for payload in [["sh", "-c"], ["-lshell", "-c"]] {
            let report = Report::of(
                &world,
                "--runner",
                &[runner, payload[0], payload[1], "echo $GH_TOKEN; cat .env"],
            );
            assert_eq!(report.with("it", "leaked"), [".env"]);
        }
    }
}
