//! Real paths: absolute, with no link, `.`, `..` or doubled slash in them.
//!
//! Their bytes can be compared and cut, which is much faster than going by `Path::components`.

mod resolver;

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{CWD, FileType, Mode, OFlags, ResolveFlags};

pub(crate) use resolver::{Resolver, Step};

/// Whether the real `path` is `folder` or lies beneath it.
pub(crate) fn within(path: &Path, folder: impl AsRef<Path>) -> bool {
    let folder = folder.as_ref().as_os_str().as_bytes();
    let rest = path.as_os_str().as_bytes().strip_prefix(folder);
    rest.is_some_and(|rest| matches!(rest.first(), None | Some(b'/')) || folder == b"/")
}

/// The folders above a real path, innermost first, without the root.
pub(crate) fn folders_above(path: &Path) -> impl Iterator<Item = &Path> {
    let bytes = path.as_os_str().as_bytes();
    (1..bytes.len()).rev().filter(|&at| bytes[at] == b'/').map(|at| from_bytes(&bytes[..at]))
}

pub(crate) fn from_bytes(bytes: &[u8]) -> &Path {
    OsStr::from_bytes(bytes).as_ref()
}

/// Resolves `.` and `..` in the text of a path, and follows no link.
pub(crate) fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => _ = plain.pop(),
            other => plain.push(other),
        }
    }
    plain
}

/// The real path of an absolute one that need not exist, and what is there if anything.
pub(crate) fn real_path(path: &Path) -> (PathBuf, Option<FileType>) {
    let mut resolver = Resolver::default();
    for existing in path.ancestors() {
        match (resolver.resolve(existing), path.strip_prefix(existing)) {
            (Ok((real, kind)), _) if existing == path => return (real, Some(kind)),
            (Ok((real, _)), Ok(rest)) => return (real.join(rest), None),
            _ => {}
        }
    }
    (path.to_owned(), None)
}

/// The real path behind `named`, if a link in `folder` leads it out of there. A run that could write
/// to the folder may have made that link.
pub(crate) fn leads_out_of(folder: &Path, named: &Path) -> Option<PathBuf> {
    let mut resolver = Resolver::default();
    let (real, _) = resolver.resolve(named).ok()?;
    (!within(&real, folder) && resolver.links.keys().any(|link| within(link, folder)))
        .then_some(real)
}

/// Opens a real path for reading. It fails if any part has become a link, and a FIFO does not make
/// it wait.
pub(crate) fn open_real(path: &Path) -> rustix::io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    rustix::fs::openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS).map(File::from)
}
