//! Finds the programs that the user gets outside, and the grants that make them work inside.
//!
//! The caller's PATH and variables are trusted, and so are the host's own links. A file in the
//! project or in another of the policy's grants is not: it can choose among the installed
//! toolchains, and cannot cause any other grant.

mod files;
mod grants;
mod home;
mod lookup;
mod places;
mod resolve;
mod shims;

use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};

pub(crate) use files::{is_program, read_start};
pub(super) use files::{newest_version, read_text};

use super::Surroundings;
use crate::Error;
use crate::supplies::Supplies;
use crate::text::shell_word;
use grants::Grants;
use lookup::out_of_reach;
use places::section;
use shims::{Manager, commands_of};

const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";
const VENV_NAMES: [&str; 2] = [".venv", "venv"];

/// A place on PATH.
enum Entry {
    /// A folder, as it is spelled inside. One that is not `visible` is left out of PATH there.
    Folder { path: PathBuf, visible: bool },
    /// Commands that must fail, so that another version further along is not run in their place.
    Unavailable { commands: &'static [&'static str], shims: Option<PathBuf>, error: Error },
}

pub(super) struct Toolchains<'a> {
    at: &'a Surroundings<'a>,
    grants: Grants<'a>,
    entries: Vec<Entry>,
    /// Each folder of shims that was replaced, with the folder that its toolchains lie in.
    bypassed: Vec<(PathBuf, PathBuf)>,
}

impl<'a> Toolchains<'a> {
    pub fn discover(at: &'a Surroundings<'a>) -> Self {
        let mut this =
            Self { at, grants: Grants::new(at), entries: Vec::new(), bypassed: Vec::new() };
        let path = at.caller.var("PATH").unwrap_or(DEFAULT_PATH.as_ref());
        let folders = this.without_shims(std::env::split_paths(path).collect());
        this.entries = folders.into_iter().map(|entry| this.with_grants(entry)).collect();
        if at.sandboxed {
            this.pass_variables();
            home::furnish(&mut this.grants, at);
            this.add_project_folders();
            this.check_virtual_environments();
        }
        this
    }

    /// Whether the policy itself lets the run read this real path.
    pub fn is_given(&self, real: &Path) -> bool {
        self.grants.resolver.is_untrusted(real)
    }

    pub fn has_bypassed_shims_for(&self, program: &Path) -> bool {
        self.bypassed.iter().any(|(_, store)| program.starts_with(store))
    }

    /// Puts the project's virtual environment first, unless the user has activated another.
    pub fn activate_project_venv(&mut self) {
        let caller = self.at.caller;
        let in_conda = caller.var("CONDA_DEFAULT_ENV").is_some_and(|name| name != "base");
        if in_conda || caller.var("VIRTUAL_ENV").is_some() {
            return;
        }
        if let Some(venv) = self.project_venv().filter(|venv| is_program(&venv.join("bin/python")))
        {
            self.entries.insert(0, Entry::Folder { path: venv.join("bin"), visible: true });
            if self.at.sandboxed {
                self.grants.supplies.set("VIRTUAL_ENV", venv);
            }
        }
    }

    pub fn into_supplies(self) -> Supplies {
        let mut supplies = self.grants.supplies;
        if !self.at.sandboxed {
            // The shims work there, and the caller's PATH is passed on as it is.
            supplies = Supplies::default();
            supplies.set("PATH", self.at.caller.var("PATH").unwrap_or(DEFAULT_PATH.as_ref()));
            return supplies;
        }
        let mut folders: Vec<OsString> = Vec::new();
        for (index, entry) in self.entries.into_iter().enumerate() {
            let folder = match entry {
                Entry::Folder { path, visible: true } => path,
                Entry::Folder { .. } => continue,
                Entry::Unavailable { commands, error, .. } => {
                    let stubs = self.at.layout.home.join(format!(".unavailable/{index}"));
                    let message = format!("fumehood: {error}");
                    let stub = format!(
                        "#!/bin/sh\nprintf '%s\\n' {} >&2\nexit 127\n",
                        shell_word(&message)
                    );
                    supplies.files.extend(
                        commands.iter().map(|name| (stubs.join(name), stub.clone().into())),
                    );
                    stubs
                }
            };
            // A colon would split the folder in two.
            if !folder.as_os_str().as_encoded_bytes().contains(&b':')
                && !folders.iter().any(|seen| *seen == folder)
            {
                folders.push(folder.into());
            }
        }
        supplies.set(
            "PATH",
            if folders.is_empty() { DEFAULT_PATH.into() } else { folders.join(":".as_ref()) },
        );
        supplies
    }

    /// Replaces each folder of shims with the folders that they would run programs from.
    fn without_shims(&mut self, folders: Vec<PathBuf>) -> Vec<Entry> {
        let places = &mut self.grants.places;
        let managers: Vec<_> =
            folders.iter().map(|folder| Manager::of_shims(folder, places)).collect();
        let mut entries = Vec::new();
        for (index, (folder, manager)) in folders.iter().zip(&managers).enumerate() {
            if folders[..index].contains(folder) {
                continue;
            }
            let Some(manager) = manager.as_ref().filter(|_| folder.is_absolute()) else {
                // A manager's own commands would fail inside, where its shims are missing.
                let is_own = |manager: &Manager| {
                    folder.starts_with(manager.root) && !folder.starts_with(manager.store().0)
                };
                if !self.at.sandboxed || !managers.iter().flatten().any(is_own) {
                    entries.push(Entry::Folder { path: folder.clone(), visible: true });
                }
                continue;
            };
            let (store, depth) = manager.store();
            places.add_store(store.clone(), depth);
            self.bypassed.push((folder.clone(), store));
            let selection = manager.select(self.at, places);
            entries.extend(
                selection.folders.into_iter().map(|path| Entry::Folder { path, visible: true }),
            );
            for choice in
                selection.missing.iter().filter(|choice| !commands_of(&choice.tool).is_empty())
            {
                entries.push(Entry::Unavailable {
                    commands: commands_of(&choice.tool),
                    shims: manager.has_one_tool().then(|| folder.clone()),
                    error: choice.error(manager.name),
                });
            }
        }
        entries
    }

    fn with_grants(&mut self, entry: Entry) -> Entry {
        let Entry::Folder { path, .. } = entry else { return entry };
        if !self.at.sandboxed || path.is_relative() {
            return Entry::Folder { path, visible: true };
        }
        if self.is_plainly_system(&path) {
            if section("link-folders").any(|folder| path.as_os_str() == folder) {
                self.grants.add_link_targets(&path);
            }
            return Entry::Folder { path, visible: true };
        }
        match self.grants.resolver.resolve(&path) {
            Some(folder) if self.is_given(&folder.real) => {
                Entry::Folder { path: folder.real, visible: true }
            }
            Some(folder) => Entry::Folder { visible: self.grants.add_path_folder(&folder), path },
            // The run may yet make it.
            None => Entry::Folder { visible: self.is_given(&path), path },
        }
    }

    /// Whether a folder lies in the system, judged without a system call where that is safe.
    fn is_plainly_system(&self, path: &Path) -> bool {
        // Deeper ones, such as /usr/local/go/bin, are often links.
        let is_shallow = path.components().count() <= 4
            && !path.components().any(|part| part == Component::ParentDir);
        is_shallow && self.grants.places.is_system(path)
    }

    fn pass_variables(&mut self) {
        let caller = self.at.caller;
        for name in section("installation-variables") {
            let prefix = caller
                .path_var(name)
                .and_then(|path| Some((path, self.grants.resolver.resolve(path)?)));
            if let Some((path, prefix)) = prefix
                && self.grants.add_named_installation(&prefix)
            {
                let is_whole = self.grants.is_visible(&prefix.real) && !self.is_given(&prefix.real);
                self.grants.supplies.set(name, if is_whole { path } else { &prefix.real });
            }
        }
        for name in section("version-variables") {
            if let Some(value) = caller.var(name) {
                self.grants.supplies.set(name, value);
            }
        }
    }

    /// The working directory, and the folders above it in the project.
    fn project_folders(&self) -> impl Iterator<Item = &'a Path> + use<'a> {
        let project = self.at.project;
        self.at
            .workdir
            .ancestors()
            .take_while(move |folder| project.is_some_and(|project| folder.starts_with(project)))
    }

    fn project_venv(&self) -> Option<PathBuf> {
        let venvs =
            self.project_folders().flat_map(|folder| VENV_NAMES.map(|name| folder.join(name)));
        { venvs }.find(|venv| venv.join("pyvenv.cfg").is_file())
    }

    /// The project's own programs come last, so they never take the place of the user's.
    fn add_project_folders(&mut self) {
        let packages = self.project_folders().map(|folder| folder.join("node_modules/.bin"));
        let venv = self.project_venv().map(|venv| venv.join("bin"));
        for path in venv.into_iter().chain(packages.filter(|folder| folder.is_dir())) {
            let entry = self.with_grants(Entry::Folder { path, visible: true });
            self.entries.push(entry);
        }
    }

    fn check_virtual_environments(&mut self) {
        for entry in std::mem::take(&mut self.entries) {
            if let Entry::Folder { path, visible } = &entry
                && !self.is_plainly_system(path)
            {
                let bin = self.at.workdir.join(path);
                let outside = if *visible {
                    self.grants.add_base_python(&bin)
                } else {
                    Some(bin.join("python3")).filter(|python| is_program(python))
                };
                if let Some(python) = outside {
                    let error = out_of_reach(&bin.join("python3"), &python);
                    self.entries.push(Entry::Unavailable {
                        commands: commands_of("python"),
                        shims: None,
                        error,
                    });
                }
            }
            self.entries.push(entry);
        }
    }
}
