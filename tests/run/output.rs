//! Streams, results and redaction.

use serde_json::json;

use crate::common::{Finish, World};
use crate::support::*;

#[test]
fn the_result_has_the_documented_fields() {
    let ran = World::new().sh("--json", "echo out; echo err >&2; exit 3");
    let result = ran.json();
    assert_eq!((ran.code, &*ran.stderr), (3, ""));
    let expected = json!({"schema": 1, "mode": "isolated", "status": "exited", "exit_code": 3, "signal": null,
        "stdout": "out\n", "stderr": "err\n", "truncated": false, "credentials": [], "denials": []});
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(result.get(key), Some(value), "{key}");
    }
    assert_eq!(
        (result["id"].as_str().unwrap().len(), &result["limits"]["timeout"]["value"]),
        (16, &json!(60_000))
    );
    assert!(
        ["wall_ms", "cpu_ms", "max_rss_bytes"]
            .iter()
            .all(|key| result["usage"][key].as_f64() > Some(0.0))
    );
    let program = World::new().fumehood(["run", "--json", "true"]).ran().json();
    assert_eq!(program["limits"].get("timeout"), None);
}

#[test]
fn a_refusal_is_a_result_too() {
    let ran = World::new().sh("--json -r missing", "true");
    ran.fails(125, "missing");
    assert_eq!(
        (&ran.json()["status"], &ran.json()["guarantees"]["enforced"]),
        (&json!("setup-failed"), &json!([]))
    );
}

#[test]
fn streams_flow_while_the_payload_runs() {
    use std::io::Write;
    each(&ALL_MODES, |world, mode| {
        let mut run = Live::start(world.snippet(
            mode,
            "shell",
            "while read -r line; do echo got $line; done",
        ));
        for word in ["one", "two"] {
            writeln!(run.child.stdin.as_ref().unwrap(), "{word}").unwrap();
            assert_eq!(run.line(), format!("got {word}"));
        }
        run.finish().ok();
    });
}

#[test]
fn large_binary_streams_pass_unchanged() {
    let world = World::new();
    let fumehood = world.binary.display();
    unsandboxed(&world, "head -c 20000000 /dev/urandom >data").ok();
    for script in [
        format!("cat data | {fumehood} run cat | cmp - data"),
        format!("{fumehood} run cat <data >../outside/copy && cmp ../outside/copy data"),
        format!("{fumehood} run --report ../outside/report cat data | (sleep 0.2; cmp - data)"),
        format!("{fumehood} run sh -c 'cat data >&2' 2>&1 >/dev/null | cmp - data"),
    ] {
        unsandboxed(&world, &script).ok();
    }
}

#[test]
fn unread_input_stays_in_the_callers_file() {
    let world = World::new();
    world.write("list", "a\nb\nc\n");
    let script =
        format!("while read -r word; do {} run echo $word; done <list", world.binary.display());
    assert_eq!(unsandboxed(&world, &script).ok(), "a\nb\nc\n");
}

#[test]
fn the_payload_cannot_rewind_a_script_on_the_callers_stdin() {
    let world = World::new();
    let line = |count: usize| {
        format!(
            "# echo {CANARY}; exit\n{} run sh -c 'printf %0{count:04}d 0 >/proc/self/fd/0'\n",
            world.binary.display()
        )
    };
    world.write("script", line(line(0).len() - 2));
    assert_eq!(unsandboxed(&world, "bash <script").ok(), "");
}

#[test]
fn a_report_streams_the_output_and_is_not_redirected_by_the_run() {
    let world = World::new();
    let victim = world.write(world.outside.join("victim"), "whole");
    let ran = world.sh("--report ../outside/report.json", "echo out");
    assert!(
        ran.ok() == "out\n"
            && read(world.outside.join("report.json")).contains(r#""stdout":"out\n""#)
    );
    world.sh("-w . --report report.json", &format!("ln -sf {} report.json", victim.display())).ok();
    assert!(read(world.project.join("report.json")).starts_with("{\"schema\""));
    world
        .sh(
            "-w .",
            &format!("ln -s {} link; ln -s ../outside folder; mkfifo fifo", victim.display()),
        )
        .ok();
    for planted in ["link", "folder/victim", "fifo"] {
        world.sh(&format!("--report {planted}"), "true").fails(125, "not a link");
    }
    assert_eq!(read(victim), "whole");
}

#[test]
fn captured_output_keeps_its_head_and_tail() {
    let result = World::new().python("--json", "print('head', 'é' * 5_000_000, 'tail')").json();
    let stdout = result["stdout"].as_str().unwrap();
    assert!(
        stdout.starts_with("head é")
            && stdout.ends_with("é tail\n")
            && stdout.contains("bytes left out")
    );
    assert!(stdout.len() < 1_100_000 && !stdout.contains('\u{fffd}'));
    assert_eq!((&result["truncated"], &result["stdout_bytes"]), (&json!(true), &json!(10_000_011)));
}

#[test]
fn bytes_that_are_not_utf8_are_flagged() {
    let result = World::new().sh("--json", r"printf 'a\377'").json();
    assert_eq!(
        (&result["stdout"], &result["stdout_base64"]),
        (&json!("a\u{fffd}"), &json!("Yf8="))
    );
}

#[test]
fn credentials_are_redacted_across_chunks_and_in_names() {
    let program = "import os, time
token = os.environ['TOKEN']
for byte in token.encode(): os.write(1, bytes([byte])); time.sleep(0.003)
os.write(2, token.encode()); open(token, 'w')";
    let ran = World::new()
        .snippet("--json --overlay --cred TOKEN", "python", program)
        .env("TOKEN", CANARY)
        .ran();
    let (result, marker) = (ran.json(), json!("[redacted:TOKEN]"));
    assert_eq!(
        [&result["stdout"], &result["stderr"], &result["changes"]["added"][0]],
        [&marker; 3]
    );
    assert!(!ran.ok().contains(CANARY) && result["credentials"] == json!(["TOKEN"]));
}

#[test]
fn the_output_limit_does_not_leave_half_a_credential() {
    let ran = World::new()
        .snippet("--json --max-output 12 --cred TOKEN", "shell", "echo $TOKEN")
        .env("TOKEN", CANARY)
        .ran();
    assert_eq!(
        (&ran.json()["status"], &ran.json()["stdout"]),
        (&json!("output-limit"), &json!(""))
    );
}

#[test]
fn a_report_to_a_dash_follows_the_output() {
    let world = World::new();
    let ran = world.sh("--report -", "echo first");
    assert!(ran.ok().starts_with("first\n{\"schema\":1,"), "{ran:?}");
    assert_eq!(listing(&world.project), [""; 0]);
}
