//! `fumehood run`

use std::path::PathBuf;

use super::payload_args::PayloadArgs;
use super::policy_args::PolicyArgs;
use super::recorder::Recorder;
use super::report::Report;
use super::{epilogue, print};
use crate::plan::{Access, Source};
use crate::supervise::catch_signals;
use crate::sys::signals::Mask;
use crate::{Error, ErrorKind, Mode, Outcome, Payload, Policy, Result, Run, Sandbox, Status};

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
    /// Write the JSON result to this file too; - is stdout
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
        let policy = self.policy.to_policy();
        let mode = policy.as_ref().map_or(Mode::Auto, Policy::asked_mode);
        let sandbox = policy.and_then(super::open_sandbox);
        let create = |path| Report::create(path, &writable_by_runs(sandbox.as_ref().ok()));
        let (report, ran) = match self.report.as_deref().map(create).transpose() {
            Ok(report) => (report, sandbox.and_then(|sandbox| self.execute(&sandbox))),
            Err(error) => (None, Err(error)),
        };
        let outcome = ran.unwrap_or_else(|error| Outcome::refused(mode, error));
        epilogue::print(&outcome, self.json, self.explain);
        let delivered =
            self.deliver(&outcome, report).and(outcome.lost_output.clone().map_or(Ok(()), Err));
        match (delivered.inspect_err(print::error), exit_code(&outcome)) {
            (Err(_), 0) => 1,
            (_, code) => code,
        }
    }

    fn execute(&self, sandbox: &Sandbox) -> Result<Outcome> {
        let payload = self.payload.to_payload(sandbox.project())?;
        let mut recorder = Recorder::open(self.session.as_deref(), sandbox)?;
        let ran = self.launch(sandbox, &payload);
        let outcome =
            ran.unwrap_or_else(|error| Outcome::refused(sandbox.policy().asked_mode(), error));
        recorder.record(sandbox, &payload, &outcome);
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
        let ran = run.relay_signals(&signals).run();
        // From here on a signal ends us, even while a result waits for its reader.
        while signals.take().is_some() {}
        Mask::NONE.restore();
        ran
    }

    fn deliver(&self, outcome: &Outcome, report: Option<Report>) -> Result<()> {
        let reported = report.map_or(Ok(()), |report| report.write(&print::to_json(outcome)?));
        reported.and(if self.json { print::json(outcome) } else { Ok(()) })
    }
}

/// The folders that runs under this policy, or under an earlier one, may have written to.
fn writable_by_runs(sandbox: Option<&Sandbox>) -> Vec<PathBuf> {
    let granted = sandbox.iter().flat_map(|sandbox| &sandbox.basis.grants.list);
    let granted =
        granted.filter(|grant| grant.source == Source::Project || grant.access == Access::Write);
    granted.map(|grant| grant.path.clone()).chain(std::env::current_dir()).collect()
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
