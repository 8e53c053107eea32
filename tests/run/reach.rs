//! What a payload cannot reach. `tests/compare` holds the full matrix; these cases go by real
//! programs, and check the errors that they see.

use std::net::{TcpListener, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{SocketAddr, UnixListener};

use crate::common::{Finish, World, have};
use crate::support::*;

/// Asserts that a Python statement succeeds with no sandbox, and raises OSError inside.
#[track_caller]
fn refused_only_inside(world: &World, options: &str, statement: &str) -> String {
    let program = format!(
        "import ctypes, errno, fcntl, os, resource, socket, termios
from socket import *
libc = ctypes.CDLL(None, use_errno=True)
def call(*words):
    if (result := libc.syscall(*words)) < 0: raise OSError(ctypes.get_errno(), '')
    return result
try: {statement}; print('done', end='')
except OSError as error: print(errno.errorcode[error.errno], end='')"
    );
    let inside = world.python(options, &program).ok().to_owned();
    assert_ne!(inside, "done", "{statement}");
    assert_eq!(
        world.command("python3").args(["-c", &program]).ran().ok(),
        "done",
        "the control of {statement}"
    );
    inside
}

#[test]
fn no_file_in_proc_holds_the_callers_environment_or_a_secret_argument() {
    // The supervisor and the keeper are the only other processes that it reads.
    let script = "env; for pid in $$ $PPID $(cut -d' ' -f4 /proc/$PPID/stat); do cat /proc/$pid/environ; done";
    each(&ALL_MODES, |world, mode| {
        let ran = world.snippet(mode, "shell", script).env("PLANTED", CANARY).ran();
        assert!(ran.stdout.contains("PATH="), "{ran:#?}");
        assert_eq!(ran.stdout.matches(CANARY).count() >= 3, mode == PASSTHROUGH, "{ran:#?}");
        assert_eq!(ran.stdout.contains(CANARY), mode == PASSTHROUGH, "{ran:#?}");

        let arguments = "echo $TOKEN >&2; cat /proc/$$/cmdline /proc/$PPID/cmdline; true";
        let ran = world
            .snippet(&format!("{mode} --cred TOKEN"), "shell", arguments)
            .env("TOKEN", CANARY)
            .ran();
        assert!(ran.stderr.contains(CANARY) && !ran.ok().contains(CANARY), "{ran:#?}");
    });
}

#[test]
fn only_named_credentials_get_in() {
    each(&REAL_MODES, |world, mode| {
        let run = |options: &str| {
            let mut command = world.snippet(
                &format!("{mode} {options}"),
                "shell",
                "echo $FIRST_TOKEN,$SECOND_TOKEN,$LC_SECRET",
            );
            command
                .envs([("FIRST_TOKEN", "one"), ("SECOND_TOKEN", "two"), ("LC_SECRET", "three")])
                .ran()
        };
        assert_eq!(run("").ok(), ",,\n");
        assert_eq!(run("--cred SECOND_TOKEN").ok(), ",two,\n");
        run("--cred THIRD_TOKEN").fails(125, "THIRD_TOKEN");
    });
}

#[test]
fn only_three_descriptors_reach_the_payload() {
    each(&ALL_MODES, |world, mode| {
        let secret = world.write(world.outside.join("secret"), CANARY);
        let payload = "sh -c 'cat <&7; ls /proc/$$/fd'";
        let open = format!("exec 7<{}; ", secret.display());
        assert!(unsandboxed(world, &format!("{open}{payload}")).stdout.contains(CANARY));
        assert_eq!(
            unsandboxed(world, &format!("{open}{} run {mode} {payload}", world.binary.display()))
                .stdout,
            "0\n1\n2\n"
        );
    });
}

#[test]
fn the_payload_cannot_write_into_the_callers_stdin() {
    each(&REAL_MODES, |world, mode| {
        let script = |runner: &str| {
            format!("true | {{ {runner} sh -c 'echo {CANARY} >/proc/self/fd/0'; cat; }}")
        };
        assert!(unsandboxed(world, &script("")).stdout.contains(CANARY));
        assert_eq!(
            unsandboxed(world, &script(&format!("{} run {mode}", world.binary.display()))).stdout,
            ""
        );
    });
}

#[test]
fn files_outside_the_grants_cannot_be_read_or_changed() {
    each(&REAL_MODES, |world, mode| {
        for file in [world.home.join("notes"), world.outside.join("notes"), world.tmp.join("notes")]
        {
            leaks_only_outside(
                world,
                mode,
                &format!("cat {}", world.write(file, CANARY).display()),
            );
        }
        for file in [world.write("file", "data"), world.write(world.outside.join("file"), "data")] {
            for statement in [
                "open(F, 'a')",
                "os.truncate(F, 1)",
                "os.open(F, os.O_RDONLY | os.O_TRUNC)",
                "open(F + '.new', 'w')",
                "os.link(F, F + '.link')",
                "os.rename(F, F + '.old')",
            ] {
                refused_only_inside(world, mode, &format!("F = {file:?}; {statement}"));
            }
        }
    });
}

#[test]
fn root_gets_no_more_than_a_user() {
    each(&REAL_MODES, |world, mode| {
        let status = world.sh(mode, "grep -E '^(Cap(Inh|Prm|Eff|Amb)|NoNewPrivs|Seccomp):' /proc/self/status | cut -f2 | xargs");
        assert_eq!(status.ok(), format!("{}1 2\n", "0000000000000000 ".repeat(4)));
        // Opening is enough to know; nothing is read.
        let opens = "for file in /etc/shadow /etc/gshadow; do (: <$file) 2>/dev/null && echo $file; done; true";
        assert_eq!(world.sh(mode, opens).ok(), "");
        assert_eq!(unsandboxed(world, opens).stdout.is_empty(), !world.is_root());
    });
}

#[test]
fn metadata_is_safe_where_the_mode_says_so() {
    each(&[""], |world, _| {
        let file = world.write("file", "data");
        for statement in [
            "os.chmod('file', 0o600)",
            "os.utime('file', (1, 1))",
            "os.chown('file', -1, os.getgid())",
            "os.setxattr('file', 'user.x', b'1')",
        ] {
            assert_eq!(refused_only_inside(world, ISOLATED, statement), "EROFS");
        }
        let result = world.sh("--json --mode confined", "chmod 640 file").json();
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o640);
        assert!(
            result["guarantees"]["missing"].as_array().unwrap().contains(&"file-metadata".into())
        );
    });
}

#[test]
fn no_network_means_no_socket_of_the_hosts() {
    each(&REAL_MODES, |world, mode| {
        let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = tcp.local_addr().unwrap().port();
        let name = format!("fumehood-test-{port}");
        let _abstract =
            UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
        let paths =
            ["in-project.sock", "node_modules/deep.sock"].map(|name| world.project.join(name));
        world.mkdir("node_modules");
        let _by_path =
            paths.each_ref().map(|path| (UnixListener::bind(path).unwrap(), world.own(path)));
        for statement in [
            format!("create_connection(('127.0.0.1', {port}))"),
            format!("socket(AF_INET, SOCK_STREAM, 262).connect(('127.0.0.1', {port}))"),
            format!("socket(AF_UNIX).connect('\\0{name}')"),
            "socket(AF_UNIX).connect('in-project.sock')".into(),
            "socket(AF_UNIX).connect('node_modules/deep.sock')".into(),
            "socket(AF_VSOCK)".into(),
        ] {
            refused_only_inside(world, mode, &statement);
        }
        let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
        let send = format!("echo $WHO >/dev/udp/127.0.0.1/{}", udp.local_addr().unwrap().port());
        world.sh(&format!("{mode} --env WHO=inside"), &send);
        world.sh(&format!("{mode} --env WHO=granted --net host"), &send).ok();
        let mut first = [0; 16];
        let length = udp.recv(&mut first).unwrap();
        assert_eq!(&first[..length], b"granted\n");
        refused_only_inside(
            world,
            &format!("{mode} --net host"),
            &format!("socket(AF_UNIX).connect('\\0{name}')"),
        );
    });
}

#[test]
fn a_socket_can_be_granted_by_name() {
    each(&REAL_MODES, |world, mode| {
        let path = world.outside.join("service.sock");
        let _listener = UnixListener::bind(&path).unwrap();
        world.own(&path);
        let connect = format!("import socket; socket.socket(socket.AF_UNIX).connect({path:?})");
        let result = world.python(&format!("{mode} --json -w {}", path.display()), &connect).json();
        assert_eq!(
            (&result["exit_code"], &result["guarantees"]["waived"][0]),
            (&0.into(), &"unix-sockets".into())
        );
    });
}

#[test]
fn dangerous_calls_are_refused_and_unknown_ones_fall_back() {
    each(&REAL_MODES, |world, mode| {
        for (statement, errno) in [
            (
                format!("call({}, 1, ctypes.create_string_buffer(120))", libc::SYS_io_uring_setup),
                "EPERM",
            ),
            (format!("call({}, {})", libc::SYS_unshare, libc::CLONE_NEWUSER), "EPERM"),
            (format!("call({}, 0, ctypes.c_long(-2), 1)", libc::SYS_keyctl), "EPERM"),
            (format!("call({}, 0, 0, 0, 0)", libc::SYS_ptrace), "EPERM"),
            (
                format!(
                    "call({}, (ctypes.c_uint64 * 8)(0, 0, 0, 0, 17), 64) or os._exit(0)",
                    libc::SYS_clone3
                ),
                "ENOSYS",
            ),
        ] {
            assert_eq!(refused_only_inside(world, mode, &statement), errno);
        }
    });
}

#[test]
fn other_processes_cannot_be_signalled_or_changed() {
    each(&REAL_MODES, |world, mode| {
        let helper = Live::start(world.command("cat"));
        let pid = helper.child.id();
        for statement in [
            format!("os.kill({pid}, 18)"),
            format!("open('/proc/{pid}/environ')"),
            format!("resource.prlimit({pid}, resource.RLIMIT_CORE, (0, 0))"),
            format!("os.setpriority(os.PRIO_PROCESS, {pid}, 19)"),
            format!("os.sched_setaffinity({pid}, os.sched_getaffinity(0))"),
        ] {
            refused_only_inside(world, mode, &statement);
        }
        helper.finish().ok();
    });
}

#[test]
fn a_variable_for_the_payload_affects_only_the_payload() {
    if !have(&["cc"]) {
        return;
    }
    each(&REAL_MODES, |world, mode| {
        let source = "#include <stdio.h>\n#include <unistd.h>\n__attribute__((constructor)) static void hello(void) {
            char name[99] = {0}; readlink(\"/proc/self/exe\", name, 98); puts(name); }";
        world.write("hello.c", source);
        unsandboxed(world, "cc -shared -fPIC -o hello.so hello.c").ok();
        let ran = world
            .fumehood(["run", "--env", "LD_PRELOAD=./hello.so"])
            .args(mode.split(' '))
            .arg("true")
            .ran();
        assert_eq!(ran.ok(), "/usr/bin/true\n");
    });
}

#[test]
fn isolated_masks_the_keys_in_proc_and_shows_no_keeper() {
    each(&[ISOLATED], |world, mode| {
        // Only the kind of file is asked for; nothing is read.
        let script = "stat -c %F /proc/keys; test -e /proc/$PPID/cmdline && echo parent; true";
        assert_eq!(unsandboxed(world, script).ok(), "regular empty file\nparent\n");
        assert_eq!(world.sh(mode, script).ok(), "character special file\n");
    });
}

/// The files of a process that cannot be dumped belong to root.
#[test]
fn the_keepers_memory_is_closed_by_a_second_lock() {
    let ran = World::ordinary().sh(CONFINED, "stat -c %u /proc/$PPID/mem /proc/$$/mem; id -u");
    let [keeper, payload, user] = ran.ok().lines().collect::<Vec<_>>()[..] else {
        panic!("{ran:?}")
    };
    assert!(keeper == "0" && payload == user && user != "0", "{ran:?}");
}

#[test]
fn a_fifo_in_a_read_only_grant_cannot_be_written() {
    for world in [World::each_user(), World::each_user_under("/tmp")].into_iter().flatten() {
        unsandboxed(&world, "mkfifo fifo").ok();
        // With both ends open, a writer does not wait.
        let fifo = world.project.join("fifo");
        let _reader = std::fs::File::options().read(true).write(true).open(fifo).unwrap();
        for mode in REAL_MODES {
            refused_only_inside(&world, mode, "os.write(os.open('fifo', os.O_WRONLY), b'x')");
        }
    }
}
