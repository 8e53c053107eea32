//! Limits, by whichever mechanism the host offers. The payload is this test binary itself, so the
//! suite also runs in a bare virtual machine. Every loop in it is bounded.
//!
//! FUMEHOOD_TEST_MODES names the modes to try, and FUMEHOOD_TEST_MECHANISM the one that must enforce
//! memory, CPU time and processes. With FUMEHOOD_TEST_CGROUP, a delegated cgroup v2, each run starts
//! alone in a fresh cgroup beneath it.

#[path = "../common/mod.rs"]
mod common;
mod payload;

use std::sync::atomic::{AtomicUsize, Ordering};

use common::{Finish, Ran, World, have};
use serde_json::Value;

fn each(test: impl Fn(&World, &str)) {
    let modes = std::env::var("FUMEHOOD_TEST_MODES").ok();
    let worlds = if modes.is_some() { vec![World::new()] } else { World::each_user() };
    for world in worlds {
        for mode in modes.as_deref().unwrap_or("isolated,confined,passthrough").split(',') {
            println!("{mode}, as root: {}", world.is_root());
            test(&world, mode);
        }
    }
}

/// `fumehood run --json`, with this binary doing `task`.
fn run(world: &World, mode: &str, options: &str, task: &str) -> Ran {
    static CGROUPS: AtomicUsize = AtomicUsize::new(0);
    let cgroup = std::env::var("FUMEHOOD_TEST_CGROUP").ok();
    let cgroup =
        cgroup.map(|parent| format!("{parent}/run-{}", CGROUPS.fetch_add(1, Ordering::Relaxed)));
    let enter = cgroup
        .iter()
        .map(|cgroup| format!("mkdir {cgroup} && echo $$ >{cgroup}/cgroup.procs && "))
        .collect::<String>();
    let mut command = world.command("/bin/sh");
    command
        .args(["-c", &format!("{enter}exec \"$@\""), "sh"])
        .arg(&world.binary)
        .args(["run", "--json", "--mode", mode]);
    command.args(options.split_whitespace()).args(["--env", &format!("{}={task}", payload::TASK)]);
    let ran = command
        .arg(world.install(&std::env::current_exe().unwrap()))
        .args(payload::ARGUMENTS)
        .ran();
    // This fails if the run left a cgroup behind.
    cgroup.iter().for_each(|cgroup| std::fs::remove_dir(cgroup).unwrap());
    ran
}

fn mechanism(result: &Value, limit: &str) -> String {
    let mechanism = result["limits"][limit]["mechanism"]
        .as_str()
        .unwrap_or_else(|| panic!("{result}"))
        .to_owned();
    if let (Ok(expected), "memory" | "cpu-time" | "processes") =
        (std::env::var("FUMEHOOD_TEST_MECHANISM"), limit)
    {
        assert_eq!(mechanism, expected);
    }
    mechanism
}

/// The number that the payload printed last.
fn achieved(result: &Value) -> Option<u64> {
    result["stdout"].as_str().unwrap().rsplit_once("achieved ")?.1.lines().next()?.parse().ok()
}

#[track_caller]
fn assert_ended_by(ran: &Ran, limit: &str, status: &str) {
    let result = ran.json();
    assert_eq!(
        (result["status"].as_str(), &result["limits"][limit]["reached"]),
        (Some(status), &Value::Bool(true)),
        "{ran:#?}"
    );
    ran.fails(137, &format!("--{limit} "));
    ran.fails(137, &mechanism(&result, limit));
    assert_eq!(ran.stderr.lines().count(), 1);
}

#[test]
fn memory_counts_every_process() {
    each(|world, mode| {
        assert_eq!(achieved(&run(world, mode, "--memory 128M", "allocate 16").json()), Some(16));
        assert_ended_by(&run(world, mode, "--memory 64M", "hoard 200"), "memory", "memory-limit");
        assert_ended_by(
            &run(world, mode, "--memory 64M", "spread 5 hoard 30"),
            "memory",
            "memory-limit",
        );
    });
}

#[test]
fn cpu_time_counts_every_process_and_not_sleep() {
    each(|world, mode| {
        assert_ended_by(
            &run(world, mode, "--cpu-time 1s", "spread 8 spin 600"),
            "cpu-time",
            "cpu-limit",
        );
        assert_eq!(run(world, mode, "--cpu-time 1500ms", "sleep 1600").code, 0);
    });
}

/// Under the watchdog the run ends; under every other mechanism the next thread fails to start.
#[track_caller]
fn assert_bounded(ran: &Ran, most: u64) {
    if mechanism(&ran.json(), "processes") == "watchdog" {
        return assert_ended_by(ran, "processes", "signaled");
    }
    // The test harness has a thread or two of its own.
    assert!(
        achieved(&ran.json()).is_some_and(|started| (most - 3..most).contains(&started)),
        "{ran:#?}"
    );
}

#[test]
fn the_process_limit_counts_this_runs_live_processes() {
    each(|world, mode| {
        let spawn = |_| {
            world
                .command("/bin/sh")
                .args(["-c", "read line"])
                .stdin(std::process::Stdio::piped())
                .spawn()
                .unwrap()
        };
        let others: Vec<_> = (0..20).map(spawn).collect();
        assert_bounded(&run(world, mode, "--processes 16", "threads 100"), 16);
        assert_eq!(
            achieved(&run(world, mode, "--processes 16", "one-by-one 400").json()),
            Some(400)
        );
        others.into_iter().for_each(|mut other| _ = other.wait().unwrap());
    });
}

#[test]
fn with_no_flags_forks_and_temp_space_are_bounded_and_the_payload_dies_first() {
    each(|world, mode| {
        let ran = run(world, mode, "", "threads 1500");
        assert_bounded(&ran, 1024);
        assert_eq!(ran.json()["limits"]["tmp-size"]["value"], 2u64 << 30);
        assert_eq!(achieved(&run(world, mode, "", "oom-score 0").json()), Some(1000));
    });
}

#[test]
fn temp_space_is_capped_for_named_and_unnamed_files() {
    each(|world, mode| {
        assert_eq!(achieved(&run(world, mode, "--tmp-size 8M", "fill 2").json()), Some(2));
        for task in ["fill 32", "fill-unnamed 32"] {
            let ran = run(world, mode, "--tmp-size 8M", task);
            match &*mechanism(&ran.json(), "tmp-size") {
                "tmpfs" => assert_eq!(achieved(&ran.json()), Some(7), "{ran:#?}"),
                _ => assert_ended_by(&ran, "tmp-size", "signaled"),
            }
        }
    });
}

#[test]
fn output_and_wall_time_have_their_own_statuses() {
    each(|world, mode| {
        let ran = run(world, mode, "--max-output 10K", "print 100000");
        assert_ended_by(&ran, "max-output", "output-limit");
        let bytes = ["stdout_bytes", "stderr_bytes"].map(|key| ran.json()[key].as_u64().unwrap());
        assert_eq!((bytes[0] + bytes[1], &ran.json()["truncated"]), (10 << 10, &Value::Bool(true)));
        let ran = run(world, mode, "--timeout 300ms", "sleep 60000");
        assert_eq!((ran.code, ran.json()["status"].as_str()), (124, Some("timeout")));
    });
}

/// Where root has no cgroup, as in a container, the rlimit would not bind it.
#[test]
fn without_cgroups_root_is_bounded_by_a_fallback() {
    if std::env::var_os("FUMEHOOD_TEST_MODES").is_some() {
        return common::skip("the virtual machines try each fallback by their own set-up");
    }
    if !common::is_root() {
        return common::skip("it needs root");
    }
    let mut world = World::new();
    let hide = format!(
        "#!/bin/sh\nexec unshare -m sh -c 'mount -t tmpfs -o ro tmpfs /sys/fs/cgroup && exec \"$0\" \"$@\"' {} \"$@\"\n",
        world.binary.display()
    );
    world.binary = world.write("without-cgroups", hide);
    world.command("chmod").arg("+x").arg(&world.binary).ran().ok();
    for (mode, expected) in [("isolated", "pid-max"), ("confined", "watchdog")] {
        let ran = run(&world, mode, "--processes 16", "threads 100");
        assert_eq!(mechanism(&ran.json(), "processes"), expected);
        assert_bounded(&ran, 16);
        assert_eq!(
            achieved(&run(&world, mode, "--processes 16", "one-by-one 400").json()),
            Some(400)
        );
    }
}

#[test]
fn java_node_and_go_start_under_a_memory_limit() {
    if !have(&["java", "node", "go"]) {
        return;
    }
    each(|world, mode| {
        for command in ["java -version", "node -e 1", "go version"] {
            world
                .fumehood(["run", "--mode", mode, "--memory", "256M"])
                .args(command.split(' '))
                .ran()
                .ok();
        }
    });
}
