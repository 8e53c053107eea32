//! Thin, safe wrappers over the kernel.

#[cfg(feature = "compare")]
pub(crate) mod attempt;
