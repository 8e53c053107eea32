//! The `doctor` tool.

use std::fmt;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Map, Value};

use super::arguments::Nothing;
use super::call::{Call, Halt};
use super::report::{Reply, fields};
use super::server::Server;
use crate::Result;

#[derive(Serialize, JsonSchema)]
pub(super) struct Diagnosis {
    /// What this server lets a run do
    server: String,
    /// The credentials that a call may name
    credentials: Vec<String>,
    /// The fields of `fumehood doctor --json`
    host: Map<String, Value>,
    #[serde(skip)]
    text: String,
}

pub(super) async fn doctor(call: &Call, _: Nothing) -> Result<Diagnosis, Halt> {
    let examine = |server: &Server| {
        let report = crate::doctor::examine();
        let (text, credentials) = (report.to_string(), server.ceiling.offered());
        Ok(Diagnosis {
            server: super::tools::terms(&server.ceiling),
            credentials,
            host: fields(report)?,
            text,
        })
    };
    Ok(call.blocking(examine).await?)
}

impl Reply for Diagnosis {}

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}\n\n{}", self.server, self.text)
    }
}
