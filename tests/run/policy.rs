//! Policy files, presets and `fumehood policy`.

use serde_json::{Value, json};

use crate::common::{Finish, World};
use crate::support::*;

fn shown(world: &World, args: &[&str]) -> Value {
    world.fumehood(["policy", "show", "--json"]).args(args).ran().json()
}

#[test]
fn later_layers_win_and_each_rule_has_its_origin() {
    let world = World::new();
    world.write(
        "conf/base.toml",
        "timeout = \"5s\"\nmemory = \"1G\"\nenv = [\"A=base\", \"B=base\"]\n",
    );
    world.write(
        "conf/ci.toml",
        "memory = \"2G\"\nextends = \"base.toml\"\ncpu_time = 9\n[env]\nB = \"ci\"\nC = 3\n",
    );
    let plan = shown(&world, &["--policy", "conf/ci.toml", "--timeout", "7s"]);
    let rule = |key: &str| {
        plan["rules"]
            .as_array()
            .unwrap()
            .iter()
            .find(|rule| rule["key"] == key)
            .map(|rule| json!([rule["value"], rule["origin"]]))
    };
    assert_eq!(rule("timeout"), Some(json!(["7s", "command line"])));
    assert_eq!(rule("memory"), Some(json!(["2G", "conf/ci.toml:1"])));
    assert_eq!(rule("net"), Some(json!(["none", "preset default"])));
    assert_eq!(plan["limits"]["cpu-time"]["value"], 9000);
    assert_eq!(
        world.sh("--policy conf/ci.toml --env C=flag", "echo $A $B $C").ok(),
        "base ci flag\n"
    );
}

#[test]
fn show_prints_the_plan_that_a_run_gets() {
    each(&ALL_MODES, |world, mode| {
        let secret = world.write(".env", "");
        let plan = shown(world, &mode.split(' ').collect::<Vec<_>>());
        assert_eq!(
            plan["guarantees"],
            world.sh(&format!("{mode} --json"), "true").json()["guarantees"]
        );
        assert_eq!(plan["hidden"][0]["path"] == json!(secret), mode != PASSTHROUGH);
    });
}

#[test]
fn errors_point_at_the_line_and_suggest_the_key() {
    let world = World::new();
    world.write("loop.toml", "extends = \"p.toml\"");
    for (content, expected) in [
        (
            &b"mode = \"auto\"\n\ntimout = \"3s\"\n"[..],
            "p.toml:3: unknown key `timout`\n  help: did you mean `timeout`?",
        ),
        (
            b"mode = \"isolatd\"",
            "p.toml:1: `mode`: unknown mode `isolatd`\n  help: did you mean `isolated`?",
        ),
        (b"hide = [\n \"a\",\n \"[\",\n]", "p.toml:3: bad pattern"),
        (b"read = [\"missing\"]", "p.toml:1: cannot grant"),
        (b"\nmemory = \"lots\"", "p.toml:2: `memory`: `lots` is not a size"),
        (b"retention = '6m'", "p.toml:1: `retention`: `6m` could mean minutes or months"),
        (b"retention = 14", "p.toml:1: `retention`: the age `14` has no unit"),
        (b"overlay = \"yes\"", "true or false"),
        (b"read = 5", "expected a list of strings"),
        (b"[permissions]\nnet = \"host\"", "move this line above [permissions]"),
        (b"[env]\nA = 1\ntimeout = \"3s\"", "p.toml:3: `env`: `timeout` is a key of the policy"),
        (b"net = 'none'\rmode = 'auto'\r", "carriage returns alone"),
        (b"net\xC2\xA0= 'none'", "no-break space"),
        (b"env = [\"A=\\u0000\"]", "NUL"),
        (b"\nnet = host", "p.toml:2:"),
        (b"", "the policy is empty"),
        (b"# only a comment\n", "the policy is empty"),
        (b"extends = \"loop.toml\"", "extends itself"),
        (b"extends = \"strickt\"", "did you mean `strict`?"),
        (b"\xFF\xFEn\0e\0t\0", "UTF-16"),
        (&[b'#'; 2 << 20], "over the limit"),
        (format!("read = {}", "[".repeat(100_000)).as_bytes(), "p.toml:1:"),
    ] {
        world.write("p.toml", content);
        let ran = world.sh("--policy p.toml", "echo ran");
        ran.fails(125, expected);
        assert_eq!(ran.stdout, "");
        world.fumehood(["policy", "show", "--policy", "p.toml"]).ran().fails(2, expected);
    }
    world.sh("--policy missing.toml", "true").fails(125, "missing.toml");
}

#[test]
fn a_policy_as_people_save_it_means_the_same() {
    let world = World::new();
    world.mkdir("my dätä");
    let clean = "memory = \"512M\"\nwrite = [\"my dätä\"]\n";
    let plan = |content: String| {
        world.write("my pölicy.toml", content);
        let mut plan = shown(&world, &["--policy", "my pölicy.toml"]);
        (plan["limits"].take(), plan["grants"][1]["path"].take())
    };
    for saved in [
        format!("\u{feff}{clean}"),
        clean.replace('\n', "\r\n"),
        clean.replace('\n', "\n\n"),
        clean.trim().into(),
        clean.replace("512M", "0.5 GiB"),
    ] {
        assert_eq!(plan(saved), plan(clean.into()));
    }
}

#[test]
fn a_file_in_the_project_is_never_loaded_unless_it_is_named() {
    let world = World::new();
    for name in ["fumehood.toml", ".fumehood.toml", "default", "strict"] {
        world.write(name, "mode = \"passthrough\"");
    }
    assert_eq!(
        [&[][..], &["--policy", "strict"]].map(|args| shown(&world, args)["mode"].take()),
        ["isolated"; 2]
    );
    assert_eq!(shown(&world, &["--policy", "./strict"])["mode"], "passthrough");
}

#[test]
fn strict_has_no_project_and_tight_limits() {
    each(&REAL_MODES, |world, mode| {
        let options = format!("{mode} --policy strict");
        leaks_only_outside(
            world,
            &options,
            &format!("cat {}", world.write("file", CANARY).display()),
        );
        let result = world.python(&format!("{options} --json"), "print(6*7)").json();
        assert_eq!(result["stdout"], "42\n");
        assert_eq!(
            ["timeout", "memory", "processes"]
                .map(|limit| result["limits"][limit]["value"].clone()),
            [10_000, 512 << 20, 64]
        );
    });
}

#[test]
fn an_empty_allowlist_denies() {
    let world = World::new();
    world.write(
        "p.toml",
        "cred = []\nenv = []\nread = []\nwrite = []\nallow-host = []\nforward = []\n",
    );
    let result = world
        .snippet("--json --policy p.toml", "shell", "echo $TOKEN; touch file")
        .env("TOKEN", CANARY)
        .ran()
        .json();
    assert_eq!(
        (&result["stdout"], &result["exit_code"], &result["guarantees"]["waived"]),
        (&json!("\n"), &json!(1), &json!([]))
    );
}

#[test]
fn every_preset_is_listed_and_every_option_has_a_key() {
    let world = World::new();
    let list = world.fumehood(["policy", "list", "--json"]).ran().json();
    let names: Vec<_> = list["policies"]
        .as_array()
        .unwrap()
        .iter()
        .map(|preset| preset["name"].as_str().unwrap())
        .collect();
    assert_eq!(names, ["default", "strict", "passthrough"]);
    names.iter().for_each(|name| _ = world.sh(&format!("--policy {name}"), "true").ok());

    let schema = world.fumehood(["policy", "schema"]).ran().json();
    let help = world.fumehood(["policy", "show", "--help"]).ran();
    let options = help
        .ok()
        .split("Policy:")
        .nth(1)
        .unwrap()
        .lines()
        .filter(|line| line.trim().starts_with('-'));
    let options: Vec<_> =
        options.filter_map(|line| line.split("--").nth(1)?.split(' ').next()).collect();
    assert!(options.len() > 20);
    for option in options.into_iter().filter(|option| !["policy", "no-project"].contains(option)) {
        assert!(schema["properties"].get(option).is_some(), "{option}");
    }
}
