//! The official Python SDK drives every tool.

use std::path::Path;

use crate::common::{Finish, World, skip};

const PYTHON: &str = "/usr/local/lib/fumehood-tests/venv/bin/python";

fn drive(mode: &str) -> Option<String> {
    if !Path::new(PYTHON).exists() {
        skip("the MCP SDK is not installed; scripts/install-test-deps adds it");
        return None;
    }
    let world = World::new();
    let script = world.write(world.outside.join("sdk_client.py"), include_str!("sdk_client.py"));
    Some(world.command(PYTHON).arg(script).arg(&world.binary).arg(mode).ran().ok().to_owned())
}

#[test]
fn the_sdk_drives_every_tool_after_a_handshake() {
    drive("legacy").inspect(|said| assert_eq!(said, "drove 9 tools over 2025-11-25\n"));
}

#[test]
fn the_sdk_drives_every_tool_with_no_handshake() {
    drive("auto").inspect(|said| assert_eq!(said, "drove 9 tools over 2026-07-28\n"));
}
