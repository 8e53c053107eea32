//! `fumehood search`

use std::ffi::OsString;
use std::io::IsTerminal;

use clap::ColorChoice;

use super::options::StoreOptions;
use super::render::{self, count, one_line};
use crate::Result;
use crate::caller::Caller;
use crate::cli::print;
use crate::store::{FileState, Filter, Found, Hit, Kind, Search};

const EXAMPLES: &str = "\
Exits with 1 if nothing matches.

Examples:
  fumehood search connection refused
  fumehood search --session review-42 --kind run '\"permission denied\" cache'
  fumehood search --exact -- '--no-verify'";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(in crate::cli) struct Args {
    /// Any text; "double quotes" keep words together, and `--` goes before a leading dash
    #[arg(required = true, allow_negative_numbers = true)]
    query: Vec<OsString>,
    /// Only in this session
    #[arg(long, value_name = "NAME")]
    session: Option<String>,
    /// Only in this source, or in this folder of sources
    #[arg(long, value_name = "NAME")]
    source: Option<String>,
    /// Only in one kind of content: run, event, document or memory
    #[arg(long, value_name = "KIND")]
    kind: Option<String>,
    /// Only in this run
    #[arg(long, value_name = "ID")]
    run: Option<String>,
    /// Find the query as one substring, with no stemming or correction
    #[arg(long)]
    exact: bool,
    /// Also find copies of files that have been deleted since
    #[arg(long)]
    include_deleted: bool,
    /// The most hits to print
    #[arg(short = 'n', long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..))]
    limit: u32,
    /// When to highlight matches
    #[arg(long, value_name = "WHEN", default_value_t = ColorChoice::Auto)]
    color: ColorChoice,
    #[command(flatten)]
    store: StoreOptions,
}

impl Args {
    pub(super) fn run(self) -> Result<u8> {
        let kind = self.kind.as_deref().map(str::parse).transpose()?;
        let setting = self.store.setting(&[])?;
        let mut store = setting.open()?;
        let run = self.run.map(|start| store.whole_id(&start)).transpose()?;
        let query = self.query.join(" ".as_ref() as &std::ffi::OsStr);
        let query = query.to_string_lossy();
        let found = store.search(&Search {
            filter: Filter { session: self.session, source: self.source, kind, run, is_code: None },
            limit: self.limit as usize,
            exact: self.exact,
            include_deleted: self.include_deleted,
            ..Search::new(&query)
        })?;
        if self.store.json {
            render::json(&found)?;
        } else {
            print_found(&found, is_colored(self.color, &setting.caller), store.exists())?;
        }
        Ok(found.hits.is_empty().into())
    }
}

fn is_colored(choice: ColorChoice, caller: &Caller) -> bool {
    let suits = std::io::stdout().is_terminal() && caller.var("NO_COLOR").is_none();
    choice == ColorChoice::Always || (choice == ColorChoice::Auto && suits)
}

fn print_found(found: &Found, is_colored: bool, store_exists: bool) -> Result<()> {
    for (typed, meant) in &found.corrections {
        print::remark(format_args!("nothing has `{typed}`; searching for `{meant}`"));
    }
    let (open, close) = if is_colored { ("\x1b[1;31m", "\x1b[0m") } else { ("", "") };
    let shown = |hit: &Hit| {
        format!("{}\n{}", heading(hit), render::indented(&hit.excerpt.marked(open, close)))
    };
    if !found.hits.is_empty() {
        print::line(found.hits.iter().map(shown).collect::<Vec<_>>().join("\n\n"))?;
    } else if !store_exists {
        print::remark(
            "this project has no store yet; `fumehood index` and `run --session` fill it",
        );
    } else if found.withheld == 0 {
        print::remark("nothing matches");
    }
    if found.withheld > 0 {
        print::remark(format_args!(
            "left out {} of files that have been deleted; --include-deleted shows them",
            count(found.withheld, "matching passage")
        ));
    }
    Ok(())
}

fn heading(hit: &Hit) -> String {
    let source = one_line(&hit.source);
    let place = match (hit.kind, &hit.path) {
        (Kind::Run, _) => format!("{source} {}:{}", hit.part, hit.line),
        (_, Some(path)) if !path.ends_with(&hit.source) => {
            format!("{source} {}:{}", one_line(path), hit.line)
        }
        _ => format!("{source}:{}", hit.line),
    };
    let state = match hit.file {
        Some(FileState::Changed) => ", file changed since",
        Some(FileState::Deleted) => ", file deleted since",
        _ => "",
    };
    let owner = render::owner(hit.session.as_deref());
    let heading =
        format!("{}  {place}  ({owner}{state})  {}", one_line(&hit.id), one_line(&hit.title));
    heading.trim_end().to_owned()
}
