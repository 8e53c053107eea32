//! Works out what a version manager's shims would run, from its version files.
//!
//! Those files may come from the project, so they only ever choose among the installed versions.
//! Errors name the file and never quote it, since it could be a link to a secret.

use std::fs;
use std::path::{Path, PathBuf};

use super::files::{newest_version, read_text};
use super::places::Places;
use crate::language::Surroundings;
use crate::{Error, ErrorKind};

/// pyenv and its kin: the manager, and the tool that it manages.
const SINGLE_TOOL_MANAGERS: &[(&str, &str)] = &[
    ("pyenv", "python"),
    ("rbenv", "ruby"),
    ("nodenv", "node"),
    ("goenv", "go"),
    ("plenv", "perl"),
];

/// The commands of each tool that must never be taken from another version of it.
const COMMANDS: &[(&str, &[&str])] = &[
    ("python", &["python", "python3", "pip", "pip3"]),
    ("node", &["node", "npm", "npx"]),
    ("ruby", &["ruby", "gem", "bundle"]),
    ("go", &["go"]),
    ("rust", &["rustc", "cargo"]),
    ("java", &["java", "javac"]),
    ("elixir", &["elixir", "mix"]),
    ("perl", &["perl"]),
    ("php", &["php"]),
    ("bun", &["bun"]),
];

/// mise's files in one folder, the strongest first.
const MISE_FILES: &[&str] = &[
    ".mise.local.toml",
    "mise.local.toml",
    ".mise.toml",
    "mise.toml",
    "mise/config.toml",
    ".mise/config.toml",
    ".config/mise.toml",
    ".config/mise/config.toml",
    ".tool-versions",
];

/// Bounds on the work that a project's version files can cause.
const MAX_TOOLS: usize = 256;
const MAX_VERSIONS: usize = 16;

/// What stands in for a folder of shims.
#[derive(Default)]
pub struct Selection {
    pub folders: Vec<PathBuf>,
    pub missing: Vec<Choice>,
}

/// The versions of a tool that a file or a variable asks for.
pub struct Choice {
    pub tool: String,
    versions: Vec<String>,
    origin: String,
}

#[derive(Clone, Copy)]
enum Kind {
    Single { tool: &'static str },
    Asdf,
    Mise,
}

pub struct Manager<'a> {
    pub name: &'static str,
    pub root: &'a Path,
    kind: Kind,
}

impl<'a> Manager<'a> {
    /// The manager whose shims this folder on PATH holds.
    pub fn of_shims(folder: &'a Path, places: &Places) -> Option<Self> {
        let root = folder.parent().filter(|_| folder.ends_with("shims"))?;
        let own_name = root.file_name()?.to_str().unwrap_or_default().trim_start_matches('.');
        let singles =
            SINGLE_TOOL_MANAGERS.iter().map(|&(name, tool)| (name, Kind::Single { tool }));
        let (name, kind) =
            singles.chain([("asdf", Kind::Asdf), ("mise", Kind::Mise)]).find(|(name, kind)| {
                let parent = if matches!(kind, Kind::Mise) { "~/.local/share/" } else { "~/." };
                own_name == *name
                    || places.locate(&format!("{parent}{name}")).is_some_and(|usual| usual == root)
            })?;
        Some(Self { name, root, kind })
    }

    /// The folder of its toolchains, and how deep in it they lie.
    pub fn store(&self) -> (PathBuf, usize) {
        match self.kind {
            Kind::Single { .. } => (self.root.join("versions"), 1),
            Kind::Asdf | Kind::Mise => (self.root.join("installs"), 2),
        }
    }

    pub fn has_one_tool(&self) -> bool {
        matches!(self.kind, Kind::Single { .. })
    }

    pub fn select(&self, at: &Surroundings, places: &Places) -> Selection {
        let mut selection = Selection::default();
        let mut seen = Vec::new();
        for choice in self.choices(at, places).into_iter().take(MAX_TOOLS) {
            if seen.contains(&choice.tool) {
                continue;
            }
            seen.push(choice.tool.clone());
            let versions = choice.versions.iter().take_while(|version| *version != "system");
            let installed: Vec<_> =
                versions.map(|version| self.installed(&choice.tool, version)).collect();
            let wants_system = choice.versions.iter().any(|version| version == "system");
            if !wants_system && installed.iter().all(Option::is_none) {
                selection.missing.push(choice);
            }
            selection.folders.extend(
                installed.into_iter().flatten().flat_map(|root| self.program_folders(root)),
            );
        }
        selection
    }

    /// Every choice that applies, the strongest first.
    fn choices(&self, at: &Surroundings, places: &Places) -> Vec<Choice> {
        let folders = at.workdir.ancestors();
        let mut choices = self.choices_in_variables(at);
        match self.kind {
            Kind::Single { tool } => {
                let files = folders.map(|folder| folder.join(format!(".{tool}-version")));
                choices.extend(files.chain([self.root.join("version")]).find_map(|file| {
                    let text = read_text(&file)?;
                    let versions: Vec<_> =
                        lines_of_words(&text).filter_map(|mut words| words.next()).collect();
                    (!versions.is_empty()).then(|| Choice::new(tool, versions, file.display()))
                }));
            }
            Kind::Asdf => {
                let files =
                    folders.chain(at.caller.home()).map(|folder| folder.join(".tool-versions"));
                choices.extend(files.flat_map(|file| choices_in(&file)));
            }
            Kind::Mise => {
                let files =
                    folders.flat_map(|folder| MISE_FILES.iter().map(|name| folder.join(name)));
                let global = ["~/.config/mise/config.toml", "~/.tool-versions"]
                    .map(|file| places.locate(file));
                choices.extend(
                    files.chain(global.into_iter().flatten()).flat_map(|file| choices_in(&file)),
                );
                choices.iter_mut().for_each(|choice| choice.tool = mise_folder_name(&choice.tool));
            }
        }
        choices
    }

    /// PYENV_VERSION, or ASDF_NODEJS_VERSION and the like.
    fn choices_in_variables(&self, at: &Surroundings) -> Vec<Choice> {
        let prefix = self.name.to_uppercase();
        let choices = at.caller.env.iter().filter_map(|(name, value)| {
            let (name, value) = (name.to_str()?, value.to_str().filter(|value| !value.is_empty())?);
            let tool = match (self.kind, name.strip_prefix(&prefix)?.strip_suffix("_VERSION")?) {
                (Kind::Single { tool }, "") => tool.to_owned(),
                (Kind::Single { .. }, _) => return None,
                (_, tool) => tool.strip_prefix('_')?.to_lowercase().replace('_', "-"),
            };
            Some(Choice::new(&tool, value.split([':', ' ']), name))
        });
        choices.collect()
    }

    fn installed(&self, tool: &str, version: &str) -> Option<PathBuf> {
        let is_name = |name: &str| !matches!(name, "" | "." | "..") && !name.contains('/');
        let mut store = self.store().0;
        if !self.has_one_tool() {
            store.push(Some(tool).filter(|tool| is_name(tool))?);
        }
        let version = version.replace("ref:", "ref-");
        // pyenv-virtualenv calls its environments 3.12.1/envs/NAME.
        if !version.splitn(2, "/envs/").all(is_name) {
            return None;
        }
        let bare = version
            .strip_prefix(&format!("{tool}-"))
            .or(version.strip_prefix('v'))
            .unwrap_or(&version);
        let exact = [&version, bare].map(|name| store.join(name));
        let exact =
            exact.into_iter().find(|folder| is_name(bare) == is_name(&version) && folder.is_dir());
        let prefix = if bare == "latest" { "" } else { bare };
        exact.or_else(|| Some(store.join(newest_version(&store, prefix)?)))
    }

    fn program_folders(&self, toolchain: PathBuf) -> Vec<PathBuf> {
        if self.has_one_tool() {
            return vec![toolchain.join("bin")];
        }
        let usual = ["bin", "go/bin", "packages/bin"].map(|name| toolchain.join(name));
        let usual: Vec<_> = usual.into_iter().filter(|folder| folder.is_dir()).collect();
        if !usual.is_empty() {
            return usual;
        }
        // A release archive, unpacked with or without a folder of its own.
        let inner =
            fs::read_dir(&toolchain).into_iter().flatten().flatten().map(|entry| entry.path());
        let inner: Vec<_> = inner.take(2).collect();
        match inner.as_slice() {
            [only] if only.is_dir() => vec![only.join("bin"), only.clone()],
            _ => vec![toolchain],
        }
    }
}

impl Choice {
    fn new<'a>(
        tool: &str,
        versions: impl IntoIterator<Item = &'a str>,
        origin: impl ToString,
    ) -> Self {
        let versions = versions.into_iter().take(MAX_VERSIONS).map(str::to_owned).collect();
        Self { tool: tool.to_owned(), versions, origin: origin.to_string() }
    }

    /// Why none of its versions can be used.
    pub fn error(&self, manager: &str) -> Error {
        let Self { tool, origin, .. } = self;
        if self.versions.is_empty() {
            let message = format!("cannot tell which {tool} version {origin} asks for");
            return Error::new(ErrorKind::NotFound, message)
                .with_help("mend its syntax, and save it as UTF-8");
        }
        let message = format!("the {tool} version that {origin} asks for is not installed");
        Error::new(ErrorKind::NotFound, message)
            .with_help(format!("run `{manager} install` outside the sandbox"))
    }
}

pub fn commands_of(tool: &str) -> &'static [&'static str] {
    COMMANDS
        .iter()
        .find(|(name, _)| *name == usual_name(tool))
        .map_or(&[], |(_, commands)| commands)
}

fn usual_name(tool: &str) -> &str {
    match tool.strip_prefix("core:").unwrap_or(tool) {
        "nodejs" => "node",
        "golang" => "go",
        tool => tool,
    }
}

fn lines_of_words(text: &str) -> impl Iterator<Item = impl Iterator<Item = &str>> {
    text.lines().map(|line| line.split_whitespace().take_while(|word| !word.starts_with('#')))
}

/// The choices in a `.tool-versions` file, or in the `[tools]` of one of mise's.
fn choices_in(file: &Path) -> Vec<Choice> {
    let Some(text) = read_text(file) else { return Vec::new() };
    // UTF-16 would read as the names of tools that nobody has.
    if file.ends_with(".tool-versions") && !text.contains('\0') {
        let choice = lines_of_words(&text);
        return choice
            .filter_map(|mut words| Some(Choice::new(words.next()?, words, file.display())))
            .collect();
    }
    let Ok(settings) = text.parse::<toml::Table>() else {
        return COMMANDS.iter().map(|(tool, _)| Choice::new(tool, [], file.display())).collect();
    };
    let tools = settings.get("tools").and_then(toml::Value::as_table).into_iter().flatten();
    let choices = tools.map(|(tool, value)| {
        let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        let versions =
            values.iter().filter_map(|value| value.get("version").unwrap_or(value).as_str());
        Choice::new(tool, versions, file.display())
    });
    choices.collect()
}

fn mise_folder_name(tool: &str) -> String {
    usual_name(tool).replace([':', '/'], "-").replace('@', "")
}
