//! Thin, safe wrappers over the kernel, for the calls that `rustix` leaves unsafe or lacks.
//!
//! Nothing in `confine` and `process` allocates or locks, unless it says so: `launch` calls them
//! between clone and exec.

#[cfg(feature = "compare")]
pub(crate) mod attempt;
pub(crate) mod confine;
#[cfg(feature = "mcp")]
pub(crate) mod heap;
pub(crate) mod host;
pub(crate) mod process;
pub(crate) mod signals;
pub(crate) mod trace;

use rustix::io::{Errno, Result};

/// Turns the -1 of a libc call into its errno.
fn checked(returned: impl Into<i64>) -> Result<i64> {
    match returned.into() {
        -1 => Err(Errno::from_io_error(&std::io::Error::last_os_error()).unwrap_or(Errno::IO)),
        value => Ok(value),
    }
}
