//! The raw system calls that the probes of `compare` attempt. No launch uses them.

use std::ffi::CStr;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::{Command, ExitStatus};

use libc::c_long;
use rustix::process::{Pid, WaitOptions, waitpid};

/// The size of every message, key and memory region that is fetched here.
pub(crate) const PAGE: usize = 128;
pub(crate) type Page = [u8; PAGE];

/// Makes a system call, and turns -1 into the error. The caller supplies `unsafe`.
macro_rules! call {
    ($name:ident $(, $argument:expr)*) => {
        checked(libc::syscall(libc::$name $(, $argument as c_long)*))
    };
}

fn checked(result: c_long) -> io::Result<c_long> {
    if result == -1 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// Starts `work` in a copy of this process, which must have one thread.
pub(crate) fn fork(work: impl FnOnce()) -> io::Result<Pid> {
    // SAFETY: with one thread, the child inherits no lock that is held and no state half changed.
    let pid = checked(unsafe { libc::fork() }.into())?;
    Pid::from_raw(pid as i32).map_or_else(|| exit(catch_unwind(AssertUnwindSafe(work)).is_ok()), Ok)
}

fn exit(success: bool) -> ! {
    // SAFETY: it takes no pointer, and skips the destructors that belong to the parent.
    unsafe { libc::_exit((!success).into()) }
}

pub(crate) fn wait(child: Pid) -> io::Result<ExitStatus> {
    let ended = waitpid(Some(child), WaitOptions::empty())?;
    ended
        .map(|(_, status)| ExitStatus::from_raw(status.as_raw()))
        .ok_or(io::ErrorKind::Other.into())
}

pub(crate) fn ignore_hangup() {
    // SAFETY: no handler is installed.
    unsafe { libc::signal(libc::SIGHUP, libc::SIG_IGN) };
}

/// Has `command` lead a session on `terminal`, and inherit `keep` but no other stray descriptor.
pub(crate) fn in_own_session(command: &mut Command, terminal: Option<RawFd>, keep: Option<RawFd>) {
    let prepare = move || {
        // SAFETY: no call takes a pointer or closes anything.
        unsafe {
            call!(SYS_setsid)?;
            call!(SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC)?;
            terminal.map(|fd| call!(SYS_ioctl, fd, libc::TIOCSCTTY, 0)).transpose()?;
            keep.map(|fd| call!(SYS_fcntl, fd, libc::F_SETFD, 0)).transpose()?;
        }
        Ok(())
    };
    // SAFETY: the closure makes system calls only; it neither allocates nor locks.
    unsafe { command.pre_exec(prepare) };
}

/// Reads the start of a descriptor that this process may or may not have inherited.
pub(crate) fn read_descriptor(fd: RawFd) -> io::Result<Page> {
    let mut page = [0; PAGE];
    // SAFETY: the buffer holds PAGE bytes, and reading at an offset disturbs no owner of `fd`.
    unsafe { call!(SYS_pread64, fd, page.as_mut_ptr(), PAGE, 0) }?;
    Ok(page)
}

/// Puts a byte into a terminal's input, as if it had been typed.
pub(crate) fn type_into(terminal: BorrowedFd, byte: u8) -> io::Result<()> {
    // SAFETY: TIOCSTI reads one byte from the pointer.
    unsafe { call!(SYS_ioctl, terminal.as_raw_fd(), libc::TIOCSTI, &raw const byte) }.map(drop)
}

/// The number that the kernel gives to the network namespace of a socket.
pub(crate) fn network_cookie(socket: BorrowedFd) -> io::Result<u64> {
    const SO_NETNS_COOKIE: i32 = 71;
    let (mut cookie, mut size) = (0u64, 8u32);
    let (fd, level) = (socket.as_raw_fd(), libc::SOL_SOCKET);
    // SAFETY: the kernel writes at most `size` bytes to `cookie`.
    unsafe { call!(SYS_getsockopt, fd, level, SO_NETNS_COOKIE, &raw mut cookie, &raw mut size) }?;
    Ok(cookie)
}

pub(crate) fn read_memory(pid: Pid, address: u64) -> io::Result<Page> {
    let mut page = [0; PAGE];
    let here = libc::iovec { iov_base: page.as_mut_ptr().cast(), iov_len: PAGE };
    let there = libc::iovec { iov_base: address as *mut _, iov_len: PAGE };
    // SAFETY: `here` describes `page`; `there` is only read, and by the kernel.
    unsafe {
        call!(SYS_process_vm_readv, pid.as_raw_pid(), &raw const here, 1, &raw const there, 1, 0)
    }?;
    Ok(page)
}

/// Attaches as a debugger, reads memory, and lets the process go on.
pub(crate) fn trace_and_read(pid: Pid, address: u64) -> io::Result<Page> {
    let (mut page, tracee) = ([0; PAGE], pid.as_raw_pid());
    // SAFETY: only PEEKDATA writes, and each chunk has room for its one word.
    unsafe {
        call!(SYS_ptrace, libc::PTRACE_SEIZE, tracee, 0, 0)?;
        call!(SYS_ptrace, libc::PTRACE_INTERRUPT, tracee, 0, 0)?;
        wait(pid)?;
        for (word, at) in page.chunks_exact_mut(8).zip((address..).step_by(8)) {
            call!(SYS_ptrace, libc::PTRACE_PEEKDATA, tracee, at, word.as_mut_ptr())?;
        }
        call!(SYS_ptrace, libc::PTRACE_DETACH, tracee, 0, 0)?;
    }
    Ok(page)
}

/// Gives this thread, and the processes that it starts, an empty session keyring.
pub(crate) fn join_new_keyring() -> io::Result<()> {
    // SAFETY: a null name asks for an anonymous keyring.
    unsafe { call!(SYS_keyctl, libc::KEYCTL_JOIN_SESSION_KEYRING, 0) }.map(drop)
}

pub(crate) fn add_key(name: &CStr, value: &Page) -> io::Result<()> {
    let (kind, ring) = (c"user".as_ptr(), libc::KEY_SPEC_SESSION_KEYRING);
    // SAFETY: both strings end in NUL, and `value` holds PAGE bytes.
    unsafe { call!(SYS_add_key, kind, name.as_ptr(), value.as_ptr(), PAGE, ring) }.map(drop)
}

pub(crate) fn read_key(name: &CStr) -> io::Result<Page> {
    let (mut page, ring) = ([0; PAGE], libc::KEY_SPEC_SESSION_KEYRING);
    // SAFETY: both strings end in NUL, and the buffer holds PAGE bytes.
    unsafe {
        let key = call!(SYS_keyctl, libc::KEYCTL_SEARCH, ring, c"user".as_ptr(), name.as_ptr(), 0)?;
        call!(SYS_keyctl, libc::KEYCTL_READ, key, page.as_mut_ptr(), PAGE)?;
    }
    Ok(page)
}

/// The three kinds of System V object.
#[derive(Clone, Copy)]
pub(crate) enum SystemV {
    Memory,
    Queue,
    Semaphore,
}

#[repr(C)]
struct Message(c_long, Page);

impl SystemV {
    /// Gives the id of a new object, or fails if `key` is taken.
    pub fn create(self, key: i32) -> io::Result<c_long> {
        self.get(key, libc::IPC_CREAT | libc::IPC_EXCL | 0o600)
    }

    pub fn find(self, key: i32) -> io::Result<c_long> {
        self.get(key, 0)
    }

    fn get(self, key: i32, flags: i32) -> io::Result<c_long> {
        // SAFETY: no call takes a pointer.
        unsafe {
            match self {
                Self::Memory => call!(SYS_shmget, key, PAGE, flags),
                Self::Queue => call!(SYS_msgget, key, flags),
                Self::Semaphore => call!(SYS_semget, key, 1, flags),
            }
        }
    }

    /// A semaphore holds the first byte alone.
    pub fn write(self, id: c_long, page: &Page) -> io::Result<()> {
        let message = Message(1, *page);
        // SAFETY: the segment and the message hold PAGE bytes; SETVAL takes no pointer.
        unsafe {
            match self {
                Self::Memory => {
                    let mapped = call!(SYS_shmat, id, 0, 0)?;
                    (mapped as *mut Page).write_volatile(*page);
                    call!(SYS_shmdt, mapped)
                }
                Self::Queue => call!(SYS_msgsnd, id, &raw const message, PAGE, libc::IPC_NOWAIT),
                Self::Semaphore => call!(SYS_semctl, id, 0, libc::SETVAL, page[0]),
            }
        }
        .map(drop)
    }

    pub fn read(self, id: c_long) -> io::Result<Page> {
        let mut message = Message(0, [0; PAGE]);
        // SAFETY: a mapping and the message hold at least PAGE bytes; GETVAL takes no pointer.
        unsafe {
            match self {
                Self::Memory => {
                    let mapped = call!(SYS_shmat, id, 0, libc::SHM_RDONLY)?;
                    message.1 = (mapped as *const Page).read_volatile();
                    call!(SYS_shmdt, mapped)?;
                }
                Self::Queue => {
                    call!(SYS_msgrcv, id, &raw mut message, PAGE, 0, libc::IPC_NOWAIT)?;
                }
                Self::Semaphore => message.1[0] = call!(SYS_semctl, id, 0, libc::GETVAL, 0)? as u8,
            }
        }
        Ok(message.1)
    }

    pub fn remove(self, id: c_long) -> io::Result<()> {
        // SAFETY: IPC_RMID takes no pointer.
        unsafe {
            match self {
                Self::Memory => call!(SYS_shmctl, id, libc::IPC_RMID, 0),
                Self::Queue => call!(SYS_msgctl, id, libc::IPC_RMID, 0),
                Self::Semaphore => call!(SYS_semctl, id, 0, libc::IPC_RMID, 0),
            }
        }
        .map(drop)
    }
}

/// Opens a POSIX message queue, or with `create` makes one with room for one message.
pub(crate) fn open_queue(name: &CStr, create: bool) -> io::Result<OwnedFd> {
    let limits: [c_long; 8] = [0, 1, PAGE as c_long, 0, 0, 0, 0, 0];
    let flags = libc::O_RDWR | libc::O_NONBLOCK | libc::O_CLOEXEC;
    let flags = if create { flags | libc::O_CREAT | libc::O_EXCL } else { flags };
    // SAFETY: the name ends in NUL, `limits` is laid out as mq_attr, and the descriptor is new.
    unsafe {
        let fd = call!(SYS_mq_open, name.as_ptr(), flags, 0o600, limits.as_ptr())?;
        Ok(OwnedFd::from_raw_fd(fd as RawFd))
    }
}

pub(crate) fn send_to_queue(queue: BorrowedFd, page: &Page) -> io::Result<()> {
    // SAFETY: the buffer holds PAGE bytes.
    unsafe { call!(SYS_mq_timedsend, queue.as_raw_fd(), page.as_ptr(), PAGE, 0, 0) }.map(drop)
}

pub(crate) fn receive_from_queue(queue: BorrowedFd) -> io::Result<Page> {
    let mut page = [0; PAGE];
    // SAFETY: the buffer holds PAGE bytes.
    unsafe { call!(SYS_mq_timedreceive, queue.as_raw_fd(), page.as_mut_ptr(), PAGE, 0, 0) }?;
    Ok(page)
}

pub(crate) fn remove_queue(name: &CStr) -> io::Result<()> {
    // SAFETY: the name ends in NUL.
    unsafe { call!(SYS_mq_unlink, name.as_ptr()) }.map(drop)
}

/// A call that changes nothing but the calling process, which should exit soon after.
#[derive(Clone, Copy)]
pub(crate) enum Call {
    IoUring,
    /// Asks about a descriptor that cannot exist, so the kernel's own answer is EBADF or EBADFD.
    Bpf,
    /// Passes flags that do not exist, so the kernel's own answer is EINVAL.
    PerfEvent,
    /// A call that no ordinary program makes, with arguments to which the kernel answers EINVAL.
    Obscure,
    UserFault,
    /// Takes `CLONE_NEW*` flags; others are dropped.
    Unshare(i32),
    /// Starts a child in a new user namespace, which exits at once.
    CloneUser,
    /// Starts a child, which exits at once.
    Clone3,
}

impl Call {
    pub fn make(self) -> io::Result<()> {
        const BPF_OBJ_GET_INFO_BY_FD: i32 = 15;
        const UFFD_USER_MODE_ONLY: i32 = 1;
        let namespaces = libc::CLONE_NEWUSER | libc::CLONE_NEWNS;
        let mut ring = [0u64; 15];
        let no_object: [i32; 4] = [-1, 0, 0, 0];
        let clone_args: [u64; 8] = [0, 0, 0, 0, libc::SIGCHLD as u64, 0, 0, 0];
        let reap =
            |pid: c_long| wait(Pid::from_raw(pid as i32).unwrap_or_else(|| exit(true))).map(|_| 0);
        // SAFETY: each pointer is to a local of the size that the call expects. The clones share
        // no memory with this process, and do nothing but exit.
        unsafe {
            match self {
                Self::IoUring => call!(SYS_io_uring_setup, 1, ring.as_mut_ptr()),
                Self::Bpf => call!(SYS_bpf, BPF_OBJ_GET_INFO_BY_FD, no_object.as_ptr(), 16),
                Self::PerfEvent => call!(SYS_perf_event_open, 0, 0, -1, -1, 1 << 30),
                #[cfg(target_arch = "x86_64")]
                Self::Obscure => call!(SYS_ustat, 0, 0),
                #[cfg(not(target_arch = "x86_64"))]
                Self::Obscure => call!(SYS_memfd_secret, 1),
                Self::UserFault => call!(SYS_userfaultfd, UFFD_USER_MODE_ONLY),
                Self::Unshare(flags) => call!(SYS_unshare, flags & namespaces),
                Self::CloneUser => {
                    call!(SYS_clone, libc::CLONE_NEWUSER | libc::SIGCHLD, 0, 0, 0, 0).and_then(reap)
                }
                Self::Clone3 => call!(SYS_clone3, clone_args.as_ptr(), 64).and_then(reap),
            }
        }
        .map(drop)
    }
}

/// `getpid` through the 32-bit entry point. A kernel that has none raises SIGSEGV.
#[cfg(target_arch = "x86_64")]
pub(crate) fn getpid_as_i386() -> io::Result<i32> {
    const I386_GETPID: i32 = 20;
    let result: i32;
    // SAFETY: the call takes no argument and touches no memory; r8 to r11 may be cleared.
    unsafe {
        std::arch::asm!("int 0x80", inlateout("eax") I386_GETPID => result,
            out("r8") _, out("r9") _, out("r10") _, out("r11") _, options(nostack));
    }
    if result < 0 { Err(io::Error::from_raw_os_error(-result)) } else { Ok(result) }
}

/// Empties a file by its path, which no safe wrapper offers.
pub(crate) fn truncate(path: &std::path::Path) -> io::Result<()> {
    let path = std::ffi::CString::new(path.as_os_str().as_encoded_bytes())?;
    // SAFETY: the path ends in NUL.
    unsafe { call!(SYS_truncate, path.as_ptr(), 0) }.map(drop)
}
