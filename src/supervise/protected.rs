//! Deals with protected git paths that did not exist before a run, and so could not be mounted over.

use std::ffi::CString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::tree;
use crate::paths::open_real;
use crate::plan::View;
use crate::{Denial, DenialKind};

/// Moves a protected path aside that did not exist before the run. It is kept, because the user may
/// have made it meanwhile.
pub(super) fn set_aside(path: &Path, view: &View, run_id: &str) -> Option<Denial> {
    reopen_folders_above(path, view);
    path.symlink_metadata().ok()?;
    // The run may have made a link of a folder on the way that did not exist either.
    let (folder, name) = path
        .ancestors()
        .find_map(|path| Some((open_real(path.parent()?).ok()?, path.file_name()?)))?;
    let new_name = format!("{}.refused-{run_id}", name.display());
    let note = match rustix::fs::renameat(&folder, name, &folder, &new_name) {
        Ok(()) => format!("this protected path appeared during the run, and is now {new_name}"),
        Err(errno) => format!(
            "this protected path appeared, and cannot be moved ({errno}); do not run git there"
        ),
    };
    Some(Denial { note: Some(note), ..Denial::new(DenialKind::FileWrite, path.to_string_lossy()) })
}

/// A run could close a folder to keep us from what it planted there, until the user opens it again.
fn reopen_folders_above(path: &Path, view: &View) {
    let Some(grant) = view.grants.governing(path) else { return };
    let folders: Vec<_> =
        path.ancestors().skip(1).take_while(|folder| folder.starts_with(&grant.path)).collect();
    for folder in folders.into_iter().rev() {
        if let Ok(name) = CString::new(folder.as_os_str().as_bytes()) {
            let _ = tree::force_open(rustix::fs::CWD, &name);
        }
    }
}
