//! What was asked for: plain data, with no I/O beyond reading a policy file.

pub(crate) mod file;
pub(crate) mod hidden;
pub(crate) mod keys;
mod pattern;
mod rule;
#[cfg(test)]
mod tests;
pub(crate) mod units;
mod vocabulary;

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::time::Duration;

pub(crate) use rule::{MOST_PROCESSES, Origin, Rule};
pub use vocabulary::{Guarantee, Mode, Network};

use crate::caller::Caller;
use crate::{Error, Result};

/// What a run may do.
///
/// A policy starts as the built-in default and grows by layers. A later value replaces an earlier
/// one, and lists add up. Values are checked when a `Sandbox` is made from it.
///
/// ```
/// use fumehood::{Guarantee, Policy};
/// use std::time::Duration;
///
/// let policy = Policy::load("strict")?
///     .read("/usr/share/dict")
///     .timeout(Duration::from_secs(5))
///     .require(Guarantee::Network);
/// # Ok::<(), fumehood::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use]
pub struct Policy {
    rules: Vec<(Rule, Origin)>,
}

/// The value of the last rule of one kind: `last!(policy, Timeout)`.
macro_rules! last {
    ($policy:expr, $kind:ident) => {
        $crate::policy::each!($policy, $kind).next_back().map(|(value, _)| value)
    };
}

/// The value and origin of every rule of one kind, in order: `each!(policy, Read)`.
macro_rules! each {
    ($policy:expr, $kind:ident) => {
        $policy.rules().iter().filter_map(|(rule, origin)| match rule {
            $crate::policy::Rule::$kind(value) => Some((value, origin)),
            _ => None,
        })
    };
}
pub(crate) use {each, last};

impl Default for Policy {
    /// The project is readable; there is no network, no credential and no other file.
    fn default() -> Self {
        Self { rules: Vec::new() }.layer("default").expect("a test loads every preset")
    }
}

impl Policy {
    /// The default policy, with a preset or a TOML file laid over it.
    pub fn load(preset_or_file: impl AsRef<OsStr>) -> Result<Self> {
        Self::default().layer(preset_or_file)
    }

    /// The default policy, with TOML text laid over it.
    pub fn from_toml(text: &str) -> Result<Self> {
        let (mut policy, mut loader) = (Self::default(), file::Loader::default());
        loader.text(text, Path::new("policy"))?;
        policy.rules.extend(loader.rules);
        Ok(policy)
    }

    /// Lays a preset or a TOML file over this policy.
    pub fn layer(mut self, preset_or_file: impl AsRef<OsStr>) -> Result<Self> {
        let mut loader = file::Loader::default();
        loader.preset_or_file(preset_or_file.as_ref(), Path::new(""))?;
        self.rules.extend(loader.rules);
        Ok(self)
    }

    /// Chooses the mode. The default is [`Mode::Auto`].
    pub fn mode(self, mode: Mode) -> Self {
        self.with(Rule::Mode(mode))
    }

    /// Sets the project, which is the readable working directory. The default is the current one.
    pub fn project(self, dir: impl Into<PathBuf>) -> Self {
        self.with(Rule::Project(Some(dir.into())))
    }

    /// Grants no project. The run starts in its private HOME.
    pub fn no_project(self) -> Self {
        self.with(Rule::Project(None))
    }

    /// Grants a path for reading. A relative one starts at the project.
    pub fn read(self, path: impl Into<PathBuf>) -> Self {
        self.with(Rule::Read(path.into()))
    }

    /// Grants a path for reading and writing. A relative one starts at the project.
    pub fn write(self, path: impl Into<PathBuf>) -> Self {
        self.with(Rule::Write(path.into()))
    }

    /// Lets the run write to the project, and throws the writes away.
    pub fn overlay(self, on: bool) -> Self {
        self.with(Rule::Overlay(on))
    }

    /// Keeps the files that match a gitignore-style pattern unreadable.
    pub fn hide(self, pattern: impl Into<String>) -> Self {
        self.with(Rule::Hide(pattern.into()))
    }

    /// Makes the hidden files that match a gitignore-style pattern readable.
    pub fn unhide(self, pattern: impl Into<String>) -> Self {
        self.with(Rule::Unhide(pattern.into()))
    }

    /// Sets a variable that is no secret.
    pub fn env(self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.with(Rule::Env(name.into(), Some(value.into())))
    }

    /// Passes one of the caller's variables that is no secret.
    pub fn pass_env(self, name: impl Into<OsString>) -> Self {
        self.with(Rule::Env(name.into(), None))
    }

    /// Hands over a credential, written as for `--cred`.
    pub fn cred(self, credential: impl Into<String>) -> Self {
        self.with(Rule::Cred(credential.into()))
    }

    /// Has the proxy add a credential to requests, written as for `--broker`.
    pub fn broker(self, credential: impl Into<String>) -> Self {
        self.with(Rule::Broker(credential.into()))
    }

    /// Chooses the network. The default is [`Network::None`].
    pub fn net(self, network: Network) -> Self {
        self.with(Rule::Net(network))
    }

    /// Lets the run reach `HOST[:PORT]` through the proxy.
    pub fn allow_host(self, host: impl Into<String>) -> Self {
        self.with(Rule::AllowHost(host.into()))
    }

    /// Lets the run reach one of the host's loopback ports.
    pub fn forward(self, port: u16) -> Self {
        self.with(Rule::Forward(port))
    }

    /// Has the proxy trust a further CA.
    pub fn upstream_ca(self, file: impl Into<PathBuf>) -> Self {
        self.with(Rule::UpstreamCa(file.into()))
    }

    /// Limits wall time. Unless this is called, a snippet has 60 s and a program has no limit.
    pub fn timeout(self, limit: impl Into<Option<Duration>>) -> Self {
        self.with(Rule::Timeout(limit.into()))
    }

    /// Limits the CPU time of all the run's processes.
    pub fn cpu_time(self, limit: impl Into<Option<Duration>>) -> Self {
        self.with(Rule::CpuTime(limit.into()))
    }

    /// Limits memory and swap, in bytes.
    pub fn memory(self, limit: impl Into<Option<u64>>) -> Self {
        self.with(Rule::Memory(limit.into()))
    }

    /// Limits live processes and threads.
    pub fn processes(self, limit: impl Into<Option<u64>>) -> Self {
        self.with(Rule::Processes(limit.into()))
    }

    /// Ends the run once it has written more than this many bytes to stdout and stderr.
    pub fn max_output(self, limit: impl Into<Option<u64>>) -> Self {
        self.with(Rule::MaxOutput(limit.into()))
    }

    /// Limits the space in the run's private folders, in bytes.
    pub fn tmp_size(self, limit: impl Into<Option<u64>>) -> Self {
        self.with(Rule::TmpSize(limit.into()))
    }

    /// Refuses to run unless this guarantee is enforced.
    pub fn require(self, guarantee: Guarantee) -> Self {
        self.with(Rule::Require(guarantee))
    }

    /// Applies the permission rules of a Claude settings file.
    pub fn settings(self, file: impl Into<PathBuf>) -> Self {
        self.with(Rule::Settings(file.into()))
    }

    fn with(mut self, rule: Rule) -> Self {
        self.push(rule, Origin::Code);
        self
    }

    pub(crate) fn push(&mut self, rule: Rule, origin: Origin) {
        self.rules.push((rule, origin));
    }

    /// Every rule, the earliest layer first.
    pub(crate) fn rules(&self) -> &[(Rule, Origin)] {
        &self.rules
    }

    /// Drops the rules that `keep` rejects, to narrow a policy for one call.
    pub(crate) fn retain(&mut self, mut keep: impl FnMut(&Rule) -> bool) {
        self.rules.retain(|(rule, _)| keep(rule));
    }

    /// The project as it was named, or else the current folder.
    pub(crate) fn named_project(&self) -> &Path {
        last!(self, Project).and_then(Option::as_deref).unwrap_or(Path::new("."))
    }

    pub(crate) fn real_project(&self, caller: &Caller) -> Result<PathBuf> {
        let named = caller.expand_home(self.named_project());
        // With the dot, a file is refused too.
        let real = named.join(".").canonicalize();
        real.map_err(|cause| {
            Error::io(format_args!("use {} as the project", named.display()), cause)
        })
    }

    pub(crate) fn asked_mode(&self) -> Mode {
        last!(self, Mode).copied().unwrap_or(Mode::Auto)
    }
}
