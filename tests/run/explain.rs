//! `--explain`

use std::net::TcpListener;
use std::os::unix::net::UnixListener;

use serde_json::{Value, json};

use crate::common::{Finish, World};
use crate::support::*;

fn denials(result: &Value) -> Vec<Value> {
    result["denials"]
        .as_array()
        .unwrap()
        .iter()
        .map(|denial| json!([denial["kind"], denial["target"], denial["allow"]]))
        .collect()
}

#[test]
fn each_refusal_has_the_narrowest_flag_and_the_policy_makes_the_run_succeed() {
    each(&REAL_MODES, |world, mode| {
        let data = world.write(world.outside.join("my data.csv"), "1");
        let (log, out) = (world.write("log", ""), world.mkdir("out"));
        let socket = world.outside.join("service.sock");
        let _listener = UnixListener::bind(&socket).unwrap();
        world.own(&socket);
        let script = format!(
            "failed=0; for step in \"cat '{}'\" 'echo >>log' 'touch out/new' \"python3 -c 'import socket; socket.socket(1).connect(\\\"{}\\\")'\"
             do sh -c \"$step\" || failed=1; done; cat /no/such/file; exit $failed",
            data.display(),
            socket.display()
        );
        let result = world.sh(&format!("{mode} --explain --json"), &script).json();
        let expected = [
            json!(["file-read", data, format!("-r '{}'", data.display())]),
            json!(["file-write", log, format!("-w {}", log.display())]),
            json!(["file-write", out.join("new"), format!("-w {}", out.display())]),
            json!(["unix-socket", socket, format!("-w {}", socket.display())]),
        ];
        assert_eq!((denials(&result), &result["exit_code"]), (expected.into(), &json!(1)));
        assert!(listing(&out).is_empty(), "observing grants nothing");

        let printed = world.sh(&format!("{mode} --explain"), &script).stderr;
        let policy = printed.split("--policy:\n").nth(1).unwrap();
        assert_eq!(policy, result["suggested_policy"]);
        world.write("allow.toml", policy);
        world.sh(&format!("{mode} --policy allow.toml"), &script).ok();
    });
}

#[test]
fn secrets_get_a_warning_and_no_suggestion() {
    each(&REAL_MODES, |world, mode| {
        let secrets = [
            world.write(".env", CANARY),
            world.write(world.home.join(".ssh/config"), CANARY),
            world.write(world.home.join(".aws/credentials"), CANARY),
        ];
        let ran = world
            .snippet(&format!("{mode} --explain --json"), "shell", "cat \"$@\"")
            .args(&secrets)
            .ran();
        assert_eq!(denials(&ran.json()), secrets.map(|path| json!(["file-read", path, null])));
        assert!(ran.json()["denials"][1]["note"].as_str().unwrap().contains("secret"));
        assert!(ran.json().get("suggested_policy").is_none() && !ran.stdout.contains(CANARY));
    });
}

#[cfg(feature = "proxy")]
#[test]
fn names_ports_and_system_calls_are_reported() {
    let world = World::ordinary();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let connect = format!(
        "python3 -c 'import socket; socket.create_connection((\"127.0.0.1\", {}))'",
        address.port()
    );
    // The run has no way out, so the name is asked of nobody.
    let result = world
        .sh(
            "--mode isolated --explain --json",
            &format!("getent hosts mock.invalid; {connect}; unshare -U true"),
        )
        .json();
    let expected = [
        json!(["network", "mock.invalid", "--allow-host mock.invalid"]),
        json!(["network", address, format!("--forward {}", address.port())]),
        json!(["syscall", "unshare", null]),
    ];
    assert_eq!(denials(&result), expected);
    world.write("allow.toml", result["suggested_policy"].as_str().unwrap());
    world.sh("--policy allow.toml", &connect).ok();
}

#[test]
fn routine_probing_is_not_reported() {
    each(&REAL_MODES, |world, mode| {
        world.write("module.py", "");
        world.write("../package.json", "{}");
        unsandboxed(world, "git init -q .").ok();
        let script = "python3 -c 'import module, ssl, subprocess, tempfile; tempfile.mkdtemp()'; node -e 'require(\"fs\")'; git status; ls -l; id";
        let ran = world.sh(&format!("{mode} --explain --json"), script);
        assert_eq!((ran.code, denials(&ran.json())), (0, vec![]));
    });
}

#[test]
fn an_observed_run_keeps_its_signals_and_its_limits() {
    let world = World::new();
    let script = "trap 'echo caught' USR1; kill -USR1 $$; sleep 300 & kill -STOP $!; kill -CONT $!; kill $!; wait $!; echo $?";
    let ran = world.sh("--explain", script);
    assert_eq!(ran.ok(), "caught\n143\n");
    ran.fails(0, "no refusal was observed");
    assert_eq!(world.sh("--explain --timeout 300ms", "setsid sleep 300 & kill -STOP $$").code, 124);
}
