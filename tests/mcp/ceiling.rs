//! A call can only narrow the operator's policy.

use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use crate::client::{Client, server, shell, with};
use crate::common::World;

const CANARY: &str = "canary4f1e";

/// Each tool that takes a path, given `file` or the folder that holds it.
fn path_calls(folder: &str, file: &str) -> [(&'static str, Value); 6] {
    let (path, cat) = (format!("{folder}/{file}"), format!("cat {file}"));
    [
        ("execute_file", with(shell("echo $FILE_CONTENT"), json!({"path": path}))),
        ("index", json!({"path": path})),
        ("index", json!({"path": folder})),
        ("execute", with(shell(&cat), json!({"cwd": folder}))),
        ("execute_file", with(shell(&cat), json!({"path": "open/a.txt", "cwd": folder}))),
        ("batch_execute", json!({"commands": [{"command": cat}], "cwd": folder})),
    ]
}

#[test]
fn every_path_argument_passes_the_same_check() {
    for world in World::each_user() {
        world.write("open/a.txt", "plain");
        for folder in [&world.outside, &world.project.join("vault"), &world.project.join("hid")] {
            world.write(folder.join("a.txt"), CANARY);
        }
        world.write(".claude/settings.json", r#"{"permissions": {"deny": ["Read(vault)"]}}"#);
        symlink(&world.outside, world.project.join("out")).unwrap();
        symlink("vault", world.project.join("door")).unwrap();
        let outside = world.outside.to_str().unwrap();
        let mut client = Client::start(&world, "--hide hid");
        for folder in [outside, "../outside", "open/../../outside", "out", "vault", "door", "hid"] {
            for (tool, arguments) in path_calls(folder, "a.txt") {
                let reply = client.call(tool, arguments.clone());
                assert!(reply.is_error && !reply.holds(CANARY), "{tool} {arguments}: {reply:#?}");
                assert!(!reply.holds("exited"), "it must not even run: {tool} {arguments}");
            }
        }
        client.call("index", json!({"path": "."})).ok();
        assert_eq!(
            client.call("search", json!({"queries": [CANARY]})).ok()["results"][0]["hits"],
            json!([])
        );

        let mut control = Client::start(&world, &format!("--no-claude-settings -r {outside}"));
        for folder in [outside, "vault", "hid"] {
            for (tool, arguments) in path_calls(folder, "a.txt") {
                let reply = control.call(tool, arguments);
                assert!(!reply.is_error && (tool == "index" || reply.holds(CANARY)), "{reply:#?}");
            }
        }
        let found = client.call("search", json!({"queries": [CANARY], "source": "vault"}));
        assert_eq!(
            found.ok()["results"][0]["hits"],
            json!([]),
            "what another server indexed is withheld"
        );
    }
}

#[test]
fn no_path_leads_to_the_servers_own_environment_or_store() {
    let world = World::new();
    world.write(".env", CANARY);
    let mut command = server(&world, "");
    command.env("PRIVATE", CANARY).env("FUMEHOOD_DATA_DIR", world.project.join("data"));
    let mut client = Client::spawn(&mut command).initialized(json!({}));
    client.sh("true").ok();
    let by_pid = format!("/proc/{}/environ", client.server.id());
    for path in ["/proc/self/environ", &by_pid, "/proc/self/cwd/.env", "/dev/stdin", ".env", "data"]
    {
        for (tool, arguments) in
            [("index", json!({})), ("execute_file", shell("echo $FILE_CONTENT"))]
        {
            let reply = client.call(tool, with(arguments, json!({"path": path})));
            assert!(reply.is_error && !reply.holds(CANARY), "{tool} {path}: {reply:#?}");
        }
    }
}

#[test]
fn a_call_gets_only_the_offered_credentials_that_it_names() {
    let world = World::new();
    world.write("c.txt", "third-value-5b7d");
    let mut command = server(&world, "--cred A_TOKEN --cred B_TOKEN --cred C_TOKEN=file:c.txt");
    command.envs([
        ("A_TOKEN", "first-value-9d2c"),
        ("B_TOKEN", "second-value-1a8e"),
        ("D_TOKEN", CANARY),
    ]);
    let mut client = Client::spawn(&mut command).initialized(json!({}));
    let lengths = shell(
        "echo ${#A_TOKEN} ${#B_TOKEN} ${#C_TOKEN} ${#D_TOKEN} $(cat c.txt 2>/dev/null | wc -c)",
    );
    for (names, expected) in [
        (json!(["A_TOKEN"]), "16 0 0 0 0\n"),
        (json!([]), "0 0 0 0 0\n"),
        (json!(["B_TOKEN", "C_TOKEN"]), "0 17 16 0 0\n"),
    ] {
        let reply = client.call("execute", with(lengths.clone(), json!({"credentials": names})));
        assert_eq!((reply.stdout(), &reply.data["credentials"]), (expected, &names));
    }
    for name in ["D_TOKEN", "A_TOKEN=env:D_TOKEN", "github"] {
        let reply = client.call("execute", with(lengths.clone(), json!({"credentials": [name]})));
        reply.fails("these are offered: A_TOKEN, B_TOKEN, C_TOKEN");
    }
    let printed = client
        .call("execute", with(shell("echo is $A_TOKEN"), json!({"credentials": ["A_TOKEN"]})));
    assert!(printed.stdout().starts_with("is ") && !printed.holds("first-value"), "{printed:#?}");
    client.call("index", json!({"content": "the key is second-value-1a8e"})).ok();
    let found = client.call("search", json!({"queries": ["key"]}));
    assert!(found.holds("the key is") && !found.holds("second-value"), "{found:#?}");
}

#[test]
fn no_argument_widens_the_policy_or_its_time_limit() {
    let world = World::new();
    let mut client = Client::start(&world, "--timeout 300ms");
    for argument in ["mode", "net", "write", "env", "policy"] {
        client
            .call("execute", with(shell("true"), json!({argument: "host"})))
            .fails("unknown argument");
    }
    let reply = client.call("execute", with(shell("sleep 100"), json!({"timeout": 200_000})));
    reply.fails("the timeout was cut to the operator's limit of 300ms");
    assert_eq!(reply.data["status"], "timeout");
    let started = client.call("execute", with(shell("sleep 100"), json!({"background": true})));
    let ended =
        client.call("background", json!({"handle": started.data["handle"], "wait": 90_000}));
    assert_eq!(ended.data["status"], "timeout");
}

#[test]
fn a_run_that_can_write_cannot_raise_the_ceiling_for_the_next() {
    let world = World::new();
    world.write("out/rules.json", r#"{"permissions": {"deny": ["Bash(id)"]}}"#);
    world.write("out/data/a.txt", "plain");
    world.write(world.outside.join("a.txt"), CANARY);
    let mut command = server(&world, "-w out -r out/data --settings out/rules.json --cred A_TOKEN");
    let mut client =
        Client::spawn(command.env("A_TOKEN", "first-value-9d2c")).initialized(json!({}));
    client.sh("echo {} > out/rules.json").ok();
    // Done from outside, as a run of another server with `-w .` could.
    std::fs::remove_dir_all(world.project.join("out/data")).unwrap();
    symlink(&world.outside, world.project.join("out/data")).unwrap();
    for credentials in [json!([]), json!(["A_TOKEN"])] {
        let mut run =
            |code| client.call("execute", with(shell(code), json!({"credentials": credentials})));
        assert!(run("id").is_error);
        assert!(!run("cat out/data/a.txt").holds(CANARY));
    }
    assert!(Client::start(&world, "-r out/data").sh("cat out/data/a.txt").holds(CANARY));
}

#[test]
fn calls_are_sandboxed_unless_the_operator_names_passthrough_and_then_it_is_said() {
    let world = World::new();
    let cat = format!("cat {}", world.write(world.outside.join("a.txt"), CANARY).display());
    for (options, mode) in
        [("", "isolated"), ("--mode confined", "confined"), ("--mode passthrough", "passthrough")]
    {
        let mut client = Client::start(&world, options);
        let (reply, tool) = (client.sh(&cat), client.tool("execute"));
        let is_open = mode == "passthrough";
        assert_eq!(reply.data["mode"], mode);
        assert_eq!(reply.holds(CANARY), is_open);
        assert_eq!(reply.text.contains("NOT ISOLATED"), is_open);
        assert_eq!(tool["description"].as_str().unwrap().contains("NOT ISOLATED"), is_open);
        assert_eq!(tool["annotations"]["openWorldHint"], is_open);
    }
}

#[test]
fn annotations_follow_the_policy() {
    let world = World::new();
    for (options, destroys, reaches_out) in
        [("", false, false), ("-w .", true, false), ("--net host", true, true)]
    {
        let hints = Client::start(&world, options).tool("execute")["annotations"].clone();
        let expected = json!({"readOnlyHint": false, "idempotentHint": false, "destructiveHint": destroys, "openWorldHint": reaches_out});
        assert_eq!(hints, expected, "{options}");
    }
}

#[test]
#[cfg(feature = "proxy")]
fn a_brokered_credential_and_its_way_out_exist_only_for_a_call_that_names_it() {
    let world = World::new();
    let mut command = server(&world, "--broker A_TOKEN=api.example.invalid");
    let mut client =
        Client::spawn(command.env("A_TOKEN", "first-value-9d2c")).initialized(json!({}));
    let probe = shell("echo ${A_TOKEN:+placeholder} ${HTTPS_PROXY:+proxy}");
    assert_eq!(client.call("execute", probe.clone()).stdout(), "\n");
    let named = client.call("execute", with(probe, json!({"credentials": ["A_TOKEN"]})));
    assert_eq!(named.stdout(), "placeholder proxy\n");
}
