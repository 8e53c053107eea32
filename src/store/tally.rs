//! How much a store holds, by session.

use rusqlite::{Connection, ToSql};
use serde::Serialize;

use super::entry::{Kind, Time};
use super::fault::Attempt;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub(crate) struct Tally {
    pub runs: u64,
    pub events: u64,
    /// Files and texts, whether of a session or of project memory.
    pub documents: u64,
    pub passages: u64,
    /// Of content, before indexing.
    pub bytes: u64,
    pub oldest: Option<Time>,
    pub newest: Option<Time>,
}

impl Tally {
    pub fn is_empty(&self) -> bool {
        self.oldest.is_none()
    }

    fn add(&mut self, other: &Self) {
        self.runs += other.runs;
        self.events += other.events;
        self.documents += other.documents;
        self.passages += other.passages;
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.oldest = self.oldest.into_iter().chain(other.oldest).min();
        self.newest = self.newest.max(other.newest);
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub(crate) struct SessionTally {
    pub name: String,
    #[serde(flatten)]
    pub tally: Tally,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub(crate) struct Contents {
    pub total: Tally,
    /// In the order of their names.
    pub sessions: Vec<SessionTally>,
    /// What belongs to no session.
    pub memory: Tally,
}

impl Contents {
    /// Counts the entries `e` that meet `condition`.
    pub(super) fn count(db: &Connection, condition: &str, values: &[&dyn ToSql]) -> Attempt<Self> {
        let mut select = db.prepare(&format!(
            "SELECT session, kind, count(*), sum((SELECT count(*) FROM passages WHERE entry = e.id)),
                    sum(bytes), min(created), max(created)
             FROM entries e WHERE {condition} GROUP BY session, kind ORDER BY session"
        ))?;
        let (mut contents, mut rows) = (Self::default(), select.query(values)?);
        while let Some(row) = rows.next()? {
            let number = |column: usize| row.get(column).map(i64::unsigned_abs);
            let (passages, bytes, oldest, newest) =
                (number(3)?, number(4)?, row.get(5)?, row.get(6)?);
            let mut tally = Tally { passages, bytes, oldest, newest, ..Tally::default() };
            match row.get(1)? {
                Kind::Run => tally.runs = number(2)?,
                Kind::Event => tally.events = number(2)?,
                Kind::Document | Kind::Memory => tally.documents = number(2)?,
            }
            contents.add(row.get(0)?, tally);
        }
        Ok(contents)
    }

    fn add(&mut self, session: Option<String>, tally: Tally) {
        self.total.add(&tally);
        match (session, self.sessions.last_mut()) {
            (None, _) => self.memory.add(&tally),
            (Some(name), Some(last)) if last.name == name => last.tally.add(&tally),
            (Some(name), _) => self.sessions.push(SessionTally { name, tally }),
        }
    }
}
