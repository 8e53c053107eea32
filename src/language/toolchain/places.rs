//! The folders that `policies/toolchains.list` names, as they lie on this host.

use std::path::{Path, PathBuf};

use super::resolve::Resolver;
use crate::caller::Caller;
use crate::paths::within;
use crate::text::list_section;

const LIST: &str = include_str!("../../../policies/toolchains.list");

pub fn section(name: &'static str) -> impl Iterator<Item = &'static str> {
    list_section(LIST, name)
}

pub struct Places {
    /// Canonical.
    home: Option<PathBuf>,
    spelled_home: Option<PathBuf>,
    moved: Vec<(&'static str, PathBuf)>,
    system: Vec<&'static Path>,
    broad: Vec<PathBuf>,
    closed: Vec<PathBuf>,
    /// Each with how deep in it a toolchain lies.
    stores: Vec<(PathBuf, usize)>,
}

impl Places {
    pub fn new(caller: &Caller, resolver: &mut Resolver) -> Self {
        let moved = section("moved").filter_map(|entry| {
            let (folder, variable) = entry.split_once('=')?;
            // GOPATH is a list.
            Some((folder, std::env::split_paths(caller.path_var(variable)?).next()?))
        });
        let mut this = Self {
            home: caller.home().and_then(|home| resolver.resolve(home)).map(|home| home.real),
            spelled_home: caller.home().map(Into::into),
            moved: moved.collect(),
            system: section("system").map(Path::new).collect(),
            broad: Vec::new(),
            closed: Vec::new(),
            stores: Vec::new(),
        };
        let broad = section("broad").flat_map(|entry| [this.in_home(entry), this.moved(entry)]);
        this.broad = broad.chain([this.home.clone()]).flatten().collect();
        this.closed = section("closed").filter_map(|entry| this.in_home(entry)).collect();
        let stores = section("stores").filter_map(|entry| {
            let (folder, rest) = entry.split_at(entry.find("/*").unwrap_or(entry.len()));
            Some((this.locate(folder)?, rest.matches('/').count()))
        });
        this.stores = stores.collect();
        this
    }

    /// Where an entry such as `~/.cargo/git` is.
    pub fn locate(&self, entry: &str) -> Option<PathBuf> {
        self.moved(entry).or_else(|| self.in_home(entry))
    }

    fn moved(&self, entry: &str) -> Option<PathBuf> {
        self.moved.iter().find_map(|(folder, place)| match entry.strip_prefix(folder)? {
            "" => Some(place.clone()),
            rest => Some(place.join(rest.strip_prefix('/')?)),
        })
    }

    fn in_home(&self, entry: &str) -> Option<PathBuf> {
        match entry.strip_prefix("~/") {
            Some(rest) => Some(self.home.as_ref()?.join(rest)),
            None => Some(entry.into()),
        }
    }

    pub fn is_system(&self, path: &Path) -> bool {
        self.system.iter().any(|folder| within(path, folder))
    }

    /// Whether a folder holds too much to be granted for a toolchain's sake.
    pub fn is_broad(&self, real: &Path) -> bool {
        let as_any_sibling = real.with_file_name("*");
        let is_listed =
            |broad: &PathBuf| within(broad, real) || broad.as_os_str() == as_any_sibling;
        self.broad.iter().any(is_listed)
    }

    pub fn is_closed(&self, real: &Path) -> bool {
        self.closed.iter().any(|closed| within(real, closed))
    }

    pub fn add_store(&mut self, folder: PathBuf, depth: usize) {
        self.stores.push((folder, depth));
    }

    /// Whether a path is spelled as one inside a version manager's store.
    pub fn is_in_store(&self, path: &Path) -> bool {
        let in_home = self.spelled_home.as_ref().and_then(|home| path.strip_prefix(home).ok());
        let in_home = in_home.zip(self.home.as_ref()).map(|(rest, home)| home.join(rest));
        self.stores.iter().any(|(store, _)| {
            path.starts_with(store) || in_home.as_ref().is_some_and(|path| path.starts_with(store))
        })
    }

    /// The toolchain in a version manager's store that holds `real`.
    pub fn stored_toolchain(&self, real: &Path, resolver: &mut Resolver) -> Option<PathBuf> {
        self.stores.iter().find_map(|(folder, depth)| {
            // Comparing names first spares resolving the stores that cannot match.
            let name = folder.file_name()?;
            real.iter().find(|part| *part == name)?;
            let store = resolver.resolve(folder).filter(|store| !store.steered)?.real;
            let below = real.strip_prefix(&store).ok()?.iter().count();
            real.ancestors().nth(below.checked_sub(*depth)?).map(Path::to_owned)
        })
    }
}
