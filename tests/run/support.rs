//! What the tests of `run` share.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use rustix::process::{Pid, Signal};

use crate::common::{Finish, Ran, World};

pub const ISOLATED: &str = "--mode isolated";
pub const CONFINED: &str = "--mode confined";
pub const PASSTHROUGH: &str = "--mode passthrough";
pub const REAL_MODES: [&str; 2] = [ISOLATED, CONFINED];
pub const ALL_MODES: [&str; 3] = [ISOLATED, CONFINED, PASSTHROUGH];
pub const CANARY: &str = "canary-5f1e0c9b7a";

/// Calls `test` as each user, with each of these options.
pub fn each(options: &[&str], test: impl Fn(&World, &str)) {
    for option in options {
        for world in World::each_user() {
            println!("{option}, as root: {}", world.is_root());
            test(&world, option);
        }
    }
}

/// The same script with no sandbox at all.
pub fn unsandboxed(world: &World, script: &str) -> Ran {
    world.command("bash").args(["-c", script]).ran()
}

/// Asserts that a shell script prints the canary with no sandbox, and runs without doing so inside.
#[track_caller]
pub fn leaks_only_outside(world: &World, options: &str, script: &str) {
    let inside = world.sh(options, &format!("echo started; {script}"));
    assert!(inside.stdout.starts_with("started"), "{script}: {inside:#?}");
    assert!(!format!("{inside:?}").contains(CANARY), "{script}: {inside:#?}");
    let control = unsandboxed(world, script);
    assert!(control.stdout.contains(CANARY), "the control of {script}: {control:#?}");
}

pub fn read(path: impl AsRef<Path>) -> String {
    std::fs::read_to_string(path).unwrap()
}

pub fn listing(folder: &Path) -> Vec<String> {
    let names = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name());
    let mut names: Vec<_> = names.map(|name| name.into_string().unwrap()).collect();
    names.sort();
    names
}

/// A process that a test talks to while it runs.
pub struct Live {
    pub child: Child,
    stdout: BufReader<ChildStdout>,
}

impl Live {
    pub fn start(mut command: Command) -> Self {
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        Self { stdout: BufReader::new(child.stdout.take().unwrap()), child }
    }

    pub fn line(&mut self) -> String {
        let mut line = String::new();
        self.stdout.read_line(&mut line).unwrap();
        line.trim_end().to_owned()
    }

    pub fn signal(&self, signal: Signal) {
        rustix::process::kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Closes its stdin, and waits.
    pub fn finish(mut self) -> Ran {
        drop(self.child.stdin.take());
        let mut stdout = Vec::new();
        self.stdout.read_to_end(&mut stdout).unwrap();
        std::process::Output { stdout, ..self.child.wait_with_output().unwrap() }.into()
    }
}

/// Tells whether any process of a run is alive: each inherits a lock on one file of the project.
pub struct Pulse(std::fs::File);

impl Pulse {
    /// The shell lines that take the lock.
    pub const HOLD: &str = "exec 9<pulse; flock -s 9";

    pub fn new(world: &World) -> Self {
        Self(std::fs::File::open(world.write("pulse", "")).unwrap())
    }

    pub fn beats(&self) -> bool {
        self.0.try_lock().map(|()| self.0.unlock().unwrap()).is_err()
    }
}
