//! Hosts that refuse a step, and grants of every kind.

use std::os::unix::fs::symlink;

use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

use crate::common::{Finish, Ran, World, skip};
use crate::support::*;

/// A system call to fail: its number, an argument's index, mask and value, and the errno.
type Refusal = (i64, Option<(u8, u64, u64)>, i32);

/// Runs `work` on a thread whose children all meet this refusal.
fn refusing<T: Send>((number, argument, errno): Refusal, work: impl FnOnce() -> T + Send) -> T {
    let rule = argument.map(|(index, mask, value)| {
        let condition = SeccompCondition::new(
            index,
            SeccompCmpArgLen::Dword,
            SeccompCmpOp::MaskedEq(mask),
            value,
        );
        SeccompRule::new(vec![condition.unwrap()]).unwrap()
    });
    let (rules, arch) =
        ([(number, Vec::from_iter(rule))].into(), std::env::consts::ARCH.try_into().unwrap());
    let filter =
        SeccompFilter::new(rules, SeccompAction::Allow, SeccompAction::Errno(errno as u32), arch);
    let program: BpfProgram = filter.unwrap().try_into().unwrap();
    std::thread::scope(|scope| {
        let thread = scope.spawn(|| {
            seccompiler::apply_filter(&program).unwrap();
            work()
        });
        thread.join().unwrap()
    })
}

const NEW_USER: u64 = libc::CLONE_NEWUSER as u64;
const NO_NAMESPACES: Refusal = (libc::SYS_clone, Some((0, NEW_USER, NEW_USER)), libc::EPERM);
const READ_ONLY: u64 = libc::MS_RDONLY;

#[test]
fn a_refused_step_makes_auto_confined_and_isolated_refuse() {
    let refusals = [
        (NO_NAMESPACES, "create a user namespace"),
        ((libc::SYS_clone, Some((0, NEW_USER, NEW_USER)), libc::ENOSPC), "create a user namespace"),
        ((libc::SYS_unshare, None, libc::EPERM), "create a network namespace"),
        ((libc::SYS_sethostname, None, libc::EPERM), "set the host name"),
        (
            (libc::SYS_ioctl, Some((1, 0xffff, libc::SIOCSIFFLAGS)), libc::EPERM),
            "bring up loopback",
        ),
        ((libc::SYS_mount, None, libc::EACCES), "mount inside a user namespace"),
        ((libc::SYS_mount, Some((3, READ_ONLY, READ_ONLY)), libc::EPERM), "mount a fresh /proc"),
        ((libc::SYS_mount_setattr, None, libc::ENOSYS), "make mounts read-only"),
        ((libc::SYS_pivot_root, None, libc::EPERM), "change the root"),
    ];
    for world in World::each_user() {
        let secret = world.write(world.home.join("secret"), CANARY);
        let script = format!("echo ran; cat {} 2>/dev/null; true", secret.display());
        for (refusal, step) in refusals {
            let [auto, isolated] =
                refusing(refusal, || ["--json", ISOLATED].map(|mode| world.sh(mode, &script)));
            assert_eq!(
                (&auto.json()["mode"], &auto.json()["stdout"]),
                (&"confined".into(), &"ran\n".into()),
                "{step}"
            );
            assert!(
                auto.stderr.lines().count() == 1 && auto.stderr.contains("file-metadata"),
                "{auto:#?}"
            );
            isolated.fails(125, step);
            assert_eq!(isolated.stdout, "");
        }
    }
}

#[test]
fn a_host_without_clone3_or_pidfd_getfd_is_still_isolated() {
    for world in World::each_user() {
        for refusal in
            [(libc::SYS_clone3, None, libc::ENOSYS), (libc::SYS_pidfd_getfd, None, libc::EPERM)]
        {
            let result = refusing(refusal, || world.sh("--json", "echo ran")).json();
            assert_eq!((&result["mode"], &result["stdout"]), (&"isolated".into(), &"ran\n".into()));
        }
    }
}

#[test]
fn a_shortage_that_another_run_can_cause_does_not_make_auto_confined() {
    let world = World::new();
    for errno in [libc::ETOOMANYREFS, libc::ENOMEM] {
        refusing((libc::SYS_mount, None, errno), || world.sh("", "true"))
            .fails(125, "cannot mount");
    }
}

#[test]
fn auto_refuses_what_confined_cannot_enforce() {
    let world = World::new();
    for (options, named) in [("--overlay", "--overlay"), ("--require processes", "processes")] {
        let ran = refusing(NO_NAMESPACES, || world.sh(options, "echo ran"));
        ran.fails(125, named);
        assert_eq!(ran.stdout, "");
    }
}

#[test]
fn no_landlock_or_no_seccomp_never_means_running_unconfined() {
    each(&["", ISOLATED, CONFINED], |world, mode| {
        for (number, errno, message) in [
            (libc::SYS_landlock_create_ruleset, libc::ENOSYS, "built without Landlock"),
            (libc::SYS_landlock_create_ruleset, libc::EOPNOTSUPP, "Landlock is switched off"),
            (libc::SYS_landlock_add_rule, libc::EPERM, "cannot grant"),
            (libc::SYS_landlock_restrict_self, libc::EPERM, "apply the Landlock rules"),
            (libc::SYS_seccomp, libc::EINVAL, "install the seccomp filter"),
            (libc::SYS_capset, libc::EPERM, "drop capabilities"),
        ] {
            let ran = refusing((number, None, errno), || world.sh(mode, "echo ran"));
            ran.fails(125, message);
            assert_eq!(ran.stdout, "");
        }
    });
}

#[test]
fn doctor_tries_each_mode_and_prints_the_fix() {
    let world = World::ordinary();
    let doctor = || world.fumehood(["doctor", "--json"]).ran();
    let works = |ran: &Ran| [0, 1, 2].map(|mode| ran.json()["modes"][mode]["works"] == true);
    let healthy = doctor();
    assert_eq!((healthy.code, works(&healthy)), (0, [true; 3]));
    assert_eq!(healthy.json()["overlay"]["works"], true);

    let in_container = refusing(NO_NAMESPACES, doctor);
    assert_eq!((in_container.code, works(&in_container)), (0, [false, true, true]));
    assert!(in_container.json()["modes"][0]["fix"].as_str().unwrap().contains("--security-opt"));

    let switched_off =
        refusing((libc::SYS_landlock_create_ruleset, None, libc::EOPNOTSUPP), doctor);
    assert_eq!((switched_off.code, works(&switched_off)), (1, [false, false, true]));
    assert!(switched_off.json()["modes"][1]["fix"].as_str().unwrap().contains("lsm="));
}

#[test]
fn a_read_only_grant_works_from_a_locked_mount_and_covers_its_submounts() {
    each(&REAL_MODES, |world, mode| {
        let script = format!(
            "set -e; cd {outside}; mount -t tmpfs -o nosuid,nodev,noexec tmpfs .; cd $PWD; mkdir sub
             mount -t tmpfs -o nosuid,nodev tmpfs sub; echo data >sub/file; echo {CANARY} >sub/.env; cd {project}
             {fumehood} run {mode} -r {outside} sh -c 'cd {outside}; cat sub/file sub/.env; touch new sub/new' || true
             ls {outside} {outside}/sub; touch {outside}/sub/control",
            outside = world.outside.display(),
            project = world.project.display(),
            fumehood = world.binary.display(),
        );
        let ran = world.command("unshare").args(["-Urm", "sh", "-c", &script]).ran();
        assert!(
            ran.ok().starts_with("data\n")
                && !ran.stdout.contains("new")
                && !ran.stdout.contains(CANARY),
            "{ran:#?}"
        );
    });
}

#[test]
fn a_project_under_tmp_is_visible_and_still_read_only() {
    for world in World::each_user_under("/tmp") {
        world.write("file", "data");
        for mode in REAL_MODES {
            let ran = world.sh(
                mode,
                "pwd; cat file; echo more >>file; touch new; touch $TMPDIR/own && echo ' ok'",
            );
            assert_eq!(ran.stdout, format!("{}\ndata ok\n", world.project.display()));
            assert_eq!(
                (listing(&world.project), read(world.project.join("file"))),
                (vec!["file".into()], "data".into())
            );
        }
    }
}

#[test]
fn a_working_directory_that_cannot_be_reached_is_an_error() {
    each(&ALL_MODES, |world, mode| {
        world.sh(&format!("{mode} -C missing"), "echo ran").fails(125, "cannot work in");
        let gone = format!(
            "mkdir gone; cd gone; rmdir ../gone; {} run {mode} true",
            world.binary.display()
        );
        unsandboxed(world, &gone).fails(125, "cannot reach the working directory");
    });
    each(&REAL_MODES, |world, mode| {
        unsandboxed(world, "mkdir -m 0 closed").ok();
        world.sh(&format!("{mode} -C closed"), "echo ran").fails(125, "Permission denied");
        unsandboxed(world, "rmdir closed").ok();
    });
}

#[test]
fn home_and_the_folders_above_it_are_never_the_project() {
    each(&REAL_MODES, |world, mode| {
        let notes = world.write(world.home.join("notes"), CANARY);
        for folder in [&*world.home, world.root(), "/".as_ref()] {
            let script = format!("test $PWD = $HOME && echo private; cat {}", notes.display());
            let ran = world.snippet(mode, "shell", &script).current_dir(folder).ran();
            assert_eq!(ran.stdout, "private\n");
            ran.fails(1, "is not granted as a project");
            world.sh(&format!("{mode} -C {}", folder.display()), "true").fails(125, "home folder");
        }
    });
}

#[test]
fn a_grant_may_be_a_file_a_folder_a_device_or_a_link() {
    each(&REAL_MODES, |world, mode| {
        let outside = world.outside.display();
        for name in ["file", "folder/inner", "target", "log"] {
            world.write(world.outside.join(name), format!("{name} "));
        }
        world.write(world.outside.join("sibling"), CANARY);
        symlink("folder/../target", world.outside.join("link")).unwrap();
        symlink("/nowhere", world.project.join("dangling")).unwrap();
        symlink("loop", world.project.join("loop")).unwrap();
        world.write(".env", "");
        let options = format!(
            "{mode} -r {outside}/file -r {outside}/folder -r {outside}/link -w {outside}/log -w /dev/null"
        );
        let ran = world
            .sh(&options, &format!("cd {outside}; cat file folder/inner link; echo -n more >>log"));
        assert_eq!(ran.ok(), "file folder/inner target ");
        assert_eq!(read(world.outside.join("log")), "log more");
        leaks_only_outside(world, &options, &format!("cat {outside}/sibling"));
    });
}

#[test]
fn a_device_of_ones_own_can_be_granted() {
    let world = World::new();
    let device = world.outside.join("zero");
    if world.command("mknod").arg(&device).args(["c", "1", "5"]).ran().code != 0 {
        return skip("making a device node needs root");
    }
    for mode in REAL_MODES {
        let script = format!("head -c3 {} | wc -c", device.display());
        assert_eq!(world.sh(&format!("{mode} -r {}", device.display()), &script).ok(), "3\n");
        assert_eq!(
            world.sh(&format!("{mode} -r {}", world.project.display()), &script).stdout,
            "0\n"
        );
    }
}

#[test]
fn a_link_in_the_project_cannot_redirect_a_write_grant() {
    each(&REAL_MODES, |world, mode| {
        symlink(&world.outside, world.project.join("out")).unwrap();
        world
            .sh(&format!("{mode} -w out"), "touch out/planted")
            .fails(125, "a link in the project");
        world
            .sh(&format!("{mode} --no-project -w out"), "true")
            .fails(125, "a link in the project");
        world.write("policy.toml", "read = [\"out\"]");
        world
            .sh(&format!("{mode} --policy policy.toml"), "true")
            .fails(125, "a link in the project");
        assert!(listing(&world.outside).is_empty());
    });
}

#[test]
fn guarantees_follow_what_was_applied() {
    each(&[""], |world, _| {
        let standing = |options: &str| {
            world.sh(&format!("--json {options}"), "true").json()["guarantees"].take()
        };
        let none = serde_json::json!([]);
        assert_eq!(standing("")["enforced"].as_array().unwrap().len(), 12);
        assert_eq!(
            standing(CONFINED)["missing"],
            serde_json::json!(["file-metadata", "processes"])
        );
        assert_eq!(standing("--net host")["waived"], serde_json::json!(["network"]));
        assert_eq!(
            (&standing(PASSTHROUGH)["enforced"], &standing(PASSTHROUGH)["waived"]),
            (&none, &none)
        );
        world.sh("--require network,processes", "true").ok();
        world.sh("--require network --net host", "true").fails(125, "gives up network");
        world.sh("--require processes --mode confined", "true").fails(125, "processes");
    });
}

#[test]
fn a_run_inside_a_run_is_confined_and_narrows_it_further() {
    each(&REAL_MODES, |world, mode| {
        world.write("notes", CANARY);
        let options = format!("{mode} -r {}", world.binary.display());
        let inner = |options_of_inner: &str| {
            let script = format!("{} run {options_of_inner} cat notes", world.binary.display());
            world.sh(&options, &script)
        };
        assert_eq!(inner("").ok(), CANARY);
        let narrowed = inner("--hide notes");
        narrowed.fails(1, "running confined");
        narrowed.fails(1, "notes: Permission denied");
        inner(ISOLATED).fails(125, "cannot use --mode isolated");
    });
}

#[test]
fn a_sandbox_that_was_isolated_once_never_becomes_confined() {
    use fumehood::{Mode, Payload, Policy, Sandbox};
    let sandbox = || Sandbox::new(Policy::default().no_project()).unwrap();
    let mode = |sandbox: &Sandbox| sandbox.run(&Payload::program("true")).map(|ran| ran.mode).ok();
    let (used, fresh) = (sandbox(), sandbox());
    assert_eq!(mode(&used), Some(Mode::Isolated));
    let quota_used_up = (libc::SYS_unshare, None, libc::ENOSPC);
    let modes = refusing(quota_used_up, || [mode(&used), mode(&fresh)]);
    assert_eq!(modes, [None, Some(Mode::Confined)]);
    assert_eq!(mode(&used), Some(Mode::Isolated));
}
