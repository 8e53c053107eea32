//! What to run: a program, or a snippet of code.

use std::ffi::OsString;
use std::fs::File;
use std::path::{Path, PathBuf};

use crate::{Error, ErrorKind, Language, Result, text};

/// The most that a snippet may hold.
pub(crate) const LARGEST_SNIPPET: u64 = 64 << 20;

/// A program or a snippet, with its arguments.
///
/// ```
/// use fumehood::{Language, Payload};
///
/// let listing = Payload::program("ls").arg("-l");
/// let answer = Payload::snippet(Language::Python, "print(6 * 7)");
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Payload {
    pub(crate) subject: Subject,
    pub(crate) args: Vec<OsString>,
    pub(crate) input_file: Option<PathBuf>,
}

#[derive(Debug, Clone)]
pub(crate) enum Subject {
    Program(OsString),
    Snippet {
        language: Language,
        code: Vec<u8>,
        /// The absolute path of the file that it was read from.
        file: Option<PathBuf>,
    },
}

impl Payload {
    /// A program, by its path or by a name to look up in PATH.
    pub fn program(program: impl Into<OsString>) -> Self {
        Self::of(Subject::Program(program.into()))
    }

    /// Source code. It is compiled inside the sandbox, where its language needs that.
    pub fn snippet(language: Language, code: impl Into<Vec<u8>>) -> Self {
        Self::of(Subject::Snippet { language, code: code.into(), file: None })
    }

    /// Reads a snippet from a file. With no language given, its extension or `#!` line decides.
    pub fn file(path: impl AsRef<Path>, language: Option<Language>) -> Result<Self> {
        let path = path.as_ref();
        let opened = File::open(path).map_err(|cause| {
            Error::io(format_args!("read {}", path.display()), cause)
                .with_kind(ErrorKind::Invalid)
                .with_help("name a snippet file that exists and that you can read")
        })?;
        let mut payload = Self::read(opened, path, language)?;
        if let Subject::Snippet { file, .. } = &mut payload.subject {
            *file = std::path::absolute(path).ok();
        }
        Ok(payload)
    }

    /// Reads a snippet that goes by `name`.
    pub(crate) fn read(
        input: impl std::io::Read,
        name: &Path,
        language: Option<Language>,
    ) -> Result<Self> {
        let shown = name.display().to_string();
        let code = text::read_limited(input, LARGEST_SNIPPET, &shown)?;
        let content = text::without_bom(&code, &shown)?;
        let language = language.or_else(|| Language::of_file(name, content)).ok_or_else(|| {
            Error::invalid(format!("cannot tell the language of {shown}"))
                .with_help("name it with -l, or give the file an extension or a #! line")
        })?;
        Ok(Self::snippet(language, code))
    }

    fn of(subject: Subject) -> Self {
        Self { subject, args: Vec::new(), input_file: None }
    }

    /// Adds an argument.
    pub fn arg(self, arg: impl Into<OsString>) -> Self {
        self.args([arg])
    }

    /// Adds arguments.
    pub fn args(mut self, args: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }

    /// Gives a snippet the FILE_CONTENT variables, from a file that the run can read.
    #[cfg(feature = "mcp")]
    pub(crate) fn input_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.input_file = Some(path.into());
        self
    }

    pub(crate) fn is_snippet(&self) -> bool {
        matches!(self.subject, Subject::Snippet { .. })
    }

    /// The program and its arguments; for a snippet, only the arguments.
    pub(crate) fn argv(&self) -> Vec<OsString> {
        let program = match &self.subject {
            Subject::Program(program) => Some(program),
            Subject::Snippet { .. } => None,
        };
        program.into_iter().chain(&self.args).cloned().collect()
    }
}

#[cfg(feature = "store")]
impl From<&Payload> for crate::store::RunPayload {
    fn from(payload: &Payload) -> Self {
        match &payload.subject {
            Subject::Program(_) => Self::Program { argv: payload.argv() },
            Subject::Snippet { language, code, .. } => {
                Self::Snippet { language: language.to_string(), code: code.clone() }
            }
        }
    }
}
