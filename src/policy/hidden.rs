//! Decides which files inside a grant stay unreadable.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

pub(crate) use super::pattern::Entry;
use super::pattern::{Pattern, PatternSet};
use super::{Policy, Rule};
use crate::Result;
use crate::text::list_section;

const DEFAULTS: &str = include_str!("../../policies/hidden.list");

/// What a folder passes down to its entries.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Inherited {
    /// The index of the last user pattern that matched a folder above.
    user_match: Option<usize>,
    /// A folder above matched a default pattern.
    pub default_match: bool,
    /// A folder above is one that the default patterns leave alone.
    pub spared: bool,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Verdict {
    /// For a folder: everything in it is hidden, and it need not be entered.
    pub hidden: bool,
    /// A default pattern covers it, and an `unhide` pattern made it readable.
    pub unhidden: bool,
    /// The user's own pattern decided.
    pub by_user: bool,
    /// For a folder: what to judge its entries with.
    pub inherited: Inherited,
}

/// The default patterns, and a policy's `hide` and `unhide` rules in order.
#[derive(Debug, Clone)]
pub(crate) struct HiddenPatterns {
    default_files: PatternSet,
    default_folders: PatternSet,
    spared_files: PatternSet,
    spared_folders: Vec<&'static str>,
    /// Each with whether it hides.
    user: Vec<(Pattern, bool)>,
}

impl HiddenPatterns {
    pub fn new(policy: &Policy, home: Option<&Path>) -> Result<Self> {
        let section = |name| PatternSet::new(list_section(DEFAULTS, name));
        let mut user = Vec::new();
        for (rule, origin) in policy.rules() {
            if let Rule::Hide(glob) | Rule::Unhide(glob) = rule {
                let pattern = Pattern::new(&with_real_base(glob, home));
                let pattern = pattern.map_err(|error| origin.blame(error))?;
                user.push((pattern, matches!(rule, Rule::Hide(_))));
            }
        }
        Ok(Self {
            default_files: section("files")?,
            default_folders: section("folders")?,
            spared_files: section("spared-files")?,
            spared_folders: list_section(DEFAULTS, "spared-folders").collect(),
            user,
        })
    }

    /// Whether the user hides anything, in which case no folder is exempt from the scan.
    pub fn has_user_patterns(&self) -> bool {
        self.user.iter().any(|(_, hides)| *hides)
    }

    /// The paths at which the user's absolute `hide` patterns start.
    pub fn absolute_bases(&self) -> impl Iterator<Item = &Path> {
        let hiding = self.user.iter().filter(|(_, hides)| *hides);
        hiding.filter_map(|(pattern, _)| pattern.base.as_deref())
    }

    /// Judges one entry of a folder that passed down `above`.
    pub fn judge(&self, entry: &Entry, above: Inherited) -> Verdict {
        let any = |patterns: &PatternSet| patterns.matches(entry);
        let user_match = self.user.iter().rposition(|(pattern, _)| pattern.matches(entry));
        let mut inherited = Inherited { user_match: user_match.max(above.user_match), ..above };
        let mut by_default = false;
        if entry.is_dir && !above.spared {
            inherited.default_match |= any(&self.default_folders);
            inherited.spared = !inherited.default_match
                && self.spared_folders.iter().any(|name| name.as_bytes() == entry.name);
        } else if !above.spared {
            by_default =
                (above.default_match || any(&self.default_files)) && !any(&self.spared_files);
        }
        let Some(index) = inherited.user_match else {
            return Verdict { hidden: by_default, unhidden: false, by_user: false, inherited };
        };
        let hides = self.user[index].1;
        let may_be_undone = entry.is_dir && self.user[index..].iter().any(|(_, hides)| !hides);
        let unhidden = !hides && by_default;
        Verdict { hidden: hides && !may_be_undone, unhidden, by_user: true, inherited }
    }

    /// Judges `path`, which has no links in it, and every folder between `root` and it.
    pub fn judge_path(&self, root: &Path, path: &Path, is_dir: bool) -> Verdict {
        let anchors = [root.to_owned()];
        self.judge_from(root, path, is_dir, &anchors)
    }

    /// As `judge_path`, with anchored patterns starting at each of `anchors`.
    pub fn judge_from(
        &self,
        root: &Path,
        path: &Path,
        is_dir: bool,
        anchors: &[PathBuf],
    ) -> Verdict {
        let mut folders: Vec<_> = path.ancestors().skip(1).collect();
        folders.pop();
        let mut above = Inherited::default();
        for folder in folders.into_iter().rev() {
            let entry = Entry::new(folder.as_os_str().as_bytes(), true, anchors);
            // What the folders down to the root are called says nothing about its content, but
            // the user's own absolute patterns count there.
            if !root.starts_with(folder) {
                above = self.judge(&entry, above).inherited;
            } else if let Some(index) = self.last_absolute_match(&entry) {
                above.user_match = above.user_match.max(Some(index));
            }
        }
        self.judge(&Entry::new(path.as_os_str().as_bytes(), is_dir, anchors), above)
    }

    /// What the granted folder `root` passes down to its entries.
    pub fn inherited_at(&self, root: &Path, anchors: &[PathBuf]) -> Inherited {
        let outermost = anchors.iter().filter(|anchor| root.starts_with(anchor)).min();
        if let Some(outer) = outermost.filter(|outer| *outer != root) {
            return self.judge_from(outer, root, true, anchors).inherited;
        }
        let entries =
            root.ancestors().map(|path| Entry::new(path.as_os_str().as_bytes(), true, &[]));
        let user_match = entries.filter_map(|entry| self.last_absolute_match(&entry)).max();
        Inherited { user_match, ..Inherited::default() }
    }

    fn last_absolute_match(&self, entry: &Entry) -> Option<usize> {
        self.user.iter().rposition(|(pattern, _)| pattern.base.is_some() && pattern.matches(entry))
    }
}

/// Expands `~/`, and resolves the links in the folders of an absolute pattern, because entries are
/// judged by their real paths.
fn with_real_base(glob: &str, home: Option<&Path>) -> String {
    let (start, rest) = match (glob.strip_prefix("~/"), home) {
        (Some(rest), Some(home)) => (home, rest),
        _ if glob.starts_with('/') => (Path::new("/"), &glob[1..]),
        _ => return glob.to_owned(),
    };
    let cuts = rest.trim_end_matches('/').rmatch_indices('/').map(|(slash, _)| slash + 1);
    let resolved = cuts.chain([0]).find_map(|cut| {
        let real = start.join(&rest[..cut]).canonicalize().ok()?;
        let real = globset::escape(real.to_str()?.trim_end_matches('/'));
        Some(format!("{real}/{}", &rest[cut..]))
    });
    resolved.unwrap_or_else(|| format!("{}/{rest}", start.display()))
}
