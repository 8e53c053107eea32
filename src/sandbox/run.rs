//! One run: its options, and its way from admission to outcome.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::{Prepared, Sandbox};
use crate::explain::{Observer, advise};
use crate::plan::{AskedLimits, asked_limits, millis};
use crate::supervise::{Input, Io, Started, failure};
use crate::sys::signals::SignalQueue;
use crate::{Cancel, Guarantee, Limit, Outcome, Payload, Result, Stream};

const SNIPPET_TIMEOUT: Duration = Duration::from_secs(60);
/// Output that is only captured has no reader to slow it down, so it has a limit by default.
const CAPTURED_OUTPUT_LIMIT: u64 = 100 << 20;
const KEPT_BY_DEFAULT: u64 = 1 << 20;
/// Each new attempt follows something learnt about the host, or a file that vanished.
const MOST_ATTEMPTS: usize = 6;

type Remarks = Arc<dyn Fn(&str) + Send + Sync>;

/// A run that has not started yet. [`Sandbox::prepare`] makes one.
///
/// ```
/// use fumehood::{Payload, Policy, Sandbox};
/// use std::time::Duration;
///
/// let sandbox = Sandbox::new(Policy::default())?;
/// let upper = Payload::program("tr").args(["a-z", "A-Z"]);
/// let outcome = sandbox.prepare(&upper).stdin("quiet").timeout(Duration::from_secs(30)).run()?;
/// assert_eq!(outcome.stdout.text(), "QUIET");
/// # Ok::<(), fumehood::Error>(())
/// ```
#[must_use = "nothing starts before `run` is called"]
pub struct Run<'a> {
    sandbox: &'a Sandbox,
    payload: &'a Payload,
    io: Io<'a>,
    keep: Option<usize>,
    timeout: Option<Duration>,
    has_default_timeout: bool,
    workdir: Option<PathBuf>,
    explains: bool,
    #[cfg(feature = "rules")]
    is_approved: bool,
    remarks: Option<Remarks>,
}

impl<'a> Run<'a> {
    pub(super) fn new(sandbox: &'a Sandbox, payload: &'a Payload) -> Self {
        let io = Io {
            input: Input::Bytes(Vec::new()),
            forwards: false,
            keep: None,
            listener: None,
            cancel: None,
            signals: None,
        };
        Self {
            sandbox,
            payload,
            io,
            keep: None,
            timeout: None,
            has_default_timeout: payload.is_snippet(),
            workdir: None,
            explains: false,
            #[cfg(feature = "rules")]
            is_approved: false,
            remarks: None,
        }
    }

    /// Gives the payload these bytes as its standard input.
    pub fn stdin(mut self, bytes: impl Into<Vec<u8>>) -> Self {
        self.io.input = Input::Bytes(bytes.into());
        self
    }

    /// Relays this process's standard input to the payload.
    pub fn inherit_stdin(mut self) -> Self {
        self.io.input = Input::Inherit;
        self
    }

    /// Relays the payload's output, unredacted, to this process's stdout and stderr. It is then
    /// captured only if [`keep_output`](Self::keep_output) or [`on_output`](Self::on_output) asks.
    pub fn inherit_output(mut self) -> Self {
        self.io.forwards = true;
        self
    }

    /// Keeps this many bytes of each stream: half from its start, and half from its end. The default
    /// is the policy's output limit, or 1 MiB if it has none.
    pub fn keep_output(mut self, bytes: usize) -> Self {
        self.keep = Some(bytes);
        self
    }

    /// Calls `listener` with the output as it comes, redacted. While it runs, no limit is checked.
    pub fn on_output(mut self, listener: impl FnMut(Stream, &[u8]) + Send + 'a) -> Self {
        self.io.listener = Some(Box::new(listener));
        self
    }

    /// Sets this run's wall time. It cannot go beyond a limit that the policy sets.
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.timeout = Some(limit);
        self
    }

    /// Starts in this folder, which must lie in a grant. A relative one starts at the project.
    pub fn working_dir(mut self, dir: impl Into<PathBuf>) -> Self {
        self.workdir = Some(dir.into());
        self
    }

    /// Lets `cancel` end this run.
    pub fn cancel_with(mut self, cancel: &Cancel) -> Self {
        self.io.cancel = Some(cancel.clone());
        self
    }

    /// Traces the run, and lists in [`Outcome::denials`] what the policy refused. It is slower.
    pub fn explain(mut self) -> Self {
        self.explains = true;
        self
    }

    /// Somebody has said yes to the `ask` rule that the payload matches.
    #[cfg(feature = "rules")]
    pub(crate) fn approved(mut self) -> Self {
        self.is_approved = true;
        self
    }

    /// Gives a program the time limit that a snippet has by default.
    pub(crate) fn unattended(mut self) -> Self {
        self.has_default_timeout = true;
        self
    }

    /// Captures output that is relayed, too.
    pub(crate) fn captured(self) -> Self {
        self.on_output(|_, _| {})
    }

    pub(crate) fn relay_signals(mut self, signals: &'a SignalQueue) -> Self {
        self.io.signals = Some(signals);
        self
    }

    /// Receives what the user should hear at once: a fallback to `confined`, or a refused host.
    pub(crate) fn on_remark(mut self, remarks: impl Fn(&str) + Send + Sync + 'static) -> Self {
        self.remarks = Some(Arc::new(remarks));
        self
    }

    /// Runs the payload, and returns when no process of it is left.
    ///
    /// An error means that the payload never ran.
    pub fn run(mut self) -> Result<Outcome> {
        let sandbox = self.sandbox;
        let workdir = self.real_workdir()?;
        #[cfg(feature = "rules")]
        sandbox.admit_command(self.payload, self.is_approved)?;
        sandbox.admit_paths(self.payload, workdir.as_deref())?;
        let holds_payload = self.explains || sandbox.basis.proxy_option().is_some();
        #[cfg_attr(not(feature = "proxy"), allow(unused_mut))]
        let (mut prepared, mut started) = self.start(workdir.as_deref(), holds_payload)?;
        if let Some((remarks, fallback)) = self.remarks.as_ref().zip(prepared.fallback.as_ref()) {
            remarks(fallback);
        }
        #[cfg(feature = "proxy")]
        let proxy = self.start_proxy(&mut prepared, &mut started)?;
        let Prepared { ref plan, resources, ref layout, .. } = prepared;
        let explained = plan.confinement.as_ref().filter(|_| self.explains);
        let observer = explained
            .map(|confinement| Observer::attach(started.keeper.pid, confinement.given))
            .transpose()?;
        let mut observed = None;
        let on_end = || observed = observer.map(Observer::finish);
        let mut outcome =
            started.finish(plan, resources, &mut self.io, &sandbox.redactor, on_end)?;
        #[cfg(feature = "proxy")]
        outcome.denials.extend(proxy.into_iter().flat_map(|proxy| proxy.finish()));
        observed
            .into_iter()
            .for_each(|observed| advise(observed, &sandbox.basis, plan, layout, &mut outcome));
        outcome.credentials = sandbox.credentials.names();
        outcome.credential_holders = sandbox.credentials.holders();
        outcome.notes.extend(prepared.fallback.iter().chain(&sandbox.basis.notes).cloned());
        outcome.notes.extend(self.note_on_closed_network(&outcome));
        outcome.redact_names(&sandbox.redactor);
        Ok(outcome)
    }

    /// Sets the sandbox up, and takes it down again before the payload starts.
    pub(crate) fn rehearse(mut self) -> Result<Prepared> {
        let workdir = self.real_workdir()?;
        self.start(workdir.as_deref(), true).map(|(prepared, _)| prepared)
    }

    fn real_workdir(&self) -> Result<Option<PathBuf>> {
        match &self.workdir {
            Some(named) => self.sandbox.basis.workdir(named).map(Some),
            None => Ok(self.sandbox.basis.project.clone()),
        }
    }

    fn start(
        &mut self,
        workdir: Option<&Path>,
        holds_payload: bool,
    ) -> Result<(Prepared, Started)> {
        let limits = self.limits();
        let mut attempts = 1;
        loop {
            let prepared = self.sandbox.plan(self.payload, workdir, &limits)?;
            let Prepared { plan, resources, .. } = &prepared;
            let ruleset = plan
                .confinement
                .as_ref()
                .map(|confinement| confinement.new_ruleset())
                .transpose()?;
            let started = Started::new(plan, resources, &self.io, ruleset);
            // The keeper sets the sandbox up meanwhile.
            resources.scratch.iter().try_for_each(|scratch| scratch.fill(&plan.supplies))?;
            match started.and_then(|started| started.await_ready(holds_payload)) {
                Ok(started) => {
                    self.sandbox.host().has_namespaces |= plan.namespaces.is_some();
                    return Ok((prepared, started));
                }
                Err(failure)
                    if attempts < MOST_ATTEMPTS
                        && failure::learn(&mut self.sandbox.host(), plan, failure) =>
                {
                    self.sandbox.basis.groundwork.clear();
                    attempts += 1;
                }
                Err(failure) => return Err(failure::describe(plan, failure)),
            }
        }
    }

    /// Also settles how much output is kept.
    fn limits(&mut self) -> AskedLimits {
        let policy = self.sandbox.policy();
        let is_captured = !self.io.forwards || self.keep.is_some() || self.io.listener.is_some();
        let stated_output =
            asked_limits(policy, AskedLimits::new()).get(&Limit::MaxOutput).copied();
        self.io.keep = is_captured
            .then(|| self.keep.unwrap_or(stated_output.unwrap_or(KEPT_BY_DEFAULT) as usize));
        let mut defaults = AskedLimits::new();
        defaults.extend(
            (self.has_default_timeout && self.timeout.is_none())
                .then(|| (Limit::Timeout, millis(SNIPPET_TIMEOUT))),
        );
        defaults.extend((!self.io.forwards).then_some((Limit::MaxOutput, CAPTURED_OUTPUT_LIMIT)));
        let mut limits = asked_limits(policy, defaults);
        if let Some(own) = self.timeout.map(millis) {
            limits
                .entry(Limit::Timeout)
                .and_modify(|ceiling| *ceiling = own.min(*ceiling))
                .or_insert(own);
        }
        limits
    }

    #[cfg(feature = "proxy")]
    fn start_proxy(
        &self,
        prepared: &mut Prepared,
        started: &mut Started,
    ) -> Result<Option<crate::egress::Running>> {
        let Some(gateway) = prepared.gateway.take() else { return Ok(None) };
        let (remarks, redactor) = (self.remarks.clone(), self.sandbox.redactor.clone());
        let on_denial = move |denial: &crate::Denial| {
            let remark = redactor.redact(denial.to_string().as_bytes());
            remarks.iter().for_each(|remarks| remarks(&String::from_utf8_lossy(&remark)));
        };
        gateway
            .start(started.listeners.drain(..).map(Into::into).collect(), Box::new(on_denial))
            .map(Some)
    }

    fn note_on_closed_network(&self, outcome: &Outcome) -> Option<String> {
        let is_closed = outcome.guarantees.enforced.contains(&Guarantee::Network)
            && self.sandbox.basis.proxy_option().is_none();
        if outcome.success() || outcome.credentials.is_empty() || !is_closed {
            return None;
        }
        let hosts = self.sandbox.credentials.hosts();
        let flag = |host: &String| format!("--allow-host {}", crate::text::shell_word(host));
        let flags = if hosts.is_empty() {
            "--allow-host HOST".into()
        } else {
            hosts.iter().map(flag).collect::<Vec<_>>().join(" ")
        };
        Some(format!(
            "--cred opens no network, and this run had none; if it needs one, add {flags}"
        ))
    }
}
