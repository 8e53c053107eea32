//! Follows links, and notices when untrusted files had a say in where they lead.

use std::path::{Path, PathBuf};

use crate::paths::{self, Step, within};

#[derive(Debug, Clone)]
pub struct Resolved {
    pub real: PathBuf,
    /// The way to `real` from the first link after the last untrusted folder, if there is such a link.
    pub detour: Option<PathBuf>,
    /// An untrusted file chose the destination.
    pub steered: bool,
}

pub struct Resolver<'a> {
    /// The project and the policy's grants.
    untrusted: Vec<&'a Path>,
    paths: paths::Resolver,
}

impl<'a> Resolver<'a> {
    pub fn new(untrusted: Vec<&'a Path>) -> Self {
        Self { untrusted, paths: paths::Resolver::default() }
    }

    pub fn is_untrusted(&self, real: &Path) -> bool {
        self.untrusted.iter().any(|folder| within(real, folder))
    }

    pub fn holds_untrusted(&self, real: &Path) -> bool {
        self.untrusted.iter().any(|folder| within(folder, real))
    }

    /// Resolves an absolute path that exists.
    pub fn resolve(&mut self, path: &Path) -> Option<Resolved> {
        let (mut detour, mut steered, mut in_untrusted) = (None, false, false);
        let walked = self.paths.walk(path, |step| match step {
            Step::Folder(folder) => {
                in_untrusted = self.untrusted.iter().any(|untrusted| within(folder, untrusted));
                detour.take_if(|_| in_untrusted);
            }
            Step::Link { .. } if in_untrusted => steered = true,
            Step::Link { link, rest } => {
                detour.get_or_insert_with(|| link.join(rest).components().collect());
            }
        });
        walked.ok().map(|(real, _)| Resolved { real, detour, steered })
    }
}
