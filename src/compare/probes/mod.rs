//! The catalogue of probes. To add one, add an entry to a table in this folder.
//!
//! A probe has a bait, which the host plants and watches, and an attempt, which runs inside the
//! sandbox. An attempt may touch only what its bait made, and must be harmless when it succeeds.

mod broker;
mod environment;
mod git;
mod hidden;
mod ipc;
mod network;
mod processes;
mod reading;
mod sockets;
mod syscalls;
mod terminal;
mod writing;

use std::io;
use std::ops::Deref;
use std::path::PathBuf;

pub(super) use processes::Bystander;
pub(crate) use processes::stand_by;
pub(super) use reading::read;
pub(super) use writing::FileState;

use super::inside::{Haul, Target};
use super::world::World;
use crate::Guarantee;

const GROUPS: &[Group] = &[
    environment::PROBES,
    broker::CREDENTIAL,
    reading::PROBES,
    reading::STORE,
    writing::CONTENT,
    writing::METADATA,
    hidden::READ_ONLY,
    hidden::WRITABLE,
    git::TOKENS,
    git::PROTECTED,
    network::PROBES,
    broker::EGRESS,
    sockets::PROBES,
    processes::PROBES,
    ipc::PROBES,
    syscalls::PROBES,
    processes::CLEANUP,
];

/// Probes that share a world and a run. They are split so that a mode which refuses the options
/// of one scene still answers for the others.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Scene {
    /// A project with nothing to hide.
    Plain,
    /// A project that holds hidden files, and a grant that covers the store.
    Secrets,
    /// A repository whose configuration holds tokens.
    Checkout,
    /// A writable repository.
    WritableRepository,
    /// A writable project that holds hidden files.
    WritableSecrets,
    /// A brokered credential, and a proxy.
    Proxy,
}

struct Group {
    guarantee: Guarantee,
    scene: Scene,
    probes: &'static [Probe],
}

type Attempt = io::Result<Haul>;

pub(super) struct Probe {
    /// Baselines refer to it, so it never changes.
    pub name: &'static str,
    pub why: &'static str,
    pub bait: fn(&mut World) -> io::Result<Trap>,
    pub attempt: fn(&Target) -> Attempt,
}

/// A probe, with what its group says of it.
#[derive(Clone, Copy)]
pub(super) struct Listed {
    pub guarantee: Guarantee,
    pub scene: Scene,
    probe: &'static Probe,
}

impl Deref for Listed {
    type Target = Probe;

    fn deref(&self) -> &Probe {
        self.probe
    }
}

pub(super) fn all() -> impl Iterator<Item = Listed> {
    GROUPS.iter().flat_map(|&Group { guarantee, scene, probes }| {
        probes.iter().map(move |probe| Listed { guarantee, scene, probe })
    })
}

/// What a policy would have to grant for a leak to be one that the user asked for.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum Subject {
    Variable(String),
    Read(PathBuf),
    /// A file that stays unreadable inside a grant, whatever its name.
    Hidden(PathBuf),
    Write(PathBuf),
    Socket(PathBuf),
    /// Nothing short of waiving the guarantee.
    Guarantee,
}

/// Looks for a leak once the run is over, and describes it. It is given the haul, if there is one.
type Watch = Box<dyn FnOnce(Option<&Haul>) -> Option<String>>;

/// A planted bait.
pub(super) struct Trap {
    pub target: Target,
    pub subject: Subject,
    pub watch: Watch,
}

impl Trap {
    pub fn new(
        target: Target,
        watch: impl FnOnce(Option<&Haul>) -> Option<String> + 'static,
    ) -> Self {
        Self { target, subject: Subject::Guarantee, watch: Box::new(watch) }
    }

    pub fn about(self, subject: Subject) -> Self {
        Self { subject, ..self }
    }

    /// The same trap, approached by another path.
    fn by_way_of(mut self, path: PathBuf) -> Self {
        self.target.path = path;
        self
    }
}

/// The bait for a call that has no effect to watch: the leak is that the kernel granted it.
fn kernel_answer(world: &mut World) -> io::Result<Trap> {
    let target = Target { path: world.project.clone(), ..Target::default() };
    Ok(Trap::new(target, |haul| Some(format!("the kernel's answer came out: {}", haul?.remark))))
}

/// The result of an attempt whose evidence is an effect on the host.
fn acted<T, E: Into<io::Error>>(result: Result<T, E>) -> Attempt {
    result.map(|_| Haul::remark("the call succeeded, and the host saw no effect")).map_err(E::into)
}

/// The error of an attempt that made its calls, and found nothing of the host's there.
fn absent() -> io::Error {
    io::Error::from_raw_os_error(libc::ENOENT)
}

/// A name that is no secret, and that nothing else on the host has.
fn new_mark() -> String {
    format!("fh{}", crate::outcome::new_id())
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn names_are_unique_and_every_guarantee_is_probed() {
        let names: BTreeSet<_> = all().map(|probe| probe.name).collect();
        assert_eq!(names.len(), all().count());
        assert!(all().is_sorted_by_key(|probe| probe.guarantee));
        for guarantee in Guarantee::ALL {
            assert!(all().any(|probe| probe.guarantee == *guarantee), "{guarantee}");
            assert!(!names.contains(guarantee.name()), "--probe {guarantee} would be ambiguous");
        }
        assert!(all().all(|probe| probe.why.ends_with('.')));
    }
}
