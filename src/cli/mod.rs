//! The command line: a file for each subcommand, which parses, calls and prints.

mod batch;
#[cfg(feature = "rules")]
mod check;
#[cfg(feature = "compare")]
mod compare;
mod completions;
mod doctor;
mod epilogue;
#[cfg(feature = "mcp")]
mod mcp;
mod payload_args;
mod policy;
mod policy_args;
mod print;
mod recorder;
mod report;
mod run;
#[cfg(feature = "store")]
mod store;

use std::process::ExitCode;

use clap::Parser;

use crate::credential::looks_secret;
use crate::policy::Rule;
use crate::{Policy, Result, Sandbox};

/// The exit code for an error, in every command but `run`.
const FAILED: u8 = 2;

/// Run untrusted code under Landlock, seccomp and namespaces
#[derive(Parser)]
#[command(name = "fumehood", version, max_term_width = 100)]
#[command(after_help = "Examples:\n  fumehood run -l python -c 'print(6*7)'\n  fumehood doctor")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
#[command(defer = true)]
enum Command {
    /// Run a program or a snippet in a sandbox
    Run(run::Args),
    /// Run many jobs, each in a fresh sandbox: JSON Lines in, JSON Lines out
    Batch(batch::Args),
    /// Try each mode on this host, and say how to mend what fails
    Doctor(doctor::Args),
    /// Show the resolved policy, the presets, or the schema of policy files
    #[command(subcommand, after_help = "Example:\n  fumehood policy show --policy strict")]
    Policy(policy::Command),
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
    /// Print a completion script for a shell
    Completions(completions::Args),
    /// Write the man pages
    #[command(hide = true)]
    ManPages(completions::ManArgs),
}

/// The `fumehood` binary. This is not part of the library's API.
pub fn main() -> ExitCode {
    keep_owners_rights();
    let command = match Cli::try_parse() {
        Ok(cli) => cli.command,
        Err(usage) => return ExitCode::from(explain_usage(&usage)),
    };
    let result = match command {
        Command::Run(args) => Ok(args.run()),
        Command::Batch(args) => args.run(),
        Command::Doctor(args) => args.run(),
        Command::Policy(command) => command.run(),
        Command::Completions(args) => args.run(),
        Command::ManPages(args) => args.run(),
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

/// Under a umask such as 177 we could not enter our own folders, nor a run start what it compiled.
fn keep_owners_rights() {
    use rustix::fs::Mode;
    rustix::process::umask(rustix::process::umask(Mode::empty()) - Mode::RWXU);
}

fn explain_usage(usage: &clap::Error) -> u8 {
    // There is nowhere left to report that the stream is broken.
    let _ = usage.print();
    match (usage.use_stderr(), std::env::args_os().nth(1)) {
        (false, _) => 0,
        (true, Some(command)) if command == "run" => run::REFUSED,
        (true, _) => FAILED,
    }
}

/// Makes a sandbox, and points out a secret that was passed as a plain variable.
fn open_sandbox(policy: Policy) -> Result<Sandbox> {
    let sandbox = Sandbox::new(policy)?;
    for (rule, _) in sandbox.policy().rules() {
        if let Rule::Env(name, value) = rule
            && looks_secret(name, value.as_deref().or_else(|| sandbox.caller().var(name)))
        {
            let name = name.display();
            print::remark(format_args!(
                "{name} looks like a secret; --cred {name} keeps it out of command lines and results"
            ));
        }
    }
    Ok(sandbox)
}
