//! `fumehood run`

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use super::payload_args::PayloadArgs;
use super::policy_args::PolicyArgs;
use super::recorder::Recorder;
use super::{epilogue, print};
use crate::supervise::catch_signals;
use crate::{Error, ErrorKind, Mode, Outcome, Payload, Result, Run, Sandbox, Status};

/// The exit code when the payload never ran.
pub(super) const REFUSED: u8 = 125;

#[derive(clap::Args)]
#[command(
    override_usage = "fumehood run [OPTIONS] [--] PROGRAM [ARG]...\n       \
        fumehood run [OPTIONS] -l LANG -c CODE [-- ARG...]\n       \
        fumehood run [OPTIONS] -f FILE [-- ARG...]",
    after_help = "Examples:\n  \
        fumehood run -l python -c 'print(6*7)'\n  \
        fumehood run --overlay cargo test --offline\n  \
        fumehood run --cred github --allow-host api.github.com gh api user\n\n\
        Exit code: the payload's; 128+N for signal N; 124 for a timeout; 137 for another limit;\n\
        125 if fumehood refused or failed; 126 if not executable; 127 if not found."
)]
pub(super) struct Args {
    #[command(flatten)]
    payload: PayloadArgs,
    /// Capture the output, and print one JSON result
    #[arg(long)]
    json: bool,
    /// Write the JSON result to this file too
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// List what the policy refused, and the options that would allow it
    #[arg(long)]
    explain: bool,
    /// Record the run in the project's store, under this session
    #[arg(long, value_name = "NAME")]
    session: Option<String>,
    #[command(flatten)]
    policy: PolicyArgs,
}

impl Args {
    pub fn run(self) -> u8 {
        let (mut mode, mut report) = (Mode::Auto, None);
        let ran = self.report.as_deref().map(create_report).transpose().and_then(|file| {
            report = file;
            self.execute(&mut mode)
        });
        let outcome = ran.unwrap_or_else(|error| Outcome::refused(mode, error));
        epilogue::print(&outcome, self.json, self.explain);
        let delivered =
            self.deliver(&outcome, report).and(outcome.lost_output.clone().map_or(Ok(()), Err));
        match (delivered.inspect_err(print::error), exit_code(&outcome)) {
            (Err(_), 0) => 1,
            (_, code) => code,
        }
    }

    fn execute(&self, mode: &mut Mode) -> Result<Outcome> {
        let policy = self.policy.to_policy()?;
        *mode = policy.asked_mode();
        let sandbox = super::open_sandbox(policy)?;
        let payload = self.payload.to_payload(sandbox.project())?;
        let mut recorder = Recorder::open(self.session.as_deref(), &sandbox)?;
        let ran = self.launch(&sandbox, &payload);
        let outcome = ran.unwrap_or_else(|error| Outcome::refused(*mode, error));
        recorder.record(&sandbox, &payload, &outcome);
        Ok(outcome)
    }

    fn launch(&self, sandbox: &Sandbox, payload: &Payload) -> Result<Outcome> {
        let mut run = ask_if_needed(sandbox, payload)
            .inherit_stdin()
            .on_remark(|remark| print::remark(remark));
        if !self.json {
            run = run.inherit_output();
        }
        if self.report.is_some() || self.session.is_some() {
            run = run.captured();
        }
        if self.explain {
            run = run.explain();
        }
        let signals = catch_signals().map_err(|errno| Error::io("catch signals", errno))?;
        run.relay_signals(&signals).run()
    }

    fn deliver(&self, outcome: &Outcome, report: Option<File>) -> Result<()> {
        let reported = report.map_or(Ok(()), |mut file| {
            let json = print::to_json(outcome)?;
            if !is_system_link(self.report.as_deref().unwrap_or(Path::new(""))) {
                // The run may have been able to write the file too.
                let _ = file.set_len(0);
            }
            writeln!(file, "{json}").map_err(|cause| Error::io("write the report", cause))
        });
        reported.and(if self.json { print::json(outcome) } else { Ok(()) })
    }
}

/// The file is opened before the run, which could put a link in its place. For the same reason a
/// link that an earlier run may have left is refused, unless it is one of the system's.
fn create_report(path: &Path) -> Result<File> {
    use std::os::unix::fs::OpenOptionsExt;
    let flags =
        if is_system_link(path) { libc::O_APPEND } else { libc::O_NOFOLLOW | libc::O_TRUNC };
    File::options().write(true).create(true).custom_flags(flags).open(path).map_err(|cause| {
        Error::io(format_args!("write the report {}", path.display()), cause)
            .with_help("name a file, not a link, in a folder that you can write")
    })
}

/// As in `/dev/stderr` or `/dev/fd/3`.
fn is_system_link(path: &Path) -> bool {
    (path.starts_with("/dev") || path.starts_with("/proc")) && !path.starts_with("/dev/shm")
}

fn ask_if_needed<'a>(sandbox: &'a Sandbox, payload: &'a Payload) -> Run<'a> {
    #[cfg(feature = "rules")]
    if let crate::permissions::Screening::Ask(why) = sandbox.screen(payload)
        && print::confirm(&format!("fumehood: {why}\nRun it?")) == Some(true)
    {
        return sandbox.prepare(payload).approved();
    }
    sandbox.prepare(payload)
}

fn exit_code(outcome: &Outcome) -> u8 {
    match (outcome.status, outcome.error.as_ref().map(Error::kind)) {
        (_, Some(ErrorKind::NotFound)) => 127,
        (_, Some(ErrorKind::NotExecutable)) => 126,
        (_, Some(_)) => REFUSED,
        (Status::Timeout, _) => 124,
        _ => outcome
            .exit_code
            .or(outcome.signal.map(|signal| 128 + signal))
            .map_or(REFUSED, |code| code as u8),
    }
}
