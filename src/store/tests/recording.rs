use std::collections::BTreeSet;
use std::sync::Barrier;

use super::*;
use crate::{Denial, DenialKind, Mode, Outcome, Status};

fn outcome(stdout: impl Into<Vec<u8>>) -> Outcome {
    let mut outcome = Outcome::blank(Mode::Isolated, Status::Exited);
    outcome.stdout.bytes = stdout.into();
    outcome
}

fn program(argv: &[&str]) -> RunPayload {
    RunPayload::Program { argv: argv.iter().map(Into::into).collect() }
}

/// Each writer has a connection of its own, and all of them make the store at once.
#[test]
fn eight_writers_lose_none_of_a_thousand_runs_each_and_the_log_stays_bounded() {
    let (scratch, start) = (Scratch::new(), Barrier::new(8));
    let write = |writer: usize| {
        start.wait();
        let mut store = scratch.open();
        let record = |run| {
            let outcome = outcome(format!("w{writer}r{run}"));
            store
                .record_run(
                    &format!("s{writer}"),
                    &program(&["true"]),
                    &outcome,
                    &Redactor::default(),
                )
                .unwrap();
            let log = store.folder.log_bytes();
            assert!(log < 2 * database::LARGEST_LOG, "{log}");
            outcome.id
        };
        (0..1000).map(record).collect::<Vec<_>>()
    };
    let recorded: BTreeSet<_> = std::thread::scope(|scope| {
        let writers: Vec<_> = (0..8).map(|writer| scope.spawn(move || write(writer))).collect();
        writers.into_iter().flat_map(|writer| writer.join().unwrap()).collect()
    });
    let mut store = scratch.open();
    let listed = store.history(&HistoryFilter::default()).unwrap();
    assert_eq!(recorded.len(), 8000);
    assert_eq!(listed.into_iter().map(|run| run.id).collect::<BTreeSet<_>>(), recorded);
    for writer in 0..8 {
        assert_eq!(hits(&mut store, &format!("w{writer}r999")).len(), 1);
    }
}

#[test]
fn a_credential_is_redacted_in_every_field_of_a_run() {
    const VALUE: &str = "plain-value-with-no-shape";
    let scratch = Scratch::new();
    let mut store = scratch.open();
    let mut outcome = outcome(format!("# {VALUE}\n"));
    outcome.stderr.bytes = hex::encode(VALUE).into();
    outcome
        .denials
        .push(Denial { allow: Some(VALUE.into()), ..Denial::new(DenialKind::Network, VALUE) });
    outcome.notes.push(VALUE.into());
    outcome.changes.get_or_insert_default().added.push(VALUE.into());
    outcome.error = Some(Error::invalid(VALUE).with_help(VALUE));
    let is_on_disk = |store: &Store| {
        let files = std::fs::read_dir(&store.folder.0).unwrap();
        let bytes: Vec<_> =
            files.flat_map(|file| std::fs::read(file.unwrap().path()).unwrap()).collect();
        [VALUE, &hex::encode(VALUE)]
            .map(|form| memchr::memmem::find(&bytes, form.as_bytes()).is_some())
    };
    let redactor = Redactor::new([("KEY", VALUE.as_bytes())]).unwrap();
    store.record_run(VALUE, &program(&[VALUE, VALUE]), &outcome, &redactor).unwrap();
    assert_eq!(is_on_disk(&store), [false; 2]);

    outcome.id = "control".into();
    store.record_run("s", &program(&[VALUE]), &outcome, &Redactor::default()).unwrap();
    assert_eq!(is_on_disk(&store), [true; 2]);
}

#[test]
fn output_of_any_bytes_comes_back_whole() {
    let scratch = Scratch::new();
    let mut store = scratch.open();
    let bytes: Vec<u8> = (0..20_000u32).map(|at| (at * 31 % 257) as u8).collect();
    let (payload, outcome) = (program(&["a", "", "b c"]), outcome(bytes.clone()));
    store.record_run("s", &payload, &outcome, &Redactor::default()).unwrap();
    let StoredContent::Run { payload: kept, stdout, .. } = store.show(&outcome.id).unwrap().content
    else {
        panic!("not a run")
    };
    assert_eq!((kept, stdout), (payload, bytes));
}

#[test]
fn a_store_that_is_kept_open_outlives_a_purge_of_the_project() {
    let scratch = Scratch::new();
    let mut kept =
        Store::open_lazily(&scratch.caller, &scratch.project, &Policy::default()).unwrap();
    note(&mut scratch.open(), "first");
    assert_eq!(hits(&mut kept, "first").len(), 1);

    scratch.open().purge(&Scope::Project).unwrap();
    note(&mut kept, "second");
    assert_eq!(scratch.open().stats().unwrap().contents.total.documents, 1);

    kept.purge(&Scope::Project).unwrap();
    assert!(!kept.folder.0.exists());
    note(&mut kept, "third");
    assert_eq!(hits(&mut scratch.open(), "third").len(), 1);
}

#[test]
fn retention_reaches_a_store_that_is_kept_open() {
    let scratch = Scratch::new();
    let mut store = scratch.open_with("retention = '14d'");
    note(&mut store, "aging");
    assert_eq!(hits(&mut store, "aging").len(), 1);
    store.database.db.execute("UPDATE entries SET created = created - 15 * 86400000", []).unwrap();
    assert!(hits(&mut store, "aging").is_empty());
}
