//! Whole programs run as they are, and fragments get what they lack.

use crate::common::World;
use crate::{for_languages, provide, run};

fn each_form_prints_42(language: &str, forms: &[&str]) {
    let world = World::new();
    if provide(&world, language) {
        for code in forms {
            let ran = run(&world, &["-l", language, "-c", code]);
            assert_eq!((ran.code, ran.stdout.trim(), &*ran.stderr), (0, "42", ""), "{code}");
        }
    }
}

for_languages! { each_form_prints_42:
    shell(&["#!/bin/sh -e\n[ -z \"$BASH_VERSION\" -o -n \"$POSIXLY_CORRECT\" ] && case $- in *e*) echo 42; esac"]),
    python(&[
        "'''doc'''\nfrom __future__ import annotations\nif __name__ == '__main__' and __doc__ == 'doc': print(42)",
        "print(42 + len({'sys', 'code', 'hook', 'source'} & set(globals())))",
        "import multiprocessing as m\ndef f(x): return x * 2\nif __name__ == '__main__':\n  with m.get_context('spawn').Pool(1) as p: print(p.apply(f, [21]))",
    ]),
    php(&["<?php echo 42;", "#!/usr/bin/env php\n<?php echo 42;", "<?= 42 ?>", "$a = '<?php'; echo 42;", "declare(strict_types=1); echo 42;"]),
    go(&[
        "// A comment\npackage main\nimport \"fmt\"\nfunc main() { fmt.Println(42) }",
        "func main() { fmt.Println(strings.TrimSpace(\" 42\")) }",
        "import (\n\"fmt\"\n\"math/bits\"\n)\nfunc twice(x int) int { return 2 * x }\ntime := 21 * bits.OnesCount(1)\nfmt.Println(twice(time), \"package \"[:0]) // os.Exit",
    ]),
    rust(&[
        "#![allow(unused)]\nfn main() { println!(\"42\") }",
        "#![allow(unused)]\nuse std::fmt::*; fn twice(x: u8) -> u8 { 2 * x }\nprintln!(\"{}\", twice(\"21\".parse()?)) // fn main() {}",
    ]),
    c(&[
        "#include <stdio.h>\nint\nmain(void) { puts(\"42\"); }",
        "#define HALF \\\n 21\n#define SAY(n) do { printf(\"%d\", n); } while (0); ;\nSAY(2 * HALF)",
        "#define _GNU_SOURCE\n#include <limits.h>\nstatic int twice(int x)\n{\n  return 2 * x;\n}\nfor (int i = 0; i < 1; i++) { printf(\"%d\", twice(sqrt(441 + i))); } // main()",
    ]),
    cpp(&[
        "#include <cstdio>\nauto main() -> int { std::puts(\"42\"); }",
        "using namespace std;\ntemplate <class T>\nT twice(T x) { return 2 * x; }\nvector<int> v{21};\nauto f = [&](int i) { return v[i]; };\ncout << twice(f(0))",
    ]),
    java(&[
        "package a.b;\nclass Helper { static int n = 42; }\n@Deprecated\npublic final class App {\n public static void main(String[] a) { System.out.println(Helper.n); } }",
        "void main() { System.out.println(42); }",
        "import java.time.*;\nrecord P(int x) {}\nint twice(int x) { return 2 * x; }\nvar all = new ArrayList<P>(List.of(new P(21)));\nfor (P p : all) { System.out.println(twice(p.x())); }",
    ]),
    csharp(&[
        "using System;\nnamespace N { class P { static void Main() { Console.WriteLine(42); } } }",
        "#define A\nusing System.Text;\nawait Task.Delay(1);\nConsole.WriteLine(Twice(new[] { 21 }.Sum()));\nint Twice(int x) { return 2 * x; }",
    ]),
}

/// `library` in the project defines a 42, which `code` prints. As a snippet it starts from the
/// working directory, and as a file from its own folder.
fn finds_the_projects_modules(language: &str, library: (&str, &str), code: &str) {
    let world = World::new();
    if provide(&world, language) {
        world.write(format!("sub/{}", library.0), library.1);
        let extension =
            library.0.rsplit('.').next().unwrap().replace('h', "c").replace("pcp", "php");
        let file = format!("sub/app.{extension}");
        world.write(&file, code);
        for mode in crate::MODES {
            assert_eq!(run(&world, &["--mode", mode, "-f", &file]).ok().trim(), "42");
            let snippet = ["--mode", mode, "-C", "sub", "-l", language, "-c", code];
            assert_eq!(run(&world, &snippet).ok().trim(), "42");
        }
    }
}

for_languages! { finds_the_projects_modules:
    python(("lib.py", "n = 42"), "import lib; print(lib.n)"),
    javascript(("lib.js", "exports.n = 42"), "console.log(require('./lib').n)"),
    typescript(("lib.ts", "export const n: number = 42"), "import { n } from './lib.ts'; console.log(n)"),
    ruby(("lib.rb", "N = 42"), "require_relative 'lib'; puts N"),
    php(("lib.php", "<?php $n = 42;"), "<?php require __DIR__ . '/lib.php'; echo $n;"),
    rust(("lib.rs", "pub const N: u8 = 42;"), "mod lib; fn main() { print!(\"{}\", lib::N) }"),
    c(("lib.h", "#define N \"42\""), "#include \"lib.h\"\nputs(N);"),
}

#[test]
fn a_compiler_never_writes_through_a_link_into_the_project() {
    let world = World::new();
    let own = world.write("snippet", "mine");
    if provide(&world, "rust") {
        assert_eq!(run(&world, &["-w", ".", "-l", "rust", "-c", "print!(\"1\")"]).ok(), "1");
        assert_eq!(std::fs::read_to_string(own).unwrap(), "mine");
    }
}

#[test]
fn elixir_loads_a_built_mix_project() {
    let world = World::new();
    if provide(&world, "elixir") {
        let project = "defmodule P do\n use Mix.Project\n def project, do: [app: :p, version: \"1.0.0\"]\nend";
        world.write("mix.exs", project);
        world.write("lib/answer.ex", "defmodule Answer do\n def n, do: 42\nend");
        run(&world, &["-w", ".", "mix", "compile"]).ok();
        assert_eq!(run(&world, &["-l", "elixir", "-c", "IO.write(Answer.n())"]).ok(), "42");
    }
}
