//! `fumehood doctor`

use super::print;
use crate::{Result, doctor, text};

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  fumehood doctor --json\n\nIt exits 1 if no sandbox works on this host."
)]
pub(super) struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let report = doctor::examine();
        if self.json {
            print::json(&report)
        } else {
            print::line(text::printable(&report.to_string()))
        }?;
        Ok(u8::from(report.auto.is_none()))
    }
}
