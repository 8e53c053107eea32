//! No file in the project can turn another folder of the host into a grant.
//!
//! Each test has a control in which the same thing, put where the user controls it, is granted.

use std::path::{Path, PathBuf};

use crate::common::World;
use crate::installs::{executable, link};
use crate::{SANDBOXES, User, install, text};

/// Something that looks like a Python in a folder that nothing grants: its program, and its secret.
fn decoy(world: &World) -> (PathBuf, [PathBuf; 1]) {
    (install(world, &world.outside, "python3", "canary"), [world.outside.join("lib/says")])
}

fn venv(world: &World, at: &Path, python: &Path, home: &Path) {
    world.write(at.join("pyvenv.cfg"), format!("home = {}\n", text(home)));
    link(world, at.join("bin/python"), python);
    link(world, at.join("bin/python3"), "python");
}

#[test]
fn not_by_a_virtual_environment() {
    for by_link in [true, false] {
        let world = World::new();
        let (decoy, secret) = decoy(&world);
        let (python, home) = if by_link {
            (decoy.as_path(), Path::new("/usr/bin"))
        } else {
            (Path::new("/bin/true"), decoy.parent().unwrap())
        };
        venv(&world, &world.project.join(".venv"), python, home);
        let active = User::with_path(&world, &[&text(world.project.join(".venv/bin"))]);
        let active = active.set("VIRTUAL_ENV", world.project.join(".venv"));
        active.cannot_read(&[], &secret);
        active.is_refused("python3", "outside the sandbox");
        let inactive = User::with_path(&world, &[]);
        inactive.cannot_read(&[], &secret);
        inactive
            .run(&["-l", "python", "-c", ""])
            .fails(126, &format!("-r {}`", text(&world.outside)));
        active.run(&["-r", &text(&world.outside), "python3"]).ok();

        venv(&world, &world.home.join("venv"), python, home);
        let control = User::with_path(&world, &["venv/bin"]);
        assert_eq!(control.run(&["cat", &text(&secret[0])]).ok(), "canary");
        control.cannot_read(&["-w", &text(world.home.join("venv"))], &secret);
    }
}

#[test]
fn not_by_a_version_file() {
    let world = World::new();
    let (_, secret) = decoy(&world);
    let outside = text(&world.outside);
    for store in
        [".pyenv/versions/3/envs", ".asdf/installs/python", ".local/share/mise/installs/python"]
    {
        world.mkdir(world.home.join(store));
    }
    let user = User::with_path(&world, &[".pyenv/shims", ".asdf/shims", ".local/share/mise/shims"]);
    let up = "../../../outside";
    for version in [
        up,
        &outside,
        &format!("3/envs/../../{up}"),
        &format!("python-{up}"),
        &format!("path:{outside}"),
    ] {
        world.write(".python-version", version);
        world.write(
            ".tool-versions",
            format!("python {version} ../{version}\n../../.. outside\n{outside} .\n"),
        );
        world
            .write("mise.toml", format!("[tools]\npython = ['{version}', '../../../{version}']\n"));
        user.cannot_read(&[], &secret);
        user.is_refused("python3", "not installed");
    }
    link(&world, world.home.join(".pyenv/versions/linked"), &world.outside);
    world.write(".python-version", "linked");
    user.gets("python3", "canary");
}

#[test]
fn a_version_file_is_neither_quoted_nor_waited_for() {
    let world = World::new();
    let user = User::with_path(&world, &[".pyenv/shims"]);
    let file = link(&world, ".python-version", &user.canaries(&["secret"])[0]);
    let ran = user.run(&["sh", "-c", "python3; grep -rs '' ~/"]);
    assert!(
        ran.stderr.contains("not installed") && !format!("{ran:?}").contains("canary"),
        "{ran:?}"
    );
    std::fs::remove_file(file).unwrap();
    user.outside("mkdir .venv; mkfifo .python-version .venv/pyvenv.cfg").ok();
    user.run(&["true"]).ok();
}

#[test]
fn not_by_a_link_on_path() {
    let world = World::new();
    let (decoy, secret) = decoy(&world);
    let folder = decoy.parent().unwrap();
    link(&world, "node_modules/.bin", folder);
    link(&world, "tools", folder);
    link(&world, "bin/python3", &decoy);
    link(&world, "jdk", &world.outside);
    link(&world, "cargo/registry", &world.outside);
    link(&world, world.home.join("bin/by-way-of-project"), world.project.join("bin/python3"));
    let inside = |name| text(world.project.join(name));
    let user = User::with_path(&world, &[&inside("tools"), &inside("bin"), "bin"]);
    let user = user.set("JAVA_HOME", inside("jdk")).set("CARGO_HOME", inside("cargo"));
    user.cannot_read(&[], &secret);
    user.is_refused("python3", "outside the sandbox");
    User::with_path(&world, &[]).set("PATH", "tools:/usr/bin:/bin").cannot_read(&[], &secret);

    link(&world, world.home.join("tools"), folder);
    User::with_path(&world, &["tools"]).gets("python3", "canary");
}

#[test]
fn not_by_the_program_or_its_first_line() {
    let world = World::new();
    let (decoy, _) = decoy(&world);
    let first_line = format!("#!{}\n", text(&decoy));
    link(&world, "link", &decoy);
    executable(&world, "script", &first_line);
    let user = User::with_path(&world, &[]);
    for mode in SANDBOXES {
        user.run(&[mode, "./link"]).fails(126, "outside the sandbox");
        user.run(&[mode, "./script"]).fails(126, "outside the sandbox");
        user.run(&[mode, "-l", "python", "-c", &first_line]).fails(126, "outside the sandbox");
    }
    let own = executable(&world, world.home.join("script"), &first_line);
    assert_eq!(user.run(&[&text(own)]).ok(), "canary");
}

/// Another run could turn such a link towards a secret between the check and the grant.
#[test]
fn not_by_way_of_a_link_in_a_folder_that_others_may_write() {
    let world = World::new();
    install(&world, ".local/share/uv/python/3.13.1", "python3", "uv");
    let user = User::with_path(&world, &[&text(world.project.join(".venv/bin"))]);
    let store = world.home.join(".local/share/uv/python");
    for (folder, is_trusted) in [(&world.outside, false), (&store, true)] {
        let alias = link(&world, folder.join("3.13"), store.join("3.13.1"));
        user.outside("rm -rf .venv").ok();
        venv(&world, &world.project.join(".venv"), &alias.join("bin/python3"), &alias.join("bin"));
        if is_trusted { user.gets("python3", "uv") } else { user.is_refused("python3", "outside") }
    }
}

#[test]
fn a_loop_of_links_does_no_harm() {
    let world = World::new();
    link(&world, world.home.join("bin/a"), "a");
    link(&world, ".venv", ".venv");
    User::with_path(&world, &["bin", "bin/a"]).run(&["true"]).ok();
}
