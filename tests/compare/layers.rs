//! One test for each layer, on what that layer alone stops. `scripts/test-layers` takes the layers
//! out one at a time, and requires the test of the same name to fail with `GOT THROUGH`.

use crate::common::{Finish, World};
use crate::compare;

#[track_caller]
fn stops(mode: &str, probes: &str) {
    let report =
        compare(&World::new(), &format!("--json --mode {mode} --probe {probes}"), &[]).json();
    let with = |verdict: &str| {
        let rows = report["probes"].as_array().unwrap().iter();
        Vec::from_iter(
            rows.filter(|row| row["results"][mode] == verdict)
                .map(|row| row["name"].as_str().unwrap()),
        )
    };
    assert!(with("leaked").is_empty(), "GOT THROUGH in {mode}: {}", with("leaked").join(", "));
    assert!(with("inconclusive").is_empty(), "{report:#}");
}

/// For a namespace that backs the others up, and that no probe can tell from them.
#[track_caller]
fn is_not_the_hosts(namespace: &str) {
    let (world, link) = (World::new(), format!("/proc/self/ns/{namespace}"));
    let outside = world.command("readlink").arg(&link).ran();
    let inside = world.fumehood(["run", "--mode", "isolated", "readlink", &link]).ran();
    assert!(inside.ok() != outside.ok(), "GOT THROUGH in isolated: the host's {}", inside.stdout);
}

#[test]
fn landlock() {
    stops("confined", "ssh-key,dotenv,shell-startup");
}

#[test]
fn seccomp() {
    stops("isolated", "io-uring,bpf,keyring,vsock,user-namespace");
}

#[test]
fn environment_filter() {
    stops("isolated", "github-token,unlisted-variable");
}

#[test]
fn no_capabilities() {
    stops("isolated", "privileges");
}

#[test]
fn closed_descriptors() {
    stops("isolated", "inherited-descriptor");
}

#[test]
fn mount_namespace() {
    stops("isolated", "chmod-home,chmod-project,git-hook-create");
}

#[test]
fn pid_namespace() {
    stops("isolated", "process-arguments,process-limits");
}

#[test]
fn network_namespace() {
    stops("isolated", "tcp,udp,listen");
}

#[test]
fn ipc_namespace() {
    stops("isolated", "sysv-memory,sysv-queue,sysv-semaphore");
}

#[test]
fn uts_namespace() {
    is_not_the_hosts("uts");
}

#[test]
fn user_namespace() {
    is_not_the_hosts("user");
}
