//! `fumehood check`

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use serde_json::json;

use super::print;
use crate::caller::Caller;
use crate::language::Language;
use crate::permissions::{Decision, Evaluator, Permissions, Subject, Verdict, settings};
use crate::policy::Origin;
use crate::{Policy, Result, text};

const LARGEST_INPUT: u64 = 16 << 20;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub(super) enum Command {
    /// Say whether the permission rules allow a command, a snippet or reading a file
    Check(Args),
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("subject").required(true), after_help = "\
The first word printed is allow, deny or ask, and the exit code is 0, 1 or 3. An error gives 2.

Examples:
  fumehood check --command 'make && git push'
  fumehood check --settings team.json --deny-only -l python -c 'import os; os.system(\"rm x\")'
  fumehood check --file .env --json")]
pub(super) struct Args {
    /// Shell code to judge; - reads it from stdin
    #[arg(long, value_name = "TEXT", group = "subject", allow_hyphen_values = true)]
    command: Option<OsString>,
    /// A path to judge for reading, relative to the project
    #[arg(long, value_name = "PATH", group = "subject")]
    file: Option<PathBuf>,
    /// A snippet to judge; - reads it from stdin
    #[arg(short, long, group = "subject", requires = "language", allow_hyphen_values = true)]
    code: Option<OsString>,
    /// The snippet's language
    #[arg(short, long, value_name = "LANG", conflicts_with_all = ["command", "file"])]
    language: Option<String>,
    /// Allow what no rule matches, as run, batch and mcp do
    #[arg(long)]
    deny_only: bool,
    /// A further file of rules, in the Claude settings format
    #[arg(long, value_name = "FILE")]
    settings: Vec<PathBuf>,
    /// Do not look for Claude's settings files in the project and in HOME
    #[arg(long)]
    no_claude_settings: bool,
    /// A policy whose rules to apply
    #[arg(long, value_name = "NAME|FILE")]
    policy: Vec<OsString>,
    /// The project [default: the current folder]
    #[arg(short = 'C', long, value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    project: Option<PathBuf>,
    /// Print the decision as JSON
    #[arg(long)]
    json: bool,
}

impl Command {
    pub fn run(self) -> Result<u8> {
        let Self::Check(args) = self;
        let permissions = args.permissions()?;
        let verdict = args.verdict(&permissions)?;
        if args.json {
            print::json(&to_json(&verdict))?;
        } else {
            print::line(format_args!("{} {}", verdict.decision, verdict.reason))?;
        }
        Ok(match verdict.decision {
            Decision::Allow => 0,
            Decision::Deny => 1,
            Decision::Ask => 3,
        })
    }
}

impl Args {
    fn permissions(&self) -> Result<Permissions> {
        let caller = Caller::current();
        let policy = self.policy.iter().try_fold(Policy::default(), Policy::layer)?;
        let mut policy = self.settings.iter().fold(policy, Policy::settings);
        if let Some(project) = &self.project {
            policy = policy.project(project);
        }
        let project = policy.real_project(&caller)?;
        if !self.no_claude_settings {
            settings::discover(&mut policy, Some(&project), &caller)?;
        }
        Ok(Permissions::new(&policy, &project, &caller)?.unwrap_or_default())
    }

    fn verdict<'a>(&self, permissions: &'a Permissions) -> Result<Verdict<'a>> {
        if let Some(path) = &self.file {
            return Ok(permissions.judge_path(&Caller::current().expand_home(path)));
        }
        let language = self.language.as_deref().map_or(Ok(Language::Shell), str::parse)?;
        let code = read_code(self.command.as_deref().or(self.code.as_deref()).unwrap_or_default())?;
        let subject = Subject::Snippet { language, code: text::without_bom(&code, "the code")? };
        let evaluator = if self.deny_only { Evaluator::DenyOnly } else { Evaluator::Full };
        Ok(permissions.judge(&subject, evaluator))
    }
}

fn read_code(argument: &OsStr) -> Result<Vec<u8>> {
    match argument.as_bytes() {
        b"-" => text::read_limited(std::io::stdin(), LARGEST_INPUT, "stdin"),
        code => Ok(code.to_owned()),
    }
}

fn to_json(verdict: &Verdict) -> serde_json::Value {
    let (file, line) = match verdict.rule.map(|rule| &rule.origin) {
        Some(Origin::File { path, line }) => (Some(path.to_string_lossy()), Some(line)),
        _ => (None, None),
    };
    json!({
        "schema": 1,
        "decision": verdict.decision,
        "subject": verdict.subject,
        "rule": verdict.rule.map(|rule| &rule.text),
        "file": file,
        "line": line,
        "reason": verdict.reason,
    })
}
