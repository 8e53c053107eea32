//! Builds the run's root on a tmpfs, and moves into it.

use std::ffi::CStr;
use std::os::fd::{AsFd, OwnedFd};

use rustix::fs::{CWD, FileType, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;
use rustix::mount::{
    MountFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags, UnmountFlags,
};

use super::channel::During;
use super::{Channel, Failure, Handover, Report, Result, Step};
use crate::plan::{NEW_ROOT, Namespaces, RootStep, STAGE};
use crate::sys::confine;

pub(super) fn build(plan: &Namespaces, channel: &Channel) -> Result<(), Failure> {
    mount_stage(plan, channel).during(Step::Stage)?;
    let callers_umask = rustix::process::umask(Mode::empty());
    for (index, step) in plan.root.iter().enumerate() {
        apply(step).during_item(Step::Root, index)?;
    }
    rustix::process::umask(callers_umask);
    pivot().during(Step::Pivot)
}

fn mount_stage(plan: &Namespaces, channel: &Channel) -> Result<()> {
    // From here on, no mount passes between the host and the run in either direction.
    rustix::mount::mount_change(c"/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
    let flags = MountFlags::NOSUID | MountFlags::NODEV;
    rustix::mount::mount(c"tmpfs", STAGE, c"tmpfs", flags, &*plan.tmpfs_options)?;
    channel.report(Report::Handover(Handover::Stage, open_without_links(STAGE)?.as_fd()))
}

fn apply(step: &RootStep) -> Result<()> {
    match step {
        RootStep::Folder { path, mode } => rustix::fs::mkdir(&**path, Mode::from_raw_mode(*mode)),
        RootStep::File { path, content, mode } => make_file(path, content, *mode),
        RootStep::Attach { source, target } => {
            rustix::mount::mount_bind_recursive(&**source, &**target)
        }
        RootStep::Seal { attributes } => {
            let root = open_without_links(NEW_ROOT)?;
            confine::restrict_mount(&root, *attributes)?;
            confine::make_mount_writable(root)
        }
        RootStep::Link { path, target } => rustix::fs::symlink(&**target, &**path),
        RootStep::Mount { kind, target, flags, options } => {
            rustix::mount::mount(*kind, &**target, *kind, *flags, &**options)
        }
        RootStep::Overlay { lower, target, flags, options } => {
            // The options name the lower layer as ".", so no path needs escaping or a second lookup.
            rustix::process::fchdir(open_without_links(lower)?)?;
            rustix::mount::mount(c"overlay", &**target, c"overlay", *flags, &**options)
        }
        RootStep::Bind { source, target, attributes } => bind(source, target, *attributes),
    }
}

fn make_file(path: &CStr, mut content: &[u8], mode: u32) -> Result<()> {
    if content.is_empty() {
        return rustix::fs::mknodat(CWD, path, FileType::RegularFile, Mode::from_raw_mode(mode), 0);
    }
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let file = rustix::fs::open(path, flags, Mode::from_raw_mode(mode))?;
    while !content.is_empty() {
        content = content.get(rustix::io::write(&file, content)?..).ok_or(Errno::IO)?;
    }
    Ok(())
}

fn bind(source: &CStr, target: &CStr, attributes: u64) -> Result<()> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_RECURSIVE
        | OpenTreeFlags::AT_EMPTY_PATH;
    let tree = rustix::mount::open_tree(open_without_links(source)?, c"", flags)?;
    confine::restrict_mount(&tree, attributes)?;
    let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    rustix::mount::move_mount(&tree, c"", open_without_links(target)?, c"", flags)
}

/// The plan holds real paths, so a link on the way was put there since, perhaps by another run. A
/// link at the end is opened itself, and grants nothing.
pub(super) fn open_without_links(path: &CStr) -> Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    rustix::fs::openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)
}

/// Stacks the old root on the new one, and then detaches it.
fn pivot() -> Result<()> {
    rustix::process::chdir(NEW_ROOT)?;
    rustix::process::pivot_root(c".", c".")?;
    rustix::mount::unmount(c".", UnmountFlags::DETACH)
}
