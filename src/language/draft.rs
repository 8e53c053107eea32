//! A recipe in the making: what every language's recipe is written with.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::shebang::Shebang;
use super::{Language, Recipe, Snippet, Step, Surroundings, Toolchains};
use crate::supplies::Supplies;
use crate::{Error, ErrorKind, Result, text};

/// Every file that a recipe makes has a name that starts with this.
const STEM: &str = "snippet";
const MAX_NEIGHBOURS: usize = 2000;

pub(super) struct Draft<'a> {
    pub snippet: &'a Snippet<'a>,
    pub at: &'a Surroundings<'a>,
    pub toolchains: Toolchains<'a>,
    /// The code, with no byte order mark and with Unix line endings.
    pub code: Vec<u8>,
    pub compile: Vec<Step>,
    pub supplies: Supplies,
    /// Where its files go.
    folder: PathBuf,
    /// Whether `code` says more than the user's own file.
    is_wrapped: bool,
}

impl<'a> Draft<'a> {
    pub fn new(snippet: &'a Snippet<'a>, at: &'a Surroundings<'a>) -> Result<Self> {
        let name = snippet.in_place.map_or("the snippet".into(), Path::to_string_lossy);
        let code = text::without_bom(snippet.code, &name)?;
        if code.ends_with(b"\r") && !code.contains(&b'\n') && code.trim_ascii_end().contains(&b'\r')
        {
            let message = format!("{name} ends its lines with carriage returns alone");
            return Err(Error::invalid(message).with_help("save it with LF or CRLF line endings"));
        }
        let code = with_unix_line_endings(code);
        let mut supplies = Supplies::default();
        // As a variable, the path needs no quoting in any language.
        if let Some(input) = snippet.input_file {
            supplies.set("FILE_CONTENT_PATH", input);
        }
        let toolchains = Toolchains::discover(at);
        Ok(Self {
            snippet,
            at,
            toolchains,
            code,
            compile: Vec::new(),
            supplies,
            folder: at.layout.code.clone(),
            is_wrapped: false,
        })
    }

    pub fn finish(self, run: Step) -> Recipe {
        let mut supplies = self.toolchains.into_supplies();
        supplies.extend(self.supplies);
        Recipe { compile: self.compile, run: run.args(self.snippet.args), supplies }
    }

    pub fn has_input(&self) -> bool {
        self.snippet.input_file.is_some()
    }

    /// The first of the language's runtimes that is installed.
    pub fn runtime(&mut self) -> Result<PathBuf> {
        self.require(self.snippet.language.spec().runtimes)
    }

    pub fn require(&mut self, programs: &[&str]) -> Result<PathBuf> {
        self.toolchains.find_any(programs)?.ok_or_else(|| self.missing(programs))
    }

    pub fn missing(&self, programs: &[&str]) -> Error {
        let (language, programs) = (self.snippet.language, programs.join(" or "));
        Error::new(ErrorKind::NotFound, format!("cannot run {language}: no {programs} on PATH"))
            .with_help(format!("install {}", language.spec().install))
    }

    /// The interpreter and options of the `#!` line, if that is for this language; else the runtime.
    pub fn interpreter(&mut self) -> Result<Step> {
        let spec = self.snippet.language.spec();
        let shebang = Shebang::parse(self.snippet.code).filter(|line| spec.is_run_by(line.name()));
        let Some(shebang) = shebang else { return self.runtime().map(Step::new) };
        let program = match self.toolchains.interpreter(shebang.program, None)? {
            Some(program) => program,
            None if spec.runtimes.contains(&shebang.name()) => self.runtime()?,
            None => self.toolchains.find(shebang.name())?.ok_or_else(|| {
                self.missing(&[shebang.name()]).with_help("install it, or change the #! line")
            })?,
        };
        Ok(Step::new(program).args(shebang.args))
    }

    /// Empties the `#!` line, for a language that has none or before code is put in front of it.
    pub fn drop_shebang(&mut self) {
        if Shebang::parse(&self.code).is_some() {
            let end = memchr::memchr(b'\n', &self.code).unwrap_or(self.code.len());
            self.code.drain(..end);
            self.is_wrapped = true;
        }
    }

    /// Adds code. Text with no line break in it keeps the user's line numbers.
    pub fn insert(&mut self, offset: usize, text: &str) {
        let offset = offset.min(self.code.len());
        self.code.splice(offset..offset, text.bytes());
        self.is_wrapped = true;
    }

    pub fn prepend(&mut self, text: &str) {
        self.drop_shebang();
        self.insert(0, text);
    }

    /// Adds a last line, so that a comment at the end of the code cannot swallow it.
    pub fn append(&mut self, line: &str) {
        self.insert(self.code.len(), &format!("\n{line}\n"));
    }

    /// The user's own file, unless its code had to be wrapped.
    pub fn unwrapped_file(&self) -> Option<&'a Path> {
        self.snippet.in_place.filter(|_| !self.is_wrapped)
    }

    /// As `unwrapped_file`, for a runtime that a byte order mark or CRLF would upset.
    pub fn clean_file(&self) -> Option<&'a Path> {
        self.unwrapped_file().filter(|_| self.code == self.snippet.code)
    }

    /// The folder that the code's relative imports start from.
    pub fn origin(&self) -> &'a Path {
        self.snippet.in_place.and_then(Path::parent).unwrap_or(self.at.workdir)
    }

    /// A path in the run's folder for code: `snippet` and then `suffix`.
    pub fn path(&self, suffix: &str) -> PathBuf {
        self.folder.join(format!("{STEM}{suffix}"))
    }

    pub fn write(&mut self, suffix: &str, content: impl Into<Vec<u8>>) -> PathBuf {
        let path = self.path(suffix);
        self.supplies.files.push((path.clone(), content.into()));
        path
    }

    /// Writes the code to a file of the run's own.
    pub fn copy(&mut self) -> PathBuf {
        let extension = self.snippet.language.spec().extensions.first().unwrap_or(&"");
        self.write(&format!(".{extension}"), self.code.clone())
    }

    /// `file`, or else a copy of the code that has the same neighbours.
    pub fn file_or_copy(&mut self, file: Option<&Path>) -> PathBuf {
        file.map(Path::to_owned).unwrap_or_else(|| {
            self.link_neighbours();
            self.copy()
        })
    }

    /// Rebuilds the way from the project down to `origin` out of links, and puts further files at
    /// its end, for languages that import relative to a file.
    pub fn link_neighbours(&mut self) {
        let origin = self.origin();
        if !self.toolchains.is_given(origin) {
            return;
        }
        let top = self.at.project.filter(|project| origin.starts_with(project)).unwrap_or(origin);
        let mut real = top.to_owned();
        if top != origin {
            self.folder = self.path("-project");
        }
        for name in origin.iter().skip(top.iter().count()) {
            self.link_entries(&real, |entry| entry != name);
            real.push(name);
            self.folder.push(name);
        }
        // A link named like one of our files would send a compiler's output into the project.
        self.link_entries(&real, |entry| {
            !matches!(entry.as_bytes().strip_prefix(STEM.as_bytes()), Some([] | [b'.' | b'-', ..]))
        });
    }

    fn link_entries(&mut self, real: &Path, is_wanted: impl Fn(&OsStr) -> bool) {
        let entries = fs::read_dir(real).into_iter().flatten().flatten().take(25 * MAX_NEIGHBOURS);
        // In a crowded folder, most files are data. Modules are linked first.
        let mut names: Vec<_> =
            entries.map(|entry| entry.file_name()).filter(|name| is_wanted(name)).collect();
        names.sort_by_cached_key(|name| {
            Path::new(name).extension().is_some() && Language::of_file(name.as_ref(), b"").is_none()
        });
        let links =
            names.iter().take(MAX_NEIGHBOURS).map(|name| (self.folder.join(name), real.join(name)));
        self.supplies.links.extend(links);
    }
}

fn with_unix_line_endings(code: &[u8]) -> Vec<u8> {
    let mut cleaned = Vec::with_capacity(code.len());
    for line in code.split_inclusive(|&byte| byte == b'\n') {
        match line.strip_suffix(b"\r\n").or_else(|| line.strip_suffix(b"\r")) {
            Some(text) => cleaned.extend(text.iter().chain(b"\n")),
            None => cleaned.extend(line),
        }
    }
    cleaned
}
