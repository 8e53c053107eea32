//! What `run` says on stderr once the run is over. After a plain success that is nothing.

use super::print;
use crate::sandbox::FALLBACK;
use crate::{AppliedLimit, DenialKind, Limit, Mode, Outcome, Status};

/// With `is_json`, what the result holds in full is left to it.
pub(super) fn print(outcome: &Outcome, is_json: bool, explains: bool) {
    if let Some(error) = &outcome.error {
        return print::error(error);
    }
    if !outcome.success() {
        let reached = outcome.limits.iter().filter(|(_, applied)| applied.reached);
        reached.for_each(|(limit, applied)| print::remark(limit_line(*limit, applied)));
    }
    if is_json {
        return;
    }
    // The proxy's refusals were printed as they happened.
    let denials =
        outcome.denials.iter().filter(|denial| explains || denial.kind != DenialKind::Network);
    denials.for_each(print::remark);
    if outcome.status == Status::CompileFailed {
        print::remark("the snippet did not compile");
    }
    if !outcome.success() || explains {
        outcome.notes.iter().filter(|note| !note.starts_with(FALLBACK)).for_each(print::remark);
    }
    if explains && outcome.mode != Mode::Passthrough {
        print::remark(explanation(outcome));
    }
}

fn limit_line(limit: Limit, applied: &AppliedLimit) -> String {
    let what = match limit {
        Limit::Timeout => "timed out at its time",
        Limit::CpuTime => "reached its CPU time",
        Limit::Memory => "reached its memory",
        Limit::Processes => "reached its process",
        Limit::MaxOutput => "reached its output",
        Limit::TmpSize => "reached its temp space",
    };
    format!(
        "the run {what} limit (--{limit} {}, enforced by {})",
        limit.spell(applied.value),
        applied.mechanism
    )
}

fn explanation(outcome: &Outcome) -> String {
    match &outcome.suggested_policy {
        Some(policy) => format!(
            "to allow that, save these lines and pass the file with --policy:\n{}",
            policy.trim_end()
        ),
        None if outcome.denials.is_empty() => {
            "no refusal was observed, routine probing aside".into()
        }
        None => "no policy is suggested for that".into(),
    }
}
