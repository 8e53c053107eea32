//! How each language's snippet is wrapped, compiled and started.
//!
//! Whatever is added before the user's code shares a line with it, so errors keep their line numbers.

pub(super) mod c;
pub(super) mod csharp;
pub(super) mod go;
pub(super) mod java;
pub(super) mod javascript;
pub(super) mod rust;
pub(super) mod scripts;
