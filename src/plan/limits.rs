//! Which limits a run has, and what enforces each.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::policy::units::{LARGEST, LONGEST};
use crate::policy::{MOST_PROCESSES, Rule};
use crate::sys::host::Host;
use crate::{AppliedLimit, Limit, Mechanism, Mode, Policy};

/// A PID namespace that has passed this id never goes back below it.
const RESERVED_PIDS: u64 = 300;
/// Room for the user's other processes to grow while a run lasts.
const BACKSTOP_SLACK: u64 = 4096;

/// Milliseconds, bytes or a count, by limit.
pub(crate) type AskedLimits = BTreeMap<Limit, u64>;

pub(crate) fn millis(time: Duration) -> u64 {
    time.min(LONGEST).as_nanos().div_ceil(1_000_000) as u64
}

fn limit_of(rule: &Rule) -> Option<(Limit, Option<u64>)> {
    Some(match rule {
        Rule::Timeout(time) => (Limit::Timeout, time.map(millis)),
        Rule::CpuTime(time) => (Limit::CpuTime, time.map(millis)),
        Rule::Memory(bytes) => (Limit::Memory, *bytes),
        Rule::Processes(count) => (Limit::Processes, *count),
        Rule::MaxOutput(bytes) => (Limit::MaxOutput, *bytes),
        Rule::TmpSize(bytes) => (Limit::TmpSize, *bytes),
        _ => return None,
    })
}

/// To the kernel a size of zero means no limit at all.
pub(super) fn is_in_range(rule: &Rule) -> bool {
    match limit_of(rule) {
        Some((Limit::Processes, Some(count))) => (1..=MOST_PROCESSES).contains(&count),
        Some((_, Some(value))) => (1..=LARGEST).contains(&value),
        _ => true,
    }
}

/// The policy's limits, laid over `defaults`.
pub(crate) fn asked_limits(policy: &Policy, mut defaults: AskedLimits) -> AskedLimits {
    for (limit, value) in policy.rules().iter().filter_map(|(rule, _)| limit_of(rule)) {
        match value {
            Some(value) => defaults.insert(limit, value),
            None => defaults.remove(&limit),
        };
    }
    defaults
}

#[derive(Default)]
pub(crate) struct Limits {
    pub applied: BTreeMap<Limit, AppliedLimit>,
    pub process_rlimit: Option<u64>,
    pub(super) pid_max: Option<u64>,
}

impl Limits {
    /// `by_cgroup` holds the limits that the run's cgroups enforce. The rest get a fallback.
    pub(super) fn new(
        asked: &AskedLimits,
        by_cgroup: &BTreeMap<Limit, Mechanism>,
        mode: Mode,
        host: &Host,
    ) -> Self {
        let mut limits = Self::default();
        for (&limit, &value) in asked {
            let mechanism = match (limit, by_cgroup.get(&limit)) {
                (_, Some(cgroup)) => *cgroup,
                (Limit::Timeout | Limit::MaxOutput, _) => Mechanism::Supervisor,
                (Limit::TmpSize, _) if mode == Mode::Isolated => Mechanism::Tmpfs,
                (Limit::Processes, _) => limits.bound_processes(value, mode, host),
                _ => Mechanism::Watchdog,
            };
            limits.applied.insert(limit, AppliedLimit { value, mechanism, reached: false });
        }
        limits
    }

    fn bound_processes(&mut self, most: u64, mode: Mode, host: &Host) -> Mechanism {
        // From Linux 5.14 the rlimit counts each user namespace apart. The keeper is one of its
        // processes.
        if mode == Mode::Isolated && !host.is_root() && host.kernel >= (5, 14) {
            self.process_rlimit = Some(most + 1);
            return Mechanism::Rlimit;
        }
        if mode == Mode::Isolated && host.has_own_pid_max {
            self.pid_max = Some(RESERVED_PIDS + most);
            return Mechanism::PidMax;
        }
        // Here the rlimit counts the user's other processes too, so it is only a backstop for a fork
        // loop that outruns the watchdog.
        let on_host = u64::from(rustix::system::sysinfo().procs);
        self.process_rlimit = Some(on_host + most + BACKSTOP_SLACK);
        Mechanism::Watchdog
    }

    pub fn value(&self, limit: Limit) -> Option<u64> {
        self.applied.get(&limit).map(|applied| applied.value)
    }
}
