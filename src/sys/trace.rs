//! The part of ptrace that observes. Nothing here changes a tracee's registers or memory.

use rustix::io::Result;
use rustix::process::Pid;

use super::checked;

const GET_SYSCALL_INFO: u32 = 0x420e;

pub(crate) enum CallStop {
    Entry { number: u32, arguments: [u64; 6] },
    Exit { returned: i64 },
}

/// How a stopped tracee goes on.
#[derive(Clone, Copy)]
pub(crate) enum Resume {
    ToNextCall,
    Freely,
    /// Stopped by job control: it waits for SIGCONT.
    Listen,
}

/// For the requests whose arguments are plain numbers.
fn request(request: u32, pid: Pid, data: usize) -> Result<()> {
    // SAFETY: the callers below pass only requests that take no pointer.
    checked(unsafe { libc::syscall(libc::SYS_ptrace, request, pid.as_raw_pid(), 0usize, data) })
        .map(drop)
}

/// Makes the calling thread the tracer of `pid`, and of every process that it starts.
pub(crate) fn seize(pid: Pid) -> Result<()> {
    let follows = libc::PTRACE_O_TRACEFORK
        | libc::PTRACE_O_TRACEVFORK
        | libc::PTRACE_O_TRACECLONE
        | libc::PTRACE_O_TRACEEXEC;
    request(libc::PTRACE_SEIZE as _, pid, (follows | libc::PTRACE_O_TRACESYSGOOD) as usize)
}

/// `signal` is the one that the tracee was about to get, or 0.
pub(crate) fn resume(pid: Pid, how: Resume, signal: i32) -> Result<()> {
    let how = match how {
        Resume::ToNextCall => libc::PTRACE_SYSCALL,
        Resume::Freely => libc::PTRACE_CONT,
        Resume::Listen => libc::PTRACE_LISTEN,
    };
    request(how as _, pid, signal as usize)
}

pub(crate) fn call_stop(pid: Pid) -> Option<CallStop> {
    let mut info = [0u64; 11];
    // SAFETY: the kernel writes at most the given size of a `ptrace_syscall_info` to `info`.
    let filled = unsafe {
        libc::syscall(
            libc::SYS_ptrace,
            GET_SYSCALL_INFO,
            pid.as_raw_pid(),
            size_of_val(&info),
            &raw mut info,
        )
    };
    checked(filled).ok()?;
    let [operation, _, _, first, arguments @ .., _] = info;
    match operation as u8 {
        1 => Some(CallStop::Entry { number: first as u32, arguments }),
        2 => Some(CallStop::Exit { returned: first as i64 }),
        _ => None,
    }
}
