//! Mixed runs from 16 threads leave nothing behind. FUMEHOOD_SOAK_RUNS sets how many.
#![allow(unsafe_code, reason = "it sets TMPDIR for its own process")]

mod common;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use fumehood::{Cancel, Language, Mode, Payload, Policy, Sandbox, Status};

fn entries(folder: impl AsRef<Path>) -> Vec<PathBuf> {
    fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path()).collect()
}

/// A cgroup of fumehood's that nobody holds. Other tests may have live ones beside ours.
fn abandoned_cgroups() -> Vec<PathBuf> {
    let memberships = fs::read_to_string("/proc/self/cgroup").unwrap();
    let own = memberships.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
    let groups =
        own.flat_map(|(controller, path)| entries(format!("/sys/fs/cgroup/{controller}{path}")));
    let is_abandoned =
        |group: &PathBuf| fs::File::open(group).is_ok_and(|folder| folder.try_lock().is_ok());
    groups
        .filter(|group| group.to_string_lossy().contains("/fumehood-"))
        .filter(is_abandoned)
        .collect()
}

fn one_run(sandbox: &Sandbox, kind: usize) {
    let shell = |code| Payload::snippet(Language::Shell, code);
    let (cancel, lingering) =
        (Cancel::new().unwrap(), shell("setsid sleep 300 & echo ready; sleep 300"));
    let (outcome, expected) = match kind {
        0 => {
            (sandbox.prepare(&lingering).timeout(Duration::from_millis(20)).run(), Status::Timeout)
        }
        1 => (
            sandbox
                .prepare(&lingering)
                .cancel_with(&cancel)
                .on_output(|_, _| cancel.cancel())
                .run(),
            Status::Cancelled,
        ),
        2 => (sandbox.run(&Payload::program("yes")), Status::OutputLimit),
        3 => (
            sandbox.run(&shell("mkdir -p $TMPDIR/a/b; chmod 0 $TMPDIR/a; sleep 300 & kill -9 $$")),
            Status::Signaled,
        ),
        4 => (sandbox.prepare(&shell("sleep 300 & exit 3")).explain().run(), Status::Exited),
        5 => {
            return assert!(
                sandbox.run(&Payload::program("echo").arg("x".repeat(200_000))).is_err()
            );
        }
        _ => (
            sandbox.prepare(&Payload::program("true")).stdin(vec![0; 100_000]).run(),
            Status::Exited,
        ),
    };
    let outcome = outcome.unwrap();
    assert_eq!(outcome.status, expected, "{outcome:?}");
}

#[test]
fn mixed_runs_leave_no_process_descriptor_mount_cgroup_or_folder() {
    let world = common::World::new();
    world.write(".env", "");
    // SAFETY: this is the only test here, and it has started no thread yet.
    unsafe { std::env::set_var("TMPDIR", &world.tmp) };
    // Whatever escaped a run would come to this process.
    rustix::process::set_child_subreaper(Some(rustix::process::getpid())).unwrap();
    let runs = std::env::var("FUMEHOOD_SOAK_RUNS").map_or(560, |runs| runs.parse().unwrap());
    let base = || Policy::default().project(&world.project).max_output(50_000);
    let policies = [
        base(),
        base().overlay(true).memory(1 << 30),
        base().mode(Mode::Confined).cpu_time(Duration::from_secs(60)),
        base().mode(Mode::Passthrough),
    ];
    let sandboxes = policies.map(|policy| Sandbox::new(policy).unwrap());
    let holdings =
        || (entries("/proc/self/fd").len(), fs::read_to_string("/proc/self/mountinfo").unwrap());
    let (before, cgroups_before, next) = (holdings(), abandoned_cgroups(), AtomicUsize::new(0));

    std::thread::scope(|scope| {
        for _ in 0..16 {
            scope.spawn(|| {
                for run in std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed))
                    .take_while(|run| *run < runs)
                {
                    one_run(&sandboxes[run % 4], run % 7);
                }
            });
        }
    });

    let children = entries("/proc/self/task")
        .into_iter()
        .filter_map(|task| fs::read_to_string(task.join("children")).ok());
    assert_eq!(children.collect::<String>(), "");
    assert_eq!((holdings(), entries(&world.tmp)), (before, vec![]));
    assert!(abandoned_cgroups().iter().all(|group| cgroups_before.contains(group)));
}
