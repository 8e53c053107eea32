//! Turns a view into Landlock rules.

use std::collections::HashSet;
use std::ffi::CString;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use landlock::{
    ABI, Access as _, AccessFs, AccessNet, BitFlags, CompatLevel, Compatible, RulesetAttr, Scope,
};
use rustix::fs::FileType;

use super::c_strings::c_path;
use super::grants::{Access, SYSTEM};
use super::view::View;
use crate::paths::{folders_above, within};
use crate::text::list_section;
use crate::{Error, ErrorKind, Result};

type Rights = BitFlags<AccessFs>;

pub(crate) struct PathRule {
    /// As the payload sees it.
    pub path: CString,
    pub rights: u64,
    /// Whether the run is pointless without it. Others may vanish before the launch.
    pub required: bool,
}

/// An empty ruleset that handles every right and scope of this ABI.
pub(super) fn new_ruleset(abi: u32, closes_network: bool) -> Result<OwnedFd> {
    let abi = ABI::from(abi as i32);
    let create = || {
        let mut ruleset = landlock::Ruleset::default()
            .set_compatibility(CompatLevel::HardRequirement)
            .handle_access(AccessFs::from_all(abi))?;
        if closes_network && !AccessNet::from_all(abi).is_empty() {
            ruleset = ruleset.handle_access(AccessNet::from_all(abi))?;
        }
        if !Scope::from_all(abi).is_empty() {
            ruleset = ruleset.scope(Scope::from_all(abi))?;
        }
        ruleset.create()
    };
    let failed = |cause: &dyn std::fmt::Display| {
        Error::new(ErrorKind::Setup, format!("cannot make a Landlock ruleset: {cause}"))
            .with_help("`fumehood doctor` shows what this host offers")
    };
    Option::from(create().map_err(|cause| failed(&cause))?)
        .ok_or_else(|| failed(&"none was returned"))
}

pub(super) fn device_rights(abi: u32) -> u64 {
    (AccessFs::from_file(ABI::from(abi as i32)) & !(AccessFs::Execute | AccessFs::ResolveUnix))
        .bits()
}

/// The run's own folders, which no grant covers.
pub(super) struct OwnFolders {
    pub writable: Vec<PathBuf>,
    pub readable: Vec<PathBuf>,
    /// Whether the root is the run's own, so that listing it shows nothing of the host.
    pub own_root: bool,
}

impl OwnFolders {
    /// A rule on one of these reaches the grants mounted beneath it, so Landlock cannot hide
    /// anything there.
    pub fn lend_rights_to(&self, path: &Path) -> bool {
        self.writable.iter().chain(&self.readable).any(|folder| within(path, folder))
    }
}

pub(super) fn rules(view: &View, own: &OwnFolders, abi: u32) -> Result<Vec<PathRule>> {
    let mut builder = Builder {
        abi: ABI::from(abi as i32),
        rules: Vec::new(),
        closed: HashSet::new(),
        split: HashSet::new(),
    };
    builder.closed.extend(view.hidden.iter().map(|hidden| &*hidden.path));
    // A scrubbed file has a rule of its own, on the copy. If the host replaces the original, the
    // copy falls away and the new file has no rule.
    let scrubbed = view.scrubbed.iter().map(|(path, _)| &**path).filter(|_| own.own_root);
    builder.split =
        builder.closed.iter().copied().chain(scrubbed).flat_map(folders_above).collect();

    let (read, write) = (AccessFs::from_read(builder.abi), builder.write_rights());
    own.writable.iter().try_for_each(|folder| builder.add(folder, write, true))?;
    own.readable.iter().try_for_each(|folder| builder.add(folder, read, true))?;
    let device = Rights::from_bits_truncate(device_rights(abi));
    list_section(SYSTEM, "devices")
        .try_for_each(|path| builder.add(path.as_ref(), device, false))?;
    if own.own_root {
        builder.add("/".as_ref(), AccessFs::ReadDir.into(), true)?;
        builder.add("/dev/pts".as_ref(), device, true)?;
    }
    for grant in view.grants.effective() {
        let inherits = grant.access == Access::Read && own.lend_rights_to(&grant.path);
        if inherits || view.hiding(&grant.path).is_some() {
            continue;
        }
        let rights = match (grant.access, grant.kind) {
            (Access::Read, FileType::Directory) => {
                builder.read_tree(&grant.path, grant.is_scanned())?;
                continue;
            }
            (Access::Read, _) => read & AccessFs::from_file(builder.abi),
            (_, FileType::Directory) if within(&grant.path, "/dev") => write | device,
            (_, FileType::Directory) => write,
            (_, FileType::Socket) => AccessFs::from_file(builder.abi),
            _ if grant.is_device() => device,
            _ => write & AccessFs::from_file(builder.abi),
        };
        builder.add(&grant.path, rights, grant.is_scanned())?;
    }
    Ok(builder.rules)
}

struct Builder<'a> {
    abi: ABI,
    rules: Vec<PathRule>,
    /// Paths that get no rule.
    closed: HashSet<&'a Path>,
    /// Folders above those, whose entries are granted one by one.
    split: HashSet<&'a Path>,
}

impl Builder<'_> {
    /// A run can connect to the sockets that it made itself without `ResolveUnix`.
    fn write_rights(&self) -> Rights {
        AccessFs::from_all(self.abi)
            & !(AccessFs::MakeChar
                | AccessFs::MakeBlock
                | AccessFs::IoctlDev
                | AccessFs::ResolveUnix)
    }

    fn add(&mut self, path: &Path, rights: Rights, required: bool) -> Result<()> {
        self.rules.push(PathRule { path: c_path(path)?, rights: rights.bits(), required });
        Ok(())
    }

    /// Landlock only adds rights. So a folder that holds a hidden file may be listed and not read,
    /// and the file's siblings get a rule each. That holds even if the host replaces the file.
    fn read_tree(&mut self, folder: &Path, required: bool) -> Result<()> {
        if !self.split.contains(folder) {
            return self.add(folder, AccessFs::from_read(self.abi), required);
        }
        self.add(folder, AccessFs::ReadDir.into(), required)?;
        for entry in folder.read_dir().into_iter().flatten().flatten() {
            let (path, Ok(kind)) = (entry.path(), entry.file_type()) else { continue };
            if self.closed.contains(&*path) {
                continue;
            } else if kind.is_dir() {
                self.read_tree(&path, false)?;
            } else if kind.is_file() {
                self.add(&path, AccessFs::ReadFile | AccessFs::Execute, false)?;
            }
        }
        Ok(())
    }
}
