//! A store's folder: where it lies, who may enter it, and who is using it.

use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::fs::{CWD, FileType, Mode};
use rustix::process::{Flock, FlockType, fcntl_getlk};
use sha2::{Digest, Sha256};

use crate::caller::Caller;
use crate::{Error, ErrorKind, Result};

/// In the data folder. It holds a folder for each project.
pub(super) const PROJECTS: &str = "projects";
const DATABASE: &str = "store.db";
pub(super) const POLL: Duration = Duration::from_millis(2);

/// The folder of one project's store. It need not exist.
#[derive(Debug, Clone)]
pub(super) struct Folder(pub PathBuf);

/// While this lives, no other process removes the folder.
pub(super) struct Tenancy(File);

impl Folder {
    pub fn of(caller: &Caller, project: &Path) -> Result<Self> {
        let data = caller.data_dir().ok_or_else(|| {
            Error::invalid("the store has no folder, because HOME is not set")
                .with_help("set FUMEHOOD_DATA_DIR, XDG_DATA_HOME or HOME")
        })?;
        let digest = Sha256::digest(project.as_os_str().as_bytes());
        Ok(Self(data.join(PROJECTS).join(hex::encode(&digest[..16]))))
    }

    pub fn database(&self) -> PathBuf {
        self.0.join(DATABASE)
    }

    fn log(&self) -> PathBuf {
        self.0.join(format!("{DATABASE}-wal"))
    }

    pub fn log_bytes(&self) -> u64 {
        fs::metadata(self.log()).map_or(0, |log| log.len())
    }

    /// Joins the users of the store, if there is one.
    pub fn enter(&self) -> Result<Option<Tenancy>> {
        self.clear_remains()?;
        let tenancy = self.lock_shared()?;
        Ok(tenancy.filter(|_| self.database().symlink_metadata().is_ok()))
    }

    /// Joins the users of the store, whose file is made if there is none.
    pub fn create(&self) -> Result<Tenancy> {
        self.clear_remains()?;
        let failed = |cause| {
            self.failure("create", cause).with_help("FUMEHOOD_DATA_DIR chooses another folder")
        };
        loop {
            DirBuilder::new().recursive(true).mode(0o700).create(&self.0).map_err(failed)?;
            let Some(tenancy) = self.lock_shared()? else { continue };
            // SQLite gives its other files this one's mode. It is made without a descriptor,
            // because closing one would drop the locks of every connection in this process.
            let owner_only = Mode::RUSR | Mode::WUSR;
            return match rustix::fs::mknodat(
                CWD,
                self.database(),
                FileType::RegularFile,
                owner_only,
                0,
            ) {
                Ok(()) | Err(rustix::io::Errno::EXIST) => Ok(tenancy),
                Err(cause) => Err(failed(cause.into())),
            };
        }
    }

    /// `None` if the folder is not there, or a purge removed it during the wait.
    fn lock_shared(&self) -> Result<Option<Tenancy>> {
        let failed = |cause| self.failure("open", cause);
        let flags = libc::O_DIRECTORY | libc::O_NOFOLLOW;
        let folder = match File::options().read(true).custom_flags(flags).open(&self.0) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
            opened => opened.map_err(failed)?,
        };
        let held = folder.metadata().map_err(failed)?;
        if held.uid() != rustix::process::geteuid().as_raw() {
            let message = format!("the store {} belongs to another user", self.0.display());
            return Err(Error::new(ErrorKind::Denied, message)
                .with_help("set FUMEHOOD_DATA_DIR to a folder of your own"));
        }
        if held.mode() & 0o077 != 0 {
            folder.set_permissions(Permissions::from_mode(0o700)).map_err(failed)?;
        }
        folder.lock_shared().map_err(failed)?;
        let is_current = fs::metadata(&self.0).is_ok_and(|named| named.ino() == held.ino());
        Ok(is_current.then_some(Tenancy(folder)))
    }

    /// The sole right to migrate or purge, which lasts as long as the file stays open. `None` if
    /// another process keeps it for longer than `patience`.
    pub fn lock_upkeep(&self, patience: Duration) -> Result<Option<File>> {
        let mut options = File::options();
        options.append(true).create(true).mode(0o600).custom_flags(libc::O_NOFOLLOW);
        self.lock(options.open(self.0.join("lock")), patience)
    }

    /// Likewise, the turn to empty the log. SQLite keeps no lock on that file for us to disturb.
    pub fn lock_log(&self, patience: Duration) -> Result<Option<File>> {
        self.lock(File::open(self.log()), patience)
    }

    fn lock(&self, opened: io::Result<File>, patience: Duration) -> Result<Option<File>> {
        let failed = |cause| self.failure("lock", cause);
        let (lock, start) = (opened.map_err(failed)?, Instant::now());
        loop {
            match lock.try_lock() {
                Ok(()) => return Ok(Some(lock)),
                Err(TryLockError::Error(cause)) => return Err(failed(cause)),
                Err(TryLockError::WouldBlock) if start.elapsed() >= patience => return Ok(None),
                Err(TryLockError::WouldBlock) => std::thread::sleep(POLL),
            }
        }
    }

    /// Whether a program that takes no tenancy, such as `sqlite3`, has the database open. This
    /// process must not have, because the check would drop its locks.
    pub fn has_foreign_user(&self) -> bool {
        let everything = Flock::from(FlockType::WriteLock);
        let holder = File::open(self.database()).map(|file| fcntl_getlk(file, &everything));
        matches!(holder, Ok(Ok(Some(_))))
    }

    /// Deletes the folder. The rename makes that one step, whenever this process is killed.
    pub fn remove(&self) -> Result<()> {
        self.clear_remains()?;
        fs::rename(&self.0, self.remains()).map_err(|cause| self.failure("delete", cause))?;
        self.clear_remains()
    }

    fn remains(&self) -> PathBuf {
        self.0.with_extension("purged")
    }

    fn clear_remains(&self) -> Result<()> {
        let remains = self.remains();
        match fs::remove_dir_all(&remains) {
            Err(cause) if remains.symlink_metadata().is_ok() => {
                Err(Error::io(format_args!("delete the purged store {}", remains.display()), cause))
            }
            _ => Ok(()),
        }
    }

    pub fn busy(&self) -> Error {
        let message = format!("another process is using the store {}", self.0.display());
        Error::new(ErrorKind::Io, message).with_help("try again once it has ended")
    }

    fn failure(&self, verb: &str, cause: io::Error) -> Error {
        Error::io(format_args!("{verb} the store {}", self.0.display()), cause)
    }
}

impl Tenancy {
    /// Whether nobody else has the store open; if so, nobody can until this is dropped. If not,
    /// the attempt has cost this tenancy its own lock, so it must be dropped as well.
    pub fn is_sole(&self) -> bool {
        self.0.try_lock().is_ok()
    }
}
