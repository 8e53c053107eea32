//! Reads what a failed system call was trying to do.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::File;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use libc::{EACCES, EBUSY, ECONNREFUSED, ENETUNREACH, ENOENT, ENOSYS, EPERM, EROFS, EXDEV};
use rustix::process::Pid;

use crate::plan::{Action, Arch, Circumstances, SyscallPolicy};

const DNS_PORT: u16 = 53;

/// What a call needs of a path.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Need {
    Read,
    /// To change it, or to make it if it is not there.
    Write,
    /// To add it to its folder, or to take it out.
    Entry,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) enum Attempt {
    Path(PathBuf, Need),
    UnixSocket(PathBuf),
    AbstractSocket(String),
    Address(SocketAddr),
    Lookup(String),
    /// Making an internet socket at all.
    InternetSocket,
    Syscall(&'static str),
}

pub(super) struct Call {
    pub pid: Pid,
    pub number: u32,
    pub arguments: [u64; 6],
    pub returned: i64,
}

/// The argument with the folder's descriptor, if any; the one with the path; and the need.
type PathArgument = (Option<usize>, usize, Need);

pub(super) struct Decoder {
    policy: SyscallPolicy,
    has_network: bool,
    /// Descriptors that were connected to a name server.
    resolvers: HashSet<u64>,
}

impl Decoder {
    pub fn new(given: Circumstances) -> Self {
        Self {
            policy: SyscallPolicy::new(Arch::NATIVE, given),
            has_network: given.host_network,
            resolvers: HashSet::new(),
        }
    }

    pub fn attempts(&mut self, call: &Call) -> Vec<Attempt> {
        let Some(name) = syscalls::Sysno::new(call.number as usize).map(|number| number.name())
        else {
            return Vec::new();
        };
        let errno = call.returned.wrapping_neg().clamp(0, 4096) as i32;
        let paths = path_arguments(name, &call.arguments);
        match self.policy.action(call.number, &call.arguments) {
            // libc takes this for an old kernel, and falls back.
            Action::Fail(ENOSYS) => Vec::new(),
            Action::Fail(_)
                if name == "socket"
                    && matches!(call.arguments[0] as i32, libc::AF_INET | libc::AF_INET6)
                    && !self.has_network =>
            {
                vec![Attempt::InternetSocket]
            }
            Action::Fail(_) if paths.is_empty() => vec![Attempt::Syscall(name)],
            _ if paths.is_empty() => self.network_attempt(name, call, errno).into_iter().collect(),
            _ if matches!(errno, EACCES | EPERM | EROFS | ENOENT | EXDEV | EBUSY) => {
                let attempt =
                    |(folder, path, need)| Some(Attempt::Path(call.path(folder, path)?, need));
                paths.into_iter().filter_map(attempt).collect()
            }
            _ => Vec::new(),
        }
    }

    fn network_attempt(&mut self, name: &str, call: &Call, errno: i32) -> Option<Attempt> {
        let [fd, data, length, _, to, to_length] = call.arguments;
        let address = match name {
            "connect" => call.address(data, length),
            "sendto" if to != 0 => call.address(to, to_length),
            "sendto" | "write" | "sendmmsg" if self.resolvers.remove(&fd) => {
                // The message header points at a vector, which points at the query.
                let query = if name == "sendmmsg" {
                    call.pointer(call.pointer(data.wrapping_add(16))?)?
                } else {
                    data
                };
                return queried_name(&call.memory(query, 512)).map(Attempt::Lookup);
            }
            _ => None,
        }?;
        match address {
            Attempt::Address(_) if self.has_network => None,
            Attempt::Address(server)
                if server.port() == DNS_PORT && errno == 0 && name == "sendto" =>
            {
                queried_name(&call.memory(data, 512)).map(Attempt::Lookup)
            }
            Attempt::Address(server) if server.port() == DNS_PORT && errno == 0 => {
                self.resolvers.insert(fd);
                None
            }
            // A connection that does not block reports its refusal later.
            _ => matches!(
                errno,
                EACCES | EPERM | ENOENT | ENETUNREACH | ECONNREFUSED | libc::EINPROGRESS
            )
            .then_some(address),
        }
    }
}

fn path_arguments(name: &str, arguments: &[u64; 6]) -> Vec<PathArgument> {
    use Need::{Entry, Read, Write};
    let by_flags = |at: usize| {
        if arguments[at] as i32 & (libc::O_ACCMODE | libc::O_CREAT | libc::O_TRUNC) == 0 {
            Read
        } else {
            Write
        }
    };
    match name {
        "open" => vec![(None, 0, by_flags(1))],
        "openat" => vec![(Some(0), 1, by_flags(2))],
        "stat" | "lstat" | "access" | "readlink" | "chdir" | "execve" | "statfs" => {
            vec![(None, 0, Read)]
        }
        "newfstatat" | "fstatat" | "statx" | "faccessat" | "faccessat2" | "readlinkat"
        | "execveat" | "openat2" => vec![(Some(0), 1, Read)],
        "creat" | "truncate" | "chmod" | "chown" | "lchown" | "utime" | "utimes" | "setxattr"
        | "mkdir" => vec![(None, 0, Write)],
        "fchmodat" | "fchmodat2" | "fchownat" | "utimensat" | "mkdirat" => {
            vec![(Some(0), 1, Write)]
        }
        "unlink" | "rmdir" | "mknod" => vec![(None, 0, Entry)],
        "unlinkat" | "mknodat" => vec![(Some(0), 1, Entry)],
        "symlink" | "link" => vec![(None, 1, Entry)],
        "symlinkat" => vec![(Some(1), 2, Entry)],
        "linkat" => vec![(Some(2), 3, Entry)],
        "rename" => vec![(None, 0, Entry), (None, 1, Entry)],
        "renameat" | "renameat2" => vec![(Some(0), 1, Entry), (Some(2), 3, Entry)],
        _ => Vec::new(),
    }
}

impl Call {
    /// As much of these bytes of the tracee as is mapped.
    fn memory(&self, address: u64, length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        let read = File::open(format!("/proc/{}/mem", self.pid))
            .and_then(|memory| memory.read_at(&mut bytes, address));
        bytes.truncate(read.unwrap_or(0));
        bytes
    }

    fn pointer(&self, address: u64) -> Option<u64> {
        self.memory(address, 8).try_into().ok().map(u64::from_ne_bytes)
    }

    fn path(&self, folder_at: Option<usize>, path_at: usize) -> Option<PathBuf> {
        let bytes = self.memory(self.arguments[path_at], libc::PATH_MAX as usize);
        self.absolute(
            folder_at.map(|at| self.arguments[at] as i32),
            bytes.split(|&byte| byte == 0).next()?,
        )
    }

    fn absolute(&self, folder: Option<i32>, path: &[u8]) -> Option<PathBuf> {
        let path = Path::new(OsStr::from_bytes(path));
        let start = match folder {
            _ if path.is_absolute() => return Some(path.to_owned()),
            None | Some(libc::AT_FDCWD) => format!("/proc/{}/cwd", self.pid),
            Some(fd) => format!("/proc/{}/fd/{fd}", self.pid),
        };
        Some(std::fs::read_link(start).ok()?.join(path)).filter(|path| path.is_absolute())
    }

    fn address(&self, at: u64, length: u64) -> Option<Attempt> {
        let bytes = self.memory(at, (length as u32).min(128) as usize);
        let (family, rest) = bytes.split_first_chunk::<2>()?;
        let port = || rest.first_chunk().map(|port| u16::from_be_bytes(*port));
        Some(match (i32::from(u16::from_ne_bytes(*family)), rest) {
            (libc::AF_UNIX, [0, name @ ..]) => {
                Attempt::AbstractSocket(String::from_utf8_lossy(name).into_owned())
            }
            (libc::AF_UNIX, path) => {
                Attempt::UnixSocket(self.absolute(None, path.split(|&byte| byte == 0).next()?)?)
            }
            (libc::AF_INET, _) => {
                Attempt::Address((Ipv4Addr::from(*rest.get(2..)?.first_chunk()?), port()?).into())
            }
            (libc::AF_INET6, _) => {
                let address = Ipv6Addr::from(*rest.get(6..)?.first_chunk::<16>()?);
                Attempt::Address((address.to_canonical(), port()?).into())
            }
            _ => return None,
        })
    }
}

/// The name that a DNS query asks for.
fn queried_name(query: &[u8]) -> Option<String> {
    let (mut rest, mut labels) = (query.get(12..)?, Vec::new());
    while let (&length @ 1.., after) = rest.split_first()? {
        let (label, later) = after.split_at_checked(length.into())?;
        labels.push(str::from_utf8(label).ok()?);
        rest = later;
    }
    let name = labels.join(".").to_lowercase();
    (!name.is_empty()
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte)))
    .then_some(name)
}
