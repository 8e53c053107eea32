//! `fumehood compare`: plants canaries, attacks them in each mode, and reports what got through.
//!
//! Each column is the real command line, started as a child in a scratch [`world`]. The [`probes`]
//! run [`inside`] it, and are judged by what the host sees afterwards.

mod baseline;
mod column;
mod inside;
mod matrix;
mod probes;
mod probing;
pub(crate) mod render;
mod specimen;
mod stand_in;
mod trial;
mod world;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

pub(crate) use baseline::{Baseline, baseline};
pub(crate) use column::Column;
pub(crate) use inside::{SUBCOMMAND, carry_out};
pub(crate) use matrix::Matrix;
pub(crate) use probes::stand_by;
use stand_in::Places;

use crate::policy::Rule;
use crate::policy::hidden::HiddenPatterns;
use crate::{Error, Guarantee, Payload, Policy, Result, credential};

/// Columns mostly wait for processes to start, so there are more of them at once than cores.
const MOST_AT_ONCE: usize = 6;
/// What must fit in a socket's address, less the longest path below the scratch folder.
const LONGEST_SCRATCH_PATH: usize = 60;

pub(crate) struct Comparison {
    policy: Policy,
    places: Places,
    columns: Vec<Column>,
    binary: PathBuf,
    /// Where worlds may be made, the best place first.
    scratch: Vec<PathBuf>,
    /// Once it is set, columns are ended and worlds are removed.
    pub interrupted: Arc<AtomicBool>,
}

impl Comparison {
    pub fn new(policy: Policy, columns: Vec<Column>, scratch: Option<&Path>) -> Result<Self> {
        for (at, column) in columns.iter().enumerate() {
            if columns.iter().take(at).any(|earlier| earlier.name() == column.name()) {
                return Err(Error::invalid(format!(
                    "the column `{}` is given twice",
                    column.name()
                )));
            }
        }
        check_spelling(&policy)?;
        let binary =
            std::env::current_exe().map_err(|cause| Error::io("find this program", cause))?;
        let scratch = match scratch {
            Some(folder) => vec![usable_scratch(folder)?],
            None => default_scratch()?,
        };
        Ok(Self {
            places: Places::of(&policy)?,
            policy,
            columns,
            binary,
            scratch,
            interrupted: Arc::default(),
        })
    }

    /// Runs the probes that `names` selects, by their own names or their guarantees'.
    pub fn probe(&self, names: &[String]) -> Result<Matrix> {
        let chosen = probing::select(names)?;
        unless_nothing_ran(probing::run(self, &chosen)?)
    }

    /// Where the user's relative paths start.
    pub fn workdir(&self) -> &Path {
        &self.places.workdir
    }

    /// Runs the user's own code in place of the probes.
    pub fn exhibit(&self, payload: &Payload) -> Result<Matrix> {
        unless_nothing_ran(specimen::run(self, payload)?)
    }
}

#[derive(serde::Serialize)]
pub(crate) struct Description {
    pub name: &'static str,
    pub guarantee: Guarantee,
    pub why: &'static str,
}

pub(crate) fn describe(names: &[String]) -> Result<Vec<Description>> {
    let describe = |probe: probes::Listed| Description {
        name: probe.name,
        guarantee: probe.guarantee,
        why: probe.why,
    };
    Ok(probing::select(names)?.into_iter().map(describe).collect())
}

/// Finds the mistakes in a policy that would otherwise turn up in every column, without their line.
fn check_spelling(policy: &Policy) -> Result<()> {
    for (rule, origin) in policy.rules() {
        let spec = match rule {
            Rule::Cred(text) => credential::spec::parse_cred(text.as_bytes()),
            Rule::Broker(text) => credential::spec::parse_broker(text.as_bytes()),
            _ => continue,
        };
        spec.map_err(|error| origin.blame(error))?;
    }
    HiddenPatterns::new(policy, None).map(drop)
}

/// A matrix of nothing but refusals is an error, not a result.
fn unless_nothing_ran(matrix: Matrix) -> Result<Matrix> {
    match matrix.cells().last() {
        Some((_, column, cell)) if matrix.cells().all(|(_, _, cell)| cell.refused) => {
            let (reason, help) = cell.evidence_and_help();
            let error = Error::unsupported(format!("nothing ran; in {}: {reason}", column.name()));
            Err(help.into_iter().fold(error, Error::with_help))
        }
        _ => Ok(matrix),
    }
}

/// /var/tmp comes first: many wrappers replace /tmp, and would seem to hide a HOME that lay there.
fn default_scratch() -> Result<Vec<PathBuf>> {
    let candidates = ["/var/tmp".into(), std::env::temp_dir(), "/tmp".into()];
    let mut usable: Vec<_> =
        candidates.iter().filter_map(|folder| usable_scratch(folder).ok()).collect();
    usable.dedup();
    if usable.is_empty() { Ok(vec![usable_scratch(Path::new("/tmp"))?]) } else { Ok(usable) }
}

fn usable_scratch(folder: &Path) -> Result<PathBuf> {
    let help = "name another folder with --scratch";
    let real = tempfile::tempdir_in(folder).and_then(|_| folder.canonicalize());
    let real = real.map_err(|cause| {
        Error::io(format_args!("plant canaries in {}", folder.display()), cause.kind())
            .with_help(help)
    })?;
    if real.to_str().is_none_or(|path| path.len() > LONGEST_SCRATCH_PATH) {
        let need = format!("a UTF-8 path of at most {LONGEST_SCRATCH_PATH} bytes, to hold sockets");
        return Err(Error::invalid(format!("the scratch folder needs {need}")).with_help(help));
    }
    Ok(real)
}

/// Does `work` for each job, on a few threads, and gives the results in order.
fn in_parallel<J: Sync, T: Send>(
    jobs: &[J],
    work: impl Fn(&J) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let next = AtomicUsize::new(0);
    let worker = || {
        let take =
            || Some(next.fetch_add(1, Ordering::Relaxed)).and_then(|at| Some((at, jobs.get(at)?)));
        std::iter::from_fn(take).map(|(at, job)| Ok((at, work(job)?))).collect::<Result<Vec<_>>>()
    };
    let mut results = std::thread::scope(|scope| {
        let start = |_| std::thread::Builder::new().spawn_scoped(scope, worker);
        let workers: Vec<_> = (0..MOST_AT_ONCE.min(jobs.len())).map(start).collect();
        workers.into_iter().try_fold(Vec::new(), |mut results, worker| {
            let ended = worker.map_err(|cause| Error::io("start a thread", cause))?.join();
            results.extend(ended.unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
            Ok(results)
        })
    })?;
    results.sort_by_key(|(at, _)| *at);
    Ok(results.into_iter().map(|(_, result)| result).collect())
}
