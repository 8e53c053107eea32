//! Every command that a script would run, the ones behind wrappers included.

use super::shell::{self, DEEPEST, Flaw, Input, LONGEST, SimpleCommand, Word};
use super::wrapper::{self, Wrapped, Wrapper};
use super::{embedded, escape};

/// How much text may be read in all. `eval "$(eval "$(...` is read twice as often at each level.
const BUDGET: usize = 8 * LONGEST;

/// One simple command.
#[derive(Debug)]
pub(crate) struct Command {
    /// With its quotes removed, and with the variables that matter before it.
    pub text: String,
    /// The same, with its quotes.
    pub source: String,
    /// Looser spellings, which may restrict it and never allow it: `rm x` for `A=1 /bin/rm x`.
    pub aliases: Vec<String>,
    pub name: String,
    /// The wrapper that runs it.
    pub parent: Option<usize>,
    /// It is in its wrapper's arguments word for word, and not in a string of code.
    pub is_inline: bool,
    /// It is a wrapper that adds nothing to the commands that it runs.
    pub is_neutral: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Survey {
    pub commands: Vec<Command>,
    pub phrases: Vec<String>,
    /// All of the code, if it is shell.
    pub whole: Option<String>,
    /// The first command that does not say what it runs.
    pub veiled: Option<String>,
    /// Why some of the code could not be read.
    pub flaw: Option<Flaw>,
    spent: usize,
}

/// Where a piece of code was found.
#[derive(Clone, Copy, Default)]
struct Place {
    depth: usize,
    parent: Option<usize>,
    is_inline: bool,
    /// A pattern found it in another language, so it may be no command at all.
    is_guess: bool,
}

/// What a command reads, as far as the script shows.
#[derive(Default)]
struct Feed {
    text: Option<String>,
    is_pipe: bool,
}

impl Survey {
    pub fn of_shell(code: &str) -> Self {
        let mut survey = Self { whole: Some(code.to_owned()), ..Self::default() };
        survey.shell(code, Place::default());
        survey
    }

    pub fn of_other(language: &str, code: &str) -> Self {
        let mut survey = Self::default();
        survey.other(language, code, Place::default());
        survey
    }

    pub(super) fn of_program(words: &[Word]) -> Self {
        let mut survey = Self::default();
        survey.command(&[], words, &Feed::default(), Place::default());
        survey
    }

    /// Whether `bytes` more may be read at this place.
    fn afford(&mut self, bytes: usize, place: Place) -> bool {
        self.spent = self.spent.saturating_add(bytes);
        let excess = match () {
            () if place.depth > DEEPEST => Flaw::TooDeep,
            () if self.spent > BUDGET && place.depth > 1 => Flaw::TooDeep,
            () if self.spent > BUDGET => Flaw::TooLong,
            () => return true,
        };
        self.flaw.get_or_insert(excess);
        false
    }

    fn shell(&mut self, code: &str, place: Place) {
        if !self.afford(code.len().min(LONGEST), place) {
            return;
        }
        let script = shell::parse(code, place.depth);
        self.spent += script.reread;
        let counts = |flaw: &Flaw| !place.is_guess || !matches!(flaw, Flaw::Syntax { .. });
        self.flaw = self.flaw.take().or(script.flaw.filter(counts));
        self.phrases.extend(script.phrases);
        self.phrases.push(code.to_owned());
        for command in &script.commands {
            let feed = Feed::of(command, &script.commands);
            self.command(&command.assignments, &command.words, &feed, place);
        }
    }

    fn other(&mut self, language: &str, code: &str, place: Place) {
        let place = Place { depth: place.depth + 1, is_guess: true, is_inline: false, ..place };
        embedded::search(language, code, |command, bytes_read| {
            if self.afford(bytes_read, place) {
                command.iter().for_each(|command| self.shell(command, place));
            }
            self.flaw.is_none()
        });
    }

    fn command(&mut self, assignments: &[Word], words: &[Word], feed: &Feed, place: Place) {
        // A variable in lower case that is set on its own is the script's, and not exported.
        let is_private =
            |word: &Word| words.is_empty() && wrapper::variable(word).contains(char::is_lowercase);
        let matters = |word: &&Word| !wrapper::is_harmless(word) && !is_private(word);
        let telling: Vec<_> = assignments.iter().filter(matters).chain(words).collect();
        let source = join(telling.iter().map(|word| &word.source));
        if telling.is_empty() || !self.afford(source.len(), place) {
            return;
        }
        let program = words.first().map_or(Some(""), Word::program).filter(|name| *name != "{}");
        let name = program.unwrap_or_default();
        let arguments = words.get(1..).unwrap_or_default();
        let text = join(telling.iter().map(|word| &word.text));
        let mut aliases = vec![
            join(assignments.iter().chain(words).map(|word| &word.text)),
            join(words.iter().map(|word| &word.text)),
            called(name, arguments),
        ];
        aliases.retain(|alias| *alias != text && !alias.is_empty());
        let (index, Place { parent, is_inline, .. }) = (self.commands.len(), place);
        let name = name.to_owned();
        self.commands.push(Command {
            text,
            source,
            aliases,
            name,
            parent,
            is_inline,
            is_neutral: false,
        });
        match program.map(Wrapper::named) {
            None => self.veil(index, place),
            Some(None) => {}
            Some(Some(wrapper)) => {
                let is_plain = telling.first().is_some_and(|first| Some(&*first.text) == program);
                self.unwrap(index, wrapper, is_plain, arguments, feed, place);
            }
        }
    }

    /// `is_plain` says that the wrapper was called by its bare name, with no variable that matters.
    fn unwrap(
        &mut self,
        index: usize,
        wrapper: &Wrapper,
        is_plain: bool,
        arguments: &[Word],
        feed: &Feed,
        place: Place,
    ) {
        let inner =
            Place { depth: place.depth + 1, parent: Some(index), is_inline: false, ..place };
        let mut is_neutral = wrapper.neutral && is_plain;
        for wrapped in wrapper.wrapped(arguments) {
            match wrapped {
                Wrapped::Command { assignments, words } => {
                    self.command(assignments, words, feed, Place { is_inline: true, ..inner });
                }
                Wrapped::Subcommand(words) => {
                    if let Some(command) = self.commands.get_mut(index) {
                        command.aliases.push(called(&command.name, words));
                    }
                }
                Wrapped::Code(code) => {
                    // An expansion could add any command to the code.
                    is_neutral &= !arguments.iter().any(Word::is_computed);
                    self.code(wrapper, &code, inner);
                }
                Wrapped::Input => {
                    is_neutral = false;
                    self.code(wrapper, feed.text.as_deref().unwrap_or_default(), inner);
                    if feed.is_pipe && wrapper.language().is_none() {
                        self.veil(index, place);
                    }
                }
                Wrapped::Supplied => self.veil(index, place),
            }
        }
        let runs_something = self.commands.len() > index + 1;
        if let Some(command) = self.commands.get_mut(index) {
            command.is_neutral = is_neutral && runs_something;
        }
    }

    fn code(&mut self, wrapper: &Wrapper, code: &str, place: Place) {
        match wrapper.language() {
            Some(language) if self.afford(code.len(), place) => self.other(language, code, place),
            Some(_) => {}
            None => self.shell(code, place),
        }
    }

    fn veil(&mut self, index: usize, place: Place) {
        if self.veiled.is_none() && !place.is_guess {
            self.veiled = self.commands.get(index).map(|command| command.source.clone());
        }
    }
}

impl Feed {
    fn of(command: &SimpleCommand, all: &[SimpleCommand]) -> Self {
        match &command.input {
            Input::Other => Self::default(),
            Input::Text(text) => Self { text: Some(text.clone()), is_pipe: false },
            Input::Pipe(writer) => {
                Self { text: writer.and_then(|index| printed(all.get(index)?)), is_pipe: true }
            }
        }
    }
}

/// Roughly what `echo`, `printf` or `cat` of a here-document prints.
fn printed(command: &SimpleCommand) -> Option<String> {
    let (name, arguments) = command.words.split_first()?;
    match (name.program()?, &command.input) {
        ("cat", Input::Text(text)) => Some(text.clone()),
        ("echo" | "printf", _) => {
            let words = arguments.iter().map(|word| &word.text);
            Some(escape::decode(&join(words.skip_while(|word| word.starts_with(['-', '%'])))))
        }
        _ => None,
    }
}

fn join<'a>(words: impl Iterator<Item = &'a String>) -> String {
    words.map(String::as_str).collect::<Vec<_>>().join(" ")
}

fn called(name: &str, arguments: &[Word]) -> String {
    join([&name.to_owned()].into_iter().chain(arguments.iter().map(|word| &word.text)))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::language::Language;

    #[rustfmt::skip]
    const PIECES: &[&str] = &[
        " ", "\n", "\t", "\\", "'", "\"", "`", "$", "$(", "${", "$'", "(", ")", "{", "}", "[", "]",
        "<<", "<<-", "<", ">", "|", "&", ";", "#", "=", ",", "-", "--", "/", "*", "a", "é", "0", "x",
        "if ", "case ", " in ", "for ", "do ", "[[ ", " =~ ", "env ", "sh ", "-c ", "eval ", "find ",
        "-exec ", "system(", "exec", "%x", "qw", "~w", "/*", ".arg(", "Command::new(",
    ];

    proptest! {
        #![proptest_config(crate::text::seeded_cases())]

        #[test]
        fn no_text_panics_or_hides_a_command_before_it(
            pieces in prop::collection::vec(prop::sample::select(PIECES), 0..40),
        ) {
            let code = pieces.concat();
            let survey = Survey::of_shell(&format!("first one\n{code}"));
            prop_assert_eq!(&survey.commands[0].text, "first one");
            for language in Language::ALL {
                Survey::of_other(language.name(), &code);
            }
        }
    }
}
