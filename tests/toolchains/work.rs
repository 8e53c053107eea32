//! Everyday builds and tests pass with no option but `--overlay` or `-w .`.

use crate::common::{self, World};
use crate::installs::{self, copy};
use crate::{User, text};

/// Runs a command in each way that lets it write, and looks for `success` in what it prints.
fn passes(user: &User, command: &[&str], success: &str) {
    for options in
        [&["--overlay"][..], &["--mode=isolated", "-w", "."], &["--mode=confined", "-w", "."]]
    {
        let ran = user.run(&[options, command].concat());
        assert!(ran.ok().contains(success), "{options:?}: {ran:?}");
    }
}

#[test]
fn pytest_in_a_venv() {
    for world in World::each_user().iter().filter(|_| common::have(&["python3", "pytest"])) {
        let venv = world.project.join(".venv");
        let user = User::with_path(world, &[&text(venv.join("bin"))]).set("VIRTUAL_ENV", &venv);
        user.outside("/usr/bin/python3 -m venv --without-pip --system-site-packages .venv").ok();
        user.outside("cd .venv/lib/*/site-packages && echo n = 42 >only_here.py").ok();
        let launcher =
            format!("#!{}/bin/python\nimport pytest\nraise SystemExit(pytest.main())", text(&venv));
        installs::executable(world, ".venv/bin/pytest", &launcher);
        world.write(
            "test_a.py",
            "import only_here\ndef test(tmp_path):\n  (tmp_path / 'a').touch()",
        );
        passes(&user, &["pytest"], "1 passed");
        let inactive = User::with_path(world, &[]);
        assert_eq!(
            inactive.run(&["-l", "py", "-c", "import only_here as m; print(m.n)"]).ok(),
            "42\n"
        );
    }
}

#[test]
fn cargo_test_with_a_cached_dependency() {
    let cargo_home = std::env::var_os("CARGO_HOME").map(std::path::PathBuf::from);
    let registry =
        cargo_home.unwrap_or_else(|| std::env::home_dir().unwrap().join(".cargo")).join("registry");
    for world in World::each_user().iter().filter(|world| installs::rustup(world)) {
        // One of this project's own dependencies, so it is sure to be cached.
        for source in
            registry.join("index").read_dir().unwrap().map(|entry| entry.unwrap().file_name())
        {
            for part in ["index/@/config.json", "index/@/.cache/3/h/hex", "cache/@/hex-0.4.3.crate"]
            {
                let part = part.replace('@', source.to_str().unwrap());
                if registry.join(&part).exists() {
                    copy(
                        world,
                        &registry.join(&part),
                        &world.home.join(".cargo/registry").join(part),
                    );
                }
            }
        }
        world.write(
            "Cargo.toml",
            "[package]\nname = 'a'\nedition = '2021'\n[dependencies]\nhex = '0.4'",
        );
        world.write("src/lib.rs", "#[test] fn t() { assert_eq!(hex::encode([1]), \"01\") }");
        let user = User::with_path(world, &[".cargo/bin"]);
        user.outside("cargo build --offline").ok();
        let reused = user.run(&["--overlay", "cargo", "build", "--offline"]);
        assert!(reused.code == 0 && !reused.stderr.contains("Compiling"), "{reused:?}");
        passes(&user, &["cargo", "test", "--offline"], "1 passed");
    }
}

#[test]
fn rustup_follows_the_projects_toolchain_file() {
    let world = World::new();
    if installs::rustup(&world) {
        crate::install(&world, ".rustup/toolchains/other", "rustc", "other");
        world.write("rust-toolchain.toml", "[toolchain]\nchannel = 'other'\n");
        User::with_path(&world, &[".cargo/bin"]).gets("rustc", "other");
    }
}

#[test]
fn npm_test() {
    for world in World::each_user().iter().filter(|_| common::have(&["node", "npm"])) {
        world.write("package.json", r#"{"scripts": {"test": "runner"}}"#);
        let runner = "#!/usr/bin/env node\nrequire('child_process').execSync('node --test', {stdio: 'inherit'})";
        installs::executable(world, "node_modules/runner/cli.js", runner);
        installs::link(world, "node_modules/.bin/runner", "../runner/cli.js");
        world.write(
            "a.test.js",
            "require('node:test')('a', () => require('fs').writeFileSync('out', ''))",
        );
        passes(&User::with_path(world, &[]), &["npm", "test"], "pass 1");
    }
}

#[test]
fn go_test_with_a_cached_module() {
    for world in World::each_user().iter().filter(|_| common::have(&["go", "python3"])) {
        world.write("go.mod", "module a\ngo 1.19\nrequire example.com/dep v1.0.0\n");
        world.write("a_test.go", "package a\nimport (\"testing\"; \"example.com/dep\")\nfunc TestA(t *testing.T) { _ = dep.N }");
        let proxy = world.mkdir(world.outside.join("example.com/dep/@v"));
        world.write(proxy.join("v1.0.0.mod"), "module example.com/dep\n");
        world.write(proxy.join("v1.0.0.info"), r#"{"Version": "v1.0.0"}"#);
        world.write(proxy.join("example.com/dep@v1.0.0/dep.go"), "package dep\nconst N = 1\n");
        let user = User::with_path(world, &[]);
        let pack = "import zipfile; z = zipfile.ZipFile('v1.0.0.zip', 'w'); z.write('example.com/dep@v1.0.0/dep.go'); z.close()";
        user.outside(&format!("cd '{}' && python3 -c \"{pack}\"", text(&proxy))).ok();
        let download = "GOSUMDB=off GOFLAGS=-modcacherw go mod tidy";
        user.outside(&format!("GOPROXY=file://{} {download}", text(&world.outside))).ok();
        passes(&user, &["go", "test"], "PASS");
    }
}

#[test]
fn make() {
    for world in World::each_user().iter().filter(|_| common::have(&["make", "cc"])) {
        world.write("Makefile", "check: a\n\t./a\n");
        world.write("a.c", "#include <stdio.h>\nint main() { puts(\"built\"); }");
        passes(&User::with_path(world, &[]), &["make", "-B", "-j2"], "built");
    }
}
