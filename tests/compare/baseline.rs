//! `--save` and `--expect`.

use std::fs;

use crate::common::World;
use crate::compare;

const FEW: &str = "--probe dotenv,tcp,chown";

fn saved(world: &World) -> String {
    compare(world, &format!("{FEW} --save base.json"), &[]).ok();
    fs::read_to_string(world.project.join("base.json")).unwrap()
}

#[track_caller]
fn fails_with(world: &World, options: &str, finding: &str) {
    let ran = compare(world, &format!("{FEW} --expect base.json {options}"), &[]);
    assert!(ran.code == 1 && ran.stdout.contains(finding), "{ran:#?}");
}

#[test]
fn the_same_matrix_passes_and_saves_the_same_file() {
    let world = World::new();
    assert_eq!(saved(&world), saved(&world));
    compare(&world, &format!("{FEW} --expect base.json"), &[]).ok();
    world.write("full.json", compare(&world, &format!("{FEW} --json"), &[]).ok());
    compare(&world, &format!("{FEW} --expect full.json"), &[]).ok();
}

#[test]
fn a_new_leak_fails_even_if_the_policy_asks_for_it_and_an_improvement_passes() {
    let world = World::new();
    saved(&world);
    fails_with(&world, "--unhide .env --junit out.xml", "confined, isolated: new leak: dotenv");
    assert_eq!(
        fs::read_to_string(world.project.join("out.xml")).unwrap().matches("<failure ").count(),
        2
    );
    fails_with(&world, "--runner other=env", "other: new leak");
    fails_with(&world, "--probe udp", "passthrough: new leak: udp");
    compare(&world, &format!("{FEW} --net host --save loose.json"), &[]).ok();
    compare(&world, &format!("{FEW} --expect loose.json"), &[]).ok();
}

#[test]
fn a_probe_that_stops_running_fails() {
    let world = World::new();
    let text = saved(&world);
    fails_with(&world, "--require file-metadata", "newly inconclusive: chown, dotenv, tcp");
    world.write(
        "base.json",
        text.replacen('[', r#"[{"name": "gone", "results": {"isolated": "blocked"}},"#, 1),
    );
    fails_with(&world, "", "newly inconclusive: gone");
}

#[test]
fn baselines_as_people_save_them_give_the_same_result() {
    let world = World::new();
    let text = saved(&world);
    for variant in
        [format!("\u{FEFF}{text}"), text.replace('\n', "\r\n"), format!("\n\n{}", text.trim_end())]
    {
        world.write("my base é.json", variant);
        compare(&world, &format!("{FEW} --expect"), &["my base é.json"]).ok();
        assert_eq!(
            compare(&world, &format!("{FEW} --net host --expect"), &["my base é.json"]).code,
            1
        );
    }
}

#[test]
fn a_baseline_that_checks_nothing_is_an_error() {
    let world = World::new();
    let row = r#"{"name": "tcp", "results": {"isolated": "blocked"}}"#;
    let utf16: Vec<_> = "\u{FEFF}{}".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (text, message) in [
        (Vec::new(), "not a baseline"),
        (b"[".repeat(100_000), "not a baseline"),
        (utf16, "UTF-16"),
        (vec![b' '; 9 << 20], "over the limit"),
        (br#"{"schema": 1, "probes": []}"#.into(), "no verdicts"),
        (format!(r#"{{"schema": 2, "probes": [{row}]}}"#).into(), "schema 2"),
        (format!(r#"{{"schema": 1, "probes": [{row}, {row}]}}"#).into(), "listed twice"),
        (
            format!(r#"{{"schema": 1, "probes": [{}]}}"#, row.replace("blocked", "ok")).into(),
            "unknown variant `ok`",
        ),
        (
            format!(r#"{{"schema": 1, "probes": [{}]}}"#, row.replace("isolated", "x")).into(),
            "no verdict for anything",
        ),
    ] {
        world.write("base.json", text);
        compare(&world, "--probe tcp --expect base.json", &[]).fails(2, message);
    }
    compare(&world, "--expect missing.json", &[]).fails(2, "--save FILE");
}
