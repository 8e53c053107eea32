//! `--explain`: observes a run, and says what the policy refused and what would allow it.
//!
//! The observer sees each call after the kernel has answered it, and changes nothing.

mod advice;
mod attempt;
mod observer;

pub(crate) use advice::advise;
pub(crate) use observer::Observer;
