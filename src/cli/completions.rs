//! `fumehood completions`, and the man pages for packagers.

use std::path::PathBuf;

use clap::CommandFactory;

use super::{Cli, print};
use crate::{Error, Result};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  source <(fumehood completions bash)")]
pub(super) struct Args {
    /// The shell to complete in
    shell: clap_complete::Shell,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "fumehood", &mut script);
        print::line(String::from_utf8_lossy(&script).trim_end()).map(|()| 0)
    }
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  fumehood man-pages ~/.local/share/man/man1")]
pub(super) struct ManArgs {
    /// The folder to write them into
    folder: PathBuf,
}

impl ManArgs {
    pub fn run(self) -> Result<u8> {
        let mut command = Cli::command().disable_help_subcommand(true);
        command.build();
        let written = std::fs::create_dir_all(&self.folder)
            .and_then(|()| clap_mangen::generate_to(command, &self.folder));
        written
            .map(|()| 0)
            .map_err(|cause| Error::io(format_args!("write to {}", self.folder.display()), cause))
    }
}
