//! The one way through: a policy becomes a sandbox, and a payload in it an outcome.

mod admission;
mod prepare;
mod run;

use std::path::Path;
use std::sync::{Mutex, MutexGuard};

#[cfg(feature = "store")]
pub(crate) use admission::check_rules_feature;
#[cfg(all(feature = "store", feature = "rules"))]
pub(crate) use admission::load_permissions;
pub(crate) use prepare::{FALLBACK, Prepared};
pub use run::Run;

use crate::caller::Caller;
use crate::credential::Credentials;
use crate::plan::{Basis, check_options};
use crate::redact::Redactor;
use crate::supervise::reclaim_scratch;
use crate::sys::host::Host;
use crate::{Mode, Outcome, Payload, Policy, Result};

/// A checked policy, ready to run any number of payloads, from any number of threads.
///
/// Each run gets a fresh sandbox, and shares nothing with another but what the policy grants. The
/// caller's variables and credentials are read once, when the `Sandbox` is made.
///
/// ```
/// use fumehood::{Language, Payload, Policy, Sandbox};
///
/// let sandbox = Sandbox::new(Policy::default())?;
/// let outcome = sandbox.run(&Payload::snippet(Language::Shell, "echo $((6 * 7))"))?;
/// assert_eq!(outcome.stdout.text(), "42\n");
/// # Ok::<(), fumehood::Error>(())
/// ```
pub struct Sandbox {
    pub(crate) basis: Basis,
    credentials: Credentials,
    redactor: Redactor,
    #[cfg(feature = "proxy")]
    egress: Option<crate::egress::Egress>,
    #[cfg(feature = "rules")]
    permissions: Option<crate::permissions::Permissions>,
    /// Grows with what launches show.
    host: Mutex<Host>,
}

impl Sandbox {
    /// Checks a policy, and resolves its paths and credentials.
    pub fn new(policy: Policy) -> Result<Self> {
        let (caller, host) = (Caller::current(), Host::probe());
        #[cfg(feature = "rules")]
        let (policy, permissions) = admission::load_permissions(policy, &caller)?;
        let mut basis = Basis::new(policy, caller, &host)?;
        admission::check_features(&basis)?;
        let asked = basis.policy.asked_mode();
        check_options(&basis, if asked == Mode::Auto { Mode::Isolated } else { asked })?;
        if asked != Mode::Passthrough {
            host.landlock_abi()?;
        }
        let credentials = Credentials::resolve(&basis.policy, &basis.caller)?;
        basis.withheld = credentials.withheld_files();
        reclaim_scratch(&basis.caller);
        Ok(Self {
            redactor: credentials.redactor()?,
            #[cfg(feature = "proxy")]
            egress: crate::egress::Egress::new(&basis.policy, &credentials, &basis.caller)?,
            #[cfg(feature = "rules")]
            permissions,
            basis,
            credentials,
            host: Mutex::new(host),
        })
    }

    /// Runs a payload with no input, and captures its output.
    ///
    /// An error means that the payload never ran. However it ended otherwise is in the outcome.
    pub fn run(&self, payload: &Payload) -> Result<Outcome> {
        self.prepare(payload).run()
    }

    /// Starts to describe a run that needs input, streaming or a way to cancel it.
    pub fn prepare<'a>(&'a self, payload: &'a Payload) -> Run<'a> {
        Run::new(self, payload)
    }

    /// The real path of the project, if one is granted.
    pub fn project(&self) -> Option<&Path> {
        self.basis.project.as_deref()
    }

    pub(crate) fn policy(&self) -> &Policy {
        &self.basis.policy
    }

    pub(crate) fn caller(&self) -> &Caller {
        &self.basis.caller
    }

    pub(crate) fn redactor(&self) -> &Redactor {
        &self.redactor
    }

    pub(crate) fn host(&self) -> MutexGuard<'_, Host> {
        self.host.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
    }
}

impl std::fmt::Debug for Sandbox {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Sandbox").field("policy", self.policy()).finish_non_exhaustive()
    }
}
