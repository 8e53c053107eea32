//! Each preset gives the run what its tool needs, and nothing of the others'.

use std::process::Stdio;

use crate::common::{Finish, World, eventually, have};
use crate::{SECRET, captured, sh};

/// Each preset with one of its variables and one of its files. `{}` stands for the secret.
const PRESETS: &[(&str, &str, &str, &str)] = &[
    ("github", "GITHUB_TOKEN", ".config/gh/hosts.yml", "a.test:\n  oauth_token: {}\n"),
    ("aws", "AWS_SECRET_ACCESS_KEY", ".aws/credentials", "[default]\naws_secret_access_key = {}\n"),
    (
        "gcloud",
        "CLOUDSDK_AUTH_ACCESS_TOKEN",
        ".config/gcloud/credentials.db",
        "\0{\"refresh_token\": \"{}\"}\0",
    ),
    ("npm", "NPM_TOKEN", ".npmrc", "//a.test/:_authToken={}\n"),
    ("pypi", "TWINE_PASSWORD", ".pypirc", "[pypi]\npassword = {}\n"),
    ("cargo", "CARGO_REGISTRY_TOKEN", ".cargo/credentials.toml", "[registry]\ntoken = \"{}\"\n"),
    ("docker", "", ".docker/config.json", "{\"auths\": {\"a.test\": {\"identitytoken\": \"{}\"}}}"),
    ("openai", "OPENAI_API_KEY", "", ""),
    ("anthropic", "ANTHROPIC_API_KEY", "", ""),
];

#[test]
fn a_preset_grants_its_own_parts_and_redacts_them() {
    let world = World::ordinary();
    let mut env = Vec::new();
    for (name, variable, file, content) in PRESETS {
        if !file.is_empty() {
            world.write(
                world.home.join(file),
                content.replace("{}", &format!("canary-{name}-file")),
            );
        }
        env.extend((!variable.is_empty()).then(|| (variable, format!("canary-{name}-variable"))));
    }
    let env: Vec<_> = env.iter().map(|(name, value)| (**name, value.as_str())).collect();
    let code = format!(
        "found=$({{ env; find ~ {} -type f -exec cat {{}} +; }} 2>/dev/null | grep -ao 'canary-[a-z-]*' | sort -u)
        echo ${{found//canary-/}}; echo $found >&2",
        world.home.display()
    );
    for (name, variable, file, _) in PRESETS {
        let parts =
            [(file, "file"), (variable, "variable")].into_iter().filter(|(it, _)| !it.is_empty());
        let expected =
            parts.map(|(_, kind)| format!("{name}-{kind}")).collect::<Vec<_>>().join(" ");
        for mode in ["isolated", "confined"] {
            let options = format!("--mode {mode} --cred {name}");
            let ran = captured(&world, &env, &options, &code);
            assert_eq!(ran.ok().trim(), expected, "{options}");
            assert!(
                ran.stderr.contains("[redacted:") && !ran.stderr.contains("canary"),
                "{ran:#?}"
            );
        }
    }
}

#[test]
fn a_preset_with_no_part_set_says_where_it_looked() {
    let world = World::new();
    for (name, variable, file, _) in PRESETS {
        let ran = world.sh(&format!("--cred {name}"), "true");
        ran.fails(125, &format!("`{name}` is not set"));
        assert!(ran.stderr.contains(variable) && ran.stderr.contains(file), "{ran:#?}");
    }
    world.sh("--cred kube", "true").fails(125, ".kube/config");
    world.sh("--cred ssh-agent", "true").fails(125, "SSH_AUTH_SOCK");
}

#[test]
fn a_file_is_found_where_the_tools_variable_puts_it() {
    let world = World::new();
    let key = world.write(world.outside.join("key.json"), "service account");
    world.write(world.outside.join("gh/hosts.yml"), "gh login");
    let env = [
        ("GOOGLE_APPLICATION_CREDENTIALS", key.to_str().unwrap()),
        ("GH_CONFIG_DIR", "../outside/gh"),
    ];
    let code = "cat $GOOGLE_APPLICATION_CREDENTIALS ~/.config/gh/hosts.yml";
    assert_eq!(
        sh(&world, &env, "--cred gcloud --cred github", code).ok(),
        "service accountgh login"
    );
}

#[test]
fn a_named_value_takes_the_place_of_a_presets_logins() {
    let world = World::new();
    world.write(world.home.join(".config/gh/hosts.yml"), "a.test:\n  oauth_token: stored-login\n");
    world.write(world.outside.join("value"), SECRET);
    let code = "echo $GH_TOKEN $GITHUB_TOKEN; test ! -e ~/.config/gh";
    let ran =
        captured(&world, &[("GITHUB_TOKEN", "other")], "--cred github=file:../outside/value", code);
    assert_eq!(ran.ok(), "[redacted:GH_TOKEN]\n");
}

#[test]
fn kube_grants_each_kubeconfig_and_the_files_that_they_refer_to_and_no_more() {
    let world = World::ordinary();
    let file = |path: &str, content: &str| world.write(world.outside.join(path), content);
    file(
        "a/config",
        "\u{FEFF}clusters:\r\n- name: c\r\n  cluster: {certificate-authority: ../pki/ca.pem}\r\n",
    );
    file(
        "b/config",
        r#"{"users": [{"user": {"tokenFile": "token", "client-key": "../pki", "client-certificate": "gone"}}]}"#,
    );
    for path in ["pki/ca.pem", "pki/ca.key", "a/token", "b/other"] {
        file(path, "line\nline\n");
    }
    file("b/token", &format!("{SECRET}\n"));
    let env = [("KUBECONFIG", "../outside/a/config::../outside/absent:../outside/b/config")];
    let code = format!(
        "test $(cat ${{KUBECONFIG//:/ }} | grep -ce users -e clusters) = 2 || exit; top={}; cat $top/b/token
        for file in pki/ca.pem pki/ca.key a/token b/other; do cat $top/$file &>/dev/null && echo $file; done; true",
        world.outside.display()
    );
    for mode in ["isolated", "confined"] {
        let ran = captured(&world, &env, &format!("--mode {mode} --cred kube"), &code);
        assert_eq!(ran.ok(), "[redacted:kube]\npki/ca.pem\n");
    }
    let control = sh(&world, &env, "--mode passthrough", &code);
    assert!(control.ok().contains(SECRET) && control.stdout.contains("ca.key"));

    file("a/config", "users:\n- user: {token: canary-token\n  - broken");
    let ran = sh(&world, &env, "--cred kube", "true");
    ran.fails(125, "a/config:");
    assert!(!ran.stderr.contains("canary"));
}

#[test]
fn ssh_agent_lets_the_run_use_a_key_that_it_cannot_read() {
    if !have(&["ssh-agent", "ssh-add", "ssh-keygen"]) {
        return;
    }
    let world = World::new();
    let (socket, key) = (world.outside.join("agent"), world.outside.join("key"));
    let mut agent = world
        .command("ssh-agent")
        .args(["-D", "-a"])
        .arg(&socket)
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    eventually("the agent listens", || socket.exists());
    let env = [("SSH_AUTH_SOCK", socket.to_str().unwrap())];
    world
        .command("ssh-keygen")
        .args(["-t", "ed25519", "-N", "", "-C", "test-key", "-f"])
        .arg(&key)
        .ran();
    world.command("ssh-add").arg(&key).envs(env).ran();
    let code =
        format!("SSH_AUTH_SOCK={} ssh-add -l; test ! -r {}", socket.display(), key.display());
    let granted = sh(
        &world,
        &env,
        "--mode isolated --cred ssh-agent",
        &format!("test -S $SSH_AUTH_SOCK && {code}"),
    );
    let without = sh(&world, &env, "--mode isolated", &code);
    agent.kill().unwrap();
    agent.wait().unwrap();
    assert!(granted.ok().contains("test-key") && !without.ok().contains("test-key"));
}

#[test]
fn a_failed_run_is_told_that_cred_opens_no_network() {
    let (world, env) =
        (World::new(), [("OPENAI_API_KEY", SECRET), ("OPENAI_BASE_URL", "https://a.test/v1")]);
    sh(&world, &env, "--cred openai", "exit 1").fails(1, "--allow-host a.test");
    assert_eq!(sh(&world, &env, "--cred openai", "true").stderr, "");
}

#[test]
fn the_presets_are_listed() {
    let listed = World::new().fumehood(["policy", "list"]).ran();
    let names = PRESETS.iter().map(|(name, ..)| *name).chain(["kube", "ssh-agent"]);
    names.for_each(|name| assert!(listed.ok().contains(name), "{name}"));
}
