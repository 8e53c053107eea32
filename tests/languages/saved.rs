//! Files as people save them give the same result as clean ones.

use crate::common::World;
use crate::{for_languages, provide, run};

fn as_windows_saves(code: &str) -> String {
    format!("\u{FEFF}{}", code.replace('\n', "\r\n"))
}

/// The code prints `a`, a line break and `b`, from one literal where the language has such.
fn a_bom_and_crlf_change_nothing(language: &str, extension: &str, code: &str) {
    let world = World::new();
    if provide(&world, language) {
        let file = format!("my földer/a script.{extension}");
        world.write(&file, as_windows_saves(code));
        assert_eq!(run(&world, &["-f", &file]).ok(), "a\nb");
    }
}

for_languages! { a_bom_and_crlf_change_nothing:
    shell("sh", "#!/bin/bash\nif true; then\n printf %s 'a\nb'\nfi\n"),
    python("py", "#!/usr/bin/env python3\nprint('''a\nb''', end='')\n"),
    javascript("js", "#!/usr/bin/env node\nprocess.stdout.write(`a\nb`)\n"),
    typescript("ts", "#!/usr/bin/env tsx\nprocess.stdout.write(`a\nb` as string)\n"),
    ruby("rb", "#!/usr/bin/ruby\nprint 'a\nb'\n"),
    perl("pl", "#!/usr/bin/perl -w\nprint <DATA>;\n__DATA__\na\nb"),
    php("php", "<?php\necho 'a\nb';\n"),
    go("go", "package main\nimport \"fmt\"\nfunc main() { fmt.Print(`a\nb`) }\n"),
    rust("rs", "fn main() { print!(\"a\nb\") }\n"),
    r("R", "#!/usr/bin/env Rscript\ncat('a\nb')\n"),
    elixir("exs", "IO.write(\"a\nb\")\n"),
    csharp("cs", "Console.Write(@\"a\nb\");\n"),
    c("c", "#include <stdio.h>\nint main() { printf(\"a\\n\\\nb\"); }\n"),
    cpp("cpp", "#include <cstdio>\nint main() { printf(R\"(a\nb)\"); }\n"),
    java("java", "class A {\n public static void main(String[] a) { System.out.print(\"a\\nb\"); } }\n"),
}

#[test]
fn a_cleaned_shell_script_still_finds_its_neighbours() {
    let world = World::new();
    world.write("sub/data", "x");
    let code = "cat \"$(dirname \"$0\")/data\" \"$(dirname \"${BASH_SOURCE[0]}\")/data\"\necho \"$0 $1\"\n";
    let file = world.write("sub/a.sh", as_windows_saves(code));
    let expected = format!("xx{} one\n", file.display());
    assert_eq!(run(&world, &["-f", "sub/a.sh", "--", "one"]).ok(), expected);
}

#[test]
fn an_executable_script_runs_despite_its_line_endings() {
    let world = World::new();
    for code in [
        "#!/bin/sh\nif true; then\n echo \"$1\"\nfi\n",
        "#!/usr/bin/env perl\nprint \"@ARGV\\n\";\n",
    ] {
        for saved in [code.to_owned(), code.replace('\n', "\r\n"), as_windows_saves(code)] {
            crate::installs::executable(&world, "tool", &saved);
            assert_eq!(run(&world, &["./tool", "one"]).ok(), "one\n", "{saved:?}");
        }
    }
}

#[test]
fn utf16_and_bare_carriage_returns_are_named() {
    let world = World::new();
    let code = "\u{FEFF}echo 1".encode_utf16().flat_map(u16::to_le_bytes);
    world.write("a.sh", code.collect::<Vec<_>>());
    run(&world, &["-f", "a.sh"]).fails(125, "is UTF-16");
    world.write("a.sh", "echo 1\recho 2\r");
    run(&world, &["-f", "a.sh"]).fails(125, "carriage returns");
}
