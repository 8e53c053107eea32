//! The recipe for `run PROGRAM`.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::shebang::Shebang;
use super::toolchain::read_start;
use super::{Language, Recipe, Step, Surroundings, Toolchains};
use crate::{Error, ErrorKind, Result};

/// As much of a file as the kernel reads for its `#!` line.
const FIRST_LINE_LIMIT: u64 = 256;

/// Runs the shell script `$0` less its byte order mark and carriage returns.
const RUN_CLEANED: &str =
    r#"eval "$(LC_ALL=C sed "1s/^$(printf '\357\273\277')//; s/$(printf '\r')\$//" <"$0")""#;

pub(crate) fn program_recipe(
    program: &OsStr,
    args: &[OsString],
    at: &Surroundings,
) -> Result<Recipe> {
    let mut toolchains = Toolchains::discover(at);
    let path = if program.as_bytes().contains(&b'/') {
        toolchains.at_path(&at.workdir.join(program))?
    } else {
        toolchains.find(program)?.ok_or_else(|| not_on_path(program, &mut toolchains, at))?
    };
    let start = read_start(&path, FIRST_LINE_LIMIT).unwrap_or_default();
    let run = match Shebang::parse(&start) {
        Some(shebang) => script_step(&mut toolchains, &path, &shebang)?,
        // A program that looks for its own files by its name must not meet a shim on the way.
        None if toolchains.has_bypassed_shims_for(&path) => Step::new(path),
        None => Step { program: path, argv: vec![program.to_owned()] },
    };
    Ok(Recipe { compile: Vec::new(), run: run.args(args), supplies: toolchains.into_supplies() })
}

fn script_step(toolchains: &mut Toolchains, script: &Path, shebang: &Shebang) -> Result<Step> {
    let interpreter = toolchains.interpreter(shebang.program, Some(script))?;
    // `env` has options that we do not read, and reports a missing program itself.
    if !shebang.is_damaged && (interpreter.is_some() || !shebang.program.contains('/')) {
        return Ok(Step::new(script));
    }
    let interpreter = interpreter.ok_or_else(|| {
        let message =
            format!("{} needs {}, which was not found", script.display(), shebang.program);
        Error::new(ErrorKind::NotFound, message).with_help("install it, or change the #! line")
    })?;
    let step = Step::new(interpreter).args(&shebang.args);
    Ok(match Language::of_interpreter(shebang.name()) {
        Some(Language::Shell) => step.args(["-c", RUN_CLEANED]).arg(script),
        _ => step.arg(script),
    })
}

fn not_on_path(program: &OsStr, toolchains: &mut Toolchains, at: &Surroundings) -> Error {
    let folders = std::env::split_paths(at.caller.var("PATH").unwrap_or_default());
    let file = folders
        .map(|folder| folder.join(program))
        .find(|file| file.is_absolute() && file.is_file());
    if let Some(Err(not_executable)) = file.map(|file| toolchains.at_path(&file)) {
        return not_executable;
    }
    let name = program.display();
    let help = if !program.is_empty() && at.workdir.join(program).is_file() {
        format!("for the file in this folder, write ./{name}")
    } else if program.as_bytes().contains(&b' ') {
        "to run a command line, use `-l shell -c COMMAND`".to_owned()
    } else if program.as_bytes().contains(&b'=') {
        "to set a variable, put `--env NAME=VALUE` before the program".to_owned()
    } else {
        "install it, or add its folder to PATH".to_owned()
    };
    Error::new(ErrorKind::NotFound, format!("{name}: command not found")).with_help(help)
}
