//! `fumehood compare`, against the real kernel and real wrappers.
#![cfg(feature = "compare")]

#[path = "../common/mod.rs"]
mod common;

mod baseline;
mod formats;
mod hygiene;
mod layers;
mod matrix;
mod own_code;
mod policy;
mod runners;

use common::{Finish, Ran, World};
use serde_json::Value;

/// `fumehood compare OPTIONS MORE...`, with the options split at spaces.
fn compare(world: &World, options: &str, more: &[&str]) -> Ran {
    world.fumehood(["compare"]).args(options.split_whitespace()).args(more).ran()
}

/// The JSON of a comparison that passed.
struct Report(Value);

impl Report {
    #[track_caller]
    fn of(world: &World, options: &str, more: &[&str]) -> Self {
        Self::from(compare(world, &format!("--json {options}"), more))
    }

    #[track_caller]
    fn from(ran: Ran) -> Self {
        assert!(ran.code < 2, "{ran:#?}");
        let report = Self(ran.json());
        let rows = report.rows().iter();
        let unexpected: Vec<_> =
            rows.filter(|row| row.to_string().contains(r#""unexpected":true"#)).collect();
        assert!(ran.code == 0, "unexpected leaks: {unexpected:#?}");
        report
    }

    fn rows(&self) -> &[Value] {
        self.0["probes"].as_array().or(self.0["canaries"].as_array()).unwrap()
    }

    #[track_caller]
    fn cell(&self, row: &str, column: &str) -> &Value {
        &self.rows().iter().find(|it| it["name"] == row).expect(row)["details"][column]
    }

    #[track_caller]
    fn evidence(&self, row: &str, column: &str) -> &str {
        self.cell(row, column)["evidence"].as_str().unwrap()
    }

    /// The rows that have this verdict in a column.
    fn with(&self, column: &str, verdict: &str) -> Vec<&str> {
        let rows = self.rows().iter().filter(|row| row["results"][column] == verdict);
        rows.map(|row| row["name"].as_str().unwrap()).collect()
    }
}
