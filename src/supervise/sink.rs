//! Writes to the caller's stdout or stderr without blocking.

use std::cell::OnceCell;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};

use rustix::fs::{FileType, Mode, OFlags};
use rustix::net::SendFlags;

/// One of the caller's own descriptors. Others share it, so it has to stay in blocking mode.
pub(super) struct Sink {
    pub fd: BorrowedFd<'static>,
    pub kind: FileType,
    /// The same pipe or terminal, opened anew so that it does not block.
    reopened: OnceCell<Option<OwnedFd>>,
}

impl Sink {
    pub fn new(fd: BorrowedFd<'static>) -> Self {
        let kind = rustix::fs::fstat(fd)
            .map_or(FileType::Unknown, |stat| FileType::from_raw_mode(stat.st_mode));
        Self { fd, kind, reopened: OnceCell::new() }
    }

    /// Call it once poll has found room.
    pub fn write(&self, bytes: &[u8]) -> rustix::io::Result<usize> {
        match (self.kind, self.reopened.get_or_init(|| self.reopen())) {
            (_, Some(reopened)) => rustix::io::write(reopened, bytes),
            (FileType::Socket, _) => {
                rustix::net::send(self.fd, bytes, SendFlags::DONTWAIT | SendFlags::NOSIGNAL)
            }
            (FileType::RegularFile, _) => rustix::io::write(self.fd, bytes),
            // It is another user's. Where poll finds room in a pipe, this much fits.
            _ => rustix::io::write(self.fd, &bytes[..bytes.len().min(rustix::pipe::PIPE_BUF)]),
        }
    }

    fn reopen(&self) -> Option<OwnedFd> {
        // Opening a terminal's master again would make a new terminal.
        let is_terminal = || {
            rustix::termios::isatty(self.fd) && rustix::pty::ptsname(self.fd, Vec::new()).is_err()
        };
        let flags = OFlags::WRONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        let open = || {
            rustix::fs::open(format!("/proc/self/fd/{}", self.fd.as_raw_fd()), flags, Mode::empty())
                .ok()
        };
        (self.kind == FileType::Fifo || is_terminal()).then(open)?
    }
}
