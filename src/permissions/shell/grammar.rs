//! Lists, pipelines and simple commands.

use super::cursor::{Parsed, Parser};
use super::{Input, SimpleCommand, Word};

/// The reserved words that end a list.
const CLOSERS: [&str; 8] = ["then", "elif", "else", "fi", "do", "done", "esac", "}"];

impl Parser<'_> {
    pub fn program(&mut self) -> Parsed {
        if let Some(nul) = self.rest().find('\0') {
            // Shells drop it, and so join `r` and `m`.
            self.at = nul;
            return Err(self.syntax("it holds a NUL byte"));
        }
        self.list()?;
        self.peek().map_or(Ok(()), |_| Err(self.unexpected()))
    }

    /// Commands, up to whatever closes them.
    pub fn list(&mut self) -> Parsed {
        loop {
            self.skip_lines()?;
            if self.ends_list() {
                return Ok(());
            }
            self.and_or()?;
            if self.ends_list() {
                return Ok(());
            }
            if !(self.operator(";") || self.operator("&") || self.sees("\n")) {
                return Err(self.unexpected());
            }
        }
    }

    fn ends_list(&mut self) -> bool {
        self.skip_blanks();
        self.peek().is_none()
            || [")", ";;", ";&"].iter().any(|closer| self.sees(closer))
            || self.ahead(|parser| CLOSERS.iter().any(|closer| parser.keyword(closer)))
    }

    fn and_or(&mut self) -> Parsed {
        let start = self.at;
        self.pipeline()?;
        let first_end = self.at;
        while self.operator("&&") || self.operator("||") {
            self.skip_lines()?;
            self.pipeline()?;
        }
        if !self.since(first_end).trim().is_empty() {
            self.phrase(start);
        }
        Ok(())
    }

    fn pipeline(&mut self) -> Parsed {
        let mut prefixed = false;
        while self.keyword("!") || self.time_keyword() {
            prefixed = true;
        }
        if prefixed && matches!(self.peek(), None | Some(';' | '\n' | ')')) {
            return Ok(());
        }
        let start = self.at;
        let mut writer = self.command(Input::Other)?;
        let first_end = self.at;
        while self.pipe_operator() {
            self.skip_lines()?;
            writer = self.command(Input::Pipe(writer))?;
        }
        if !self.since(first_end).trim().is_empty() {
            self.phrase(start);
        }
        Ok(())
    }

    /// `time` with any option but `-p` is left to be read as the program of that name.
    fn time_keyword(&mut self) -> bool {
        self.attempt(|parser| {
            parser.keyword("time") && {
                parser.keyword("-p");
                parser.keyword("--") || !parser.sees("-")
            }
        })
    }

    fn pipe_operator(&mut self) -> bool {
        self.skip_blanks();
        !self.sees("||") && (self.eat("|&") || self.eat("|"))
    }

    fn phrase(&mut self, start: usize) {
        let phrase = self.since(start).to_owned();
        self.script.phrases.push(phrase);
    }

    /// Gives the command's index, if it is a simple one.
    pub fn command(&mut self, input: Input) -> Parsed<Option<usize>> {
        if self.ends_list() {
            return Err(self.unexpected());
        }
        let first = self.script.commands.len();
        if !self.compound()? {
            return self.simple_command(input);
        }
        if input != Input::Other {
            let inner = self.script.commands.iter_mut().skip(first);
            inner.filter(|command| command.input == Input::Other).for_each(|command| {
                command.input = Input::Pipe(None);
            });
        }
        Ok(None)
    }

    fn simple_command(&mut self, input: Input) -> Parsed<Option<usize>> {
        let (start, index) = (self.at, self.script.commands.len());
        self.script.commands.push(SimpleCommand { input, ..SimpleCommand::default() });
        let (mut assignments, mut words, mut redirected) = (Vec::new(), Vec::new(), false);
        loop {
            if self.redirect(Some(index))? {
                redirected = true;
            } else if let Some(assignment) = self.assignment(words.is_empty())? {
                if words.is_empty() { &mut assignments } else { &mut words }.push(assignment);
            } else if let Some(word) = self.word()? {
                words.push(word);
            } else {
                break;
            }
        }
        if words.is_empty() && assignments.is_empty() && !redirected {
            return Err(self.unexpected());
        }
        if words.len() == 1 && assignments.is_empty() && self.sees("(") {
            return self.function_body().map(|()| None);
        }
        if redirected {
            self.phrase(start);
        }
        if let Some(command) = self.script.commands.get_mut(index) {
            (command.assignments, command.words) = (assignments, words);
        }
        Ok(Some(index))
    }

    /// `NAME=value` before a command's name, or `NAME=(values)` anywhere.
    fn assignment(&mut self, before_name: bool) -> Parsed<Option<Word>> {
        let start = self.at;
        if !self.eat_name() {
            return Ok(None);
        }
        // Here a subscript may hold blanks, and `<<` in it starts no here-document.
        let subscripted = before_name && self.eat("[");
        if subscripted {
            self.nested(|parser| parser.balanced('[', ']'))?;
        }
        let assigns = self.eat("+=") || self.eat("=");
        if assigns && self.eat("(") {
            self.array()?;
        } else if !(before_name && (assigns || subscripted)) {
            self.at = start;
            return Ok(None);
        }
        let head = self.since(start);
        let value = self.word_here()?.map(|word| word.text).unwrap_or_default();
        if !assigns {
            return Err(self.syntax(format!("`{head:.20}` is no assignment")));
        }
        Ok(Some(Word::spelled(format!("{head}{value}"), self.since(start))))
    }

    fn array(&mut self) -> Parsed {
        loop {
            self.skip_lines()?;
            if self.eat(")") {
                return Ok(());
            }
            if self.eat("[") {
                self.nested(|parser| parser.balanced('[', ']'))?;
                self.word_here()?;
            } else {
                self.expect_word()?;
            }
        }
    }
}
