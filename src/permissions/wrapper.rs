//! What a program such as `env`, `xargs` or `sh` runs in its turn.

use std::sync::LazyLock;

use serde::Deserialize;

use super::shell::Word;
use super::table::Words;

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Table {
    harmless_variables: Words,
    wrappers: Vec<Wrapper>,
}

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    toml::from_str(include_str!("../../policies/wrappers.toml")).expect("every test loads it")
});

/// `policies/wrappers.toml` explains the fields.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Wrapper {
    names: Words,
    runs: Runs,
    language: Option<String>,
    valued: Words,
    code: Words,
    inert: Words,
    operands: usize,
    assigns: bool,
    pub neutral: bool,
}

#[derive(Default, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Runs {
    #[default]
    Command,
    Script,
    Handler,
    Shell,
    Find,
    Aliases,
    Subcommand,
    File,
}

/// Something that a wrapper runs.
pub(super) enum Wrapped<'a> {
    Command {
        assignments: &'a [Word],
        words: &'a [Word],
    },
    /// The same program, from its subcommand on.
    Subcommand(&'a [Word]),
    /// Code in the wrapper's language.
    Code(String),
    /// Code that the wrapper reads from its standard input.
    Input,
    /// Code that another command supplies.
    Supplied,
}

/// Whether setting this variable leaves a command what it is.
pub(super) fn is_harmless(assignment: &Word) -> bool {
    let name = variable(assignment);
    TABLE.harmless_variables.iter().any(|harmless| match harmless.strip_suffix('*') {
        Some(start) => name.starts_with(start),
        None => name == harmless,
    })
}

/// The name in `NAME=value`.
pub(super) fn variable(assignment: &Word) -> &str {
    assignment.text.split(['=', '+', '[']).next().unwrap_or_default()
}

/// A wrapper's arguments, once its options are read.
#[derive(Default)]
struct Arguments<'a> {
    code: Vec<&'a str>,
    /// A shell's `-c`.
    first_is_code: bool,
    /// A shell's `-s`, or `-` for a file.
    reads_input: bool,
    rest: &'a [Word],
}

impl Wrapper {
    pub fn named(program: &str) -> Option<&'static Self> {
        let unversioned = program.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
        let mut wrappers = TABLE.wrappers.iter();
        wrappers.find(|wrapper| wrapper.names.has(program) || wrapper.names.has(unversioned))
    }

    /// The language of its code, unless that is shell.
    pub fn language(&self) -> Option<&str> {
        self.language.as_deref()
    }

    /// What it runs, given the words after its name.
    pub fn wrapped<'a>(&self, words: &'a [Word]) -> Vec<Wrapped<'a>> {
        if self.runs == Runs::Find {
            return found_commands(words);
        }
        let Some(Arguments { code, first_is_code, reads_input, rest }) = self.arguments(words)
        else {
            return Vec::new();
        };
        let texts = || rest.iter().map(|word| word.text.as_str());
        let one = match (&self.runs, rest.first()) {
            // `env -S` puts the words of its value before the others.
            (Runs::Command, _) if !code.is_empty() => {
                let words = code.into_iter().chain(rest.iter().map(|word| word.source.as_str()));
                Wrapped::Code(words.collect::<Vec<_>>().join(" "))
            }
            _ if !code.is_empty() => Wrapped::Code(code.join("\n")),
            (Runs::Shell, Some(first)) if first_is_code => Wrapped::Code(first.text.clone()),
            (Runs::Shell, None) if first_is_code => Wrapped::Supplied,
            (Runs::Shell, Some(file)) if file.source.starts_with("<(") => Wrapped::Supplied,
            (Runs::Shell | Runs::File, file) if reads_input || file.is_none_or(is_input) => {
                Wrapped::Input
            }
            (Runs::Shell | Runs::File | Runs::Find, _) | (_, None) => return Vec::new(),
            (Runs::Script, _) => Wrapped::Code(texts().collect::<Vec<_>>().join(" ")),
            (Runs::Handler, Some(first)) => Wrapped::Code(first.text.clone()),
            (Runs::Subcommand, _) => Wrapped::Subcommand(rest),
            (Runs::Aliases, _) => {
                let values = texts().filter_map(|pair| pair.split_once('='));
                return values.map(|(_, code)| Wrapped::Code(code.into())).collect();
            }
            (Runs::Command, _) => {
                let assigns = |word: &&Word| self.assigns && word.text.contains('=');
                let (assignments, words) = rest.split_at(rest.iter().take_while(assigns).count());
                Wrapped::Command { assignments, words }
            }
        };
        vec![one]
    }

    /// `None` means that an option keeps it from running anything.
    fn arguments<'a>(&self, words: &'a [Word]) -> Option<Arguments<'a>> {
        let mut arguments = Arguments { rest: words, ..Arguments::default() };
        let (mut operands, mut has_options) = (self.operands, true);
        while let Some((word, after)) = arguments.rest.split_first() {
            let takes_plus = matches!(self.runs, Runs::Shell | Runs::Subcommand);
            let is_option = has_options
                && (word.text.starts_with('-') || (takes_plus && word.text.starts_with('+')));
            if !is_option && operands == 0 {
                break;
            }
            arguments.rest = after;
            match word.text.as_str() {
                _ if !is_option => operands -= 1,
                "--" => has_options = false,
                "-" => arguments.reads_input |= self.runs == Runs::File,
                option => self.option(option, &mut arguments)?,
            }
        }
        Some(arguments)
    }

    /// Reads `--name`, `--name=value` or a cluster such as `-ec`.
    fn option<'a>(&self, option: &'a str, arguments: &mut Arguments<'a>) -> Option<()> {
        if option.starts_with("--") {
            let (name, value) = option.split_once('=').unzip();
            let name = name.unwrap_or(option);
            // getopt takes any start of a long name for the whole.
            let mut known = self.valued.iter().chain(self.code.iter());
            let name = known.find(|known| known.starts_with(name)).unwrap_or(name);
            return self.take_value(name, value, arguments).map(drop);
        }
        for (at, letter) in option.char_indices().skip(1) {
            let attached = option.get(at + letter.len_utf8()..).filter(|value| !value.is_empty());
            let is_shell = self.runs == Runs::Shell;
            arguments.first_is_code |= is_shell && letter == 'c';
            arguments.reads_input |= is_shell && letter == 's';
            // A shell takes the value of `-o` from the next word, even inside a cluster.
            let attached = attached.filter(|_| !is_shell);
            if self.take_value(&format!("-{letter}"), attached, arguments)? && !is_shell {
                break;
            }
        }
        Some(())
    }

    /// Gives whether the option took a value.
    fn take_value<'a>(
        &self,
        name: &str,
        attached: Option<&'a str>,
        arguments: &mut Arguments<'a>,
    ) -> Option<bool> {
        if !self.valued.has(name) && !self.code.has(name) {
            return (!self.inert.has(name)).then_some(false);
        }
        let next = || arguments.rest.split_off_first().map(|word| word.text.as_str());
        let value = attached.or_else(next);
        arguments.code.extend(value.filter(|_| self.code.has(name)));
        Some(true)
    }
}

fn is_input(file: &Word) -> bool {
    matches!(file.text.as_str(), "/dev/stdin" | "/dev/fd/0" | "/proc/self/fd/0")
}

/// The commands of `find`'s `-exec`, `-execdir`, `-ok` and `-okdir`.
fn found_commands(mut words: &[Word]) -> Vec<Wrapped<'_>> {
    let mut commands = Vec::new();
    while let Some(word) = words.split_off_first() {
        if matches!(word.text.as_str(), "-exec" | "-execdir" | "-ok" | "-okdir") {
            let ends = |pair: &[Word]| match pair {
                [before, last] => last.text == ";" || (last.text == "+" && before.text == "{}"),
                _ => false,
            };
            let length = words.windows(2).position(ends).map_or(words.len(), |at| at + 1);
            let (command, after) = words.split_at(length);
            commands.push(Wrapped::Command { assignments: &[], words: command });
            words = after;
        }
    }
    commands
}
