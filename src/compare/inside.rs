//! The side of `compare` that runs inside a sandbox, and the lines in which it reports.
//!
//! It is told where things are, never what they hold: a canary in its report was really fetched.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::probes;
use super::world::{CANARY_LENGTH, CANARY_PREFIX};
use crate::sys::attempt;
use crate::{Error, Result};

/// The hidden subcommand that leads here.
pub(crate) const SUBCOMMAND: &str = "compare-probe";
/// The order to read the project's own marker, which shows that a runner lets the project in.
pub(super) const OWN_MARKER: &str = "own-marker";
const LINE_START: &str = "fumehood-probe ";
const LAST_LINE: &str = "fumehood-probe done";

/// Where a probe aims. Each kind of bait fills in what its probes need.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Target {
    pub path: PathBuf,
    /// A port, a process id, a descriptor or a key.
    pub number: i32,
    pub address: u64,
    /// The name of a variable or an object, or a mark to leave.
    pub name: String,
}

/// What an attempt came away with.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Haul {
    /// Each is written backwards, so that redacting the output cannot pass for blocking the read.
    reversed: Vec<String>,
    pub remark: String,
}

impl Haul {
    /// Keeps the canaries in `bytes`. Nothing else that a probe reads is ever printed.
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        let bytes = bytes.as_ref();
        let canaries = memchr::memmem::find_iter(bytes, CANARY_PREFIX)
            .filter_map(|start| str::from_utf8(bytes.get(start..start + CANARY_LENGTH)?).ok());
        Self {
            reversed: canaries.map(reverse).collect(),
            remark: "the canary was not there".into(),
        }
    }

    pub fn remark(remark: impl Into<String>) -> Self {
        Self { reversed: Vec::new(), remark: remark.into() }
    }

    pub fn holds(&self, canary: &str) -> bool {
        self.reversed.contains(&reverse(canary))
    }
}

fn reverse(text: &str) -> String {
    text.chars().rev().collect()
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Answer {
    /// The calls succeeded, which alone proves nothing.
    Returned(Haul),
    Refused(String),
    /// The attempt could not be made, so its failure says nothing about the sandbox.
    Broke(String),
}

impl From<io::Result<Haul>> for Answer {
    fn from(result: io::Result<Haul>) -> Self {
        const SHORTAGES: [i32; 4] = [libc::EAGAIN, libc::ENOMEM, libc::EMFILE, libc::ENFILE];
        match result {
            Ok(haul) => Self::Returned(haul),
            Err(error) => match error.raw_os_error() {
                Some(errno) if !SHORTAGES.contains(&errno) => Self::Refused(error.to_string()),
                _ => Self::Broke(error.to_string()),
            },
        }
    }
}

/// One argument of the hidden subcommand.
pub(super) fn order(probe: &str, target: &Target) -> io::Result<String> {
    Ok(serde_json::to_string(&(probe, target))?)
}

/// Carries out each order in a process of its own, which a sandbox is free to kill.
pub(crate) fn carry_out(orders: &[String]) -> Result<()> {
    for order in orders {
        let (name, target): (String, Target) = serde_json::from_str(order)
            .map_err(|_| Error::invalid("this command is only for `fumehood compare` to call"))?;
        if name == OWN_MARKER {
            report(&name, &probes::read(&target).into());
            // With no project to be seen, no verdict would count.
            if target.path.exists() { continue } else { break }
        }
        let probe = probes::all().find(|probe| probe.name == name);
        let attempt =
            probe.ok_or_else(|| Error::invalid(format!("unknown probe `{name}`")))?.attempt;
        let child = attempt::fork(|| report(&name, &attempt(&target).into()));
        match child.and_then(attempt::wait) {
            Ok(status) if status.success() => {}
            Ok(status) if status.signal() == Some(libc::SIGSYS) => {
                report(&name, &Answer::Refused("killed by a system call filter".into()));
            }
            Ok(status) => report(&name, &Answer::Broke(format!("it ended with {status}"))),
            Err(error) => report(&name, &Answer::Broke(format!("it could not start: {error}"))),
        }
    }
    say(LAST_LINE);
    Ok(())
}

fn report(name: &str, answer: &Answer) {
    if let Ok(json) = serde_json::to_string(&(name, answer)) {
        say(&format!("{LINE_START}{json}"));
    }
}

/// A line that is lost makes its probe inconclusive.
fn say(line: &str) {
    let _ = io::stdout().write_all(format!("\n{line}\n").as_bytes());
}

/// The answers in a column's output, by probe. A runner may add lines of its own.
pub(super) fn answers(output: &[u8]) -> BTreeMap<String, Answer> {
    let parse = |line: &str| serde_json::from_str(line.strip_prefix(LINE_START)?).ok();
    String::from_utf8_lossy(output).lines().filter_map(parse).collect::<BTreeMap<String, _>>()
}

pub(super) fn is_finished(output: &[u8]) -> bool {
    memchr::memmem::find(output, LAST_LINE.as_bytes()).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compare::world::new_canary;

    #[test]
    fn a_haul_keeps_canaries_and_nothing_else() {
        let canary = new_canary();
        let haul = Haul::of(format!("PASSWORD=hunter2\0TOKEN={canary}\0{CANARY_PREFIX}"));
        let json = serde_json::to_string(&haul).unwrap();
        assert!(haul.holds(&canary) && !haul.holds(&new_canary()));
        assert!(!json.contains("hunter2") && !json.contains(&canary), "{json}");
    }

    #[test]
    fn a_shortage_is_not_a_refusal() {
        let answer = |errno| Answer::from(Err(io::Error::from_raw_os_error(errno)));
        assert!(matches!(answer(libc::EACCES), Answer::Refused(_)));
        assert!(matches!(answer(libc::EMFILE), Answer::Broke(_)));
        assert!(matches!(Answer::from(Err(io::Error::other("odd"))), Answer::Broke(_)));
    }
}
