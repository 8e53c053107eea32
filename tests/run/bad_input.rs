//! Bad input gets the right result or a clear error.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use crate::common::{Finish, World};
use crate::support::*;

#[test]
fn bad_options_are_refused_before_the_payload_starts() {
    let world = World::new();
    for (options, message) in [
        ("-r /no/such/path", "No such file"),
        ("-w /proc/sys", "never writable"),
        ("--memory 12XB", "--memory: `12XB` is not a size"),
        ("--memory 512", "add a unit, as in 512M"),
        ("--hide a.txt,b.txt", "--hide takes one pattern"),
        ("--tmp-size 0", "above zero"),
        ("--timeout 5parsecs", "not a duration"),
        ("--timeout 2M", "minutes or months"),
        ("--processes 0", "whole number"),
        ("--forward 70000", "whole number"),
        ("--hide [", "bad pattern"),
        ("--hide ../x", "bad pattern"),
        ("--unhide !x", "bad pattern"),
        ("--env =x", "needs a name"),
        ("--env A,B", "repeat it for each"),
        ("--mode auto,confined", "give one at a time"),
        ("--net all", "none, host"),
        ("--require netwrok", "did you mean `network`?"),
        ("--mode=", "empty"),
        ("--frobnicate", "--frobnicate"),
    ] {
        let ran = world.sh(options, "echo ran");
        ran.fails(125, message);
        assert_eq!(ran.stdout, "");
    }
    world.fumehood(["run"]).ran().fails(125, "nothing to run");
    world.fumehood(["run", "-c", "1"]).ran().fails(125, "needs a language");
    world.fumehood(["run", "-l", "pyhton", "-c", "1"]).ran().fails(125, "python");
    world.fumehood(["run", "-f", "missing.py"]).ran().fails(125, "missing.py");
    world.fumehood(["policy", "frobnicate"]).ran().fails(2, "frobnicate");
}

#[test]
fn bytes_that_are_not_utf8_pass_through_arguments_variables_and_paths() {
    each(&ALL_MODES, |world, mode| {
        let odd = |bytes: &'static [u8]| OsStr::from_bytes(bytes);
        let project = world.mkdir(odd(b"caf\xe9"));
        world.write(project.join(odd(b"\xff/.env")), CANARY);
        let mut command = world.fumehood(["run"]);
        command.args(mode.split(' ')).args([
            odd(b"--env"),
            odd(b"SET=\xfe"),
            odd(b"--env"),
            odd(b"PASSED"),
        ]);
        command.args(["sh", "-c", "printf %s \"$0$SET$PASSED\"; cat */.env"]).arg(odd(b"\xff"));
        let output = command
            .env("PASSED", odd(b"\xfd"))
            .env(odd(b"\xfc"), "x")
            .current_dir(project)
            .output()
            .unwrap();
        assert_eq!(
            output.stdout,
            [&b"\xff\xfe\xfd"[..], if mode == PASSTHROUGH { CANARY.as_bytes() } else { b"" }]
                .concat()
        );
    });
}

#[test]
fn closed_or_broken_streams_cause_no_panic() {
    let world = World::new();
    let with = |rest: &str| unsandboxed(&world, &format!("{} {rest}", world.binary.display()));
    assert_eq!(with("run sh -c 'echo lost; exit 4' >&- <&-").code, 4);
    assert_eq!(with("run sh -c 'echo kept; echo lost >&2' 2>&-").ok(), "kept\n");
    with("run echo lost >/dev/full").fails(1, "No space left");
    with("run --json true >/dev/full").fails(1, "No space left");
    for command in ["run --json true", "doctor", "policy schema", "completions bash", "--help"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let ran = world.fumehood(command.split(' ')).stdout(writer).ran();
        assert_eq!((ran.code, &*ran.stderr), (0, ""), "{command}");
    }
}

#[test]
fn no_home_and_no_path_are_fine() {
    each(&ALL_MODES, |world, mode| {
        assert_eq!(world.snippet(mode, "python", "print(6*7)").env_clear().ran().ok(), "42\n");
    });
}

#[test]
fn a_secret_passed_as_a_plain_variable_gets_a_hint() {
    let ran = World::new().sh("--env API_TOKEN=hunter22 --env COLOUR=red", "true");
    ran.fails(0, "--cred API_TOKEN");
    assert!(!ran.stderr.contains("hunter22") && !ran.stderr.contains("COLOUR"));
}

#[test]
fn a_umask_takes_no_rights_from_the_owner_and_still_binds_others() {
    each(&ALL_MODES, |world, mode| {
        let script = format!(
            "umask 777; {} run {mode} -l shell -c 'umask; cd $TMPDIR; cp /bin/true . && ./true'",
            world.binary.display()
        );
        assert_eq!(unsandboxed(world, &script).ok(), "0077\n");
        assert_eq!(listing(&world.tmp), [""; 0]);
    });
}
