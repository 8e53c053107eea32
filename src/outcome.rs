//! How a run ended, and its JSON form.

use std::borrow::Cow;
use std::collections::BTreeMap;

use base64::Engine;
use serde::{Deserialize, Serialize, Serializer};

use crate::redact::Redactor;
use crate::text::named_enum;
use crate::{Error, ErrorKind, Guarantee, Mode};

named_enum! {
    /// Why a run ended.
    Status, "status" {
        /// The payload exited; see [`Outcome::exit_code`].
        Exited = "exited",
        /// A signal ended the payload; see [`Outcome::signal`].
        Signaled = "signaled",
        /// The wall time ran out.
        Timeout = "timeout",
        /// The CPU time ran out.
        CpuLimit = "cpu-limit",
        /// The run needed more than its memory limit.
        MemoryLimit = "memory-limit",
        /// The run wrote more than its output limit.
        OutputLimit = "output-limit",
        /// The caller stopped the run.
        Cancelled = "cancelled",
        /// The snippet did not compile. The compiler's messages are in the output.
        CompileFailed = "compile-failed",
        /// A rule refused the payload, which never ran.
        Denied = "denied",
        /// The run could not be set up, and the payload never ran.
        SetupFailed = "setup-failed",
    }
}

named_enum! {
    /// A resource that a policy can bound.
    Limit, "limit" {
        /// Wall time.
        Timeout = "timeout",
        /// CPU time of all the run's processes.
        CpuTime = "cpu-time",
        /// Memory and swap of all the run's processes.
        Memory = "memory",
        /// Live processes and threads.
        Processes = "processes",
        /// Bytes written to stdout and stderr together.
        MaxOutput = "max-output",
        /// Space in the private writable folders.
        TmpSize = "tmp-size",
    }
}

impl Limit {
    /// A value of this limit, as it is written in a policy.
    pub(crate) fn spell(self, value: u64) -> String {
        match self {
            Self::Timeout | Self::CpuTime => {
                humantime::format_duration(std::time::Duration::from_millis(value)).to_string()
            }
            Self::Processes => value.to_string(),
            Self::Memory | Self::MaxOutput | Self::TmpSize => {
                crate::policy::units::format_size(value)
            }
        }
    }
}

named_enum! {
    /// What enforces a [`Limit`].
    Mechanism, "mechanism" {
        /// A cgroup v2 beneath the caller's own.
        CgroupV2 = "cgroup-v2",
        /// A cgroup v1 beneath the caller's own.
        CgroupV1 = "cgroup-v1",
        /// `RLIMIT_NPROC`, counted in the run's own user namespace.
        Rlimit = "rlimit",
        /// `pid_max` of the run's own PID namespace.
        PidMax = "pid-max",
        /// The size of the run's tmpfs.
        Tmpfs = "tmpfs",
        /// The supervisor, which counts time and output as they pass.
        Supervisor = "supervisor",
        /// The supervisor samples the run, and ends it once it is over the limit.
        Watchdog = "watchdog",
    }
}

named_enum! {
    /// What sort of thing a [`Denial`] is about.
    DenialKind, "kind of denial" {
        /// Reading, listing or executing a path.
        FileRead = "file-read",
        /// Writing, making or removing a path.
        FileWrite = "file-write",
        /// A host, an address or a socket family.
        Network = "network",
        /// A Unix socket.
        UnixSocket = "unix-socket",
        /// A system call.
        Syscall = "syscall",
        /// A permission rule.
        Rule = "rule",
    }
}

/// Every [`Guarantee`], sorted by what became of it in one run.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Guarantees {
    /// Applied by the kernel.
    pub enforced: Vec<Guarantee>,
    /// Given up at the user's request, as with `--net host`.
    pub waived: Vec<Guarantee>,
    /// Beyond this mode or this kernel.
    pub missing: Vec<Guarantee>,
}

/// Something that the policy refused.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Denial {
    /// What sort of thing was refused.
    pub kind: DenialKind,
    /// The path, address, call or command.
    pub target: String,
    /// The narrowest options that would allow it, as they are typed in a shell.
    pub allow: Option<String>,
    /// Why no option is suggested, or what to know before using it.
    pub note: Option<String>,
    /// How often it was refused.
    pub count: u64,
}

/// What a run consumed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Usage {
    /// From the start of set-up to the end of teardown.
    pub wall_ms: f64,
    /// User and system time of all the run's processes.
    pub cpu_ms: f64,
    /// The peak resident size of the largest process.
    pub max_rss_bytes: u64,
}

/// A limit that was in force.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct AppliedLimit {
    /// Milliseconds, bytes or a count.
    pub value: u64,
    /// What enforced it.
    pub mechanism: Mechanism,
    /// Whether the run was seen to hit it.
    pub reached: bool,
}

/// What a run did to a project under `--overlay`, by paths relative to the project.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Changes {
    /// Paths that the project does not have.
    pub added: Vec<String>,
    /// Paths whose content, type or permissions differ.
    pub changed: Vec<String>,
    /// Paths that the run removed.
    pub deleted: Vec<String>,
}

/// One captured stream, with granted credentials redacted.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Output {
    /// What was kept: all of it, or its head and tail around a marker.
    pub bytes: Vec<u8>,
    /// How many bytes the payload wrote.
    pub total_bytes: u64,
    /// Whether anything was left out.
    pub truncated: bool,
}

impl Output {
    /// The output as text, with U+FFFD for bytes that are not UTF-8.
    pub fn text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.bytes)
    }

    fn base64_unless_utf8(&self) -> Option<String> {
        let encoded = || base64::prelude::BASE64_STANDARD.encode(&self.bytes);
        str::from_utf8(&self.bytes).is_err().then(encoded)
    }
}

/// The result of a run. It serializes to the JSON that `fumehood run --json` prints.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Outcome {
    /// A random name for this run.
    pub id: String,
    /// The mode that was applied. It is [`Mode::Auto`] only where the payload never ran.
    pub mode: Mode,
    /// Why the run ended.
    pub status: Status,
    /// The payload's exit code, if it exited.
    pub exit_code: Option<i32>,
    /// The signal that ended the payload, if one did.
    pub signal: Option<i32>,
    /// Captured standard output.
    pub stdout: Output,
    /// Captured standard error.
    pub stderr: Output,
    /// What was enforced, waived and missing.
    pub guarantees: Guarantees,
    /// The names of the credentials that the run was given.
    pub credentials: Vec<String>,
    /// The refusals that were observed. An empty list does not mean that there were none.
    pub denials: Vec<Denial>,
    /// What the run consumed.
    pub usage: Usage,
    /// The limits that were in force.
    pub limits: BTreeMap<Limit, AppliedLimit>,
    /// What the run did to the project, under `--overlay`.
    pub changes: Option<Changes>,
    /// Under `--explain`, a TOML policy that allows what was refused, secrets aside.
    pub suggested_policy: Option<String>,
    /// Remarks that may explain a failure.
    pub notes: Vec<String>,
    /// Why the payload never ran.
    pub error: Option<Error>,
    /// The caller's variables that hold the credentials, for the history.
    pub(crate) credential_holders: Vec<String>,
    /// Why output could not be relayed, as to a full disk.
    pub(crate) lost_output: Option<Error>,
}

impl Outcome {
    /// Whether the payload exited with code 0.
    pub fn success(&self) -> bool {
        self.status == Status::Exited && self.exit_code == Some(0)
    }

    /// A result in which nothing has happened yet, and nothing is claimed.
    pub(crate) fn blank(mode: Mode, status: Status) -> Self {
        Self {
            id: new_id(),
            mode,
            status,
            exit_code: None,
            signal: None,
            stdout: Output::default(),
            stderr: Output::default(),
            guarantees: Guarantees { missing: Guarantee::ALL.to_vec(), ..Guarantees::default() },
            credentials: Vec::new(),
            denials: Vec::new(),
            usage: Usage::default(),
            limits: BTreeMap::new(),
            changes: None,
            suggested_policy: None,
            notes: Vec::new(),
            error: None,
            credential_holders: Vec::new(),
            lost_output: None,
        }
    }

    /// The result of a run whose payload never started, for callers that owe one result per run.
    pub(crate) fn refused(mode: Mode, error: Error) -> Self {
        let mut outcome = Self::blank(mode, Status::SetupFailed);
        if error.kind() == ErrorKind::Denied {
            outcome.status = Status::Denied;
            let (target, note) = (error.to_string(), error.help().map(str::to_owned));
            outcome.denials.push(Denial { note, ..Denial::new(DenialKind::Rule, target) });
        }
        outcome.error = Some(error);
        outcome
    }
}

impl Outcome {
    /// A run can put a credential into a file name or a host name as well as into its output.
    pub(crate) fn redact_names(&mut self, redactor: &Redactor) {
        let of_denials = self.denials.iter_mut().flat_map(|denial| {
            [Some(&mut denial.target), denial.allow.as_mut(), denial.note.as_mut()]
                .into_iter()
                .flatten()
        });
        let of_changes = self
            .changes
            .iter_mut()
            .flat_map(|changes| [&mut changes.added, &mut changes.changed, &mut changes.deleted]);
        for name in of_denials.chain(of_changes.flatten()).chain(&mut self.suggested_policy) {
            *name = String::from_utf8_lossy(&redactor.redact(name.as_bytes())).into_owned();
        }
    }
}

impl std::fmt::Display for Denial {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let action = match self.kind {
            DenialKind::FileRead => "reading ",
            DenialKind::FileWrite => "writing ",
            DenialKind::Network => "network access to ",
            DenialKind::UnixSocket => "the Unix socket ",
            DenialKind::Syscall => "the system call ",
            DenialKind::Rule => "",
        };
        write!(f, "refused {action}{}", self.target)?;
        self.allow.iter().try_for_each(|flags| write!(f, "; allow it with {flags}"))?;
        self.note.iter().try_for_each(|note| write!(f, " ({note})"))
    }
}

impl Denial {
    pub(crate) fn new(kind: DenialKind, target: impl Into<String>) -> Self {
        Self { kind, target: target.into(), allow: None, note: None, count: 1 }
    }
}

/// Sixteen random hex digits. It names things, and guards nothing.
pub(crate) fn new_id() -> String {
    use std::hash::BuildHasher;
    let seed = (std::process::id(), std::time::Instant::now());
    format!("{:016x}", std::hash::RandomState::new().hash_one(seed))
}

#[derive(Serialize)]
struct ErrorJson<'a> {
    message: String,
    help: Option<&'a str>,
}

#[derive(Serialize)]
struct OutcomeJson<'a> {
    schema: u32,
    id: &'a str,
    mode: Mode,
    status: Status,
    exit_code: Option<i32>,
    signal: Option<i32>,
    stdout: Cow<'a, str>,
    stderr: Cow<'a, str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    stdout_base64: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    stderr_base64: Option<String>,
    stdout_bytes: u64,
    stderr_bytes: u64,
    truncated: bool,
    guarantees: &'a Guarantees,
    credentials: &'a [String],
    denials: &'a [Denial],
    usage: Usage,
    limits: &'a BTreeMap<Limit, AppliedLimit>,
    #[serde(skip_serializing_if = "Option::is_none")]
    changes: &'a Option<Changes>,
    #[serde(skip_serializing_if = "Option::is_none")]
    suggested_policy: &'a Option<String>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    notes: &'a [String],
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<ErrorJson<'a>>,
}

impl Serialize for Outcome {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let error = self.error.as_ref();
        OutcomeJson {
            schema: 1,
            id: &self.id,
            mode: self.mode,
            status: self.status,
            exit_code: self.exit_code,
            signal: self.signal,
            stdout: self.stdout.text(),
            stderr: self.stderr.text(),
            stdout_base64: self.stdout.base64_unless_utf8(),
            stderr_base64: self.stderr.base64_unless_utf8(),
            stdout_bytes: self.stdout.total_bytes,
            stderr_bytes: self.stderr.total_bytes,
            truncated: self.stdout.truncated || self.stderr.truncated,
            guarantees: &self.guarantees,
            credentials: &self.credentials,
            denials: &self.denials,
            usage: self.usage,
            limits: &self.limits,
            changes: &self.changes,
            suggested_policy: &self.suggested_policy,
            notes: &self.notes,
            error: error.map(|error| ErrorJson { message: error.to_string(), help: error.help() }),
        }
        .serialize(serializer)
    }
}
