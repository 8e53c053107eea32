//! One gitignore-style pattern.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};

use crate::{Error, Result};

const LONGEST_PATTERN: usize = 4096;

fn has_wildcard(text: impl AsRef<OsStr>) -> bool {
    text.as_ref().as_bytes().iter().any(|byte| matches!(byte, b'*' | b'?' | b'[' | b'{' | b'\\'))
}

/// A glob. Compiling one takes longer than the rest of planning, so the common shapes are not.
#[derive(Debug, Clone)]
enum Glob {
    Exact(String),
    Prefix(String),
    Suffix(String),
    Infix(String),
    Compiled(Box<GlobMatcher>),
}

impl Glob {
    fn new(glob: &str) -> Result<Self, globset::Error> {
        let core = glob.trim_matches('*');
        if has_wildcard(core) || (core != glob && core.contains('/')) {
            return Self::compiled(glob);
        }
        Ok(match (glob.starts_with('*'), glob.ends_with('*')) {
            (false, false) => Self::Exact(core.into()),
            (false, true) => Self::Prefix(core.into()),
            (true, false) => Self::Suffix(core.into()),
            (true, true) => Self::Infix(core.into()),
        })
    }

    fn compiled(glob: &str) -> Result<Self, globset::Error> {
        let glob = GlobBuilder::new(glob).literal_separator(true).backslash_escape(true).build()?;
        // Unlike a single matcher, a set reports an oversized pattern instead of panicking.
        globset::GlobSet::new([&glob])?;
        Ok(Self::Compiled(glob.compile_matcher().into()))
    }

    fn matches(&self, text: &[u8]) -> bool {
        // The first byte settles nearly every comparison, without a call to memcmp.
        let same = |a: &[u8], b: &str| a.first() == b.as_bytes().first() && a == b.as_bytes();
        match self {
            Self::Exact(name) => same(text, name),
            Self::Prefix(start) => text.get(..start.len()).is_some_and(|head| same(head, start)),
            Self::Suffix(end) => {
                text.len().checked_sub(end.len()).is_some_and(|at| same(&text[at..], end))
            }
            Self::Infix(part) => {
                part.is_empty() || text.windows(part.len()).any(|window| same(window, part))
            }
            Self::Compiled(glob) => glob.is_match(OsStr::from_bytes(text)),
        }
    }
}

#[derive(Debug, Clone)]
enum Scope {
    /// The last components of a path, at any depth; innermost first.
    Tail(Vec<Glob>),
    /// A path relative to the grant that holds it.
    InGrant(Glob),
    /// As in gitignore, a leading slash anchors at the grant; as users expect, also at `/`.
    Rooted(Glob),
}

#[derive(Debug, Clone)]
pub(super) struct Pattern {
    scope: Scope,
    folders_only: bool,
    /// For a pattern with a leading slash, the path before its first wildcard.
    pub base: Option<PathBuf>,
}

impl Pattern {
    pub fn new(text: &str) -> Result<Self> {
        let bad = |why: &dyn std::fmt::Display| {
            let shown: String = text.chars().take(80).collect();
            Error::invalid(format!("bad pattern `{shown}`: {why}"))
                .with_help("patterns are as in .gitignore, like `*.pem` or `config/secrets/`")
        };
        let glob = text.trim_end_matches('/');
        if glob.is_empty() || glob.contains('\0') || glob.len() > LONGEST_PATTERN {
            return Err(bad(&format_args!("it needs 1 to {LONGEST_PATTERN} bytes and no NUL")));
        }
        if glob.starts_with('!') {
            return Err(bad(&"`unhide` takes the place of `!`"));
        }
        let inner = glob.strip_prefix("./").unwrap_or(glob).trim_start_matches('/');
        if inner.split('/').any(|part| matches!(part, "" | "." | "..")) {
            return Err(bad(&"it cannot match with `.`, `..` or `//` in it"));
        }
        let scope = Self::scope(glob, inner).map_err(|error| bad(error.kind()))?;
        let base = matches!(scope, Scope::Rooted(_)).then(|| {
            let literal = |part: &&OsStr| !has_wildcard(part);
            Path::new(glob).iter().take_while(literal).collect()
        });
        Ok(Self { scope, folders_only: text.ends_with('/'), base })
    }

    fn scope(glob: &str, inner: &str) -> Result<Scope, globset::Error> {
        let anchored = || match has_wildcard(inner) {
            true => Glob::compiled(inner),
            false => Ok(Glob::Exact(inner.into())),
        };
        Ok(match glob.strip_prefix("**/") {
            _ if glob.starts_with('/') => Scope::Rooted(anchored()?),
            None if !glob.contains('/') => Scope::Tail(vec![Glob::new(glob)?]),
            Some(tail) if is_plain_tail(tail) => {
                Scope::Tail(tail.rsplit('/').map(Glob::new).collect::<Result<_, _>>()?)
            }
            _ => Scope::InGrant(anchored()?),
        })
    }

    pub fn matches(&self, entry: &Entry) -> bool {
        if self.folders_only && !entry.is_dir {
            return false;
        }
        match &self.scope {
            Scope::Tail(globs) => {
                let mut parts = entry.path.rsplit(|&byte| byte == b'/');
                globs.first().is_some_and(|glob| glob.matches(entry.name))
                    && globs.iter().all(|glob| parts.next().is_some_and(|part| glob.matches(part)))
            }
            Scope::InGrant(glob) => entry.relative_paths().any(|path| glob.matches(path)),
            Scope::Rooted(glob) => {
                entry.relative_paths().chain(entry.path.get(1..)).any(|path| glob.matches(path))
            }
        }
    }
}

/// Folders named in full may lie above the grant, so that `**/.kube/config` holds under
/// `-r ~/.kube`. A wildcard must not match there.
fn is_plain_tail(tail: &str) -> bool {
    let (folders, name) = tail.rsplit_once('/').unwrap_or(("", tail));
    !has_wildcard(folders) && name != "**" && !name.contains(['{', '['])
}

/// Patterns to try on every entry of a scan. Most are settled by a name's first and last byte.
#[derive(Debug, Clone)]
pub(super) struct PatternSet {
    patterns: Vec<Pattern>,
    /// For each byte, a bit for every pattern that a name with this first byte can match.
    by_first: Vec<u128>,
    by_last: Vec<u128>,
}

impl PatternSet {
    pub fn new<'a>(texts: impl Iterator<Item = &'a str>) -> Result<Self> {
        let patterns = texts.map(Pattern::new).collect::<Result<Vec<_>>>()?;
        if patterns.len() > u128::BITS as usize {
            return Err(Error::invalid("a section of hidden.list may hold 128 patterns"));
        }
        let table = |end: fn(&Glob) -> Option<&u8>| {
            let (mut table, mut always) = (vec![0; 256], 0);
            for (index, pattern) in patterns.iter().enumerate() {
                let name =
                    if let Scope::Tail(globs) = &pattern.scope { globs.first() } else { None };
                *name.and_then(end).map_or(&mut always, |&byte| &mut table[usize::from(byte)]) |=
                    1 << index;
            }
            table.iter_mut().for_each(|candidates| *candidates |= always);
            table
        };
        let by_first = table(|glob| match glob {
            Glob::Exact(text) | Glob::Prefix(text) => text.as_bytes().first(),
            _ => None,
        });
        let by_last = table(|glob| match glob {
            Glob::Exact(text) | Glob::Suffix(text) => text.as_bytes().last(),
            _ => None,
        });
        Ok(Self { patterns, by_first, by_last })
    }

    pub fn matches(&self, entry: &Entry) -> bool {
        let candidates =
            |table: &[u128], byte: Option<&u8>| byte.map_or(0, |&byte| table[usize::from(byte)]);
        let mut left = candidates(&self.by_first, entry.name.first())
            & candidates(&self.by_last, entry.name.last());
        while left != 0 && !self.patterns[left.trailing_zeros() as usize].matches(entry) {
            left &= left - 1;
        }
        left != 0
    }
}

/// A file or folder to judge.
pub(crate) struct Entry<'a> {
    /// Absolute, with no links, `.` or `..` in it.
    pub(super) path: &'a [u8],
    pub(super) name: &'a [u8],
    pub(super) is_dir: bool,
    /// The folders at which anchored patterns start.
    anchors: &'a [PathBuf],
}

impl<'a> Entry<'a> {
    pub fn new(path: &'a [u8], is_dir: bool, anchors: &'a [PathBuf]) -> Self {
        let name = memchr::memrchr(b'/', path).map_or(path, |slash| &path[slash + 1..]);
        Self { path, name, is_dir, anchors }
    }

    fn relative_paths(&self) -> impl Iterator<Item = &'a [u8]> {
        let path = self.path;
        self.anchors.iter().filter_map(move |anchor| match anchor.as_os_str().as_bytes() {
            b"/" => path.get(1..),
            anchor => path.strip_prefix(anchor)?.strip_prefix(b"/"),
        })
    }
}
