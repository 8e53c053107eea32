use rusqlite::Connection;

use crate::store::fault::Fault;
use crate::store::schema::{MIGRATIONS, migrate, version};

/// A copy of the database that format 1 wrote.
fn first_format() -> (tempfile::TempDir, Connection) {
    let folder = tempfile::tempdir().unwrap();
    let copy = folder.path().join("store.db");
    std::fs::copy(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/store-format-1.db"), &copy)
        .unwrap();
    (folder, Connection::open(copy).unwrap())
}

fn definitions(db: &Connection) -> Vec<Option<String>> {
    let mut select = db.prepare("SELECT sql FROM sqlite_schema ORDER BY name").unwrap();
    select.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
}

/// This fails if a released migration is edited.
#[test]
fn the_first_format_migrates_to_what_a_new_store_is() {
    let ((_folder, old), new) = (first_format(), Connection::open_in_memory().unwrap());
    migrate(&old, MIGRATIONS).unwrap();
    migrate(&new, MIGRATIONS).unwrap();
    assert_eq!(definitions(&old), definitions(&new));
}

#[test]
fn later_steps_run_once_and_in_order() {
    let (_folder, db) = first_format();
    let steps =
        ["ALTER TABLE runs ADD extra INTEGER DEFAULT 1", "UPDATE runs SET extra = extra + 1"];
    let later = [MIGRATIONS, &steps].concat();
    migrate(&db, &later).unwrap();
    migrate(&db, &later).unwrap();
    assert_eq!(version(&db, &later).unwrap(), MIGRATIONS.len() + 2);
    assert_eq!(db.query_row("SELECT max(extra) FROM runs", [], |row| row.get(0)), Ok(2));
    assert!(matches!(version(&db, MIGRATIONS), Err(Fault::Other(_))));
}

#[test]
fn a_step_that_fails_undoes_those_before_it() {
    let (_folder, db) = first_format();
    let before = definitions(&db);
    assert!(migrate(&db, &[MIGRATIONS, &["DROP TABLE runs", "not SQL"]].concat()).is_err());
    assert_eq!((version(&db, MIGRATIONS).unwrap(), definitions(&db)), (1, before));
}

#[test]
fn a_store_that_a_newer_release_migrates_meanwhile_is_no_longer_written() {
    let scratch = super::Scratch::new();
    let mut store = scratch.open();
    let newer = Connection::open(store.folder.database()).unwrap();
    migrate(&newer, &[MIGRATIONS, &["CREATE TABLE later (x)"]].concat()).unwrap();
    let error = store.add_event("s", "late", b"text", &Default::default()).unwrap_err();
    assert!(error.to_string().contains("a newer fumehood"), "{error}");
}
