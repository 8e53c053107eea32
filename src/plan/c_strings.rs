//! Text as the kernel takes it.

use std::ffi::CString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::{Error, Result};

pub(super) fn c_string(bytes: impl Into<Vec<u8>>) -> Result<CString> {
    CString::new(bytes).map_err(|_| {
        Error::invalid("a path, an argument or a variable holds a NUL byte")
            .with_help("no program can be given one; pass such data on stdin")
    })
}

pub(super) fn c_path(path: &Path) -> Result<CString> {
    c_string(path.as_os_str().as_bytes())
}
