//! Lists the files of a folder that are to be indexed. It follows no link.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use rustix::fs::{AtFlags, Dir, FileType};
use serde::Serialize;

use super::files::{self, Files, Permits, TextFile};
use crate::{Error, Result};

const DEEPEST: usize = 64;
const MOST_FILES: usize = 100_000;

/// Which files of a folder to index.
#[derive(Clone, Default)]
pub(crate) struct Selection<'a> {
    /// gitignore-style patterns. If there are any, a file must match one.
    pub include: Vec<String>,
    /// gitignore-style patterns.
    pub exclude: Vec<String>,
    /// 1 is the folder's own files.
    pub max_depth: Option<usize>,
    pub max_files: Option<usize>,
    /// Also take what `.gitignore` files name, and dependency folders such as `node_modules`.
    pub no_ignore: bool,
    /// A further check on each file, by its real path.
    pub permits: Option<Permits<'a>>,
}

/// A file or folder that was left out, though the selection covers it.
#[derive(Debug, Clone, Serialize)]
pub(crate) struct Skipped {
    pub path: String,
    pub reason: String,
}

#[derive(Default)]
pub(super) struct Listing {
    pub files: Vec<PathBuf>,
    pub skipped: Vec<Skipped>,
    /// There were more files than `max_files`.
    pub is_cut_short: bool,
}

struct Walk<'a> {
    files: &'a Files,
    selection: &'a Selection<'a>,
    include: Gitignore,
    exclude: Gitignore,
    data_dirs: Vec<PathBuf>,
    /// Those of the folders above the one being read, outermost first.
    gitignores: Vec<Gitignore>,
    listing: Listing,
}

/// `root` is a real path. The files come in the order of their names.
pub(super) fn list(files: &Files, root: &Path, selection: &Selection) -> Result<Listing> {
    let above = root.ancestors().skip(1).filter(|folder| folder.starts_with(&files.project));
    let mut walk = Walk {
        files,
        selection,
        include: patterns(root, &selection.include)?,
        exclude: patterns(root, &selection.exclude)?,
        data_dirs: files.data_dirs().collect(),
        gitignores: above.map(gitignore).collect(),
        listing: Listing::default(),
    };
    walk.gitignores.reverse();
    walk.folder(root, 1)
        .map_err(|cause| Error::io(format_args!("list {}", root.display()), cause))?;
    Ok(walk.listing)
}

impl Walk<'_> {
    fn folder(&mut self, folder: &Path, depth: usize) -> io::Result<()> {
        let entries = entries(folder)?;
        self.gitignores.push(gitignore(folder));
        for (name, kind) in entries {
            let path = folder.join(&name);
            if name != ".git"
                && !self.listing.is_cut_short
                && self.is_selected(&path, kind.is_dir())
                && let Err(reason) = self.take(&path, kind, depth)
            {
                self.listing.skipped.push(Skipped { path: self.files.label(&path), reason });
            }
        }
        self.gitignores.pop();
        Ok(())
    }

    fn is_selected(&self, path: &Path, is_dir: bool) -> bool {
        let is_included = is_dir
            || self.include.is_empty()
            || self.include.matched_path_or_any_parents(path, false).is_ignore();
        let mut matches = self.gitignores.iter().rev().map(|file| file.matched(path, is_dir));
        let is_ignored =
            matches.find(|found| !found.is_none()).is_some_and(|found| found.is_ignore());
        is_included
            && !self.exclude.matched(path, is_dir).is_ignore()
            && (self.selection.no_ignore || !is_ignored)
    }

    /// The error is the reason to skip it.
    fn take(&mut self, path: &Path, kind: FileType, depth: usize) -> Result<(), String> {
        let verdict = self.files.judge(path, kind.is_dir());
        if verdict.hidden || self.data_dirs.iter().any(|data| data == path) {
            return Err("hidden by the policy".into());
        }
        match kind {
            FileType::Directory if self.is_dependency(path) => Err("a dependency folder".into()),
            FileType::Directory
                if depth >= self.selection.max_depth.unwrap_or(DEEPEST).min(DEEPEST) =>
            {
                Err("too deep".into())
            }
            FileType::Directory => self.folder(path, depth + 1).map_err(|cause| cause.to_string()),
            FileType::Symlink => Err("a link".into()),
            _ if self.selection.permits.is_some_and(|permits| !permits(path)) => {
                Err("refused by a permission rule".into())
            }
            _ if self.listing.files.len() >= self.selection.max_files.unwrap_or(MOST_FILES) => {
                self.listing.is_cut_short = true;
                Ok(())
            }
            _ => {
                self.listing.files.push(path.to_owned());
                Ok(())
            }
        }
    }

    /// Whether this is where a folder starts that the default hidden patterns leave alone.
    fn is_dependency(&self, folder: &Path) -> bool {
        let is_spared = |folder: &Path| self.files.judge(folder, true).inherited.spared;
        !self.selection.no_ignore && is_spared(folder) && !folder.parent().is_some_and(is_spared)
    }
}

/// The project's hidden files that have other names. They are sought only when it matters.
#[derive(Default)]
pub(super) struct HiddenInodes(OnceCell<HashSet<(u64, u64)>>);

impl HiddenInodes {
    pub fn contains(&self, files: &Files, inode: (u64, u64)) -> bool {
        self.0.get_or_init(|| Self::seek(files)).contains(&inode)
    }

    fn seek(files: &Files) -> HashSet<(u64, u64)> {
        let (mut inodes, mut folders) = (HashSet::new(), vec![files.project.clone()]);
        while let Some(folder) = folders.pop() {
            for (name, kind) in entries(&folder).unwrap_or_default() {
                let path = folder.join(name);
                let verdict = files.judge(&path, kind.is_dir());
                if kind.is_dir() && (verdict.hidden || !verdict.inherited.spared) {
                    folders.push(path);
                } else if verdict.hidden {
                    inodes.extend(
                        path.symlink_metadata().ok().as_ref().and_then(files::shared_inode),
                    );
                }
            }
        }
        inodes
    }
}

fn entries(folder: &Path) -> io::Result<Vec<(OsString, FileType)>> {
    let folder = crate::paths::open_real(folder)?;
    let mut entries = Vec::new();
    for entry in Dir::read_from(&folder)? {
        let entry = entry?;
        let name = OsStr::from_bytes(entry.file_name().to_bytes());
        let kind = match entry.file_type() {
            FileType::Unknown => rustix::fs::statat(&folder, name, AtFlags::SYMLINK_NOFOLLOW)
                .map_or(FileType::Unknown, |stat| FileType::from_raw_mode(stat.st_mode)),
            kind => kind,
        };
        if name != "." && name != ".." {
            entries.push((name.to_owned(), kind));
        }
    }
    entries.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(entries)
}

/// As git does, this passes over a file that it cannot read and a line that it cannot parse.
fn gitignore(folder: &Path) -> Gitignore {
    let mut builder = GitignoreBuilder::new(folder);
    if let Ok(file) = TextFile::read(&folder.join(".gitignore"), ".gitignore") {
        String::from_utf8_lossy(&file.bytes)
            .lines()
            .for_each(|line| _ = builder.add_line(None, line));
    }
    builder.build().unwrap_or_else(|_| Gitignore::empty())
}

fn patterns(root: &Path, globs: &[String]) -> Result<Gitignore> {
    let mut builder = GitignoreBuilder::new(root);
    let added = globs.iter().try_for_each(|glob| builder.add_line(None, glob).map(drop));
    added.and_then(|()| builder.build()).map_err(|cause| {
        Error::invalid(format!("bad pattern: {cause}"))
            .with_help("patterns are as in .gitignore, like `*.md` or `docs/`")
    })
}
