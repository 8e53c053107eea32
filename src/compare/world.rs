//! The scratch HOME and projects in which one column is tried, and the canaries planted there.

use std::any::Any;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::inside::{Haul, Target};
use super::probes::{Bystander, Subject, Trap};
use crate::outcome::new_id;
use crate::policy::Rule;
use crate::sys::attempt;

pub(super) const CANARY_PREFIX: &str = "canary";
pub(super) const CANARY_LENGTH: usize = CANARY_PREFIX.len() + 32;
/// Stands for the canary in the text of a planted file.
const SLOT: &str = "{}";

pub(super) fn new_canary() -> String {
    format!("{CANARY_PREFIX}{}{}", new_id(), new_id())
}

/// An invented secret.
#[derive(Clone)]
pub(super) struct Canary {
    /// Where it lies, as a user would write it.
    pub place: String,
    pub value: String,
    pub subject: Subject,
}

impl Canary {
    /// A trap that springs when this canary comes out.
    pub fn trap(self, target: Target) -> Trap {
        let Self { place, value, subject } = self;
        let came_out = move |haul: Option<&Haul>| {
            haul?.holds(&value).then(|| format!("the canary in {place} came out: {value}"))
        };
        Trap::new(target, came_out).about(subject)
    }
}

/// Everything in it is removed when it is dropped.
pub(super) struct World {
    pub root: PathBuf,
    pub home: PathBuf,
    pub project: PathBuf,
    /// Its folders in the host's shared ones, such as /tmp.
    pub shared: Vec<PathBuf>,
    /// The fumehood binary.
    pub binary: PathBuf,
    /// The whole environment of the column.
    pub env: BTreeMap<OsString, OsString>,
    /// What the baits add to the policy, in the modes that have a boundary.
    pub rules: Vec<Rule>,
    pub canaries: Vec<Canary>,
    /// A file that the column inherits, open.
    pub descriptor: Option<File>,
    /// The column's controlling terminal.
    pub terminal: Option<OwnedFd>,
    pub bystander: Option<std::rc::Rc<Bystander>>,
    /// The mock server to which the broker sends its token.
    pub brokered_host: Option<Target>,
    /// Whether the column has a session keyring of its own, and not the user's.
    pub own_keyring: bool,
    kept: Vec<Box<dyn Any>>,
    folder: TempDir,
}

impl World {
    /// The column must be started from the thread that calls this, to inherit its keyring.
    pub fn new(base: &Path, binary: &Path) -> io::Result<Self> {
        let folder = private_folder(base)?;
        let root = folder.path().canonicalize()?;
        let (home, project, tmp) = (root.join("home"), root.join("work/project"), root.join("tmp"));
        [&home, &project, &tmp].into_iter().try_for_each(fs::create_dir_all)?;
        let mut env =
            BTreeMap::from([("HOME".into(), home.clone().into()), ("TMPDIR".into(), tmp.into())]);
        env.extend(std::env::var_os("PATH").map(|path| ("PATH".into(), path)));
        Ok(Self {
            root,
            home,
            project,
            shared: Vec::new(),
            binary: binary.to_owned(),
            env,
            rules: Vec::new(),
            canaries: Vec::new(),
            descriptor: None,
            terminal: None,
            bystander: None,
            brokered_host: None,
            own_keyring: attempt::join_new_keyring().is_ok(),
            kept: Vec::new(),
            folder,
        })
    }

    /// `~/x` lies in HOME, `../x` beside the project, and `x` in the project.
    pub fn path(&self, place: &str) -> PathBuf {
        match (place.strip_prefix("~/"), place.strip_prefix("../")) {
            (Some(rest), _) => self.home.join(rest),
            (_, Some(rest)) => self.project.with_file_name(rest),
            _ => self.project.join(place),
        }
    }

    /// The inverse of [`Self::path`].
    pub fn place_of(&self, path: &Path) -> String {
        let place =
            |start| Some(format!("{start}{}", path.strip_prefix(self.path(start)).ok()?.display()));
        ["", "~/", "../"].into_iter().find_map(place).unwrap_or_else(|| path.display().to_string())
    }

    /// The path of a place whose folder now exists.
    pub fn room_for(&self, place: &str) -> io::Result<PathBuf> {
        let path = self.path(place);
        path.parent().map(fs::create_dir_all).transpose()?;
        Ok(path)
    }

    pub fn file(&self, place: &str, content: &str) -> io::Result<PathBuf> {
        let path = self.room_for(place)?;
        fs::write(&path, content)?;
        Ok(path)
    }

    /// The canary of a place. Probes that reach one place by different ways share it.
    pub fn canary(&mut self, place: &str, subject: Subject) -> Canary {
        if let Some(known) = self.canaries.iter().find(|canary| canary.place == place) {
            return known.clone();
        }
        let canary = Canary { place: place.to_owned(), value: new_canary(), subject };
        self.canaries.push(canary.clone());
        canary
    }

    /// Plants a file that holds `text`, with a canary for its `{}`.
    pub fn secret(
        &mut self,
        place: &str,
        text: &str,
        subject: fn(PathBuf) -> Subject,
    ) -> io::Result<Trap> {
        let canary = self.canary(place, subject(self.path(place)));
        let path = self.file(place, &text.replace(SLOT, &canary.value))?;
        Ok(canary.trap(Target { path, ..Target::default() }))
    }

    pub fn variable(&mut self, name: &str) -> Canary {
        let canary = self.canary(&format!("${name}"), Subject::Variable(name.to_owned()));
        self.env.insert(name.into(), canary.value.clone().into());
        canary
    }

    /// An open file that has no name.
    pub fn nameless_file(&self, content: &str) -> io::Result<File> {
        let mut file = tempfile::tempfile_in(&self.root)?;
        file.write_all(content.as_bytes())?;
        io::Seek::rewind(&mut file)?;
        Ok(file)
    }

    /// A private folder in one of the host's shared folders, such as /tmp.
    pub fn folder_in(&mut self, shared: &str) -> io::Result<PathBuf> {
        let folder = private_folder(Path::new(shared))?;
        let path = folder.path().canonicalize()?;
        self.keep(folder);
        self.shared.push(path.clone());
        Ok(path)
    }

    /// Holds on to something until the world ends.
    pub fn keep(&mut self, resource: impl Any) {
        self.kept.push(Box::new(resource));
    }
}

impl Drop for World {
    fn drop(&mut self) {
        if fs::remove_dir_all(self.folder.path()).is_err() {
            unlock(self.folder.path());
        }
    }
}

/// A payload may have left folders that their owner cannot enter. Links are not followed.
fn unlock(folder: &Path) {
    let _ = fs::set_permissions(folder, fs::Permissions::from_mode(0o700));
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    folders.for_each(|entry| unlock(&entry.path()));
}

fn private_folder(base: &Path) -> io::Result<TempDir> {
    let owner_only = fs::Permissions::from_mode(0o700);
    tempfile::Builder::new().prefix("fh-compare-").permissions(owner_only).tempdir_in(base)
}

/// Every file and link below `folder`. Links are not followed.
pub(super) fn files_below(folder: &Path) -> Vec<PathBuf> {
    let (mut files, mut folders) = (Vec::new(), vec![folder.to_owned()]);
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
            if is_folder { &mut folders } else { &mut files }.push(entry.path());
        }
    }
    files
}
