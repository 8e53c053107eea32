//! What the integration tests share: scratch worlds, users, and visible skips.
#![allow(dead_code, reason = "each test binary uses a part of this")]

use std::ffi::OsStr;
use std::fs;
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, lchown};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

pub const SYSTEM_PATH: &str = "/usr/local/bin:/usr/bin:/bin";
const NOBODY: u32 = 65534;

/// Says that a test cannot run on this host. In CI that is a failure.
pub fn skip(reason: &str) {
    let test = std::thread::current().name().unwrap_or("a test").to_owned();
    assert!(std::env::var_os("CI").is_none(), "{test} cannot be skipped in CI: {reason}");
    // Written to the descriptor, because the harness swallows `eprintln!`.
    let _ = writeln!(std::io::stderr(), "SKIPPED {test}: {reason}");
}

/// Whether all these programs are in `SYSTEM_PATH`; if not, the test is skipped.
pub fn have(programs: &[&str]) -> bool {
    let found = |name: &str| SYSTEM_PATH.split(':').any(|dir| Path::new(dir).join(name).exists());
    let missing: Vec<_> = programs.iter().filter(|name| !found(name)).collect();
    if !missing.is_empty() {
        skip(&format!("{missing:?} not installed; scripts/install-test-deps adds them"));
    }
    missing.is_empty()
}

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// The binary under test. `FUMEHOOD_TEST_BINARY` points the suite at another build.
pub fn binary() -> PathBuf {
    std::env::var_os("FUMEHOOD_TEST_BINARY")
        .map_or_else(|| env!("CARGO_BIN_EXE_fumehood").into(), PathBuf::from)
}

/// Waits for something that must happen. The deadline only keeps a failing test from hanging.
pub fn eventually(what: &str, mut happened: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !happened() {
        assert!(Instant::now() < deadline, "never happened: {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Where worlds are made. A project usually lies outside the folders that a run has its own of, so
/// this is one too where the user can write there.
fn base() -> &'static str {
    if is_root() && Path::new("/srv").is_dir() { "/srv" } else { "/var/tmp" }
}

/// A suite that runs under nohup or in the background would pass its ignored signals on.
#[allow(unsafe_code, reason = "a child's signals can only be set between fork and exec")]
fn with_default_signals(command: &mut Command) {
    // SAFETY: `signal` is async-signal-safe, and the closure calls nothing else.
    unsafe {
        command.pre_exec(|| {
            for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT] {
                libc::signal(signal, libc::SIG_DFL);
            }
            Ok(())
        })
    };
}

/// A scratch HOME, project and TMPDIR, owned by one user and removed afterwards.
pub struct World {
    dir: tempfile::TempDir,
    /// The user to become, where that is not the one running the tests.
    uid: Option<u32>,
    pub binary: PathBuf,
    pub home: PathBuf,
    pub project: PathBuf,
    pub tmp: PathBuf,
    /// A folder that nothing grants.
    pub outside: PathBuf,
}

impl World {
    /// A world of the user who runs the tests.
    pub fn new() -> Self {
        Self::build(base(), None)
    }

    /// A world of a user who is not root.
    pub fn ordinary() -> Self {
        Self::build(base(), is_root().then_some(NOBODY))
    }

    /// A world of root, and one of an ordinary user.
    pub fn each_user() -> Vec<Self> {
        Self::each_user_under(base())
    }

    pub fn each_user_under(base: &str) -> Vec<Self> {
        if !is_root() {
            skip("its half for root needs root");
            return vec![Self::build(base, None)];
        }
        vec![Self::build(base, None), Self::build(base, Some(NOBODY))]
    }

    fn build(base: &str, uid: Option<u32>) -> Self {
        let dir = tempfile::Builder::new().prefix("fh-test-").tempdir_in(base).unwrap();
        fs::set_permissions(dir.path(), fs::Permissions::from_mode(0o755)).unwrap();
        let root = dir.path().canonicalize().unwrap();
        let [home, project, tmp, outside] =
            ["home", "project", "tmp", "outside"].map(|name| root.join(name));
        let mut world = Self { dir, uid, binary: binary(), home, project, tmp, outside };
        for folder in [&world.home, &world.project, &world.tmp, &world.outside] {
            world.mkdir(folder);
        }
        world.binary = world.install(&world.binary);
        world
    }

    /// A path by which this world's user can run `program`, to whom the checkout may be closed.
    pub fn install(&self, program: &Path) -> PathBuf {
        if self.uid.is_none() {
            return program.to_owned();
        }
        let copy = self.outside.with_file_name(program.file_name().unwrap());
        // `cp` writes the copy, because a file that this process has open for writing while
        // another thread forks cannot be executed.
        if !copy.exists() && fs::hard_link(program, &copy).is_err() {
            assert!(Command::new("cp").arg(program).arg(&copy).status().unwrap().success());
        }
        copy
    }

    pub fn root(&self) -> &Path {
        self.dir.path()
    }

    pub fn is_root(&self) -> bool {
        self.uid.is_none() && is_root()
    }

    /// Hands a path to this world's user.
    pub fn own(&self, path: &Path) {
        lchown(path, self.uid, self.uid).unwrap();
    }

    /// Makes a folder and its parents. A relative path starts at the project.
    pub fn mkdir(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = self.project.join(path);
        if !path.exists() {
            self.mkdir(path.parent().unwrap());
            fs::create_dir(&path).unwrap();
            self.own(&path);
        }
        path
    }

    /// Writes a file and makes its parents. A relative path starts at the project.
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.project.join(path);
        self.mkdir(path.parent().unwrap());
        fs::write(&path, content).unwrap();
        self.own(&path);
        path
    }

    /// Any program, with no sandbox, as this world's user, in its project and a clean environment.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().env("PATH", SYSTEM_PATH).env("LANG", "C.UTF-8");
        command.env("HOME", &self.home).env("TMPDIR", &self.tmp);
        command.current_dir(&self.project).stdin(Stdio::null());
        if let Some(uid) = self.uid {
            command.uid(uid).gid(uid);
        }
        with_default_signals(&mut command);
        command
    }

    pub fn fumehood<S: AsRef<OsStr>>(&self, args: impl IntoIterator<Item = S>) -> Command {
        let mut command = self.command(&self.binary);
        command.args(args);
        command
    }

    /// `fumehood run OPTIONS -l LANGUAGE -c CODE`, with the options split at spaces.
    pub fn snippet(&self, options: &str, language: &str, code: &str) -> Command {
        let mut command = self.fumehood(["run"]);
        command.args(options.split_whitespace()).args(["-l", language, "-c", code]);
        command
    }

    pub fn sh(&self, options: &str, code: &str) -> Ran {
        self.snippet(options, "shell", code).ran()
    }

    pub fn python(&self, options: &str, code: &str) -> Ran {
        self.snippet(options, "python", code).ran()
    }
}

/// A finished command.
#[derive(Debug)]
pub struct Ran {
    /// The exit code, or minus the signal that ended it.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    /// Asserts success, and gives stdout.
    #[track_caller]
    pub fn ok(&self) -> &str {
        assert_eq!(self.code, 0, "{self:#?}");
        &self.stdout
    }

    /// Asserts the exit code, and that stderr holds `message`.
    #[track_caller]
    pub fn fails(&self, code: i32, message: &str) {
        assert!(
            self.code == code && self.stderr.contains(message),
            "{code} {message:?}: {self:#?}"
        );
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }
}

impl From<std::process::Output> for Ran {
    fn from(output: std::process::Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let code = output.status.code().or(output.status.signal().map(|signal| -signal)).unwrap();
        Self { code, stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }
}

pub trait Finish {
    fn ran(&mut self) -> Ran;
    fn ran_with_input(&mut self, input: impl Into<Vec<u8>>) -> Ran;
}

impl Finish for Command {
    fn ran(&mut self) -> Ran {
        self.output().unwrap().into()
    }

    fn ran_with_input(&mut self, input: impl Into<Vec<u8>>) -> Ran {
        self.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = self.spawn().unwrap();
        let (mut stdin, input) = (child.stdin.take().unwrap(), input.into());
        let feeder = std::thread::spawn(move || _ = stdin.write_all(&input));
        let output = child.wait_with_output().unwrap();
        feeder.join().unwrap();
        output.into()
    }
}
