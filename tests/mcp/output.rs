//! What replies hold, and what goes into the store.

use serde_json::json;

use crate::client::{Client, server, shell, with};
use crate::common::{Finish, World};

const LOG: &str =
    "seq -f 'request %g served' 4000; echo 'quokka lost: error 17'; seq -f 'job %g done' 4000";

#[test]
fn a_failure_comes_with_its_status_and_both_streams() {
    let world = World::new();
    let mut client = Client::start(&world, "");
    let reply = client.sh("echo out; echo err >&2; exit 1");
    reply.fails("status: exited, exit code: 1, mode: isolated\nstdout:\nout\nstderr:\nerr");
    assert_eq!([&reply.data["stdout"], &reply.data["stderr"]], ["out\n", "err\n"]);
    assert_eq!(client.sh("kill -TERM $$").data["signal"], 15);
    let reply =
        client.call("execute", with(shell("echo early; sleep 100"), json!({"timeout": 2000})));
    reply.fails("status: timeout");
    assert_eq!(reply.data["stdout"], "early\n");
    assert_eq!(client.sh(r"printf 'a\xff'").ok()["stdout_base64"], "Yf8=");
}

#[test]
fn large_output_is_stored_and_the_reply_says_how_to_search_it() {
    let world = World::new();
    let mut client = Client::start(&world, "");
    let reply = client.sh(&format!("{LOG}; echo careful >&2"));
    let (data, stdout) = (reply.ok(), reply.stdout());
    assert!(
        reply.text.len() < 6000 && data["truncated"] == true && data["stored"] == true,
        "{reply:#?}"
    );
    assert!(stdout.starts_with("request 1 served\n") && stdout.ends_with("job 4000 done\n"));
    assert_eq!(data["stderr"], "careful\n");
    assert!(reply.text.contains("quokka lost: error 17"), "errors are quoted unasked");
    assert!(
        reply.text.contains(&format!(
            r#"call search with {{"queries": ["..."], "run": {}}}"#,
            data["id"]
        ))
    );
    let found = client.call("search", json!({"queries": ["job 2345"], "run": data["id"]}));
    assert!(found.text.contains("job 2345 done"), "{found:#?}");
    let stats = client.call("stats", json!({}));
    assert_eq!(stats.ok()["output_bytes"], data["stdout_bytes"].as_u64().unwrap() + 8);
    assert!(stats.ok()["returned_bytes"].as_u64().unwrap() < 3000);
}

#[test]
fn an_intent_gives_passages_of_the_output_and_not_of_the_code() {
    let world = World::new();
    let mut client = Client::start(&world, "");
    for code in [LOG, "echo quokka lost"] {
        let reply = client.call("execute", with(shell(code), json!({"intent": "quokka"})));
        let hits = reply.ok()["results"][0]["hits"].as_array().unwrap();
        assert!(hits[0]["excerpt"].as_str().unwrap().contains("quokka lost"), "{reply:#?}");
        assert!(hits.iter().all(|hit| hit["part"] == "stdout" && hit["run"] == reply.data["id"]));
    }
}

#[test]
fn text_is_cut_between_characters() {
    let world = World::new();
    for options in ["--inline-output 1001", "--inline-output 1004", "--inline-output 1007"] {
        let reply = Client::start(&world, options).sh("printf '€%.0s' $(seq 5000)");
        assert!(reply.stdout().len() < 1000 && !reply.holds("\u{FFFD}"), "{reply:#?}");
    }
}

#[test]
fn a_failing_store_still_returns_the_result() {
    let world = World::new();
    let in_the_way = world.write(world.outside.join("file"), "");
    let mut blocked = server(&world, "");
    blocked.env("FUMEHOOD_DATA_DIR", in_the_way);
    let mut homeless = server(&world, "");
    homeless.env_remove("HOME");
    for mut command in [blocked, homeless] {
        let mut client = Client::spawn(&mut command).initialized(json!({}));
        let reply = client.call("execute", with(shell(LOG), json!({"intent": "quokka"})));
        assert!(reply.stdout().ends_with("job 4000 done\n") && reply.data["stored"] == false);
        assert!(
            reply.text.contains("the output was not stored") && !reply.text.contains("call search")
        );
        let batch = json!({"commands": [{"command": "echo a"}], "queries": ["a"]});
        assert_eq!(client.call("batch_execute", batch).ok()["runs"][0]["stdout"], "a\n");
        client.call("stats", json!({})).ok();
    }
}

#[test]
fn a_batch_reports_each_command_and_searches_only_its_own_output() {
    let world = World::new();
    let mut client = Client::start(&world, "");
    client.sh("echo quokka from before").ok();
    let commands = json!([{"label": "log", "command": LOG}, {"command": "echo no >&2; exit 3"}]);
    let batch = json!({"commands": commands, "queries": ["quokka"], "concurrency": 2});
    let reply = client.call("batch_execute", batch.clone());
    let [log, failed] = [0, 1].map(|at| &reply.ok()["runs"][at]);
    assert_eq!(
        (&log["label"], &failed["exit_code"], &failed["stderr"]),
        (&json!("log"), &json!(3), &json!("no\n"))
    );
    assert_eq!(reply.data["results"][0]["hits"][0]["label"], "log");
    assert!(!reply.holds("from before"));
    let global = with(batch, json!({"queries": ["quokka before"], "query_scope": "global"}));
    assert!(client.call("batch_execute", global).holds("from before"));
}

#[test]
fn each_connection_is_a_session_and_purge_needs_a_yes_and_a_scope() {
    let world = World::new();
    let (mut first, mut second) = (Client::start(&world, ""), Client::start(&world, ""));
    first.sh("echo heron one").ok();
    second.call("index", json!({"content": "heron two"})).ok();
    let session = first.call("stats", json!({})).ok()["session"].clone();
    assert!(
        world
            .fumehood(["history", "--session", session.as_str().unwrap()])
            .ran()
            .ok()
            .contains("heron")
    );
    let mut herons = |filter| {
        let found = second.call("search", with(json!({"queries": ["heron"], "limit": 9}), filter));
        (found.holds("heron one"), found.holds("heron two"))
    };
    assert_eq!(herons(json!({"sessionId": "current"})), (false, true));
    for (arguments, message) in [
        (json!({"scope": "project"}), "missing field `confirm`"),
        (json!({"confirm": true}), "missing field `scope`"),
        (json!({"confirm": true, "scope": "session"}), "do not fit the scope"),
        (
            json!({"confirm": true, "scope": "project", "sessionId": session}),
            "do not fit the scope",
        ),
        (json!({"confirm": true, "scope": "session", "sessionId": "nobody"}), "nobody"),
    ] {
        first.call("purge", arguments).fails(message);
    }
    let preview = first.call("purge", json!({"confirm": false, "scope": "project"}));
    assert_eq!(
        (&preview.ok()["purged"], &preview.ok()["deleted"]["runs"]),
        (&json!(false), &json!(1))
    );
    assert_eq!(herons(json!({})), (true, true));
    first.call("purge", json!({"confirm": true, "scope": "session", "sessionId": session})).ok();
    assert_eq!(herons(json!({})), (false, true));
    first.call("purge", json!({"confirm": true, "scope": "project"})).ok();
    assert_eq!(herons(json!({})), (false, false));
    assert_eq!(first.sh("true").ok()["stored"], true);
}

#[test]
fn a_folder_is_indexed_as_its_arguments_say() {
    let world = World::new();
    for file in ["a.md", "b.txt", "built.md", "sub/c.md", "id_rsa"] {
        world.write(format!("docs/{file}"), "text");
    }
    world.write(".gitignore", "built.md\n");
    let mut client = Client::start(&world, "");
    for (arguments, expected) in [
        (json!({}), "a.md b.txt sub/c.md"),
        (json!({"extensions": [".md"], "maxDepth": 1}), "a.md"),
        (
            json!({"include": ["*.md"], "exclude": ["sub"], "respectGitignore": false}),
            "a.md built.md",
        ),
        (json!({"maxFiles": 2}), "a.md b.txt"),
    ] {
        let reply = client.call("index", with(arguments, json!({"path": "docs"})));
        let expected: Vec<_> = expected.split(' ').map(|file| format!("docs/{file}")).collect();
        assert_eq!(reply.ok()["sources"], json!(expected));
    }
}
