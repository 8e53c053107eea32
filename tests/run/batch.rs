//! `fumehood batch`

use std::io::Write;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::common::{Finish, Ran, World, eventually};
use crate::support::*;

fn lines(jobs: impl IntoIterator<Item = Value>) -> String {
    jobs.into_iter().map(|job| format!("{job}\n")).collect()
}

fn results(text: &str) -> Vec<Value> {
    let mut results: Vec<Value> =
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    results.sort_by_key(|result| result["line"].as_u64());
    results
}

fn column(ran: &Ran, key: &str) -> Vec<Value> {
    results(&ran.stdout).into_iter().map(|mut result| result[key].take()).collect()
}

fn numbered(count: u64) -> String {
    lines((1..=count).map(|id| json!({"id": id, "argv": ["true"]})))
}

#[test]
fn each_job_gets_a_result_with_its_id_and_bad_lines_do_not_stop_the_rest() {
    let jobs = lines([
        json!({"id": "a", "language": "Python", "code": "print(input())", "stdin": "typed"}),
        json!({"id": "b", "argv": ["sleep", "300"], "timeout": "200ms"}),
        json!({"id": "c", "argv": ["true"], "timout": 1}),
        json!({"id": "d", "argv": ["echo", "a\0b"]}),
        json!({"id": "e", "argv": ["no-such-program"]}),
    ]) + "\n{torn\n"
        + r#"{"id": 7, "argv": ["false"]}"#;
    let ran = World::ordinary().fumehood(["batch", "-j3"]).ran_with_input(jobs);
    assert_eq!(
        column(&ran, "id"),
        [json!("a"), json!("b"), json!("c"), json!("d"), json!("e"), json!("7"), json!(7)]
    );
    assert_eq!(
        column(&ran, "status"),
        [
            "exited",
            "timeout",
            "setup-failed",
            "setup-failed",
            "setup-failed",
            "setup-failed",
            "exited"
        ]
    );
    assert_eq!(column(&ran, "stdout")[0], "typed\n");
    let errors = column(&ran, "error");
    assert_eq!(
        errors[2],
        json!({"message": "line 3: unknown key `timout`", "help": "did you mean `timeout`?"})
    );
    assert!(errors[5]["message"].as_str().unwrap().starts_with("line 7: "));
    ran.fails(1, "7 jobs in");
    ran.fails(1, "1 failed, 4 setup-failed, 1 succeeded, 1 timeout");
}

#[test]
fn no_job_sees_anothers_files_or_processes() {
    let script = "touch $TMPDIR/$RANDOM ~/$RANDOM; sleep 0.2; ls $TMPDIR | wc -l; ls ~ | wc -l; echo /proc/[0-9]*";
    let ran = World::new()
        .fumehood(["batch", "-j4"])
        .ran_with_input(lines(vec![json!({"language": "bash", "code": script}); 8]));
    assert_eq!((ran.code, column(&ran, "stdout")), (0, vec![json!("1\n1\n/proc/3\n"); 8]));
}

#[test]
fn results_stream_and_a_new_secret_is_hidden_from_the_next_job() {
    let world = World::new();
    world.mkdir("sub");
    let mut batch = Live::start(world.fumehood(["batch"]));
    let mut ask = || {
        write!(
            batch.child.stdin.as_ref().unwrap(),
            "{}",
            lines([json!({"language": "sh", "code": "cat sub/plain sub/.env"})])
        )
        .unwrap();
        results(&batch.line())[0]["stdout"].clone()
    };
    assert_eq!(ask(), "");
    world.write("sub/.env", CANARY);
    world.write("sub/plain", "plain");
    assert_eq!(ask(), "plain");
    batch.finish().ok();
}

#[test]
fn shards_cover_every_job_once_from_zero_or_from_one() {
    let world = World::new();
    let ids = |shard: &str| {
        column(&world.fumehood(["batch", "--shard", shard]).ran_with_input(numbered(7)), "id")
    };
    assert_eq!(["1/3", "2/3", "3/3", "0/3"].map(ids), [&[1, 4, 7][..], &[2, 5], &[3, 6], &[3, 6]]);
    world.fumehood(["batch", "--shard", "4/3"]).ran().fails(2, "I/N");
}

#[test]
fn resume_skips_what_is_done_and_mends_a_torn_line() {
    let world = World::new();
    world.write("jobs", numbered(5));
    let command = format!("{} batch -j1 jobs --resume out >>out", world.binary.display());
    unsandboxed(&world, &command).ok();
    let first = read(world.project.join("out"));
    let two_lines = first.split_inclusive('\n').take(2).collect::<String>();
    for kept in [two_lines.len() + 20, two_lines.len() - 1, two_lines.len()] {
        world.write("out", &first[..kept]);
        unsandboxed(&world, &command).fails(0, "3 succeeded; 2 done earlier");
        let resumed = read(world.project.join("out"));
        assert!(resumed.starts_with(&two_lines));
        assert_eq!(
            results(&resumed).iter().map(|result| &result["id"]).collect::<Vec<_>>(),
            [1, 2, 3, 4, 5]
        );
    }
    world.fumehood(["batch", "jobs", "--resume", "jobs"]).ran().fails(2, "not a result");
}

#[test]
fn ctrl_c_leaves_whole_lines_and_no_processes() {
    each(&REAL_MODES, |world, mode| {
        let pulse = Pulse::new(world);
        let slow = json!({"language": "sh", "code": format!("{}; setsid sleep 300 & sleep 300", Pulse::HOLD)});
        world.write("jobs", numbered(3) + &lines(vec![slow; 5]));
        let batch = Live::start(
            world.fumehood(["batch", "-j1", "jobs"].into_iter().chain(mode.split(' '))),
        );
        eventually("a slow job runs", || pulse.beats());
        batch.signal(Signal::INT);
        let ran = batch.finish();
        assert_eq!((ran.code, column(&ran, "id")), (130, vec![json!(1), json!(2), json!(3)]));
        assert!(!pulse.beats() && listing(&world.tmp).is_empty());
    });
}

#[test]
fn input_as_people_save_it_means_the_same() {
    let world = World::new();
    let run = |input: Vec<u8>| {
        world.fumehood(["batch".as_ref(), world.write("my jöbs.jsonl", input).as_os_str()]).ran()
    };
    let saved = format!("\u{feff}{}", numbered(2).replace('\n', "\r\n \r\n").trim_end());
    let ran = run(saved.into());
    assert_eq!((ran.code, column(&ran, "id")), (0, vec![json!(1), json!(2)]));
    run([0xFEFF]
        .into_iter()
        .chain(numbered(2).encode_utf16())
        .flat_map(u16::to_le_bytes)
        .collect())
    .fails(2, "UTF-16");
    assert!(
        column(&run(format!("{{\"id\": {}", "[".repeat(100_000)).into()), "error")[0]
            .to_string()
            .contains("recursion limit")
    );
}

#[test]
fn results_are_never_read_back_as_jobs() {
    let world = World::new();
    let jobs = world.write("jobs", numbered(2));
    for input in ["jobs", "<jobs"] {
        // The size limit ends the loop, should the refusal ever fail.
        let script = format!("ulimit -f 64; {} batch {input} >>jobs", world.binary.display());
        unsandboxed(&world, &script).fails(2, "the file that holds the jobs");
        assert_eq!(read(&jobs), numbered(2));
    }
}

#[test]
fn an_array_of_jobs_is_named_as_such() {
    let ran = World::new().fumehood(["batch"]).ran_with_input(r#"[{"argv": ["true"]}]"#);
    assert!(ran.code == 1 && ran.stdout.contains("this is a JSON array"), "{ran:?}");
}
