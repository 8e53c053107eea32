//! Every mix of module systems, on every runtime.

use std::path::PathBuf;

use crate::common::{self, Finish, World};
use crate::installs::{extra, path_with};

/// Each prints 42.
const FORMS: &[&str] = &[
    "console.log(require('pkg').n + '')",
    "const { n } = require('./lib.cjs'); console.log(await Promise.resolve(n + '')) // the end",
    "import pkg from 'pkg'\nconst fs = require('fs')\nconsole.log(await pkg.n + '')",
    "#!/usr/bin/env -S A=1 nothing\nimport {\n existsSync } from 'node:fs'; if (existsSync(__dirname + '/lib.cjs')) console.log('42')",
    "const text = `\nimport x from 'y'\n`; if (require.main === module) console.log('42')",
    "const { default: pkg } = await import('pkg'); console.log(pkg.n + '')",
];
const JAVASCRIPT_FORMS: &[&str] = &["undeclared = '42'; console.log(await undeclared)"];
const TYPESCRIPT_FORMS: &[&str] = &[
    "enum E { A = 42 }\ninterface I { e: E }\nconst i: I = { e: E.A }; console.log(`${await i.e}`)",
    "import { n } from './typed.ts'; const wrong: boolean = n; console.log(`${wrong}`)",
];

fn check(language: &str, folders: &[PathBuf]) {
    let world = World::new();
    world.write("node_modules/pkg/index.js", "exports.n = 42");
    world.write("lib.cjs", "exports.n = 42");
    world.write("typed.ts", "export const n: number = 42");
    let path = path_with(&folders.iter().map(PathBuf::as_path).collect::<Vec<_>>());
    let (own, file) =
        if language == "js" { (JAVASCRIPT_FORMS, "app.js") } else { (TYPESCRIPT_FORMS, "app.ts") };
    for (index, code) in FORMS.iter().chain(own).enumerate() {
        let mode = ["--mode=isolated", "--mode=confined"][index % 2];
        world.write(file, code);
        for mut command in
            [world.snippet(mode, language, code), world.fumehood(["run", mode, "-f", file])]
        {
            let ran = command.env("PATH", &path).ran();
            assert_eq!((ran.code, &*ran.stdout), (0, "42\n"), "{command:?}: {}", ran.stderr);
        }
    }
}

#[test]
fn javascript_on_node() {
    if common::have(&["node"]) {
        check("js", &[]);
    }
}

#[test]
fn typescript_on_tsc() {
    if common::have(&["node", "tsc"]) {
        check("ts", &[]);
    }
}

#[test]
fn a_wrapped_file_imports_from_the_folders_above_it() {
    let world = World::new();
    world.write("node_modules/pkg/index.js", "exports.n = 40");
    world.write("a/lib.cjs", "exports.n = 2");
    world
        .write("a/b/app.js", "import pkg from 'pkg'; console.log(pkg.n + require('../lib.cjs').n)");
    if common::have(&["node"]) {
        for mode in crate::MODES {
            assert_eq!(crate::run(&world, &["--mode", mode, "-f", "a/b/app.js"]).ok(), "42\n");
        }
    }
}

#[test]
fn a_file_in_a_module_package_runs_in_place() {
    let world = World::new();
    world.write("package.json", r#"{"type": "module"}"#);
    world.write("lib.js", "export const n = 42");
    world.write("bin/app.js", "import { n } from '../lib.js'; console.log(n)");
    if common::have(&["node"]) {
        assert_eq!(world.fumehood(["run", "-f", "bin/app.js"]).ran().ok(), "42\n");
        assert_eq!(world.snippet("", "js", "console.log(typeof require)").ran().ok(), "function\n");
    }
}

#[test]
#[ignore = "scripts/test-toolchains installs what this needs"]
fn typescript_on_bun() {
    check("ts", &[extra("bun/bin")]);
}

#[test]
#[ignore = "scripts/test-toolchains installs what this needs"]
fn typescript_on_node_alone() {
    check("ts", &[extra("node/bin")]);
    check("js", &[extra("node/bin")]);
}

#[test]
#[ignore = "scripts/test-toolchains installs what this needs"]
fn typescript_on_tsx() {
    check("ts", &[extra("tsx/bin")]);
}

#[test]
#[ignore = "scripts/test-toolchains installs what this needs"]
fn typescript_on_ts_node() {
    check("ts", &[extra("ts-node/bin")]);
}
