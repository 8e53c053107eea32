//! Which files may be indexed, and reading them without trusting their paths.
//!
//! A run may have written any path in the project. So a path is resolved first, judged by its real
//! name, and then opened in a way that fails if any part of that name has become a link.

use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use serde::Serialize;

use super::index::LARGEST_DOCUMENT;
use crate::caller::Caller;
use crate::paths::open_real;
use crate::policy::hidden::{HiddenPatterns, Verdict};
use crate::{Error, ErrorKind, Policy, Result, text};

/// A caller's own check of a real path.
pub(crate) type Permits<'a> = &'a dyn Fn(&Path) -> bool;

/// A NUL among this many first bytes marks a file as binary, as it does for git.
const SNIFFED: usize = 8000;

pub(super) struct Files {
    pub project: PathBuf,
    hidden: HiddenPatterns,
    data_dirs: Vec<PathBuf>,
}

impl Files {
    pub fn new(caller: &Caller, project: &Path, policy: &Policy) -> Result<Self> {
        let hidden = HiddenPatterns::new(policy, caller.home())?;
        Ok(Self { project: project.to_owned(), hidden, data_dirs: caller.data_dirs().collect() })
    }

    /// The real path of `named`, which starts at the project. A hidden one is refused, and so is
    /// one that a link leads to from inside the project to outside it.
    pub fn resolve(&self, named: &Path) -> Result<PathBuf> {
        let failed = |cause| Error::io(format_args!("read {}", named.display()), cause);
        let mut real = self.project.clone();
        for component in named.components() {
            let spelled = real.join(component);
            let next = spelled.canonicalize().map_err(failed)?;
            if matches!(component, Component::Normal(_)) && next != spelled {
                if real.starts_with(&self.project) && !next.starts_with(&self.project) {
                    let message =
                        format!("{} is a link that leads out of the project", spelled.display());
                    return Err(denied(message).with_help("name the file by its real path"));
                }
                self.check(&spelled, next.is_dir())?;
            }
            real = next;
        }
        self.check(&real, real.is_dir())?;
        Ok(real)
    }

    fn check(&self, path: &Path, is_dir: bool) -> Result<()> {
        if self.data_dirs().any(|data| path.starts_with(data)) {
            return Err(denied(format!("{} is in fumehood's own data folder", path.display())));
        }
        if self.judge(path, is_dir).hidden {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            return Err(denied(format!("{} is hidden by the policy", path.display()))
                .with_help(format!("`--unhide {}` lets it be indexed", text::shell_word(&name))));
        }
        Ok(())
    }

    /// The real paths of those that exist.
    pub fn data_dirs(&self) -> impl Iterator<Item = PathBuf> {
        self.data_dirs.iter().filter_map(|data| data.canonicalize().ok())
    }

    /// Outside the project no grant says where the tree starts, so a path is hidden if it would be
    /// under a grant of any folder above it.
    pub fn judge(&self, path: &Path, is_dir: bool) -> Verdict {
        let under = |root: &Path| self.hidden.judge_path(root, path, is_dir);
        if path.starts_with(&self.project) {
            return under(&self.project);
        }
        let mut verdicts = path.ancestors().skip(1).map(under);
        verdicts
            .find(|verdict| verdict.hidden)
            .unwrap_or_else(|| under(path.parent().unwrap_or(path)))
    }

    /// Whether a file that was indexed earlier must not be quoted now. One that a default pattern
    /// covers is in the store only because it was unhidden on purpose.
    pub fn is_withheld(&self, path: &Path, permits: Option<Permits>) -> bool {
        let verdict = self.judge(path, false);
        (verdict.hidden && verdict.by_user) || permits.is_some_and(|permits| !permits(path))
    }

    /// A real path as it is labelled: relative to the project, if it lies in it.
    pub fn label(&self, path: &Path) -> String {
        path.strip_prefix(&self.project).unwrap_or(path).display().to_string()
    }
}

pub(super) fn denied(message: String) -> Error {
    Error::new(ErrorKind::Denied, message)
}

/// A text file, less its byte order mark.
pub(super) struct TextFile {
    pub bytes: Vec<u8>,
    pub stamp: String,
    /// Its device and inode, if it has other names.
    pub shared: Option<(u64, u64)>,
}

impl TextFile {
    /// `name` is what errors call it.
    pub fn read(path: &Path, name: &str) -> Result<Self> {
        let failed = |cause| Error::io(format_args!("read {name}"), cause);
        let irregular = || {
            Error::invalid(format!("{name} is not a regular file"))
                .with_help("pipe it to `fumehood index -`")
        };
        // Opening a device can have effects of its own, so the type is checked before as well.
        if !fs::symlink_metadata(path).map_err(failed)?.is_file() {
            return Err(irregular());
        }
        let file = open_real(path).map_err(|errno| failed(errno.into()))?;
        let metadata = file.metadata().map_err(failed)?;
        if !metadata.is_file() {
            return Err(irregular());
        }
        let bytes = text::read_limited(file, LARGEST_DOCUMENT, name)?;
        let bytes = text::without_bom(&bytes, name)?;
        if bytes.iter().take(SNIFFED).any(|&byte| byte == 0) {
            return Err(Error::invalid(format!("{name} is a binary file")));
        }
        let shared = shared_inode(&metadata);
        Ok(Self { bytes: bytes.to_vec(), stamp: stamp(&metadata), shared })
    }
}

pub(super) fn shared_inode(file: &Metadata) -> Option<(u64, u64)> {
    (file.nlink() > 1).then(|| (file.dev(), file.ino()))
}

fn stamp(file: &Metadata) -> String {
    format!("{} {}.{:09}", file.len(), file.mtime(), file.mtime_nsec())
}

/// What has become of a file since it was indexed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum FileState {
    Unchanged,
    Changed,
    Deleted,
}

impl FileState {
    pub(super) fn of(path: &Path, indexed: &str) -> Self {
        match fs::symlink_metadata(path) {
            Ok(file) if stamp(&file) == indexed => Self::Unchanged,
            Ok(_) => Self::Changed,
            Err(_) => Self::Deleted,
        }
    }
}
