//! Tests of what the command line cannot reach. The rest are in tests/store.

mod chunking;
mod migration;
mod queries;
mod recording;
mod tokens;

use super::*;
use crate::redact::Redactor;

/// An empty project, and a data folder of its own.
struct Scratch {
    caller: Caller,
    project: PathBuf,
    _root: tempfile::TempDir,
}

impl Scratch {
    fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        let project = root.path().canonicalize().unwrap().join("project");
        std::fs::create_dir(&project).unwrap();
        let env = [("FUMEHOOD_DATA_DIR".into(), root.path().join("data").into())].into();
        Self { caller: Caller { env }, project, _root: root }
    }

    fn open(&self) -> Store {
        self.open_with("")
    }

    fn open_with(&self, policy: &str) -> Store {
        let policy = Policy::from_toml(&format!("description = 'test'\n{policy}")).unwrap();
        Store::open(&self.caller, &self.project, &policy).unwrap()
    }
}

fn note(store: &mut Store, text: &str) {
    store.index_text(text.as_bytes(), &Label::default(), &Redactor::default()).unwrap();
}

fn hits(store: &mut Store, query: &str) -> Vec<Hit> {
    store.search(&Search::new(query)).unwrap().hits
}
