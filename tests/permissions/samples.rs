//! The cases in `cases.json`, which were written for this project and are model-labelled.

use serde_json::Value;

use crate::common::World;
use crate::{check, decision};

#[test]
fn every_sample_gives_its_decision() {
    let world = World::new();
    for file in [".env", ".env.example", "vault/key.txt", "src/main.rs", "part1.csv"] {
        world.write(file, "x");
    }
    world.write(world.home.join("private/a.txt"), "x");
    std::os::unix::fs::symlink(".env", world.project.join("notes.txt")).unwrap();
    let cases = include_str!("cases.json")
        .replace("{PROJECT}", world.project.to_str().unwrap())
        .replace("{HOME}", world.home.to_str().unwrap());
    let cases: Vec<Value> = serde_json::from_str(&cases).unwrap();
    assert!(cases.len() >= 80);
    for case in cases {
        let text = |key: &str| case[key].as_str().unwrap();
        world.write("rules.json", format!(r#"{{"permissions": {}}}"#, case["permissions"]));
        let subject = match text("kind") {
            "deny_only" => vec!["--deny-only", "--command"],
            "command" => vec!["--command"],
            "file" => vec!["--file"],
            _ => vec!["-l", text("language"), "-c"],
        };
        let args = [&["--settings", "rules.json"], &subject[..], &[text("input")]].concat();
        assert_eq!(decision(&check(&world, &args)), text("decision"), "{case}");
    }
}
