//! What a toolchain, a credential or the proxy needs a run to have.

use std::ffi::OsString;
use std::path::PathBuf;

/// The run's private folders, by the paths that the payload sees.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Layout {
    /// Writable. In `passthrough` this is a scratch folder, and HOME does not point at it.
    pub home: PathBuf,
    /// Writable.
    pub tmp: PathBuf,
    /// Writable. Holds the snippet and whatever is compiled from it.
    pub code: PathBuf,
}

/// Plain data, which the planner turns into grants, mounts and an environment.
#[derive(Clone, Default)]
pub(crate) struct Supplies {
    /// Variables to set. `--env` overrides them.
    pub env: Vec<(OsString, OsString)>,
    /// Host files and folders to grant read-only, each at its own path. Links on the way are
    /// followed, and recreated inside. They are not scanned for hidden files, and a file named here
    /// is readable even where a default pattern covers it. One that does not exist is skipped.
    pub read: Vec<PathBuf>,
    /// As `read`, but scanned for hidden files: folders that may hold more than a toolchain.
    pub scanned: Vec<PathBuf>,
    /// Host paths that stay unreadable, though a folder in `read` holds them.
    pub hidden: Vec<PathBuf>,
    /// Host Unix sockets that the run may connect to.
    pub sockets: Vec<PathBuf>,
    /// Files to make, owner-only, under a [`Layout`] folder, with their parents.
    pub files: Vec<(PathBuf, Vec<u8>)>,
    /// Links to make under a [`Layout`] folder, with their parents: the link, then its target.
    pub links: Vec<(PathBuf, PathBuf)>,
}

impl Supplies {
    pub fn set(&mut self, name: impl Into<OsString>, value: impl Into<OsString>) {
        self.env.push((name.into(), value.into()));
    }

    pub fn extend(&mut self, other: Self) {
        self.env.extend(other.env);
        self.read.extend(other.read);
        self.scanned.extend(other.scanned);
        self.hidden.extend(other.hidden);
        self.sockets.extend(other.sockets);
        self.files.extend(other.files);
        self.links.extend(other.links);
    }
}
