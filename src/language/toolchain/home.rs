//! Furnishes the private HOME with the user's packages and caches, and none of their logins.

use std::path::Path;

use toml::{Table, Value};

use super::files::read_text;
use super::grants::{Grants, Scan};
use super::places::section;
use crate::language::Surroundings;

pub fn furnish(grants: &mut Grants, at: &Surroundings) {
    for entry in section("packages") {
        link(grants, at, entry, false);
    }
    for entry in section("caches") {
        link(grants, at, entry, at.online);
    }
    cargo_config(grants, at);
}

fn link(grants: &mut Grants, at: &Surroundings, entry: &str, only_if_writable: bool) -> Option<()> {
    let path = grants.places.locate(entry).filter(|path| path.exists())?;
    let folder = grants.resolver.resolve(&path).filter(|folder| !folder.steered)?;
    if only_if_writable && !at.writable.iter().any(|writable| folder.real.starts_with(writable)) {
        return None;
    }
    grants.grant(&folder.real, Scan::No);
    let link = at.layout.home.join(entry.strip_prefix("~/")?);
    grants.keep_links(&folder).then(|| grants.supplies.links.push((link, folder.real)))
}

/// Cargo needs its settings to find what it cached from a mirror, but they may hold tokens.
fn cargo_config(grants: &mut Grants, at: &Surroundings) -> Option<()> {
    let path = grants.places.locate("~/.cargo/config.toml")?;
    let text = read_text(&path)?;
    let file = grants.resolver.resolve(&path).filter(|file| !file.steered)?;
    let settings: Table = text.parse().ok()?;
    let mut public = settings.clone();
    public.retain(|name, _| section("cargo-tables").any(|table| table == name));
    drop_secrets(&mut public);
    // Cargo also reads the original when the project lies below it, and stops if it cannot.
    let is_below =
        file.real.parent().and_then(Path::parent).is_some_and(|home| at.workdir.starts_with(home));
    if is_below
        && public == settings
        && !text
            .lines()
            .filter_map(|line| line.split_once('#'))
            .any(|(_, comment)| comment.contains(['=', '@']))
    {
        grants.grant(&file.real, Scan::No);
    } else {
        grants
            .supplies
            .files
            .push((at.layout.home.join(".cargo/config.toml"), public.to_string().into()));
    }
    Some(())
}

fn drop_secrets(table: &mut Table) {
    table.retain(|key, value| {
        if let Value::Table(inner) = value {
            drop_secrets(inner);
            return true;
        }
        let text = value.to_string();
        let has_login = text.contains("://") && text.contains(['@', '?']);
        !has_login && !["token", "secret", "credential"].iter().any(|word| key.contains(word))
    });
}
