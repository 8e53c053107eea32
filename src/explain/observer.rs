//! A thread that traces every process of a run, and collects the calls that failed.

use std::collections::HashMap;
use std::sync::mpsc;
use std::thread::JoinHandle;

use rustix::io::retry_on_intr;
use rustix::process::{Pid, WaitOptions};

use super::attempt::{Attempt, Call, Decoder};
use crate::plan::Circumstances;
use crate::sys::trace::{self, CallStop, Resume};
use crate::{Error, Result};

/// Different attempts past this number are not kept.
const MOST_ATTEMPTS: usize = 50_000;
const CALL_STOP: i32 = libc::SIGTRAP | 0x80;

#[derive(Default)]
pub(crate) struct Observed {
    /// Each with the order in which it first came, and how often it did.
    pub(super) attempts: HashMap<Attempt, (usize, u64)>,
    pub(super) overflowed: bool,
}

pub(crate) struct Observer(JoinHandle<Observed>);

impl Observer {
    /// Attaches to a keeper that has not started the payload yet.
    pub fn attach(keeper: Pid, given: Circumstances) -> Result<Self> {
        let (attached, result) = mpsc::channel();
        let thread = std::thread::Builder::new().spawn(move || {
            let seized = trace::seize(keeper);
            let _ = attached.send(seized);
            seized.map(|()| observe(keeper, given)).unwrap_or_default()
        });
        let thread = thread.map_err(|cause| Error::io("start a thread", cause))?;
        match result.recv() {
            Ok(Err(errno)) => Err(Error::unsupported(format!("cannot trace the run for --explain: {errno}"))
                .with_help("it needs ptrace: kernel.yama.ptrace_scope below 3, and no other tracer such as strace -f")),
            _ => Ok(Self(thread)),
        }
    }

    /// Waits for the keeper to exit.
    pub fn finish(self) -> Observed {
        self.0.join().unwrap_or_default()
    }
}

fn observe(keeper: Pid, given: Circumstances) -> Observed {
    let (mut observed, mut decoder) = (Observed::default(), Decoder::new(given));
    let mut entered = HashMap::new();
    // The children of the host program's other threads are not ours to reap.
    let own_tracees = WaitOptions::from_bits_retain((libc::__WALL | libc::__WNOTHREAD) as u32);
    while let Ok(Some((pid, status))) = retry_on_intr(|| rustix::process::wait(own_tracees)) {
        let Some(signal) = status.stopping_signal() else {
            entered.remove(&pid);
            if pid == keeper {
                break;
            }
            continue;
        };
        match (signal == CALL_STOP).then(|| trace::call_stop(pid)).flatten() {
            Some(CallStop::Entry { number, arguments }) => {
                _ = entered.insert(pid, (number, arguments))
            }
            Some(CallStop::Exit { returned }) => {
                let call = entered.remove(&pid).map(|(number, arguments)| Call {
                    pid,
                    number,
                    arguments,
                    returned,
                });
                call.into_iter()
                    .flat_map(|call| decoder.attempts(&call))
                    .for_each(|attempt| observed.add(attempt));
            }
            None => {}
        }
        let event = status.as_raw() >> 16;
        let how = match pid == keeper {
            _ if event == libc::PTRACE_EVENT_STOP && signal != libc::SIGTRAP => Resume::Listen,
            true => Resume::Freely,
            false => Resume::ToNextCall,
        };
        // It fails only if the tracee was killed meanwhile.
        let _ = trace::resume(pid, how, if event == 0 && signal != CALL_STOP { signal } else { 0 });
    }
    observed
}

impl Observed {
    fn add(&mut self, attempt: Attempt) {
        let order = self.attempts.len();
        if order >= MOST_ATTEMPTS && !self.attempts.contains_key(&attempt) {
            self.overflowed = true;
        } else {
            self.attempts.entry(attempt).or_insert((order, 0)).1 += 1;
        }
    }
}
