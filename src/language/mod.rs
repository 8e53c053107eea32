//! Turns a snippet or a program into command lines, and finds the toolchains that they need.
//!
//! Everything here reads files and nothing runs: even a version manager's shim could start code
//! from the project outside the sandbox.

mod draft;
mod outline;
mod program;
mod recipes;
mod shebang;
mod table;
mod toolchain;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

pub(crate) use program::program_recipe;
pub use table::Language;
pub(crate) use toolchain::{is_program, read_start};

use crate::Result;
use crate::caller::Caller;
use crate::supplies::{Layout, Supplies};
use draft::Draft;
use toolchain::Toolchains;

/// Who is asking, and what the policy already gives the run. Host paths are canonical.
pub(crate) struct Surroundings<'a> {
    pub caller: &'a Caller,
    pub project: Option<&'a Path>,
    /// What the policy lets runs read, beyond the project.
    pub readable: &'a [PathBuf],
    /// What runs may write, which is as untrusted as the project.
    pub writable: &'a [PathBuf],
    pub workdir: &'a Path,
    pub layout: &'a Layout,
    /// False in `passthrough`, which has the real HOME and the caller's environment.
    pub sandboxed: bool,
    /// Whether the run has any way to download packages.
    pub online: bool,
}

pub(crate) struct Snippet<'a> {
    pub language: Language,
    pub code: &'a [u8],
    pub args: &'a [OsString],
    /// The file, readable inside, that the code came from. It runs there unless it needs wrapping.
    pub in_place: Option<&'a Path>,
    /// A file, readable inside, from which to define the `FILE_CONTENT` variables.
    pub input_file: Option<&'a Path>,
}

/// One `execve`.
#[derive(Debug, Clone)]
pub(crate) struct Step {
    /// Absolute.
    pub program: PathBuf,
    /// With `argv[0]`.
    pub argv: Vec<OsString>,
}

impl Step {
    fn new(program: impl Into<PathBuf>) -> Self {
        let program = program.into();
        Self { argv: vec![program.clone().into()], program }
    }

    fn arg(mut self, arg: impl Into<OsString>) -> Self {
        self.argv.push(arg.into());
        self
    }

    fn args(mut self, args: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.argv.extend(args.into_iter().map(Into::into));
        self
    }
}

pub(crate) struct Recipe {
    /// Run first, in order, in the same sandbox.
    pub compile: Vec<Step>,
    pub run: Step,
    pub supplies: Supplies,
}

/// What `doctor` says of a language.
#[derive(Debug, Clone, serde::Serialize)]
pub(crate) struct Runtime {
    pub language: Language,
    pub program: Option<PathBuf>,
    pub install: &'static str,
}

pub(crate) fn snippet_recipe(snippet: &Snippet, at: &Surroundings) -> Result<Recipe> {
    let mut draft = Draft::new(snippet, at)?;
    let run = (snippet.language.spec().recipe)(&mut draft)?;
    Ok(draft.finish(run))
}

/// The program that a snippet in each language would start first.
pub(crate) fn runtimes(at: &Surroundings) -> Vec<Runtime> {
    let runtime = |&language: &Language| {
        let snippet = Snippet { language, code: b"", args: &[], in_place: None, input_file: None };
        let program = snippet_recipe(&snippet, at)
            .ok()
            .map(|recipe| recipe.compile.into_iter().next().unwrap_or(recipe.run).program);
        Runtime { language, program, install: language.spec().install }
    };
    Language::ALL.iter().map(runtime).collect()
}
