//! Kills, full disks, damage and other processes in the way.

use std::os::unix::fs::FileExt;

use crate::*;

/// Runs `arguments` again and again on the same store, with SIGKILL delivered at each later call
/// that changes a file, and calls `check` after each kill.
fn kill_at_each_step(world: &World, arguments: &str, mut check: impl FnMut()) {
    let (data, saved) = (world.data(), world.tmp.join("saved"));
    let copy =
        |from: &Path, to: &Path| _ = world.command("cp").arg("-a").args([from, to]).ran().ok();
    copy(&data, &saved);
    for call in ["pwrite64", "fsync", "ftruncate", "/^unlink", "/^rename"] {
        let mut nth = 1;
        loop {
            let mut strace = world.command("strace");
            strace.args([
                "-o",
                "/dev/null",
                "-e",
                &format!("inject={call}:signal=KILL:when={nth}"),
            ]);
            let ran = strace.arg(&world.binary).args(arguments.split(' ')).ran();
            assert!([0, -9, 137].contains(&ran.code), "{ran:?}");
            if ran.code != 0 {
                check();
            }
            fs::remove_dir_all(&data).unwrap();
            copy(&saved, &data);
            if ran.code == 0 {
                break;
            }
            nth += if call == "pwrite64" { 13 } else { 1 };
        }
    }
}

/// The passages of each session, once the store has been opened and found sound.
fn passages(world: &World) -> Vec<u64> {
    let stock = world.stock();
    if stock.is_null() {
        return Vec::new();
    }
    assert!(stock["error"].is_null() && stock["unfinished_purge"] == false, "{stock}");
    let db =
        rusqlite::Connection::open(Path::new(stock["folder"].as_str().unwrap()).join("store.db"))
            .unwrap();
    assert_eq!(db.query_row("PRAGMA integrity_check", [], |row| row.get(0)), Ok("ok".to_owned()));
    list(&stock["sessions"]).iter().map(|session| session["passages"].as_u64().unwrap()).collect()
}

fn world_with_a_canary() -> World {
    let world = World::new();
    world.put("--session a", filler(1, 30) + "canary");
    world.put("--session b", filler(2, 20));
    world
}

#[test]
fn a_killed_purge_is_whole_or_not_done() {
    if !common::have(&["strace"]) {
        return;
    }
    for (scope, left) in [("session a", vec![20]), ("project", vec![])] {
        let (world, mut seen) = (world_with_a_canary(), [0, 0]);
        kill_at_each_step(&world, &format!("purge {scope} --confirm"), || {
            let passages = passages(&world);
            let is_done = passages == left;
            assert!(is_done || passages == [30, 20], "{passages:?}");
            assert_eq!(
                (world.is_on_disk("canary"), world.hits("canary").is_empty()),
                (!is_done, is_done)
            );
            seen[usize::from(is_done)] += 1;
        });
        assert!(seen[0] > 0 && seen[1] > 0, "kills fell on both sides of the commit: {seen:?}");
    }
}

#[test]
fn a_killed_write_is_whole_or_not_done() {
    if !common::have(&["strace"]) {
        return;
    }
    let world = World::new();
    world.mkdir(world.data());
    world.write("new.md", filler(3, 40) + "needle");
    let mut seen = [0, 0];
    // This write also makes the store.
    kill_at_each_step(&world, "index new.md --session c", || {
        let is_done = !world.hits("needle").is_empty();
        world.put("--session d", "more");
        assert_eq!(passages(&world), if is_done { vec![40, 1] } else { vec![1] });
        seen[usize::from(is_done)] += 1;
    });
    assert!(seen[0] > 0 && seen[1] > 0, "kills fell on both sides of the commit: {seen:?}");
}

#[test]
fn a_purge_that_a_reader_holds_up_fails_loudly_and_is_finished_later() {
    let world = world_with_a_canary();
    let reader = rusqlite::Connection::open(world.database()).unwrap();
    reader.execute_batch("BEGIN").unwrap();
    reader.query_row("SELECT * FROM passages", [], |_| Ok(())).unwrap();
    world.ask("purge session a --confirm").fails(2, "the purge is unfinished");
    let inventory = world.ask("inventory");
    assert!(
        inventory.code == 1 && inventory.stdout.contains("A purge is unfinished"),
        "{inventory:?}"
    );
    world.put("--session c", "the store still works");

    reader.execute_batch("COMMIT").unwrap();
    world.ask("inventory").ok();
    assert!(!world.is_on_disk("canary"));
}

#[test]
fn a_full_disk_is_named_and_the_run_still_gives_its_result() {
    let world = World::new();
    let unshare = || {
        let mut command = world.command("unshare");
        command
            .args(["--map-root-user", "--mount", "sh", "-ec"])
            .env("FUMEHOOD_DATA_DIR", &world.outside);
        command
    };
    let mount = "mount -t tmpfs -o size=1M tmpfs \"$FUMEHOOD_DATA_DIR\"";
    if !unshare().arg(mount).output().is_ok_and(|output| output.status.success()) {
        return common::skip("it needs a tmpfs in a mount namespace of its own");
    }
    world.write("large.md", filler(1, 2000));
    let script = format!(
        r#"{mount}
        step() {{ name=$1; shift; code=0; "$0" "$@" >"$name.out" 2>"$name.err" || code=$?; echo $code >"$name.code"; }}
        echo needle | "$0" index - --session s
        step large index large.md
        step kept search needle
        head -c 2M /dev/zero >"$FUMEHOOD_DATA_DIR/ballast" || true
        step run run --session s --json sh -c 'echo result; exit 7'
        step session purge session s --confirm
        step project purge project --confirm
        ls "$FUMEHOOD_DATA_DIR/projects" >left"#
    );
    unshare().arg(script).arg(&world.binary).ran().ok();
    let read = |name: String| fs::read_to_string(world.project.join(name)).unwrap();
    let step = |name: &str| {
        let [code, stdout, stderr] =
            ["code", "out", "err"].map(|part| read(format!("{name}.{part}")));
        Ran { code: code.trim().parse().unwrap(), stdout, stderr }
    };
    step("large").fails(2, "the disk is full");
    step("kept").ok();
    step("run").fails(7, "the disk is full");
    assert_eq!(step("run").json()["stdout"], "result\n");
    step("session").fails(2, "the disk is full");
    step("project").ok();
    assert_eq!(read("left".into()), "");
}

#[test]
fn a_damaged_store_is_named_and_the_run_still_gives_its_result() {
    let damages: [fn(&fs::File); 3] = [
        |file| file.write_all_at(b"this is no database", 0).unwrap(),
        |file| {
            file.write_all_at(&vec![0xAA; file.metadata().unwrap().len() as usize - 4096], 4096)
                .unwrap()
        },
        |file| file.set_len(10_000).unwrap(),
    ];
    for damage in damages {
        let world = world_with_a_canary();
        damage(&fs::File::options().write(true).open(world.database()).unwrap());
        for command in ["search canary", "history", "purge session a --confirm"] {
            world.ask(command).fails(2, "is damaged");
        }
        let ran = world.sh("--session s", "echo result; exit 7");
        ran.fails(7, "is damaged");
        assert_eq!(ran.stdout, "result\n");
        assert!(world.stock()["error"].as_str().unwrap().contains("is damaged"));

        assert!(world.ask("purge project").ok().contains("unread") && world.database().exists());
        world.ask("purge project --confirm").ok();
        assert!(!world.is_on_disk("store.db"));
        world.put("", "a new start");
    }
}

#[test]
fn a_newer_format_is_refused_and_left_as_it_is() {
    let world = world_with_a_canary();
    let database = world.database();
    rusqlite::Connection::open(&database).unwrap().pragma_update(None, "user_version", 99).unwrap();
    let before = fs::read(&database).unwrap();
    world.write("a.txt", "text");
    for command in ["search canary", "index a.txt", "purge project --confirm"] {
        world.ask(command).fails(2, "format 99, which a newer fumehood wrote");
    }
    world.sh("--session s", "exit 7").fails(7, "a newer fumehood");
    assert!(fs::read(&database).unwrap() == before);
}

#[test]
fn writers_in_eight_processes_lose_nothing_to_each_other_or_to_purges() {
    let world = World::new();
    std::thread::scope(|scope| {
        for writer in 0..8 {
            let world = &world;
            scope.spawn(move || {
                for _ in 0..10 {
                    let ran =
                        world.ask(&format!("run --mode passthrough --session s{writer} true"));
                    assert!(!ran.stderr.contains("store"), "{ran:?}");
                }
            });
        }
        for _ in 0..5 {
            world.put("--session doomed", "canary");
            world.ask("purge session doomed --confirm").ok();
        }
    });
    assert_eq!(world.stock()["total"]["runs"], 80);
    assert!(!world.is_on_disk("canary"));
}
