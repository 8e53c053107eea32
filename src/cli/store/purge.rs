//! `fumehood purge`

use super::options::{Setting, StoreOptions};
use super::render::{self, indented, one_line};
use crate::cli::print;
use crate::policy::units::parse_expiry;
use crate::store::{PurgeReport, Scope, Store};
use crate::{Error, ErrorKind, Result};

const EXAMPLES: &str = "\
Shows what goes and what stays, and deletes only with --confirm or a yes at a terminal.

Examples:
  fumehood purge session review-42
  fumehood purge older-than 14d --confirm";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, subcommand_value_name = "SCOPE", subcommand_help_heading = "Scopes")]
#[command(disable_help_subcommand = true)]
pub(in crate::cli) struct Args {
    #[command(subcommand)]
    scope: Option<NamedScope>,
    /// Delete without asking
    #[arg(long, global = true)]
    confirm: bool,
    #[command(flatten)]
    store: StoreOptions,
}

#[derive(clap::Subcommand)]
enum NamedScope {
    /// One run
    #[command(after_help = "Example:\n  fumehood purge run 3f9a1c0de4b87a25")]
    Run {
        /// Its whole ID
        id: String,
    },
    /// A session's runs, events and documents; other sessions and project memory stay
    #[command(after_help = "Example:\n  fumehood purge session review-42")]
    Session {
        /// As it was given to --session
        name: String,
    },
    /// One source, in every session and in project memory
    #[command(after_help = "Example:\n  fumehood purge source docs/drafts")]
    Source {
        /// A whole source, or a folder of sources
        name: String,
    },
    /// Everything older than an age, project memory included
    #[command(after_help = "Example:\n  fumehood purge older-than 14d")]
    OlderThan {
        /// Like 12h or 14d
        age: String,
    },
    /// Everything that is stored for this project
    #[command(after_help = "Example:\n  fumehood purge project -C ~/src/app")]
    Project,
}

impl Args {
    pub(super) fn run(self) -> Result<u8> {
        let scope = self.scope()?;
        let setting = self.store.setting(&[])?;
        let (store, preview) = preview(&setting, &scope)?;
        if !self.confirm {
            self.print(&preview)?;
            let is_empty = preview.deleted.total.is_empty() && preview.unreadable.is_none();
            if self.store.json || is_empty {
                return Ok(0);
            }
            let answer = print::confirm("Delete it for good?");
            if answer != Some(true) {
                print::remark("nothing was deleted; --confirm deletes without asking");
                return Ok(answer.is_some().into());
            }
        }
        let report = match store {
            Some(mut store) => store.purge(&scope)?,
            None => {
                Store::discard(&setting.caller, &setting.project)?;
                PurgeReport { purged: true, ..preview }
            }
        };
        self.print(&report).map(|()| 0)
    }

    fn scope(&self) -> Result<Scope> {
        let Some(scope) = &self.scope else {
            return Err(Error::invalid("purge needs a scope, so nothing was deleted").with_help(
                "name one: `run ID`, `session NAME`, `source NAME`, `older-than AGE` or `project`",
            ));
        };
        Ok(match scope {
            NamedScope::Run { id } => Scope::Run(id.clone()),
            NamedScope::Session { name } => Scope::Session(name.clone()),
            NamedScope::Source { name } => Scope::Source(name.clone()),
            NamedScope::OlderThan { age } => Scope::OlderThan(parse_expiry(age)?),
            NamedScope::Project => Scope::Project,
        })
    }

    fn print(&self, report: &PurgeReport) -> Result<()> {
        if self.store.json {
            return render::json(report);
        }
        let (goes, stays) =
            if report.purged { ("Deleted", "Kept") } else { ("Would delete", "Would keep") };
        let deleted = match &report.unreadable {
            Some(why) => format!("the store's files, unread ({})", one_line(why)),
            None => render::contents(&report.deleted),
        };
        print::line(format_args!(
            "Scope: {}, in {}\n{goes}:\n{}\n{stays}:\n{}\n{}",
            one_line(&report.scope),
            one_line(&report.project),
            indented(&deleted),
            indented(&render::contents(&report.kept)),
            report.note
        ))
    }
}

/// A store that is damaged, or on a full disk, cannot be opened, and can still be purged whole.
fn preview(setting: &Setting, scope: &Scope) -> Result<(Option<Store>, PurgeReport)> {
    let previewed = setting.open().and_then(|mut store| Ok((store.preview_purge(scope)?, store)));
    match previewed {
        Ok((preview, store)) => Ok((Some(store), preview)),
        Err(why) if *scope == Scope::Project && why.kind() == ErrorKind::Io => {
            Ok((None, PurgeReport::of_unreadable(&setting.project, &why)))
        }
        Err(error) => Err(error),
    }
}
