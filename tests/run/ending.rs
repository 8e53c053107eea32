//! Timeouts, signals, exit codes and teardown. Every sleeper here ends by itself in the end.

use rustix::process::Signal;

use crate::common::{Finish, World, eventually};
use crate::support::*;

#[test]
fn a_timeout_returns_with_the_output_so_far() {
    each(&ALL_MODES, |world, mode| {
        let pulse = Pulse::new(world);
        let script = format!(
            "{}; echo so far; setsid sleep 300 & (setsid sh -c 'sleep 300 &' &); kill -STOP 0",
            Pulse::HOLD
        );
        let ran = world
            .snippet(&format!("{mode} --json --timeout 1s"), "shell", &script)
            .ran_with_input(vec![b'x'; 1 << 20]);
        ran.fails(124, "--timeout 1s");
        assert_eq!(
            (&ran.json()["status"], &ran.json()["stdout"]),
            (&"timeout".into(), &"so far\n".into())
        );
        assert!(!pulse.beats());
    });
}

#[test]
fn a_timeout_returns_though_nobody_reads_the_output() {
    let world = World::new();
    let mut run = Live::start(world.fumehood(["run", "--timeout", "500ms", "yes"]));
    assert_eq!(run.child.wait().unwrap().code(), Some(124));
}

#[test]
fn background_processes_do_not_hold_the_run_or_outlive_it() {
    each(&ALL_MODES, |world, mode| {
        let pulse = Pulse::new(world);
        let script = format!(
            "{}; sleep 300 & setsid sh -c 'sleep 300 & sleep 300' & echo hi; read -r; true",
            Pulse::HOLD
        );
        let mut run = Live::start(world.snippet(mode, "shell", &script));
        assert_eq!(run.line(), "hi");
        assert!(pulse.beats());
        run.finish().ok();
        assert!(!pulse.beats());
    });
}

#[test]
fn sigkill_at_any_moment_leaves_no_process() {
    each(&REAL_MODES, |world, mode| {
        let pulse = Pulse::new(world);
        let script = format!("{}; setsid sleep 300 & echo ready; sleep 300", Pulse::HOLD);
        for micros in (0..30_000).step_by(1500).map(Some).chain([None]) {
            let mut run = Live::start(world.snippet(mode, "shell", &script));
            match micros {
                Some(micros) => std::thread::sleep(std::time::Duration::from_micros(micros)),
                None => assert!(run.line() == "ready" && pulse.beats()),
            }
            run.signal(Signal::KILL);
            assert_eq!(run.finish().code, -9);
        }
        eventually("the last process ends", || !pulse.beats());
    });
}

#[test]
fn the_next_start_reclaims_leftover_folders_and_spares_live_ones() {
    each(&[CONFINED], |world, mode| {
        let pulse = Pulse::new(world);
        let keep = world.write(world.outside.join("keep"), "");
        let litter = format!(
            "{}; cd $TMPDIR; ln -s {} link; mkdir -p $(printf 'd/%.0s' $(seq 300)) a/b; touch a/b/c; chmod 0 a/b a; echo ready; read -r",
            Pulse::HOLD,
            world.outside.display()
        );
        let [mut killed, mut alive] = [0; 2].map(|_| {
            Live::start(world.snippet(&format!("{mode} --tmp-size none"), "shell", &litter))
        });
        assert_eq!([killed.line(), alive.line()], ["ready"; 2]);
        killed.signal(Signal::KILL);
        killed.finish();
        let base = world.tmp.join(&listing(&world.tmp)[0]);
        assert_eq!(listing(&base).len(), 2);
        world.sh(ISOLATED, "true").ok();
        assert_eq!(listing(&base).len(), 1);
        alive.finish();
        assert!(listing(&world.tmp).is_empty() && keep.exists() && !pulse.beats());
    });
}

#[test]
fn the_first_interrupt_reaches_the_handler_and_the_second_kills() {
    each(&ALL_MODES, |world, mode| {
        let program = "import os, signal, time
signal.signal(signal.SIGINT, lambda *_: os.write(1, b'handled\\n'))
os.write(1, b'ready\\n')
for _ in range(3000): time.sleep(0.1)";
        let report = world.outside.join("report");
        let mut run = Live::start(world.snippet(
            &format!("{mode} --report {}", report.display()),
            "python",
            program,
        ));
        assert_eq!(run.line(), "ready");
        run.signal(Signal::INT);
        assert_eq!(run.line(), "handled");
        run.signal(Signal::INT);
        assert_eq!(run.finish().code, 137);
        assert!(read(report).contains(r#""status":"cancelled""#));
    });
}

#[test]
fn a_signal_that_is_not_handled_ends_the_run_with_its_number() {
    let world = World::new();
    for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
        let mut run = Live::start(world.snippet("", "python", "print('ready'); import signal; signal.signal(2, signal.SIG_DFL); print('set'); signal.pause()"));
        assert_eq!([run.line(), run.line()], ["ready", "set"]);
        run.signal(signal);
        assert_eq!(run.finish().code, 128 + signal.as_raw());
    }
}

#[test]
fn under_nohup_a_hangup_does_not_end_the_run() {
    each(&ALL_MODES, |world, mode| {
        let mut command = world.command("nohup");
        command.arg(&world.binary).arg("run").args(mode.split_whitespace());
        command.args(["sh", "-c", "echo ready; exec sleep 300"]);
        let mut run = Live::start(command);
        assert_eq!(run.line(), "ready");
        // Had the hangup counted, it or the kill after a second signal would give the code.
        run.signal(Signal::HUP);
        run.signal(Signal::TERM);
        assert_eq!(run.finish().code, 128 + Signal::TERM.as_raw());
    });
}

#[test]
fn the_payload_starts_with_default_signal_handling() {
    each(&ALL_MODES, |world, mode| {
        let fumehood = format!("trap '' PIPE INT CHLD; {} run {mode}", world.binary.display());
        let masks = unsandboxed(
            world,
            &format!("{fumehood} grep -E '^Sig(Blk|Ign)' /proc/self/status | cut -f2 | uniq"),
        );
        assert_eq!(masks.ok(), "0000000000000000\n");
        for pipeline in
            [format!("{fumehood} sh -c 'yes | head -1'"), format!("{fumehood} yes | head -1")]
        {
            let ran = unsandboxed(world, &pipeline);
            assert_eq!((&*ran.stdout, &*ran.stderr), ("y\n", ""));
        }
    });
}

#[test]
fn the_projects_listing_never_changes() {
    each(&[ISOLATED, CONFINED, PASSTHROUGH, "-w .", "--overlay"], |world, options| {
        world.write(".env", "");
        world.write(".git/HEAD", "");
        let look = || unsandboxed(world, "find . | sort").stdout;
        let before = look();
        let mut run = Live::start(world.snippet(options, "shell", "echo ready; read -r"));
        assert_eq!((run.line(), look()), ("ready".into(), before.clone()));
        run.finish();
        assert_eq!((look(), listing(&world.tmp)), (before, vec![]));
    });
}

#[test]
fn exit_codes_are_those_of_a_shell() {
    each(&ALL_MODES, |world, mode| {
        let run = |program: &str| world.fumehood(["run"]).args(mode.split(' ')).arg(program).ran();
        let script = |name: &str, content: &str| {
            world.write(name, content);
            unsandboxed(world, &format!("chmod +x {name}")).ok();
            run(&format!("./{name}"))
        };
        assert_eq!(world.sh(mode, "exit 7").code, 7);
        assert_eq!(world.sh(mode, "kill -SEGV $$").code, 139);
        run("no-such-program").fails(127, "no-such-program");
        script("orphan", "#!/no/such/interpreter\n").fails(127, "orphan");
        assert_eq!(script("bare", "exit 5\n").code, 5);
        world.write("data", "plain text\n");
        run("./data").fails(126, "data");
        run("/usr").fails(126, "/usr");
    });
}

#[test]
fn a_confined_run_whose_keeper_is_killed_does_not_claim_cleanup() {
    let world = World::new();
    let report = world.outside.join("report.json");
    let options = format!("{CONFINED} --report {}", report.display());
    let mut run = Live::start(world.snippet(&options, "shell", "echo $PPID; read -r"));
    let keeper = rustix::process::Pid::from_raw(run.line().parse().unwrap()).unwrap();
    rustix::process::kill_process(keeper, Signal::KILL).unwrap();
    eventually("the result is written", || !read(&report).is_empty());
    run.finish().fails(137, "keeper was killed");
    let result: serde_json::Value = serde_json::from_str(&read(report)).unwrap();
    assert!(result["guarantees"]["missing"].as_array().unwrap().contains(&"cleanup".into()));
}

#[test]
fn private_folders_are_hidden_and_reclaimed_where_their_usual_name_is_taken() {
    each(&REAL_MODES, |world, mode| {
        let uid = unsandboxed(world, "id -u").ok().trim().to_owned();
        world.write(world.tmp.join(format!("fumehood-{uid}")), "");
        let script = format!("echo {CANARY} >~/notes; echo ready; read -r");
        let mut other = Live::start(world.snippet(CONFINED, "shell", &script));
        assert_eq!(other.line(), "ready");
        let read_all = format!("cat {}/*/*/home/notes", world.tmp.display());
        leaks_only_outside(world, &format!("{mode} -r {}", world.tmp.display()), &read_all);
        other.signal(Signal::KILL);
        other.finish();
        eventually("the folder is reclaimed", || {
            world.sh(mode, "true").ok();
            listing(&world.tmp).len() == 1
        });
    });
}
