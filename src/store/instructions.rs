//! A project's instruction files, which are kept as project memory without being asked for.
//!
//! Failing to keep one is never an error: the file itself is still there, and whatever is wrong
//! with the store is reported by the work that the caller did ask for.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rusqlite::OptionalExtension;

use super::files::FileState;
use super::walk::HiddenInodes;
use super::{Label, Store};
use crate::redact::Redactor;

/// Relative to the project.
const INSTRUCTION_FILES: [&str; 5] =
    ["AGENTS.md", "CLAUDE.md", "GEMINI.md", ".claude/CLAUDE.md", ".github/copilot-instructions.md"];
/// A larger one would hold up the run that happens to notice it.
const LARGEST: u64 = 1 << 20;

pub(super) fn is_instruction_file(project: &Path, path: &Path) -> bool {
    INSTRUCTION_FILES.iter().any(|name| project.join(name) == path)
}

impl Store {
    /// Stores those that are new or have changed. This comes with a write, which knows the
    /// credentials to redact; a command that only reads never copies a file into the store.
    pub(super) fn remember_instructions(&mut self, redactor: &Redactor) {
        for name in INSTRUCTION_FILES {
            if let Some(path) = self.outdated(name)
                && let Ok(document) =
                    self.read_document(&path, &Label::default(), &HiddenInodes::default(), redactor)
            {
                let _ = self.store_one(&document);
            }
        }
    }

    /// The file's path, if it may be read and the store lacks its present content.
    fn outdated(&mut self, name: &str) -> Option<PathBuf> {
        let path = self.files.project.join(name);
        path.symlink_metadata().ok().filter(|file| file.is_file() && file.len() <= LARGEST)?;
        self.files.resolve(Path::new(name)).ok().filter(|real| *real == path)?;
        let stamp = self.read(|db, _| {
            let sql = "SELECT stamp FROM entries WHERE session IS NULL AND source = ? AND path = ?";
            let values = (name, path.as_os_str().as_bytes());
            Ok(db.query_row(sql, values, |row| row.get::<_, String>(0)).optional()?)
        });
        let state = stamp.ok()?.map(|stamp| FileState::of(&path, &stamp));
        (state != Some(FileState::Unchanged)).then_some(path)
    }
}
