//! Runs at a terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::process::Child;

use rustix::process::{Pid, Signal};
use rustix::pty::OpenptFlags;
use rustix::termios::{self, Winsize};

use crate::common::{World, eventually};
use crate::support::*;

/// A user's terminal, with one command running on it.
struct Screen {
    master: File,
    terminal: OwnedFd,
    settings_before: String,
    child: Child,
    unseen: String,
}

impl Screen {
    fn open(world: &World, arguments: &str) -> Self {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let master = rustix::pty::openpt(flags).unwrap();
        rustix::pty::unlockpt(&master).unwrap();
        rustix::io::ioctl_fionbio(&master, true).unwrap();
        let terminal = rustix::pty::ioctl_tiocgptpeer(&master, flags).unwrap();
        termios::tcsetwinsize(
            &master,
            Winsize { ws_row: 24, ws_col: 80, ws_xpixel: 0, ws_ypixel: 0 },
        )
        .unwrap();
        let settings_before = format!("{:?}", termios::tcgetattr(&terminal).unwrap());
        let stream = || terminal.try_clone().unwrap();
        let mut command = world.command("setsid");
        command
            .args(["--ctty", "sh", "-c", &format!("exec {} {arguments}", world.binary.display())])
            .env("TERM", "vt100");
        let child = command.stdin(stream()).stdout(stream()).stderr(stream()).spawn().unwrap();
        Self { master: master.into(), terminal, settings_before, child, unseen: String::new() }
    }

    fn press(&mut self, keys: &str) {
        self.master.write_all(keys.as_bytes()).unwrap();
    }

    fn expect(&mut self, text: &str) {
        eventually(&format!("the terminal shows {text:?}"), || {
            let mut bytes = Vec::new();
            let _ = self.master.read_to_end(&mut bytes);
            print!("{}", String::from_utf8_lossy(&bytes));
            self.unseen += &String::from_utf8_lossy(&bytes);
            self.unseen.contains(text)
        });
        self.unseen = self.unseen.split_once(text).unwrap().1.to_owned();
    }

    /// Also asserts that the terminal is as it was.
    fn exit_code(mut self) -> i32 {
        eventually("the command ends", || self.child.try_wait().unwrap().is_some());
        assert_eq!(
            format!("{:?}", termios::tcgetattr(&self.terminal).unwrap()),
            self.settings_before
        );
        self.child.wait().unwrap().code().unwrap()
    }
}

#[test]
fn bash_has_job_control_resizing_and_ctrl_c() {
    each(&REAL_MODES, |world, mode| {
        let mut screen = Screen::open(world, &format!("run {mode} --env PS1=prompt: bash --norc"));
        screen.expect("prompt:");
        screen.press("stty size >/dev/stdout; sh -c 'echo job$((1+1)); exec cat'\r");
        screen.expect("24 80\r\njob2");
        screen.press("\x1a");
        screen.expect("Stopped");
        screen.press("fg\r");
        screen.expect("exec cat'\r\n");
        screen.expect("exec cat'\r\n");
        screen.press("ping\r");
        screen.expect("ping\r\n");
        screen.expect("ping\r\n");
        screen.press("\x03");
        screen.expect("prompt:");
        termios::tcsetwinsize(
            &screen.master,
            Winsize { ws_row: 40, ws_col: 100, ws_xpixel: 0, ws_ypixel: 0 },
        )
        .unwrap();
        screen.press("stty size; exit 3\r");
        screen.expect("40 100");
        assert_eq!(screen.exit_code(), 3);
    });
}

#[test]
fn a_python_repl_survives_any_number_of_ctrl_c() {
    each(&REAL_MODES, |world, mode| {
        let mut screen = Screen::open(world, &format!("run {mode} python3 -q"));
        for _ in 0..3 {
            screen.expect(">>> ");
            // Python drops an interrupt that comes just as it shows its prompt.
            std::thread::sleep(std::time::Duration::from_millis(200));
            screen.press("\x03");
            screen.expect("KeyboardInterrupt");
        }
        screen.expect(">>> ");
        screen.press("6*7\r");
        screen.expect("42");
        screen.expect(">>> ");
        screen.press("\x04");
        assert_eq!(screen.exit_code(), 0);
    });
}

#[test]
fn a_second_ctrl_c_kills_a_program_that_holds_on() {
    let world = World::new();
    let mut screen = Screen::open(
        &world,
        "run sh -c 'trap \"echo handled\" INT; set -- $(seq 300); echo ready; for i; do sleep 0.2; done'",
    );
    screen.expect("ready");
    screen.press("\x03");
    screen.expect("handled");
    screen.press("\x03\x03");
    assert_eq!(screen.exit_code(), 137);
}

#[test]
fn the_callers_terminal_is_restored_on_every_way_out() {
    let world = World::new();
    let ruin = "sh -c 'stty raw -echo; echo ready; eval \"$0\"'";
    for (arguments, signal, code) in [
        (format!("run {ruin} 'kill -KILL $$'"), None, 137),
        (format!("run --timeout 1s {ruin} 'sleep 300'"), None, 124),
        (format!("run --max-output 1K {ruin} yes"), None, 137),
        (format!("run {ruin} 'exec sleep 300'"), Some(Signal::TERM), 143),
        (format!("run {ruin} 'exec sleep 300'"), Some(Signal::HUP), 129),
    ] {
        let mut screen = Screen::open(&world, &arguments);
        screen.expect("ready");
        signal.into_iter().for_each(|signal| {
            rustix::process::kill_process(Pid::from_child(&screen.child), signal).unwrap()
        });
        assert_eq!(screen.exit_code(), code, "{arguments}");
    }
}

#[test]
fn a_timeout_returns_though_the_terminal_is_not_read() {
    let world = World::new();
    assert_eq!(Screen::open(&world, "run --timeout 500ms yes 2>/dev/null").exit_code(), 124);
}

#[test]
fn a_pager_keeps_its_keys() {
    let world = World::new();
    let pager = "exec </dev/tty; old=$(stty -g); stty -icanon; echo paging; sleep 0.5; echo got $(head -c1); stty $old; touch done";
    let mut screen = Screen::open(
        &world,
        &format!("run sh -c 'until test -e done; do sleep 0.1; done' | sh -c '{pager}'"),
    );
    screen.expect("paging");
    screen.press("q");
    screen.expect("got q");
    assert_eq!(screen.exit_code(), 0);
}

#[test]
fn nothing_can_be_typed_into_the_callers_terminal() {
    each(&REAL_MODES, |world, mode| {
        world.write("inject.py", "import fcntl, termios\ntry: fcntl.ioctl(0, termios.TIOCSTI, b'\\n')\nexcept PermissionError: print('refused')");
        let mut screen = Screen::open(world, &format!("run {mode} inject.py"));
        screen.expect("refused");
        assert_eq!(rustix::io::ioctl_fionread(&screen.terminal).unwrap(), 0);
        assert_eq!(screen.exit_code(), 0);
    });
}

#[test]
fn a_batch_shows_its_progress() {
    let world = World::new();
    world.write("jobs", "{\"argv\": [\"sleep\", \"0.1\"]}\n".repeat(3));
    let mut screen = Screen::open(&world, "batch -j1 jobs >/dev/null");
    screen.expect("/3 jobs");
    screen.expect("3 jobs in");
    assert_eq!(screen.exit_code(), 0);
}
