//! `fumehood batch`

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal, Write};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError, RwLock, mpsc};
use std::time::Instant;

use indicatif::{ProgressBar, ProgressStyle};
use rustix::fs::{FileType, Stat};

use super::policy_args::PolicyArgs;
use super::print;
use super::recorder::Recorder;
use crate::batch::resume::{self, Resumed};
use crate::batch::{Batch, Queue, Results, Shard};
use crate::supervise::ending_signals;
use crate::sys::signals::{Mask, SignalQueue};
use crate::{Cancel, Error, Outcome, Payload, Result, Sandbox, Status};

const MOST_WORKERS: usize = 1024;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  \
    echo '{\"id\": \"a\", \"language\": \"python\", \"code\": \"print(6*7)\"}' | fumehood batch\n  \
    fumehood batch -j8 --policy strict jobs.jsonl --resume out.jsonl >> out.jsonl\n\n\
    Results come in the order in which jobs end. The exit code is 0 if every job ran, however it\n\
    ended; 1 if a line was bad or a job was refused; 2 if the batch could not go on.")]
pub(super) struct Args {
    /// Jobs, one JSON object on each line [default: stdin]
    file: Option<PathBuf>,
    /// How many jobs run at once [default: the number of cores]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Skip the jobs that have a result in this earlier output
    #[arg(long, value_name = "FILE")]
    resume: Option<PathBuf>,
    /// Run only every Nth job, from the Ith on; 0/N is N/N
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    /// Record the runs in the project's store, under this session
    #[arg(long, value_name = "NAME")]
    session: Option<String>,
    /// Accepted for symmetry; results are always JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    policy: PolicyArgs,
}

/// What ends the wait for a batch.
enum News {
    WorkerDone(Result<()>),
    Signal(i32),
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let started = Instant::now();
        if is_stdout(self.path().map_or_else(|| rustix::fs::fstat(io::stdin()), rustix::fs::stat)) {
            return Err(Error::invalid("the results would go into the file that holds the jobs")
                .with_help("redirect them to another file"));
        }
        let sandbox = Arc::new(super::open_sandbox(self.policy.to_policy()?)?);
        // A policy that cannot be launched is one error, not one for each job.
        let fallback = sandbox.prepare(&Payload::program("/bin/sh")).rehearse()?.fallback;
        fallback.iter().chain(&sandbox.basis.notes).for_each(print::remark);
        let resumed = self.resume.as_deref().map(resume_from).transpose()?.unwrap_or_default();
        let printer = Printer {
            recorder: Recorder::open(self.session.as_deref(), &sandbox)?,
            sandbox: Arc::clone(&sandbox),
            progress: self.progress_bar(&resumed),
            counts: BTreeMap::new(),
            not_run: resumed.not_run,
        };
        let batch = Arc::new(Batch {
            sandbox,
            queue: Mutex::new(self.queue(resumed)?),
            results: Mutex::new(printer),
            cancel: Cancel::new()?,
            busy: RwLock::new(()),
        });
        let workers =
            self.jobs.or(std::thread::available_parallelism().ok()).map_or(1, usize::from);
        let interrupted = drive(&batch, workers.min(MOST_WORKERS));
        batch.stop();
        let printer = batch.results.lock().unwrap_or_else(PoisonError::into_inner);
        printer.summarize(batch.queue.try_lock().map_or(0, |queue| queue.skipped), started);
        Ok(interrupted?.map_or(u8::from(printer.not_run > 0), |signal| 128 + signal as u8))
    }

    fn path(&self) -> Option<&Path> {
        self.file.as_deref().filter(|file| *file != Path::new("-"))
    }

    fn queue(&self, resumed: Resumed) -> Result<Queue> {
        let name = self.path().map_or("stdin".into(), |file| file.display().to_string());
        let input: Box<dyn BufRead + Send> = match self.path().map(File::open) {
            Some(file) => Box::new(BufReader::new(
                file.map_err(|cause| Error::io(format_args!("read {name}"), cause))?,
            )),
            None => Box::new(BufReader::new(io::stdin())),
        };
        Ok(Queue::new(input, name, self.shard, resumed.finished))
    }

    fn progress_bar(&self, resumed: &Resumed) -> ProgressBar {
        if !io::stderr().is_terminal() {
            return ProgressBar::hidden();
        }
        // Only a file can be read twice.
        let queue = self.path().filter(|file| file.is_file()).and_then(|_| {
            self.queue(Resumed { finished: resumed.finished.clone(), ..Resumed::default() }).ok()
        });
        let total = queue.map(|mut queue| std::iter::from_fn(|| queue.next().ok()?).count() as u64);
        let template = if total.is_some() {
            "{wide_bar} {pos}/{len} jobs, {eta} left"
        } else {
            "{spinner} {pos} jobs, {elapsed}"
        };
        let style =
            ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
        total.map_or_else(ProgressBar::no_length, ProgressBar::new).with_style(style)
    }
}

/// Whether stdout is this regular file.
fn is_stdout(file: rustix::io::Result<Stat>) -> bool {
    file.ok().zip(rustix::fs::fstat(rustix::stdio::stdout()).ok()).is_some_and(|(file, out)| {
        FileType::from_raw_mode(file.st_mode).is_file()
            && (file.st_dev, file.st_ino) == (out.st_dev, out.st_ino)
    })
}

/// Where new results are appended to the earlier file, its torn last line is cut off first.
fn resume_from(path: &Path) -> Result<Resumed> {
    let resumed = resume::read(path)?;
    let stdout = rustix::stdio::stdout();
    let is_appended_to = is_stdout(rustix::fs::stat(path));
    match resumed.torn_at {
        Some(length) if is_appended_to => rustix::fs::ftruncate(stdout, length)
            .map_err(|errno| Error::io("cut off the torn line", errno))?,
        None if is_appended_to && resumed.lacks_line_end => print::line("")?,
        _ => {}
    }
    Ok(resumed)
}

/// Returns the signal that interrupted the batch, if one did.
fn drive(batch: &Arc<Batch<Printer>>, workers: usize) -> Result<Option<i32>> {
    let signals = SignalQueue::new(Mask::of(ending_signals()));
    let signals = signals.map_err(|errno| Error::io("catch signals", errno))?;
    let (sender, news) = mpsc::channel();
    let spawn = |task: Box<dyn FnOnce(mpsc::Sender<News>) + Send>| {
        let sender = sender.clone();
        std::thread::Builder::new()
            .spawn(move || task(sender))
            .map_err(|cause| Error::io("start a thread", cause))
    };
    spawn(Box::new(move |sender| {
        let _ = sender.send(News::Signal(signals.wait()));
        // The first waits for whole lines, which a reader that has stalled never takes.
        std::process::exit(128 + signals.wait());
    }))?;
    for batch in std::iter::repeat_n(Arc::clone(batch), workers) {
        spawn(Box::new(move |sender| _ = sender.send(News::WorkerDone(batch.work()))))?;
    }
    for news in news.iter().take(workers) {
        match news {
            News::WorkerDone(result) => result?,
            News::Signal(signal) => return Ok(Some(signal)),
        }
    }
    Ok(None)
}

struct Printer {
    sandbox: Arc<Sandbox>,
    recorder: Recorder,
    progress: ProgressBar,
    counts: BTreeMap<&'static str, u64>,
    not_run: u64,
}

impl Results for Printer {
    fn add(
        &mut self,
        id: &serde_json::Value,
        line: u64,
        payload: Option<&Payload>,
        outcome: &Outcome,
    ) -> Result<()> {
        payload
            .into_iter()
            .for_each(|payload| self.recorder.record(&self.sandbox, payload, outcome));
        let mut result =
            serde_json::to_value(outcome).map_err(|cause| Error::io("write JSON", cause))?;
        result["run_id"] = std::mem::replace(&mut result["id"], id.clone());
        result["line"] = line.into();
        let result = print::to_json(&result)? + "\n";
        let write = || io::stdout().lock().write_all(result.as_bytes());
        let written =
            if io::stdout().is_terminal() { self.progress.suspend(write) } else { write() };
        written.map_err(|cause| Error::io("write a result", cause))?;
        let class = match outcome.status {
            Status::Exited if outcome.success() => "succeeded",
            Status::Exited => "failed",
            other => other.name(),
        };
        *self.counts.entry(class).or_default() += 1;
        self.not_run += u64::from(outcome.error.is_some());
        self.progress.inc(1);
        Ok(())
    }
}

impl Printer {
    fn summarize(&self, skipped: u64, started: Instant) {
        self.progress.finish_and_clear();
        let (total, seconds) = (self.counts.values().sum::<u64>(), started.elapsed().as_secs_f64());
        let mut parts: Vec<_> =
            self.counts.iter().map(|(class, count)| format!(", {count} {class}")).collect();
        parts.extend((skipped > 0).then(|| format!("; {skipped} done earlier")));
        let jobs = if total == 1 { "job" } else { "jobs" };
        print::remark(format_args!("{total} {jobs} in {seconds:.1} s{}", parts.concat()));
    }
}
