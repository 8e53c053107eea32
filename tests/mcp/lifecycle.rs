//! Runs at once, in the background, and how they end.

use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::client::{Client, shell, with};
use crate::common::{World, eventually};

const STUBBORN: &str = "trap '' TERM INT HUP; setsid sleep 300 & : > out/started; sleep 300";

fn world_with_out() -> World {
    let world = World::new();
    world.mkdir("out");
    world
}

fn await_file(world: &World, name: &str) {
    eventually(name, || world.project.join("out").join(name).exists());
}

fn is_alive(pid: &u32) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

/// Asserts that `end` ends a run's processes within a second. A busy host gets five tries.
fn assert_ends_run(background: bool, end: impl Fn(&mut Client, u64)) {
    let is_prompt = |_| {
        let world = world_with_out();
        let mut client = Client::start(&world, "-w out");
        let id = client.begin("execute", with(shell(STUBBORN), json!({"background": background})));
        await_file(&world, "started");
        let (processes, start) = (client.descendants(), Instant::now());
        assert!(processes.len() >= 2);
        end(&mut client, id);
        eventually("the run ends", || !processes.iter().any(is_alive));
        let took = start.elapsed();
        client.stdin.take();
        assert!(client.server.wait().unwrap().success());
        assert_eq!(std::fs::read_dir(&world.tmp).unwrap().count(), 0);
        took < Duration::from_secs(1)
    };
    assert!((0..5).any(is_prompt));
}

#[test]
fn cancelling_a_call_ends_its_run_and_the_server_goes_on() {
    assert_ends_run(false, |client, id| {
        client.cancel(id);
        assert_eq!(client.sh("echo alive").stdout(), "alive\n");
    });
}

#[test]
fn closing_stdin_ends_every_run() {
    for background in [false, true] {
        assert_ends_run(background, |client, _| _ = client.stdin.take());
    }
}

#[test]
fn sigterm_ends_every_run() {
    for background in [false, true] {
        assert_ends_run(background, |client, _| {
            kill_process(Pid::from_child(&client.server), Signal::TERM).unwrap();
        });
    }
}

#[test]
fn stop_ends_a_background_run() {
    assert_ends_run(true, |client, id| {
        let handle = client.finish(id).ok()["handle"].clone();
        let stopped = client.call("background", json!({"handle": handle, "action": "stop"}));
        assert_eq!(stopped.ok()["status"], "cancelled");
    });
}

#[test]
fn the_payload_never_reads_the_servers_stdin() {
    for mode in ["isolated", "confined", "passthrough"] {
        let world = world_with_out();
        let mut client = Client::start(&world, &format!("-w out --mode {mode}"));
        let id = client.begin(
            "execute",
            shell(": > out/started; until [ -e out/go ]; do cat; sleep 0.01; done"),
        );
        await_file(&world, "started");
        for _ in 0..20 {
            assert_eq!(client.request("ping", json!({}))["result"], json!({}));
        }
        world.write("out/go", "");
        assert_eq!(client.finish(id).stdout(), "");
    }
}

#[test]
fn calls_run_at_once_up_to_the_limit_and_a_waiting_one_can_be_cancelled() {
    let world = world_with_out();
    let mut client = Client::start(&world, "-w out -j 2");
    let held = |name| shell(&format!(": > out/{name}; until [ -e out/go ]; do sleep 0.01; done"));
    let running = ["a", "b"].map(|name| client.begin("execute", held(name)));
    await_file(&world, "a");
    await_file(&world, "b");
    let waiting = client.begin("execute", shell("ls out/go"));
    let params =
        json!({"name": "execute", "arguments": held("c"), "_meta": {"progressToken": "c"}});
    let cancelled = client.begin_request("tools/call", params);
    let beats =
        [(); 2].map(|()| client.receive(|message| message["params"]["progressToken"] == "c"));
    assert!(beats[0]["params"]["progress"].as_f64() < beats[1]["params"]["progress"].as_f64());
    client.cancel(cancelled);
    client.call("stats", json!({})).ok();
    world.write("out/go", "");
    running.into_iter().chain([waiting]).for_each(|id| _ = client.finish(id).ok());
    drop(client);
    assert!(!world.project.join("out/c").exists());
}

#[test]
fn a_batch_keeps_its_order_or_runs_at_once_and_cancelling_drops_the_rest() {
    let world = world_with_out();
    let mut client = Client::start(&world, "-w out");
    let batch = |codes: [&str; 2]| json!({"commands": codes.map(|code| json!({"command": code}))});
    let serial = client.call("batch_execute", batch(["sleep 0.2; echo 1 > out/n", "cat out/n"]));
    assert_eq!(serial.ok()["runs"][1]["stdout"], "1\n");
    let meeting = batch(["until [ -e out/m ]; do sleep 0.01; done; echo met", ": > out/m"]);
    let parallel = client.call("batch_execute", with(meeting, json!({"concurrency": 2})));
    assert_eq!(parallel.ok()["runs"][0]["stdout"], "met\n");
    let id = client.begin("batch_execute", batch([STUBBORN, ": > out/late"]));
    await_file(&world, "started");
    client.cancel(id);
    eventually("the run ends", || client.descendants().is_empty());
    drop(client);
    assert!(!world.project.join("out/late").exists());
}

#[test]
fn a_handle_gives_each_piece_of_output_once_and_then_the_status() {
    let world = world_with_out();
    let mut client = Client::start(&world, "-w out -j 1");
    let code =
        "echo one; until [ -e out/go ]; do sleep 0.01; done; seq 20000; echo two >&2; exit 4";
    let in_background = with(shell(code), json!({"background": true, "timeout": 5000}));
    let started = client.call("execute", in_background.clone());
    assert_eq!((started.stdout(), &started.data["status"]), ("one\n", &json!("running")));
    let handle = json!({"handle": started.data["handle"]});
    assert_eq!(client.call("background", handle.clone()).stdout(), "");
    assert_eq!(client.call("stats", json!({})).ok()["background"], json!([handle["handle"]]));
    client.call("execute", in_background).fails("limit of 1 background runs");
    client.sh(": > out/go").ok();
    let ended = client.call("background", with(handle.clone(), json!({"wait": 90_000})));
    ended.fails("exit code: 4");
    ended.fails("earlier bytes are left out");
    ended.fails("20000\nstderr:\ntwo");
    let run = &ended.data["id"];
    assert!(client.call("search", json!({"queries": ["777"], "run": run})).holds("776\n777\n"));
    client.call("purge", json!({"confirm": true, "scope": "run", "run": run})).ok();
    client.call("background", handle).fails("no background run");
}
