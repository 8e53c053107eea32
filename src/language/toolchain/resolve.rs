//! Follows links, and notices when untrusted files had a say in where they lead.

use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use crate::paths::within;

/// The kernel's own limit.
const MAX_LINKS: usize = 40;

#[derive(Debug, Clone)]
pub struct Resolved {
    pub real: PathBuf,
    /// The way to `real` from the first link after the last untrusted folder, if there is such a link.
    pub detour: Option<PathBuf>,
    /// An untrusted file chose the destination.
    pub steered: bool,
}

pub struct Resolver<'a> {
    /// The project and the policy's grants.
    untrusted: Vec<&'a Path>,
    /// Paths found not to be links, which spares a system call for each shared parent.
    plain: Vec<PathBuf>,
}

impl<'a> Resolver<'a> {
    pub fn new(untrusted: Vec<&'a Path>) -> Self {
        Self { untrusted, plain: Vec::new() }
    }

    pub fn is_untrusted(&self, real: &Path) -> bool {
        self.untrusted.iter().any(|folder| within(real, folder))
    }

    pub fn holds_untrusted(&self, real: &Path) -> bool {
        self.untrusted.iter().any(|folder| within(folder, real))
    }

    /// Resolves an absolute path that exists.
    pub fn resolve(&mut self, path: &Path) -> Option<Resolved> {
        let mut found = Resolved { real: "/".into(), detour: None, steered: false };
        let mut pending = Vec::new();
        push_components(&mut pending, path);
        let mut links = 0..MAX_LINKS;
        while let Some(name) = pending.pop() {
            let in_untrusted = self.is_untrusted(&found.real);
            if in_untrusted {
                found.detour = None;
            }
            if name == ".." {
                found.real.pop();
                continue;
            }
            // Pushing the root replaces the path.
            found.real.push(&name);
            if let Some(target) = self.link_target(&found.real).ok()? {
                links.next()?;
                found.steered |= in_untrusted;
                if !in_untrusted && found.detour.is_none() {
                    let rest = pending.iter().rev().map(OsString::as_os_str);
                    found.detour = Some(found.real.iter().chain(rest).collect());
                }
                found.real.pop();
                push_components(&mut pending, &target);
            }
        }
        Some(found)
    }

    fn link_target(&mut self, path: &Path) -> io::Result<Option<PathBuf>> {
        if path.parent().is_none() || self.plain.iter().any(|plain| plain.as_os_str() == path) {
            return Ok(None);
        }
        match fs::read_link(path) {
            Err(error) if error.kind() == io::ErrorKind::InvalidInput => {
                self.plain.push(path.to_owned());
                Ok(None)
            }
            target => target.map(Some),
        }
    }
}

fn push_components(pending: &mut Vec<OsString>, path: &Path) {
    let parts = path.components().rev().filter(|part| *part != Component::CurDir);
    pending.extend(parts.map(|part| part.as_os_str().to_owned()));
}
