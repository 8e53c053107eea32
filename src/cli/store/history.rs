//! `fumehood history`

use super::options::StoreOptions;
use super::render::{self, one_line, plain};
use crate::Result;
use crate::cli::print;
use crate::policy::units::parse_age;
use crate::store::{HistoryFilter, RunSummary};

const EXAMPLES: &str = "\
Examples:
  fumehood history --session review-42
  fumehood history --cred GH_TOKEN --since 7d    which runs were given this credential?";
const COMMAND_WIDTH: usize = 60;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(in crate::cli) struct Args {
    /// Only the runs of this session
    #[arg(long, value_name = "NAME")]
    session: Option<String>,
    /// Only the runs that were given this credential, or any of several
    #[arg(long, visible_alias = "credential", value_name = "NAME")]
    cred: Vec<String>,
    /// Only the runs that ended so: exited, timeout, denied, ...
    #[arg(long, value_name = "STATUS")]
    status: Option<String>,
    /// Only the runs no older than this, like 2h or 7d
    #[arg(long, value_name = "AGE")]
    since: Option<String>,
    /// Only the newest N [default: all]
    #[arg(short = 'n', long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    limit: Option<u32>,
    #[command(flatten)]
    store: StoreOptions,
}

impl Args {
    pub(super) fn run(self) -> Result<u8> {
        let filter = HistoryFilter {
            session: self.session,
            credentials: self.cred,
            status: self.status.as_deref().map(str::parse).transpose()?,
            since: self.since.as_deref().map(parse_age).transpose()?,
            limit: self.limit,
        };
        let mut store = self.store.open()?;
        let runs = store.history(&filter)?;
        if self.store.json {
            render::json(&serde_json::json!({ "runs": runs }))?;
        } else if runs.is_empty() && store.exists() {
            print::remark("no recorded run matches");
        } else if runs.is_empty() {
            print::remark(
                "this project has no store yet; `fumehood run --session NAME` records a run",
            );
        } else {
            let heading = ["ID", "TIME", "SESSION", "MODE", "STATUS", "CREDENTIALS", "COMMAND"];
            let rows = [heading.map(String::from).to_vec()].into_iter().chain(runs.iter().map(row));
            print::line(print::columns(rows))?;
        }
        Ok(0)
    }
}

fn row(run: &RunSummary) -> Vec<String> {
    let credentials = Some(plain(run.result.get("credentials"))).filter(|names| !names.is_empty());
    let language = run.language.as_ref().map(|name| format!("{name}: ")).unwrap_or_default();
    let mut command = language + &one_line(&run.command);
    if let Some((cut, _)) = command.char_indices().nth(COMMAND_WIDTH) {
        command.replace_range(cut.., "…");
    }
    vec![
        run.id.clone(),
        run.time.to_string(),
        one_line(&run.session),
        plain(run.result.get("mode")),
        render::ending(&run.result),
        credentials.unwrap_or_else(|| "-".into()),
        command,
    ]
}
