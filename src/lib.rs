//! Runs untrusted code on Linux under Landlock, seccomp and namespaces.
//!
//! A [`Policy`] says what a run may do, a [`Sandbox`] checks it, and each [`Payload`] that the
//! sandbox runs gives an [`Outcome`].

// Parts of the core serve only an optional feature. A full build shows what is really unused.
#![cfg_attr(
    not(all(feature = "compare", feature = "mcp", feature = "proxy")),
    allow(dead_code, unused_imports)
)]

#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
compile_error!("fumehood runs on Linux, on x86_64 and aarch64");

#[forbid(unsafe_code)]
mod batch;
#[forbid(unsafe_code)]
mod caller;
#[forbid(unsafe_code)]
mod doctor;
#[forbid(unsafe_code)]
mod explain;

#[doc(hidden)]
#[forbid(unsafe_code)]
pub mod cli;
#[cfg(feature = "compare")]
#[forbid(unsafe_code)]
mod compare;
#[forbid(unsafe_code)]
mod credential;
#[cfg(feature = "proxy")]
#[forbid(unsafe_code)]
mod egress;
#[forbid(unsafe_code)]
mod error;
#[cfg(fuzzing)]
#[forbid(unsafe_code)]
pub mod fuzz;
#[forbid(unsafe_code)]
mod language;
#[allow(unsafe_code)]
mod launch;
#[cfg(feature = "mcp")]
#[forbid(unsafe_code)]
mod mcp;
#[forbid(unsafe_code)]
mod outcome;
#[forbid(unsafe_code)]
mod paths;
#[forbid(unsafe_code)]
mod payload;
#[cfg(feature = "rules")]
#[forbid(unsafe_code)]
mod permissions;
#[forbid(unsafe_code)]
mod plan;
#[forbid(unsafe_code)]
mod policy;
#[forbid(unsafe_code)]
mod sandbox;
#[forbid(unsafe_code)]
mod supervise;

#[forbid(unsafe_code)]
mod redact;
#[cfg(feature = "store")]
#[forbid(unsafe_code)]
mod store;
#[forbid(unsafe_code)]
mod supplies;
#[allow(unsafe_code)]
mod sys;
#[forbid(unsafe_code)]
mod text;

pub use error::{Error, ErrorKind, Result};
pub use language::Language;
pub use outcome::Guarantees;
pub use outcome::{
    AppliedLimit, Changes, Denial, DenialKind, Limit, Mechanism, Outcome, Output, Status, Usage,
};
pub use payload::Payload;
pub use policy::{Guarantee, Mode, Network, Policy};
pub use sandbox::{Run, Sandbox};
pub use supervise::{Cancel, Stream};

#[cfg(doctest)]
#[doc = include_str!("../docs/library.md")]
struct ManualExamples;
