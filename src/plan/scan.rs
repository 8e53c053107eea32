//! Walks a granted folder for what must be hidden or protected.
//!
//! It runs before every launch and keeps nothing, so a new secret never goes unhidden.

use std::collections::HashSet;
use std::ffi::{CStr, CString};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, RawDir};
use rustix::io::Errno;

use crate::paths::from_bytes;
use crate::policy::hidden::{Entry, HiddenPatterns, Inherited};

/// A folder past either of these is hidden whole, since no mount could cover a file in it.
const DEEPEST: usize = 256;
const LONGEST_PATH: usize = 3500;

/// Why a path is hidden.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Reason {
    DefaultPattern,
    UserPattern,
    /// It is another name of a hidden file.
    Alias,
    /// It could not be scanned.
    Unscannable,
    /// It holds a toolchain's credentials.
    Toolchain,
    /// A brokered value came from it.
    Brokered,
    Store,
    OtherRuns,
}

#[derive(Debug, Clone)]
pub(crate) struct Hidden {
    pub path: PathBuf,
    /// `None` for a path that does not exist yet.
    pub kind: Option<FileType>,
    pub reason: Reason,
}

#[derive(Default)]
pub(super) struct Findings {
    pub hidden: Vec<Hidden>,
    /// Entries called `.git`.
    pub repositories: Vec<PathBuf>,
    pub sockets: Vec<PathBuf>,
    pub fifos: Vec<PathBuf>,
    /// Whether `unhide` lifted a default pattern from any file.
    pub unhid_any: bool,
}

pub(super) struct Scan<'a> {
    pub patterns: &'a HiddenPatterns,
    pub anchors: &'a [PathBuf],
    /// Toolchain and system trees, which the default patterns spare.
    pub spared: &'a [&'a Path],
    /// The inode numbers of hidden files that have further names.
    pub aliased: &'a HashSet<u64>,
    /// Whether to enter spared folders too, for repositories and sockets.
    pub thorough: bool,
    pub found: &'a mut Findings,
}

impl Scan<'_> {
    pub fn tree(&mut self, root: &Path, above: Inherited) {
        // On the stack, each of its pages would be touched.
        let mut buffer = Box::new_uninit_slice(32 << 10);
        let mut path = root.as_os_str().as_bytes().to_vec();
        if let Ok(name) = CString::new(path.clone()) {
            self.folder(CWD, &name, &mut path, above, 0, &mut buffer);
        }
    }

    fn folder(
        &mut self,
        parent: BorrowedFd,
        name: &CStr,
        path: &mut Vec<u8>,
        above: Inherited,
        depth: usize,
        buffer: &mut [MaybeUninit<u8>],
    ) {
        let length = path.len();
        let listed = match depth > DEEPEST || length > LONGEST_PATH {
            true => Err(Errno::NAMETOOLONG),
            false => self.list(parent, name, path, above, buffer),
        };
        path.truncate(length);
        match listed {
            Ok((dir, subfolders)) => {
                for (name, inherited) in subfolders {
                    path.extend([b"/", name.to_bytes()].into_iter().flatten());
                    self.folder(dir.as_fd(), &name, path, inherited, depth + 1, buffer);
                    path.truncate(length);
                }
            }
            Err(Errno::NOENT) => {}
            Err(Errno::ACCESS) if is_closed_for_good(parent, name) => {}
            Err(_) => self.hide(path, FileType::Directory, Reason::Unscannable),
        }
    }

    /// Judges a folder's entries, and returns the folders among them to enter.
    fn list(
        &mut self,
        parent: BorrowedFd,
        name: &CStr,
        path: &mut Vec<u8>,
        above: Inherited,
        buffer: &mut [MaybeUninit<u8>],
    ) -> Result<(OwnedFd, Vec<(CString, Inherited)>), Errno> {
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let dir = rustix::fs::openat(parent, name, flags, Mode::empty())?;
        path.push(b'/');
        let (length, mut subfolders) = (path.len(), Vec::new());
        let mut entries = RawDir::new(&dir, buffer);
        while let Some(entry) = entries.next().transpose()? {
            let name = entry.file_name();
            if matches!(name.to_bytes(), b"." | b"..") {
                continue;
            }
            let kind = match entry.file_type() {
                FileType::Unknown => {
                    match rustix::fs::statat(&dir, name, AtFlags::SYMLINK_NOFOLLOW) {
                        Err(Errno::NOENT) => continue,
                        stat => FileType::from_raw_mode(stat?.st_mode),
                    }
                }
                kind => kind,
            };
            path.truncate(length);
            path.extend_from_slice(name.to_bytes());
            if let Some(inherited) = self.entry(path, kind, entry.ino(), above) {
                subfolders.push((name.to_owned(), inherited));
            }
        }
        Ok((dir, subfolders))
    }

    /// Returns what to judge its entries with, if it is a folder to enter.
    fn entry(
        &mut self,
        path: &[u8],
        kind: FileType,
        inode: u64,
        above: Inherited,
    ) -> Option<Inherited> {
        let is_dir = kind == FileType::Directory;
        let mut verdict = self.patterns.judge(&Entry::new(path, is_dir, self.anchors), above);
        self.found.unhid_any |= verdict.unhidden;
        if verdict.hidden {
            let reason = if verdict.by_user { Reason::UserPattern } else { Reason::DefaultPattern };
            self.hide(path, kind, reason);
            return None;
        }
        match kind {
            FileType::Socket => self.found.sockets.push(from_bytes(path).into()),
            FileType::Fifo => self.found.fifos.push(from_bytes(path).into()),
            _ if path.ends_with(b"/.git") => self.found.repositories.push(from_bytes(path).into()),
            FileType::RegularFile
                if !self.aliased.is_empty()
                    && self.aliased.contains(&inode)
                    && !verdict.by_user =>
            {
                self.hide(path, kind, Reason::Alias);
            }
            _ => {}
        }
        if !is_dir {
            return None;
        }
        verdict.inherited.spared |=
            self.spared.iter().any(|tree| tree.as_os_str().as_bytes() == path);
        let has_business =
            self.thorough || self.patterns.has_user_patterns() || !self.aliased.is_empty();
        (has_business || !verdict.inherited.spared).then_some(verdict.inherited)
    }

    fn hide(&mut self, path: &[u8], kind: FileType, reason: Reason) {
        self.found.hidden.push(Hidden { path: from_bytes(path).into(), kind: Some(kind), reason });
    }
}

/// Whether a folder that we cannot list is one that the run can neither enter nor open up.
fn is_closed_for_good(parent: BorrowedFd, name: &CStr) -> bool {
    let stat = rustix::fs::statat(parent, name, AtFlags::SYMLINK_NOFOLLOW);
    stat.is_ok_and(|stat| stat.st_uid != rustix::process::geteuid().as_raw())
        && rustix::fs::accessat(parent, name, rustix::fs::Access::EXEC_OK, AtFlags::EACCESS)
            .is_err()
}
