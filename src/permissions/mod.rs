//! Allow, ask and deny rules on commands and paths.
//!
//! Rules on commands are a guard rail: they may refuse a run, and never grant it anything.

mod command_pattern;
mod embedded;
mod escape;
mod path_pattern;
mod rule;
pub(crate) mod settings;
mod shell;
pub(crate) mod survey;
mod table;
mod verdict;
mod wrapper;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use command_pattern::CommandPattern;
pub(crate) use rule::PermissionRule;
use rule::Target;
use shell::Word;
use survey::{Command, Survey};
use verdict::quoted;
pub(crate) use verdict::{Decision, Verdict};

use crate::caller::Caller;
use crate::language::Language;
use crate::policy::Rule;
use crate::{Error, Policy, Result};

const MOST_RULES: usize = 10_000;

/// What is about to run.
pub(crate) enum Subject<'a> {
    Snippet { language: Language, code: &'a [u8] },
    Program { argv: &'a [OsString] },
}

/// Whether a run may start. The sentence names the command, the rule and its file.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Screening {
    Allow,
    Ask(String),
    Deny(String),
}

/// The two evaluators differ in what becomes of a command that no rule matches.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Evaluator {
    /// It is asked about.
    Full,
    /// It is allowed.
    DenyOnly,
}

/// The rules of a policy and of its settings files. Wherever they come from, deny beats ask and
/// ask beats allow, so no file can loosen another.
#[derive(Debug, Default)]
pub(crate) struct Permissions {
    rules: Vec<PermissionRule>,
    project: PathBuf,
}

impl Permissions {
    /// `None` if there are no rules. `project` is absolute, with no links in it.
    pub fn new(policy: &Policy, project: &Path, caller: &Caller) -> Result<Option<Self>> {
        let is_ours = |rule: &Rule| matches!(rule, Rule::Settings(_)) || stated(rule).is_some();
        if !policy.rules().iter().any(|(rule, _)| is_ours(rule)) {
            return Ok(None);
        }
        let mut rules = Vec::new();
        for (rule, origin) in settings::inlined(policy, caller)?.rules() {
            let Some((decision, text)) = stated(rule) else { continue };
            if rules.len() == MOST_RULES {
                let error = format!("there are more than {MOST_RULES} permission rules");
                return Err(origin.blame(Error::invalid(error)));
            }
            rules.push(PermissionRule::new(decision, text, origin, project, caller)?);
        }
        rules.sort_by_key(|rule| std::cmp::Reverse(rule.decision));
        Ok((!rules.is_empty()).then(|| Self { rules, project: project.to_owned() }))
    }

    /// The `Read` rules that deny or ask, as patterns for `Rule::Hide`. Running code cannot ask.
    pub fn hidden_patterns(&self) -> Vec<String> {
        let restricting = self.rules.iter().filter(|rule| rule.decision != Decision::Allow);
        let globs = restricting.filter_map(|rule| match &rule.target {
            Target::Paths(pattern) => Some(pattern.globs.clone()),
            Target::Commands(_) => None,
        });
        globs.flatten().collect()
    }

    /// Judges a run, for which no match is allowed.
    pub fn screen(&self, subject: &Subject) -> Screening {
        if self.restrictions().next().is_none() {
            return Screening::Allow;
        }
        let Verdict { decision, reason, .. } = self.judge(subject, Evaluator::DenyOnly);
        match decision {
            Decision::Allow => Screening::Allow,
            Decision::Ask => Screening::Ask(reason),
            Decision::Deny => Screening::Deny(reason),
        }
    }

    pub fn judge(&self, subject: &Subject, evaluator: Evaluator) -> Verdict<'_> {
        let (survey, other_language) = match *subject {
            Subject::Program { argv } => {
                let words = argv.iter().map(|word| Word::literal(&word.to_string_lossy()));
                (Survey::of_program(&words.collect::<Vec<_>>()), None)
            }
            Subject::Snippet { language: Language::Shell, code } => {
                (Survey::of_shell(&as_run(code)), None)
            }
            Subject::Snippet { language, code } => {
                (Survey::of_other(language.name(), &as_run(code)), Some(language))
            }
        };
        self.restriction(&survey).unwrap_or_else(|| {
            let allowance = self.allowance(&survey, other_language);
            if evaluator == Evaluator::Full || allowance.decision == Decision::Allow {
                return allowance;
            }
            Verdict::unmatched(Decision::Allow, None, "no deny or ask rule matches".into())
        })
    }

    /// Judges reading a path, which may be relative to the project. What no rule matches is left
    /// to the sandbox's grants, and so allowed here.
    pub fn judge_path(&self, path: &Path) -> Verdict<'_> {
        self.path_matches(path).next().unwrap_or_else(|| {
            let path = path.to_string_lossy();
            let reason = format!("no Read rule matches {}", quoted(&path));
            Verdict::unmatched(Decision::Allow, Some(&path), reason)
        })
    }

    /// The verdict of each `Read` rule that matches a path, the strictest first.
    pub fn path_matches(&self, path: &Path) -> impl Iterator<Item = Verdict<'_>> + use<'_> {
        let spellings = path_pattern::spellings(path, &self.project);
        self.rules.iter().filter_map(move |rule| {
            let Target::Paths(pattern) = &rule.target else { return None };
            let path = spellings.iter().find(|path| pattern.matches(path, &self.project))?;
            let shown = path.strip_prefix(&self.project).ok().filter(|path| *path != "");
            Some(Verdict::matched(&shown.unwrap_or(path).to_string_lossy(), rule))
        })
    }

    /// The `Bash` rules, the strictest first.
    fn command_rules(&self) -> impl Iterator<Item = (&PermissionRule, &CommandPattern)> {
        self.rules.iter().filter_map(|rule| match &rule.target {
            Target::Commands(pattern) => Some((rule, pattern)),
            Target::Paths(_) => None,
        })
    }

    fn restrictions(&self) -> impl Iterator<Item = (&PermissionRule, &CommandPattern)> {
        self.command_rules().filter(|(rule, _)| rule.decision != Decision::Allow)
    }

    fn allowances(&self) -> impl Iterator<Item = (&PermissionRule, &CommandPattern)> {
        self.command_rules().filter(|(rule, _)| rule.decision == Decision::Allow)
    }

    /// The deny or ask rule that matches, or that might if the code could be read.
    fn restriction(&self, survey: &Survey) -> Option<Verdict<'_>> {
        let (strictest, _) = self.restrictions().next()?;
        let matched = self.restrictions().find_map(|(rule, pattern)| {
            let command = survey.commands.iter().find(|command| pattern.matches_loosely(command));
            let phrase = || survey.phrases.iter().find(|phrase| pattern.matches_phrase(phrase));
            Some(Verdict::matched(command.map(|command| &command.source).or_else(phrase)?, rule))
        });
        if matched.as_ref().is_some_and(|verdict| verdict.decision == strictest.decision) {
            return matched;
        }
        if let Some(flaw) = &survey.flaw {
            return Some(Verdict::doubtful(strictest.decision, &flaw.to_string(), strictest));
        }
        matched.or_else(|| Some(Verdict::doubtful(Decision::Ask, &veiled(survey)?, strictest)))
    }

    /// Allows what allow rules cover in full, and asks about the rest.
    fn allowance(&self, survey: &Survey, other_language: Option<Language>) -> Verdict<'_> {
        let ask = |subject, reason| Verdict::unmatched(Decision::Ask, subject, reason);
        let whole = survey.whole.as_deref();
        let blanket = self.allowances().find(|(_, pattern)| {
            pattern.matches_everything() || whole.is_some_and(|code| pattern.is_exactly(code))
        });
        if let Some((rule, _)) = blanket {
            return Verdict::matched(whole.unwrap_or("the code"), rule);
        }
        if let Some(language) = other_language {
            return ask(None, format!("no rule matches, and only `Bash` allows {language} code"));
        }
        if let Some(why) = survey.flaw.as_ref().map(ToString::to_string).or(veiled(survey)) {
            return ask(None, crate::text::printable(&why).into_owned());
        }
        let mut allowed_by: Vec<Option<(&PermissionRule, &CommandPattern)>> = Vec::new();
        for command in &survey.commands {
            let inherited = command.parent.and_then(|parent| *allowed_by.get(parent)?);
            let own = self.allowances().find(|(_, pattern)| pattern.matches(command));
            let rule = inherited.filter(|(_, pattern)| pattern.spells_out(command)).or(own);
            if rule.is_none() && !command.is_neutral {
                let reason = format!("no rule matches {}", quoted(&command.source));
                return ask(Some(&command.source), reason);
            }
            allowed_by.push(rule);
        }
        let mut allowed = survey.commands.iter().zip(allowed_by);
        let first = allowed.find_map(|(command, rule)| Some((command, rule?.0)));
        let Some((Command { source, .. }, rule)) = first else {
            return ask(None, "there is no command for a rule to match".into());
        };
        let mut verdict = Verdict::matched(source, rule);
        if allowed.next().is_some() {
            verdict.reason.push_str(", and allow rules match the other commands");
        }
        verdict
    }
}

/// A snippet as it runs: with no byte order mark, and with Unix line endings.
fn as_run(code: &[u8]) -> String {
    let code = String::from_utf8_lossy(code);
    let code = code.strip_prefix('\u{FEFF}').unwrap_or(&code);
    code.strip_suffix('\r').unwrap_or(code).replace("\r\n", "\n")
}

fn stated(rule: &Rule) -> Option<(Decision, &str)> {
    match rule {
        Rule::Allow(text) => Some((Decision::Allow, text)),
        Rule::Ask(text) => Some((Decision::Ask, text)),
        Rule::Deny(text) => Some((Decision::Deny, text)),
        _ => None,
    }
}

fn veiled(survey: &Survey) -> Option<String> {
    Some(format!("what {} runs is only known when it runs", quoted(survey.veiled.as_ref()?)))
}
