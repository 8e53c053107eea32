//! `execute` and `execute_file`, and the steps that every run of the server goes through.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::arguments::{Conditions, Execute, ExecuteFile, Snippet};
use super::background;
use super::call::{Call, Halt};
use super::report::RunReport;
use super::server::Server;
use crate::permissions::Screening;
use crate::{Cancel, Error, ErrorKind, Language, Outcome, Payload, Result, Sandbox, Stream};

/// How much of each stream is kept for the store.
const KEPT_OUTPUT: usize = 8 << 20;
/// With an intent, more output than this is replaced by excerpts.
const INLINE_WITH_INTENT: usize = 5000;

/// Stands for no time limit but the policy's.
pub(super) const ENDLESS: Duration = Duration::from_secs(365 * 24 * 3600);

/// A snippet that has passed every check.
pub(super) struct Job {
    sandbox: Arc<Sandbox>,
    payload: Payload,
    cwd: Option<PathBuf>,
    /// `None` leaves the limit to the policy.
    pub timeout: Option<Duration>,
    is_approved: bool,
    note: Option<String>,
}

pub(super) struct Finished {
    pub outcome: Outcome,
    /// Its output can be searched.
    pub is_stored: bool,
}

pub(super) async fn execute(call: &Call, arguments: Execute) -> Result<RunReport, Halt> {
    let Execute { mut snippet, background } = arguments;
    if !background {
        return run(call, snippet, None).await;
    }
    let wait = snippet.conditions.timeout.take();
    let job = only_job(call, &snippet, None).await?;
    Ok(background::start(call, job, snippet.intent, wait).await?)
}

pub(super) async fn execute_file(call: &Call, arguments: ExecuteFile) -> Result<RunReport, Halt> {
    run(call, arguments.snippet, Some(arguments.path)).await
}

async fn run(call: &Call, snippet: Snippet, input: Option<PathBuf>) -> Result<RunReport, Halt> {
    let job = only_job(call, &snippet, input).await?;
    let finished = call.attend(call.run(job)).await??;
    let report = move |server: &Server| {
        let intent = snippet.intent.as_deref().filter(|intent| !intent.trim().is_empty());
        let room = intent.map_or(usize::MAX, |_| INLINE_WITH_INTENT).min(server.inline_output);
        Ok(RunReport::new(server, finished, room)?.with_excerpts(server, intent))
    };
    Ok(call.blocking(report).await?)
}

async fn only_job(call: &Call, snippet: &Snippet, input: Option<PathBuf>) -> Result<Job, Halt> {
    let codes = vec![snippet.code.clone()];
    let mut jobs = admit(call, snippet.language, codes, input, &snippet.conditions).await?;
    Ok(jobs.pop().ok_or_else(|| Error::invalid("there is no code to run"))?)
}

/// Checks the snippets of one call, and asks the user if a rule says so. All pass, or none runs.
pub(super) async fn admit(
    call: &Call,
    language: Language,
    codes: Vec<String>,
    input: Option<PathBuf>,
    conditions: &Conditions,
) -> Result<Vec<Job>, Halt> {
    let detail = codes.join("\n\n");
    let conditions = conditions.clone();
    let check =
        move |server: &Server| checked(server, language, codes, input.as_deref(), &conditions);
    let (jobs, reasons) = call.blocking(check).await?;
    call.approve(&reasons, &detail).await?;
    Ok(jobs)
}

/// The jobs, and the reasons to ask before they run.
fn checked(
    server: &Server,
    language: Language,
    codes: Vec<String>,
    input: Option<&Path>,
    conditions: &Conditions,
) -> Result<(Vec<Job>, Vec<String>)> {
    let ceiling = &server.ceiling;
    let (timeout, note) = time_limit(conditions.timeout, ceiling.longest_run())?;
    let paths: Vec<_> = input.into_iter().chain(conditions.cwd.as_deref()).collect();
    let (sandbox, mut asks) = ceiling.admit(&conditions.credentials, &paths)?;
    let input = input.map(|path| ceiling.project.join(path));
    if let Some(path) = input.as_ref().filter(|path| !path.is_file()) {
        return Err(Error::invalid(format!("{} is not a regular file", path.display())));
    }
    let mut jobs = Vec::new();
    for code in codes {
        let payload = input.iter().fold(Payload::snippet(language, code), Payload::input_file);
        let reasons_before = asks.reasons.len();
        match sandbox.screen(&payload) {
            Screening::Allow => {}
            Screening::Ask(reason) => asks.reasons.push(reason),
            Screening::Deny(reason) => {
                let error = Error::new(ErrorKind::Denied, reason);
                // The attempt belongs in the history, but the refusal matters more.
                let _ = server.session.record(
                    &payload,
                    &Outcome::refused(ceiling.mode, error.clone()),
                    ceiling.redactor(),
                );
                return Err(error);
            }
        }
        jobs.push(Job {
            sandbox: Arc::clone(&sandbox),
            payload,
            cwd: conditions.cwd.as_ref().map(|cwd| ceiling.project.join(cwd)),
            timeout,
            is_approved: asks.reasons.len() > reasons_before,
            note: note.clone(),
        });
    }
    Ok((jobs, asks.reasons))
}

/// The call's limit, cut to the operator's, with a note if it was.
fn time_limit(
    millis: Option<u64>,
    longest: Option<Duration>,
) -> Result<(Option<Duration>, Option<String>)> {
    match (millis.map(Duration::from_millis), longest) {
        (Some(Duration::ZERO), _) => {
            Err(Error::invalid("`timeout` must be at least 1 millisecond"))
        }
        (Some(asked), Some(longest)) if asked > longest => {
            let limit = humantime::format_duration(longest);
            Ok((
                Some(longest),
                Some(format!("the timeout was cut to the operator's limit of {limit}")),
            ))
        }
        (asked, _) => Ok((asked.map(|asked| asked.min(ENDLESS)), None)),
    }
}

impl Job {
    /// Runs and records it. A store that fails costs a note, and never the result.
    pub fn run(
        self,
        server: &Server,
        cancel: &Cancel,
        on_output: impl FnMut(Stream, &[u8]) + Send,
    ) -> Finished {
        let mut run = self.sandbox.prepare(&self.payload).cancel_with(cancel);
        run = run.keep_output(KEPT_OUTPUT).on_output(on_output);
        if let Some(timeout) = self.timeout {
            run = run.timeout(timeout);
        }
        if let Some(cwd) = &self.cwd {
            run = run.working_dir(cwd);
        }
        if self.is_approved {
            run = run.approved();
        }
        let mut outcome =
            run.run().unwrap_or_else(|error| Outcome::refused(server.ceiling.mode, error));
        outcome.notes.extend(self.note);
        let stored = server.session.record(&self.payload, &outcome, self.sandbox.redactor());
        if let Err(error) = &stored {
            outcome.notes.push(format!("the output was not stored: {}", error.with_help_line()));
        }
        Finished { outcome, is_stored: stored.is_ok() }
    }
}
