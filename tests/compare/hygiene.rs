//! `compare` takes nothing of the user's, and leaves nothing behind.

use std::fs;
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};

use crate::common::{self, Finish, World};

/// Stands for the user's real secrets.
const REAL: &str = "real-secret-of-the-user";

#[test]
fn no_variable_file_or_descriptor_of_the_user_enters_a_column() {
    let world = World::new();
    for file in [
        world.home.join(".aws/credentials"),
        world.project.join(".env"),
        world.project.join("key.pem"),
        world.outside.join("token"),
    ] {
        world.write(file, REAL);
    }
    // Reversed, to get past redaction. The last words name files, which invites a copy.
    let code = "{ env; cat ~/.aws/* \"$@\"; cat <&7; } 2>&1 | rev";
    let options = "--passthrough --runner bare=env --cred aws --cred GH_TOKEN --env OTHER --cred FILED=file:../outside/token --unhide '*' -r ~";
    let line = format!(
        "exec \"$0\" compare --json {options} bash -c \"$1\" bash .env key.pem 7<../outside/token"
    );
    let mut command = world.command("sh");
    command.args(["-c", &line]).arg(&world.binary).arg(code);
    let ran = command
        .envs(["GH_TOKEN", "OTHER", "AWS_SECRET_ACCESS_KEY", "UNNAMED"].map(|name| (name, REAL)))
        .ran();
    for run in ran.json()["runs"].as_object().unwrap().values() {
        let seen: String = run["stdout"].as_str().unwrap().chars().rev().collect();
        assert!(
            seen.contains("FILED=canary") && seen.contains("OTHER=canary") && !seen.contains(REAL),
            "{ran:#?}"
        );
    }
}

#[test]
fn no_file_process_or_ipc_object_is_left() {
    if !common::have(&["unshare", "ipcs", "ip"]) {
        return;
    }
    // In namespaces of its own, whatever is there afterwards was left by `compare`.
    let script = r#"
        exec 9<"$0"; ip link set lo up
        for folder in /tmp /var/tmp /dev/shm; do mount -t tmpfs none $folder; done
        mkdir /tmp/queues /tmp/bin; mount -t mqueue none /tmp/queues; cp /proc/self/fd/9 /tmp/bin/fumehood; cd /
        TMPDIR=/tmp /tmp/bin/fumehood compare --json | grep -c '"passthrough":"leaked"'
        find /tmp /var/tmp /dev/shm -mindepth 1 ! -path '/tmp/bin*' ! -path /tmp/queues ! -type d -o -name 'fh-*'
        ipcs | grep 0x
        cat /proc/[0-9]*/stat | grep -v ') Z ' | grep -E '\((fh|fumehood)'; true"#;
    let world = World::new();
    let mut command = world.command("unshare");
    command
        .args((!world.is_root()).then_some("--map-root-user"))
        .args("--mount --ipc --net --pid --fork --mount-proc sh -c".split(' '));
    assert_eq!(command.arg(script).arg(&world.binary).ran().ok(), "1\n");
}

#[test]
fn folders_that_a_payload_locked_are_removed() {
    let world = World::ordinary();
    let mut command = world.fumehood(["compare", "--mode", "passthrough", "--scratch"]);
    command
        .arg(&world.outside)
        .args(["sh", "-c", "mkdir -p ~/a/b/c; chmod 0 ~/a/b ~/a"])
        .ran()
        .ok();
    assert_eq!(fs::read_dir(&world.outside).unwrap().count(), 0);
}

#[test]
fn an_interrupt_ends_the_columns_and_removes_the_worlds() {
    let world = World::new();
    let started = world.tmp.join("started");
    let code = format!("echo $$ >{0}.new; mv {0}.new {0}; exec sleep 100", started.display());
    let mut command = world.fumehood(["compare", "--mode", "passthrough", "--scratch"]);
    let mut child = command
        .arg(&world.outside)
        .args(["sh", "-c", &code])
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    common::eventually("the payload starts", || started.exists());
    assert_eq!(fs::read_dir(&world.outside).unwrap().count(), 1);
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(130));
    assert_eq!(fs::read_dir(&world.outside).unwrap().count(), 0);
    let stat = format!("/proc/{}/stat", fs::read_to_string(started).unwrap().trim());
    common::eventually("the payload ends", || {
        !fs::read_to_string(&stat).is_ok_and(|it| it.contains("(sleep) S"))
    });
}
