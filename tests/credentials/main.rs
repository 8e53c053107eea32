//! `--cred`: variables, files, descriptors and presets, and the redaction of what they grant.

#[path = "../common/mod.rs"]
mod common;

mod presets;
mod values;

use common::{Finish, Ran, World};

const SECRET: &str = "canary-Secret/7d41+09be3a6f";

/// Runs a shell snippet with its output captured, and so redacted.
fn captured(world: &World, env: &[(&str, &str)], options: &str, code: &str) -> Ran {
    let result = sh(world, env, &format!("--json {options}"), code).json();
    let text = |key: &str| result[key].as_str().unwrap().to_owned();
    let code = result["exit_code"].as_i64().unwrap_or_else(|| panic!("{result}")) as i32;
    Ran { code, stdout: text("stdout"), stderr: text("stderr") }
}

/// Runs a shell snippet for a caller who has these variables.
fn sh(world: &World, env: &[(&str, &str)], options: &str, code: &str) -> Ran {
    world.snippet(options, "shell", code).envs(env.iter().copied()).ran()
}
