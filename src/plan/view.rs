//! What a run sees of the host's files: its grants, less what is hidden or protected in them.

use std::collections::HashSet;
use std::fs::DirBuilder;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use rustix::fs::FileType;

use super::git::{self, Protection};
use super::grants::{Access, Grant, Grants, Source};
use super::root::SHARED_TEMP;
use super::scan::{Findings, Hidden, Reason, Scan};
use super::{Basis, scratch_base, spare_scratch_bases};
use crate::caller::Caller;
use crate::paths::{real_path, within};
use crate::{Error, Result};

#[derive(Default)]
pub(crate) struct View {
    pub grants: Grants,
    /// Each lies in a grant, and none lies beneath another.
    pub hidden: Vec<Hidden>,
    pub protection: Protection,
    /// Git configuration that holds a token, each file with its content less the token.
    pub scrubbed: Vec<(PathBuf, Vec<u8>)>,
    pub(super) sockets: Vec<PathBuf>,
    pub(super) fifos: Vec<PathBuf>,
    pub(super) unhid_any: bool,
}

impl View {
    /// `secrets` are the toolchains' credential files. With `find_sockets`, no folder is skipped.
    pub(super) fn survey(
        basis: &Basis,
        grants: Grants,
        secrets: &[PathBuf],
        find_sockets: bool,
    ) -> Result<Self> {
        let mut found = scan(basis, &grants, find_sockets, &HashSet::new());
        hide_link_targets(&mut found.hidden);
        found.hidden.extend(existing(secrets.iter().cloned(), Reason::Toolchain));
        found.hidden.extend(existing(basis.withheld.iter().cloned(), Reason::Brokered));
        let aliased = aliased_inodes(&found.hidden);
        if !aliased.is_empty() {
            let aliases = scan(basis, &grants, false, &aliased).hidden;
            found
                .hidden
                .extend(aliases.into_iter().filter(|hidden| hidden.reason == Reason::Alias));
        }
        let is_credential = |hidden: &Hidden| {
            let granted = |grant: &Grant| {
                grant.source == Source::Credential && within(&hidden.path, &grant.path)
            };
            !matches!(hidden.reason, Reason::UserPattern | Reason::Brokered)
                && grants.list.iter().any(granted)
        };
        found.hidden.retain(|hidden| !is_credential(hidden));
        found.hidden.extend(own_data(&basis.caller, &grants)?);
        let mut hidden = found.hidden;
        hidden.retain(|hidden| grants.list.iter().any(|grant| within(&hidden.path, &grant.path)));
        hidden.sort_by(|one, other| one.path.cmp(&other.path));
        hidden.dedup_by(|later, earlier| within(&later.path, &earlier.path));
        let mut view =
            Self { grants, hidden, sockets: found.sockets, fifos: found.fifos, ..Self::default() };
        view.unhid_any = found.unhid_any;
        (view.protection, view.scrubbed) = git::examine(&found.repositories, &view);
        Ok(view)
    }

    /// What hides a real path, if anything does.
    pub fn hiding(&self, path: &Path) -> Option<&Hidden> {
        self.hidden.iter().find(|hidden| within(path, &hidden.path))
    }

    /// What can be done at a real path.
    pub fn access(&self, path: &Path) -> Option<Access> {
        self.grants
            .governing(path)
            .filter(|_| self.hiding(path).is_none())
            .map(|grant| grant.access)
    }
}

/// The folders of fumehood itself: the stores, and the private folders of other runs.
fn own_data(caller: &Caller, grants: &Grants) -> Result<Vec<Hidden>> {
    let usual = scratch_base(caller);
    let spares = grants.around(&usual).into_iter().flat_map(|_| spare_scratch_bases(&usual));
    let hide = |path: PathBuf| {
        // Whatever else has such a name is somebody else's, and a link must not be followed.
        let is_folder = path.symlink_metadata().is_ok_and(|stat| stat.is_dir());
        Hidden { path, kind: is_folder.then_some(FileType::Directory), reason: Reason::OtherRuns }
    };
    let mut hidden: Vec<_> = spares.chain([usual.clone()]).map(hide).collect();
    for (index, (path, mut kind)) in caller.data_dirs().map(|dir| real_path(&dir)).enumerate() {
        if let Some(grant) = grants.list.iter().find(|grant| within(&grant.path, &path)) {
            return Err(Error::invalid(format!("cannot grant {}: no run may see fumehood's store", grant.path.display()))
                .with_help("read it with `fumehood history`, or keep the store elsewhere with FUMEHOOD_DATA_DIR"));
        }
        // Where Landlock cannot hide it, it takes a mask, and only what exists can be masked.
        let is_in_temp = SHARED_TEMP.iter().any(|temp| within(&path, temp));
        let needs_mask =
            grants.governing(&path).is_some_and(|grant| grant.access != Access::Read || is_in_temp);
        if index == 0 && kind.is_none() && needs_mask {
            let made = DirBuilder::new().recursive(true).mode(0o700).create(&path);
            kind = made.ok().map(|()| FileType::Directory);
        }
        hidden.push(Hidden { path, kind, reason: Reason::Store });
    }
    Ok(hidden)
}

fn existing(
    paths: impl IntoIterator<Item = PathBuf>,
    reason: Reason,
) -> impl Iterator<Item = Hidden> {
    let present = paths.into_iter().filter(|path| path.exists()).map(|path| real_path(&path));
    present.map(move |(path, kind)| Hidden { path, kind, reason })
}

fn scan(basis: &Basis, grants: &Grants, find_sockets: bool, aliased: &HashSet<u64>) -> Findings {
    let (patterns, mut found) = (&basis.patterns, Findings::default());
    let folders = || grants.list.iter().filter(|grant| grant.is_dir());
    let anchors: Vec<_> =
        folders().filter(|grant| grant.is_scanned()).map(|grant| grant.path.clone()).collect();
    let spared: Vec<_> =
        folders().filter(|grant| !grant.is_scanned()).map(|grant| &*grant.path).collect();
    let mut scan = Scan {
        patterns,
        anchors: &anchors,
        spared: &spared,
        aliased,
        thorough: false,
        found: &mut found,
    };
    for grant in grants.list.iter().filter(|grant| grant.is_scanned() && grant.is_dir()) {
        let mut above = patterns.inherited_at(&grant.path, &anchors);
        above.spared &= grant.source != Source::Project;
        above.spared |= grant.source == Source::Repository;
        scan.thorough = find_sockets || grant.access == Access::Write;
        scan.tree(&grant.path, above);
        scan.found.repositories.extend(git::repositories_around(grant));
    }
    // The user's absolute patterns reach into the trees that are otherwise left alone.
    scan.thorough = false;
    for base in patterns.absolute_bases().filter(|base| base.parent().is_some()) {
        let trees = grants.list.iter().filter(|grant| !grant.is_scanned());
        // The base itself may be a link into such a tree.
        for root in trees
            .filter_map(|grant| innermost(base, &grant.path))
            .chain(base.is_symlink().then_some(base))
        {
            let Ok(stat) = root.symlink_metadata() else { continue };
            let verdict = patterns.judge_path(root, root, stat.is_dir());
            if verdict.hidden && verdict.by_user {
                let kind = Some(FileType::from_raw_mode(stat.mode()));
                scan.found.hidden.push(Hidden {
                    path: root.to_owned(),
                    kind,
                    reason: Reason::UserPattern,
                });
            } else if stat.is_dir() {
                let mut above = verdict.inherited;
                above.spared = true;
                scan.tree(root, above);
            }
        }
    }
    found
}

/// The inner of two paths, if one lies in the other.
fn innermost<'a>(one: &'a Path, other: &'a Path) -> Option<&'a Path> {
    [(one, other), (other, one)]
        .into_iter()
        .find(|(inner, outer)| within(inner, outer))
        .map(|(inner, _)| inner)
}

/// Where a link has a hidden name, the secret is what it leads to. A default pattern on a link
/// hides no folder and no device: `.env` is often a link to a virtual environment or to /dev/null.
fn hide_link_targets(hidden: &mut Vec<Hidden>) {
    hidden.retain_mut(|hidden| {
        if hidden.kind != Some(FileType::Symlink) {
            return true;
        }
        (hidden.path, hidden.kind) = real_path(&hidden.path);
        let is_folder = hidden.kind == Some(FileType::Directory);
        let is_users = hidden.reason == Reason::UserPattern;
        let is_system = within(&hidden.path, "/usr") || within(&hidden.path, "/etc");
        (hidden.kind == Some(FileType::RegularFile) && (is_users || !is_system))
            || (is_folder && is_users)
    });
}

fn aliased_inodes(hidden: &[Hidden]) -> HashSet<u64> {
    let files = hidden.iter().filter(|hidden| hidden.kind == Some(FileType::RegularFile));
    let stats = files.filter_map(|hidden| hidden.path.symlink_metadata().ok());
    stats.filter(|stat| stat.nlink() > 1).map(|stat| stat.ino()).collect()
}
