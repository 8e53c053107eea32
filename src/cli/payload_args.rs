//! The options that name a program or a snippet.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::language::read_start;
use crate::{Error, Language, Payload, Result, text};

#[derive(clap::Args, Debug, Clone)]
pub(crate) struct PayloadArgs {
    /// The snippet's language: shell, python, javascript, go, rust, c, ...
    #[arg(short, long, value_name = "LANG", alias = "lang")]
    language: Option<String>,
    /// The snippet
    #[arg(short, long, value_name = "CODE", conflicts_with = "file", allow_hyphen_values = true)]
    code: Option<OsString>,
    /// A file that holds the snippet; - is stdin
    #[arg(short, long, value_name = "FILE")]
    file: Option<PathBuf>,
    /// The program and its arguments, or the snippet's arguments
    #[arg(value_name = "PROGRAM", trailing_var_arg = true, value_hint = clap::ValueHint::CommandWithArguments)]
    words: Vec<OsString>,
}

impl PayloadArgs {
    /// Whether any of these options was used.
    #[cfg(feature = "compare")]
    pub fn is_given(&self) -> bool {
        let snippet = self.language.is_some() || self.code.is_some() || self.file.is_some();
        snippet || !self.words.is_empty()
    }

    /// A program's path starts at `workdir`, as it would in a shell there.
    pub fn to_payload(&self, workdir: Option<&Path>) -> Result<Payload> {
        let language = self.language.as_deref().map(str::parse::<Language>).transpose()?;
        let snippet = match (&self.code, &self.file, language) {
            (Some(code), _, Some(language)) => Payload::snippet(language, code.clone().into_vec()),
            (Some(_), _, None) => {
                return Err(Error::invalid("-c needs a language")
                    .with_help("add -l python, -l shell or another"));
            }
            (_, Some(file), _) if file == Path::new("-") => {
                Payload::read(std::io::stdin(), "stdin".as_ref(), language)?
            }
            (_, Some(file), _) => Payload::file(locate(file, workdir), language)?,
            (None, None, _) => return self.program(language, workdir),
        };
        Ok(snippet.args(&self.words))
    }

    fn program(&self, language: Option<Language>, workdir: Option<&Path>) -> Result<Payload> {
        let Some((program, args)) = self.words.split_first() else {
            return Err(Error::invalid("there is nothing to run").with_help(
                "name a program, or a snippet as in: fumehood run -l python -c 'print(6*7)'",
            ));
        };
        let path = workdir.unwrap_or(Path::new("")).join(program);
        let is_plain_file = |path: &Path| {
            path.metadata().is_ok_and(|stat| {
                stat.is_file() && (stat.permissions().mode() & 0o111 == 0 || lacks_shebang(path))
            })
        };
        // A bare word such as `test` means the program in PATH, whatever the project holds.
        let is_bare_word = !program.as_encoded_bytes().iter().any(|byte| b"./".contains(byte));
        let payload = match language {
            Some(_) => Payload::file(&path, language).map_err(|error| match path.exists() {
                true => error,
                false => error.with_help("name a file that exists, or pass code with -c"),
            })?,
            None if is_plain_file(&path) => match Payload::file(&path, None) {
                Ok(payload) if !is_bare_word || !is_in_path(program) => payload,
                Err(error) if Language::of_file(&path, b"").is_some() => return Err(error),
                _ => Payload::program(if is_bare_word { program.clone() } else { path.into() }),
            },
            None if !is_bare_word && path.is_file() && !is_in_path(program) => {
                Payload::program(path)
            }
            None => Payload::program(program),
        };
        Ok(payload.args(args))
    }
}

/// Whether `sh` would be handed a file whose extension names another language. On some file systems
/// every file is executable.
fn lacks_shebang(path: &Path) -> bool {
    let starts_itself = |start: Vec<u8>| {
        text::without_bom(&start, "").is_ok_and(|start| start.starts_with(b"#!"))
            || start.starts_with(b"\x7FELF")
    };
    Language::of_file(path, b"").is_some_and(|language| language != Language::Shell)
        && read_start(path, 8).is_some_and(|start| !starts_itself(start))
}

fn is_in_path(name: &OsString) -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    !name.as_encoded_bytes().contains(&b'/')
        && std::env::split_paths(&path).any(|dir| dir.join(name).is_file())
}

/// The shell completes a file name from the current folder, so that comes before the project.
fn locate(file: &Path, workdir: Option<&Path>) -> PathBuf {
    let in_project =
        workdir.map(|dir| dir.join(file)).filter(|path| !file.exists() && path.exists());
    in_project.unwrap_or_else(|| file.to_owned())
}
