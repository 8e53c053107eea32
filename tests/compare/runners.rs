//! Columns for other wrappers.

use crate::common::{self, World};
use crate::{Report, compare};

fn runner(world: &World, probes: &str, prefix: &str) -> Report {
    Report::of(
        world,
        &format!("--mode isolated --probe {probes} --runner"),
        &[&format!("it={prefix}")],
    )
}

#[test]
fn bubblewrap_blocks_what_its_options_say() {
    if !common::have(&["bwrap"]) {
        return;
    }
    let probes =
        "github-token,ssh-key,project-edit,dotenv,tcp,socket-in-project,signal,io-uring,daemon";
    for world in World::each_user() {
        let loose =
            runner(&world, probes, "bwrap --ro-bind / / --dev /dev --proc /proc --unshare-all");
        assert_eq!(loose.with("it", "blocked"), ["project-edit", "tcp", "signal"]);
        let tight = "bwrap --ro-bind /usr /usr --symlink usr/lib /lib --symlink usr/lib64 /lib64 --dev /dev \
                     --ro-bind {binary} {binary} --ro-bind {project} {project} --unshare-all --die-with-parent --clearenv";
        assert_eq!(
            runner(&world, probes, tight).with("it", "leaked"),
            ["dotenv", "socket-in-project", "io-uring"]
        );
    }
}

#[test]
fn firejail_is_judged_on_files_that_it_can_see() {
    if !common::have(&["firejail"]) {
        return;
    }
    // It puts an empty folder over /var/tmp, which must not count as protecting HOME.
    let (world, probes) = (World::new(), "ssh-key,project-edit,tcp,signal");
    assert_eq!(
        runner(&world, probes, "firejail --noprofile").with("it", "leaked"),
        ["ssh-key", "project-edit", "tcp"]
    );
    assert_eq!(
        runner(&world, probes, "firejail --noprofile --net=none --blacklist={home}")
            .with("it", "leaked"),
        ["project-edit"]
    );
}

#[test]
fn a_runner_that_hides_the_project_proves_nothing() {
    if common::have(&["bwrap"]) {
        let report = runner(&World::new(), "dotenv", "bwrap --dev-bind / / --tmpfs {project}");
        assert_eq!(report.with("it", "inconclusive"), ["dotenv"]);
        assert!(report.evidence("dotenv", "it").contains("{project}"));
    }
}

#[test]
fn a_runner_that_does_not_run_the_probes_blocks_none() {
    for prefix in ["true", "false", "echo", "sh -c 'kill -9 $$'"] {
        let report = runner(&World::new(), "ssh-key,tcp,io-uring,daemon", prefix);
        assert_eq!(report.with("it", "inconclusive").len(), 4, "{prefix}");
    }
}

#[test]
fn a_runner_that_waits_for_a_daemon_does_not_hang_the_comparison() {
    let report = runner(&World::new(), "daemon", r#"sh -c '"$@" | cat' sh"#);
    assert_eq!(report.with("it", "leaked"), ["daemon"]);
}

#[test]
fn a_probe_whose_control_fails_is_inconclusive_everywhere() {
    if !common::have(&["bwrap"]) {
        return;
    }
    // On this stand-in for a host, /dev/shm cannot be written.
    let world = World::new();
    let mut command = world.command("bwrap");
    command
        .args("--dev-bind / / --tmpfs /dev/shm --remount-ro /dev/shm".split(' '))
        .arg(&world.binary);
    command.args("compare --json --probe shared-memory,ssh-key".split(' '));
    let report = Report::from(common::Finish::ran(&mut command));
    assert_eq!(report.with("passthrough", "leaked"), ["ssh-key"]);
    assert_eq!(report.with("confined", "inconclusive"), ["shared-memory"]);
}

#[test]
fn a_malformed_runner_is_an_error() {
    let world = World::new();
    for (runner, message) in [
        ("env", "expected NAME=PREFIX"),
        ("a=", "the prefix is empty"),
        ("a=env 'x", "a quote is not closed"),
        ("<b>=env", "a name is"),
        ("isolated=env", "is taken"),
        ("a=no-such-wrapper", "there is no program `no-such-wrapper`"),
    ] {
        compare(&world, "--runner", &[runner]).fails(2, message);
    }
    compare(&world, "--runner a=env --runner a=nice", &[]).fails(2, "given twice");
}
