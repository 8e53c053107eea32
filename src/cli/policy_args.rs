//! The options that make up a policy, shared by every command that runs something.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use crate::policy::{Origin, Rule};
use crate::{Error, Policy, Result};

#[derive(clap::Args, Debug, Clone, Default)]
#[command(next_help_heading = "Policy")]
pub(crate) struct PolicyArgs {
    /// A preset (see `fumehood policy list`) or a TOML file
    #[arg(long, value_name = "NAME|FILE")]
    policy: Vec<OsString>,
    /// auto (the default), isolated, confined or passthrough
    #[arg(long, value_name = "MODE")]
    mode: Vec<OsString>,
    /// The project and working directory, readable only [default: the current one]
    #[arg(short = 'C', long, value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    project: Vec<OsString>,
    /// Grant no project, and start in the private HOME
    #[arg(long, conflicts_with = "project")]
    no_project: bool,
    /// Grant a path for reading
    #[arg(short, long, value_name = "PATH", value_hint = clap::ValueHint::AnyPath)]
    read: Vec<OsString>,
    /// Grant a path for reading and writing
    #[arg(short, long, value_name = "PATH", value_hint = clap::ValueHint::AnyPath)]
    write: Vec<OsString>,
    /// Let the run write to the project, and throw the writes away; the JSON result lists them
    #[arg(long)]
    overlay: bool,
    /// Keep files that match a gitignore-style pattern unreadable
    #[arg(long, value_name = "GLOB")]
    hide: Vec<OsString>,
    /// Make hidden files that match a pattern readable
    #[arg(long, value_name = "GLOB")]
    unhide: Vec<OsString>,
    /// Pass or set a variable that is no secret
    #[arg(long, value_name = "NAME[=VALUE]")]
    env: Vec<OsString>,
    /// Hand over a variable or a preset (see `fumehood policy list`); SOURCE is file:PATH, fd:N or env:VARIABLE
    #[arg(long, value_name = "NAME[=SOURCE]")]
    cred: Vec<OsString>,
    /// Give the run a placeholder; the proxy sends the real value to HOST[:PORT] alone. The list may also hold a SOURCE, and header=NAME
    #[arg(long, value_name = "NAME[=HOST,...]")]
    broker: Vec<OsString>,
    /// none (the default) or host
    #[arg(long, value_name = "NETWORK")]
    net: Vec<OsString>,
    /// Reach a name, *.domain, address or range through the proxy [default ports: 80 and 443]
    #[arg(long, value_name = "HOST[:PORT]")]
    allow_host: Vec<OsString>,
    /// Reach this loopback port of the host
    #[arg(long, value_name = "PORT", value_delimiter = ',')]
    forward: Vec<OsString>,
    /// A further CA for the proxy to trust
    #[arg(long, value_name = "FILE", value_hint = clap::ValueHint::FilePath)]
    upstream_ca: Vec<OsString>,
    /// Wall time, like 30s, or none [default: 60s for a snippet]
    #[arg(long, value_name = "TIME")]
    timeout: Vec<OsString>,
    /// CPU time of all the run's processes
    #[arg(long, value_name = "TIME")]
    cpu_time: Vec<OsString>,
    /// Memory and swap, like 512M
    #[arg(long, value_name = "SIZE")]
    memory: Vec<OsString>,
    /// Live processes and threads [default: 1024]
    #[arg(long, value_name = "N")]
    processes: Vec<OsString>,
    /// End the run when stdout and stderr together pass this size
    #[arg(long, value_name = "SIZE")]
    max_output: Vec<OsString>,
    /// Space in /tmp, HOME and the other private folders [default: 2G]
    #[arg(long, value_name = "SIZE")]
    tmp_size: Vec<OsString>,
    /// Refuse to run without these guarantees
    #[arg(long, value_name = "GUARANTEE,...", value_delimiter = ',')]
    require: Vec<OsString>,
    /// Permission rules in the Claude settings format
    #[arg(long, value_name = "FILE", value_hint = clap::ValueHint::FilePath)]
    settings: Vec<OsString>,
}

impl PolicyArgs {
    /// The default policy, then each `--policy`, then the flags.
    pub fn to_policy(&self) -> Result<Policy> {
        let mut policy = self.policy.iter().try_fold(Policy::default(), Policy::layer)?;
        for (key, value) in self.values() {
            policy.push(flag_rule(key, value)?, Origin::Flag);
        }
        if self.no_project {
            policy.push(Rule::Project(None), Origin::Flag);
        }
        if self.overlay {
            policy.push(Rule::Overlay(true), Origin::Flag);
        }
        Ok(policy)
    }

    /// The options that take a value, but for `--policy`, by their long names.
    fn values(&self) -> impl Iterator<Item = (&'static str, &OsString)> {
        [
            ("mode", &self.mode),
            ("project", &self.project),
            ("read", &self.read),
            ("write", &self.write),
            ("hide", &self.hide),
            ("unhide", &self.unhide),
            ("env", &self.env),
            ("cred", &self.cred),
            ("broker", &self.broker),
            ("net", &self.net),
            ("allow-host", &self.allow_host),
            ("forward", &self.forward),
            ("upstream-ca", &self.upstream_ca),
            ("timeout", &self.timeout),
            ("cpu-time", &self.cpu_time),
            ("memory", &self.memory),
            ("processes", &self.processes),
            ("max-output", &self.max_output),
            ("tmp-size", &self.tmp_size),
            ("require", &self.require),
            ("settings", &self.settings),
        ]
        .into_iter()
        .flat_map(|(key, values)| values.iter().map(move |value| (key, value)))
    }
}

/// The rule that `--KEY VALUE` stands for.
pub(super) fn flag_rule(key: &str, value: &OsStr) -> Result<Rule> {
    let rule = Rule::parse(key, value).map_err(|error| error.at(format_args!("--{key}")))?;
    if let Rule::Hide(glob) = &rule {
        check_single_pattern(key, glob)?;
    }
    Ok(rule)
}

/// Other options take lists, and a list that is read as one name would keep nothing out.
pub(super) fn check_single_pattern(key: &str, glob: &str) -> Result<()> {
    if has_bare_comma(glob) && !Path::new(glob).exists() {
        return Err(Error::invalid(format!("--{key} takes one pattern, and this may be a list"))
            .with_help(r"repeat the option for each, or write '\,' for a comma in a name"));
    }
    Ok(())
}

fn has_bare_comma(glob: &str) -> bool {
    let (mut characters, mut depth) = (glob.chars(), 0_usize);
    while let Some(character) = characters.next() {
        match character {
            '\\' => _ = characters.next(),
            '{' | '[' => depth += 1,
            '}' | ']' => depth = depth.saturating_sub(1),
            ',' if depth == 0 => return true,
            _ => {}
        }
    }
    false
}
