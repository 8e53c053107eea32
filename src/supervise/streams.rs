//! Decides how the payload's three streams are connected, and connects them.

use std::os::fd::{BorrowedFd, OwnedFd};

use rustix::io::Result;
use rustix::pipe::PipeFlags;
use rustix::stdio::{stderr, stdin, stdout};
use rustix::termios::isatty;

use super::capture::Capture;
use super::inflow::Inflow;
use super::outflow::Outflow;
use super::sink::Sink;
use super::terminal::{Terminal, is_in_background};
use super::{Input, Io, Stream};
use crate::redact::Redactor;

/// The supervisor's ends of the pipes, before the run has started.
pub(super) struct Ends {
    input: OwnedFd,
    unread_input: Option<OwnedFd>,
    stdout: OwnedFd,
    /// `None` where both streams go to one place, and share a pipe to keep their order.
    stderr: Option<OwnedFd>,
    /// Which of the payload's streams are on a terminal.
    pub on_terminal: [bool; 3],
}

pub(super) struct Streams {
    pub inflow: Inflow,
    pub outflows: Vec<Outflow>,
    pub terminal: Option<Terminal>,
}

fn is_same_file(one: BorrowedFd, other: BorrowedFd) -> bool {
    let identity = |fd| rustix::fs::fstat(fd).map(|stat| (stat.st_dev, stat.st_ino)).ok();
    identity(one).is_some_and(|one| Some(one) == identity(other))
}

/// Returns the payload's ends too.
pub(super) fn open(io: &Io) -> Result<(Ends, [OwnedFd; 3])> {
    let inherits_input = matches!(io.input, Input::Inherit);
    let is_merged = io.forwards && is_same_file(stdout(), stderr());
    let out = io.forwards && isatty(stdout());
    let err = io.forwards && if out { is_merged } else { isatty(stderr()) };
    let keys = inherits_input && out && isatty(stdin()) && !is_in_background();

    let pipe = || rustix::pipe::pipe_with(PipeFlags::CLOEXEC);
    let ((their_input, input), (stdout, their_stdout)) = (pipe()?, pipe()?);
    let (stderr, their_stderr) = match is_merged && io.keep.is_none() {
        true => (None, rustix::io::fcntl_dupfd_cloexec(&their_stdout, 0)?),
        false => pipe().map(|(ours, theirs)| (Some(ours), theirs))?,
    };
    [&input, &stdout]
        .into_iter()
        .chain(&stderr)
        .try_for_each(|end| rustix::io::ioctl_fionbio(end, true))?;
    let unread_input =
        inherits_input.then(|| rustix::io::fcntl_dupfd_cloexec(&their_input, 0)).transpose()?;
    let ends = Ends { input, unread_input, stdout, stderr, on_terminal: [keys, out, err] };
    Ok((ends, [their_input, their_stdout, their_stderr]))
}

impl Ends {
    /// `master` is the run's pseudo-terminal, if it has one.
    pub fn connect(
        self,
        io: &mut Io,
        master: Option<OwnedFd>,
        redactor: &Redactor,
    ) -> Result<Streams> {
        let [keys, out, err] = self.on_terminal;
        let callers = if out { stdout() } else { stderr() };
        let terminal = master.map(|master| Terminal::join(master, callers, keys)).transpose()?;
        let unless_terminal = |on_terminal, pipe| match terminal.as_ref().filter(|_| on_terminal) {
            Some(terminal) => terminal.master(),
            None => Ok(pipe),
        };
        let inflow = match &mut io.input {
            Input::Bytes(bytes) => Inflow::from_bytes(self.input, std::mem::take(bytes)),
            Input::Inherit => {
                Inflow::from_stdin(unless_terminal(keys, self.input)?, self.unread_input, keys)
            }
        };
        let outflow = |stream, source, fd| {
            let kept = io.keep.map(|keep| (redactor.stream(), Capture::new(keep)));
            Outflow::new(stream, source, io.forwards.then(|| Sink::new(fd)), kept)
        };
        let mut outflows =
            vec![outflow(Stream::Stdout, unless_terminal(out, self.stdout)?, stdout())];
        if let Some(pipe) = self.stderr.filter(|_| !(out && err)) {
            outflows.push(outflow(Stream::Stderr, unless_terminal(err, pipe)?, stderr()));
        }
        Ok(Streams { inflow, outflows, terminal })
    }
}
