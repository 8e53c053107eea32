//! Why a request was not served: the answer to the client, and the record for the result.

use std::fmt::Display;
use std::sync::{Mutex, PoisonError};

use hyper::StatusCode;

use super::address;
use super::host::{Host, Target};
use crate::redact::Redactor;
use crate::text::shell_word;
use crate::{Denial, DenialKind};

/// A run chooses the targets, so it must not choose how much memory they take.
const MOST_DENIALS: usize = 100;

#[derive(Debug)]
pub(super) struct Refusal {
    pub status: StatusCode,
    pub message: String,
    /// `None` where the network failed, and nothing was denied.
    pub denial: Option<Box<Denial>>,
}

impl Refusal {
    pub fn denied(status: StatusCode, target: impl Display, reason: impl Display) -> Self {
        let note = Some(reason.to_string());
        let denial = Denial { note, ..Denial::new(DenialKind::Network, target.to_string()) };
        Self { status, message: format!("refused {target}: {reason}"), denial: Some(denial.into()) }
    }

    pub fn forbidden(target: impl Display, reason: impl Display) -> Self {
        Self::denied(StatusCode::FORBIDDEN, target, reason)
    }

    pub fn malformed(reason: impl Display) -> Self {
        Self::denied(StatusCode::BAD_REQUEST, "a malformed request", reason)
    }

    pub fn not_allowed(target: &Target) -> Self {
        let mut refusal = Self::forbidden(target, "it is not an allowed host");
        refusal.denial.iter_mut().for_each(|denial| denial.note = None);
        refusal.allowed_by(target)
    }

    pub fn unreachable(target: impl Display, cause: impl Display) -> Self {
        let message = format!("cannot reach {target}: {cause}");
        Self { status: StatusCode::BAD_GATEWAY, message, denial: None }
    }

    /// Names the option that grants `target`, unless following it would hand over the host.
    pub fn allowed_by(mut self, target: &Target) -> Self {
        let Some(denial) = &mut self.denial else { return self };
        if matches!(target.host, Host::Address(it) if address::is_this_host(it) && !it.is_loopback())
        {
            let note =
                format!("{} is where a machine's own services and credentials lie", target.host);
            denial.note = Some(note);
        } else {
            let option = format!("--allow-host {}", shell_word(&target.to_string()));
            self.message = format!("{}; allow it with {option}", self.message);
            denial.allow = Some(option);
        }
        self
    }

    pub fn body(&self) -> String {
        format!("fumehood: {}\n", self.message)
    }

    /// A whole response, for a connection that no HTTP server has.
    pub fn to_wire(&self) -> String {
        let body = self.body();
        let headers = "Content-Type: text/plain\r\nConnection: close\r\nContent-Length";
        format!("HTTP/1.1 {}\r\n{headers}: {}\r\n\r\n{body}", self.status, body.len())
    }
}

pub(crate) type OnDenial = Box<dyn Fn(&Denial) + Send + Sync>;

/// One run's denials, each target once.
pub(super) struct Denials {
    seen: Mutex<Vec<Denial>>,
    on_first: OnDenial,
    redactor: Redactor,
}

impl Denials {
    pub fn new(on_first: OnDenial, redactor: Redactor) -> Self {
        Self { seen: Mutex::default(), on_first, redactor }
    }

    pub fn record(&self, refusal: &Refusal) {
        let Some(mut denial) = refusal.denial.as_deref().cloned() else { return };
        // A run may put a granted value into a host name.
        for text in denial.allow.iter_mut().chain(&mut denial.note).chain([&mut denial.target]) {
            *text = String::from_utf8_lossy(&self.redactor.redact(text.as_bytes())).into_owned();
        }
        let mut seen = self.seen.lock().unwrap_or_else(PoisonError::into_inner);
        if seen.len() >= MOST_DENIALS && !seen.iter().any(|known| known.target == denial.target) {
            let note = Some(format!("only the first {MOST_DENIALS} are listed"));
            denial = Denial { note, ..Denial::new(DenialKind::Network, "further hosts") };
        }
        match seen.iter_mut().find(|known| known.target == denial.target) {
            Some(known) => known.count += 1,
            None => (self.on_first)(seen.push_mut(denial)),
        }
    }

    pub fn take(&self) -> Vec<Denial> {
        std::mem::take(&mut self.seen.lock().unwrap_or_else(PoisonError::into_inner))
    }
}
