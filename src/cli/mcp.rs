//! `fumehood mcp`

use super::policy_args::PolicyArgs;
use super::print;
use crate::policy::units::{parse_count, parse_size};
use crate::{Result, mcp};

const MOST_JOBS: u64 = 128;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub(super) enum Command {
    /// Serve an agent over MCP on stdin and stdout
    Mcp(Box<Args>),
}

#[derive(clap::Args)]
#[command(after_help = "\
The policy is the ceiling: a call can only narrow it. --cred and --broker offer a credential, which
a call gets only if it names it.

Examples:
  claude mcp add fumehood -- fumehood mcp
  fumehood mcp -w build --timeout 5m --broker github")]
pub(super) struct Args {
    /// How many runs go on at once; as many again may go on in the background
    #[arg(short, long, value_name = "N", default_value = "8")]
    jobs: String,
    /// The most output that a reply holds in full; more is left to be searched
    #[arg(long, value_name = "SIZE", default_value = "16K")]
    inline_output: String,
    /// Record under this session [default: a new one]
    #[arg(long, value_name = "NAME")]
    session: Option<String>,
    /// Do not look for Claude's settings files in the project and in HOME
    #[arg(long)]
    no_claude_settings: bool,
    #[command(flatten)]
    policy: PolicyArgs,
}

impl Command {
    pub fn run(self) -> Result<u8> {
        let Self::Mcp(args) = self;
        let jobs = parse_count(&args.jobs, MOST_JOBS).map_err(|error| error.at("--jobs"))?;
        let inline =
            parse_size(&args.inline_output).map_err(|error| error.at("--inline-output"))?;
        let options = mcp::Options {
            jobs: jobs as usize,
            inline_output: usize::try_from(inline).unwrap_or(usize::MAX),
            session: args.session,
            reads_claude_settings: !args.no_claude_settings,
        };
        mcp::serve(args.policy.to_policy()?, options, |line| print::remark(line)).map(|()| 0)
    }
}
