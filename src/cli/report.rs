//! The file of `--report`. A run may be able to write where it lies, so that place is not trusted.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, Mode, OFlags};

use crate::paths::leads_out_of;
use crate::{Error, Result};

pub(super) struct Report {
    file: File,
    /// Its folder and name, unless it is a stream such as `/dev/stderr`.
    place: Option<(OwnedFd, OsString)>,
}

impl Report {
    /// `untrusted` are the folders in which an earlier run may have left a link.
    pub fn create(path: &Path, untrusted: &[PathBuf]) -> Result<Self> {
        Self::open(path, untrusted).map_err(|cause| {
            Error::io(format_args!("write the report {}", path.display()), cause)
                .with_help("name a file, not a link, in a folder that you can write")
        })
    }

    fn open(path: &Path, untrusted: &[PathBuf]) -> io::Result<Self> {
        let path = std::path::absolute(if path == "-" { "/dev/stdout".as_ref() } else { path })?;
        if (path.starts_with("/dev") || path.starts_with("/proc")) && !path.starts_with("/dev/shm")
        {
            return Ok(Self { file: File::options().append(true).open(path)?, place: None });
        }
        let (folder, name) =
            path.parent().zip(path.file_name()).ok_or(io::ErrorKind::IsADirectory)?;
        if untrusted.iter().any(|untrusted| leads_out_of(untrusted, folder).is_some()) {
            return Err(io::Error::other("a link that a run could have made leads it elsewhere"));
        }
        let folder = rustix::fs::open(folder, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
        let file = create(&folder, name.as_ref(), OFlags::TRUNC)?;
        let place = file.metadata()?.is_file().then(|| (folder, name.to_owned()));
        Ok(Self { file, place })
    }

    pub fn write(self, json: &str) -> Result<()> {
        self.undisturbed()
            .and_then(|mut file| writeln!(file, "{json}"))
            .map_err(|cause| Error::io("write the report", cause))
    }

    /// The file, emptied; or a new one, if the run has put something else in its place.
    fn undisturbed(self) -> io::Result<File> {
        let Some((folder, name)) = self.place else { return Ok(self.file) };
        let (ours, there) = (
            rustix::fs::fstat(&self.file)?,
            rustix::fs::statat(&folder, &name, AtFlags::SYMLINK_NOFOLLOW),
        );
        if there.is_ok_and(|there| (there.st_dev, there.st_ino) == (ours.st_dev, ours.st_ino)) {
            return self.file.set_len(0).map(|()| self.file);
        }
        // If it cannot be removed, creating it says so.
        let _ = rustix::fs::unlinkat(&folder, &name, AtFlags::empty());
        create(&folder, name.as_ref(), OFlags::EXCL)
    }
}

/// It follows no link, and does not wait for the reader of a FIFO.
fn create(folder: &OwnedFd, name: &Path, how: OFlags) -> io::Result<File> {
    let flags =
        OFlags::WRONLY | OFlags::CREATE | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = rustix::fs::openat(folder, name, flags | how, Mode::from_raw_mode(0o666))?;
    rustix::io::ioctl_fionbio(&file, false)?;
    Ok(file.into())
}
