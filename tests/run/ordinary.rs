//! Ordinary programs work with no flags.

use std::io::Read;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use crate::common::{Finish, World, have};
use crate::support::*;

#[test]
fn the_main_job() {
    each(&["", ISOLATED, CONFINED, PASSTHROUGH], |world, mode| {
        for (language, code) in [
            ("python", "print(6*7)"),
            ("shell", "echo $((6*7))"),
            ("javascript", "console.log(6*7)"),
        ] {
            let ran = world.snippet(mode, language, code).ran();
            assert_eq!((ran.ok(), &*ran.stderr), ("42\n", ""));
        }
    });
}

#[test]
fn a_snippet_comes_from_a_file_or_stdin_and_takes_arguments() {
    each(&ALL_MODES, |world, mode| {
        world.write("helper.py", "word = 'imported'");
        world.write("my scrïpt.py", "import helper, sys; print(helper.word, *sys.argv[1:])");
        let run = |args: &[&str]| {
            let mut command = world.fumehood(["run"]);
            command.args(mode.split(' ')).args(args).ran_with_input("#!/bin/sh\necho piped $1")
        };
        assert_eq!(run(&["my scrïpt.py", "--json", "a b"]).ok(), "imported --json a b\n");
        assert_eq!(run(&["-f", "my scrïpt.py", "--", "-x"]).ok(), "imported -x\n");
        assert_eq!(run(&["-f", "-", "--", "in"]).ok(), "piped in\n");
        assert_eq!(run(&["echo", "--mode", "-c"]).ok(), "--mode -c\n");
    });
}

#[test]
fn private_folders_are_writable_and_files_move_between_them() {
    let program = "import os, sys
folders = [os.environ['HOME'] + '/.cache', os.environ['TMPDIR']] + sys.argv[1:]
os.makedirs(folders[0], exist_ok=True)
path = folders[0] + '/fumehood-test-file'
open(path, 'x').close()
for folder in folders[1:]:
    os.link(path, folder + '/fumehood-test-link')
    os.rename(path, path := folder + '/fumehood-test-file')";
    each(&REAL_MODES, |world, mode| {
        let shared = if mode == ISOLATED { &["/var/tmp", "/dev/shm"][..] } else { &[] };
        for _fresh_each_time in 0..2 {
            world.snippet(mode, "python", program).args(shared).ran().ok();
        }
        assert!(listing(&world.home).is_empty() && listing(&world.tmp).is_empty());
        assert!(!std::path::Path::new("/dev/shm/fumehood-test-file").exists());
        world.python(&format!("{mode} -w ."), "import os; os.mkdir('a'); os.mkdir('b'); open('a/f', 'w'); os.rename('a/f', 'b/f'); os.link('b/f', 'a/f')").ok();
    });
}

#[test]
fn devices_and_a_grandchilds_proc_work() {
    each(&REAL_MODES, |world, mode| {
        let script = "set -e; echo >/dev/null; head -c4 /dev/urandom | wc -c; cat <(echo fd); sh -c 'sh -c \"cat /proc/self/comm\"'";
        assert_eq!(world.sh(mode, script).ok(), "4\nfd\ncat\n");
    });
    each(&[ISOLATED], |world, mode| {
        let program = "import os; master, slave = os.openpty(); os.write(master, b'typed\\n'); print(os.read(slave, 9), os.ttyname(slave))";
        assert_eq!(world.python(mode, program).ok(), "b'typed\\n' /dev/pts/0\n");
    });
}

#[test]
fn dev_stdout_works_on_a_pipe_a_file_and_a_socket() {
    let script = "echo one; echo two >/dev/stdout; echo three >/dev/stderr; cat /dev/stdin";
    each(&REAL_MODES, |world, mode| {
        assert_eq!(world.snippet(mode, "shell", script).ran_with_input("in").ok(), "one\ntwo\nin");
        let path = world.outside.join("log");
        let file = std::fs::File::create(&path).unwrap();
        world
            .snippet(mode, "shell", script)
            .stdout(file.try_clone().unwrap())
            .stderr(file)
            .ran()
            .ok();
        assert_eq!(read(path), "one\ntwo\nthree\n");
        let (mut ours, theirs) = UnixStream::pair().unwrap();
        world.snippet(mode, "shell", script).stdout(OwnedFd::from(theirs)).ran().ok();
        let mut received = String::new();
        ours.read_to_string(&mut received).unwrap();
        assert_eq!(received, "one\ntwo\n");
    });
}

#[test]
fn users_time_zones_locales_and_certificates_are_as_outside() {
    let script = "id -un; id -gn; TZ=Asia/Tokyo date -d @0 +%H; date -d @0; echo é | wc -m
        python3 -c 'import mimetypes, ssl; print(ssl.create_default_context().cert_store_stats(), mimetypes.guess_type(\"a.png\"))'";
    each(&REAL_MODES, |world, mode| {
        let inside = world.sh(mode, script);
        assert_eq!(inside.ok(), unsandboxed(world, script).ok());
        assert!(
            inside.stdout.contains("\n09\n") && !inside.stdout.contains("'x509': 0"),
            "{inside:#?}"
        );
    });
}

/// In namespaces of the test's own, with an /etc whose files are links and a name server on loopback.
#[test]
fn links_out_of_etc_are_followed_and_dns_works() {
    if !have(&["ip"]) {
        return;
    }
    let server = "import socket, subprocess, sys, threading
server = socket.socket(socket.AF_INET, socket.SOCK_DGRAM); server.bind(('127.0.0.53', 53))
def answer():
    query, client = server.recvfrom(512)
    server.sendto(query[:2] + bytes.fromhex('8180 0001 0001 0000 0000') + query[12:] + bytes.fromhex('c00c 0001 0001 0000003c 0004 7f000007'), client)
threading.Thread(target=answer, daemon=True).start()
sys.exit(subprocess.call(sys.argv[1:]))";
    each(&REAL_MODES, |world, mode| {
        world.write("server.py", server);
        let script = format!(
            "set -e; ip link set lo up; mount -t tmpfs tmpfs /run; mount -t tmpfs tmpfs /etc; mkdir -p /run/resolve /etc/ssl/certs
             echo nameserver 127.0.0.53 >/run/resolve/stub; ln -s ../run/resolve/stub /etc/resolv.conf
             cp /usr/share/zoneinfo/Asia/Tokyo /run/zone; ln -s /run/zone /etc/localtime
             echo bundle >/run/bundle; ln -s /run/bundle /etc/ssl/certs/ca-certificates.crt; echo {CANARY} >/run/resolve/other
             python3 server.py {} run {mode} --net host sh -c 'date -d @0 +%H; cat /etc/ssl/certs/* /run/resolve/other
                python3 -c \"import socket; print(socket.gethostbyname(\\\"mock.test\\\"))\"'",
            world.binary.display()
        );
        assert_eq!(
            world.command("unshare").args(["-Urmn", "sh", "-c", &script]).ran().ok(),
            "09\nbundle\n127.0.0.7\n"
        );
    });
}

#[test]
fn socketpair_asyncio_and_spawn_sync_work_with_no_network() {
    each(&REAL_MODES, |world, mode| {
        let program = "import asyncio, socket
a, b = socket.socketpair(); a.send(b'x'); assert b.recv(1) == b'x'
print(asyncio.run(asyncio.to_thread(lambda: 'woken')))";
        assert_eq!(world.python(mode, program).ok(), "woken\n");
        let spawn = "console.log(require('child_process').spawnSync('cat', {input: 'spawned'}).stdout + '')";
        assert_eq!(world.snippet(mode, "javascript", spawn).ran().ok(), "spawned\n");
    });
}

#[test]
fn isolated_has_multiprocessing_and_a_loopback_of_its_own() {
    let program = "import http.server, multiprocessing, socket, threading, urllib.request
if __name__ == '__main__':
    with multiprocessing.Pool(2) as pool: print(pool.map(abs, [-1, -2]))
    with multiprocessing.Manager() as manager: print(manager.list([3]))
    server = http.server.HTTPServer(('localhost', 0), http.server.SimpleHTTPRequestHandler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(urllib.request.urlopen(f'http://localhost:{server.server_port}/page').read())
    unix = socket.socket(socket.AF_UNIX); unix.bind('/tmp/s'); unix.listen(); socket.socket(socket.AF_UNIX).connect('/tmp/s')
    print(socket.if_nameindex()[0][1], socket.gethostbyname(socket.gethostname()))";
    for world in World::each_user() {
        world.write("page", "served");
        assert_eq!(world.python(ISOLATED, program).ok(), "[1, 2]\n[3]\nb'served'\nlo 127.0.1.1\n");
    }
}
