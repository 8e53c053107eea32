//! The user's side of a run: their environment and folders.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

/// A snapshot of the calling process, so that planning reads no global state.
#[derive(Clone, Default)]
pub(crate) struct Caller {
    pub env: BTreeMap<OsString, OsString>,
}

impl Caller {
    pub fn current() -> Self {
        Self { env: std::env::vars_os().collect() }
    }

    /// The value of a variable, unless it is unset or empty.
    pub fn var(&self, name: impl AsRef<OsStr>) -> Option<&OsStr> {
        self.env.get(name.as_ref()).map(OsString::as_os_str).filter(|value| !value.is_empty())
    }

    /// The value of a variable that holds an absolute path.
    pub fn path_var(&self, name: &str) -> Option<&Path> {
        self.var(name).map(Path::new).filter(|path| path.is_absolute())
    }

    pub fn home(&self) -> Option<&Path> {
        self.path_var("HOME")
    }

    /// Replaces a leading `~` with HOME.
    pub fn expand_home(&self, path: &Path) -> PathBuf {
        match (path.strip_prefix("~"), self.home()) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => path.to_owned(),
        }
    }

    /// Where the store is kept. The folder need not exist.
    pub fn data_dir(&self) -> Option<PathBuf> {
        self.data_dirs().next()
    }

    /// Every place where a store may lie, the one in use first. No run sees any of them.
    pub fn data_dirs(&self) -> impl Iterator<Item = PathBuf> {
        [
            self.var("FUMEHOOD_DATA_DIR").and_then(|dir| std::path::absolute(dir).ok()),
            self.path_var("XDG_DATA_HOME").map(|dir| dir.join("fumehood")),
            self.home().map(|home| home.join(".local/share/fumehood")),
        ]
        .into_iter()
        .flatten()
    }
}
