//! One statement of a policy, and the key under which it is written.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::units::{format_expiry, format_size};
use super::units::{parse_count, parse_duration, parse_expiry, parse_memory, parse_size};
use super::{Guarantee, Mode, Network};
use crate::{Error, Result};

/// The most processes that Linux can number, less those that a PID namespace reserves.
pub(crate) const MOST_PROCESSES: u64 = 4_000_000;

/// Where a rule was stated.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Origin {
    Preset(&'static str),
    File {
        path: Arc<Path>,
        line: usize,
    },
    Flag,
    Code,
    /// A `Read` permission rule, as a hidden pattern.
    #[cfg_attr(not(feature = "rules"), allow(dead_code))]
    ReadRule,
}

impl Origin {
    /// Points an error at the line that caused it. A flag needs no pointer.
    pub fn blame(&self, error: Error) -> Error {
        match self {
            Self::File { .. } | Self::Preset(_) => error.at(self),
            Self::Flag | Self::Code | Self::ReadRule => error,
        }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Preset(name) => write!(f, "preset {name}"),
            Self::File { path, line } => write!(f, "{}:{line}", path.display()),
            Self::Flag => f.write_str("command line"),
            Self::Code => f.write_str("library call"),
            Self::ReadRule => f.write_str("Read rule"),
        }
    }
}

/// In a limit, `None` lifts it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Rule {
    Mode(Mode),
    /// `None` is a run with no project.
    Project(Option<PathBuf>),
    Read(PathBuf),
    Write(PathBuf),
    Overlay(bool),
    Hide(String),
    Unhide(String),
    Env(OsString, Option<OsString>),
    Cred(String),
    Broker(String),
    Net(Network),
    AllowHost(String),
    Forward(u16),
    UpstreamCa(PathBuf),
    Timeout(Option<Duration>),
    CpuTime(Option<Duration>),
    Memory(Option<u64>),
    Processes(Option<u64>),
    MaxOutput(Option<u64>),
    TmpSize(Option<u64>),
    Require(Guarantee),
    Settings(PathBuf),
    Allow(String),
    Ask(String),
    Deny(String),
    Retention(Option<Duration>),
    StoreQuota(Option<u64>),
}

impl Rule {
    /// Reads the value of one of [`KEYS`](super::keys::KEYS), from a flag or from a file.
    pub fn parse(key: &str, value: &OsStr) -> Result<Self> {
        if value.is_empty() {
            return Err(Error::invalid("the value is empty"));
        }
        if value.as_bytes().contains(&0) {
            return Err(Error::invalid("the value holds a NUL byte"));
        }
        let text = || value.to_str().ok_or_else(|| Error::invalid("the value is not UTF-8"));
        let string = || text().map(str::to_owned);
        Ok(match key {
            "mode" => Self::Mode(text()?.parse()?),
            "project" => Self::Project(Some(value.into())),
            "read" => Self::Read(value.into()),
            "write" => Self::Write(value.into()),
            "hide" => Self::Hide(string()?),
            "unhide" => Self::Unhide(string()?),
            "env" => parse_variable(value.as_bytes()),
            "cred" => Self::Cred(string()?),
            "broker" => Self::Broker(string()?),
            "net" => Self::Net(text()?.parse()?),
            "allow-host" => Self::AllowHost(string()?),
            "forward" => Self::Forward(parse_count(text()?, u16::MAX.into())? as u16),
            "upstream-ca" => Self::UpstreamCa(value.into()),
            "timeout" => Self::Timeout(unless_none(text()?, parse_duration)?),
            "cpu-time" => Self::CpuTime(unless_none(text()?, parse_duration)?),
            "memory" => Self::Memory(unless_none(text()?, parse_memory)?),
            "processes" => {
                Self::Processes(unless_none(text()?, |text| parse_count(text, MOST_PROCESSES))?)
            }
            "max-output" => Self::MaxOutput(unless_none(text()?, parse_size)?),
            "tmp-size" => Self::TmpSize(unless_none(text()?, parse_size)?),
            "require" => Self::Require(text()?.parse()?),
            "settings" => Self::Settings(value.into()),
            "permissions.allow" => Self::Allow(string()?),
            "permissions.ask" => Self::Ask(string()?),
            "permissions.deny" => Self::Deny(string()?),
            "retention" => Self::Retention(unless_none(text()?, parse_expiry)?),
            "store-quota" => Self::StoreQuota(unless_none(text()?, parse_size)?),
            _ => return Err(Error::invalid("the value must be true or false")),
        })
    }

    /// Its key, and its value as it would be written.
    pub fn spelling(&self) -> (&'static str, String) {
        fn limit<T>(value: Option<T>, format: impl Fn(T) -> String) -> String {
            value.map_or_else(|| "none".into(), format)
        }
        let path = |path: &Path| path.display().to_string();
        let time = |time| limit(time, |time| humantime::format_duration(time).to_string());
        match self {
            Self::Mode(mode) => ("mode", mode.to_string()),
            Self::Project(dir) => ("project", dir.as_deref().map_or_else(|| "false".into(), path)),
            Self::Read(grant) => ("read", path(grant)),
            Self::Write(grant) => ("write", path(grant)),
            Self::Overlay(on) => ("overlay", on.to_string()),
            Self::Hide(glob) => ("hide", glob.clone()),
            Self::Unhide(glob) => ("unhide", glob.clone()),
            Self::Env(name, None) => ("env", name.display().to_string()),
            Self::Env(name, Some(value)) => {
                ("env", format!("{}={}", name.display(), value.display()))
            }
            Self::Cred(name) => ("cred", name.clone()),
            Self::Broker(name) => ("broker", name.clone()),
            Self::Net(network) => ("net", network.to_string()),
            Self::AllowHost(host) => ("allow-host", host.clone()),
            Self::Forward(port) => ("forward", port.to_string()),
            Self::UpstreamCa(file) => ("upstream-ca", path(file)),
            Self::Timeout(wall) => ("timeout", time(*wall)),
            Self::CpuTime(cpu) => ("cpu-time", time(*cpu)),
            Self::Memory(bytes) => ("memory", limit(*bytes, format_size)),
            Self::Processes(count) => ("processes", limit(*count, |count| count.to_string())),
            Self::MaxOutput(bytes) => ("max-output", limit(*bytes, format_size)),
            Self::TmpSize(bytes) => ("tmp-size", limit(*bytes, format_size)),
            Self::Require(guarantee) => ("require", guarantee.to_string()),
            Self::Settings(file) => ("settings", path(file)),
            Self::Allow(rule) => ("permissions.allow", rule.clone()),
            Self::Ask(rule) => ("permissions.ask", rule.clone()),
            Self::Deny(rule) => ("permissions.deny", rule.clone()),
            Self::Retention(age) => ("retention", limit(*age, format_expiry)),
            Self::StoreQuota(bytes) => ("store-quota", limit(*bytes, format_size)),
        }
    }
}

fn parse_variable(text: &[u8]) -> Rule {
    let owned = |bytes| OsStr::from_bytes(bytes).to_owned();
    match memchr::memchr(b'=', text) {
        Some(at) => Rule::Env(owned(&text[..at]), Some(owned(&text[at + 1..]))),
        None => Rule::Env(owned(text), None),
    }
}

fn unless_none<T>(text: &str, parse: impl Fn(&str) -> Result<T>) -> Result<Option<T>> {
    let lifted = ["none", "unlimited"].iter().any(|word| text.trim().eq_ignore_ascii_case(word));
    if lifted { Ok(None) } else { parse(text).map(Some) }
}
