//! Samples a run, for the limits that the kernel does not end it for.

use std::collections::HashSet;
use std::fs;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant};

use super::cgroup::Cgroups;
use super::tree;
use crate::plan::Limits;
use crate::{AppliedLimit, Limit, Mechanism};

/// Sampling takes about this share of the time at most, within the bounds of [`pauses`].
const TIME_SHARE: u32 = 100;

/// The shortest and the longest pause between two samples.
fn pauses(limit: Limit) -> (Duration, Duration) {
    let (shortest, longest) = if limit == Limit::TmpSize { (50, 2000) } else { (5, 100) };
    (Duration::from_millis(shortest), Duration::from_millis(longest))
}

/// Where a run's temporary files are.
#[derive(Clone, Copy)]
pub(super) enum Temp<'a> {
    Tmpfs(&'a OwnedFd),
    Folder(&'a OwnedFd),
}

pub(super) struct Watchdog<'a> {
    keeper: i32,
    cgroups: &'a Cgroups,
    temp: Option<Temp<'a>>,
    /// Each limit that needs watching, and when to look next.
    watched: Vec<(Limit, AppliedLimit, Instant)>,
}

impl<'a> Watchdog<'a> {
    pub fn new(keeper: i32, limits: &Limits, cgroups: &'a Cgroups, temp: Option<Temp<'a>>) -> Self {
        let needs_watching = |(limit, applied): &(&Limit, &AppliedLimit)| {
            applied.mechanism == Mechanism::Watchdog
                || matches!(limit, Limit::Memory | Limit::CpuTime)
        };
        let first = |(&limit, &applied)| (limit, applied, Instant::now() + pauses(limit).0);
        let watched = limits.applied.iter().filter(needs_watching).map(first).collect();
        Self { keeper, cgroups, temp, watched }
    }

    pub fn next_sample(&self) -> Option<Instant> {
        self.watched.iter().map(|(.., due)| *due).min()
    }

    /// Takes the samples that are due, and returns a limit that the run is over.
    pub fn sample(&mut self) -> Option<Limit> {
        for index in 0..self.watched.len() {
            let ((limit, applied, due), start) = (self.watched[index], Instant::now());
            if due > start {
                continue;
            }
            if self.is_over(limit, applied) {
                return Some(limit);
            }
            let (shortest, longest) = pauses(limit);
            self.watched[index].2 =
                Instant::now() + (start.elapsed() * TIME_SHARE).clamp(shortest, longest);
        }
        None
    }

    /// Whether a run that has ended left a sign of having hit this limit.
    pub fn was_reached(&self, limit: Limit, applied: AppliedLimit) -> bool {
        match (applied.mechanism, self.temp) {
            (Mechanism::CgroupV1 | Mechanism::CgroupV2, _) => {
                self.cgroups.reached(limit, applied.value)
            }
            (Mechanism::Tmpfs, Some(Temp::Tmpfs(stage))) => rustix::fs::fstatvfs(stage)
                .is_ok_and(|space| space.f_bfree == 0 || space.f_ffree == 0),
            _ => false,
        }
    }

    fn is_over(&self, limit: Limit, applied: AppliedLimit) -> bool {
        if applied.mechanism != Mechanism::Watchdog {
            return self.cgroups.reached(limit, applied.value);
        }
        let most_tasks = if limit == Limit::Processes { applied.value } else { u64::MAX };
        let (processes, tasks) = descendants(self.keeper, most_tasks);
        match limit {
            Limit::Processes => tasks > applied.value,
            Limit::CpuTime => self.cpu_millis(&processes) >= applied.value,
            Limit::Memory => self.uses_more_memory(&processes, applied.value),
            _ => self.temp_bytes(&processes) > applied.value,
        }
    }

    /// The time of a process that has been reaped is in its parent's count of children.
    fn cpu_millis(&self, processes: &[i32]) -> u64 {
        let ticks = |pid: i32, own: bool| {
            let stat = fs::read(format!("/proc/{pid}/stat")).unwrap_or_default();
            let stat = String::from_utf8_lossy(&stat);
            let fields =
                stat.rsplit(')').next().unwrap_or_default().split_whitespace().skip(11).take(4);
            fields
                .skip(if own { 0 } else { 2 })
                .filter_map(|field| field.parse::<u64>().ok())
                .sum::<u64>()
        };
        let total =
            ticks(self.keeper, false) + processes.iter().map(|&pid| ticks(pid, true)).sum::<u64>();
        total * 1000 / rustix::param::clock_ticks_per_second()
    }

    /// The quick count takes pages that forks share many times over, so the exact one confirms it.
    /// Shared memory shows in processes that map it and in the files that hold it, and counts once.
    fn uses_more_memory(&self, processes: &[i32], most: u64) -> bool {
        let in_tmpfs = if let Some(Temp::Tmpfs(_)) = self.temp { self.temp_bytes(&[]) } else { 0 };
        let in_files =
            in_tmpfs + unlinked_bytes(processes, |target| target.starts_with(b"/memfd:"));
        let total = |is_exact: bool, quick: &[&str], exact: &[&str]| {
            let of = |&pid: &i32| {
                is_exact
                    .then(|| kilobytes(pid, "smaps_rollup", exact))
                    .flatten()
                    .or_else(|| kilobytes(pid, "status", quick))
            };
            processes.iter().filter_map(of).sum::<u64>() * 1024
        };
        [false, true].into_iter().all(|is_exact| {
            let private = total(is_exact, &["RssAnon:", "VmSwap:"], &["Pss_Anon:", "SwapPss:"]);
            private + total(is_exact, &["RssShmem:"], &["Pss_Shmem:"]).max(in_files) > most
        })
    }

    fn temp_bytes(&self, processes: &[i32]) -> u64 {
        match self.temp {
            Some(Temp::Tmpfs(stage)) => rustix::fs::fstatvfs(stage)
                .map_or(0, |space| (space.f_blocks - space.f_bfree) * space.f_frsize),
            Some(Temp::Folder(folder)) => {
                let path = fs::read_link(format!(
                    "/proc/self/fd/{}",
                    std::os::fd::AsRawFd::as_raw_fd(folder)
                ));
                let path = path.unwrap_or_default().into_os_string().into_encoded_bytes();
                let unlinked = unlinked_bytes(processes, |target| target.starts_with(&path));
                tree::disk_usage(folder.as_fd(), 0).saturating_add(unlinked)
            }
            None => 0,
        }
    }
}

/// The processes beneath `keeper`, and the number of their threads. It stops past `most_tasks`.
fn descendants(keeper: i32, most_tasks: u64) -> (Vec<i32>, u64) {
    let (mut found, mut pending, mut tasks) = (HashSet::new(), vec![keeper], 0);
    while let Some(pid) = pending.pop().filter(|_| tasks <= most_tasks) {
        for task in fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten() {
            tasks += u64::from(pid != keeper);
            let children = fs::read_to_string(task.path().join("children")).unwrap_or_default();
            let children =
                children.split_whitespace().filter_map(|child| child.parse::<i32>().ok());
            pending.extend(children.filter(|&child| found.insert(child)));
        }
    }
    (found.into_iter().collect(), tasks)
}

/// The sum of these lines in a file of /proc. A process whose first thread has ended shows its
/// memory only under the others.
fn kilobytes(pid: i32, file: &str, keys: &[&str]) -> Option<u64> {
    let mut tasks = fs::read_dir(format!("/proc/{pid}/task")).ok()?.flatten();
    tasks.find_map(|task| {
        let text = fs::read(task.path().join(file)).ok()?;
        let value = |line: &str| {
            keys.iter().find_map(|key| {
                line.strip_prefix(key)?.split_whitespace().next()?.parse::<u64>().ok()
            })
        };
        String::from_utf8_lossy(&text).lines().filter_map(value).reduce(u64::saturating_add)
    })
}

/// The size of the open files that have no name left, among those whose old name `counts`.
fn unlinked_bytes(processes: &[i32], counts: impl Fn(&[u8]) -> bool) -> u64 {
    let descriptors = processes
        .iter()
        .flat_map(|pid| fs::read_dir(format!("/proc/{pid}/fd")))
        .flatten()
        .flatten();
    let mut seen = HashSet::new();
    descriptors
        .map(|descriptor| descriptor.path())
        .filter(|path| {
            path.read_link().is_ok_and(|target| counts(target.as_os_str().as_encoded_bytes()))
        })
        .filter_map(|path| path.metadata().ok())
        .filter(|file| file.nlink() == 0 && seen.insert((file.dev(), file.ino())))
        .map(|file| file.blocks() * 512)
        .sum()
}
