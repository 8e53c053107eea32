//! The table in docs/compatibility.md is true.

use crate::common::{self, Finish, World};

const PAGE: &str = include_str!("../../docs/compatibility.md");

/// The rows that tests/languages and the `work` module try.
const TRIED_ELSEWHERE: &[&str] = &["Snippets in all", "pytest in a venv"];

/// How a row starts, then the options and the Python code that try it.
const TRIALS: &[(&str, &str, &str)] = &[
    ("`--overlay`", "--overlay", "open('new', 'w')"),
    ("`-w .` in a project", "-C secretive -w .", "open('new', 'w')"),
    (
        "`git status`",
        "-C repository -w .",
        "sh('date +%N >a; git status; git diff; git add a; git commit -m a')",
    ),
    ("HOME and TMPDIR", "", "sh('touch ~/a \"$TMPDIR/a\"')"),
    ("Writing to `/tmp`", "", "tempfile.TemporaryFile(dir='/tmp')"),
    ("`/dev/shm`", "", "import multiprocessing; multiprocessing.Lock()"),
    ("System V", "", "sh('made=$(ipcmk -M 4096); ipcrm -m \"${made##* }\"')"),
    ("New pseudo-terminals", "", "os.openpty()"),
    ("Threads", "", "import asyncio; socketpair(); asyncio.run(asyncio.to_thread(sh, 'true'))"),
    (
        "A server",
        "",
        "server = create_server(('127.0.0.1', 0)); create_connection(server.getsockname())",
    ),
    (
        "Unix sockets",
        "",
        "os.chdir(os.getenv('TMPDIR')); server = create_server('s', family=AF_UNIX); socket(AF_UNIX).connect('s')",
    ),
    ("Listing network", "", "assert if_nameindex()"),
    (
        "User lookup",
        "",
        "import pwd, ssl, zoneinfo; pwd.getpwuid(os.getuid()); zoneinfo.ZoneInfo('Asia/Tokyo'); assert ssl.create_default_context().get_ca_certs()",
    ),
    ("`nice`", "", "sh(f'nice taskset -c {min(os.sched_getaffinity(0))} true')"),
    ("Setting priority", "", "os.sched_setaffinity(os.getpid(), os.sched_getaffinity(0))"),
    ("`strace`", "", "sh('strace true')"),
    ("Nested namespaces", "", "sh('unshare --user true')"),
    ("Other files", "", "open('/etc/shells')"),
];

const PRELUDE: &str = "import os, subprocess, tempfile\nfrom socket import *\n\
    def sh(script): subprocess.run(['sh', '-ec', script], check=True)\n";

#[test]
fn every_row_is_as_the_page_says() {
    if !common::have(&["python3", "git", "strace", "unshare", "ipcmk", "taskset"]) {
        return;
    }
    let world = World::new();
    world.write("secretive/.env", "");
    world.write(world.home.join(".gitconfig"), "[user]\nname = A\nemail = a@example.com\n");
    world.command("git").args(["init", "repository"]).ran().ok();
    let abi = world.fumehood(["doctor", "--json"]).ran().json()["landlock_abi"].as_u64().unwrap();

    let rows = PAGE.lines().map(|line| line.split('|').map(str::trim).collect::<Vec<_>>());
    let rows = rows.filter(|cells| matches!(cells.get(2), Some(&("yes" | "no"))));
    let rows =
        rows.filter(|cells| !TRIED_ELSEWHERE.iter().any(|start| cells[1].starts_with(start)));
    let rows: Vec<_> = rows.collect();
    assert_eq!(rows.len(), TRIALS.len());
    for (cells, (start, options, code)) in rows.iter().zip(TRIALS) {
        assert!(cells[1].starts_with(start), "{cells:?}");
        let code = format!("{PRELUDE}{code}");
        // What fails in both modes must not be a fault of the trial.
        if cells[2] == "no" {
            world.python("--mode=passthrough", &code).ok();
        }
        for (mode, says) in [("isolated", cells[2]), ("confined", cells[3])] {
            let is_too_old = mode == "confined" && cells[4].contains("ABI 9") && abi < 9;
            let ran = world.python(&format!("--mode={mode} {options}"), &code);
            assert_eq!(ran.code == 0, says == "yes" && !is_too_old, "{start} in {mode}: {ran:?}");
        }
    }
}
