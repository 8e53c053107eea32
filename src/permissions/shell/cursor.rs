//! The parser's place in the text, and the tokens that are not words.

use std::collections::HashSet;

use super::redirect::HereDocument;
use super::{DEEPEST, Flaw, Script};
use crate::text::line_at;

pub(super) type Parsed<T = ()> = Result<T, Flaw>;

pub(super) struct Parser<'a> {
    source: &'a str,
    pub at: usize,
    depth: usize,
    pub script: &'a mut Script,
    /// Here-documents whose bodies start after the next newline.
    pub pending: Vec<HereDocument>,
    pub in_substitution: bool,
    /// Where `((` turned out to open two subshells. Trying those again would take exponential time.
    pub not_arithmetic: HashSet<usize>,
}

pub(super) fn ends_word(c: char) -> bool {
    matches!(c, ' ' | '\t' | '\n' | ';' | '&' | '|' | '(' | ')' | '<' | '>')
}

impl<'a> Parser<'a> {
    pub fn new(source: &'a str, depth: usize, script: &'a mut Script) -> Self {
        let (pending, not_arithmetic) = (Vec::new(), HashSet::new());
        Self { source, at: 0, depth, script, pending, in_substitution: false, not_arithmetic }
    }

    pub fn rest(&self) -> &'a str {
        self.source.get(self.at..).unwrap_or_default()
    }

    pub fn since(&self, start: usize) -> &'a str {
        self.source.get(start..self.at).unwrap_or_default()
    }

    /// The next character. A backslash and newline may stand anywhere, even inside `&&`.
    pub fn peek(&mut self) -> Option<char> {
        while self.rest().starts_with("\\\n") {
            self.at += 2;
        }
        self.rest().chars().next()
    }

    pub fn take(&mut self) -> Option<char> {
        self.peek().and_then(|_| self.take_raw())
    }

    pub fn take_raw(&mut self) -> Option<char> {
        self.rest().chars().next().inspect(|c| self.at += c.len_utf8())
    }

    pub fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> usize {
        std::iter::from_fn(|| self.peek().filter(|c| wanted(*c)).and_then(|_| self.take())).count()
    }

    /// Runs `step`, and goes back unless it succeeds.
    pub fn attempt(&mut self, step: impl FnOnce(&mut Self) -> bool) -> bool {
        let start = self.at;
        let succeeded = step(self);
        if !succeeded {
            self.at = start;
        }
        succeeded
    }

    /// Runs `step`, and goes back.
    pub fn ahead(&mut self, step: impl FnOnce(&mut Self) -> bool) -> bool {
        let start = self.at;
        let succeeded = step(self);
        self.at = start;
        succeeded
    }

    pub fn eat(&mut self, token: &str) -> bool {
        self.peek().is_some_and(|next| token.starts_with(next))
            && self.attempt(|parser| token.chars().all(|c| parser.take() == Some(c)))
    }

    pub fn sees(&mut self, token: &str) -> bool {
        self.ahead(|parser| parser.eat(token))
    }

    /// Takes a variable's name.
    pub fn eat_name(&mut self) -> bool {
        self.peek().is_some_and(|c| !c.is_ascii_digit())
            && self.take_while(|c| c.is_ascii_alphanumeric() || c == '_') > 0
    }

    /// Skips blanks, and a comment after them.
    pub fn skip_blanks(&mut self) {
        self.take_while(|c| c == ' ' || c == '\t');
        if self.peek() == Some('#') {
            self.at += self.rest().find('\n').unwrap_or(self.rest().len());
        }
    }

    /// Skips blanks, comments, newlines and the here-documents that follow those.
    pub fn skip_lines(&mut self) -> Parsed {
        while self.operator("\n") {
            self.here_documents()?;
        }
        Ok(())
    }

    pub fn operator(&mut self, operator: &str) -> bool {
        self.skip_blanks();
        self.eat(operator)
    }

    pub fn keyword(&mut self, keyword: &str) -> bool {
        self.skip_blanks();
        self.attempt(|parser| parser.eat(keyword) && parser.peek().is_none_or(ends_word))
    }

    pub fn expect_keyword(&mut self, keyword: &str) -> Parsed {
        if self.keyword(keyword) { Ok(()) } else { Err(self.missing(keyword)) }
    }

    pub fn expect_operator(&mut self, operator: &str) -> Parsed {
        if self.operator(operator) { Ok(()) } else { Err(self.missing(operator)) }
    }

    pub fn syntax(&self, problem: impl Into<String>) -> Flaw {
        let last = self.at.min(self.source.trim_end().len());
        Flaw::Syntax { line: line_at(self.source.as_bytes(), last), problem: problem.into() }
    }

    pub fn missing(&self, token: &str) -> Flaw {
        self.syntax(format!("`{token}` is missing"))
    }

    pub fn unexpected(&self) -> Flaw {
        let line = self.rest().lines().next().unwrap_or_default();
        match line.split_whitespace().next() {
            Some(token) => self.syntax(format!("unexpected `{token:.20}`")),
            None => self.syntax("the line ends too soon"),
        }
    }

    /// Runs `step` one level down. Every cycle in the grammar passes through here.
    pub fn nested<T>(&mut self, step: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        if self.depth >= DEEPEST {
            return Err(Flaw::TooDeep);
        }
        self.depth += 1;
        let parsed = step(self);
        self.depth -= 1;
        parsed
    }

    /// Runs `step` over text that was cut out of the source, such as the inside of backquotes.
    pub fn within<T>(
        &mut self,
        text: &str,
        step: impl FnOnce(&mut Parser) -> Parsed<T>,
    ) -> Parsed<T> {
        let parsed = self.nested(|outer| step(&mut Parser::new(text, outer.depth, outer.script)));
        parsed.map_err(|flaw| match flaw {
            Flaw::Syntax { problem, .. } => self.syntax(problem),
            other => other,
        })
    }
}
