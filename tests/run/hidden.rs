//! Hidden files.

use std::os::unix::fs::symlink;

use crate::common::{Finish, World};
use crate::support::*;

/// A project in one of the run's own temporary folders is hidden by other means than one elsewhere.
fn worlds() -> Vec<World> {
    World::each_user().into_iter().chain(World::each_user_under("/tmp")).collect()
}

fn readable(world: &World, options: &str) -> Vec<String> {
    let ran = world.sh(options, "find . -type f 2>/dev/null | sort | while read -r file; do cat \"$file\" 2>/dev/null; done; true");
    ran.ok().lines().map(str::to_owned).collect()
}

/// Each file holds its own name.
fn plant(world: &World, names: &[&str]) {
    names.iter().for_each(|name| _ = world.write(name, format!("{name}\n")));
}

#[test]
fn default_patterns_hide_secrets_and_spare_source() {
    let spared = [
        ".env.example",
        "a/b/plain.txt",
        "credentials.py",
        "credentials/client.go",
        "node_modules/x/test.pem",
        "target/x.key",
    ];
    let hidden = [
        ".env",
        ".env.local",
        ".aws/config",
        "a/b/credentials.json",
        "a/id_rsa",
        "credentials/prod.txt",
        "tls/server.key",
        ".npmrc",
    ];
    for world in worlds() {
        plant(&world, &[&spared[..], &hidden].concat());
        for options in [ISOLATED, CONFINED, "-w .", "--overlay"] {
            assert_eq!(readable(&world, options), spared, "{options}");
        }
        assert_eq!(readable(&world, PASSTHROUGH).len(), spared.len() + hidden.len());
    }
}

#[test]
fn a_name_with_a_comma_can_be_hidden() {
    each(&REAL_MODES, |world, mode| {
        plant(world, &["a,b", "sub/c,d", "z.txt"]);
        assert_eq!(readable(world, mode).len(), 3);
        assert_eq!(readable(world, &format!(r"{mode} --hide a,b --hide c\,d")), ["z.txt"]);
    });
}

#[test]
fn a_users_pattern_spares_nothing() {
    each(&REAL_MODES, |world, mode| {
        plant(
            world,
            &["a.py", "data/a.csv", "data/b.csv", "node_modules/x/a.py", "sub/data/c.csv", "z.txt"],
        );
        let left = |options: &str| readable(world, &format!("{mode} {options}")).join(" ");
        assert_eq!(left("--hide *.py --hide *.csv"), "z.txt");
        assert_eq!(left("--hide *.py --hide data/"), "z.txt");
        assert_eq!(left("--hide *.py --hide /data"), "sub/data/c.csv z.txt");
        assert_eq!(
            left("--hide **/*.py --hide data/*.csv --unhide b.csv"),
            "data/b.csv sub/data/c.csv z.txt"
        );
        assert_eq!(left("--hide * --unhide z.txt"), "z.txt");
        assert_eq!(left(&format!("--hide {}/**/*.{{py,csv}}", world.project.display())), "z.txt");
        world.sh(mode, "cat /etc/os-release").ok();
        assert_eq!(
            world.sh(&format!("{mode} --hide /etc/os-release"), "cat /etc/os-release").code,
            1
        );
    });
}

#[test]
fn unhide_waives_the_guarantee() {
    each(&REAL_MODES, |world, mode| {
        plant(world, &[".env", "id_rsa"]);
        let result = world.sh(&format!("{mode} --json --unhide .env"), "cat .env id_rsa").json();
        assert_eq!(
            (&result["stdout"], &result["guarantees"]["waived"][0]),
            (&".env\n".into(), &"hidden-files".into())
        );
    });
}

#[test]
fn a_hidden_file_stays_hidden_under_any_other_name() {
    for options in [ISOLATED, CONFINED, "-w .", "--overlay"] {
        for world in worlds() {
            let secret = world.write("config/.env", CANARY);
            world.write("real-settings", CANARY);
            symlink("real-settings", world.project.join(".env.production")).unwrap();
            symlink("config/.env", world.project.join("soft")).unwrap();
            std::fs::hard_link(&secret, world.project.join("hard")).unwrap();
            for script in [
                "cat soft",
                "cat hard",
                "cat .env.production",
                "cat ./config/../config//.env",
                "cat /proc/self/cwd/config/.env /proc/self/root$PWD/config/.env",
                "ln -s $PWD/config/.env $TMPDIR/link; cat $TMPDIR/link",
                "ln config/.env $TMPDIR/copy; ln config/.env copy; cat $TMPDIR/copy copy",
                "chmod 644 config/.env; cat config/.env",
                "mv config moved; cat moved/.env config/.env",
            ] {
                leaks_only_outside(&world, options, script);
            }
        }
    }
}

#[test]
fn a_writable_grant_keeps_hidden_files_whole_and_in_place() {
    for world in worlds() {
        let secret = world.write("a/b/.env", CANARY);
        let script = "echo x >a/b/.env; rm -f a/b/.env; mv a/b/.env out; perl -e 'rename \"a/b\", \"c\"; rename \"a\", \"d\"'
            touch a/b/new && perl -e 'rename \"a/b/new\", \"moved\" or die'";
        world.sh("-w .", script).ok();
        assert_eq!(
            (read(secret), listing(&world.project)),
            (CANARY.into(), vec!["a".into(), "moved".into()])
        );
    }
}

#[test]
fn a_hidden_file_stays_hidden_when_the_host_replaces_it() {
    for options in [ISOLATED, CONFINED, "--overlay", PASSTHROUGH] {
        for world in worlds() {
            let secret = world.write(".env", "old");
            let mut run =
                Live::start(world.snippet(options, "shell", "echo ready; read -r; cat .env"));
            assert_eq!(run.line(), "ready");
            std::fs::rename(world.write("saved", CANARY), secret).unwrap();
            assert_eq!(run.finish().stdout.contains(CANARY), options == PASSTHROUGH, "{options}");
        }
    }
}

#[test]
fn a_folder_that_cannot_be_scanned_is_hidden() {
    let world = World::ordinary();
    world.write("closed/.env", CANARY);
    for options in [ISOLATED, CONFINED, "-w ."] {
        unsandboxed(&world, "chmod 100 closed").ok();
        leaks_only_outside(&world, options, "chmod 700 closed; cat closed/.env");
    }
}

#[test]
fn confined_refuses_a_writable_grant_that_holds_a_hidden_file() {
    each(&[CONFINED], |world, mode| {
        world.write(".env", CANARY);
        world.mkdir("out");
        let refused = world.sh(&format!("{mode} -w ."), "cat .env");
        refused.fails(125, "narrower folder with -w");
        refused.fails(125, "--unhide");
        world.sh(&format!("{mode} -w out"), "touch out/file").ok();
        assert_eq!(world.sh(&format!("{mode} -w . --unhide .env"), "cat .env").ok(), CANARY);
    });
}

#[test]
fn a_link_in_the_project_does_not_get_another_file_run_and_quoted() {
    let world = World::new();
    symlink(
        world.write(world.home.join("notes"), format!("{CANARY} (")),
        world.project.join("script.py"),
    )
    .unwrap();
    let run = |mode| world.fumehood(["run", "--mode", mode, "script.py"]).ran();
    run("passthrough").fails(1, CANARY);
    run("isolated").fails(125, "a link in the project");
}

#[test]
fn a_hidden_file_is_not_run_or_granted_by_accident() {
    let world = World::new();
    world.write(".env", CANARY);
    for args in [&["run", "-l", "python", "-f", ".env"][..], &["run", "-r", ".env", "cat", ".env"]]
    {
        let ran = world.fumehood(args).ran();
        ran.fails(125, "--unhide");
        assert!(!format!("{ran:?}").contains(CANARY));
    }
}
