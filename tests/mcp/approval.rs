//! Deny rules refuse a call, and ask rules need a yes.

use serde_json::{Value, json};

use crate::client::{Client, Reply, server, shell, with};
use crate::common::World;

fn ruled_world() -> World {
    let world = World::new();
    let rules = json!({"deny": ["Bash(rm *)"], "ask": ["Bash(touch:*)", "Read(*.csv)"]});
    world.write(".claude/settings.json", json!({"permissions": rules}).to_string());
    world.write("pay.csv", "salaries");
    world.mkdir("out");
    world
}

fn asking_client(world: &World) -> Client {
    Client::spawn(&mut server(world, "-w out")).initialized(json!({"elicitation": {}}))
}

/// Makes a call and answers its question. Gives the question too.
fn answered(client: &mut Client, tool: &str, arguments: Value, answer: Value) -> (String, Reply) {
    let id = client.begin(tool, arguments);
    let question = client.receive(|message| message["method"] == "elicitation/create");
    client.send(with(json!({"id": question["id"]}), answer));
    (question["params"]["message"].as_str().unwrap().into(), client.finish(id))
}

fn yes() -> Value {
    json!({"result": {"action": "accept", "content": {"approve": true}}})
}

#[test]
fn a_deny_rule_refuses_every_tool_that_runs_code() {
    let world = ruled_world();
    let kept = world.write("out/kept", "x");
    let mut client = asking_client(&world);
    let python = json!({"language": "python", "code": "import os; os.system('rm out/kept')"});
    for (tool, arguments) in [
        ("execute", shell("true && rm out/kept")),
        ("execute", with(shell("rm out/kept"), json!({"background": true}))),
        ("execute_file", with(python, json!({"path": "out/kept"}))),
        (
            "batch_execute",
            json!({"commands": [{"command": ": > out/made"}, {"command": "rm out/kept"}]}),
        ),
    ] {
        let reply = client.call(tool, arguments);
        reply.fails("`rm out/kept` matches the deny rule Bash(rm *) (");
        assert!(tool == "batch_execute" || reply.data["status"] == "denied");
    }
    assert!(kept.exists() && !world.project.join("out/made").exists());
    Client::start(&world, "-w out --no-claude-settings").sh("rm out/kept").ok();
    assert!(!kept.exists());
}

#[test]
fn a_client_that_cannot_ask_is_refused_and_told_why() {
    let world = ruled_world();
    for capabilities in [json!({}), json!({"elicitation": {"url": {}}})] {
        let mut client = Client::spawn(&mut server(&world, "-w out")).initialized(capabilities);
        let reply = client.sh("touch out/a");
        reply.fails("matches the ask rule Bash(touch:*)");
        reply.fails("this MCP client cannot ask its user");
        client.call("index", json!({"path": "pay.csv"})).fails("matches the ask rule Read(*.csv)");
    }
    assert!(!world.project.join("out/a").exists());
}

#[test]
fn only_a_yes_runs_it_and_only_once() {
    let world = ruled_world();
    let mut client = asking_client(&world);
    let (question, reply) = answered(&mut client, "execute", shell("echo hi; touch out/a"), yes());
    assert!(
        question.contains("Bash(touch:*)") && question.ends_with("echo hi; touch out/a"),
        "{question}"
    );
    assert_eq!(reply.stdout(), "hi\n");
    std::fs::remove_file(world.project.join("out/a")).unwrap();
    for answer in [
        json!({"result": {"action": "decline"}}),
        json!({"result": {"action": "cancel"}}),
        json!({"result": {"action": "accept", "content": {"approve": false}}}),
        json!({"result": {"action": "accept", "content": {"approve": "no"}}}),
        json!({"result": {}}),
        json!({"error": {"code": -1, "message": "no window"}}),
    ] {
        let (_, reply) = answered(&mut client, "execute", shell("echo hi; touch out/a"), answer);
        assert_eq!(reply.data["status"], "denied");
    }
    assert!(!world.project.join("out/a").exists());
}

#[test]
fn a_file_under_an_ask_rule_is_hidden_until_the_user_agrees() {
    let world = ruled_world();
    let mut client = asking_client(&world);
    let read = with(shell("echo $FILE_CONTENT"), json!({"path": "pay.csv"}));
    assert_eq!(answered(&mut client, "execute_file", read, yes()).1.stdout(), "salaries\n");
    assert!(!client.sh("cat pay.csv").holds("salaries"));
    let search = json!({"queries": ["salaries"], "source": "pay.csv"});
    client.call("index", json!({"path": "."})).ok();
    assert_eq!(client.call("search", search.clone()).ok()["results"][0]["hits"], json!([]));
    answered(&mut client, "index", json!({"path": "pay.csv"}), yes()).1.ok();
    assert_eq!(
        client.call("search", search.clone()).ok()["results"][0]["hits"][0]["excerpt"],
        "salaries"
    );
    assert_eq!(asking_client(&world).call("search", search).ok()["results"][0]["hits"], json!([]));
}

#[test]
fn without_a_handshake_an_answer_counts_once_and_for_its_own_call() {
    let world = ruled_world();
    let mut client = Client::spawn(&mut server(&world, "-w out"));
    let mut call = |code: &str, state: Value| {
        let meta = json!({
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientInfo": {"name": "test", "version": "1"},
            "io.modelcontextprotocol/clientCapabilities": {"elicitation": {"form": {}}},
        });
        let params = json!({"name": "execute", "arguments": shell(code), "_meta": meta,
                            "requestState": state, "inputResponses": {"approve": yes()["result"]}});
        client.request("tools/call", params)["result"].take()
    };
    let question = call("touch out/a", json!("made up"));
    assert_eq!(question["resultType"], "input_required", "{question}");
    let state = &question["requestState"];
    assert_eq!(call("touch out/b", state.clone())["resultType"], "input_required");
    assert_eq!(call("touch out/a", state.clone())["structuredContent"]["exit_code"], 0);
    assert_eq!(call("touch out/a", state.clone())["resultType"], "input_required");
    assert!(world.project.join("out/a").exists() && !world.project.join("out/b").exists());
}
