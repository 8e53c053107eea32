//! The private folder of a run that has no tmpfs of its own.

use std::ffi::CString;
use std::fs::{DirBuilder, OpenOptions};
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, Mode};
use rustix::io::Errno;

use super::tree;
use crate::caller::Caller;
use crate::outcome::new_id;
use crate::plan::{file_mode, scratch_base, spare_scratch_bases};
use crate::supplies::{Layout, Supplies};
use crate::{Error, ErrorKind, Result};

const ATTEMPTS: usize = 100;

/// Removed when dropped, or by the next start if this process is killed.
pub(crate) struct Scratch {
    pub layout: Layout,
    pub(super) folder: OwnedFd,
    name: CString,
    base: OwnedFd,
    base_path: PathBuf,
}

impl Scratch {
    /// Only a snippet gets a folder for code, since each folder takes time to make and to remove.
    pub fn create(caller: &Caller, has_code: bool) -> Result<Self> {
        let usual = scratch_base(caller);
        let mut base_path = usual.clone();
        let mut failure = Errno::AGAIN;
        for _ in 0..ATTEMPTS {
            match Self::create_in(&base_path, has_code) {
                Ok(scratch) => return Ok(scratch),
                // Somebody else has taken the usual name.
                Err(Errno::EXIST) => {
                    base_path = usual.clone();
                    base_path.as_mut_os_string().push(format!("-{}", new_id()));
                }
                // Another run has just removed the empty base, or reclaimed our folder.
                Err(errno @ (Errno::NOENT | Errno::AGAIN)) => failure = errno,
                Err(errno) => {
                    let _ = rustix::fs::rmdir(&base_path);
                    failure = errno;
                    break;
                }
            }
        }
        let temp = usual.parent().unwrap_or(&usual);
        Err(Error::io(format_args!("make a folder in {}", temp.display()), failure)
            .with_kind(ErrorKind::Setup)
            .with_help(
                "point TMPDIR at a folder that you can write; the umask must leave you all rights",
            ))
    }

    fn create_in(base_path: &Path, has_code: bool) -> rustix::io::Result<Self> {
        let base = match rustix::fs::mkdir(base_path, Mode::RWXU) {
            // On some file systems a folder is not its maker's own, and no other name would help.
            Ok(()) => open_base(base_path)
                .map_err(|errno| if errno == Errno::EXIST { Errno::ACCESS } else { errno })?,
            Err(Errno::EXIST) => open_base(base_path)?,
            Err(errno) => return Err(errno),
        };
        let id = new_id();
        rustix::fs::mkdirat(&base, &id, Mode::RWXU)?;
        let folder = tree::open_folder(&base, &id)?;
        if !tree::claim(&folder) {
            return Err(Errno::AGAIN);
        }
        let names = ["home", "tmp", if has_code { "code" } else { "tmp" }];
        let [home, tmp, code] = names.map(|name| base_path.join(&id).join(name));
        let name = CString::new(id).map_err(|_| Errno::INVAL)?;
        let scratch = Self {
            layout: Layout { home, tmp, code },
            folder,
            name,
            base,
            base_path: base_path.into(),
        };
        for &name in &names[..2 + usize::from(has_code)] {
            rustix::fs::mkdirat(&scratch.folder, name, Mode::RWXU)?;
        }
        Ok(scratch)
    }

    /// Makes the supplied files and links. Nothing else has written here yet.
    pub fn fill(&self, supplies: &Supplies) -> Result<()> {
        let make = |path: &Path, create: &dyn Fn() -> io::Result<()>| {
            let made = create().or_else(|_| {
                DirBuilder::new()
                    .recursive(true)
                    .mode(0o700)
                    .create(path.parent().unwrap_or(path))?;
                create()
            });
            made.map_err(|cause| {
                Error::io(format_args!("write {}", path.display()), cause)
                    .with_kind(ErrorKind::Setup)
            })
        };
        for (path, content) in &supplies.files {
            let open = || {
                OpenOptions::new().write(true).create_new(true).mode(file_mode(content)).open(path)
            };
            make(path, &|| open()?.write_all(content))?;
        }
        supplies
            .links
            .iter()
            .try_for_each(|(link, target)| make(link, &|| std::os::unix::fs::symlink(target, link)))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // What cannot be removed now is left to the next start.
        let _ = tree::remove(self.base.as_fd(), &self.name);
        let _ = rustix::fs::rmdir(&self.base_path);
    }
}

/// `EEXIST` means that it is not a folder of ours.
fn open_base(path: &Path) -> rustix::io::Result<OwnedFd> {
    let base = tree::open_folder(CWD, path)
        .map_err(|errno| if errno == Errno::NOENT { errno } else { Errno::EXIST })?;
    let stat = rustix::fs::fstat(&base)?;
    let is_ours = stat.st_uid == rustix::process::geteuid().as_raw() && stat.st_mode & 0o022 == 0;
    if is_ours { Ok(base) } else { Err(Errno::EXIST) }
}

/// Removes the folders of runs whose supervisor was killed.
pub(crate) fn reclaim_scratch(caller: &Caller) {
    let usual = scratch_base(caller);
    if reclaim_in(&usual) == Err(Errno::EXIST) {
        spare_scratch_bases(&usual).for_each(|spare| _ = reclaim_in(&spare));
    }
}

fn reclaim_in(path: &Path) -> rustix::io::Result<()> {
    let base = open_base(path)?;
    for name in tree::names(&base).into_iter().flatten() {
        let folder = tree::force_open(base.as_fd(), &name);
        if folder.as_ref().is_ok_and(tree::claim) {
            let _ = tree::remove(base.as_fd(), &name);
        }
    }
    let _ = rustix::fs::rmdir(path);
    Ok(())
}
