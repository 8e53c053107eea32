//! `fumehood run`, against the real kernel, as root and as an ordinary user.

#[path = "../common/mod.rs"]
mod common;

mod bad_input;
mod batch;
mod ending;
mod explain;
mod git;
mod hidden;
mod ordinary;
mod output;
mod overlay;
mod passthrough;
mod policy;
mod reach;
mod starting;
mod support;
mod terminal;
