//! The MCP server, driven over its real stdin and stdout.
#![cfg(feature = "mcp")]

#[path = "../common/mod.rs"]
mod common;

mod approval;
mod ceiling;
mod client;
mod lifecycle;
mod output;
mod protocol;
mod sdk;
mod soak;
