//! The folders that `policies/toolchains.list` names, as they lie on this host.

use std::path::{Path, PathBuf};

use super::resolve::{Resolver, is_within};
use crate::caller::Caller;
use crate::text::list_section;

const LIST: &str = include_str!("../../../policies/toolchains.list");

pub fn section(name: &'static str) -> impl Iterator<Item = &'static str> {
    // Searching for the heading is much faster than reading the lines before it.
    let heading = memchr::memmem::find(LIST.as_bytes(), format!("\n[{name}]\n").as_bytes());
    list_section(heading.and_then(|start| LIST.get(start..)).unwrap_or_default(), name)
}

pub struct Places {
    /// Canonical.
    home: Option<PathBuf>,
    moved: Vec<(&'static str, PathBuf)>,
    system: Vec<&'static Path>,
    /// The folders of shims' versions, each with how deep in it a toolchain lies.
    found_stores: Vec<(PathBuf, usize)>,
}

impl Places {
    pub fn new(caller: &Caller, resolver: &mut Resolver) -> Self {
        let home = caller.home().and_then(|home| resolver.resolve(home)).map(|home| home.real);
        let moved = section("moved").filter_map(|entry| {
            let (folder, variable) = entry.split_once('=')?;
            // GOPATH is a list.
            Some((folder, std::env::split_paths(caller.path_var(variable)?).next()?))
        });
        let system = section("system").map(Path::new).collect();
        Self { home, moved: moved.collect(), system, found_stores: Vec::new() }
    }

    /// Where an entry such as `~/.cargo/git` is.
    pub fn locate(&self, entry: &str) -> Option<PathBuf> {
        let moved =
            self.moved.iter().find_map(|(folder, place)| match entry.strip_prefix(folder)? {
                "" => Some(place.clone()),
                rest => Some(place.join(rest.strip_prefix('/')?)),
            });
        moved.or_else(|| self.in_home(entry))
    }

    fn in_home(&self, entry: &str) -> Option<PathBuf> {
        match entry.strip_prefix("~/") {
            Some(rest) => Some(self.home.as_ref()?.join(rest)),
            None => Some(entry.into()),
        }
    }

    pub fn is_system(&self, path: &Path) -> bool {
        self.system.iter().any(|folder| is_within(path, folder))
    }

    /// Whether a folder holds too much to be granted for a toolchain's sake.
    pub fn is_broad(&self, real: &Path) -> bool {
        let holds = |folder: Option<PathBuf>| folder.is_some_and(|folder| is_within(&folder, real));
        holds(self.home.clone())
            || section("broad").any(|entry| match entry.strip_suffix("/*") {
                Some(parent) => {
                    real.parent() == Some(Path::new(parent)) || holds(Some(parent.into()))
                }
                None => holds(self.in_home(entry)) || holds(self.locate(entry)),
            })
    }

    pub fn is_closed(&self, real: &Path) -> bool {
        section("closed")
            .filter_map(|entry| self.in_home(entry))
            .any(|closed| is_within(real, &closed))
    }

    pub fn add_store(&mut self, folder: PathBuf, depth: usize) {
        self.found_stores.push((folder, depth));
    }

    /// The toolchain in a version manager's store that holds `real`.
    pub fn stored_toolchain(&self, real: &Path, resolver: &mut Resolver) -> Option<PathBuf> {
        let listed = section("stores").filter_map(|entry| {
            let (folder, rest) = entry.split_at(entry.find("/*").unwrap_or(entry.len()));
            Some((self.locate(folder)?, rest.matches('/').count()))
        });
        self.found_stores.iter().cloned().chain(listed).find_map(|(folder, depth)| {
            // Comparing names first spares resolving the stores that cannot match.
            let name = folder.file_name()?;
            real.iter().find(|part| *part == name)?;
            let store = resolver.resolve(&folder).filter(|store| !store.steered)?.real;
            let below = real.strip_prefix(&store).ok()?.iter().count();
            real.ancestors().nth(below.checked_sub(depth)?).map(Path::to_owned)
        })
    }
}
