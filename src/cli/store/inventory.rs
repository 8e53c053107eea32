//! `fumehood inventory`

use super::options::StoreOptions;
use super::render::{self, indented, one_line};
use crate::cli::print;
use crate::policy::last;
use crate::store::{Inventory, ProjectInventory};
use crate::{Result, text};

const EXAMPLES: &str = "\
Lists every project, unless -C names one. Exits with 1 if a store cannot be read, or holds an
unfinished purge.

Examples:
  fumehood inventory
  fumehood inventory --json > retention-review.json";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(in crate::cli) struct Args {
    #[command(flatten)]
    store: StoreOptions,
}

impl Args {
    pub(super) fn run(self) -> Result<u8> {
        let setting = self.store.setting(&[])?;
        if let Some(Some(_)) = last!(setting.policy, Retention) {
            setting.open()?.apply_retention()?;
        }
        let only = self.store.project.is_some().then_some(setting.project.as_path());
        let inventory = Inventory::take(&setting.caller, only)?;
        if self.store.json {
            render::json(&inventory)?
        } else {
            print::line(to_text(&inventory))?
        }
        let is_unsound = |store: &ProjectInventory| store.unfinished_purge || store.error.is_some();
        Ok(inventory.projects.iter().any(is_unsound).into())
    }
}

fn to_text(inventory: &Inventory) -> String {
    let mut paragraphs = vec![format!(
        "{}: {}, {} on disk",
        one_line(inventory.data_dir.as_deref().unwrap_or("no data folder")),
        render::count(inventory.projects.len(), "project"),
        text::size(inventory.disk_bytes)
    )];
    paragraphs.extend(inventory.projects.iter().map(project));
    paragraphs.push(inventory.note.into());
    paragraphs.join("\n\n")
}

fn project(store: &ProjectInventory) -> String {
    let files = store.files.iter().map(|file| vec![one_line(&file.path), text::size(file.bytes)]);
    let mut parts = vec![print::columns(files)];
    parts.push(store.error.as_deref().map_or_else(|| render::contents(&store.contents), one_line));
    if store.unfinished_purge {
        parts.push(
            "A purge is unfinished: text that it deleted may still be in these files.".into(),
        );
    }
    let name = one_line(store.project.as_deref().unwrap_or("an unknown project"));
    format!("{name}\n{}", indented(&parts.join("\n")))
}
