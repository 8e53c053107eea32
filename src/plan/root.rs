//! Lays out the root of `isolated` as a list of steps.
//!
//! One tmpfs, the stage, holds the new root and what the run must not reach: the masks and the
//! overlay's upper layer. All the run's own folders are plain folders in that root, so that they
//! share one size limit and files can be renamed between them.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{CStr, CString, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use libc::{MOUNT_ATTR_NODEV, MOUNT_ATTR_NOSUID, MOUNT_ATTR_RDONLY};
use rustix::fs::FileType;
use rustix::mount::MountFlags;

use super::c_strings::{c_path, c_string};
use super::grants::{Access, Grant, SYSTEM, Source};
use super::landlock_rules::OwnFolders;
use super::view::View;
use crate::Result;
use crate::paths::{folders_above, within};
use crate::supplies::{Layout, Supplies};
use crate::sys::host::Host;
use crate::text::list_section;

/// Where the stage is mounted while the root is built. No grant comes from beneath it.
pub(crate) const STAGE: &CStr = c"/proc";
pub(crate) const NEW_ROOT: &CStr = c"/proc/root";
/// The overlay's upper layer, in the stage.
pub(crate) const UPPER: &str = "upper";
pub(super) const PRIVATE: &str = "/fumehood";
pub(crate) const SHARED_TEMP: [&str; 3] = ["/tmp", "/var/tmp", "/dev/shm"];
const WRITABLE: u64 = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV;
const READ_ONLY: u64 = WRITABLE | MOUNT_ATTR_RDONLY;
/// A device still works on a read-only mount, and its mode on the host cannot be changed.
const DEVICE: u64 = MOUNT_ATTR_NOSUID | MOUNT_ATTR_RDONLY;

pub(crate) enum RootStep {
    Folder {
        path: CString,
        mode: u32,
    },
    File {
        path: CString,
        content: Vec<u8>,
        mode: u32,
    },
    Link {
        path: CString,
        target: CString,
    },
    Mount {
        kind: &'static CStr,
        target: CString,
        flags: MountFlags,
        options: CString,
    },
    Overlay {
        lower: CString,
        target: CString,
        flags: MountFlags,
        options: CString,
    },
    Bind {
        source: CString,
        target: CString,
        attributes: u64,
    },
    /// A bind in one call, for the system's paths, which no run can have tampered with.
    Attach {
        source: CString,
        target: CString,
    },
    /// Sets attributes on every mount so far. The root itself stays writable.
    Seal {
        attributes: u64,
    },
}

/// The private folders of `isolated`, given the paths that the user grants.
pub(crate) fn layout(is_granted: impl Fn(&Path) -> bool) -> Layout {
    let private = Path::new(PRIVATE);
    let tmp = if is_granted("/tmp".as_ref()) { private.join("tmp") } else { "/tmp".into() };
    Layout { home: private.join("home"), tmp, code: private.join("code") }
}

pub(super) fn own_folders(view: &View) -> OwnFolders {
    let own = |folders: &[&str]| {
        let paths = folders.iter().map(PathBuf::from);
        paths.filter(|path| view.grants.governing(path).is_none()).collect::<Vec<_>>()
    };
    let writable = [own(&SHARED_TEMP), own(&[PRIVATE])].concat();
    OwnFolders { writable, readable: own(&["/proc", "/etc"]), own_root: true }
}

pub(super) struct Inputs<'a> {
    pub view: &'a View,
    pub own: &'a OwnFolders,
    pub layout: &'a Layout,
    pub supplies: &'a Supplies,
    pub etc_files: Vec<(PathBuf, Vec<u8>)>,
    pub host: &'a Host,
    pub landlock_abi: u32,
}

/// The steps, and the index of the first that depends on what was granted.
pub(super) fn steps(inputs: Inputs) -> Result<(Vec<RootStep>, usize)> {
    let mounts = inputs.view.grants.effective();
    let mut root = Root { steps: Vec::new(), staged: 0, inputs };
    root.steps.push(RootStep::Folder { path: NEW_ROOT.into(), mode: 0o755 });
    root.attach(NEW_ROOT.into(), "".as_ref())?;
    root.skeleton(&mounts)?;
    let covers = root.covers();
    let is_plain = |grant: &&Grant| {
        let is_ordinary = grant.is_dir() || grant.kind == FileType::RegularFile;
        grant.source == Source::System
            && grant.access == Access::Read
            && is_ordinary
            && !covers.keys().any(|path| within(path, &grant.path))
    };
    let (system, others): (Vec<_>, Vec<_>) = mounts.into_iter().partition(is_plain);
    root.system_mounts(&system)?;
    let first_for_grants = root.steps.len();
    for grant in others {
        root.mount_grant(grant, &covers)?;
    }
    root.lay_covers(&covers)?;
    Ok((root.steps, first_for_grants))
}

enum Node<'a> {
    Folder(u32),
    File(&'a [u8], u32),
    Link(&'a Path),
}

/// What is mounted over a path inside a grant.
enum Cover<'a> {
    Mask { is_dir: bool },
    ReadOnly,
    Copy(&'a [u8]),
}

struct Root<'a> {
    inputs: Inputs<'a>,
    steps: Vec<RootStep>,
    staged: usize,
}

fn in_new_root(path: &Path) -> Result<CString> {
    c_string([NEW_ROOT.to_bytes(), path.as_os_str().as_bytes()].concat())
}

fn in_stage(name: &str) -> Result<CString> {
    c_string([STAGE.to_bytes(), b"/", name.as_bytes()].concat())
}

impl<'a> Root<'a> {
    /// Every folder, file and link of the root itself. They come before any mount of the host's, so
    /// none of them can land on the host.
    fn skeleton(&mut self, mounts: &[&Grant]) -> Result<()> {
        let Inputs { view, layout, supplies, .. } = self.inputs;
        // Sorted as bytes, a folder comes before what is in it.
        let mut nodes = BTreeMap::<OsString, Node>::new();
        let mut add = |path: &Path, node| {
            nodes.entry(path.into()).or_insert(node);
            for folder in folders_above(path) {
                if nodes.contains_key(folder.as_os_str()) {
                    break;
                }
                nodes.insert(folder.into(), Node::Folder(0o755));
            }
        };
        SHARED_TEMP.iter().for_each(|path| add(path.as_ref(), Node::Folder(0o1777)));
        [&layout.home, &layout.tmp, &layout.code]
            .iter()
            .for_each(|path| add(path, Node::Folder(0o700)));
        ["/proc", "/dev/pts"].iter().for_each(|path| add(path.as_ref(), Node::Folder(0o755)));
        list_section(SYSTEM, "devices").for_each(|path| add(path.as_ref(), Node::File(b"", 0)));
        for (link, target) in [
            ("/dev/fd", "/proc/self/fd"),
            ("/dev/stdin", "/proc/self/fd/0"),
            ("/dev/stdout", "/proc/self/fd/1"),
            ("/dev/stderr", "/proc/self/fd/2"),
            ("/dev/ptmx", "pts/ptmx"),
        ] {
            add(link.as_ref(), Node::Link(target.as_ref()));
        }
        self.inputs
            .etc_files
            .iter()
            .for_each(|(path, content)| add(path, Node::File(content, 0o644)));
        supplies
            .files
            .iter()
            .for_each(|(path, content)| add(path, Node::File(content, super::file_mode(content))));
        supplies.links.iter().for_each(|(path, target)| add(path, Node::Link(target)));
        let is_outside_grants = |path: &Path| view.grants.around(path).is_none();
        for (link, target) in
            view.grants.resolver.links.iter().filter(|(link, _)| is_outside_grants(link))
        {
            add(link, Node::Link(target));
        }
        for grant in mounts.iter().filter(|grant| is_outside_grants(&grant.path)) {
            add(&grant.path, if grant.is_dir() { Node::Folder(0o755) } else { Node::File(b"", 0) });
        }
        for (path, node) in nodes {
            let path = in_new_root(path.as_ref())?;
            self.steps.push(match node {
                Node::Folder(mode) => RootStep::Folder { path, mode },
                Node::File(content, mode) => RootStep::File { path, content: content.into(), mode },
                Node::Link(target) => RootStep::Link { path, target: c_path(target)? },
            });
        }
        Ok(())
    }

    /// What every run has. Each group is sealed before the next, which needs more rights.
    fn system_mounts(&mut self, system: &[&Grant]) -> Result<()> {
        system.iter().try_for_each(|grant| self.attach(c_path(&grant.path)?, &grant.path))?;
        // Read-only, because root could change the mode of the host's entries through it. PID 1 is
        // left out, because its command line is the caller's.
        self.mount_fresh(
            c"proc",
            "/proc",
            MountFlags::NODEV | MountFlags::RDONLY,
            c"hidepid=ptraceable",
        )?;
        let for_root =
            list_section(SYSTEM, "proc-masked-for-root").filter(|_| self.inputs.host.uid == 0);
        let masked = list_section(SYSTEM, "proc-masked")
            .chain(for_root)
            .map(|name| Path::new("/proc").join(name));
        for path in masked.filter(|path| path.exists()).collect::<Vec<_>>() {
            self.attach(c"/dev/null".into(), &path)?;
        }
        self.steps.push(RootStep::Seal { attributes: READ_ONLY });
        for device in
            list_section(SYSTEM, "devices").map(Path::new).filter(|device| device.exists())
        {
            self.attach(c_path(device)?, device)?;
        }
        self.steps.push(RootStep::Seal { attributes: DEVICE });
        self.mount_fresh(
            c"devpts",
            "/dev/pts",
            MountFlags::empty(),
            c"newinstance,ptmxmode=0666,mode=0620,max=256",
        )
    }

    fn mount_fresh(
        &mut self,
        kind: &'static CStr,
        path: &str,
        flags: MountFlags,
        options: &CStr,
    ) -> Result<()> {
        let (target, flags) =
            (in_new_root(path.as_ref())?, flags | MountFlags::NOSUID | MountFlags::NOEXEC);
        self.steps.push(RootStep::Mount { kind, target, flags, options: options.into() });
        Ok(())
    }

    fn attach(&mut self, source: CString, path: &Path) -> Result<()> {
        self.steps.push(RootStep::Attach { source, target: in_new_root(path)? });
        Ok(())
    }

    fn covers(&self) -> BTreeMap<&'a Path, Cover<'a>> {
        let view = self.inputs.view;
        let access = |path: &Path| view.grants.governing(path).map(|grant| grant.access);
        let mut covers = BTreeMap::new();
        covers.extend(view.protection.read_only.iter().map(|path| (&**path, Cover::ReadOnly)));
        covers.extend(view.scrubbed.iter().map(|(path, content)| (&**path, Cover::Copy(content))));
        let is_named = |path: &Path| {
            view.grants.list.iter().any(|grant| grant.path == path && grant.access == Access::Write)
        };
        let sockets = view.sockets.iter().filter(|_| self.inputs.landlock_abi < 9);
        // A read-only mount does not keep a FIFO from being written.
        let fifos = view.fifos.iter().filter(|path| {
            access(path) == Some(Access::Read) && self.inputs.own.lend_rights_to(path)
        });
        for path in
            sockets.chain(fifos).filter(|path| !is_named(path) && view.hiding(path).is_none())
        {
            covers.insert(path, Cover::Mask { is_dir: false });
        }
        for hidden in view.hidden.iter().filter(|hidden| hidden.kind.is_some()) {
            // Landlock would let the names in a hidden folder be listed.
            let is_dir = hidden.kind == Some(FileType::Directory);
            if is_dir
                || access(&hidden.path) != Some(Access::Read)
                || self.inputs.own.lend_rights_to(&hidden.path)
            {
                covers.insert(&hidden.path, Cover::Mask { is_dir });
            }
        }
        covers
    }

    fn mount_grant(&mut self, grant: &Grant, covers: &BTreeMap<&Path, Cover>) -> Result<()> {
        let (path, source, view) = (&*grant.path, c_path(&grant.path)?, self.inputs.view);
        let covered =
            covers.keys().copied().chain(view.protection.absent.iter().map(|path| &**path));
        let mut covered = covered.filter(|inner| within(inner, path)).peekable();
        let devices = if within(path, "/dev") { MOUNT_ATTR_NODEV } else { 0 };
        match grant.access {
            Access::Overlay => self.overlay(path),
            _ if !grant.is_dir() && grant.kind != FileType::RegularFile => {
                self.bind(source, path, DEVICE)
            }
            Access::Read
                if grant.is_dir()
                    && covered.peek().is_some()
                    && self.inputs.own.lend_rights_to(path)
                    && self.inputs.host.has_overlay =>
            {
                self.shield(path)
            }
            Access::Read => self.bind(source, path, READ_ONLY & !devices),
            Access::Write => {
                let between =
                    |folder: &&Path| within(folder, path) && *folder != path && folder.exists();
                let pins: BTreeSet<_> =
                    covered.flat_map(|inner| folders_above(inner).filter(between)).collect();
                self.pin(&source, path, &pins)?;
                self.bind(source, path, WRITABLE & !devices)
            }
        }
    }

    /// Keeps the folders above a covered path from being renamed. The kernel refuses to rename a
    /// mount point, by whichever mount it is reached. So the pins go into a first copy of the grant,
    /// beneath the one in use, where they do not split it into several file systems.
    fn pin(&mut self, source: &CStr, grant: &Path, folders: &BTreeSet<&Path>) -> Result<()> {
        if !folders.is_empty() {
            self.bind(source.into(), grant, READ_ONLY)?;
            let empty = self.stage_folder(0)?;
            folders
                .iter()
                .rev()
                .try_for_each(|folder| self.bind(empty.clone(), folder, READ_ONLY))?;
        }
        Ok(())
    }

    fn overlay(&mut self, project: &Path) -> Result<()> {
        let (upper, work) = (in_stage(UPPER)?, self.stage_folder(0o700)?);
        let mode = project.metadata().map_or(0o755, |stat| stat.mode() & 0o777);
        let options = format!(
            "lowerdir=.,upperdir={},workdir={},userxattr",
            upper.to_string_lossy(),
            work.to_string_lossy()
        );
        self.steps.push(RootStep::Folder { path: upper, mode: mode | 0o700 });
        self.mount_overlay(project, MountFlags::empty(), options)
    }

    /// A mask falls away when the host replaces the file beneath it. On a read-only overlay of the
    /// grant it stays.
    fn shield(&mut self, grant: &Path) -> Result<()> {
        let options =
            format!("lowerdir=.:{},userxattr", self.stage_folder(0o755)?.to_string_lossy());
        self.mount_overlay(grant, MountFlags::RDONLY, options)
    }

    fn mount_overlay(&mut self, path: &Path, flags: MountFlags, options: String) -> Result<()> {
        let (target, flags) =
            (self.stage_folder(0o700)?, flags | MountFlags::NOSUID | MountFlags::NODEV);
        self.steps.push(RootStep::Overlay {
            lower: c_path(path)?,
            target: target.clone(),
            flags,
            options: c_string(options)?,
        });
        self.bind(target, path, WRITABLE)
    }

    /// Outer covers come first, so that a mask inside a protected folder is not covered up again.
    fn lay_covers(&mut self, covers: &BTreeMap<&Path, Cover>) -> Result<()> {
        if covers.is_empty() {
            return Ok(());
        }
        let (file_mask, folder_mask) = (self.stage_file(b"", 0)?, self.stage_folder(0)?);
        for (path, cover) in covers {
            let source = match cover {
                Cover::Mask { is_dir: true } => folder_mask.clone(),
                Cover::Mask { is_dir: false } => file_mask.clone(),
                Cover::ReadOnly => in_new_root(path)?,
                Cover::Copy(content) => self.stage_file(content, 0o644)?,
            };
            self.bind(source, path, READ_ONLY)?;
        }
        Ok(())
    }

    fn bind(&mut self, source: CString, path: &Path, attributes: u64) -> Result<()> {
        self.steps.push(RootStep::Bind { source, target: in_new_root(path)?, attributes });
        Ok(())
    }

    fn stage_name(&mut self) -> Result<CString> {
        self.staged += 1;
        in_stage(&self.staged.to_string())
    }

    fn stage_folder(&mut self, mode: u32) -> Result<CString> {
        let path = self.stage_name()?;
        self.steps.push(RootStep::Folder { path: path.clone(), mode });
        Ok(path)
    }

    fn stage_file(&mut self, content: &[u8], mode: u32) -> Result<CString> {
        let path = self.stage_name()?;
        self.steps.push(RootStep::File { path: path.clone(), content: content.into(), mode });
        Ok(path)
    }
}
