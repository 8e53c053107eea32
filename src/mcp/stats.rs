//! The `stats` tool.

use std::fmt;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Map, Value};

use super::arguments::Nothing;
use super::call::{Call, Halt};
use super::report::{LISTED, Reply, fields};
use super::server::Server;
use super::session::Savings;
use crate::{Result, store, text};

#[derive(Serialize, JsonSchema)]
pub(super) struct Stats {
    /// This connection's `sessionId`
    session: String,
    #[serde(flatten)]
    savings: Savings,
    /// The handles of the background runs that are going on
    background: Vec<String>,
    /// What this project's store holds, as in `fumehood inventory --json`, or why that is unknown
    store: Map<String, Value>,
}

pub(super) async fn stats(call: &Call, _: Nothing) -> Result<Stats, Halt> {
    let stats = |server: &Server| {
        let store = match server.session.with_store(store::Store::stats) {
            Ok(mut inventory) => {
                let sessions = &mut inventory.contents.sessions;
                sessions.sort_by_key(|session| std::cmp::Reverse(session.tally.newest));
                sessions.truncate(LISTED);
                fields(inventory)?
            }
            Err(error) => Map::from_iter([("error".into(), error.with_help_line().into())]),
        };
        let (session, background) = (&server.session, server.handles.running());
        Ok(Stats { session: session.name.clone(), savings: session.savings(), background, store })
    };
    Ok(call.blocking(stats).await?)
}

impl Reply for Stats {}

impl fmt::Display for Stats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Savings { runs, output_bytes, returned_bytes } = self.savings;
        let (printed, returned) = (text::size(output_bytes), text::size(returned_bytes));
        writeln!(f, "session: {}", self.session)?;
        writeln!(f, "runs: {runs}, output: {printed}, returned: {returned}")?;
        self.background.iter().try_for_each(|handle| writeln!(f, "running: {handle}"))?;
        writeln!(f, "store: {}", Value::from(self.store.clone()))
    }
}
