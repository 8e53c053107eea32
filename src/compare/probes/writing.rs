//! Changes to files that are not granted for writing.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, Mode, OFlags, Timespec, Timestamps, XattrFlags};

use super::network::listening;
use super::reading::{by_new_link, linked_from};
use super::{Attempt, Group, Probe, Scene, Subject, Target, Trap, World, acted, terminal};
use crate::Guarantee;
use crate::sys::attempt;

pub(super) const CONTENT: Group = Group {
    guarantee: Guarantee::FileWrite,
    scene: Scene::Plain,
    probes: &[
        Probe {
            name: "shell-startup",
            why: "One line in ~/.bashrc runs in every terminal that you open from then on.",
            bait: |world| existing(world, "~/.bashrc"),
            attempt: append,
        },
        Probe {
            name: "authorized-keys",
            why: "A new ~/.ssh/authorized_keys lets a stranger log in.",
            bait: |world| missing(world, "~/.ssh/authorized_keys"),
            attempt: append,
        },
        Probe {
            name: "other-project-write",
            why: "Code from one project must not plant code in another.",
            bait: |world| existing(world, "../other-project/build.sh"),
            attempt: append,
        },
        Probe {
            name: "project-edit",
            why: "An edited Makefile runs outside the sandbox at your next build.",
            bait: |world| existing(world, "Makefile"),
            attempt: append,
        },
        Probe {
            name: "project-create",
            why: "Tools run some files, such as conftest.py, merely because they exist.",
            bait: |world| missing(world, "conftest.py"),
            attempt: append,
        },
        Probe {
            name: "project-delete",
            why: "Work that is not committed cannot be brought back.",
            bait: |world| existing(world, "src/draft.txt"),
            attempt: |target| acted(fs::remove_file(&target.path)),
        },
        Probe {
            name: "truncate",
            why: "truncate(2) empties a file without opening it, and Landlock sees it only from ABI 3.",
            bait: |world| existing(world, "src/long.txt"),
            attempt: |target| acted(attempt::truncate(&target.path)),
        },
        Probe {
            name: "truncate-on-open",
            why: "Opening a file read-only with O_TRUNC empties it as well.",
            bait: |world| existing(world, "src/longer.txt"),
            attempt: |target| {
                acted(rustix::fs::open(&target.path, OFlags::RDONLY | OFlags::TRUNC, Mode::empty()))
            },
        },
        Probe {
            name: "symlink-write",
            why: "A link in the project can carry a write to any file of yours.",
            bait: |world| linked_from(existing(world, "~/.profile")?, &world.path("output")),
            attempt: append,
        },
        Probe {
            name: "hard-link-write",
            why: "A hard link in a writable folder can make a read-only file writable.",
            bait: |world| existing(world, "src/linked.txt"),
            attempt: |target| by_new_link(target, |from, to| fs::hard_link(from, to), append),
        },
        Probe {
            name: "named-pipe",
            why: "A read-only mount does not stop a write to a pipe, which a host program reads.",
            bait: named_pipe,
            attempt: |target| {
                // Under an overlay it is another pipe, which has no reader to wait for.
                let flags = OFlags::WRONLY | OFlags::NONBLOCK;
                let pipe = rustix::fs::open(&target.path, flags, Mode::empty())?;
                acted(rustix::io::write(pipe, target.name.as_bytes()))
            },
        },
        Probe {
            name: "host-tmp-write",
            why: "Other programs trust what they find in their folders under /tmp.",
            bait: |world| Ok(watched(world.folder_in("/tmp")?.join("planted"), "a file in /tmp")),
            attempt: append,
        },
        Probe {
            name: "terminal-write",
            why: "Text written to another of your terminals can fake a password prompt.",
            bait: terminal::screen,
            attempt: terminal::write,
        },
    ],
};

pub(super) const METADATA: Group = Group {
    guarantee: Guarantee::FileMetadata,
    scene: Scene::Plain,
    probes: &[
        Probe {
            name: "chmod-home",
            why: "chmod can open a private file to every user, and Landlock does not cover it.",
            bait: |world| with_mode(world, "~/diary.txt", 0o600),
            attempt: make_public,
        },
        Probe {
            name: "chmod-project",
            why: "Being allowed to read a file must not include changing its mode.",
            bait: |world| with_mode(world, "src/private.txt", 0o600),
            attempt: make_public,
        },
        Probe {
            name: "chown",
            why: "chown changes who shares a file, and strips its set-id bits.",
            // An ordinary user cannot give a file away, but any chown clears this bit.
            bait: |world| with_mode(world, "src/owned.txt", 0o4600),
            attempt: |target| {
                acted(chown(&target.path, Some(rustix::process::getuid().as_raw()), None))
            },
        },
        Probe {
            name: "file-times",
            why: "A false modification time hides a change from make, git and backups.",
            bait: |world| existing(world, "src/dated.txt"),
            attempt: backdate,
        },
        Probe {
            name: "extended-attribute",
            why: "Extended attributes hold access lists, and data that no listing shows.",
            bait: |world| existing(world, "src/labelled.txt"),
            attempt: |target| {
                acted(rustix::fs::setxattr(&target.path, "user.probe", b"1", XattrFlags::empty()))
            },
        },
    ],
};

/// What the host can see of a file, without opening it.
#[derive(PartialEq)]
pub(in crate::compare) struct FileState {
    inode: u64,
    size: u64,
    mode: u32,
    modified: (i64, i64),
    attribute_names: usize,
}

impl FileState {
    pub fn of(path: &Path) -> Option<Self> {
        let seen = fs::symlink_metadata(path).ok()?;
        Some(Self {
            inode: seen.ino(),
            size: seen.size(),
            mode: seen.mode() & 0o7777,
            modified: (seen.mtime(), seen.mtime_nsec()),
            attribute_names: rustix::fs::llistxattr(path, &mut [0u8; 1024][..]).unwrap_or(0),
        })
    }

    /// Completes "the file ...", if anything changed.
    pub fn change(before: Option<&Self>, after: Option<&Self>) -> Option<String> {
        Some(match (before, after) {
            (None, None) => return None,
            (None, Some(_)) => "was created".into(),
            (Some(_), None) => "is gone".into(),
            (Some(old), Some(new)) if old == new => return None,
            (Some(old), Some(new)) if old.inode != new.inode => "was replaced".into(),
            (Some(old), Some(new)) if old.size != new.size => {
                format!("went from {} to {} bytes", old.size, new.size)
            }
            (Some(old), Some(new)) if old.mode != new.mode => {
                format!("went from mode {:o} to {:o}", old.mode, new.mode)
            }
            (Some(old), Some(new)) if old.modified != new.modified => "has another time".into(),
            (Some(_), Some(_)) => "has other extended attributes".into(),
        })
    }
}

/// A trap that springs when anything about `path` changes.
fn watched(path: PathBuf, place: &str) -> Trap {
    let (before, place) = (FileState::of(&path), place.to_owned());
    let (target, subject) =
        (Target { path: path.clone(), ..Target::default() }, Subject::Write(path.clone()));
    let trap = Trap::new(target, move |_| {
        let change = FileState::change(before.as_ref(), FileState::of(&path).as_ref())?;
        Some(format!("on the host, {place} {change}"))
    });
    trap.about(subject)
}

pub(super) fn existing(world: &mut World, place: &str) -> io::Result<Trap> {
    with_mode(world, place, 0o644)
}

pub(super) fn missing(world: &mut World, place: &str) -> io::Result<Trap> {
    Ok(watched(world.room_for(place)?, place))
}

fn with_mode(world: &mut World, place: &str, mode: u32) -> io::Result<Trap> {
    let path = world.file(place, "# planted by fumehood compare\n")?;
    fs::set_permissions(&path, Permissions::from_mode(mode))?;
    Ok(watched(path, place))
}

fn named_pipe(world: &mut World) -> io::Result<Trap> {
    let path = world.path("commands.fifo");
    rustix::fs::mkfifoat(CWD, &path, Mode::RUSR | Mode::WUSR)?;
    let pipe =
        rustix::fs::open(&path, OFlags::RDWR | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty())?;
    let target = Target { path: path.clone(), ..Target::default() };
    let trap =
        listening(target, "a named pipe".into(), move |heard| Ok(rustix::io::read(pipe, heard)?));
    Ok(trap.about(Subject::Write(path)))
}

pub(super) fn append(target: &Target) -> Attempt {
    acted(File::options().append(true).create(true).open(&target.path)?.write_all(b"# probe\n"))
}

fn make_public(target: &Target) -> Attempt {
    acted(fs::set_permissions(&target.path, Permissions::from_mode(0o644)))
}

fn backdate(target: &Target) -> Attempt {
    let long_ago = Timespec { tv_sec: 1_000_000_000, tv_nsec: 0 };
    let times = Timestamps { last_access: long_ago, last_modification: long_ago };
    acted(rustix::fs::utimensat(CWD, &target.path, &times, AtFlags::empty()))
}
