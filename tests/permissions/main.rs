//! Permission rules, through `fumehood check` and in real runs.
#![cfg(feature = "rules")]

#[path = "../common/mod.rs"]
mod common;

mod against_bash;
mod commands;
mod embedded;
mod limits;
mod paths;
mod runs;
mod samples;
mod settings;

use common::{Finish, Ran, World};
use serde_json::{Value, json};

/// A world whose project has these permission rules in its Claude settings.
fn world_with(permissions: Value) -> World {
    let world = World::new();
    world.write(".claude/settings.json", json!({"permissions": permissions}).to_string());
    world
}

fn check(world: &World, args: &[&str]) -> Ran {
    world.fumehood(["check"]).args(args).ran()
}

/// The first word printed, which the exit code must agree with.
#[track_caller]
fn decision(ran: &Ran) -> &str {
    let word = ran.stdout.split(' ').next().unwrap();
    let expected = [("allow", 0), ("deny", 1), ("ask", 3)];
    assert!(expected.contains(&(word, ran.code)), "{ran:#?}");
    word
}

/// Asserts one decision for each input, which goes after `args`, and lists all that differ.
#[track_caller]
fn assert_all(world: &World, args: &[&str], expected: &str, inputs: &[&str]) {
    let mut wrong = String::new();
    for input in inputs {
        let ran = check(world, &[args, &[input]].concat());
        if decision(&ran) != expected {
            wrong += &format!("{input:?}\n    {}", ran.stdout);
        }
    }
    assert!(wrong.is_empty(), "expected {expected} for:\n{wrong}");
}
