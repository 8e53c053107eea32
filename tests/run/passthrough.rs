//! `passthrough` is no boundary, and behaves as the executor that it is compared with.

use crate::common::{Finish, World};
use crate::support::*;

#[test]
fn the_environment_is_inherited_less_the_deny_list() {
    let kept = ["GH_TOKEN", "AWS_ACCESS_KEY_ID", "KUBECONFIG", "ANYTHING"];
    let denied = [
        "BASH_ENV",
        "NODE_OPTIONS",
        "PYTHONPATH",
        "RUSTFLAGS",
        "GIT_SSH",
        "DOTNET_ROOT(x86)",
        "BASH_FUNC_x%%",
        "complus_Zap",
        "CORECLR_PROFILER_PATH_ARM64",
    ];
    each(&[PASSTHROUGH, "--policy passthrough"], |world, mode| {
        let mut command = world.fumehood(["run"]);
        let ran = command
            .args(mode.split(' '))
            .arg("env")
            .envs(kept.iter().chain(&denied).map(|name| (name, "x")))
            .ran();
        let has = |line: &str| ran.ok().lines().any(|found| found == line);
        assert!(kept.iter().all(|name| has(&format!("{name}=x"))), "{ran:#?}");
        assert!(!denied.iter().any(|name| has(&format!("{name}=x"))), "{ran:#?}");
        let home = format!("HOME={}", world.home.display());
        assert!(
            [
                &home,
                "LANG=en_US.UTF-8",
                "NO_COLOR=1",
                "PYTHONUTF8=1",
                "PYTHONUNBUFFERED=1",
                "PYTHONDONTWRITEBYTECODE=1"
            ]
            .into_iter()
            .all(has)
        );
        let places = world.sh(mode, "test $(dirname $0) = $TMPDIR && pwd");
        assert_eq!(places.ok().trim(), world.project.to_str().unwrap());
    });
}

#[test]
fn a_credentials_file_is_refused_as_an_argument_and_open_to_running_code() {
    let world = World::new();
    let file = world.write(world.home.join(".aws/credentials"), CANARY);
    std::os::unix::fs::symlink(&file, world.project.join("innocent")).unwrap();
    let path = file.to_str().unwrap();
    for args in [
        &["cat", path][..],
        &["cat", "innocent"],
        &["dd", &format!("if={path}")],
        &["-l", "sh", "-f", path],
    ] {
        let ran = world.fumehood(["run", "--json", "--mode", "passthrough"]).args(args).ran();
        assert_eq!((ran.code, &ran.json()["status"]), (125, &"denied".into()), "{args:?}");
    }
    assert_eq!(world.sh(PASSTHROUGH, "cat ~/.aws/credentials").ok(), CANARY);
    world.fumehood(["run", "--mode", "passthrough", "echo", "credentials"]).ran().ok();
}

#[test]
fn options_that_it_cannot_enforce_are_refused() {
    for option in ["--net none", "--hide *.txt", "--require cleanup"] {
        let ran = World::new().sh(&format!("{PASSTHROUGH} {option}"), "echo ran");
        ran.fails(125, "passthrough");
        assert_eq!(ran.stdout, "");
    }
}
