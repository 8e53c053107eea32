//! Records runs for `--session`.

use crate::{Outcome, Payload, Result, Sandbox};

/// A store that fails is reported, and never costs a run its result.
pub(super) struct Recorder {
    #[cfg(feature = "store")]
    session: Option<(String, crate::store::Store)>,
}

#[cfg(feature = "store")]
impl Recorder {
    pub fn open(session: Option<&str>, sandbox: &Sandbox) -> Result<Self> {
        use crate::store::{Store, check_session_name, project_of};
        let Some(name) = session else { return Ok(Self { session: None }) };
        check_session_name(name)?;
        let (caller, policy) = (sandbox.caller(), sandbox.policy());
        let store = Store::open(caller, &project_of(policy, caller)?, policy).map_err(warn);
        Ok(Self { session: store.ok().map(|store| (name.to_owned(), store)) })
    }

    pub fn record(&mut self, sandbox: &Sandbox, payload: &Payload, outcome: &Outcome) {
        if let Some((session, store)) = &mut self.session {
            store
                .record_run(session, &payload.into(), outcome, sandbox.redactor())
                .unwrap_or_else(warn);
        }
    }
}

#[cfg(feature = "store")]
fn warn(error: crate::Error) {
    super::print::error(&error.at("--session"));
}

#[cfg(not(feature = "store"))]
impl Recorder {
    pub fn open(session: Option<&str>, _: &Sandbox) -> Result<Self> {
        session.map_or(Ok(Self {}), |_| Err(crate::Error::feature_missing("--session", "store")))
    }

    pub fn record(&mut self, _: &Sandbox, _: &Payload, _: &Outcome) {}
}
