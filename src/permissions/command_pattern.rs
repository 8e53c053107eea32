//! What stands inside `Bash(...)`.

use super::survey::Command;

#[derive(Debug)]
pub(super) struct CommandPattern {
    /// `*` stands for any text. A command may match any one.
    globs: Vec<String>,
    /// The globs with the first colon read as a blank, as context-mode reads `git:push*`.
    parted_globs: Vec<String>,
    /// For a pattern with an operator in it, such as `curl * | sh`: all those globs, squeezed.
    phrase_globs: Vec<String>,
}

const OPERATORS: [char; 7] = ['|', '&', ';', '<', '>', '(', ')'];

impl CommandPattern {
    pub fn new(pattern: &str) -> Self {
        let globs = globs_of(pattern);
        let parted_globs = match pattern.split_once(':') {
            Some((start, rest)) if rest.contains('*') && !rest.starts_with("//") => {
                globs_of(&format!("{start} {rest}"))
            }
            _ => Vec::new(),
        };
        let phrases = globs.iter().chain(&parted_globs).filter(|glob| glob.contains(OPERATORS));
        Self { phrase_globs: phrases.map(|glob| squeezed(glob)).collect(), globs, parted_globs }
    }

    /// Whether it matches the command as it was written.
    pub fn matches(&self, command: &Command) -> bool {
        self.matches_text(&command.text) || self.matches_text(&command.source)
    }

    /// Whether it matches any spelling of the command.
    pub fn matches_loosely(&self, command: &Command) -> bool {
        let globs = || self.globs.iter().chain(&self.parted_globs);
        let mut spellings = [&command.text, &command.source].into_iter().chain(&command.aliases);
        spellings.any(|text| globs().any(|glob| glob_matches(glob, text)))
    }

    pub fn matches_phrase(&self, phrase: &str) -> bool {
        !self.phrase_globs.is_empty() && {
            let phrase = squeezed(phrase);
            self.phrase_globs.iter().any(|glob| glob_matches(glob, &phrase))
        }
    }

    /// Whether it has no wildcard, and is the whole of `code`.
    pub fn is_exactly(&self, code: &str) -> bool {
        self.is_exact() && self.globs.iter().any(|glob| glob == code.trim())
    }

    /// Whether, having matched a wrapper, it also vouches for `inner`, as `sudo apt update:*` does
    /// and `sudo:*` does not.
    pub fn spells_out(&self, inner: &Command) -> bool {
        let names = |glob: &String| {
            let head = glob.split('*').next().unwrap_or_default();
            head.split(' ').skip(1).any(|word| word.rsplit('/').next() == Some(&inner.name))
        };
        self.is_exact()
            || (inner.is_inline && !inner.name.is_empty() && self.globs.iter().any(names))
    }

    pub fn matches_everything(&self) -> bool {
        self.globs.iter().any(|glob| glob == "*")
    }

    fn is_exact(&self) -> bool {
        !self.globs.iter().any(|glob| glob.contains('*'))
    }

    fn matches_text(&self, text: &str) -> bool {
        self.globs.iter().any(|glob| glob_matches(glob, text))
    }
}

fn globs_of(pattern: &str) -> Vec<String> {
    let spaced = single_spaced(pattern);
    let mut globs = vec![pattern.trim().to_owned(), spaced.clone()];
    // `git:*` and `git *` both mean `git`, alone or with arguments.
    if let Some(start) = spaced.strip_suffix(":*").or(spaced.strip_suffix(" *")) {
        globs.extend([start.trim_end().to_owned(), format!("{} *", start.trim_end())]);
    }
    globs.sort();
    globs.dedup();
    globs
}

fn single_spaced(text: &str) -> String {
    text.split_ascii_whitespace().collect::<Vec<_>>().join(" ")
}

/// With no blanks around its operators, so that `a|b` is `a | b`.
fn squeezed(text: &str) -> String {
    let mut squeezed = String::with_capacity(text.len());
    for word in text.split_ascii_whitespace() {
        if !squeezed.is_empty() && !squeezed.ends_with(OPERATORS) && !word.starts_with(OPERATORS) {
            squeezed.push(' ');
        }
        squeezed.push_str(word);
    }
    squeezed
}

/// Only `*` is special, and it crosses slashes and newlines. The time is linear.
fn glob_matches(glob: &str, text: &str) -> bool {
    let Some((start, after)) = glob.split_once('*') else { return glob == text };
    let (middle, end) = after.rsplit_once('*').unwrap_or(("", after));
    let between = text.strip_prefix(start).and_then(|rest| rest.strip_suffix(end));
    between.is_some_and(|between| {
        middle.split('*').try_fold(between, |rest, part| Some(rest.split_once(part)?.1)).is_some()
    })
}
