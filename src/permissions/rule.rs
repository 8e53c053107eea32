//! One permission rule, such as `Bash(git push:*)`.

use std::path::Path;

use super::Decision;
use super::command_pattern::CommandPattern;
use super::path_pattern::PathPattern;
use crate::caller::Caller;
use crate::policy::Origin;
use crate::{Error, Result};

pub(super) const TOOLS: [&str; 2] = ["Bash", "Read"];
const LONGEST_RULE: usize = 64 << 10;
const FORM: &str = "a rule is written like Bash(git push:*) or Read(secrets/**)";

#[derive(Debug)]
pub(super) enum Target {
    Commands(CommandPattern),
    Paths(Box<PathPattern>),
}

#[derive(Debug)]
pub(crate) struct PermissionRule {
    pub decision: Decision,
    pub text: String,
    pub origin: Origin,
    pub(super) target: Target,
}

/// Whether a rule of a settings file is for one of Claude's other tools, such as `WebFetch`.
/// `rm`, `Shell(...)` and `Bahs(...)` are not: skipping them would drop a rule that was meant for us.
pub(super) fn is_for_another_tool(rule: &str) -> bool {
    let tool = rule.split('(').next().unwrap_or_default().trim();
    let is_name = (tool.starts_with(char::is_uppercase) || tool.starts_with("mcp__"))
        && tool.chars().all(|c| c.is_ascii_alphanumeric() || "_-*.:".contains(c));
    let is_near =
        |ours: &str| strsim::damerau_levenshtein(&tool.to_lowercase(), &ours.to_lowercase()) <= 1;
    is_name && !TOOLS.into_iter().chain(["Shell"]).any(is_near)
}

impl PermissionRule {
    pub(super) fn new(
        decision: Decision,
        text: &str,
        origin: &Origin,
        project: &Path,
        caller: &Caller,
    ) -> Result<Self> {
        let target = Target::new(text.trim(), project, caller)
            .map_err(|error| origin.blame(error.at(format_args!("rule `{text:.80}`"))))?;
        Ok(Self { decision, text: text.trim().to_owned(), origin: origin.clone(), target })
    }
}

impl Target {
    fn new(rule: &str, project: &Path, caller: &Caller) -> Result<Self> {
        let bad = |problem: &str| Error::invalid(problem).with_help(FORM);
        if rule.len() > LONGEST_RULE {
            return Err(Error::invalid(format!("it is over the limit of {LONGEST_RULE} bytes")));
        }
        let (tool, pattern) = match rule.split_once('(') {
            Some((tool, rest)) => (
                tool.trim_end(),
                rest.strip_suffix(')').ok_or_else(|| bad("it must end with `)`"))?,
            ),
            None => (rule, "*"),
        };
        match tool {
            _ if matches!(pattern.trim(), "" | ":*") => Err(bad("its pattern is empty")),
            "Bash" | "*" => Ok(Self::Commands(CommandPattern::new(pattern))),
            "Read" => Ok(Self::Paths(Box::new(PathPattern::new(pattern, project, caller)?))),
            _ => Err(bad("it must start with `Bash` or `Read`")),
        }
    }
}
