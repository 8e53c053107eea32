//! Single values: where they come from, and that no message or output repeats them.

use crate::common::{Finish, World, have};
use crate::{SECRET, captured, sh};

/// Prints the variable `KEY` in a form that is not redacted.
const SHOW: &str = "printf %s \"$KEY\" | tr a-z A-Z";

#[test]
fn a_variable_reaches_the_run_only_when_it_is_granted() {
    let env = [("KEY", SECRET), ("OTHER_KEY", "canary-other")];
    for world in World::each_user() {
        for mode in ["--mode isolated", "--mode confined"] {
            assert_eq!(sh(&world, &env, mode, SHOW).ok(), "");
            let result = sh(
                &world,
                &env,
                &format!("{mode} --json --cred KEY"),
                &format!("{SHOW}; echo $OTHER_KEY"),
            )
            .json();
            assert_eq!(result["stdout"], SECRET.to_uppercase() + "\n");
            assert_eq!(result["credentials"], serde_json::json!(["KEY"]));
        }
    }
}

#[test]
fn a_value_comes_from_a_file_as_people_save_it() {
    let world = World::new();
    let saved = ["{}", "{}\n", "\u{FEFF}{}\r\n", "\n {} \n\n"];
    for content in saved.map(|form| form.replace("{}", SECRET)) {
        world.write(world.home.join("mein schlüssel.txt"), content);
        let mut command = world.fumehood(["run", "--cred", "KEY=file:~/mein schlüssel.txt"]);
        assert_eq!(command.args(["sh", "-c", SHOW]).ran().ok(), SECRET.to_uppercase());
    }
    let utf16: Vec<u8> = SECRET.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let large = vec![b'a'; 70_000];
    for (content, cause) in
        [(&utf16[..], "UTF-16"), (b"\n", "empty"), (b"abc\0def", "NUL"), (&large, "64.0 KiB")]
    {
        world.write("value", content);
        world.sh("--cred KEY=file:value", "true").fails(125, cause);
    }
    world.sh("--cred KEY=file:absent", "true").fails(125, "absent");
    world.sh("--cred KEY=file:/dev/zero", "true").fails(125, "limit");
}

#[test]
fn a_path_in_a_policy_starts_beside_the_policy() {
    let world = World::new();
    world.write(world.outside.join("value"), SECRET);
    let policy = world.write(world.outside.join("p.toml"), "cred = ['KEY=file:value']");
    assert_eq!(
        world.sh(&format!("--policy {}", policy.display()), SHOW).ok(),
        SECRET.to_uppercase()
    );
    world.write("p.toml", "\n\ncred = ['ABSENT']");
    world.sh("--policy p.toml", "true").fails(125, "p.toml:3: the credential `ABSENT` is not set");
}

#[test]
fn a_value_comes_from_a_descriptor_which_the_run_does_not_get() {
    let world = World::ordinary();
    world.write(world.outside.join("value"), SECRET);
    let run = |tail: &str| {
        let script = format!("\"$0\" run --cred {tail} bash -c \"$1\"");
        let code = format!("{SHOW}; test ! -e /dev/fd/7");
        world
            .command("bash")
            .args(["-c", &script])
            .arg(&world.binary)
            .arg(code)
            .ran_with_input(SECRET)
    };
    for tail in [
        "KEY=fd:7 7<../outside/value",
        "KEY=fd:7 7< <(cat)",
        "KEY=fd:7 7<&0",
        "KEY=fd:0",
        "KEY=file:<(cat)",
    ] {
        assert_eq!(run(tail).ok(), SECRET.to_uppercase(), "{tail}");
    }
    run("KEY=fd:77").fails(125, "descriptor 77 is not open");
}

#[test]
fn a_credential_that_is_not_set_is_an_error() {
    let world = World::new();
    world.sh("--cred ABSENT", "true").fails(125, "`ABSENT` is not set");
    world.sh("--cred githb", "true").fails(125, "did you mean `github`?");
    sh(&world, &[("KEY", "")], "--cred KEY", "true").fails(125, "empty");
}

#[test]
fn a_secret_that_is_typed_into_an_option_is_never_repeated() {
    let world = World::new();
    let token = format!("ghp_{}", "canary".repeat(6));
    for value in [SECRET, &token, "canary1x", "AKIACANARYCANARY0001"] {
        let mut options = vec![format!("--cred KEY={value}"), format!("--cred {value}")];
        if cfg!(feature = "proxy") {
            options.extend([format!("--broker KEY={value}"), format!("--broker {value}=a.test")]);
        }
        for option in options {
            let commands = [
                format!("run {option} true"),
                format!("run --json {option} true"),
                format!("policy show {option}"),
            ];
            for command in commands {
                let ran = world.fumehood(command.split(' ')).env("KEY", value).ran();
                assert!(
                    ran.code != 0 && !format!("{ran:?}").to_lowercase().contains("canary"),
                    "{command}: {ran:#?}"
                );
            }
        }
    }
    world.sh("--cred KEY=value", "true").fails(125, "--cred KEY=file:PATH");
    sh(&world, &[("KEY", &token)], &format!("--cred {token}"), "true")
        .fails(125, "write KEY with no `$`");
}

#[test]
fn the_resolved_policy_shows_a_name_and_no_value() {
    let world = World::new();
    for command in ["policy show --cred KEY", "policy show --json --cred KEY"] {
        let ran = world.fumehood(command.split(' ')).env("KEY", SECRET).ran();
        assert!(ran.ok().contains("KEY") && !ran.stdout.contains("canary"), "{ran:#?}");
    }
}

#[test]
fn env_with_a_secret_suggests_cred() {
    let world = World::new();
    let url = "DATABASE=postgres://me:canary-password@db.test/app";
    for option in ["--env DEPLOY_TOKEN", &format!("--env {url}")] {
        let ran = sh(&world, &[("DEPLOY_TOKEN", SECRET)], option, "true");
        assert!(ran.stderr.contains("--cred") && !ran.stderr.contains("canary"), "{ran:#?}");
    }
    assert_eq!(world.sh("--env MAX_TOKENS=100", "true").stderr, "");
}

#[test]
fn output_is_redacted_in_the_forms_that_real_tools_give_it() {
    if !have(&["openssl"]) {
        return;
    }
    let (world, long) = (World::new(), SECRET.repeat(4));
    let code = r#"
        echo "$KEY" >&2
        printf %s "$KEY" | base64
        printf %s "$KEY" | openssl base64
        printf %s "me:$KEY" | base64 -w0 | cut -c5-
        printf %s "$KEY" | od -An -v -tx1 | tr -d ' \n'; echo
        python3 -c 'import os, urllib.parse as u; print(u.quote_plus(os.environ["KEY"]))'
        printf %s "${KEY:0:9}"; sleep 0.1; echo "${KEY:9}""#;
    let ran = captured(&world, &[("KEY", &long)], "--cred KEY", code);
    assert_eq!(
        (ran.ok(), ran.stderr.as_str()),
        ("[redacted:KEY]\n".repeat(6).as_str(), "[redacted:KEY]\n")
    );
}

#[test]
fn the_password_in_a_granted_url_is_redacted_alone() {
    let env = [("URL", "postgres://me:canary-password@db.test/app")];
    let ran = captured(&World::new(), &env, "--cred URL", "echo $URL | cut -d: -f3");
    assert_eq!(ran.ok(), "[redacted:URL]@db.test/app\n");
}
