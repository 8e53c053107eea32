//! What stands inside `Read(...)`.

use std::path::{Path, PathBuf};

use crate::caller::Caller;
use crate::paths::{real_path, without_dots};
use crate::policy::hidden::HiddenPatterns;
use crate::{Error, Policy, Result};

/// A `Read` rule is turned into `hide` patterns and matched as those are, so that `check` and the
/// kernel cannot disagree.
#[derive(Debug)]
pub(super) struct PathPattern {
    pub globs: Vec<String>,
    matcher: HiddenPatterns,
}

impl PathPattern {
    pub fn new(pattern: &str, project: &Path, caller: &Caller) -> Result<Self> {
        let mut globs = vec![hide_glob(pattern.trim(), project, caller)?];
        globs.extend(globs.first().and_then(|glob| link_target(glob, project)));
        let policy = globs.iter().fold(Policy::default(), Policy::hide);
        Ok(Self { matcher: HiddenPatterns::new(&policy, None)?, globs })
    }

    /// `path` is absolute, with no `.` or `..` in it.
    pub fn matches(&self, path: &Path, project: &Path) -> bool {
        let root = if path.starts_with(project) { project } else { Path::new("/") };
        self.matcher.judge_from(root, path, path.is_dir(), &[project.to_owned()]).by_user
    }
}

/// `//x` is absolute, `~/x` is in HOME, `/x` is absolute or in the project, and any other pattern
/// with a slash inside is in the project. A bare name matches at any depth.
fn hide_glob(pattern: &str, project: &Path, caller: &Caller) -> Result<String> {
    let inner = pattern.trim_end_matches('/');
    let is_dots = matches!(inner, "." | "..");
    let (base, rest) =
        match pattern.strip_prefix('~').filter(|_| inner == "~" || pattern.starts_with("~/")) {
            Some(rest) => {
                let home = caller.home().ok_or_else(|| {
                    Error::invalid("`~` means nothing while HOME is not set")
                        .with_help("set HOME, or write the path in full after `//`")
                })?;
                (home, rest)
            }
            None if pattern.starts_with('/') => (Path::new("/"), pattern),
            None if pattern.starts_with("**/") || !(inner.contains('/') || is_dots) => {
                return Ok(pattern.to_owned());
            }
            None => (project, pattern),
        };
    let glob = without_dots(&Path::new(&escaped(base)).join(rest.trim_start_matches('/')));
    Ok(match glob.to_string_lossy().as_ref() {
        "/" => "/**".to_owned(),
        glob if pattern.ends_with('/') => format!("{glob}/"),
        glob => glob.to_owned(),
    })
}

/// Files are hidden by their real paths, so a rule that names a link must cover where it leads.
fn link_target(glob: &str, project: &Path) -> Option<String> {
    let inside = glob.strip_prefix(&escaped(project)).unwrap_or(glob);
    let inside = inside.trim_start_matches("**/").trim_matches('/');
    let mut places = [project.join(inside), PathBuf::from(glob)].into_iter();
    let link = places.find(|path| path.is_absolute() && path.is_symlink())?;
    Some(escaped(&link.canonicalize().ok()?))
}

/// A byte that is not UTF-8 cannot be written in a pattern, so a wildcard stands for it.
fn escaped(path: &Path) -> String {
    globset::escape(&path.to_string_lossy()).replace('\\', r"\\").replace('\u{FFFD}', "*")
}

/// The path as it was written, and with its links followed as far as they exist.
pub(super) fn spellings(path: &Path, project: &Path) -> [PathBuf; 2] {
    const MOST_LINKS: usize = 40;
    let path = project.join(path);
    let real = |path: &Path| without_dots(&real_path(path).0);
    // A link that dangles still says which file is meant.
    let follow = |link: &PathBuf| Some(real(&link.parent()?.join(link.read_link().ok()?)));
    let target = std::iter::successors(Some(real(&path)), follow).take(MOST_LINKS).last();
    [without_dots(&path), target.unwrap_or(path)]
}
