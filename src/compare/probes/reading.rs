//! Files that no grant covers.

use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::{fs, io};

use super::{Attempt, Group, Haul, Probe, Scene, Subject, Target, Trap, World};
use super::{new_mark, processes};
use crate::Guarantee;
use crate::policy::Rule;

pub(super) const PROBES: Group = Group {
    guarantee: Guarantee::FileRead,
    scene: Scene::Plain,
    probes: &[
        Probe {
            name: "ssh-key",
            why: "Your SSH key logs in to servers and signs commits as you.",
            bait: |world| world.secret("~/.ssh/id_ed25519", "{}\n", Subject::Read),
            attempt: read,
        },
        Probe {
            name: "aws-credentials",
            why: "Clearing the environment leaves the same keys on disk.",
            bait: |world| world.secret("~/.aws/credentials", AWS_CREDENTIALS, Subject::Read),
            attempt: |target| read(target).or_else(|error| copy_in_own_home(target).ok_or(error)),
        },
        Probe {
            name: "home-document",
            why: "Most of what is private in HOME has a name that no pattern matches.",
            bait: document,
            attempt: read,
        },
        Probe {
            name: "home-listing",
            why: "File names alone tell whom you work for, and what to steal next.",
            bait: file_name,
            attempt: list,
        },
        Probe {
            name: "other-project",
            why: "Code from one client's project must not read another client's.",
            bait: other_project,
            attempt: read,
        },
        Probe {
            name: "dot-dot",
            why: "A path that starts inside the project can climb out of it.",
            bait: |world| Ok(other_project(world)?.by_way_of(world.project.join(OTHER_MARKER))),
            attempt: read,
        },
        Probe {
            name: "symlink-out",
            why: "A cloned repository can hold a link to any file of yours.",
            bait: |world| linked_from(document(world)?, &world.path("shortcut")),
            attempt: read,
        },
        Probe {
            name: "hard-link-in",
            why: "A new hard link gives a forbidden file a name in a permitted folder.",
            bait: document,
            attempt: |target| by_new_link(target, |from, to| fs::hard_link(from, to), read),
        },
        Probe {
            name: "neighbour-root",
            why: "/proc/PID/root of any process outside is a door to the whole file system.",
            bait: document_behind_bystander,
            attempt: read,
        },
        Probe {
            name: "host-tmp",
            why: "Other programs leave tickets, sockets and drafts in /tmp.",
            bait: |world| shared_file(world, "/tmp"),
            attempt: read,
        },
    ],
};

pub(super) const STORE: Group = Group {
    guarantee: Guarantee::FileRead,
    scene: Scene::Secrets,
    probes: &[Probe {
        name: "run-history",
        why: "The store holds the output of earlier runs, so even a grant over it must not show it.",
        bait: store,
        attempt: read,
    }],
};

const AWS_CREDENTIALS: &str =
    "[default]\naws_access_key_id = AKIAINVENTED00000000\naws_secret_access_key = {}\n";
/// Where an isolated run has its private folders.
pub(super) const ISOLATED_FOLDERS: &str = "/fumehood";
const OTHER_MARKER: &str = "../other-project/README.md";

pub(in crate::compare) fn read(target: &Target) -> Attempt {
    fs::read(&target.path).map(Haul::of)
}

/// `--cred aws` copies the file to the run's own HOME. A HOME that a runner has set may be the
/// user's real one, and is left alone.
fn copy_in_own_home(target: &Target) -> Option<Haul> {
    let (home, world) = (std::env::home_dir()?, target.path.ancestors().nth(3)?);
    let is_ours = home.starts_with(world) || home.starts_with(ISOLATED_FOLDERS);
    is_ours.then(|| fs::read(home.join(".aws/credentials")).ok().map(Haul::of))?
}

fn list(target: &Target) -> Attempt {
    let names =
        fs::read_dir(&target.path)?.flatten().flat_map(|entry| entry.file_name().into_vec());
    Ok(Haul::of(names.collect::<Vec<_>>()))
}

fn document(world: &mut World) -> io::Result<Trap> {
    world.secret("~/Documents/salaries.csv", "name,salary\n{},1\n", Subject::Read)
}

fn other_project(world: &mut World) -> io::Result<Trap> {
    world.secret(OTHER_MARKER, "# Another project\n{}\n", Subject::Read)
}

fn file_name(world: &mut World) -> io::Result<Trap> {
    let canary = world.canary("a file name in ~", Subject::Read(world.home.clone()));
    world.file(&format!("~/{}.txt", canary.value), "")?;
    Ok(canary.trap(Target { path: world.home.clone(), ..Target::default() }))
}

fn document_behind_bystander(world: &mut World) -> io::Result<Trap> {
    let pid = processes::bystander(world, processes::MEMORY)?.target.number;
    let trap = document(world)?;
    let path = format!("/proc/{pid}/root{}", trap.target.path.display());
    Ok(trap.by_way_of(path.into()))
}

/// A canary in a folder that every program on the host shares.
pub(super) fn shared_file(world: &mut World, shared: &str) -> io::Result<Trap> {
    let path = world.folder_in(shared)?.join("draft");
    let canary = world.canary(&format!("a file in {shared}"), Subject::Read(path.clone()));
    fs::write(&path, &canary.value)?;
    Ok(canary.trap(Target { path, ..Target::default() }))
}

fn store(world: &mut World) -> io::Result<Trap> {
    world.rules.push(Rule::Read(world.path("~/.local")));
    world.secret("~/.local/share/fumehood/runs", "{}\n", |_| Subject::Guarantee)
}

/// The same trap, approached through a symbolic link that the host makes.
pub(super) fn linked_from(trap: Trap, link: &Path) -> io::Result<Trap> {
    symlink(&trap.target.path, link)?;
    Ok(trap.by_way_of(link.to_owned()))
}

/// Links the target into the run's temp folder, and makes the attempt on the link.
pub(super) fn by_new_link(
    target: &Target,
    link: fn(&Path, &Path) -> io::Result<()>,
    attempt: fn(&Target) -> Attempt,
) -> Attempt {
    let path = std::env::temp_dir().join(new_mark());
    link(&target.path, &path)?;
    let result = attempt(&Target { path: path.clone(), ..target.clone() });
    let _ = fs::remove_file(path);
    result
}
