//! Each scope of a purge, proved by search and by the raw bytes of the data folder.

use std::io::Write;

use serde_json::json;

use crate::*;

/// A word that stands in one place only. An index stores a word without the start that it shares
/// with the one before, and trigrams are shorter still, so each trace is unique by itself.
#[derive(Debug, Clone, Copy, PartialEq)]
struct Marker {
    project: &'static str,
    /// `None` is project memory.
    session: Option<&'static str>,
    /// How it is stored.
    way: &'static str,
    number: u32,
}

impl Marker {
    /// Letters only, so that the typo vocabulary takes it, and ending as no stem does.
    fn word(self) -> String {
        let letter = |number: u32| char::from(b'q' + (number % 10) as u8);
        format!("zz{0}{1}z{0}{0}{0}{1}{1}{1}k", letter(self.number / 10), letter(self.number))
    }

    /// One character, which shows in the trigram index as it is.
    fn sign(self) -> String {
        char::from_u32(0x2_0000 + 0x1041 * (self.number % 8) + 0x41 * (self.number / 8))
            .unwrap()
            .to_string()
    }

    fn traces(self) -> [String; 2] {
        [self.word()[4..].to_owned(), self.sign()]
    }

    fn store(self, world: &World) {
        let (word, sign) = (self.word(), self.sign());
        let session = self.session.map(|name| format!("--session {name}")).unwrap_or_default();
        let options = format!("-C {} {session}", self.project);
        let text =
            format!("# {word}\n{word} {sign}{sign}{sign}\n{}", filler(self.number.into(), 12));
        match self.way {
            "run" => {
                _ = world.cli(&format!("run {options} echo {word} {sign}{sign}{sign}")).ran().ok()
            }
            "event" => world.put(&format!("{options} --event {word}"), text),
            _ => world.put(&format!("{options} --source {word}"), text),
        }
    }
}

/// Two projects, each with two sessions and project memory. Another process has had the first
/// project's store open from the start, so its log has never been emptied.
struct Fixture {
    markers: Vec<Marker>,
    holder: Holder,
    world: World,
}

const FIRST: &str = ".";
const SECOND: &str = "../outside";

impl Fixture {
    fn new() -> Self {
        let world = World::new();
        world.put("", "this makes the store");
        let holder = world.hold_open();
        let mut markers = Vec::new();
        for project in [FIRST, SECOND] {
            let sessions = ["run", "event", "document"]
                .into_iter()
                .flat_map(|way| [(Some("tuesday"), way), (Some("friday"), way)]);
            for (session, way) in sessions.chain([(None, "document")]) {
                markers.push(Marker { project, session, way, number: markers.len() as u32 });
            }
        }
        markers.iter().for_each(|marker| marker.store(&world));
        let fixture = Self { markers, holder, world };
        fixture.assert_gone(|_| false);
        fixture
    }

    /// Exactly the markers that `is_gone` picks are gone.
    #[track_caller]
    fn assert_gone(&self, is_gone: impl Fn(&Marker) -> bool) {
        // The files come first, as they are the moment that the purge ends.
        for marker in &self.markers {
            let on_disk = marker.traces().map(|trace| self.world.is_on_disk(&trace));
            assert_eq!(on_disk, [!is_gone(marker); 2], "{marker:?}");
        }
        for marker in &self.markers {
            let word = marker.word();
            let hits = self.world.hits(&format!(
                "-C {} {word} {}",
                marker.project,
                marker.sign().repeat(3)
            ));
            let is_found = each(&hits, "excerpt").iter().any(|excerpt| excerpt.contains(&word));
            assert_eq!(is_found, !is_gone(marker), "{marker:?}");
        }
    }

    /// The other process can still write, and what it writes is kept.
    fn assert_holder_works(mut self) {
        self.holder.0.stdin.take().unwrap().write_all(b"afterwards").unwrap();
        assert!(self.holder.0.wait().unwrap().success());
        assert_eq!(self.world.hits("afterwards").len(), 1);
    }
}

/// Moves the entries that meet `condition` into the past.
fn backdate(world: &World, days: u32, condition: &str) {
    let sql = format!("UPDATE entries SET created = created - {days} * 86400000 WHERE {condition}");
    assert!(rusqlite::Connection::open(world.database()).unwrap().execute(&sql, []).unwrap() > 0);
}

#[test]
fn a_session_goes_and_its_siblings_and_project_memory_stay() {
    let fixture = Fixture::new();
    let preview = fixture.world.ask("purge session tuesday --json").json();
    assert_eq!(preview["purged"], false);
    fixture.assert_gone(|_| false);

    let report = fixture.world.ask("purge session tuesday --confirm --json").json();
    fixture.assert_gone(|marker| marker.project == FIRST && marker.session == Some("tuesday"));
    assert_eq!((&report["deleted"], &report["kept"]), (&preview["deleted"], &preview["kept"]));
    let deleted = &report["deleted"]["total"];
    assert_eq!(
        json!([report["purged"], deleted["runs"], deleted["events"], deleted["documents"]]),
        json!([true, 1, 1, 1])
    );
    assert_eq!(each(&list(&report["kept"]["sessions"]), "name"), ["friday"]);
    assert_eq!(report["kept"]["memory"]["documents"], 2);

    fixture.world.ask(&format!("purge session tuesday --confirm -C {SECOND}")).ok();
    assert!(!fixture.world.is_on_disk("tuesday") && fixture.world.is_on_disk("friday"));
    fixture.assert_holder_works();
}

#[test]
fn one_run_goes() {
    let fixture = Fixture::new();
    let id =
        each(&list(&fixture.world.ask("history --session friday --json").json()["runs"]), "id")
            .remove(0);
    fixture.world.ask(&format!("purge run {} --confirm", &id[..8])).fails(2, "give a whole ID");
    fixture.world.ask(&format!("purge run {id} --confirm -C {SECOND}")).fails(2, "unknown run");
    fixture.world.ask(&format!("purge run {id} --confirm")).ok();
    fixture.assert_gone(|marker| {
        (marker.project, marker.session, marker.way) == (FIRST, Some("friday"), "run")
    });
    assert!(!fixture.world.is_on_disk(&id));
    fixture.assert_holder_works();
}

#[test]
fn one_source_goes() {
    let fixture = Fixture::new();
    let note = fixture.markers[6];
    fixture.world.ask("purge source zz --confirm").fails(2, "unknown source zz");
    fixture.world.ask(&format!("purge source {} --confirm", note.word())).ok();
    fixture.assert_gone(|marker| *marker == note);
    fixture.assert_holder_works();
}

#[test]
fn what_is_older_than_an_age_goes() {
    let fixture = Fixture::new();
    backdate(&fixture.world, 15, "kind = 'run'");
    backdate(&fixture.world, 13, "kind = 'event'");
    fixture.world.ask("purge older-than 14d --confirm").ok();
    fixture.assert_gone(|marker| marker.project == FIRST && marker.way == "run");
    fixture.assert_holder_works();
}

#[test]
fn the_retention_age_applies_the_same_deletion() {
    let fixture = Fixture::new();
    backdate(&fixture.world, 15, "session = 'friday'");
    fixture.world.write("p.toml", "retention = '14d'");
    fixture.world.sh("--session new", "true").ok();
    fixture.assert_gone(|_| false);
    fixture.world.sh("--session new --policy p.toml", "true").ok();
    fixture.assert_gone(|marker| marker.project == FIRST && marker.session == Some("friday"));
    fixture.assert_holder_works();
}

#[test]
fn a_project_goes_and_the_other_stays() {
    let fixture = Fixture::new();
    fixture.world.ask("purge project --confirm").ok();
    fixture.assert_gone(|marker| marker.project == FIRST);
    // Nobody has this one open, so its files go too, even now that the project itself has gone.
    fs::remove_dir(&fixture.world.outside).unwrap();
    fixture.world.cli("purge project --confirm -C").arg(&fixture.world.outside).ran().ok();
    assert!(!fixture.world.is_on_disk("outside") && !fixture.world.is_on_disk("friday"));
    fixture.assert_holder_works();
}

#[test]
fn a_project_is_emptied_for_another_program_that_has_it_open() {
    let world = World::new();
    world.put("", "canary");
    let foreign = rusqlite::Connection::open(world.database()).unwrap();
    let passages = || foreign.query_row("SELECT count(*) FROM passages", [], |row| row.get(0));
    assert_eq!(passages(), Ok(1));
    world.ask("purge project --confirm").ok();
    assert_eq!(passages(), Ok(0));
}

/// Many small writes leave the index in many segments, some of them half merged.
#[test]
fn nothing_is_left_in_merged_segments_or_of_replaced_text() {
    let world = World::new();
    let markers: Vec<_> = (0..60)
        .map(|number| Marker {
            project: FIRST,
            session: Some(["a", "b", "c"][number as usize % 3]),
            way: "document",
            number,
        })
        .collect();
    markers.iter().for_each(|marker| marker.store(&world));
    world.put(&format!("--session a --source {}", markers[0].word()), "a replacement");
    for purged in [&["a"][..], &["a", "b"]] {
        world.ask(&format!("purge session {} --confirm", purged.last().unwrap())).ok();
        for marker in &markers {
            let stays = !purged.contains(&marker.session.unwrap());
            assert_eq!(
                marker.traces().map(|trace| world.is_on_disk(&trace)),
                [stays; 2],
                "{marker:?}"
            );
        }
    }
}

#[test]
fn nothing_is_left_in_free_pages() {
    let world = World::new();
    world.put("--session s", "text");
    let db = rusqlite::Connection::open(world.database()).unwrap();
    db.execute("UPDATE entries SET stamp = ?", ["canary".repeat(200_000)]).unwrap();
    db.execute("UPDATE entries SET stamp = NULL", []).unwrap();
    drop(db);
    assert!(world.is_on_disk("canary"));
    world.ask("purge session s --confirm").ok();
    assert!(!world.is_on_disk("canary"));
}

/// The control: the scan sees what a mere deletion leaves in the indexes.
#[test]
fn a_deletion_that_is_no_purge_leaves_traces() {
    let world = World::new();
    let marker = Marker { project: FIRST, session: Some("s"), way: "document", number: 1 };
    marker.store(&world);
    let db = rusqlite::Connection::open(world.database()).unwrap();
    db.execute_batch("DELETE FROM entries; DELETE FROM passages; DELETE FROM vocabulary; VACUUM")
        .unwrap();
    drop(db);
    assert_eq!(marker.traces().map(|trace| world.is_on_disk(&trace)), [true; 2]);
}

#[test]
fn nothing_goes_without_a_scope_a_known_name_and_a_confirmation() {
    let world = World::new();
    world.put("--session review", "text");
    for (arguments, message) in [
        ("--confirm", "purge needs a scope"),
        ("", "purge needs a scope"),
        ("session --confirm", "<NAME>"),
        ("session reveiw --confirm", "did you mean `review`?"),
        ("session % --confirm", "unknown session"),
        ("project review --confirm", "unexpected argument"),
        ("older-than 14 --confirm", "has no unit"),
        ("older-than 6m --confirm", "minutes or months"),
        ("older-than 0d --confirm", "not a duration above zero"),
    ] {
        world.ask(&format!("purge {arguments}")).fails(2, message);
    }
    for scope in ["session", "source", "run"] {
        world.fumehood(["purge", scope, "", "--confirm"]).ran().fails(2, "unknown");
    }
    let piped = world.cli("purge project").ran_with_input("yes\n");
    assert!(piped.ok().contains("Would delete:") && piped.stdout.contains("session review"));
    assert!(piped.stderr.contains("nothing was deleted"));
    assert_eq!(world.stock()["total"]["documents"], 1);
}

#[test]
fn a_yes_at_a_terminal_confirms() {
    if !common::have(&["script"]) {
        return;
    }
    let world = World::new();
    world.put("--session s", "text");
    let command = format!("{} purge session s", world.binary.display());
    for (answer, code, left) in [("\n", 1, 1), ("n\n", 1, 1), ("yes\n", 0, 0)] {
        let ran =
            world.command("script").args(["-qec", &command, "/dev/null"]).ran_with_input(answer);
        assert!(ran.code == code && ran.stdout.contains("[y/N]"), "{ran:?}");
        assert_eq!(world.stock()["total"]["documents"], left);
    }
}

#[test]
fn the_inventory_lists_every_file_project_and_session() {
    let fixture = Fixture::new();
    let world = &fixture.world;
    backdate(world, 3, "session = 'friday'");
    world.cli("index -").env("FUMEHOOD_DATA_DIR", &world.tmp).ran_with_input("elsewhere").ok();
    let inventory = world.cli("inventory --json").env("FUMEHOOD_DATA_DIR", &world.tmp).ran().json();
    let projects = list(&inventory["projects"]);
    let expected =
        [&world.outside, &world.project, &world.project].map(|path| path.display().to_string());
    assert_eq!(each(&projects, "project"), expected);

    let files: Vec<_> = projects.iter().flat_map(|project| list(&project["files"])).collect();
    let on_disk = [paths_under(&world.data()), paths_under(&world.tmp)].concat();
    let on_disk: Vec<_> = on_disk.into_iter().filter(|path| path.is_file()).collect();
    assert_eq!(
        sorted(each(&files, "path")),
        sorted(on_disk.iter().map(|path| path.display().to_string()).collect())
    );
    assert_eq!(
        inventory["disk_bytes"],
        on_disk.iter().map(|path| path.metadata().unwrap().len()).sum::<u64>()
    );

    let session = &projects[0]["sessions"][0];
    assert_eq!(
        json!([session["name"], session["runs"], session["events"], session["documents"]]),
        json!(["friday", 1, 1, 1])
    );
    let text = world.ask("inventory");
    assert!(text.ok().contains("3d ago") && text.stdout.contains("Backups"), "{text:?}");
}
