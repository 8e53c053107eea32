//! The check that every path argument passes.

use std::cell::LazyCell;
use std::path::Path;

use crate::paths::real_path;
use crate::plan::{View, policy_view};
use crate::{Error, ErrorKind, Result, Sandbox};

/// What a sandbox's policy lets a run read. Its grants are scanned once, at the first question.
pub(super) struct Readable<'a>(LazyCell<Result<View>, Box<dyn FnOnce() -> Result<View> + 'a>>);

impl<'a> Readable<'a> {
    pub fn of(sandbox: &'a Sandbox) -> Self {
        Self(LazyCell::new(Box::new(|| policy_view(&sandbox.basis))))
    }

    /// `path` is absolute. Nothing is said of whether a path outside the grants exists.
    pub fn check(&self, path: &Path) -> Result<()> {
        let view = self.0.as_ref().map_err(Error::clone)?;
        let refuse = |why: &str, help: &str| {
            Err(Error::new(ErrorKind::Denied, format!("{} {why}", path.display())).with_help(help))
        };
        let (real, kind) = real_path(path);
        if view.grants.governing(&real).is_none() {
            return refuse(
                "lies in no grant",
                "name a path in the project; only the operator can grant others",
            );
        }
        // A run sees such a file only with its token taken out.
        let is_scrubbed = view.scrubbed.iter().any(|(config, _)| *config == real);
        if view.hiding(&real).is_some() || is_scrubbed {
            return refuse(
                "is hidden by the policy",
                "it may hold a secret; only the operator can unhide it",
            );
        }
        match kind {
            Some(_) => Ok(()),
            None => Err(Error::invalid(format!("cannot find {}", path.display()))),
        }
    }
}
