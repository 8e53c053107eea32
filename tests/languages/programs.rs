//! How `run PROGRAM` finds and starts a program.

use crate::common::{Finish, World};
use crate::installs::executable;
use crate::{MODES, run};

#[test]
fn what_cannot_start_says_why() {
    let world = World::new();
    world.write("data.bin", [0, 1, 2]);
    executable(&world, "tool", "#!/no/such/interpreter\n");
    run(&world, &["no-such-program"]).fails(127, "no-such-program: command not found");
    run(&world, &["tool"]).fails(127, "write ./tool");
    run(&world, &["ls -l"]).fails(127, "-l shell");
    run(&world, &["A=1", "env"]).fails(127, "--env NAME=VALUE");
    run(&world, &["-l", "python", "print(1)"]).fails(125, "pass code with -c");
    run(&world, &["./missing"]).fails(127, "no such file");
    run(&world, &["./tool"]).fails(127, "needs /no/such/interpreter");
    run(&world, &["/usr/bin"]).fails(126, "it is a folder");
    world.write(world.outside.join("plain"), "");
    world.fumehood(["run", "plain"]).env("PATH", &world.outside).ran().fails(126, "not executable");
}

#[test]
fn a_program_keeps_the_name_that_it_was_called_by() {
    let world = World::new();
    for mode in MODES {
        assert_eq!(run(&world, &["--mode", mode, "sh", "-c", "echo $0"]).ok(), "sh\n");
    }
}

#[test]
fn a_script_with_no_first_line_is_run_by_the_shell() {
    let world = World::new();
    executable(&world, "tool", "echo \"$1\"");
    assert_eq!(run(&world, &["./tool", "one"]).ok(), "one\n");
}

#[test]
fn an_executable_with_no_first_line_goes_by_its_extension() {
    let world = World::new();
    executable(&world, "plain.py", "print(6 * 7)");
    executable(&world, "odd.py", "#!/bin/sh\necho $((6 * 7))");
    for script in ["plain.py", "./plain.py", "odd.py"] {
        assert_eq!(run(&world, &[script]).ok(), "42\n");
    }
}

#[test]
fn env_reads_its_own_options() {
    let world = World::new();
    executable(&world, "tool", "#!/usr/bin/env -S -u HOME sh\necho \"[$HOME]\"");
    assert_eq!(run(&world, &["./tool"]).ok(), "[]\n");
}

#[test]
fn a_program_outside_every_grant_gets_only_its_own_file() {
    let world = World::new();
    world.write(world.outside.join("bin/secret"), "canary");
    executable(
        &world,
        world.outside.join("bin/tool"),
        "#!/bin/sh\necho ran; cat \"${0%/*}/secret\"",
    );
    for mode in MODES {
        let ran = run(&world, &["--mode", mode, "../outside/bin/tool"]);
        assert_eq!(
            ran.stdout,
            if mode == "passthrough" { "ran\ncanary" } else { "ran\n" },
            "{ran:?}"
        );
    }
}

#[test]
fn with_no_path_and_no_home_the_system_is_searched() {
    let world = World::new();
    let mut command = world.fumehood(["run", "sh", "-c", "echo 1 | cat"]);
    assert_eq!(command.env_remove("PATH").env_remove("HOME").ran().ok(), "1\n");
}
