//! Every file in every data folder, and what each store holds.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rusqlite::TransactionBehavior;
use serde::Serialize;

use super::Store;
use super::database::Database;
use super::entry::Time;
use super::fault::Attempt;
use super::folder::{Folder, PROJECTS};
use super::purge::BEYOND_A_PURGE;
use super::schema::{self, Meta};
use super::tally::Contents;
use crate::caller::Caller;
use crate::{Error, Result};

#[derive(Debug, Clone, Serialize)]
pub(crate) struct Inventory {
    pub time: Time,
    /// The folder in use. Stores in the others that the environment names are listed too.
    pub data_dir: Option<String>,
    pub projects: Vec<ProjectInventory>,
    pub disk_bytes: u64,
    pub note: &'static str,
}

#[derive(Debug, Clone, Default, Serialize)]
pub(crate) struct ProjectInventory {
    /// `None` if the store cannot be read.
    pub project: Option<String>,
    pub folder: String,
    pub files: Vec<DataFile>,
    pub disk_bytes: u64,
    #[serde(flatten)]
    pub contents: Contents,
    /// A purge has deleted its rows, but their text may still be in the files.
    pub unfinished_purge: bool,
    /// Why the store cannot be read.
    pub error: Option<String>,
}

#[derive(Debug, Clone, Serialize)]
pub(crate) struct DataFile {
    pub path: String,
    pub bytes: u64,
}

impl Inventory {
    /// Of one project, or of all.
    pub fn take(caller: &Caller, project: Option<&Path>) -> Result<Self> {
        let only = project.map(|project| Folder::of(caller, project)).transpose()?;
        let is_wanted = |folder: &PathBuf| {
            only.as_ref().is_none_or(|only| only.0.file_stem() == folder.file_stem())
        };
        let (mut projects, mut seen) = (Vec::new(), Vec::new());
        for data in caller.data_dirs() {
            let real = data.canonicalize().unwrap_or_else(|_| data.clone());
            if !seen.contains(&real) {
                let folders = children(&data.join(PROJECTS))?.into_iter().filter(is_wanted);
                projects.extend(folders.filter_map(|folder| ProjectInventory::of(&Folder(folder))));
                seen.push(real);
            }
        }
        projects.sort_by(|a, b| a.project.cmp(&b.project));
        Ok(Self {
            time: Time::now(),
            data_dir: caller.data_dir().map(|data| data.display().to_string()),
            disk_bytes: projects.iter().map(|project| project.disk_bytes).sum(),
            projects,
            note: BEYOND_A_PURGE,
        })
    }
}

impl ProjectInventory {
    /// `None` if the folder has gone, as what a killed purge left does when it is looked at.
    fn of(folder: &Folder) -> Option<Self> {
        let mut inventory = Self::default();
        // A store that cannot be read is still data that a review must know of.
        if let Err(fault) = inventory.open_and_read(folder) {
            inventory.error = Some(fault.explain(&folder.database()).to_string());
        }
        inventory.list_files(folder);
        folder.0.exists().then_some(inventory)
    }

    fn open_and_read(&mut self, folder: &Folder) -> Attempt<()> {
        let Some(tenancy) = folder.enter()? else { return Ok(()) };
        let database = Database::open(folder, tenancy, None)?;
        database.transact(TransactionBehavior::Deferred, |db| self.read(db))
    }

    fn read(&mut self, db: &rusqlite::Connection) -> Attempt<()> {
        let project: Option<Vec<u8>> = schema::get(db, Meta::Project)?;
        self.project = project.map(|path| OsStr::from_bytes(&path).display().to_string());
        self.unfinished_purge = schema::get::<String>(db, Meta::UnfinishedPurge)?.is_some();
        self.contents = Contents::count(db, "TRUE", &[])?;
        Ok(())
    }

    fn list_files(&mut self, folder: &Folder) {
        self.folder = folder.0.display().to_string();
        for path in children(&folder.0).unwrap_or_default() {
            if let Ok(file) = path.symlink_metadata() {
                self.files.push(DataFile { path: path.display().to_string(), bytes: file.len() });
                self.disk_bytes += file.len();
            }
        }
    }
}

impl Store {
    /// This project's files, and its counts by session.
    #[cfg_attr(not(feature = "mcp"), allow(dead_code, reason = "only the MCP server asks"))]
    pub fn stats(&mut self) -> Result<ProjectInventory> {
        let mut inventory = ProjectInventory::default();
        self.read(|db, _| inventory.read(db))?;
        inventory.project = Some(self.files.project.display().to_string());
        inventory.list_files(&self.folder);
        Ok(inventory)
    }
}

fn children(folder: &Path) -> Result<Vec<PathBuf>> {
    let listed =
        fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<_> = match listed {
        Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => Vec::new(),
        listed => {
            listed.map_err(|cause| Error::io(format_args!("list {}", folder.display()), cause))?
        }
    };
    paths.sort();
    Ok(paths)
}
