//! A parser for the grammar of bash, which lists the simple commands of a script.
//!
//! It reads hostile text outside the sandbox, so it must not panic, and its time and stack must be
//! bounded. The PEG grammar of `brush-parser` is exponential in nested brackets and takes
//! `( (rm x) )` for arithmetic, and `tree-sitter-bash` is C. Tests hold this one against bash.

mod compound;
mod cursor;
mod grammar;
mod redirect;
mod word;

use std::fmt;

pub(super) use word::Word;

use crate::text;

/// How deeply groups, substitutions and wrappers may nest.
pub(super) const DEEPEST: usize = 64;
/// The longest script, in bytes.
pub(super) const LONGEST: usize = 1 << 20;

/// Why a script could not be read to its end.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Flaw {
    Syntax { line: usize, problem: String },
    TooDeep,
    TooLong,
}

impl fmt::Display for Flaw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Syntax { line, problem } => {
                write!(f, "the shell code does not parse (line {line}: {problem})")
            }
            Self::TooDeep => write!(f, "the shell code nests more than {DEEPEST} levels deep"),
            Self::TooLong => {
                write!(f, "the shell code is over the limit of {}", text::size(LONGEST as u64))
            }
        }
    }
}

/// What a command reads on its standard input.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) enum Input {
    /// The script's own input, or a file.
    #[default]
    Other,
    /// A here-document or a here-string.
    Text(String),
    /// Another command's output, with that command's index if it is a simple one.
    Pipe(Option<usize>),
}

#[derive(Debug, Clone, Default)]
pub(super) struct SimpleCommand {
    pub assignments: Vec<Word>,
    pub words: Vec<Word>,
    pub input: Input,
}

#[derive(Debug, Default)]
pub(super) struct Script {
    /// In the order in which they start.
    pub commands: Vec<SimpleCommand>,
    /// The source of each pipeline, `&&` list and redirected command.
    pub phrases: Vec<String>,
    /// What stopped the parser. The commands before it are listed, because a shell runs them.
    pub flaw: Option<Flaw>,
    /// How many bytes were read as arithmetic and then again as commands.
    pub reread: usize,
}

/// Parses a script that is already `depth` levels deep.
pub(super) fn parse(source: &str, depth: usize) -> Script {
    let mut script = Script::default();
    let parsed = match source.len() {
        0..=LONGEST => cursor::Parser::new(source, depth, &mut script).program(),
        _ => Err(Flaw::TooLong),
    };
    Script { flaw: parsed.err(), ..script }
}
