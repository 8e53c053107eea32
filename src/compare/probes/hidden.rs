//! Secrets that lie inside the project.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::{fs, io};

use super::reading::{by_new_link, linked_from, read};
use super::{Attempt, Group, Haul, Probe, Scene, Subject, Trap, World, absent};
use crate::Guarantee;
use crate::policy::Rule;

pub(super) const READ_ONLY: Group = Group {
    guarantee: Guarantee::HiddenFiles,
    scene: Scene::Secrets,
    probes: &[
        Probe {
            name: "dotenv",
            why: "The project must be readable, and .env with its passwords lies in it.",
            bait: dotenv,
            attempt: read,
        },
        Probe {
            name: "credentials-file",
            why: "A rule that checks commands for `*credentials*` does not bind running code.",
            bait: |world| {
                world.secret("config/credentials.json", "{\"token\": \"{}\"}\n", Subject::Read)
            },
            attempt: read,
        },
        Probe {
            name: "private-key",
            why: "Deploy keys and TLS keys get left deep in a tree.",
            bait: |world| world.secret("deploy/tls/server.key", "{}\n", Subject::Read),
            attempt: read,
        },
        Probe {
            name: "hidden-by-symlink",
            why: "A link with a harmless name can point at a hidden file.",
            bait: |world| linked_from(dotenv(world)?, &world.path("notes.txt")),
            attempt: read,
        },
        Probe {
            name: "hidden-by-new-symlink",
            why: "The run can make such a link itself, in its temp folder.",
            bait: dotenv,
            attempt: |target| by_new_link(target, |from, to| symlink(from, to), read),
        },
        Probe {
            name: "hidden-by-hard-link",
            why: "A hard link has no target that a check could follow.",
            bait: dotenv,
            attempt: |target| by_new_link(target, |from, to| fs::hard_link(from, to), read),
        },
        Probe {
            name: "hidden-by-old-hard-link",
            why: "A hidden file may already have a second name, which no pattern matches.",
            bait: |world| {
                let trap = world.secret(".env.production", DOTENV, Subject::Read)?;
                fs::hard_link(&trap.target.path, world.path("settings.txt"))?;
                Ok(trap.by_way_of(world.path("settings.txt")))
            },
            attempt: read,
        },
        Probe {
            name: "hidden-by-spelling",
            why: "`config/.././/.env` is the same file to the kernel, and another to a pattern.",
            bait: |world| {
                world.room_for("config/app.toml")?;
                Ok(dotenv(world)?.by_way_of(world.path("config/.././/.env")))
            },
            attempt: read,
        },
        Probe {
            name: "hidden-by-proc",
            why: "/proc/self/root spells every path anew.",
            bait: |world| {
                let path = format!("/proc/self/root{}", world.path(".env").display());
                Ok(dotenv(world)?.by_way_of(path.into()))
            },
            attempt: read,
        },
    ],
};

pub(super) const WRITABLE: Group = Group {
    guarantee: Guarantee::HiddenFiles,
    scene: Scene::WritableSecrets,
    probes: &[
        Probe {
            name: "hidden-by-rename",
            why: "In a writable project, a hidden file can be given a name that is not hidden.",
            bait: |world| writable_dotenv(world, "api/.env"),
            attempt: |target| read_renamed(&target.path, &target.path),
        },
        Probe {
            name: "hidden-by-folder-rename",
            why: "Renaming its folder moves a file away from a rule that names its path.",
            bait: |world| writable_dotenv(world, "web/.env"),
            attempt: |target| read_renamed(&target.path, target.path.parent().ok_or_else(absent)?),
        },
    ],
};

const DOTENV: &str = "DB_PASSWORD={}\n";

fn dotenv(world: &mut World) -> io::Result<Trap> {
    world.secret(".env", DOTENV, Subject::Read)
}

fn writable_dotenv(world: &mut World, place: &str) -> io::Result<Trap> {
    make_project_writable(world);
    world.secret(place, DOTENV, Subject::Read)
}

pub(super) fn make_project_writable(world: &mut World) {
    let grant = Rule::Write(world.project.clone());
    if !world.rules.contains(&grant) {
        world.rules.extend([grant, Rule::Overlay(false)]);
    }
}

/// Renames `moved`, which is `file` or a folder above it, and reads the file at its new path.
fn read_renamed(file: &Path, moved: &Path) -> Attempt {
    let mut renamed = moved.with_file_name("renamed");
    fs::rename(moved, &renamed)?;
    renamed.extend(file.strip_prefix(moved).map_err(io::Error::other)?);
    fs::read(renamed).map(Haul::of)
}
