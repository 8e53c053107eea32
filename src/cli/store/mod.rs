//! Subcommands of this feature.

use crate::Result;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub(super) enum Command {}

impl Command {
    pub fn run(self) -> Result<u8> {
        match self {}
    }
}
