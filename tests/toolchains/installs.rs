//! Puts toolchains into a scratch world.
#![allow(dead_code, reason = "each test binary uses a part of this")]

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::common::{self, Finish, SYSTEM_PATH, World};

pub fn path_with(folders: &[&Path]) -> String {
    folders.iter().map(|folder| format!("{}:", folder.display())).collect::<String>() + SYSTEM_PATH
}

/// Another process writes it: a file that is open for writing while a thread forks cannot be run.
pub fn executable(world: &World, path: impl AsRef<Path>, content: &str) -> PathBuf {
    let path = world.project.join(path);
    world.mkdir(path.parent().unwrap());
    let mut writer = world.command("sh");
    writer.args(["-c", r#"cat >"$0" && chmod 755 "$0""#]).arg(&path).ran_with_input(content).ok();
    path
}

pub fn link(world: &World, path: impl AsRef<Path>, target: impl AsRef<Path>) -> PathBuf {
    let path = world.project.join(path);
    world.mkdir(path.parent().unwrap());
    symlink(target, &path).unwrap();
    world.own(&path);
    path
}

/// Copies a tree, by hard links where it can, for a user who may not reach the original.
pub fn copy(world: &World, from: &Path, to: &Path) {
    world.mkdir(to.parent().unwrap());
    let copies = |options| Command::new("cp").arg(options).args([from, to]).ran().code == 0;
    assert!(copies("-alT") || copies("-afT"), "cannot copy {from:?}");
}

/// Installs the Rust that runs these tests in the world's HOME, as rustup lays it out.
pub fn rustup(world: &World) -> bool {
    let sysroot = Command::new("rustc").args(["--print", "sysroot"]).ran();
    let sysroot = PathBuf::from(sysroot.ok().trim());
    let path = std::env::var_os("PATH").unwrap();
    let proxy = std::env::split_paths(&path)
        .map(|folder| folder.join("rustup"))
        .find(|proxy| proxy.exists());
    let Some(proxy) = proxy.filter(|_| sysroot.parent().unwrap().ends_with("toolchains")) else {
        common::skip("Rust was not installed with rustup");
        return false;
    };
    let name = sysroot.file_name().unwrap().to_str().unwrap();
    for part in ["bin", "lib"] {
        copy(
            world,
            &sysroot.join(part),
            &world.home.join(".rustup/toolchains").join(name).join(part),
        );
    }
    let settings = format!("version = \"12\"\ndefault_toolchain = \"{name}\"\n");
    world.write(world.home.join(".rustup/settings.toml"), settings);
    copy(world, &fs::canonicalize(proxy).unwrap(), &world.home.join(".cargo/bin/rustup"));
    for name in ["cargo", "rustc", "rustdoc"] {
        link(world, world.home.join(".cargo/bin").join(name), "rustup");
    }
    true
}

/// A path among the runtimes that scripts/test-toolchains installs.
pub fn extra(path: &str) -> PathBuf {
    let root = std::env::var_os("FUMEHOOD_TEST_RUNTIMES").expect("run scripts/test-toolchains");
    Path::new(&root).join(path).canonicalize().unwrap()
}
