//! Resolves paths by hand, to learn which links lie on the way.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::FileType;
use rustix::io::Errno;

use super::from_bytes;

/// The kernel's own limit.
const MOST_LINKS: usize = 40;

/// What a resolution passes.
pub(crate) enum Step<'a> {
    /// It goes on from this real folder.
    Folder(&'a Path),
    /// It follows this link, and then the relative path `rest`.
    Link { link: &'a Path, rest: &'a Path },
}

/// It remembers what kind of file each path is. Links are read anew each time.
#[derive(Debug, Clone, Default)]
pub(crate) struct Resolver {
    /// The links that it has followed, with their targets.
    pub links: BTreeMap<PathBuf, PathBuf>,
    /// Where the last resolution that failed came to a stop, if nothing is there.
    pub missing: Option<PathBuf>,
    /// Paths are keyed by their bytes, which hash faster than their components.
    known: HashMap<OsString, FileType>,
}

impl Resolver {
    /// The real path behind an absolute one, and what is there.
    pub fn resolve(&mut self, path: &Path) -> io::Result<(PathBuf, FileType)> {
        self.walk(path, |_| {})
    }

    /// As `resolve`, and tells `visit` of each step.
    pub fn walk(
        &mut self,
        path: &Path,
        visit: impl FnMut(Step),
    ) -> io::Result<(PathBuf, FileType)> {
        let mut real = PathBuf::with_capacity(path.as_os_str().len() + 1);
        real.push("/");
        let kind = self.follow(&mut real, path, visit).inspect_err(|cause| {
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
        path: &Path,
        mut visit: impl FnMut(Step),
    ) -> io::Result<FileType> {
        let (mut way, mut done) = (Cow::Borrowed(path.as_os_str().as_bytes()), 0);
        let (mut kind, mut links) = (FileType::Directory, 0..MOST_LINKS);
        while let Some(name) = way.get(done..).and_then(|rest| rest.split(is_slash).next()) {
            done += name.len() + 1;
            if matches!(name, b"" | b".") {
                continue;
            }
            if kind != FileType::Directory {
                return Err(Errno::NOTDIR.into());
            }
            visit(Step::Folder(real));
            if name == b".." {
                real.pop();
                continue;
            }
            real.push(from_bytes(name));
            kind = self.kind_of(real)?;
            if kind == FileType::Symlink {
                links.next().ok_or(Errno::LOOP)?;
                let rest = way.get(done..).unwrap_or_default();
                let rest = &rest[rest.iter().take_while(|byte| is_slash(byte)).count()..];
                visit(Step::Link { link: real, rest: from_bytes(rest) });
                let target = real.read_link()?;
                self.links.insert(real.clone(), target.clone());
                if target.has_root() {
                    real.push("/")
                } else {
                    _ = real.pop()
                }
                way = [target.as_os_str().as_bytes(), b"/", rest].concat().into();
                (kind, done) = (FileType::Directory, 0);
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

fn is_slash(byte: &u8) -> bool {
    *byte == b'/'
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::text::seeded_cases())]

        #[test]
        fn it_agrees_with_the_kernel(
            targets in prop::collection::vec(r"(@/)?((x|y|z|dir|file|\.|\.\.)//?){0,2}(x|y|z|dir|file|none|\.\.)", 3),
            path in r"((x|y|z|dir|\.|\.\.)//?){0,3}(x|y|z|dir|file|none)",
        ) {
            let scratch = tempfile::tempdir().unwrap();
            let top = scratch.path().join("a/b");
            std::fs::create_dir_all(top.join("dir")).unwrap();
            std::fs::write(top.join("file"), "").unwrap();
            for (link, target) in ["x", "y", "dir/z"].into_iter().zip(targets) {
                let target = target.replace('@', top.to_str().unwrap());
                std::os::unix::fs::symlink(target, top.join(link)).unwrap();
            }
            let path = top.join(path);
            let ours = Resolver::default().resolve(&path).map(|(real, _)| real.into_os_string());
            let kernels = path.canonicalize().map(PathBuf::into_os_string);
            prop_assert_eq!(ours.map_err(|it| it.kind()), kernels.map_err(|it| it.kind()));
        }
    }
}
