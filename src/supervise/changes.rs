//! Lists what a run did under `--overlay`, from the overlay's upper layer.

use std::ffi::{CStr, CString};
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;

use rustix::fs::{AtFlags, FileType, Mode, OFlags, Stat};
use rustix::io::{Errno, Result};

use super::tree::{DEEPEST, force_open, names, open_folder};
use crate::Changes;
use crate::paths::open_real;
use crate::plan::UPPER;

/// Files are listed by name, and folders only where they are empty, with a slash at the end.
pub(super) fn list(stage: BorrowedFd, project: &Path) -> Result<Changes> {
    let upper = force_open(stage, &CString::new(UPPER).map_err(|_| Errno::INVAL)?)?;
    let mut changes = Changes::default();
    compare(upper.as_fd(), open_real(project)?.as_fd(), "", false, &mut changes)?;
    [&mut changes.added, &mut changes.changed, &mut changes.deleted]
        .into_iter()
        .for_each(|paths| paths.sort());
    Ok(changes)
}

fn stat(folder: BorrowedFd, name: &CStr) -> Result<Stat> {
    rustix::fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)
}

fn kind(stat: &Stat) -> FileType {
    FileType::from_raw_mode(stat.st_mode)
}

/// In an opaque folder, and beneath one, nothing of the lower layer shows through.
fn compare(
    upper: BorrowedFd,
    lower: BorrowedFd,
    prefix: &str,
    in_opaque: bool,
    changes: &mut Changes,
) -> Result<()> {
    let path_of = |name: &CStr| format!("{prefix}{}", name.to_string_lossy());
    let is_opaque =
        in_opaque || rustix::fs::fgetxattr(upper, c"user.overlay.opaque", &mut [0u8; 8]).is_ok();
    if is_opaque {
        for name in names(lower)?.into_iter().filter(|name| stat(upper, name).is_err()) {
            leaves(lower, &name, path_of(&name), false, &mut changes.deleted);
        }
    }
    for name in names(upper)? {
        let (path, new, old) = (path_of(&name), stat(upper, &name)?, stat(lower, &name).ok());
        let is_whiteout = kind(&new) == FileType::CharacterDevice;
        let is_folder = |stat: &Stat| kind(stat) == FileType::Directory;
        match old {
            Some(old)
                if is_folder(&new) && is_folder(&old) && path.matches('/').count() < DEEPEST =>
            {
                let (inner, below) = (force_open(upper, &name)?, open_folder(lower, &name)?);
                compare(inner.as_fd(), below.as_fd(), &format!("{path}/"), is_opaque, changes)?;
                changes.changed.extend((new.st_mode != old.st_mode).then(|| format!("{path}/")));
            }
            Some(old) if !is_whiteout && is_folder(&new) == is_folder(&old) => {
                let is_same = new.st_mode == old.st_mode && new.st_size == old.st_size;
                if !is_same || !same_content(upper, lower, &name, kind(&new)).unwrap_or(false) {
                    changes.changed.push(path);
                }
            }
            _ => {
                if old.is_some() {
                    leaves(lower, &name, path.clone(), false, &mut changes.deleted);
                }
                if !is_whiteout {
                    leaves(upper, &name, path, true, &mut changes.added);
                }
            }
        }
    }
    Ok(())
}

/// Only a folder of the run's may be forced open.
fn leaves(parent: BorrowedFd, name: &CStr, path: String, is_runs: bool, paths: &mut Vec<String>) {
    if !stat(parent, name).is_ok_and(|stat| kind(&stat) == FileType::Directory) {
        return paths.push(path);
    }
    let folder = if is_runs { force_open(parent, name) } else { open_folder(parent, name) };
    let folder = folder.ok().filter(|_| path.matches('/').count() < DEEPEST);
    let inner = folder.as_ref().and_then(|folder| names(folder).ok()).unwrap_or_default();
    let Some(folder) = folder.filter(|_| !inner.is_empty()) else { return paths.push(path + "/") };
    for name in inner {
        leaves(folder.as_fd(), &name, format!("{path}/{}", name.to_string_lossy()), is_runs, paths);
    }
}

/// Opening a file for writing copies it up, even if nothing is written.
fn same_content(
    upper: BorrowedFd,
    lower: BorrowedFd,
    name: &CStr,
    kind: FileType,
) -> std::io::Result<bool> {
    if kind == FileType::Symlink {
        return Ok(
            rustix::fs::readlinkat(upper, name, [])? == rustix::fs::readlinkat(lower, name, [])?
        );
    }
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let open = |folder| {
        rustix::fs::openat(folder, name, flags, Mode::empty())
            .map(|fd| BufReader::new(File::from(fd)))
    };
    let (mut new, mut old) = (open(upper)?, open(lower)?);
    loop {
        let (ours, theirs) = (new.fill_buf()?, old.fill_buf()?);
        let length = ours.len().min(theirs.len());
        if length == 0 || ours[..length] != theirs[..length] {
            return Ok(ours.is_empty() && theirs.is_empty());
        }
        new.consume(length);
        old.consume(length);
    }
}
