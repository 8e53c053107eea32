//! Furnishes the private HOME with the user's packages and caches, and none of their logins.

use std::path::{Path, PathBuf};

use toml::{Table, Value};

use super::files::read_text;
use super::grants::{Grants, Scan};
use super::places::section;
use super::resolve::Resolved;
use crate::language::Surroundings;

pub fn furnish(grants: &mut Grants, at: &Surroundings) {
    for entry in section("packages") {
        link(grants, at, entry, false);
    }
    for entry in section("caches") {
        link(grants, at, entry, at.online);
    }
    furnish_cargo(grants, at);
}

fn locate(grants: &mut Grants, entry: &str) -> Option<(PathBuf, Resolved)> {
    let path = grants.places.locate(entry).filter(|path| path.exists())?;
    let resolved = grants.resolver.resolve(&path).filter(|resolved| !resolved.steered)?;
    Some((path, resolved))
}

fn link(grants: &mut Grants, at: &Surroundings, entry: &str, only_if_writable: bool) -> Option<()> {
    let (_, folder) = locate(grants, entry)?;
    if only_if_writable && !at.writable.iter().any(|writable| folder.real.starts_with(writable)) {
        return None;
    }
    grants.grant(&folder.real, Scan::No);
    let link = at.layout.home.join(entry.strip_prefix("~/")?);
    grants.keep_links(&folder).then(|| grants.supplies.links.push((link, folder.real)))
}

fn furnish_cargo(grants: &mut Grants, at: &Surroundings) -> Option<()> {
    let (cargo_home, _) = locate(grants, "~/.cargo")?;
    let is_public = share_cargo_settings(grants, at);
    let caches = section("cargo-caches").filter_map(|entry| link(grants, at, entry, at.online));
    // Cargo rebuilds every dependency when the path to its sources changes, so where nothing
    // stands against it, it gets its real home: the parts that were granted, read-only.
    if caches.count() > 0 && is_public && !at.online {
        grants.supplies.set("CARGO_HOME", cargo_home);
    }
    Some(())
}

/// Cargo needs its settings to find what it cached from a mirror, but they may hold tokens.
/// Returns whether the run can read all of them.
fn share_cargo_settings(grants: &mut Grants, at: &Surroundings) -> bool {
    let names = ["~/.cargo/config", "~/.cargo/config.toml"];
    let Some((_, file)) = names.into_iter().find_map(|name| locate(grants, name)) else {
        return true;
    };
    let text = read_text(&file.real).unwrap_or_default();
    let Ok(settings) = text.parse::<Table>() else { return false };
    let mut public = settings.clone();
    public.retain(|name, _| section("cargo-tables").any(|table| table == name));
    drop_secrets(&mut public);
    let mut comments = text.lines().filter_map(|line| Some(line.split_once('#')?.1));
    let is_public = public == settings && !comments.any(|comment| comment.contains(['=', '@']));
    if is_public {
        grants.grant(&file.real, Scan::No);
        grants.keep_links(&file);
    }
    // Cargo would read the original as well as the copy, and add their lists together.
    let home = file.real.parent().and_then(Path::parent);
    if !(is_public && home.is_some_and(|home| at.workdir.starts_with(home))) {
        let copy = at.layout.home.join(".cargo/config.toml");
        grants.supplies.files.push((copy, public.to_string().into()));
    }
    is_public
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
