//! What this binary does when it is the payload.

use std::io::Write;
use std::time::Duration;

pub const TASK: &str = "FUMEHOOD_TEST_TASK";
pub const ARGUMENTS: [&str; 4] = ["--ignored", "--exact", "--nocapture", "payload::perform"];
/// Long enough for a watchdog on a busy host. A run that is over its limit never sees the end of it.
const LINGER: Duration = Duration::from_secs(30);

#[test]
#[ignore = "the other tests run it inside the sandbox"]
fn perform() {
    let Ok(task) = std::env::var(TASK) else { return };
    let words: Vec<_> = task.splitn(3, ' ').collect();
    let amount: usize = words[1].parse().unwrap();
    let achieved = match words[0] {
        "allocate" | "hoard" => allocate(amount, words[0] == "hoard"),
        "spread" => spread(amount, words[2]),
        "spin" => spin(amount),
        "threads" => threads(amount),
        "one-by-one" => (0..amount).filter(|_| std::thread::spawn(|| ()).join().is_ok()).count(),
        "fill" | "fill-unnamed" => fill(amount, words[0] == "fill"),
        "print" => (0..amount).inspect(|line| println!("line {line}")).count(),
        "oom-score" => {
            std::fs::read_to_string("/proc/self/oom_score_adj").unwrap().trim().parse().unwrap()
        }
        _ => {
            std::thread::sleep(Duration::from_millis(amount as u64));
            amount
        }
    };
    println!("achieved {achieved}");
}

fn allocate(mebibytes: usize, lingers: bool) -> usize {
    let held = std::hint::black_box(vec![1u8; mebibytes << 20]);
    if lingers {
        std::thread::sleep(LINGER);
    }
    held.len() >> 20
}

fn spread(children: usize, task: &str) -> usize {
    let spawn = |_| {
        std::process::Command::new(std::env::current_exe().unwrap())
            .args(ARGUMENTS)
            .env(TASK, task)
            .spawn()
            .unwrap()
    };
    let started: Vec<_> = (0..children).map(spawn).collect();
    started.into_iter().filter_map(|mut child| child.wait().ok()).count()
}

fn spin(millis: usize) -> usize {
    let used = || {
        Duration::try_from(rustix::time::clock_gettime(rustix::time::ClockId::ProcessCPUTime))
            .unwrap()
    };
    while used() < Duration::from_millis(millis as u64) {}
    millis
}

fn threads(most: usize) -> usize {
    let start = |_: &usize| {
        std::thread::Builder::new()
            .stack_size(64 << 10)
            .spawn(|| std::thread::sleep(LINGER))
            .is_ok()
    };
    let started = (0..most).take_while(start).count();
    if started == most {
        std::thread::sleep(LINGER);
    }
    started
}

fn fill(mebibytes: usize, keeps_name: bool) -> usize {
    let path = std::env::temp_dir().join("filler");
    let mut file = std::fs::File::create(&path).unwrap();
    if !keeps_name {
        std::fs::remove_file(path).unwrap();
    }
    let written = (0..mebibytes).take_while(|_| file.write_all(&vec![1; 1 << 20]).is_ok()).count();
    if written > 8 {
        std::thread::sleep(LINGER);
    }
    written
}
