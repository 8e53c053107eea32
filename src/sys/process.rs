//! Making, replacing and ending processes.

use std::ffi::{CStr, CString, c_char, c_void};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::ptr;

use rustix::io::{Errno, Result, retry_on_intr};
use rustix::process::{Pid, WaitOptions};

use super::checked;

/// What a new process does. It returns its exit code.
pub(crate) type Task<'a> = &'a dyn Fn() -> i32;
/// 32 KiB, which is ample for code that does not recurse.
type Stack = [MaybeUninit<u128>; 2048];

/// The array that `execve` takes, made ahead of time. Making it allocates.
pub(crate) struct CStringArray {
    strings: Vec<CString>,
    /// Into the heap buffers of `strings`, which never move or change; null at the end.
    pointers: Vec<*const c_char>,
}

impl CStringArray {
    pub fn new(strings: Vec<CString>) -> Self {
        let pointers = strings.iter().map(|string| string.as_ptr()).chain([ptr::null()]).collect();
        Self { strings, pointers }
    }

    pub fn strings(&self) -> &[CString] {
        &self.strings
    }
}

/// Forks into new `namespaces`. The parent gets the child's id and a pidfd, the child `None`.
///
/// The child raises no SIGCHLD, so a host program that reaps its own children never meets it.
///
/// # Safety
///
/// Other threads may hold locks, so the child must not allocate, lock, unwind or return to code
/// that does. It must end in [`execute`] or [`exit`].
pub(crate) unsafe fn fork_into(namespaces: i32) -> Result<Option<(Pid, OwnedFd)>> {
    let mut pidfd: RawFd = -1;
    let flags = (namespaces | libc::CLONE_PIDFD) as u32 as usize;
    // SAFETY: with no stack given, clone acts as fork, and writes only to `pidfd`. We use clone
    // because container profiles refuse clone3.
    let pid = checked(unsafe {
        libc::syscall(libc::SYS_clone, flags, 0usize, &raw mut pidfd, 0usize, 0usize)
    })?;
    // SAFETY: in the parent, the kernel has stored a new descriptor that nothing else owns.
    Ok(Pid::from_raw(pid as i32).map(|pid| (pid, unsafe { OwnedFd::from_raw_fd(pidfd) })))
}

/// Starts a process that runs `child` on `stack` in our own memory, which saves copying the address
/// space. What `child` returns is its exit code.
///
/// # Safety
///
/// As for [`fork_into`]. `child` must fit into `stack` and change no other memory, and both must
/// stay untouched until the process has executed or exited.
unsafe fn start_in_our_memory(flags: i32, stack: &mut Stack, child: &Task) -> Result<Pid> {
    extern "C" fn start(child: *mut c_void) -> i32 {
        // SAFETY: it is the `child` below, which the caller keeps alive.
        (unsafe { *child.cast::<Task>() })()
    }
    let (top, flags) =
        (stack.as_mut_ptr_range().end.cast(), flags | libc::CLONE_VM | libc::SIGCHLD);
    // SAFETY: the stack grows down from the aligned end of an array that we hold exclusively.
    let pid =
        checked(unsafe { libc::clone(start, top, flags, ptr::from_ref(child).cast_mut().cast()) })?;
    Pid::from_raw(pid as i32).ok_or(Errno::SRCH)
}

/// Starts a process that runs `child`, and waits until it has executed or exited.
///
/// # Safety
///
/// As for [`fork_into`]. `child` must fit into a [`Stack`], and change no other memory.
pub(crate) unsafe fn spawn(child: Task) -> Result<Pid> {
    // SAFETY: CLONE_VFORK suspends us, and so this frame, for as long as the child uses it.
    unsafe { start_in_our_memory(libc::CLONE_VFORK, &mut [MaybeUninit::uninit(); _], &child) }
}

/// Runs `theirs` in a process that shares our descriptors and our root, while we run `ours`. Also
/// says whether `theirs` returned 0.
///
/// # Safety
///
/// As for [`spawn`], and neither may unwind. They share `errno`, so if both fail at once, either
/// may name the wrong cause.
pub(crate) unsafe fn side_by_side<T>(theirs: Task, ours: impl FnOnce() -> T) -> Result<(bool, T)> {
    let mut stack = [MaybeUninit::uninit(); _];
    // SAFETY: we leave this frame only once the child has exited; a failed wait ends us instead.
    let pid =
        unsafe { start_in_our_memory(libc::CLONE_FS | libc::CLONE_FILES, &mut stack, &theirs) }?;
    let result = ours();
    match retry_on_intr(|| rustix::process::waitpid(Some(pid), WaitOptions::empty())) {
        Ok(Some((_, status))) => Ok((status.exit_status() == Some(0), result)),
        _ => exit(1),
    }
}

/// Moves this process into a new network namespace.
pub(crate) fn unshare_network() -> Result<()> {
    // SAFETY: only unsharing the descriptor table could invalidate anything that we hold.
    unsafe { rustix::thread::unshare_unsafe(rustix::thread::UnshareFlags::NEWNET) }
}

/// Like [`spawn`], straight into a cgroup v2. libc has no clone3, so this one is a plain fork.
///
/// # Safety
///
/// As for [`fork_into`].
pub(crate) unsafe fn spawn_into(cgroup: BorrowedFd, child: Task) -> Result<Pid> {
    const INTO_CGROUP: u64 = 1 << 33;
    let (flags, signal) = (libc::CLONE_VFORK as u64 | INTO_CGROUP, libc::SIGCHLD as u64);
    let args = [flags, 0, 0, 0, signal, 0, 0, 0, 0, 0, cgroup.as_raw_fd() as u64];
    // SAFETY: `args` has the layout of `clone_args`. Without CLONE_VM the child has its own memory.
    let pid = checked(unsafe { libc::syscall(libc::SYS_clone3, &args, size_of_val(&args)) })?;
    Ok(Pid::from_raw(pid as i32).unwrap_or_else(|| exit(child())))
}

/// Replaces this process. It returns only to say why it could not.
pub(crate) fn execute(program: &CStr, argv: &CStringArray, env: &CStringArray) -> Errno {
    // SAFETY: both arrays end in null, and point at strings that they own.
    let failed =
        unsafe { libc::execve(program.as_ptr(), argv.pointers.as_ptr(), env.pointers.as_ptr()) };
    checked(failed).err().unwrap_or(Errno::IO)
}

/// Ends this process without running any handler or destructor.
pub(crate) fn exit(code: i32) -> ! {
    // SAFETY: `_exit` has no precondition.
    unsafe { libc::_exit(code) }
}

/// Closes every descriptor above 2 that is not in `keep`, which is sorted.
///
/// # Safety
///
/// Nothing may use or drop an owner of a closed descriptor afterwards.
pub(crate) unsafe fn close_all_but(keep: &[RawFd]) -> Result<()> {
    let mut first = 3;
    for kept in keep.iter().map(|&fd| fd as u32).chain([u32::MAX]) {
        if kept > first {
            // SAFETY: the caller answers for the owners of these descriptors.
            checked(unsafe { libc::syscall(libc::SYS_close_range, first, kept - 1, 0) })?;
        }
        first = kept.saturating_add(1);
    }
    Ok(())
}

/// The CPU time in microseconds, and the peak resident size in bytes, of the children reaped so far.
pub(crate) fn usage_of_children() -> (u64, u64) {
    // SAFETY: all zeroes is a valid `rusage`, and `getrusage` writes only to it.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage);
        usage
    };
    let micros = |time: libc::timeval| time.tv_sec as u64 * 1_000_000 + time.tv_usec as u64;
    (micros(usage.ru_utime) + micros(usage.ru_stime), usage.ru_maxrss as u64 * 1024)
}
