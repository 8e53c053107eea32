//! A decision, and the reason for it.

use std::fmt;

use super::PermissionRule;
use crate::text::printable;

/// In rising order of strictness.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Decision {
    Allow,
    Ask,
    Deny,
}

impl fmt::Display for Decision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Allow => "allow",
            Self::Ask => "ask",
            Self::Deny => "deny",
        })
    }
}

#[derive(Debug)]
pub(crate) struct Verdict<'a> {
    pub decision: Decision,
    /// The command or path that decided, where one did.
    pub subject: Option<String>,
    pub rule: Option<&'a PermissionRule>,
    /// One sentence, which is safe to print.
    pub reason: String,
}

impl<'a> Verdict<'a> {
    pub(super) fn matched(subject: &str, rule: &'a PermissionRule) -> Self {
        let reason = format!("{} matches {}", quoted(subject), cited(rule));
        Self { decision: rule.decision, subject: Some(subject.into()), rule: Some(rule), reason }
    }

    pub(super) fn unmatched(decision: Decision, subject: Option<&str>, reason: String) -> Self {
        Self { decision, subject: subject.map(str::to_owned), rule: None, reason }
    }

    /// For code that cannot be held against `rule`, for the reason given.
    pub(super) fn doubtful(decision: Decision, why: &str, rule: &'a PermissionRule) -> Self {
        let reason = format!("{}, so it cannot be checked against {}", one_line(why), cited(rule));
        Self { decision, subject: None, rule: Some(rule), reason }
    }
}

fn cited(rule: &PermissionRule) -> String {
    one_line(&format!("the {} rule {:.200} ({})", rule.decision, rule.text, rule.origin))
}

/// A command as a message shows it: short, and on one line.
pub(super) fn quoted(command: &str) -> String {
    let command = command.trim();
    let cut = if command.chars().nth(200).is_some() { "..." } else { "" };
    one_line(&format!("`{command:.200}{cut}`"))
}

fn one_line(text: &str) -> String {
    printable(text).replace('\n', "\\n")
}
