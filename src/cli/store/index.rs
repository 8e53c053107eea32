//! `fumehood index`

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

use super::options::{Setting, StoreOptions};
use super::render::{self, count, one_line};
use crate::cli::policy_args::check_single_pattern;
use crate::cli::print;
use crate::credential::Credentials;
use crate::policy::{Origin, Rule};
use crate::redact::Redactor;
use crate::store::{Change, IndexReport, Indexed, LARGEST_DOCUMENT, Label, Selection};
use crate::{Error, Policy, Result, text};

const EXAMPLES: &str = "\
Examples:
  fumehood index docs/ --session review-42
  make 2>&1 | fumehood index - --session review-42 --source build-log
  echo 'Deploys need two approvals.' | fumehood index -    a note in project memory";
/// The rest are counted, and listed in the JSON.
const MOST_SKIPS_SHOWN: usize = 10;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(in crate::cli) struct Args {
    /// Files or folders, relative to the project; - is stdin
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The session to store them in [default: none, which is project memory]
    #[arg(long, value_name = "NAME")]
    session: Option<String>,
    /// A label to search by; stdin replaces the session's earlier text of that label
    #[arg(long, value_name = "NAME")]
    source: Option<String>,
    /// Store stdin as an event of the session, such as a decision
    #[arg(long, value_name = "NAME", requires = "session", conflicts_with_all = ["source", "format"])]
    event: Option<String>,
    /// Cut by markdown headings, json paths, or lines of text or code [default: detected]
    #[arg(long, value_name = "FORMAT")]
    format: Option<String>,
    /// In a folder, take only the files that match a gitignore-style pattern
    #[arg(long, value_name = "GLOB")]
    include: Vec<String>,
    /// In a folder, pass over what matches a pattern
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,
    /// In a folder, also take what .gitignore names, and folders such as node_modules
    #[arg(long)]
    no_ignore: bool,
    /// Refuse files that match a pattern, beyond those that are hidden by default
    #[arg(long, value_name = "GLOB")]
    hide: Vec<OsString>,
    /// Let hidden files that match a pattern be indexed
    #[arg(long, value_name = "GLOB")]
    unhide: Vec<OsString>,
    /// Redact the value of this credential, named as for `run`
    #[arg(long, value_name = "NAME")]
    cred: Vec<OsString>,
    #[command(flatten)]
    store: StoreOptions,
}

impl Args {
    pub(super) fn run(self) -> Result<u8> {
        let mut report = IndexReport::default();
        let indexed = self.index(&mut report);
        // What was stored before a failure stays stored, so it is reported.
        if indexed.is_ok() || !report.indexed.is_empty() {
            if self.store.json { render::json(&report)? } else { print_report(&report)? }
        }
        indexed.map(|()| report.indexed.is_empty().into())
    }

    fn index(&self, report: &mut IndexReport) -> Result<()> {
        if self.event.is_some() && self.paths != [PathBuf::from("-")] {
            return Err(
                Error::invalid("--event reads stdin").with_help("give `-` as the only path")
            );
        }
        self.exclude.iter().try_for_each(|glob| check_single_pattern("exclude", glob))?;
        let flags = [("hide", &self.hide[..]), ("unhide", &self.unhide), ("cred", &self.cred)];
        let setting = self.store.setting(&flags)?;
        let (redactor, mut store) = (redactor(&setting)?, setting.open()?);
        let format = self.format.as_deref().map(str::parse).transpose()?;
        let label =
            Label { session: self.session.as_deref(), source: self.source.as_deref(), format };
        let (include, exclude) = (self.include.clone(), self.exclude.clone());
        let selection =
            Selection { include, exclude, no_ignore: self.no_ignore, ..Selection::default() };
        let stdin = || text::read_limited(std::io::stdin(), LARGEST_DOCUMENT, "stdin");
        for path in &self.paths {
            report.extend(
                match (path.as_os_str() == "-", label.session.zip(self.event.as_ref())) {
                    (true, Some((session, name))) => {
                        store.add_event(session, name, &stdin()?, &redactor)
                    }
                    (true, None) => store.index_text(&stdin()?, &label, &redactor),
                    (false, _) => store.index_path(path, &label, &selection, &redactor),
                }?,
            );
        }
        Ok(())
    }
}

/// A policy file is written for runs, so one of its credentials that is not set here is passed
/// over. One named by `--cred` must be set.
fn redactor(Setting { caller, policy, .. }: &Setting) -> Result<Redactor> {
    let mut wanted = Policy::default();
    for (rule, origin) in policy.rules() {
        if matches!(rule, Rule::Cred(_) | Rule::Broker(_)) {
            let mut grown = wanted.clone();
            grown.push(rule.clone(), origin.clone());
            if *origin == Origin::Flag || Credentials::resolve(&grown, caller).is_ok() {
                wanted = grown;
            }
        }
    }
    Credentials::resolve(&wanted, caller)?.redactor()
}

fn print_report(report: &IndexReport) -> Result<()> {
    for skipped in report.skipped.iter().take(MOST_SKIPS_SHOWN) {
        print::remark(format_args!(
            "skipped {}: {}",
            one_line(&skipped.path),
            one_line(&skipped.reason)
        ));
    }
    if let Some(rest @ 1..) = report.skipped.len().checked_sub(MOST_SKIPS_SHOWN) {
        print::remark(format_args!("skipped {rest} more, which --json lists"));
    }
    if report.truncated {
        print::remark("stopped at the limit on files in one folder; index the rest by subfolder");
    }
    if report.indexed.is_empty() {
        print::remark("found nothing to index");
    }
    let mut by_owner: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for indexed in &report.indexed {
        by_owner.entry(indexed.session.as_deref()).or_default().push(indexed);
    }
    for (session, documents) in by_owner {
        print::line(format_args!("{}: {}", render::owner(session), summary(&documents)))?;
    }
    if report.removed > 0 {
        print::line(format_args!(
            "dropped {} now deleted or hidden",
            count(report.removed, "file")
        ))?;
    }
    Ok(())
}

fn summary(documents: &[&Indexed]) -> String {
    let what = match documents {
        [only] => one_line(&only.source),
        _ => count(documents.len(), "document"),
    };
    let passages = count(documents.iter().map(|document| document.passages).sum(), "passage");
    let mut summary = format!("indexed {what} in {passages}");
    for (change, word) in [(Change::Replaced, "replaced"), (Change::Unchanged, "unchanged")] {
        if let number @ 1.. = documents.iter().filter(|document| document.change == change).count()
        {
            summary += &format!(", {number} {word}");
        }
    }
    summary
}
