//! Git's files: those that run code on the host later, and those that hold tokens.
//!
//! A run may have written any of them, so none is trusted, and git itself is never run.

use std::path::{Path, PathBuf};

use super::git_config::{values, without_tokens};
use super::grants::{Access, Grant, Source};
use super::view::View;
use crate::caller::Caller;
use crate::paths::{Resolver, open_real, real_path, within};
use crate::text::read_limited;

const LARGEST_CONFIG: u64 = 16 << 20;
const MOST_CONFIGS: usize = 64;
const DEEPEST_MODULE: usize = 16;
/// Through these, whoever writes a git folder decides what git runs there.
const GUARDED: [&str; 4] = ["hooks", "config", "config.worktree", "commondir"];

#[derive(Default)]
pub(crate) struct Protection {
    /// Paths in writable grants that become read-only.
    pub read_only: Vec<PathBuf>,
    /// Guarded paths that do not exist. Nothing can be mounted there without leaving a trace, so
    /// the supervisor moves aside what a run makes of them.
    pub absent: Vec<PathBuf>,
}

fn read_text(path: &Path) -> Option<String> {
    let file =
        open_real(path).ok().filter(|file| file.metadata().is_ok_and(|stat| stat.is_file()))?;
    Some(String::from_utf8_lossy(&read_limited(file, LARGEST_CONFIG, "").ok()?).into_owned())
}

/// The repository of a linked worktree or a submodule. The project's `.git` file only says where to
/// look; what counts is that the repository, which lies outside the project, names it back.
pub(super) fn repository_of_worktree(project: &Path) -> Option<PathBuf> {
    let pointer = read_text(&project.join(".git"))?;
    let own = project.join(pointer.strip_prefix("gitdir:")?.trim()).canonicalize().ok()?;
    let names = |written: &str, expected: &Path| {
        own.join(written.trim()).canonicalize().is_ok_and(|path| path == expected)
    };
    let repository = match read_text(&own.join("gitdir")) {
        Some(back) if names(&back, &project.join(".git")) => {
            own.parent().filter(|parent| parent.ends_with("worktrees"))?.parent()?
        }
        _ => {
            let worktrees = values(&read_text(&own.join("config"))?, "core", "worktree");
            worktrees.last().filter(|back| names(back, project)).map(|_| own.as_path())?
        }
    };
    let is_repository = repository.join("objects").is_dir() && repository.join("HEAD").is_file();
    (is_repository && !within(&own, project)).then(|| repository.to_owned())
}

/// The git folder that a grant is or lies in, and for a writable one, those of the repositories
/// around it, whose hooks may lie in it.
pub(super) fn repositories_around(grant: &Grant) -> impl Iterator<Item = PathBuf> {
    let is_own = grant.source == Source::Repository;
    let holding =
        grant.path.ancestors().find(|path| is_own || path.ends_with(".git")).map(Path::to_owned);
    let above = grant.path.ancestors().skip(1).filter(|_| grant.access == Access::Write);
    holding
        .into_iter()
        .chain(above.map(|folder| folder.join(".git")).filter(|entry| entry.exists()))
}

/// A `.gitconfig` with the user's name and address, and nothing else of theirs.
pub(super) fn identity(caller: &Caller) -> Option<Vec<u8>> {
    let home = caller.home()?;
    let xdg =
        caller.path_var("XDG_CONFIG_HOME").map_or_else(|| home.join(".config"), Path::to_owned);
    let read = |path: PathBuf| std::fs::read_to_string(path).ok();
    let mut configs = Vec::new();
    for (folder, name) in [(&*xdg.join("git"), "config"), (home, ".gitconfig")] {
        let Some(config) = read(folder.join(name)) else { continue };
        let included = values(&config, "include", "path").into_iter();
        configs.push(config);
        configs.extend(
            included.filter_map(|path| read(folder.join(caller.expand_home(path.as_ref())))),
        );
    }
    let setting = |key| {
        let value = configs.iter().flat_map(|config| values(config, "user", key)).next_back()?;
        Some(format!("\t{key} = \"{}\"\n", value.replace('\\', "\\\\").replace('"', "\\\"")))
    };
    let settings: String = ["name", "email"].into_iter().filter_map(setting).collect();
    (!settings.is_empty()).then(|| format!("[user]\n{settings}").into())
}

/// What to protect in these `.git` entries, and which of their files to show without tokens.
pub(super) fn examine(
    repositories: &[PathBuf],
    view: &View,
) -> (Protection, Vec<(PathBuf, Vec<u8>)>) {
    let writes = view.grants.list.iter().any(|grant| grant.access == Access::Write);
    let mut examiner =
        Examiner { view, writes, protection: Protection::default(), scrubbed: Vec::new() };
    examiner.scrub(Path::new("/etc/gitconfig"));
    for entry in repositories {
        let worktree = entry.parent().unwrap_or(entry);
        let pointed = read_text(entry)
            .and_then(|text| Some(worktree.join(text.strip_prefix("gitdir:")?.trim())));
        if pointed.is_some() {
            examiner.protect(entry);
        }
        let folder = pointed.unwrap_or_else(|| entry.clone());
        examiner.git_folder(&folder, worktree, 0);
    }
    let Examiner { mut protection, mut scrubbed, .. } = examiner;
    for paths in [&mut protection.read_only, &mut protection.absent] {
        paths.sort();
        paths.dedup_by(|later, earlier| within(later, earlier));
    }
    scrubbed.sort();
    scrubbed.dedup();
    (protection, scrubbed)
}

struct Examiner<'a> {
    view: &'a View,
    /// Whether any grant is writable.
    writes: bool,
    protection: Protection,
    scrubbed: Vec<(PathBuf, Vec<u8>)>,
}

impl Examiner<'_> {
    fn git_folder(&mut self, folder: &Path, worktree: &Path, depth: usize) {
        let mut configs = vec![folder.join("config"), folder.join("config.worktree")];
        for _ in 0..MOST_CONFIGS {
            let Some(path) = configs.pop() else { break };
            self.protect(&path);
            let Some(config) = self.scrub(&path) else { continue };
            let included = ["include", "includeif"].map(|section| values(&config, section, "path"));
            configs.extend(included.concat().iter().map(|name| path.with_file_name("").join(name)));
            values(&config, "core", "hookspath")
                .iter()
                .for_each(|hooks| self.protect(&worktree.join(hooks)));
        }
        if self.writes {
            GUARDED.iter().for_each(|name| self.protect(&folder.join(name)));
            // A hook is often a link to a script in the worktree.
            entries(&folder.join("hooks"))
                .filter(|hook| hook.is_symlink())
                .for_each(|hook| self.protect(&hook));
        }
        for name in ["modules", "worktrees"] {
            self.nested(&folder.join(name), worktree, depth + 1);
        }
    }

    /// A submodule's name may hold slashes, so its git folder can lie some way down.
    fn nested(&mut self, folder: &Path, worktree: &Path, depth: usize) {
        for inner in entries(folder).filter(|inner| depth < DEEPEST_MODULE && !inner.is_symlink()) {
            match inner.join("HEAD").exists() {
                true => self.git_folder(&inner, worktree, depth),
                false => self.nested(&inner, worktree, depth + 1),
            }
        }
    }

    /// Keeps a path, and every link on the way to it, as it is.
    fn protect(&mut self, path: &Path) {
        if !self.writes {
            return;
        }
        let mut resolver = Resolver::default();
        let resolved = resolver.resolve(path);
        let missing = path.is_symlink().then(|| resolver.missing.take()).flatten();
        let is_writable = |path: &PathBuf| self.view.access(path) == Some(Access::Write);
        self.protection.read_only.extend(resolver.links.into_keys().filter(is_writable));
        match resolved {
            Ok((real, _)) => {
                let inside = self.view.grants.list.iter().map(|grant| grant.path.clone());
                let inside = inside.filter(|grant| within(grant, &real));
                self.protection.read_only.extend(inside.chain([real.clone()]).filter(is_writable));
            }

            Err(_) => self
                .protection
                .absent
                .extend(Some(missing.unwrap_or_else(|| real_path(path).0)).filter(is_writable)),
        }
    }

    /// Returns the file's text.
    fn scrub(&mut self, path: &Path) -> Option<String> {
        let real = path.exists().then(|| real_path(path).0)?;
        let config = read_text(&real)?;
        let clean = without_tokens(&config);
        if self.view.access(&real).is_some() && clean != config.trim_start_matches('\u{feff}') {
            self.scrubbed.push((real, clean.into()));
        }
        Some(config)
    }
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}
