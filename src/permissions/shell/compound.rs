//! Groups, loops, conditions and functions.

use super::cursor::{Parsed, Parser};
use super::{Flaw, Input, LONGEST};

impl Parser<'_> {
    /// Reads a compound command and its redirections, if one starts here.
    pub fn compound(&mut self) -> Parsed<bool> {
        let body: fn(&mut Self) -> Parsed = match () {
            () if self.operator("(") => Self::parenthesized,
            () if self.keyword("{") => |parser| parser.list_until("}"),
            () if self.keyword("[[") => Self::condition,
            () if self.keyword("if") => Self::if_clause,
            () if self.keyword("while") || self.keyword("until") => Self::while_clause,
            () if self.keyword("for") || self.keyword("select") => Self::for_clause,
            () if self.keyword("case") => Self::case_clause,
            () if self.keyword("function") => Self::function,
            () if self.keyword("coproc") => Self::coprocess,
            () => return Ok(false),
        };
        self.nested(body)?;
        while self.redirect(None)? {}
        Ok(true)
    }

    fn list_until(&mut self, closer: &str) -> Parsed {
        self.list()?;
        self.expect_keyword(closer)
    }

    fn parenthesized(&mut self) -> Parsed {
        if self.arithmetic()? {
            return Ok(());
        }
        self.list()?;
        self.expect_operator(")")
    }

    /// After one `(`: reads `(...))`. If the two do not close together, they open subshells.
    pub fn arithmetic(&mut self) -> Parsed<bool> {
        let start = self.at;
        if self.not_arithmetic.contains(&start) || !self.eat("(") {
            return Ok(false);
        }
        let (commands, phrases) = (self.script.commands.len(), self.script.phrases.len());
        let pending = self.pending.len();
        self.balanced('(', ')')?;
        if self.eat(")") {
            return Ok(true);
        }
        // The parser of a here-document starts afresh, so nested ones could still double the work.
        self.script.reread += self.at - start;
        if self.script.reread > LONGEST {
            return Err(Flaw::TooDeep);
        }
        self.not_arithmetic.insert(start);
        self.script.commands.truncate(commands);
        self.script.phrases.truncate(phrases);
        self.pending.truncate(pending);
        self.at = start;
        Ok(false)
    }

    /// Only the words of `[[ ... ]]` matter, for the substitutions in them.
    fn condition(&mut self) -> Parsed {
        loop {
            self.skip_lines()?;
            if self.keyword("]]") {
                return Ok(());
            }
            if self.keyword("=~") {
                self.regular_expression()?;
            } else if self.word()?.is_none() && self.take().is_none_or(|c| c == ';') {
                return Err(self.missing("]]"));
            }
        }
    }

    /// In the operand of `=~`, `|` and parentheses do not end the word.
    fn regular_expression(&mut self) -> Parsed {
        self.skip_blanks();
        loop {
            if self.eat("(") {
                self.balanced('(', ')')?;
            } else if !self.eat("|") && self.word_here()?.is_none() {
                return Ok(());
            }
        }
    }

    fn if_clause(&mut self) -> Parsed {
        loop {
            self.list_until("then")?;
            self.list()?;
            if !self.keyword("elif") {
                break;
            }
        }
        if self.keyword("else") {
            self.list()?;
        }
        self.expect_keyword("fi")
    }

    fn while_clause(&mut self) -> Parsed {
        self.list_until("do")?;
        self.list_until("done")
    }

    fn for_clause(&mut self) -> Parsed {
        if self.operator("(") {
            if !self.arithmetic()? {
                return Err(self.missing("))"));
            }
        } else {
            self.expect_word()?;
            self.skip_lines()?;
            if self.keyword("in") {
                while self.word()?.is_some() {}
            }
        }
        self.operator(";");
        self.skip_lines()?;
        if self.keyword("{") {
            return self.list_until("}");
        }
        self.expect_keyword("do")?;
        self.list_until("done")
    }

    fn case_clause(&mut self) -> Parsed {
        self.expect_word()?;
        self.skip_lines()?;
        self.expect_keyword("in")?;
        loop {
            self.skip_lines()?;
            if self.keyword("esac") {
                return Ok(());
            }
            self.operator("(");
            self.expect_word()?;
            while self.operator("|") {
                self.expect_word()?;
            }
            self.expect_operator(")")?;
            self.list()?;
            if ![";;&", ";;", ";&"].iter().any(|end| self.operator(end)) {
                return self.expect_keyword("esac");
            }
        }
    }

    fn function(&mut self) -> Parsed {
        self.expect_word()?;
        self.function_body()
    }

    /// What follows a function's name.
    pub fn function_body(&mut self) -> Parsed {
        self.attempt(|parser| parser.operator("(") && parser.operator(")"));
        self.skip_lines()?;
        // Unlike bash, dash and zsh take a simple command for a body.
        self.nested(|parser| parser.command(Input::Other)).map(drop)
    }

    fn coprocess(&mut self) -> Parsed {
        const OPENERS: [&str; 8] = ["{", "[[", "if", "while", "until", "for", "select", "case"];
        let opens = |parser: &mut Self| {
            parser.ahead(|parser| {
                parser.operator("(") || OPENERS.iter().any(|opener| parser.keyword(opener))
            })
        };
        // A name may stand only before a compound command.
        if !opens(self) {
            self.skip_blanks();
            self.attempt(|parser| parser.eat_name() && opens(parser));
        }
        self.command(Input::Other).map(drop)
    }
}
