//! What holds for every language.

use crate::common::{Finish, World};
use crate::{MODES, for_languages, provide, run};

/// The code prints its first argument after an `é`, and exits with 3.
fn runs_in_every_mode_as_any_user(language: &str, code: &str) {
    for world in World::each_user().iter().filter(|world| provide(world, language)) {
        for mode in MODES {
            let ran = run(world, &["--mode", mode, "-l", language, "-c", code, "--", "a b"]);
            assert_eq!((ran.code, &*ran.stdout, &*ran.stderr), (3, "éa b", ""), "{mode}");
        }
        assert_eq!(world.project.read_dir().unwrap().count(), 0);
    }
}

for_languages! { runs_in_every_mode_as_any_user:
    shell(r#"[[ $1 ]] && printf é%s "$1"; exit 3"#),
    python("import sys; print('é' + sys.argv[1], end=''); sys.exit(3)"),
    javascript("process.stdout.write('é' + process.argv[2]); process.exitCode = 3"),
    typescript("const a: string = process.argv[2]; process.stdout.write('é' + a); process.exitCode = 3"),
    ruby("print 'é' + ARGV[0]; exit 3"),
    perl("print 'é', $ARGV[0]; exit 3"),
    php("echo 'é', $argv[1]; exit(3);"),
    go(r#"fmt.Print("é" + os.Args[1]); os.Exit(3)"#),
    rust(r#"print!("é{}", std::env::args().nth(1).unwrap()); std::process::exit(3)"#),
    r("cat(paste0('é', commandArgs(TRUE)[1])); quit(status = 3)"),
    elixir(r#"IO.write("é" <> hd(System.argv())); System.halt(3)"#),
    csharp(r#"Console.Write("é" + args[0]); Environment.Exit(3);"#),
    c(r#"printf("é%s", argv[1]); return 3;"#),
    cpp(r#"std::cout << "é" << argv[1]; return 3;"#),
    java(r#"System.out.print("é" + args[0]); System.exit(3);"#),
}

/// The code has a fault on its third line, and `place` is how the runtime says so.
fn errors_name_the_users_line(language: &str, code: &str, status: &str, place: &str) {
    let world = World::new();
    if provide(&world, language) {
        let result = run(&world, &["--json", "-l", language, "-c", code]).json();
        let output = format!("{}{}", result["stdout"], result["stderr"]);
        assert!(result["status"] == status && output.contains(place), "{result:#}");
        assert_ne!(result["exit_code"], 0);
    }
}

for_languages! { errors_name_the_users_line:
    shell("\n\nnothing-such", "exited", "line 3:"),
    python("\n\n1 / 0", "exited", r#"last):\n  File \"/fumehood/code/snippet.py\", line 3"#),
    javascript("await 1\n\nnull.x", "exited", "js:3"),
    typescript("type A = 1\n\nthrow new Error()", "exited", "ts:3"),
    ruby("\n\nraise 'x'", "exited", "rb:3"),
    perl("\n\ndie", "exited", "line 3"),
    php("\n\nnothing();", "exited", "php:3"),
    go("import \"os\"\nos.Getpid()\nnothing()", "compile-failed", "go:3"),
    rust("\n\nnothing();", "compile-failed", "rs:3"),
    elixir("\n\nraise \"x\"", "exited", "exs:3"),
    csharp("using System.Text;\n\nNothing();", "compile-failed", "cs(3,"),
    c("#include <errno.h>\n\nnothing = 1;", "compile-failed", "c:3"),
    cpp("#include <list>\n\nnothing();", "compile-failed", "cpp:3"),
    java("import java.time.*;\n\nnothing();", "compile-failed", "java:3"),
}

/// The code includes the file FILE while it is being compiled, and prints it.
fn compilers_run_inside(language: &str, code: &str) {
    let world = World::new();
    let secret = world.write(world.outside.join("secret"), "\"canary\"");
    let code = code.replace("FILE", secret.to_str().unwrap());
    if provide(&world, language) {
        for mode in MODES {
            let result =
                run(&world, &["--json", "--mode", mode, "-l", language, "-c", &code]).json();
            assert_eq!(result.to_string().contains("canary"), mode == "passthrough", "{result:#}");
            assert_eq!(result["status"] == "compile-failed", mode != "passthrough", "{result:#}");
        }
    }
}

for_languages! { compilers_run_inside:
    rust(r#"print!(include!("FILE"))"#),
    c("int main() { __builtin_puts(\n#include \"FILE\"\n); }"),
}

#[test]
fn a_missing_runtime_names_what_to_install() {
    let world = World::new();
    for (language, package) in [("RB", "ruby"), ("C#", "mono-mcs"), ("ts", "node"), ("java", "jdk")]
    {
        let ran = world.snippet("", language, "1").env("PATH", &world.outside).ran();
        ran.fails(127, "help: install ");
        assert!(ran.stderr.to_lowercase().contains(package), "{ran:?}");
    }
    world.snippet("", "pyhton", "1").ran().fails(125, "python");
}

#[test]
fn doctor_lists_the_runtimes() {
    if crate::common::have(&["perl"]) {
        let report = World::new().fumehood(["doctor", "--json"]).ran().json();
        let runtimes = report["languages"].as_array().unwrap();
        let perl = runtimes.iter().find(|runtime| runtime["language"] == "perl").unwrap();
        assert!(perl["program"].as_str().unwrap().ends_with("/bin/perl"));
        assert_eq!(runtimes.len(), 15);
    }
}
