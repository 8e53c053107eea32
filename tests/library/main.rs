//! The library, as another program would use it.

#[path = "../common/mod.rs"]
mod common;

use std::time::Duration;

use common::World;
use fumehood::{
    Cancel, ErrorKind, Guarantee, Language, Limit, Mode, Payload, Policy, Sandbox, Status, Stream,
};

fn shell(code: &str) -> Payload {
    Payload::snippet(Language::Shell, code)
}

fn sandbox(mode: Mode) -> Sandbox {
    Sandbox::new(Policy::default().mode(mode).no_project()).unwrap()
}

#[test]
fn one_sandbox_serves_many_threads() {
    for mode in [Mode::Isolated, Mode::Confined] {
        let (sandbox, cat) = (&sandbox(mode), &Payload::program("cat"));
        std::thread::scope(|scope| {
            for thread in 0..8 {
                scope.spawn(move || {
                    for input in (0..10).map(|run| format!("{thread} {run}")) {
                        assert_eq!(
                            sandbox.prepare(cat).stdin(&*input).run().unwrap().stdout.text(),
                            input
                        );
                    }
                });
            }
        });
    }
}

/// The death signal of a child follows the thread that made it, so the keeper must not use it.
#[test]
fn a_run_outlives_the_thread_that_made_its_sandbox_and_its_neighbours() {
    let sandbox = std::thread::spawn(|| sandbox(Mode::Isolated)).join().unwrap();
    let payload = shell("echo ready; sleep 0.3; echo done");
    let neighbour = || assert!(sandbox.run(&shell("true")).unwrap().success());
    let outcome = sandbox
        .prepare(&payload)
        .on_output(|_, _| std::thread::scope(|scope| _ = scope.spawn(neighbour)))
        .run();
    assert_eq!(outcome.unwrap().stdout.text(), "ready\ndone\n");
}

#[test]
fn a_run_can_be_watched_and_cancelled() {
    let (sandbox, cancel, mut seen) = (sandbox(Mode::Auto), Cancel::new().unwrap(), Vec::new());
    let payload = shell("echo ready >&2; sleep 300");
    let listener = |stream, bytes: &[u8]| {
        seen.push((stream, bytes.to_vec()));
        cancel.cancel();
    };
    let outcome = sandbox.prepare(&payload).cancel_with(&cancel).on_output(listener).run().unwrap();
    assert_eq!(
        (outcome.status, seen),
        (Status::Cancelled, vec![(Stream::Stderr, b"ready\n".to_vec())])
    );
}

#[test]
fn a_run_can_only_narrow_the_policy() {
    let world = World::new();
    world.mkdir("sub");
    let sandbox =
        Sandbox::new(Policy::default().project(&world.project).timeout(Duration::from_secs(100)))
            .unwrap();
    let pwd = Payload::program("pwd");
    let limit = |seconds| {
        sandbox.prepare(&pwd).timeout(Duration::from_secs(seconds)).run().unwrap().limits
            [&Limit::Timeout]
            .value
    };
    assert_eq!([limit(50), limit(u64::MAX)], [50_000, 100_000]);
    assert!(
        sandbox
            .prepare(&pwd)
            .working_dir("sub")
            .run()
            .unwrap()
            .stdout
            .text()
            .ends_with("/project/sub\n")
    );
    assert_eq!(
        sandbox.prepare(&pwd).working_dir("../outside").run().unwrap_err().kind(),
        ErrorKind::Denied
    );
}

#[test]
fn errors_have_a_kind() {
    let refusal = |policy: Policy, payload: Payload| {
        Sandbox::new(policy.no_project())
            .and_then(|sandbox| sandbox.run(&payload))
            .unwrap_err()
            .kind()
    };
    let base = Policy::default;
    for policy in [
        base().read("/no/such"),
        base().tmp_size(0),
        base().processes(u64::MAX),
        base().env("A", "\0"),
        base().env("A=B", ""),
        base().read("\0"),
        base().hide("["),
    ] {
        assert_eq!(refusal(policy, shell("true")), ErrorKind::Invalid);
    }
    assert_eq!(refusal(base(), Payload::program("echo").arg("a\0b")), ErrorKind::Invalid);
    assert_eq!(refusal(base(), Payload::program("no-such-program")), ErrorKind::NotFound);
    assert_eq!(
        refusal(base().mode(Mode::Confined).require(Guarantee::Processes), shell("true")),
        ErrorKind::Unsupported
    );
}

#[test]
fn a_link_put_in_a_grants_place_later_is_not_followed() {
    let modes = [Mode::Isolated, Mode::Confined];
    for (mode, swapped) in modes.into_iter().flat_map(|mode| [(mode, "a/data"), (mode, "a")]) {
        let world = World::new();
        let data = world.mkdir(world.home.join("a/data"));
        let secret = world.write(world.outside.join("a/data/secret"), "canary");
        let sandbox = Sandbox::new(Policy::default().mode(mode).no_project().read(&data)).unwrap();
        std::fs::remove_dir_all(world.home.join(swapped)).unwrap();
        std::os::unix::fs::symlink(world.outside.join(swapped), world.home.join(swapped)).unwrap();
        let ran = sandbox.run(&Payload::program("cat").args([data.join("secret"), secret]));
        assert!(ran.is_err() || ran.is_ok_and(|outcome| outcome.stdout.bytes.is_empty()));
        assert_eq!(std::fs::read(data.join("secret")).unwrap(), b"canary");
    }
}
