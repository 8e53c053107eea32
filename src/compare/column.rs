//! What is compared: a mode of fumehood, or another wrapper.

use std::ffi::OsString;
use std::path::PathBuf;

use super::world::World;
use crate::language::is_program;
use crate::{Error, Mode, Result};

const LONGEST_NAME: usize = 32;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Column {
    /// No sandbox at all. It is never shown as a column.
    Control,
    Mode(Mode),
    Runner {
        name: String,
        prefix: Vec<String>,
    },
}

impl Column {
    /// Reads `NAME=PREFIX`. The prefix is split as a shell would, and nothing in it is expanded.
    pub fn runner(text: &str) -> Result<Self> {
        let bad = |why: &str| {
            Error::invalid(format!("--runner: {why}")).with_help(
                "for example: --runner bwrap='bwrap --ro-bind / / --dev /dev --unshare-all'",
            )
        };
        let (name, prefix) = text.split_once('=').ok_or_else(|| bad("expected NAME=PREFIX"))?;
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.+".contains(&byte);
        if !(1..=LONGEST_NAME).contains(&name.len()) || !name.bytes().all(is_plain) {
            return Err(bad(&format!("a name is 1 to {LONGEST_NAME} letters, digits or `-_.+`")));
        }
        if name.parse::<Mode>().is_ok() || name == Self::Control.name() {
            return Err(bad(&format!("the name `{name}` is taken")));
        }
        let mut prefix = shlex::split(prefix).ok_or_else(|| bad("a quote is not closed"))?;
        let program = prefix.first_mut().ok_or_else(|| bad("the prefix is empty"))?;
        *program = locate(program)?.to_string_lossy().into_owned();
        Ok(Self::Runner { name: name.to_owned(), prefix })
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Control => "control",
            Self::Mode(mode) => mode.name(),
            Self::Runner { name, .. } => name,
        }
    }

    /// Whether it is a mode that makes promises.
    pub(super) fn has_boundary(&self) -> bool {
        matches!(self, Self::Mode(mode) if *mode != Mode::Passthrough)
    }

    pub(super) fn is_runner(&self) -> bool {
        matches!(self, Self::Runner { .. })
    }

    /// A runner's words, with its placeholders filled in.
    pub(super) fn prefix(&self, world: &World) -> Vec<OsString> {
        let Self::Runner { prefix, .. } = self else { return Vec::new() };
        let places =
            [("{binary}", &world.binary), ("{project}", &world.project), ("{home}", &world.home)];
        let fill = |word: &String| {
            let filled = places.iter().fold(word.clone(), |word, (placeholder, path)| {
                word.replace(placeholder, &path.to_string_lossy())
            });
            filled.into()
        };
        prefix.iter().map(fill).collect()
    }
}

/// The column starts in a scratch folder, where a relative path would mean nothing.
fn locate(program: &str) -> Result<PathBuf> {
    if program.starts_with('{') {
        return Ok(program.into());
    }
    let folders = match program.contains('/') {
        true => vec![PathBuf::new()],
        false => std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect(),
    };
    let found = folders.iter().map(|folder| folder.join(program)).find(|path| is_program(path));
    found.and_then(|path| std::path::absolute(path).ok()).ok_or_else(|| {
        Error::invalid(format!("--runner: there is no program `{program}`"))
            .with_help("install it, or give its path")
    })
}
