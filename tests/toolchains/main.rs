//! The programs inside are the ones that the user gets outside, and finding them grants no more.

#[path = "../common/mod.rs"]
mod common;

mod compatibility;
mod installs;
mod managers;
mod narrowness;
mod real;
mod steering;
mod work;

use std::path::{Path, PathBuf};

use common::{Finish, Ran, World};

const SANDBOXES: [&str; 2] = ["--mode=isolated", "--mode=confined"];

/// Installs a stand-in that prints `says`, which it reads from its library folder.
fn install(world: &World, prefix: impl AsRef<Path>, command: &str, says: &str) -> PathBuf {
    let prefix = world.home.join(prefix);
    let library = world.write(prefix.join("lib/says"), says);
    let script = format!("#!/bin/sh\ncat '{}'\n", library.display());
    installs::executable(world, prefix.join("bin").join(command), &script)
}

/// A user with a PATH and variables of their own.
struct User<'a> {
    world: &'a World,
    env: Vec<(&'static str, String)>,
}

impl<'a> User<'a> {
    /// Relative folders start at HOME.
    fn with_path(world: &'a World, folders: &[&str]) -> Self {
        let folders: Vec<_> = folders.iter().map(|folder| world.home.join(folder)).collect();
        let path = installs::path_with(&folders.iter().map(PathBuf::as_path).collect::<Vec<_>>());
        Self { world, env: vec![("PATH", path)] }
    }

    fn set(mut self, name: &'static str, value: impl AsRef<Path>) -> Self {
        self.env.push((name, text(value)));
        self
    }

    fn run(&self, args: &[&str]) -> Ran {
        self.world.fumehood(["run"]).args(args).envs(self.env.clone()).ran()
    }

    fn outside(&self, script: &str) -> Ran {
        self.world.command("/bin/sh").args(["-c", script]).envs(self.env.clone()).ran()
    }

    /// Asserts what a command prints, both as the program and when a shell starts it.
    #[track_caller]
    fn gets(&self, command: &str, expected: &str) {
        for mode in SANDBOXES {
            assert_eq!(self.run(&[mode, command]).ok(), expected, "{mode}");
            assert_eq!(self.run(&[mode, "sh", "-c", command]).ok(), expected, "{mode}");
        }
    }

    /// Asserts that a command fails with a message, however it is started.
    #[track_caller]
    fn is_refused(&self, command: &str, message: &str) {
        for mode in SANDBOXES {
            for ran in [self.run(&[mode, command]), self.run(&[mode, "sh", "-c", command])] {
                assert!(matches!(ran.code, 126 | 127) && ran.stderr.contains(message), "{ran:?}");
            }
        }
    }

    /// Asserts that files with a canary in them are readable outside, and in no sandbox.
    #[track_caller]
    fn cannot_read(&self, options: &[&str], files: &[PathBuf]) {
        let quoted: Vec<_> = files.iter().map(|file| format!("'{}'", file.display())).collect();
        let script = format!("echo ran; cat {}", quoted.join(" "));
        assert_eq!(self.outside(&script).ok().matches("canary").count(), files.len());
        for mode in SANDBOXES {
            let ran = self.run(&[options, &[mode, "/bin/sh", "-c", &script]].concat());
            assert_eq!(ran.stdout, "ran\n", "{mode}: {ran:?}");
        }
    }

    /// Plants canaries. Relative paths start at HOME.
    fn canaries(&self, paths: &[&str]) -> Vec<PathBuf> {
        paths
            .iter()
            .map(|path| self.world.write(self.world.home.join(path), format!("canary {path}\n")))
            .collect()
    }
}

fn text(path: impl AsRef<Path>) -> String {
    path.as_ref().to_str().unwrap().to_owned()
}
