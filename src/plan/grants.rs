//! The host paths that a run can reach, and how.

use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{FileType, Mode, OFlags, RawDir};

use crate::paths::{Resolver, folders_above, within};
use crate::policy::Origin;
use crate::supplies::Supplies;
use crate::text::list_section;

pub(super) const SYSTEM: &str = include_str!("../../policies/system.list");

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Access {
    Read,
    Write,
    /// Writable, with the writes thrown away.
    Overlay,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Source {
    Project,
    User(Origin),
    /// The repository that a linked worktree belongs to.
    Repository,
    /// A folder on PATH that is no toolchain's own.
    Path,
    Credential,
    Toolchain,
    System,
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::User(origin) => return origin.fmt(f),
            Self::Project => "project",
            Self::Repository => "the project's repository",
            Self::Path => "PATH",
            Self::Credential => "credential",
            Self::Toolchain => "toolchain",
            Self::System => "system",
        })
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Grant {
    /// With no links in it.
    pub path: PathBuf,
    pub kind: FileType,
    pub access: Access,
    pub source: Source,
}

impl Grant {
    /// Whether the hidden patterns apply in it.
    pub fn is_scanned(&self) -> bool {
        !matches!(self.source, Source::Credential | Source::Toolchain | Source::System)
    }

    pub fn is_dir(&self) -> bool {
        self.kind == FileType::Directory
    }

    pub fn is_device(&self) -> bool {
        matches!(self.kind, FileType::CharacterDevice | FileType::BlockDevice)
    }
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Grants {
    pub list: Vec<Grant>,
    pub(super) resolver: Resolver,
}

impl Grants {
    /// A second grant of the same path widens the first.
    pub(super) fn insert(&mut self, grant: Grant) {
        match self.list.iter_mut().find(|other| other.path.as_os_str() == grant.path.as_os_str()) {
            Some(other) => other.access = other.access.max(grant.access),
            None => self.list.push(grant),
        }
    }

    /// Grants an absolute path, if it exists.
    pub(super) fn offer(&mut self, path: &Path, access: Access, source: Source) {
        if let Ok((path, kind)) = self.resolver.resolve(path) {
            self.insert(Grant { path, kind, access, source });
        }
    }

    pub(super) fn add_supplies(&mut self, supplies: &Supplies, source: &Source) {
        supplies.read.iter().for_each(|path| self.offer(path, Access::Read, source.clone()));
        supplies.scanned.iter().for_each(|path| self.offer(path, Access::Read, Source::Path));
        supplies.sockets.iter().for_each(|path| self.offer(path, Access::Write, source.clone()));
    }

    /// Grants the system's trees, and the entries of /etc in these sections of the list.
    pub(super) fn add_system(&mut self, etc_sections: &[&str]) {
        for tree in list_section(SYSTEM, "trees") {
            self.offer(Path::new(tree), Access::Read, Source::System);
        }
        let wanted: Vec<_> =
            etc_sections.iter().flat_map(|name| list_section(SYSTEM, name)).collect();
        for path in self.find_in_etc(&wanted) {
            self.offer(&path, Access::Read, Source::System);
        }
    }

    /// One listing of /etc takes less time than asking for each name.
    fn find_in_etc(&mut self, wanted: &[&str]) -> Vec<PathBuf> {
        let (etc, mut found) = (Path::new("/etc"), Vec::new());
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let Ok(dir) = rustix::fs::open(etc, flags, Mode::empty()) else { return found };
        let wanted: Vec<_> =
            wanted.iter().map(|path| path.split_once('/').unwrap_or((path, ""))).collect();
        let mut buffer = Box::new_uninit_slice(16 << 10);
        let mut entries = RawDir::new(dir, &mut buffer);
        while let Some(Ok(entry)) = entries.next() {
            let name = entry.file_name().to_bytes();
            let matches = |first: &str| match first.as_bytes() {
                [start, ..] if name.first() != Some(start) => false,
                [prefix @ .., b'*'] => name.starts_with(prefix),
                exact => name == exact,
            };
            for (_, rest) in wanted.iter().filter(|(first, _)| matches(first)) {
                let path = etc.join(std::ffi::OsStr::from_bytes(name));
                found.push(if rest.is_empty() { path.clone() } else { path.join(rest) });
                self.resolver.learn(path, entry.file_type());
            }
        }
        found
    }

    /// The grant that decides what can be done at a real path: the innermost one that lets it be
    /// written, else the outermost.
    pub fn governing(&self, path: &Path) -> Option<&Grant> {
        let around = || self.list.iter().filter(|grant| within(path, &grant.path));
        let depth = |grant: &&Grant| grant.path.as_os_str().len();
        let writable = around().filter(|grant| grant.access != Access::Read).max_by_key(depth);
        writable.or_else(|| around().min_by_key(depth))
    }

    /// The grant that governs the folder of a real path. The root is never one.
    pub(super) fn around(&self, path: &Path) -> Option<&Grant> {
        self.governing(folders_above(path).next()?)
    }

    /// The grants that add something to the grant around them, outermost first.
    pub(super) fn effective(&self) -> Vec<&Grant> {
        let adds = |grant: &&Grant| {
            let around = self.around(&grant.path);
            let special = !matches!(grant.kind, FileType::Directory | FileType::RegularFile);
            special
                || around.is_none_or(|outer| {
                    grant.access != Access::Read && grant.access != outer.access
                })
        };
        let mut effective: Vec<_> = self.list.iter().filter(adds).collect();
        effective.sort_by_key(|grant| grant.path.as_os_str());
        effective
    }

    /// The paths that the user granted, the project aside, with this access.
    pub fn named(&self, access: Access) -> Vec<PathBuf> {
        let named = |grant: &&Grant| grant.access == access && grant.source != Source::Project;
        self.list.iter().filter(named).map(|grant| grant.path.clone()).collect()
    }
}
