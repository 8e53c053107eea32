//! Resolves paths by hand, to learn which links lie on the way.

use std::collections::{BTreeMap, HashMap};
use std::ffi::{CString, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use rustix::fs::FileType;

use crate::paths::within;
use crate::{Error, Result};

const MOST_LINKS: usize = 40;

/// Resolves paths, and remembers the links that it followed so that a new root can have them too.
#[derive(Debug, Clone, Default)]
pub(super) struct Resolver {
    pub links: BTreeMap<PathBuf, PathBuf>,
    /// Where the last resolution that failed came to a stop.
    pub missing: Option<PathBuf>,
    /// Paths are keyed by their bytes, which hash faster than their components.
    known: HashMap<OsString, FileType>,
}

impl Resolver {
    /// The real path behind an absolute one, and what is there.
    pub fn resolve(&mut self, path: &Path) -> io::Result<(PathBuf, FileType)> {
        let mut real = PathBuf::from("/");
        let kind = self.follow(&mut real, path, &mut 0).inspect_err(|cause| {
            self.missing = (cause.kind() == io::ErrorKind::NotFound).then(|| real.clone())
        })?;
        Ok((real, kind))
    }

    /// Tells it what a folder listing has shown.
    pub fn learn(&mut self, real: PathBuf, kind: FileType) {
        if kind != FileType::Unknown {
            self.known.insert(real.into(), kind);
        }
    }

    fn follow(
        &mut self,
        real: &mut PathBuf,
        rest: &Path,
        links: &mut usize,
    ) -> io::Result<FileType> {
        let mut kind = FileType::Directory;
        for component in rest.components() {
            if kind != FileType::Directory {
                return Err(io::Error::from_raw_os_error(libc::ENOTDIR));
            }
            match component {
                Component::RootDir => real.push("/"),
                Component::ParentDir => _ = real.pop(),
                Component::Normal(name) => {
                    real.push(name);
                    kind = self.kind_of(real)?;
                }
                Component::CurDir | Component::Prefix(_) => {}
            }
            if kind == FileType::Symlink {
                *links += 1;
                if *links > MOST_LINKS {
                    return Err(io::Error::from_raw_os_error(libc::ELOOP));
                }
                let target = real.read_link()?;
                self.links.insert(real.clone(), target.clone());
                real.pop();
                kind = self.follow(real, &target, links)?;
            }
        }
        Ok(kind)
    }

    fn kind_of(&mut self, real: &Path) -> io::Result<FileType> {
        if let Some(kind) = self.known.get(real.as_os_str()) {
            return Ok(*kind);
        }
        let kind = FileType::from_raw_mode(rustix::fs::lstat(real)?.st_mode);
        self.learn(real.to_owned(), kind);
        Ok(kind)
    }
}

/// The real path of an absolute one that need not exist, and what is there if anything.
pub(crate) fn real_path(path: &Path) -> (PathBuf, Option<FileType>) {
    let mut resolver = Resolver::default();
    for existing in path.ancestors() {
        match (resolver.resolve(existing), path.strip_prefix(existing)) {
            (Ok((real, kind)), _) if existing == path => return (real, Some(kind)),
            (Ok((real, _)), Ok(rest)) => return (real.join(rest), None),
            _ => {}
        }
    }
    (path.to_owned(), None)
}

/// The real path behind `named`, if a link in `folder` leads it out of there. A run that could write
/// to the folder may have made that link.
pub(crate) fn leads_out_of(folder: &Path, named: &Path) -> Option<PathBuf> {
    let mut resolver = Resolver::default();
    let (real, _) = resolver.resolve(named).ok()?;
    (!within(&real, folder) && resolver.links.keys().any(|link| within(link, folder)))
        .then_some(real)
}

pub(super) fn c_string(bytes: impl Into<Vec<u8>>) -> Result<CString> {
    CString::new(bytes).map_err(|_| {
        Error::invalid("a path, an argument or a variable holds a NUL byte")
            .with_help("no program can be given one; pass such data on stdin")
    })
}

pub(super) fn c_path(path: &Path) -> Result<CString> {
    c_string(path.as_os_str().as_bytes())
}
