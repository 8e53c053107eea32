//! Real installations that the quick tests cannot count on.

use crate::common::World;
use crate::installs::{extra, link};
use crate::{SANDBOXES, User, text};

const WHICH_PYTHON: &str =
    "python3 -c 'import sqlite3, ssl, sys; print(sys.prefix, sys.version, ssl.OPENSSL_VERSION)'";

#[track_caller]
fn is_as_outside(user: &User, script: &str) {
    for mode in SANDBOXES {
        assert_eq!(user.run(&[mode, "sh", "-c", script]).ok(), user.outside(script).ok(), "{mode}");
    }
}

#[test]
#[ignore = "scripts/test-toolchains installs what this needs"]
fn conda() {
    let world = World::new();
    is_as_outside(&User::with_path(&world, &[&text(extra("python/bin"))]), WHICH_PYTHON);
}

#[test]
#[ignore = "scripts/test-toolchains installs what this needs"]
fn uv() {
    let world = World::new();
    world.write(world.home.join(".conda/environments.txt"), text(extra("python")));
    world.write(
        "pyproject.toml",
        "[project]\nname = 'a'\nversion = '1'\nrequires-python = '>=3.8'\n",
    );
    let user = User::with_path(&world, &[&text(extra("tools/bin"))]);
    user.outside(&format!("uv sync --offline --python {}", text(extra("python/bin/python3")))).ok();
    is_as_outside(&user, &format!("uv run --offline {WHICH_PYTHON}"));
}

#[test]
#[ignore = "scripts/test-toolchains installs what this needs"]
fn mise() {
    let world = World::new();
    link(&world, world.home.join(".local/share/mise/installs/python/3.99.0"), extra("python"));
    world.write(".tool-versions", "python 3.99.0\n");
    let user = User::with_path(&world, &[".local/share/mise/shims", &text(extra("tools/bin"))]);
    let user = user.set("MISE_OFFLINE", "1");
    user.outside("mise reshim").ok();
    assert!(user.outside(WHICH_PYTHON).ok().contains("mise/installs"));
    is_as_outside(&user, WHICH_PYTHON);
}

#[test]
#[ignore = "scripts/test-toolchains installs what this needs"]
fn go_and_java_from_outside_the_system() {
    let world = World::new();
    let user = User::with_path(&world, &[&text(extra("go/bin")), &text(extra("jdk/bin"))]);
    is_as_outside(&user, "go version; java --version");
    for mode in SANDBOXES {
        assert_eq!(
            user.run(&[mode, "-l", "go", "-c", "println(); os.Stdout.WriteString(\"1\")"]).ok(),
            "1"
        );
        assert_eq!(user.run(&[mode, "-l", "java", "-c", "System.out.print(1);"]).ok(), "1");
    }
}

#[test]
#[ignore = "scripts/test-toolchains installs what this needs"]
fn dotnet() {
    let world = World::new();
    let user =
        User::with_path(&world, &[&text(extra("dotnet/lib/dotnet")), &text(extra("dotnet/bin"))]);
    let code = "using System.Text.Json;\nawait Task.Delay(1);\n\
        Console.Write(JsonSerializer.Serialize(new P(args[0])));\nrecord P(string A);";
    for mode in ["--mode=isolated", "--mode=confined", "--mode=passthrough"] {
        assert_eq!(user.run(&[mode, "-l", "c#", "-c", code, "--", "b"]).ok(), r#"{"A":"b"}"#);
    }
    let failed = user.run(&["--json", "-l", "c#", "-c", "\n\nNothing();"]).json();
    assert!(
        failed["status"] == "compile-failed" && failed.to_string().contains("cs(3,"),
        "{failed}"
    );
}
