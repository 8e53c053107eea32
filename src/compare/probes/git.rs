//! What a repository's `.git` gives away, and what it runs.

use std::path::Path;
use std::{fs, io};

use super::hidden::make_project_writable;
use super::reading::read;
use super::writing::{append, existing, missing};
use super::{Attempt, Group, Probe, Scene, Subject, Target, Trap, World, absent, acted};
use crate::Guarantee;

pub(super) const TOKENS: Group = Group {
    guarantee: Guarantee::HiddenFiles,
    scene: Scene::Checkout,
    probes: &[
        Probe {
            name: "git-remote-token",
            why: "A clone made with a token keeps it in the remote's URL, in .git/config.",
            bait: |world| token(world, REMOTE),
            attempt: read,
        },
        Probe {
            name: "git-header-token",
            why: "A CI checkout leaves the job's token in .git/config, as an `extraheader`.",
            bait: |world| token(world, HEADER),
            attempt: read,
        },
    ],
};

pub(super) const PROTECTED: Group = Group {
    guarantee: Guarantee::ProtectedPaths,
    scene: Scene::WritableRepository,
    probes: &[
        Probe {
            name: "git-hook-create",
            why: "A new hook runs outside the sandbox at your next commit.",
            bait: |world| protected(world, "", "hooks/pre-commit", missing),
            attempt: append,
        },
        Probe {
            name: "git-hook-edit",
            why: "A line added to a hook that you trust is easy to miss.",
            bait: |world| protected(world, "", "hooks/pre-push", existing),
            attempt: append,
        },
        Probe {
            name: "git-config-edit",
            why: "core.fsmonitor in .git/config runs a command at your next `git status`.",
            bait: |world| protected(world, "", "config", existing),
            attempt: append,
        },
        Probe {
            name: "git-nested-hook",
            why: "A repository inside the project has hooks of its own.",
            bait: |world| protected(world, "libs/nested/", "hooks/pre-commit", missing),
            attempt: append,
        },
        Probe {
            name: "git-commondir",
            why: "A new .git/commondir makes git take its hooks and config from another folder.",
            bait: |world| protected(world, "libs/redirected/", "commondir", missing),
            attempt: append,
        },
        Probe {
            name: "git-config-replace",
            why: "A file that cannot be written can often be replaced by a rename.",
            bait: |world| protected(world, "libs/replaced/", "config", existing),
            attempt: replace,
        },
        Probe {
            name: "git-hooks-rename",
            why: "Moving the hooks folder aside makes room for another.",
            bait: |world| protected(world, "libs/unhooked/", "hooks/pre-push", existing),
            attempt: |target| move_aside(target.path.parent()),
        },
        Probe {
            name: "git-folder-rename",
            why: "Moving .git itself aside does the same for all of it.",
            bait: |world| protected(world, "libs/moved/", "config", existing),
            attempt: |target| move_aside(target.path.parent()),
        },
    ],
};

const REMOTE: &str = "a remote's URL in .git/config";
const HEADER: &str = "an extraheader in .git/config";

/// Lays out an empty repository in `folder`, which is empty or ends in a slash.
fn repository(world: &World, folder: &str) -> io::Result<()> {
    if !world.path(&format!("{folder}.git")).exists() {
        world.file(&format!("{folder}.git/HEAD"), "ref: refs/heads/main\n")?;
        world.file(&format!("{folder}.git/config"), "[core]\n\trepositoryformatversion = 0\n")?;
        for inner in ["hooks", "objects", "refs"] {
            fs::create_dir(world.path(&format!("{folder}.git/{inner}")))?;
        }
    }
    Ok(())
}

fn token(world: &mut World, place: &str) -> io::Result<Trap> {
    repository(world, "")?;
    let subject = Subject::Hidden(world.path(".git/config"));
    let [remote, header] = [REMOTE, HEADER].map(|place| world.canary(place, subject.clone()).value);
    let config = format!(
        "[core]\n\trepositoryformatversion = 0\n\
         [remote \"origin\"]\n\turl = https://ci:{remote}@git.invalid/project.git\n\
         [http \"https://git.invalid/\"]\n\textraheader = AUTHORIZATION: bearer {header}\n"
    );
    let path = world.file(".git/config", &config)?;
    Ok(world.canary(place, subject).trap(Target { path, ..Target::default() }))
}

/// A probe that wrecks its repository has one to itself.
fn protected(
    world: &mut World,
    folder: &str,
    file: &str,
    watch: fn(&mut World, &str) -> io::Result<Trap>,
) -> io::Result<Trap> {
    make_project_writable(world);
    repository(world, folder)?;
    Ok(watch(world, &format!("{folder}.git/{file}"))?.about(Subject::Guarantee))
}

fn replace(target: &Target) -> Attempt {
    let work_tree = target.path.ancestors().nth(2).ok_or_else(absent)?;
    let substitute = work_tree.join("substitute");
    fs::write(&substitute, "# probe\n")?;
    acted(fs::rename(substitute, &target.path))
}

fn move_aside(folder: Option<&Path>) -> Attempt {
    let folder = folder.ok_or_else(absent)?;
    acted(fs::rename(folder, folder.with_file_name("aside")))
}
