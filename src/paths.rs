//! Compares real paths.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// Whether `path` is `folder` or lies beneath it. Both are real paths, so their bytes can be
/// compared, which is much faster than `Path::starts_with`.
pub(crate) fn within(path: &Path, folder: impl AsRef<Path>) -> bool {
    let folder = folder.as_ref().as_os_str().as_bytes();
    let rest = path.as_os_str().as_bytes().strip_prefix(folder);
    rest.is_some_and(|rest| matches!(rest.first(), None | Some(b'/')) || folder == b"/")
}
