//! Redirections and here-documents.

use super::Input;
use super::cursor::{Parsed, Parser};

/// Each stands before those that it starts with.
const OPERATORS: [&str; 12] =
    ["<<<", "<<-", "<<", "<>", "<&", "<", ">>", ">&", ">|", ">", "&>>", "&>"];

pub(super) struct HereDocument {
    delimiter: String,
    strips_tabs: bool,
    expands: bool,
    /// The simple command that reads it.
    reader: Option<usize>,
}

impl Parser<'_> {
    /// Reads one redirection of the simple command with that index, if one starts here.
    pub fn redirect(&mut self, command: Option<usize>) -> Parsed<bool> {
        self.skip_blanks();
        let start = self.at;
        let numbered = self.take_while(|c| c.is_ascii_digit()) > 0
            || self.attempt(|parser| parser.eat("{") && parser.eat_name() && parser.eat("}"));
        let reader = command.filter(|_| !numbered || self.since(start) == "0");
        let other = self.sees("<(") || self.sees(">(") || (numbered && self.sees("&"));
        let Some(operator) = OPERATORS.into_iter().find(|operator| !other && self.eat(operator))
        else {
            self.at = start;
            return Ok(false);
        };
        let target = self.expect_word()?;
        match operator {
            "<<<" => self.feed(reader, Input::Text(target.text)),
            "<<" | "<<-" => self.pending.push(HereDocument {
                expands: !target.source.replace("\\\n", "").contains(['\'', '"', '\\']),
                delimiter: target.text,
                strips_tabs: operator == "<<-",
                reader,
            }),
            "<" if target.source.starts_with("<(") => self.feed(reader, Input::Pipe(None)),
            _ => {}
        }
        Ok(true)
    }

    fn feed(&mut self, reader: Option<usize>, input: Input) {
        if let Some(command) = reader.and_then(|index| self.script.commands.get_mut(index)) {
            command.input = input;
        }
    }

    /// Reads the bodies that start after the newline just taken.
    pub fn here_documents(&mut self) -> Parsed {
        for document in std::mem::take(&mut self.pending) {
            let mut body = self.body(&document);
            if document.expands {
                body = self.within(&body, |parser| parser.expanded_text())?;
            }
            self.feed(document.reader, Input::Text(body));
        }
        Ok(())
    }

    /// As in bash, the end of the script ends a body too.
    fn body(&mut self, document: &HereDocument) -> String {
        let mut body = String::new();
        while !self.rest().is_empty() {
            if document.strips_tabs {
                self.at += self.rest().len() - self.rest().trim_start_matches('\t').len();
            }
            let start = self.at;
            let line = self.body_line(document.expands);
            match line.strip_prefix(&document.delimiter) {
                Some("") => break,
                // bash lets `EOF)` end the body and the substitution around it.
                Some(after) if self.in_substitution && after.contains(')') => {
                    if self.since(start).starts_with(&document.delimiter) {
                        self.at = start + document.delimiter.len();
                    }
                    break;
                }
                _ => body.extend([&line, "\n"]),
            }
        }
        body
    }

    fn body_line(&mut self, joins_lines: bool) -> String {
        let mut line = String::new();
        while let Some(c) = if joins_lines { self.take() } else { self.take_raw() } {
            match c {
                '\n' => break,
                '\\' if joins_lines => line.extend([Some(c), self.take_raw()].iter().flatten()),
                _ => line.push(c),
            }
        }
        line
    }
}
