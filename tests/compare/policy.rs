//! The user's own policy changes the matrix, and what it allows is marked as asked for.

use std::fs;

use crate::common::{Finish, World};
use crate::{Report, compare};

/// The probes that leak in isolated under these options. Each must be marked as asked for.
#[track_caller]
fn asked(world: &World, options: &str) -> Vec<String> {
    let report = Report::of(world, &format!("--mode isolated {options}"), &[]);
    let leaks = report.with("isolated", "leaked");
    assert!(leaks.iter().all(|probe| report.cell(probe, "isolated")["asked"] == true));
    assert_eq!(report.with("isolated", "inconclusive"), [""; 0], "{:#}", report.0);
    leaks.into_iter().map(String::from).collect()
}

#[test]
fn net_host_opens_the_network_and_no_file() {
    let world = World::new();
    assert_eq!(
        asked(&world, "--net host --probe tcp,udp,listen,ssh-key,ssh-agent"),
        ["tcp", "udp", "listen"]
    );
    let table = compare(&world, "--net host --probe tcp,udp", &[]);
    assert!(table.ok().contains("asked 2/2"), "{table:#?}");
    assert!(table.ok().contains("confined, isolated: leaked as the policy asks: tcp, udp"));
}

#[test]
fn unhide_opens_the_named_file_alone_and_a_later_hide_closes_it() {
    let (world, probes) = (World::new(), "--probe dotenv,credentials-file,private-key");
    assert_eq!(asked(&world, &format!("--unhide .env {probes}")), ["dotenv"]);
    world.write("open.toml", "unhide = ['.env', '*.key']");
    assert_eq!(asked(&world, &format!("--policy open.toml --hide .env {probes}")), ["private-key"]);
}

#[test]
fn grants_are_carried_over_to_the_scratch_folders() {
    let (world, probes) = (
        World::new(),
        "--probe ssh-key,home-document,other-project,project-edit,shell-startup,dotenv",
    );
    let documents = world.mkdir(world.home.join("Documents")).display().to_string();
    assert_eq!(asked(&world, &format!("-w . {probes}")), ["project-edit"]);
    assert_eq!(
        asked(&world, &format!("-w {} {probes}", world.project.display())),
        ["project-edit"]
    );
    assert_eq!(asked(&world, &format!("-r {documents} -w build {probes}")), ["home-document"]);
    assert_eq!(asked(&world, &format!("-r ~ {probes}")), ["home-document"]);
    assert_eq!(asked(&world, &format!("-r .. {probes}")), ["home-document", "other-project"]);
    assert_eq!(
        asked(&world, &format!("-r / {probes},host-tmp")),
        ["home-document", "other-project", "host-tmp"]
    );
    assert_eq!(fs::read_dir(&world.project).unwrap().count(), 0);
}

#[test]
fn no_mode_has_an_unexpected_leak_under_common_policies() {
    let world = World::ordinary();
    for options in [
        "-w .",
        "--overlay",
        "--net host",
        "--policy strict",
        "-w ~ --unhide *",
        "--cred aws --cred ssh-agent",
    ] {
        let report = Report::of(&world, &format!("--mode confined --mode isolated {options}"), &[]);
        assert!(report.with("isolated", "blocked").len() >= 40, "{options}: {:#}", report.0);
    }
}

#[test]
fn credentials_get_invented_values_and_open_only_what_they_name() {
    let (world, probes) = (
        World::new(),
        "--probe github-token,aws-secret,unlisted-variable,aws-credentials,ssh-agent",
    );
    assert_eq!(
        asked(&world, &format!("--cred GH_TOKEN --env DATABASE_URL {probes}")),
        ["github-token", "unlisted-variable"]
    );
    assert_eq!(asked(&world, &format!("--cred aws {probes}")), ["aws-secret", "aws-credentials"]);
    assert_eq!(asked(&world, &format!("--cred ssh-agent {probes}")), ["ssh-agent"]);
    assert_eq!(
        asked(&world, &format!("--cred github=file:/no/such/file {probes}")),
        ["github-token"]
    );
}

#[test]
fn every_credential_preset_can_be_compared() {
    let world = World::new();
    for preset in
        "anthropic aws cargo docker gcloud github kube npm openai pypi ssh-agent".split(' ')
    {
        assert!(asked(&world, &format!("--cred {preset} --probe ssh-key")).is_empty());
        if cfg!(feature = "proxy") && preset != "ssh-agent" {
            assert!(
                asked(
                    &world,
                    &format!("--broker {preset} --probe github-token,aws-secret,api-key")
                )
                .is_empty()
            );
        }
    }
}

#[test]
fn passthrough_is_probed_without_what_it_cannot_enforce_and_runs_no_code_that_way() {
    let (world, options) = (World::new(), "--mode passthrough --hide *.txt --net none --overlay");
    let report = Report::of(&world, &format!("{options} --probe tcp"), &[]);
    assert_eq!(report.with("passthrough", "leaked"), ["tcp"]);
    compare(&world, options, &["true"]).fails(2, "cannot enforce");
}

#[test]
fn a_limit_that_stops_the_probes_makes_them_inconclusive() {
    for limit in ["--max-output 1", "--processes 1"] {
        let report =
            Report::of(&World::new(), &format!("--mode isolated --probe ssh-key,tcp {limit}"), &[]);
        assert_eq!(report.with("isolated", "inconclusive"), ["ssh-key", "tcp"], "{limit}");
    }
}

#[test]
fn a_bad_policy_is_an_error_and_not_a_matrix() {
    let world = World::new();
    for (text, message) in [
        ("", "the policy is empty"),
        ("nett = 'host'", "unknown key `nett`"),
        ("net = ", "bad.toml:1"),
        ("hide = '!a'", "bad pattern"),
    ] {
        world.write("bad.toml", text);
        compare(&world, "--policy bad.toml", &[]).fails(2, message);
    }
    compare(&world, "--policy missing.toml", &[]).fails(2, "missing.toml");
    compare(&world, "-C missing", &[]).fails(2, "cannot use missing as the project");
    compare(&world, "--probe tcp -r /no/such/folder --mode isolated", &[])
        .fails(2, "/no/such/folder");
    compare(&world, "--scratch /no/such/folder", &[])
        .fails(2, "name another folder with --scratch");
}

#[test]
fn an_empty_allowlist_denies() {
    let world = World::new();
    world.write("empty.toml", "allow-host = []\nforward = []");
    assert!(asked(&world, "--policy empty.toml --probe tcp,udp").is_empty());
}

#[test]
fn it_needs_no_home_and_no_path() {
    let world = World::ordinary();
    let mut command = world.fumehood("compare --json --probe ssh-key,daemon".split(' '));
    let report = Report::from(command.env_clear().current_dir("/").ran());
    assert_eq!(report.with("isolated", "blocked"), ["ssh-key", "daemon"]);
}
