//! The one error type: what went wrong, and what to do about it.

use std::fmt::Display;
use std::io;

/// A `Result` whose error is an [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The broad cause of an [`Error`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A policy, an option or another input is malformed, or names something that is not there.
    Invalid,
    /// The program, the snippet file or the language's runtime does not exist.
    NotFound,
    /// The program exists and cannot be executed.
    NotExecutable,
    /// This host, mode or build cannot enforce what was asked for.
    Unsupported,
    /// A permission rule or a hidden pattern refused the payload.
    Denied,
    /// A step of setting up the sandbox failed.
    Setup,
    /// Reading or writing failed outside the sandbox.
    Io,
}

/// Why fumehood refused or failed.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
    help: Option<String>,
}

impl Error {
    /// The broad cause.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// What the user can do about it, where that is known.
    pub fn help(&self) -> Option<&str> {
        self.help.as_deref()
    }

    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), help: None }
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub(crate) fn unsupported(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Unsupported, message)
    }

    /// `action` completes "cannot ...".
    pub(crate) fn io(action: impl Display, cause: impl Into<io::Error>) -> Self {
        Self::new(ErrorKind::Io, format!("cannot {action}: {}", cause.into()))
    }

    /// For an option whose Cargo feature was left out of this build.
    #[allow(dead_code, reason = "a build with every feature has no use for it")]
    pub(crate) fn feature_missing(option: &str, feature: &str) -> Self {
        Self::unsupported(format!("this build of fumehood has no support for {option}"))
            .with_help(format!("build it with `--features {feature}`"))
    }

    pub(crate) fn with_help(mut self, help: impl Into<String>) -> Self {
        self.help = Some(help.into());
        self
    }

    pub(crate) fn with_kind(mut self, kind: ErrorKind) -> Self {
        self.kind = kind;
        self
    }

    /// Puts the place of the fault, such as a file and line, before the message.
    pub(crate) fn at(mut self, place: impl Display) -> Self {
        self.message = format!("{place}: {}", self.message);
        self
    }

    /// The message with its help line, as the command line prints it.
    pub(crate) fn with_help_line(&self) -> String {
        match &self.help {
            Some(help) => format!("{}\n  help: {help}", self.message),
            None => self.message.clone(),
        }
    }
}
