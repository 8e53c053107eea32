//! Finds one program, and makes sure that the run can start it.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::files::is_program;
use super::{Entry, Toolchains};
use crate::text::shell_word;
use crate::{Error, ErrorKind, Result};

impl Toolchains<'_> {
    pub fn find_any(&mut self, names: &[&str]) -> Result<Option<PathBuf>> {
        names.iter().find_map(|name| self.find(name).transpose()).transpose()
    }

    /// Looks a command up on PATH, and grants what it needs.
    pub fn find(&mut self, name: impl AsRef<OsStr>) -> Result<Option<PathBuf>> {
        let name = name.as_ref();
        for entry in &self.entries {
            match entry {
                Entry::Folder { path, .. } => {
                    let program = self.at.workdir.join(path).join(name);
                    if is_program(&program) {
                        let is_steered = path.is_relative();
                        return self.admit(&program, is_steered).map(Some);
                    }
                }
                Entry::Unavailable { commands, shims, error } => {
                    let is_shim = shims.as_ref().is_some_and(|shims| shims.join(name).is_file());
                    if is_shim || commands.iter().any(|command| *command == name) {
                        return Err(error.clone());
                    }
                }
            }
        }
        Ok(None)
    }

    /// The program at a path that the user gave.
    pub fn at_path(&mut self, path: &Path) -> Result<PathBuf> {
        let refuse = |kind, cause: &dyn std::fmt::Display| {
            Error::new(
                kind,
                format!("cannot run {}: {cause}", path.components().collect::<PathBuf>().display()),
            )
        };
        match path.metadata() {
            Err(cause) if cause.kind() == std::io::ErrorKind::PermissionDenied => {
                Err(refuse(ErrorKind::NotExecutable, &"permission denied"))
            }
            Err(_) => Err(refuse(ErrorKind::NotFound, &"no such file")),
            Ok(metadata) if metadata.is_dir() => {
                Err(refuse(ErrorKind::NotExecutable, &"it is a folder"))
            }
            Ok(_) if !is_program(path) => {
                Err(refuse(ErrorKind::NotExecutable, &"it is not executable")
                    .with_help("run `chmod +x` on it, or pass it with `-f` and `-l LANGUAGE`"))
            }
            Ok(_) => self.behind_shim(path)?.map_or_else(|| self.admit(path, false), Ok),
        }
    }

    /// The program that a `#!` line names. A snippet has no `script`, and is never trusted.
    pub fn interpreter(&mut self, program: &str, script: Option<&Path>) -> Result<Option<PathBuf>> {
        if !program.contains('/') {
            return self.find(program);
        }
        let path = self.at.workdir.join(program);
        if !is_program(&path) {
            return Ok(None);
        }
        if let (None, Some(program)) = (script, self.behind_shim(&path)?) {
            return Ok(Some(program));
        }
        let script = script.and_then(|script| self.grants.resolver.resolve(script));
        let is_trusted = script.is_some_and(|script| !self.is_given(&script.real));
        self.admit(&path, !is_trusted).map(Some)
    }

    fn behind_shim(&mut self, path: &Path) -> Result<Option<PathBuf>> {
        match path.file_name() {
            Some(name) if self.bypassed.iter().any(|(shims, _)| path.parent() == Some(shims)) => {
                self.find(name)
            }
            _ => Ok(None),
        }
    }

    /// Grants what a program needs, and gives a path that leads to it inside.
    fn admit(&mut self, path: &Path, is_steered: bool) -> Result<PathBuf> {
        if !self.at.sandboxed {
            return Ok(path.to_owned());
        }
        let gone = || {
            Error::new(ErrorKind::NotFound, format!("cannot run {}: no such file", path.display()))
        };
        let mut program = self.grants.resolver.resolve(path).ok_or_else(gone)?;
        program.steered |= is_steered;
        // A program in a virtual environment must be started by its path in there.
        let folder = path.parent().and_then(|folder| self.grants.resolver.resolve(folder));
        let mut folder = folder.ok_or_else(gone)?;
        folder.steered |= is_steered;
        let is_in_venv = !self.grants.places.is_system(&folder.real)
            && folder.real.with_file_name("pyvenv.cfg").exists();
        if is_in_venv && !self.grants.add_path_folder(&folder) {
            return Err(out_of_reach(path, &folder.real.join("python")));
        }
        if !self.grants.add_program(&program) {
            return Err(out_of_reach(path, &program.real));
        }
        let base = [Some(folder.real.as_path()), program.real.parent()].into_iter().flatten();
        for bin in base.filter(|bin| !self.grants.places.is_system(bin)).collect::<Vec<_>>() {
            if let Some(python) = self.grants.add_base_python(bin) {
                return Err(out_of_reach(path, &python));
            }
        }
        // No links are made for the way into a grant of the policy's.
        Ok(match path.file_name() {
            Some(name) if self.is_given(&folder.real) => folder.real.join(name),
            _ if self.is_given(&program.real) => program.real,
            _ => path.to_owned(),
        })
    }
}

pub fn out_of_reach(path: &Path, real: &Path) -> Error {
    let prefix = real.parent().filter(|folder| folder.ends_with("bin")).and_then(Path::parent);
    let grant = prefix.unwrap_or(real).to_string_lossy();
    let message =
        format!("{} leads to a program outside the sandbox, in no known toolchain", path.display());
    Error::new(ErrorKind::NotExecutable, message)
        .with_help(format!("if you trust it to read that, add `-r {}`", shell_word(&grant)))
}
