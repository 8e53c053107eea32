//! The system call policy: `policies/syscalls.list`, narrowed by arguments.

use libc::{AF_INET, AF_INET6, AF_NETLINK, AF_UNIX, SOCK_DGRAM, SOCK_SEQPACKET, SOCK_STREAM};

use crate::text::list_section;

const LIST: &str = include_str!("../../policies/syscalls.list");
const NEW_NAMESPACE: i32 = libc::CLONE_NEWNS
    | libc::CLONE_NEWCGROUP
    | libc::CLONE_NEWUTS
    | libc::CLONE_NEWIPC
    | libc::CLONE_NEWUSER
    | libc::CLONE_NEWPID
    | libc::CLONE_NEWNET;
const SOCKET_TYPE: i32 = 0xf;
const NOT_PERMITTED: Action = Action::Fail(libc::EPERM);
const NO_ACCESS: Action = Action::Fail(libc::EACCES);
pub(super) const UNKNOWN: Action = Action::Fail(libc::ENOSYS);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Arch {
    X86_64,
    Aarch64,
}

impl Arch {
    pub const NATIVE: Self =
        if cfg!(target_arch = "aarch64") { Self::Aarch64 } else { Self::X86_64 };

    /// Its `AUDIT_ARCH_*` value.
    pub fn audit_number(self) -> u32 {
        match self {
            Self::X86_64 => 0xC000_003E,
            Self::Aarch64 => 0xC000_00B7,
        }
    }

    pub fn number(self, name: &str) -> Option<u32> {
        match self {
            Self::X86_64 => {
                name.parse::<syscalls::x86_64::Sysno>().ok().map(|call| call.id() as u32)
            }
            Self::Aarch64 => {
                name.parse::<syscalls::aarch64::Sysno>().ok().map(|call| call.id() as u32)
            }
        }
    }
}

/// What the policy depends on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Circumstances {
    pub namespaces: bool,
    pub host_network: bool,
    pub landlock_abi: u32,
}

impl Circumstances {
    /// Without a root of its own, only Landlock 9 keeps a Unix socket from the host's paths.
    pub fn allows_unix_sockets(self) -> bool {
        self.namespaces || self.landlock_abi >= 9
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Action {
    Allow,
    Fail(i32),
}

/// `argument & mask == value`. It reads the low 32 bits, as the kernel does for these arguments.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Test {
    pub argument: u32,
    pub mask: u32,
    pub value: u32,
}

fn masked(argument: u32, mask: i32, value: i32) -> Test {
    Test { argument, mask: mask as u32, value: value as u32 }
}

fn equals(argument: u32, value: i32) -> Test {
    masked(argument, -1, value)
}

/// The answer for one call: `matched` if all tests of any one case hold, else `otherwise`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Verdict {
    pub cases: Vec<Vec<Test>>,
    pub matched: Action,
    pub otherwise: Action,
}

impl Verdict {
    pub fn always(action: Action) -> Self {
        Self { cases: Vec::new(), matched: action, otherwise: action }
    }

    fn allow_only(cases: impl IntoIterator<Item = Vec<Test>>, otherwise: Action) -> Self {
        Self { cases: cases.into_iter().collect(), matched: Action::Allow, otherwise }
    }

    fn refuse_only(cases: impl IntoIterator<Item = Vec<Test>>, matched: Action) -> Self {
        Self { cases: cases.into_iter().collect(), matched, otherwise: Action::Allow }
    }

    pub fn action(&self, arguments: &[u64; 6]) -> Action {
        let holds =
            |test: &Test| arguments[test.argument as usize] as u32 & test.mask == test.value;
        if self.cases.iter().any(|case| case.iter().all(holds)) {
            self.matched
        } else {
            self.otherwise
        }
    }
}

/// The verdict for each system call number.
pub(crate) struct SyscallPolicy {
    /// The first is [`UNKNOWN`].
    verdicts: Vec<Verdict>,
    /// An index into `verdicts`. The last entry holds for all higher numbers, and is 0.
    by_number: Vec<u8>,
}

impl SyscallPolicy {
    pub fn new(arch: Arch, given: Circumstances) -> Self {
        let mut policy = Self { verdicts: vec![Verdict::always(UNKNOWN)], by_number: vec![0] };
        let ipc = if given.namespaces { Action::Allow } else { NOT_PERMITTED };
        for (section, action) in [("allow", Action::Allow), ("ipc", ipc), ("refuse", NOT_PERMITTED)]
        {
            let numbers = list_section(LIST, section).filter_map(|name| arch.number(name));
            policy.set(numbers, Verdict::always(action));
        }
        for (name, verdict) in narrowed(given) {
            policy.set(arch.number(name), verdict);
        }
        policy
    }

    fn set(&mut self, numbers: impl IntoIterator<Item = u32>, verdict: Verdict) {
        for number in numbers.into_iter().map(|number| number as usize) {
            self.by_number.resize(self.by_number.len().max(number + 2), 0);
            self.by_number[number] = self.verdicts.len() as u8;
        }
        self.verdicts.push(verdict);
    }

    /// From 0 up. The last holds for all higher numbers.
    pub(super) fn each(&self) -> impl Iterator<Item = (u32, &Verdict)> {
        (0..).zip(self.by_number.iter().map(|&index| &self.verdicts[usize::from(index)]))
    }

    pub fn action(&self, number: u32, arguments: &[u64; 6]) -> Action {
        let index = self.by_number.get(number as usize).copied().unwrap_or(0);
        self.verdicts[usize::from(index)].action(arguments)
    }
}

fn narrowed(given: Circumstances) -> Vec<(&'static str, Verdict)> {
    let without = |flags| Verdict::allow_only([vec![masked(0, flags, 0)]], NOT_PERMITTED);
    // These type into a terminal, take over the console, or load a line discipline.
    let terminal_abuse = [libc::TIOCSTI, libc::TIOCLINUX, libc::TIOCCONS, libc::TIOCSETD];
    let terminal_abuse = terminal_abuse.map(|request| vec![equals(1, request as i32)]);
    // A query, plain Linux, and the fixed addresses that sanitizers ask for.
    let personas = [-1, 0, libc::ADDR_NO_RANDOMIZE].map(|persona| vec![equals(0, persona)]);
    let mut verdicts = vec![
        ("clone", without(NEW_NAMESPACE)),
        ("unshare", without(NEW_NAMESPACE | libc::CLONE_NEWTIME)),
        ("ioctl", Verdict::refuse_only(terminal_abuse, NOT_PERMITTED)),
        ("personality", Verdict::allow_only(personas, NOT_PERMITTED)),
        ("socket", socket(given)),
        ("socketpair", socketpair(given)),
    ];
    if !given.namespaces {
        verdicts.extend(own_process_only());
        if given.landlock_abi < 6 {
            verdicts.push(("kill", Verdict::refuse_only([vec![equals(0, -1)]], NOT_PERMITTED)));
        }
        if given.landlock_abi < 3 {
            verdicts.extend(no_truncation_by_path());
        }
    }
    verdicts
}

fn socket(given: Circumstances) -> Verdict {
    let mut cases = Vec::new();
    if given.allows_unix_sockets() {
        cases.push(vec![equals(0, AF_UNIX)]);
    }
    if given.namespaces || given.host_network {
        cases.push(vec![equals(0, AF_NETLINK), equals(2, libc::NETLINK_ROUTE)]);
        let mut kinds = vec![(SOCK_STREAM, 0), (SOCK_STREAM, libc::IPPROTO_TCP)];
        kinds.extend([(SOCK_DGRAM, 0), (SOCK_DGRAM, libc::IPPROTO_UDP)]);
        if given.host_network {
            kinds.extend([(SOCK_DGRAM, libc::IPPROTO_ICMP), (SOCK_DGRAM, libc::IPPROTO_ICMPV6)]);
            kinds.push((SOCK_STREAM, libc::IPPROTO_MPTCP));
        }
        for (kind, protocol) in kinds {
            let case =
                |family| vec![equals(0, family), masked(1, SOCKET_TYPE, kind), equals(2, protocol)];
            cases.extend([AF_INET, AF_INET6].map(case));
        }
    }
    Verdict::allow_only(cases, NO_ACCESS)
}

/// One of a datagram pair can send to any address, so it counts as a socket of its own.
fn socketpair(given: Circumstances) -> Verdict {
    let datagram = given.allows_unix_sockets().then_some(SOCK_DGRAM);
    let kinds = [SOCK_STREAM, SOCK_SEQPACKET].into_iter().chain(datagram);
    let case = |kind| vec![equals(0, AF_UNIX), masked(1, SOCKET_TYPE, kind)];
    Verdict::allow_only(kinds.map(case), NO_ACCESS)
}

/// These change any process of the same user, and Landlock does not cover them. Id 0 is the caller.
fn own_process_only() -> Vec<(&'static str, Verdict)> {
    const IOPRIO_WHO_PROCESS: i32 = 1;
    let only = |tests: Vec<Test>| Verdict::allow_only([tests], NOT_PERMITTED);
    let by_pid =
        ["prlimit64", "sched_setaffinity", "sched_setparam", "sched_setscheduler", "sched_setattr"];
    let mut verdicts = Vec::from(by_pid.map(|name| (name, only(vec![equals(0, 0)]))));
    verdicts.push(("setpriority", only(vec![equals(0, libc::PRIO_PROCESS as i32), equals(1, 0)])));
    verdicts.push(("ioprio_set", only(vec![equals(0, IOPRIO_WHO_PROCESS), equals(1, 0)])));
    verdicts
}

/// Before ABI 3, Landlock lets a file be truncated by any call that does not open it for writing.
fn no_truncation_by_path() -> Vec<(&'static str, Verdict)> {
    let open = |flags_at| {
        let case = |mode| vec![masked(flags_at, libc::O_TRUNC | 3, libc::O_TRUNC | mode)];
        Verdict::refuse_only([libc::O_RDONLY, 3].map(case), NO_ACCESS)
    };
    vec![
        ("truncate", Verdict::always(NO_ACCESS)),
        ("open", open(1)),
        ("openat", open(2)),
        ("openat2", Verdict::always(UNKNOWN)),
    ]
}
