//! Words: their quotes, their expansions and the commands inside those.

use super::cursor::{Parsed, Parser, ends_word};
use crate::permissions::escape;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(in crate::permissions) struct Word {
    /// With its quotes removed, and its expansions as they were written.
    pub text: String,
    /// As it was written.
    pub source: String,
    /// Where in `text` the last part ends that the shell computes.
    computed_until: Option<usize>,
    /// The shell may make several words of it.
    splits: bool,
}

impl Word {
    pub fn literal(text: &str) -> Self {
        Self::spelled(text.to_owned(), &crate::text::shell_word(text))
    }

    pub(super) fn spelled(text: String, source: &str) -> Self {
        Self { text, source: source.to_owned(), ..Self::default() }
    }

    pub fn is_computed(&self) -> bool {
        self.computed_until.is_some()
    }

    /// The name of the program that this word starts, unless only running the script would tell.
    pub fn program(&self) -> Option<&str> {
        let name = self.text.rsplit('/').next().unwrap_or_default();
        let name_start = self.text.len() - name.len();
        (!self.splits && self.computed_until.is_none_or(|end| end < name_start)).then_some(name)
    }

    fn push_computed(&mut self, source: &str, splits: bool) {
        self.text.push_str(source);
        self.computed_until = Some(self.text.len());
        self.splits |= splits;
    }
}

impl Parser<'_> {
    pub fn word(&mut self) -> Parsed<Option<Word>> {
        self.skip_blanks();
        self.word_here()
    }

    pub fn expect_word(&mut self) -> Parsed<Word> {
        self.word()?.ok_or_else(|| self.unexpected())
    }

    /// The word that starts at this very character, which may be `#`.
    pub fn word_here(&mut self) -> Parsed<Option<Word>> {
        self.peek();
        let (start, mut word) = (self.at, Word::default());
        let (mut in_class, mut in_braces, mut alternatives) = (false, false, false);
        while let Some(c) = self.peek() {
            if self.quoted_or_expanded(&mut word, false)? || self.parenthesized_part(&mut word)? {
                continue;
            }
            if ends_word(c) {
                break;
            }
            self.take();
            in_class |= c == '[';
            in_braces |= c == '{';
            alternatives |= in_braces && (c == ',' || (c == '.' && word.text.ends_with('.')));
            word.text.push(c);
            if matches!(c, '*' | '?') || (c == ']' && in_class) || (c == '}' && alternatives) {
                word.push_computed("", true);
            }
        }
        word.source = self.since(start).to_owned();
        Ok((self.at > start).then_some(word))
    }

    /// A process substitution, or an extended glob such as `@(a|b)`.
    fn parenthesized_part(&mut self, word: &mut Word) -> Parsed<bool> {
        let start = self.at;
        if self.eat("<(") || self.eat(">(") {
            self.nested(Self::substitution)?;
        } else if !self.ahead(|parser| parser.take().is_some() && parser.eat("()"))
            && ["@(", "!(", "?(", "*(", "+("].iter().any(|opener| self.eat(opener))
        {
            self.nested(|parser| parser.balanced('(', ')'))?;
        } else {
            return Ok(false);
        }
        word.push_computed(self.since(start), true);
        Ok(true)
    }

    /// Reads an escape, a quotation or an expansion, if one starts here.
    ///
    /// With `weak_quotes`, as in arithmetic, single quotes hide a bracket but not a substitution.
    fn quoted_or_expanded(&mut self, word: &mut Word, weak_quotes: bool) -> Parsed<bool> {
        if self.eat("\\") {
            word.text.push(self.take_raw().unwrap_or('\\'));
        } else if self.eat("'") {
            let (inside, _) = self.rest().split_once('\'').ok_or_else(|| self.missing("'"))?;
            if weak_quotes {
                self.within(inside, |parser| parser.expanded_text())?;
            }
            self.at += inside.len() + 1;
            word.text.push_str(inside);
        } else if self.eat("$'") {
            let inside = self.escaped_until('\'')?;
            // bash ends the string at a NUL.
            word.text.extend(escape::decode(inside).chars().take_while(|&c| c != '\0'));
        } else if self.eat("\"") || self.eat("$\"") {
            self.double_quoted(word, Some('"'))?;
        } else {
            return self.expansion(word, false);
        }
        Ok(true)
    }

    /// Reads the rest as the body of a here-document is read.
    pub fn expanded_text(&mut self) -> Parsed<String> {
        let mut word = Word::default();
        self.double_quoted(&mut word, None)?;
        Ok(word.text)
    }

    fn double_quoted(&mut self, word: &mut Word, closer: Option<char>) -> Parsed {
        loop {
            if self.expansion(word, true)? {
                continue;
            }
            match self.take() {
                end if end == closer => return Ok(()),
                None => return Err(self.missing("\"")),
                Some('\\') => match self.take_raw() {
                    Some(c) if matches!(c, '$' | '`' | '\\') || Some(c) == closer => {
                        word.text.push(c);
                    }
                    other => word.text.extend([Some('\\'), other].iter().flatten()),
                },
                Some(c) => word.text.push(c),
            }
        }
    }

    fn expansion(&mut self, word: &mut Word, quoted: bool) -> Parsed<bool> {
        if !matches!(self.peek(), Some('$' | '`')) {
            return Ok(false);
        }
        let start = self.at;
        if self.eat("`") {
            self.backquoted(quoted)?;
        } else if self.eat("$(") {
            self.nested(
                |parser| if parser.arithmetic()? { Ok(()) } else { parser.substitution() },
            )?;
        } else if self.eat("${") {
            self.nested(|parser| parser.braced(quoted))?;
        } else if self.eat("$[") {
            self.nested(|parser| parser.balanced('[', ']'))?;
        } else if !self.attempt(|parser| parser.eat("$") && parser.parameter()) {
            return Ok(false);
        }
        let source = self.since(start);
        word.push_computed(source, !quoted || source.contains('@'));
        Ok(true)
    }

    fn parameter(&mut self) -> bool {
        self.eat_name() || self.take().is_some_and(|c| c.is_ascii_digit() || "@*#?-$!".contains(c))
    }

    /// The commands after `$(` or `<(`. Here-documents begun before it wait for a newline outside.
    fn substitution(&mut self) -> Parsed {
        let outer_documents = std::mem::take(&mut self.pending);
        let was_inside = std::mem::replace(&mut self.in_substitution, true);
        self.list()?;
        self.in_substitution = was_inside;
        let inner_documents = std::mem::replace(&mut self.pending, outer_documents);
        self.pending.extend(inner_documents);
        self.expect_operator(")")
    }

    fn backquoted(&mut self, quoted: bool) -> Parsed {
        let mut inside = self.escaped_until('`')?.chars();
        let mut code = String::new();
        while let Some(c) = inside.next() {
            match (c == '\\').then(|| inside.next()).flatten() {
                Some(escaped @ ('$' | '`' | '\\')) => code.push(escaped),
                Some('"') if quoted => code.push('"'),
                Some('\n') => {}
                other => code.extend([Some(c), other].iter().flatten()),
            }
        }
        self.within(&code, |parser| parser.program())
    }

    /// What follows `${`.
    fn braced(&mut self, quoted: bool) -> Parsed {
        // From bash 5.3, `${ command; }` is a substitution.
        if self.eat("|") || matches!(self.peek(), Some(' ' | '\t' | '\n')) {
            self.list()?;
            return self.expect_operator("}");
        }
        self.attempt(|parser| (parser.eat("#") || parser.eat("!")) && !parser.sees("}"));
        self.eat_name();
        // A subscript and an offset are arithmetic. A pattern keeps its quotes, even inside others.
        let in_pattern = self.peek().is_some_and(|c| "#%/^,".contains(c));
        let in_default = self.ahead(|parser| {
            parser.eat(":");
            parser.take().is_some_and(|c| "-=?+".contains(c))
        });
        let weak_quotes = !in_pattern && (quoted || !in_default);
        let mut ignored = Word::default();
        while !self.eat("}") {
            if !quoted && (self.eat("<(") || self.eat(">(")) {
                self.nested(Self::substitution)?;
            } else if !self.quoted_or_expanded(&mut ignored, weak_quotes)? {
                self.take().ok_or_else(|| self.missing("}"))?;
            }
        }
        Ok(())
    }

    /// Reads up to the bracket that closes one already taken.
    pub fn balanced(&mut self, opener: char, closer: char) -> Parsed {
        let (mut open, mut ignored) = (1_usize, Word::default());
        while open > 0 {
            if self.quoted_or_expanded(&mut ignored, true)? {
                continue;
            }
            match self.take() {
                None => return Err(self.missing(&closer.to_string())),
                Some(c) if c == opener => open += 1,
                Some(c) if c == closer => open -= 1,
                Some(_) => {}
            }
        }
        Ok(())
    }
}

impl<'a> Parser<'a> {
    /// The text before the next `closer` that has no backslash before it.
    fn escaped_until(&mut self, closer: char) -> Parsed<&'a str> {
        let inside = escape::until(self.rest(), closer.encode_utf8(&mut [0; 4]));
        let inside = inside.ok_or_else(|| self.missing(&closer.to_string()))?;
        self.at += inside.len() + 1;
        Ok(inside)
    }
}
