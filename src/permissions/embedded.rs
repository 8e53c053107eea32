//! Finds the commands that code in another language spells out in string literals.

use std::sync::LazyLock;

use serde::Deserialize;

use super::escape;
use super::table::Words;
use crate::text::shell_word;

/// How far into a call its arguments are sought.
const MOST_TOKENS: usize = 256;
/// Stands for an argument that is no literal.
const UNKNOWN: &str = "$_";

#[derive(Deserialize)]
struct Table {
    languages: Vec<Syntax>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Syntax {
    names: Words,
    calls: Words,
    arguments: Words,
    comments: Words,
    blocks: bool,
    quotes: Words,
    commands: Words,
    lists: Words,
}

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    toml::from_str(include_str!("../../policies/embedded.toml")).expect("every test loads it")
});

#[derive(Debug, Clone, Copy, PartialEq)]
enum Token<'a> {
    /// With what qualifies it, as in `os.system` or `Command::new`.
    Name(&'a str),
    Text(&'a str),
    /// A string that is run, such as one in backquotes.
    Command(&'a str),
    /// A list of bare words, such as `%w[a b]`.
    List(&'a str),
    Mark(char),
}

/// Tells `found` of each call in `code`, for as long as it returns true: its command as shell code,
/// if that is spelled out, and how many bytes were read ahead to find it.
pub(super) fn search(
    language: &str,
    code: &str,
    mut found: impl FnMut(Option<String>, usize) -> bool,
) {
    let Some(syntax) = TABLE.languages.iter().find(|syntax| syntax.names.has(language)) else {
        return;
    };
    let mut tokens = Tokens { syntax, rest: code, in_call: false };
    while let Some(token) = tokens.next() {
        let goes_on = match token {
            Token::Command(text) => found(Some(escape::decode(text)), 0),
            Token::Name(name) => syntax.skipped_arguments(name).is_none_or(|skipped| {
                let mut ahead = Tokens { in_call: true, ..tokens };
                let command = ahead.call(skipped);
                found(command, tokens.rest.len() - ahead.rest.len())
            }),
            _ => true,
        };
        if !goes_on {
            return;
        }
    }
}

impl Syntax {
    /// For a name that starts a program: how many arguments stand before the command.
    fn skipped_arguments(&self, name: &str) -> Option<usize> {
        self.calls.iter().find_map(|call| {
            let counted = call.rsplit_once(':').and_then(|(call, n)| Some((call, n.parse().ok()?)));
            let (call, skipped) = counted.unwrap_or((call, 0));
            let qualifier = name.strip_suffix(call)?;
            (qualifier.is_empty() || qualifier.ends_with(['.', ':'])).then_some(skipped)
        })
    }
}

#[derive(Clone, Copy)]
struct Tokens<'a> {
    syntax: &'a Syntax,
    rest: &'a str,
    /// Elsewhere `'` and `"` reach only to the end of their line, so that a stray one in a regular
    /// expression or a here-document does not hide the rest of the code.
    in_call: bool,
}

impl<'a> Iterator for Tokens<'a> {
    type Item = Token<'a>;

    fn next(&mut self) -> Option<Token<'a>> {
        self.skip_blanks_and_comments();
        let literal = self.bracketed(&self.syntax.commands).map(Token::Command);
        let literal = literal.or_else(|| self.bracketed(&self.syntax.lists).map(Token::List));
        let token = literal.or_else(|| self.quoted().map(Token::Text));
        token.or_else(|| self.name().map(Token::Name)).or_else(|| {
            let mark = self.rest.chars().next()?;
            self.advance(mark.len_utf8());
            Some(Token::Mark(mark))
        })
    }
}

impl<'a> Tokens<'a> {
    fn advance(&mut self, length: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at_checked(length).unwrap_or((self.rest, ""));
        self.rest = rest;
        taken
    }

    fn skip_blanks_and_comments(&mut self) {
        loop {
            self.rest = self.rest.trim_start_matches([' ', '\t', '\r']);
            if self.syntax.comments.starting(self.rest).is_some() {
                self.advance(self.rest.find('\n').unwrap_or(self.rest.len()));
            } else if self.syntax.blocks && self.rest.starts_with("/*") {
                self.advance(self.rest.find("*/").map_or(self.rest.len(), |end| end + 2));
            } else {
                return;
            }
        }
    }

    fn name(&mut self) -> Option<&'a str> {
        // Perl's `$#list` starts no comment, and Rust's `'"'` no string.
        if let Some(odd) = ["$#", "'\"'"].iter().find(|odd| self.rest.starts_with(**odd)) {
            return Some(self.advance(odd.len()));
        }
        let in_name = |c: char| c.is_alphanumeric() || "_.:$!".contains(c);
        let length = self.rest.find(|c| !in_name(c)).unwrap_or(self.rest.len());
        let tags_command = self.rest.get(length.saturating_sub(1)..).is_some_and(|tail| {
            length > 1 && tail.starts_with('$') && self.syntax.commands.starting(tail).is_some()
        });
        (length > 0).then(|| self.advance(length - usize::from(tags_command)))
    }

    fn quoted(&mut self) -> Option<&'a str> {
        let quote = self.syntax.quotes.starting(self.rest)?;
        let after = self.rest.strip_prefix(quote)?;
        let one_line = matches!(quote, "'" | "\"") && !self.in_call;
        let inside = match one_line {
            true => escape::until_any(after, &[quote, "\n"]),
            false => escape::until(after, quote),
        };
        let inside = inside.unwrap_or(after);
        self.advance(quote.len() + inside.len());
        self.rest = self.rest.strip_prefix(quote).unwrap_or(self.rest);
        Some(inside)
    }

    /// A literal that one of `openers` starts, between backquotes or delimiters of its own choice.
    fn bracketed(&mut self, openers: &Words) -> Option<&'a str> {
        let opener = openers.starting(self.rest)?.trim_end_matches('`');
        let (delimiter, after) = self.rest.strip_prefix(opener)?.split_at_checked(1)?;
        let closer = match delimiter {
            "(" => ")",
            "[" => "]",
            "{" => "}",
            "<" => ">",
            "`" | "/" | "|" | "!" | "'" | "\"" => delimiter,
            _ => return None,
        };
        let mut open = 1;
        let inside = match closer == delimiter {
            true => escape::until(after, closer),
            false => after
                .split(|c: char| {
                    open += i32::from(delimiter.contains(c)) - i32::from(closer.contains(c));
                    open == 0
                })
                .next(),
        };
        let inside = inside.unwrap_or(after);
        self.advance(opener.len() + inside.len() + 2);
        Some(inside)
    }

    /// The command in the call whose name was just read.
    fn call(&mut self, skipped: usize) -> Option<String> {
        let mut arguments = self.arguments()?;
        for _ in 0..MOST_TOKENS {
            let mut tokens = self.by_ref().take(MOST_TOKENS);
            match tokens.find(|token| *token != Token::Mark('\n')) {
                Some(Token::Name(name)) if name.starts_with('.') => {
                    let added = self.arguments().unwrap_or_default();
                    if self.syntax.arguments.has(name.trim_start_matches('.')) {
                        arguments.extend(added);
                    }
                }
                _ => break,
            }
        }
        let mut arguments = arguments.into_iter().skip(skipped).peekable();
        let mut command = arguments.next()??;
        // The exec family names the program twice.
        let name = command.rsplit('/').next().unwrap_or_default();
        arguments.next_if(|second| second.as_ref().is_some_and(|it| it == name || *it == command));
        let words: Vec<_> = arguments.collect();
        // C# and R take all the arguments as one string.
        let is_joined = self.syntax.names.has("csharp") || self.syntax.names.has("r");
        let known = words.iter().rposition(Option::is_some).map_or(0, |last| last + 1);
        for word in words.iter().take(known.max(usize::from(!command.contains(' ')))) {
            command.push(' ');
            match word {
                Some(word) if is_joined && known == 1 => command.push_str(word),
                Some(word) => command.push_str(&shell_word(word)),
                None => command.push_str(UNKNOWN),
            }
        }
        Some(command)
    }

    /// The positional arguments of a call, with lists flattened. `None` stands for one that has
    /// no literal in it.
    fn arguments(&mut self) -> Option<Vec<Option<String>>> {
        let mut depth = match self.clone().next()? {
            Token::Mark('(') => 0,
            // Ruby, Perl and Elixir need no parentheses.
            Token::Text(_) | Token::List(_) => 1,
            _ => return self.next().and(None),
        };
        let has_parentheses = depth == 0;
        let mut arguments = Arguments::default();
        for token in self.by_ref().take(MOST_TOKENS) {
            match token {
                Token::Mark('(' | '[' | '{') => depth += 1,
                Token::Mark(')' | ']' | '}') => depth -= 1,
                Token::Mark('\n' | ';') if depth == 1 && !has_parentheses => break,
                other => arguments.read(other, depth == 1),
            }
            if depth == 0 {
                break;
            }
        }
        arguments.read(Token::Mark(','), true);
        Some(arguments.done)
    }
}

#[derive(Default)]
struct Arguments {
    done: Vec<Option<String>>,
    literal: Option<String>,
    has_name: bool,
    names_arguments: bool,
    /// The argument being read is an option, such as `cwd="x"` or `{stdio: "pipe"}`.
    is_option: bool,
}

impl Arguments {
    fn read(&mut self, token: Token, is_outermost: bool) {
        match token {
            Token::Mark(',') => {
                let is_list = std::mem::take(&mut self.names_arguments);
                let has_name = std::mem::take(&mut self.has_name) || is_list;
                let literal = self.literal.take();
                if !self.is_option && (literal.is_some() || has_name) {
                    self.done.push(literal);
                }
                self.is_option &= !is_outermost;
            }
            Token::Text(text) => {
                self.literal.get_or_insert_default().push_str(&escape::decode(text));
            }
            Token::List(words) if !self.is_option => {
                self.done.extend(words.split_whitespace().map(|word| Some(word.to_owned())));
            }
            // The arguments may be given by name, as in `system2("ls", args = "-l")`.
            Token::Name("args" | "args:") => self.names_arguments = true,
            Token::Mark('=') => {
                self.is_option |=
                    !std::mem::take(&mut self.names_arguments) && !self.done.is_empty();
            }
            Token::Name(name) => {
                self.is_option |= name.ends_with(':') && !self.done.is_empty();
                // An atom, such as Elixir's `:spawn`, is no argument of the program.
                self.has_name |= !name.starts_with(':');
            }
            _ => {}
        }
    }
}
