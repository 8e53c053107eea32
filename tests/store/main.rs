//! The store, through the commands that users type.
#![cfg(feature = "store")]

#[path = "../common/mod.rs"]
mod common;

mod failures;
mod fixture;
mod indexing;
mod purging;
mod runs;
mod searching;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use common::{Finish, Ran, World};
use serde_json::Value;

/// Shorthands for the store of a world's project. Arguments are split at spaces.
trait Stored {
    fn cli(&self, arguments: &str) -> Command;
    fn data(&self) -> PathBuf;

    fn ask(&self, arguments: &str) -> Ran {
        self.cli(arguments).ran()
    }

    /// Indexes `text` from stdin.
    #[track_caller]
    fn put(&self, options: &str, text: impl Into<Vec<u8>>) {
        self.cli(&format!("index - {options}")).ran_with_input(text).ok();
    }

    #[track_caller]
    fn hits(&self, arguments: &str) -> Vec<Value> {
        list(&self.ask(&format!("search --json {arguments}")).json()["hits"])
    }

    /// The source of each hit, the best first.
    #[track_caller]
    fn sources(&self, arguments: &str) -> Vec<String> {
        each(&self.hits(arguments), "source")
    }

    /// The inventory of this project.
    #[track_caller]
    fn stock(&self) -> Value {
        self.ask("inventory -C . --json").json()["projects"][0].clone()
    }

    fn database(&self) -> PathBuf {
        Path::new(self.stock()["folder"].as_str().unwrap()).join("store.db")
    }

    /// Whether any file of the data folder has these bytes, in its name or its content.
    fn is_on_disk(&self, needle: &str) -> bool {
        paths_under(&self.data()).iter().any(|path| {
            let bytes = if path.is_file() { fs::read(path).unwrap() } else { Vec::new() };
            path.to_string_lossy().contains(needle)
                || memchr::memmem::find(&bytes, needle.as_bytes()).is_some()
        })
    }

    /// Starts another process that has the store open, and waits for text to index.
    fn hold_open(&self) -> Holder {
        let log = self.database().with_extension("db-wal");
        let mut command = self.cli("index - --session holder");
        let holder = Holder(command.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap());
        common::eventually("the holder opens the store", || log.exists());
        holder
    }
}

impl Stored for World {
    fn cli(&self, arguments: &str) -> Command {
        self.fumehood(arguments.split_whitespace())
    }

    fn data(&self) -> PathBuf {
        self.home.join(".local/share/fumehood")
    }
}

struct Holder(Child);

impl Drop for Holder {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[track_caller]
fn list(value: &Value) -> Vec<Value> {
    value.as_array().unwrap().clone()
}

/// One string field of each item.
fn each(items: &[Value], field: &str) -> Vec<String> {
    items.iter().map(|item| item[field].as_str().unwrap_or("null").to_owned()).collect()
}

fn sorted(mut names: Vec<String>) -> Vec<String> {
    names.sort();
    names
}

fn paths_under(folder: &Path) -> Vec<PathBuf> {
    let children = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    children.flat_map(|child| [paths_under(&child), vec![child]].concat()).collect()
}

/// Seeded Markdown of made-up words, about 300 bytes to a section.
fn filler(seed: u64, sections: usize) -> String {
    let mut state = seed;
    let mut word = || {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (0..7).map(|at| (b'a' + (state >> (20 + 5 * at) & 15) as u8) as char).collect::<String>()
    };
    let mut section = || format!("# {}\n{}\n", word(), [(); 36].map(|()| word()).join(" "));
    (0..sections).map(|_| section()).collect()
}
