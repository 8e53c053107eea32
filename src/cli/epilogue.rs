//! What `run` says on stderr once the run is over. After a plain success that is nothing.

use super::print;
use crate::policy::units::format_size;
use crate::{AppliedLimit, Changes, DenialKind, Limit, Outcome, Status};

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
    if !outcome.success() {
        outcome
            .notes
            .iter()
            .filter(|note| !note.starts_with("running confined"))
            .for_each(print::remark);
    }
    if let Some(summary) = outcome.changes.as_ref().filter(|_| explains).and_then(changes_summary) {
        print::remark(summary);
    }
}

fn limit_line(limit: Limit, applied: &AppliedLimit) -> String {
    let time =
        || humantime::format_duration(std::time::Duration::from_millis(applied.value)).to_string();
    let (what, value) = match limit {
        Limit::Timeout => ("timed out: it reached the time", time()),
        Limit::CpuTime => ("reached the CPU time", time()),
        Limit::Memory => ("reached the memory", format_size(applied.value)),
        Limit::Processes => ("reached the process", applied.value.to_string()),
        Limit::MaxOutput => ("reached the output", format_size(applied.value)),
        Limit::TmpSize => ("reached the temp space", format_size(applied.value)),
    };
    format!("the run {what} limit of {value} (--{limit}, enforced by {})", applied.mechanism)
}

fn changes_summary(changes: &Changes) -> Option<String> {
    let counts = [changes.added.len(), changes.changed.len(), changes.deleted.len()];
    let [added, changed, deleted] = counts;
    (counts != [0; 3]).then(|| format!("--overlay threw away {added} added, {changed} changed and {deleted} deleted paths; --json lists them"))
}
