//! Many calls leave nothing behind.

use serde_json::{Value, json};

use crate::client::{Client, server, shell, with};
use crate::common::{World, eventually};

/// Ten calls at once, each with whether it ends as an error.
fn round() -> [(&'static str, Value, bool); 10] {
    [
        (
            "execute",
            with(shell("sleep 100 & echo done"), json!({"credentials": ["A_TOKEN"]})),
            false,
        ),
        ("execute", with(shell("sleep 100"), json!({"timeout": 1})), true),
        ("execute", with(shell("true"), json!({"background": true})), false),
        ("execute", shell("rm x"), true),
        (
            "execute_file",
            with(shell("echo $FILE_CONTENT"), json!({"path": "a.txt", "intent": "a"})),
            false,
        ),
        ("batch_execute", json!({"commands": [{"command": "seq 50"}], "queries": ["7"]}), false),
        ("index", json!({"path": "a.txt"}), false),
        ("search", json!({"queries": ["words"]}), false),
        ("stats", json!({}), false),
        ("execute", json!({"code": 1}), true),
    ]
}

fn heap_and_stack_kib(client: &Client) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", client.server.id())).unwrap();
    let memory = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
    memory.trim().trim_end_matches(" kB").parse().unwrap()
}

/// Open descriptors, and the memory in use when the store's cache has just been emptied.
fn footprint_after(client: &mut Client, rounds: usize) -> (usize, u64) {
    for _ in 0..rounds {
        let calls = round().map(|(tool, arguments, fails)| (client.begin(tool, arguments), fails));
        for (id, fails) in calls {
            let reply = client.finish(id);
            assert_eq!(reply.is_error, fails, "{reply:#?}");
        }
    }
    eventually("all runs end", || client.call("stats", json!({})).ok()["background"] == json!([]));
    assert_eq!(client.descendants(), [0; 0]);
    let after_a_call = |_| {
        client.call("stats", json!({})).ok();
        let open = std::fs::read_dir(format!("/proc/{}/fd", client.server.id())).unwrap();
        (open.count(), heap_and_stack_kib(client))
    };
    let (descriptors, memory): (Vec<_>, Vec<_>) = (0..70).map(after_a_call).unzip();
    (descriptors.into_iter().max().unwrap(), memory.into_iter().min().unwrap())
}

#[test]
fn two_thousand_calls_leave_no_descriptor_process_or_memory() {
    let world = World::new();
    world.write("a.txt", "a few words");
    world.write(".claude/settings.json", r#"{"permissions": {"deny": ["Bash(rm *)"]}}"#);
    let mut command = server(&world, "--cred A_TOKEN");
    let mut client =
        Client::spawn(command.env("A_TOKEN", "first-value-9d2c")).initialized(json!({}));
    let (descriptors, memory) = footprint_after(&mut client, 40);
    let (descriptors_after, memory_after) = footprint_after(&mut client, 200);
    assert_eq!(descriptors_after, descriptors);
    // A leak of 1 KiB a call would fail this.
    assert!(memory_after < memory + 2048, "from {memory} KiB to {memory_after} KiB");
    assert_eq!(std::fs::read_dir(&world.tmp).unwrap().count(), 0);
}
