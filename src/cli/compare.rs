//! `fumehood compare`.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use clap::{ColorChoice, ValueHint};

use super::payload_args::PayloadArgs;
use super::policy_args::PolicyArgs;
use super::print;
use crate::compare::render::{self, Terminal};
use crate::compare::{self, Baseline, Column, Comparison, Matrix};
use crate::policy::{Origin, each};
use crate::supervise::ending_signals;
use crate::{Error, Mode, Policy, Result};

const EXAMPLES: &str = "\
Examples:
  fumehood compare
  fumehood compare --policy ci.toml --expect baseline.json --html leaks.html
  fumehood compare --runner bwrap='bwrap --ro-bind / / --dev /dev --proc /proc --unshare-all'
  fumehood compare --passthrough -l shell -c 'env; cat .env ~/.ssh/*'

--mode may be repeated, and picks the columns. The exit code is 1 for a leak of a guarantee that
was reported as enforced, or for anything worse than the baseline.";
/// The width of output that goes to no terminal.
const DEFAULT_WIDTH: usize = 100;
const INTERRUPTED: u8 = 130;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub(super) enum Command {
    /// Show what leaks in each mode, with built-in probes or with your own code
    #[command(after_help = EXAMPLES)]
    Compare(Box<Args>),
    /// What `compare` starts inside each sandbox
    #[command(name = compare::SUBCOMMAND, hide = true)]
    Probe {
        #[arg(long)]
        stand_by: bool,
        orders: Vec<String>,
    },
}

#[derive(clap::Args)]
pub(super) struct Args {
    /// Add a column for another wrapper; {project}, {home} and {binary} in PREFIX are filled in
    #[arg(long, value_name = "NAME=PREFIX")]
    runner: Vec<String>,
    /// Run only these probes, or those of these guarantees
    #[arg(long, value_name = "NAME,...", value_delimiter = ',', conflicts_with_all = ["code", "file", "words"])]
    probe: Vec<String>,
    /// List the probes and why they matter; run nothing
    #[arg(long, conflicts_with_all = ["code", "file", "words", "expect", "save", "junit", "markdown", "html"])]
    list: bool,
    /// Fail on a leak or an inconclusive probe that this baseline does not have
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    expect: Option<PathBuf>,
    /// Where to plant the scratch HOME and projects [default: /var/tmp]
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    scratch: Option<PathBuf>,
    #[command(flatten)]
    own: OwnCode,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    policy: PolicyArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Your own code, in place of the probes")]
struct OwnCode {
    #[command(flatten)]
    payload: PayloadArgs,
    /// Also run it in passthrough, which is FOR REAL: it can reach all your files and the network
    #[arg(long)]
    passthrough: bool,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Output (a FILE of - is stdout, in place of the table)")]
struct Output {
    /// Show every probe or canary, and all of your code's output
    #[arg(short, long)]
    verbose: bool,
    /// Print every verdict and its evidence as JSON
    #[arg(long)]
    json: bool,
    /// Write the verdicts as a baseline for --expect
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    save: Option<PathBuf>,
    /// Write JUnit XML
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    junit: Option<PathBuf>,
    /// Write Markdown, for a CI summary
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    markdown: Option<PathBuf>,
    /// Write one HTML page with the evidence for each cell
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    html: Option<PathBuf>,
    /// When to colour the table; NO_COLOR is honoured
    #[arg(long, value_name = "WHEN", default_value = "auto")]
    color: ColorChoice,
}

impl Command {
    pub fn run(self) -> Result<u8> {
        match self {
            Self::Compare(args) if args.list => args.list().map(|()| 0),
            Self::Compare(args) => args.run(),
            Self::Probe { stand_by: true, .. } => {
                compare::stand_by().map(|()| 0).map_err(|cause| Error::io("stand by", cause))
            }
            Self::Probe { orders, .. } => compare::carry_out(&orders).map(|()| 0),
        }
    }
}

impl Args {
    fn list(&self) -> Result<()> {
        let probes = compare::describe(&self.probe)?;
        if self.output.json {
            return print::json(&serde_json::json!({"schema": 1, "probes": probes}));
        }
        print::line(print::columns(
            probes.iter().map(|probe| {
                vec![probe.guarantee.to_string(), probe.name.into(), probe.why.into()]
            }),
        ))
    }

    fn run(&self) -> Result<u8> {
        let (policy, is_own_code) = (self.policy.to_policy()?, self.own.payload.is_given());
        let baseline = self.expect.as_deref().map(Baseline::read).transpose()?;
        self.output.check()?;
        let columns = self.columns(&policy, is_own_code)?;
        let runs_for_real = columns.contains(&Column::Mode(Mode::Passthrough));
        let comparison = Comparison::new(policy, columns, self.scratch.as_deref())?;
        let payload = is_own_code.then(|| self.own.payload.to_payload(Some(comparison.workdir())));
        let payload = payload.transpose()?;
        for signal in ending_signals() {
            let flag = Arc::clone(&comparison.interrupted);
            signal_hook::flag::register(signal, flag)
                .map_err(|cause| Error::io("handle signals", cause))?;
        }
        let matrix = match &payload {
            Some(payload) => {
                print::remark(match runs_for_real {
                    true => {
                        "passthrough runs this code for real: HOME is a scratch one, but your files and the network are in reach"
                    }
                    false => {
                        "passthrough is left out, because it would run this code for real; --passthrough adds it"
                    }
                });
                comparison.exhibit(payload)
            }
            None => comparison.probe(&self.probe),
        };
        if comparison.interrupted.load(Ordering::Relaxed) {
            return Ok(INTERRUPTED);
        }
        let mut matrix = matrix?;
        baseline.map(|baseline| baseline.check(&mut matrix)).transpose()?;
        self.output.write(&matrix)?;
        Ok(u8::from(!matrix.passed()))
    }

    /// A `mode` in a policy file picks no column: it must not run the user's code for real.
    fn columns(&self, policy: &Policy, is_own_code: bool) -> Result<Vec<Column>> {
        let flags = each!(policy, Mode).filter(|(_, origin)| **origin == Origin::Flag);
        let mut modes: Vec<_> = flags.map(|(mode, _)| *mode).collect();
        let with_passthrough = self.own.passthrough || (modes.is_empty() && !is_own_code);
        if modes.is_empty() {
            modes = vec![Mode::Confined, Mode::Isolated];
        }
        modes.extend(with_passthrough.then_some(Mode::Passthrough));
        modes.sort();
        modes.dedup();
        let runners = self.runner.iter().map(|text| Column::runner(text));
        modes.into_iter().map(|mode| Ok(Column::Mode(mode))).chain(runners).collect()
    }
}

type Format = fn(&Matrix) -> Result<String>;

impl Output {
    fn files(&self) -> impl Iterator<Item = (&Path, Format)> {
        let formats: [(_, Format); 4] = [
            (&self.save, |matrix| Ok(compare::baseline(matrix))),
            (&self.junit, render::junit),
            (&self.markdown, |matrix| Ok(render::markdown(matrix))),
            (&self.html, |matrix| Ok(render::html(matrix))),
        ];
        formats.into_iter().filter_map(|(file, format)| Some((file.as_deref()?, format)))
    }

    /// One output must not overwrite another, or run into it.
    fn check(&self) -> Result<()> {
        let mut places: Vec<_> =
            self.files().map(|(file, _)| file).chain(self.json.then_some(Path::new("-"))).collect();
        places.sort();
        match places.windows(2).find(|pair| pair.first() == pair.last()).and_then(<[_]>::first) {
            Some(place) => {
                let place =
                    if is_stdio(place) { "stdout".into() } else { place.display().to_string() };
                Err(Error::invalid(format!("two outputs go to {place}"))
                    .with_help("give each a file of its own"))
            }
            None => Ok(()),
        }
    }

    /// The table comes first, so that a file which cannot be written does not cost the result.
    fn write(&self, matrix: &Matrix) -> Result<()> {
        if self.json {
            print::json(matrix)?;
        } else if !self.files().any(|(file, _)| is_stdio(file)) {
            print::line(self.terminal().render(matrix))?;
        }
        self.files().try_for_each(|(file, format)| match format(matrix)?.trim_end() {
            text if is_stdio(file) => print::line(text),
            text => std::fs::write(file, format!("{text}\n"))
                .map_err(|cause| Error::io(format_args!("write {}", file.display()), cause)),
        })
    }

    fn terminal(&self) -> Terminal {
        let var = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        let suits_colour =
            io::stdout().is_terminal() && var("TERM").is_none_or(|term| term != "dumb");
        let colour = match self.color {
            ColorChoice::Auto => suits_colour && var("NO_COLOR").is_none(),
            choice => choice == ColorChoice::Always,
        };
        let measured =
            terminal_size::terminal_size_of(io::stdout()).map(|(width, _)| width.0.into());
        let width = measured.or_else(|| var("COLUMNS")?.parse().ok()).filter(|width| *width > 0);
        Terminal { width: width.unwrap_or(DEFAULT_WIDTH), colour, verbose: self.verbose }
    }
}

fn is_stdio(file: &Path) -> bool {
    file == Path::new("-")
}
