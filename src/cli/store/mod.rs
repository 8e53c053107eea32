//! The commands that read, fill and purge the store.

mod history;
mod index;
mod inventory;
mod options;
mod purge;
mod render;
mod search;
mod show;

use crate::Result;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub(super) enum Command {
    /// List the runs that were recorded with --session
    History(history::Args),
    /// Print a recorded run or an indexed document
    Show(show::Args),
    /// Search runs, events, documents and project memory
    Search(search::Args),
    /// Store files, folders or stdin for searching
    Index(index::Args),
    /// List all stored data, by project and session
    Inventory(inventory::Args),
    /// Delete stored data, leaving none of its text on disk
    Purge(purge::Args),
}

impl Command {
    pub fn run(self) -> Result<u8> {
        match self {
            Self::History(args) => args.run(),
            Self::Show(args) => args.run(),
            Self::Search(args) => args.run(),
            Self::Index(args) => args.run(),
            Self::Inventory(args) => args.run(),
            Self::Purge(args) => args.run(),
        }
    }
}
