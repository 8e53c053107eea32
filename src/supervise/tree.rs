//! Walks folders that a run has written. It goes by descriptors, and follows no link.

use std::ffi::{CStr, CString};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use rustix::fs::{AtFlags, Dir, FlockOperation, Mode, OFlags, ResolveFlags};
use rustix::io::{Errno, Result};

/// Each level holds a descriptor, so deeper trees are handled in parts.
pub(super) const DEEPEST: usize = 128;

pub(super) fn open_folder(parent: impl AsFd, name: impl rustix::path::Arg) -> Result<OwnedFd> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    rustix::fs::openat(parent, name, flags, Mode::empty())
}

/// Opens a folder of a run that has ended, whatever mode the run left it in.
pub(super) fn force_open(parent: BorrowedFd, name: &CStr) -> Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let folder =
        rustix::fs::openat2(parent, name, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?;
    let mode = Mode::from_raw_mode(rustix::fs::fstat(&folder)?.st_mode);
    if !mode.contains(Mode::RWXU) {
        rustix::fs::chmod(format!("/proc/self/fd/{}", folder.as_raw_fd()), mode | Mode::RWXU)?;
    }
    open_folder(&folder, c".")
}

pub(super) fn names(folder: impl AsFd) -> Result<Vec<CString>> {
    let names =
        Dir::read_from(folder)?.map(|entry| entry.map(|entry| entry.file_name().to_owned()));
    names
        .filter(|name| !matches!(name, Ok(name) if matches!(name.to_bytes(), b"." | b"..")))
        .collect()
}

/// Claims a folder for as long as the descriptor is open. Whoever can claim one knows that its
/// owner has died, even in another PID namespace.
pub(super) fn claim(folder: &OwnedFd) -> bool {
    rustix::fs::flock(folder, FlockOperation::NonBlockingLockExclusive).is_ok()
}

/// Removes a file, or a tree of any depth and with any modes in it.
pub(super) fn remove(parent: BorrowedFd, name: &CStr) -> Result<()> {
    if remove_leaf(parent, name)? {
        return Ok(());
    }
    let top = force_open(parent, name)?;
    let mut lifted = 0;
    loop {
        let lifted_before = lifted;
        empty(top.as_fd(), top.as_fd(), 0, &mut lifted)?;
        if lifted == lifted_before {
            return rustix::fs::unlinkat(parent, name, AtFlags::REMOVEDIR);
        }
    }
}

/// False if it is a folder with something in it.
fn remove_leaf(parent: BorrowedFd, name: &CStr) -> Result<bool> {
    let removed = match rustix::fs::unlinkat(parent, name, AtFlags::empty()) {
        Err(Errno::ISDIR) => rustix::fs::unlinkat(parent, name, AtFlags::REMOVEDIR),
        other => other,
    };
    match removed {
        Ok(()) | Err(Errno::NOENT) => Ok(true),
        Err(Errno::NOTEMPTY) => Ok(false),
        Err(errno) => Err(errno),
    }
}

/// Empties `folder`. What lies too deep is lifted into `top`, for the next round.
fn empty(top: BorrowedFd, folder: BorrowedFd, depth: usize, lifted: &mut u64) -> Result<()> {
    for name in names(folder)? {
        if remove_leaf(folder, &name)? {
            continue;
        }
        let inner = force_open(folder, &name)?;
        if depth < DEEPEST {
            empty(top, inner.as_fd(), depth + 1, lifted)?;
            rustix::fs::unlinkat(folder, &name, AtFlags::REMOVEDIR)?;
        } else {
            *lifted += 1;
            rustix::fs::renameat(folder, &name, top, crate::outcome::new_id())?;
        }
    }
    Ok(())
}

/// The bytes that a tree takes on disk. Every entry counts as a block at least, as it takes an
/// inode. A tree too deep to measure counts as endless.
pub(super) fn disk_usage(folder: BorrowedFd, depth: usize) -> u64 {
    if depth > DEEPEST {
        return u64::MAX;
    }
    let usage = |name: CString| {
        let stat = rustix::fs::statat(folder, &name, AtFlags::SYMLINK_NOFOLLOW).ok()?;
        let is_dir = stat.st_mode & libc::S_IFMT == libc::S_IFDIR;
        let inner = is_dir.then(|| open_folder(folder, &name).ok()).flatten();
        let beneath = inner.map_or(0, |inner| disk_usage(inner.as_fd(), depth + 1));
        let shares = if is_dir { 1 } else { (stat.st_nlink as u64).max(1) };
        Some(beneath.saturating_add((stat.st_blocks as u64 * 512).max(4096) / shares))
    };
    names(folder).into_iter().flatten().filter_map(usage).fold(0, u64::saturating_add)
}
