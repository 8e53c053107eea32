//! The command line: a file for each subcommand, which parses, calls and prints.

#[cfg(feature = "rules")]
mod check;
#[cfg(feature = "compare")]
mod compare;
#[cfg(feature = "mcp")]
mod mcp;
mod policy_args;
mod print;
#[cfg(feature = "store")]
mod store;

use std::process::ExitCode;

use clap::Parser;

/// The exit code for an error, in every command but `run`.
const FAILED: u8 = 2;

/// Run untrusted code under Landlock, seccomp and namespaces
#[derive(Parser)]
#[command(name = "fumehood", version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
#[command(defer = true)]
enum Command {
    #[cfg(feature = "compare")]
    #[command(flatten)]
    Compare(compare::Command),
    #[cfg(feature = "rules")]
    #[command(flatten)]
    Check(check::Command),
    #[cfg(feature = "mcp")]
    #[command(flatten)]
    Mcp(mcp::Command),
    #[cfg(feature = "store")]
    #[command(flatten)]
    Store(store::Command),
}

/// The `fumehood` binary. This is not part of the library's API.
pub fn main() -> ExitCode {
    let result = match Cli::parse().command {
        #[cfg(feature = "compare")]
        Command::Compare(command) => command.run(),
        #[cfg(feature = "rules")]
        Command::Check(command) => command.run(),
        #[cfg(feature = "mcp")]
        Command::Mcp(command) => command.run(),
        #[cfg(feature = "store")]
        Command::Store(command) => command.run(),
    };
    ExitCode::from(result.unwrap_or_else(|error| {
        print::error(&error);
        FAILED
    }))
}
