//! The languages: one entry each.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use super::recipes::{c, csharp, go, java, javascript, rust, scripts};
use super::shebang::Shebang;
use super::{Draft, Step};
use crate::{Error, Result, text};

pub(super) struct Spec {
    pub name: &'static str,
    pub aliases: &'static [&'static str],
    /// The first is given to the snippet's file.
    pub extensions: &'static [&'static str],
    /// The programs to look for, best first.
    pub runtimes: &'static [&'static str],
    /// Further programs that a `#!` line may name.
    pub dialects: &'static [&'static str],
    /// Completes "install ...".
    pub install: &'static str,
    pub recipe: fn(&mut Draft) -> Result<Step>,
}

macro_rules! languages {
    ($($(#[$doc:meta])* $variant:ident { name: $name:literal, $($field:ident: $value:expr,)+ })+) => {
        /// A language that snippets can be written in.
        ///
        /// It parses from its name or a usual alias, in any letter case.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
        #[non_exhaustive]
        pub enum Language {
            $($(#[$doc])* #[serde(rename = $name)] $variant,)+
        }

        impl Language {
            pub(crate) const ALL: &[Self] = &[$(Self::$variant),+];

            pub(super) fn spec(self) -> &'static Spec {
                match self {
                    $(Self::$variant => &Spec { name: $name, $($field: $value),+ },)+
                }
            }
        }
    };
}

languages! {
    /// Bash, or `sh` where there is no Bash.
    Shell {
        name: "shell",
        aliases: &["sh", "bash"],
        extensions: &["sh", "bash"],
        runtimes: &["bash", "sh"],
        dialects: &["dash", "ash", "ksh", "zsh"],
        install: "Bash (Debian: bash)",
        recipe: scripts::shell,
    }
    /// Python.
    Python {
        name: "python",
        aliases: &["py", "python3", "py3"],
        extensions: &["py"],
        runtimes: &["python3", "python"],
        dialects: &["pypy"],
        install: "Python (Debian: python3)",
        recipe: scripts::python,
    }
    /// JavaScript, on Node.js or Bun.
    JavaScript {
        name: "javascript",
        aliases: &["js", "node", "nodejs", "mjs", "cjs"],
        extensions: &["js", "mjs", "cjs"],
        runtimes: &["node", "nodejs", "bun"],
        dialects: &[],
        install: "Node.js (Debian: nodejs) or Bun",
        recipe: javascript::javascript,
    }
    /// TypeScript. Types are dropped, not checked.
    TypeScript {
        name: "typescript",
        aliases: &["ts"],
        extensions: &["ts", "mts", "cts"],
        runtimes: &["bun", "tsx", "ts-node", "tsc"],
        dialects: &[],
        install: "Node.js 22.7 or later, Bun, tsx, or Node.js with tsc (Debian: node-typescript)",
        recipe: javascript::typescript,
    }
    /// Ruby.
    Ruby {
        name: "ruby",
        aliases: &["rb"],
        extensions: &["rb"],
        runtimes: &["ruby"],
        dialects: &["jruby"],
        install: "Ruby (Debian: ruby)",
        recipe: scripts::ruby,
    }
    /// Perl.
    Perl {
        name: "perl",
        aliases: &["pl", "perl5"],
        extensions: &["pl"],
        runtimes: &["perl"],
        dialects: &[],
        install: "Perl (Debian: perl)",
        recipe: scripts::perl,
    }
    /// PHP.
    Php {
        name: "php",
        aliases: &[],
        extensions: &["php"],
        runtimes: &["php"],
        dialects: &[],
        install: "PHP (Debian: php-cli)",
        recipe: scripts::php,
    }
    /// Go.
    Go {
        name: "go",
        aliases: &["golang"],
        extensions: &["go"],
        runtimes: &["go"],
        dialects: &[],
        install: "Go (Debian: golang-go)",
        recipe: go::recipe,
    }
    /// Rust.
    Rust {
        name: "rust",
        aliases: &["rs"],
        extensions: &["rs"],
        runtimes: &["rustc"],
        dialects: &[],
        install: "Rust with rustup (or Debian: rustc)",
        recipe: rust::recipe,
    }
    /// R.
    R {
        name: "r",
        aliases: &["rscript"],
        extensions: &["R"],
        runtimes: &["Rscript"],
        dialects: &[],
        install: "R (Debian: r-base-core)",
        recipe: scripts::r,
    }
    /// Elixir.
    Elixir {
        name: "elixir",
        aliases: &["ex", "exs"],
        extensions: &["exs", "ex"],
        runtimes: &["elixir"],
        dialects: &[],
        install: "Elixir (Debian: elixir)",
        recipe: scripts::elixir,
    }
    /// C#, on .NET or Mono.
    CSharp {
        name: "csharp",
        aliases: &["c#", "cs", "csx", "dotnet"],
        extensions: &["cs", "csx"],
        runtimes: &["mcs"],
        dialects: &[],
        install: "the .NET SDK (conda-forge: dotnet-sdk) or Mono (Debian: mono-mcs)",
        recipe: csharp::recipe,
    }
    /// C.
    C {
        name: "c",
        aliases: &[],
        extensions: &["c"],
        runtimes: &["cc", "gcc", "clang"],
        dialects: &[],
        install: "a C compiler (Debian: gcc and libc6-dev)",
        recipe: c::c,
    }
    /// C++.
    Cpp {
        name: "cpp",
        aliases: &["c++", "cxx", "cc"],
        extensions: &["cpp", "cc", "cxx", "c++", "C"],
        runtimes: &["c++", "g++", "clang++"],
        dialects: &[],
        install: "a C++ compiler (Debian: g++)",
        recipe: c::cpp,
    }
    /// Java.
    Java {
        name: "java",
        aliases: &[],
        extensions: &["java"],
        runtimes: &["javac"],
        dialects: &["java"],
        install: "a JDK (Debian: default-jdk-headless)",
        recipe: java::recipe,
    }
}

impl Language {
    /// Its name on the command line and in JSON.
    pub fn name(self) -> &'static str {
        self.spec().name
    }

    /// The language of a file, by its extension or else its `#!` line.
    pub(crate) fn of_file(path: &Path, content: &[u8]) -> Option<Self> {
        let by_extension = path.extension().and_then(|extension| {
            let exact = Self::find(|spec| spec.extensions.iter().any(|known| extension == *known));
            let is_like = |known: &&str| extension.eq_ignore_ascii_case(known);
            exact.or_else(|| Self::find(|spec| spec.extensions.iter().any(is_like)))
        });
        by_extension.or_else(|| Self::of_interpreter(Shebang::parse(content)?.name()))
    }

    /// The language that a program such as `python3.12` runs.
    pub(super) fn of_interpreter(name: &str) -> Option<Self> {
        Self::find(|spec| spec.is_run_by(name))
    }

    fn find(matches: impl Fn(&Spec) -> bool) -> Option<Self> {
        Self::ALL.iter().copied().find(|language| matches(language.spec()))
    }
}

impl Spec {
    pub fn is_run_by(&self, program: &str) -> bool {
        let unversioned = program.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
        self.runtimes.contains(&unversioned) || self.dialects.contains(&unversioned)
    }
}

impl fmt::Display for Language {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Language {
    type Err = Error;

    fn from_str(word: &str) -> Result<Self> {
        let name = word.trim().to_ascii_lowercase();
        Self::find(|spec| spec.name == name || spec.aliases.contains(&name.as_str())).ok_or_else(
            || {
                let known: Vec<_> = Self::ALL.iter().map(|language| language.name()).collect();
                text::unknown_name("language", word, &known)
            },
        )
    }
}

impl<'de> serde::Deserialize<'de> for Language {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let word = String::deserialize(deserializer)?;
        word.parse().map_err(|error: Error| serde::de::Error::custom(error.with_help_line()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_and_alias_leads_to_its_own_language_in_any_case() {
        for &language in Language::ALL {
            for word in language.spec().aliases.iter().chain([&language.name()]) {
                assert_eq!(word.to_uppercase().parse::<Language>().unwrap(), language);
            }
        }
        assert_eq!(
            "pyhton".parse::<Language>().unwrap_err().help(),
            Some("did you mean `python`?")
        );
    }

    #[test]
    fn a_file_is_known_by_its_extension_and_then_its_first_line() {
        for (name, content, expected) in [
            ("a.PY", "#!/bin/sh", Some(Language::Python)),
            ("a.r", "", Some(Language::R)),
            ("a.c", "", Some(Language::C)),
            ("a.C", "", Some(Language::Cpp)),
            ("a", "\u{FEFF}#!/usr/bin/python3.12\r\n", Some(Language::Python)),
            ("a.txt", "#! /usr/bin/env -S A=1 node --trace-warnings", Some(Language::JavaScript)),
            ("a", "#!/bin/zsh", Some(Language::Shell)),
            ("a", "#!/usr/bin/awk -f", None),
            ("a", "echo", None),
        ] {
            assert_eq!(Language::of_file(Path::new(name), content.as_bytes()), expected, "{name}");
        }
    }
}
