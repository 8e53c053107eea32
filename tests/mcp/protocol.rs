//! Bad messages get an error, and the server goes on.

use serde_json::{Value, json};

use crate::client::{Client, server, shell, with};
use crate::common::{Finish, World};

const PARSE_ERROR: i64 = -32700;
const INVALID_REQUEST: i64 = -32600;

#[test]
fn a_malformed_or_oversized_message_gets_an_error_before_and_after_the_handshake() {
    let world = World::new();
    let oversized = format!(
        r#"{{"jsonrpc":"2.0","id":900,"method":"ping","params":{{"a":"{}"}}}}"#,
        "x".repeat(17 << 20)
    );
    let deep =
        format!(r#"{{"jsonrpc":"2.0","id":901,"method":"ping","params":{}"#, "[".repeat(100_000));
    let cases: [(&[u8], i64, Value); 11] = [
        (b"not json", PARSE_ERROR, json!(null)),
        (b"\xFF\x00\x01", PARSE_ERROR, json!(null)),
        (b"{\0\"\0a\0\"\0", PARSE_ERROR, json!(null)),
        (br#"{"jsonrpc":"2.0","id":"a","method":"#, PARSE_ERROR, json!("a")),
        (deep.as_bytes(), PARSE_ERROR, json!(901)),
        (oversized.as_bytes(), INVALID_REQUEST, json!(900)),
        (b"[]", INVALID_REQUEST, json!(null)),
        (b"42", INVALID_REQUEST, json!(null)),
        (br#"{"jsonrpc":"1.0","id":902,"method":"ping"}"#, INVALID_REQUEST, json!(902)),
        (br#"{"jsonrpc":"2.0","id":903}"#, INVALID_REQUEST, json!(903)),
        (br#"{"jsonrpc":"2.0","id":{},"method":"ping"}"#, INVALID_REQUEST, json!(null)),
    ];
    let abuse = |client: &mut Client| {
        client.send(json!({"id": 77, "result": {}}));
        for (line, code, id) in &cases {
            client.send_raw(line);
            let reply = client.receive(|_| true);
            assert_eq!(
                (&reply["error"]["code"], reply.get("id")),
                (&json!(code), Some(id)),
                "{reply}"
            );
        }
    };
    let mut client = Client::spawn(&mut server(&world, ""));
    abuse(&mut client);
    let mut client = client.initialized(json!({}));
    abuse(&mut client);
    assert_eq!(client.sh("echo alive").stdout(), "alive\n");
}

#[test]
fn a_bom_crlf_blank_lines_and_no_final_newline_are_read() {
    let input = "\u{FEFF}{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"ping\"}\r\n\r\n\n\
                 {\"jsonrpc\":\"2.0\",\"id\":2,\"method\":\"ping\"}";
    let ran = server(&World::new(), "").ran_with_input(input);
    let replies = ran.ok().lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let expected = [1, 2].map(|id| json!({"jsonrpc": "2.0", "id": id, "result": {}}));
    assert_eq!(replies.collect::<Vec<_>>(), expected);
}

#[test]
fn a_bad_call_is_told_what_to_mend() {
    let world = World::new();
    let mut client = Client::start(&world, "");
    assert_eq!(client.request("no/such", json!({}))["error"]["code"], -32601);
    let unknown = client.request("tools/call", json!({"name": "exceute"}));
    assert!(unknown["error"]["message"].as_str().unwrap().contains("did you mean `execute`?"));
    let run = |more| with(shell("true"), more);
    for (tool, arguments, message) in [
        ("execute", json!({"language": "shell"}), "missing field `code`"),
        ("execute", run(json!({"language": "pyhton"})), "did you mean `python`?"),
        ("execute", run(json!({"timeuot": 5})), "did you mean `timeout`?"),
        ("execute", run(json!({"timeout": -5})), "`timeout` must be"),
        ("execute", run(json!({"timeout": "5s"})), "`timeout` must be"),
        ("execute", run(json!({"timeout": 0})), "at least 1 millisecond"),
        ("execute", run(json!({"cwd": "gone"})), "gone"),
        ("execute_file", run(json!({"path": "."})), "not a regular file"),
        ("batch_execute", json!({"commands": []}), "from 1 to 64"),
        ("background", json!({"handle": "x"}), "no background run has the handle `x`"),
        ("search", json!({"queries": ["a"], "limit": 0}), "`limit` must be from 1 to 20"),
        ("index", json!({}), "either `content` or `path`"),
        ("index", json!({"path": ".", "followSymlinks": true}), "never followed"),
    ] {
        client.call(tool, arguments).fails(message);
    }
}

#[test]
fn values_that_models_put_in_strings_are_read() {
    let world = World::new();
    let mut client = Client::start(&world, "");
    let loose = json!({"language": "Bash", "timeout": "30000", "background": "false", "cwd": null});
    assert_eq!(client.call("execute", with(shell("echo 1"), loose)).stdout(), "1\n");
    assert_eq!(
        client.call("execute", with(shell("echo 2"), json!({"timeout": u64::MAX}))).stdout(),
        "2\n"
    );
    let batch =
        json!({"commands": r#"[{"command": "echo tern"}]"#, "queries": "tern", "timeout": 3e4});
    assert_eq!(
        client.call("batch_execute", batch).ok()["results"][0]["hits"][0]["excerpt"],
        "tern"
    );
}

#[test]
fn a_bad_option_or_settings_file_stops_the_server_from_starting() {
    let world = World::new();
    server(&world, "--cred UNSET_TOKEN").ran().fails(2, "UNSET_TOKEN");
    server(&world, "-j 0").ran().fails(2, "--jobs");
    world.write(".claude/settings.json", "{");
    server(&world, "").ran().fails(2, ".claude/settings.json");
    server(&world, "--no-claude-settings").ran().ok();
}
