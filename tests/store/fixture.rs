//! Every later release must open a store of format 1 whole. scripts/make-store-fixture made it.

use serde_json::json;

use crate::*;

fn world_with_the_fixture() -> World {
    let world = World::new();
    world.put("", "this makes the folder");
    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/store-format-1.db");
    fs::write(world.database(), fs::read(fixture).unwrap()).unwrap();
    world
}

/// Releases may add fields, but each one that was there keeps its value.
#[track_caller]
fn assert_holds(now: &Value, then: &Value) {
    match then {
        Value::Object(fields) => {
            fields.iter().for_each(|(name, value)| assert_holds(&now[name], value))
        }
        _ => assert_eq!(now, then),
    }
}

#[test]
fn every_entry_of_format_1_reads_as_it_did() {
    let world = world_with_the_fixture();
    let entries = include_str!("../fixtures/store-format-1.jsonl").lines();
    assert_eq!(entries.clone().count(), 6);
    for then in entries.map(|line| serde_json::from_str::<Value>(line).unwrap()) {
        assert_holds(
            &world.ask(&format!("show --json {}", then["id"].as_str().unwrap())).json(),
            &then,
        );
    }
    assert_holds(&world.stock()["total"], &json!({"runs": 2, "events": 1, "documents": 3}));
    let runs = list(&world.ask("history --json --cred DEPLOY_KEY").json()["runs"]);
    assert_eq!(each(&runs, "session"), ["alpha"]);
}

#[test]
fn a_store_of_format_1_can_be_searched_added_to_and_purged() {
    let world = world_with_the_fixture();
    for query in ["installs", "nstallin", "instlaling"] {
        assert_eq!(
            each(&world.hits(&format!("--include-deleted {query}")), "title"),
            ["Guide > Installing"]
        );
    }
    assert_eq!(each(&world.hits("--include-deleted tabs"), "kind"), ["memory"]);
    world.put("--session beta", "newly added");
    world.ask("purge session alpha --confirm").ok();
    assert!(!world.is_on_disk("nstalling"));
    assert_eq!(world.hits("--session beta postgres newly").len(), 3);
}

/// A release that named the folder otherwise would find no store at all.
#[test]
fn a_projects_folder_is_named_as_it_was() {
    let world = World::new();
    world.put("-C /", "text");
    assert!(world.data().join("projects/8a5edab282632443219e051e4ade2d1d/store.db").exists());
}
