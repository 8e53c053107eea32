//! `--overlay`

use serde_json::json;

use crate::common::World;
use crate::support::*;

#[test]
fn writes_are_listed_and_never_reach_the_disk() {
    for world in World::each_user() {
        for name in [
            "edit",
            "gone",
            "same",
            "mode",
            "dir/a",
            "dir/sub/b",
            "again/old",
            "again/kept",
            "swap",
        ] {
            world.write(name, "before");
        }
        let fingerprint = || unsandboxed(&world, "find . -printf '%p %m %s %T@\\n' | sort").stdout;
        let before = fingerprint();
        let script = "set -e; printf BEFORE >edit; rm gone; touch same; chmod +x mode; rm -r dir again swap
            mkdir again empty swap; printf before >again/kept; echo new >again/new; touch swap/x; ln -s /etc link
            mkdir -p closed/in; touch closed/in/file; chmod 0 closed; cat edit";
        let result = world.sh("--json --overlay", script).json();
        let changes = json!({
            "added": ["again/new", "closed/in/file", "empty/", "link", "swap/x"],
            "changed": ["edit", "mode"],
            "deleted": ["again/old", "dir/a", "dir/sub/b", "gone", "swap"],
        });
        assert_eq!(
            (&result["stdout"], &result["changes"]),
            (&json!("BEFORE"), &changes),
            "{result}"
        );
        assert_eq!(fingerprint(), before);
    }
}

#[test]
fn a_project_may_have_any_name_and_a_writable_folder_inside() {
    let world = World::ordinary();
    let project = world.mkdir("odd:name,lowerdir=x\\é");
    world.mkdir(project.join("out"));
    world.sh(&format!("-C {} --overlay -w out", project.display()), "touch lost out/kept").ok();
    assert_eq!(
        (listing(&project), listing(&project.join("out"))),
        (vec!["out".into()], vec!["kept".into()])
    );
}

#[test]
fn other_modes_refuse_it() {
    for mode in [CONFINED, PASSTHROUGH] {
        let world = World::new();
        world.sh(&format!("{mode} --overlay"), "touch file").fails(125, "--overlay");
        assert!(listing(&world.project).is_empty());
    }
}
