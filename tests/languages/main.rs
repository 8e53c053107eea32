//! Snippets in every language, on the real runtimes.

#[path = "../common/mod.rs"]
mod common;
#[path = "../toolchains/installs.rs"]
mod installs;

mod each;
#[cfg(feature = "mcp")]
mod input;
mod javascript;
mod programs;
mod saved;
mod wrapping;

use common::{Finish, Ran, World};

const MODES: [&str; 3] = ["isolated", "confined", "passthrough"];

/// Makes sure of a language's runtime in this world; if it is missing, the test is skipped.
fn provide(world: &World, language: &str) -> bool {
    common::have(match language {
        "rust" => return installs::rustup(world),
        "shell" => &["bash"],
        "python" => &["python3"],
        "javascript" => &["node"],
        "typescript" => &["node", "tsc"],
        "r" => &["Rscript"],
        "csharp" => &["mcs", "mono"],
        "c" => &["cc"],
        "cpp" => &["c++"],
        "java" => &["javac"],
        _ => std::slice::from_ref(&language),
    })
}

/// `fumehood run ARGS`, with the world's ~/.cargo/bin on PATH.
fn run(world: &World, args: &[&str]) -> Ran {
    let path = installs::path_with(&[&world.home.join(".cargo/bin")]);
    // `passthrough` sets LANG to a locale that the host may lack.
    world.fumehood(["run"]).args(args).env("PATH", path).env("LC_ALL", "C.UTF-8").ran()
}

/// Makes one test for each language from a function that takes the language and its values.
macro_rules! for_languages {
    ($check:ident: $($language:ident($($value:expr),*),)+) => {
        mod $check {
            $(#[test]
            fn $language() {
                super::$check(stringify!($language), $($value),*);
            })+
        }
    };
}
use for_languages;
