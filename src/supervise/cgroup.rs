//! A run's cgroups, made beneath the caller's own.

use std::collections::BTreeMap;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use rustix::fs::{AtFlags, CWD, Mode, OFlags};
use rustix::io::{Errno, Result};
use rustix::process::{Pid, Signal};

use super::tree;
use crate::outcome::new_id;
use crate::plan::AskedLimits;
use crate::{Limit, Mechanism};

const MOUNT: &str = "/sys/fs/cgroup";
const PREFIX: &str = "fumehood-";
const CONTROLLERS: [(Limit, &str); 3] =
    [(Limit::Processes, "pids"), (Limit::Memory, "memory"), (Limit::CpuTime, "cpuacct")];

fn read(folder: impl AsFd, file: &str) -> Result<String> {
    let file = rustix::fs::openat(folder, file, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())?;
    let mut buffer = [0; 4096];
    let length = rustix::io::read(file, &mut buffer)?;
    Ok(String::from_utf8_lossy(&buffer[..length]).into_owned())
}

fn open_to_write(folder: impl AsFd, file: &str) -> Result<OwnedFd> {
    rustix::fs::openat(folder, file, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())
}

fn write(folder: impl AsFd, file: &str, value: impl ToString) -> Result<()> {
    rustix::io::write(open_to_write(folder, file)?, value.to_string().as_bytes()).map(drop)
}

/// One cgroup of ours. Dropping it removes it.
struct Group {
    parent: OwnedFd,
    name: String,
    folder: OwnedFd,
}

impl Group {
    fn create(parent: &Path) -> Result<Self> {
        let parent = tree::open_folder(CWD, parent.join("."))?;
        loop {
            let name = format!("{PREFIX}{}", new_id());
            rustix::fs::mkdirat(&parent, &name, Mode::from_raw_mode(0o755))?;
            // Until it is claimed, another start may take it for a leftover.
            match tree::open_folder(&parent, &name) {
                Ok(folder)
                    if tree::claim(&folder)
                        && rustix::fs::statat(&parent, &name, AtFlags::empty()).is_ok() =>
                {
                    return Ok(Self { parent, name, folder });
                }
                Ok(_) | Err(Errno::NOENT | Errno::NODEV) => {}
                Err(errno) => return Err(errno),
            }
        }
    }

    /// Removes the groups beside this one whose supervisor was killed.
    fn reclaim_siblings(&self) {
        // A folder has a link from each folder in it, and two more.
        if rustix::fs::fstat(&self.parent).is_ok_and(|stat| stat.st_nlink <= 3) {
            return;
        }
        let names = tree::names(&self.parent).into_iter().flatten();
        for name in names.filter(|name| name.to_bytes().starts_with(PREFIX.as_bytes())) {
            let folder = tree::open_folder(&self.parent, &name);
            if folder.as_ref().is_ok_and(tree::claim) {
                let _ = rustix::fs::unlinkat(&self.parent, &name, AtFlags::REMOVEDIR);
            }
        }
    }

    /// The number after `key` in one of the group's files; with no key, its first line.
    fn counter(&self, file: &str, key: &str) -> Option<u64> {
        let text = read(&self.folder, file).ok()?;
        text.lines().find_map(|line| line.strip_prefix(key)?.trim().parse().ok())
    }

    fn kill_members(&self) {
        if write(&self.folder, "cgroup.kill", 1).is_err() {
            let members = read(&self.folder, "cgroup.procs").unwrap_or_default();
            let whole_lines =
                members.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n'));
            for pid in whole_lines.filter_map(|line| Pid::from_raw(line.parse().ok()?)) {
                let _ = rustix::process::kill_process(pid, Signal::KILL);
            }
        }
    }
}

impl Drop for Group {
    /// It is still in use only if the keeper was killed before it could end the run.
    fn drop(&mut self) {
        for _ in 0..400 {
            if rustix::fs::unlinkat(&self.parent, &self.name, AtFlags::REMOVEDIR)
                != Err(Errno::BUSY)
            {
                return;
            }
            self.kill_members();
            std::thread::sleep(Duration::from_millis(5));
        }
    }
}

/// A cgroup v2 passes controllers down only while it holds no process. Where this process is alone
/// in its cgroup, as under `systemd-run --scope -p Delegate=yes`, it moves into a leaf while it has
/// runs, and back afterwards.
struct Vacated {
    own: PathBuf,
    leaf: Group,
}

static VACATED: Mutex<Weak<Vacated>> = Mutex::new(Weak::new());

impl Vacated {
    fn new(own: &Path) -> Result<Self> {
        let folder = tree::open_folder(CWD, own.join("."))?;
        let is_alone = read(&folder, "cgroup.procs")?.trim() == std::process::id().to_string();
        if !is_alone || !read(&folder, "cgroup.subtree_control")?.trim().is_empty() {
            return Err(Errno::BUSY);
        }
        let vacated = Self { own: own.to_owned(), leaf: Group::create(own)? };
        write(&vacated.leaf.folder, "cgroup.procs", 0)?;
        for controller in ["+pids", "+memory"] {
            // One that was not delegated leaves its limit to a fallback.
            let _ = write(&folder, "cgroup.subtree_control", controller);
        }
        Ok(vacated)
    }
}

impl Drop for Vacated {
    fn drop(&mut self) {
        let _ = write(&self.leaf.parent, "cgroup.subtree_control", "-pids -memory");
        if write(&self.leaf.parent, "cgroup.procs", 0).is_err() {
            // We are still in the leaf, and removing it would kill us.
            self.leaf.name.clear();
        }
    }
}

/// The cgroups of one run. There may be none.
#[derive(Default)]
pub(crate) struct Cgroups {
    pub enforced: BTreeMap<Limit, Mechanism>,
    unified: Option<Group>,
    legacy: BTreeMap<Limit, Group>,
    vacated: Option<Arc<Vacated>>,
}

impl Cgroups {
    /// Sets each limit that a cgroup can enforce here. The planner finds a fallback for the rest.
    pub fn create(asked: &AskedLimits) -> Self {
        let mut cgroups = Self::default();
        let wanted = CONTROLLERS
            .iter()
            .filter_map(|&(limit, name)| Some((limit, name, *asked.get(&limit)?)));
        let mut wanted: Vec<_> = wanted.collect();
        if wanted.is_empty() {
            return cgroups;
        }
        let mut vacated = VACATED.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        let memberships = read(CWD, "/proc/self/cgroup").unwrap_or_default();
        let own = |controller: &str| {
            let mut lines =
                memberships.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
            let (_, path) =
                lines.find(|(names, _)| names.split(',').any(|name| name == controller))?;
            (!path.contains("/.."))
                .then(|| Path::new(MOUNT).join(controller).join(path.trim_start_matches('/')))
        };
        wanted.retain(|&(limit, controller, value)| {
            own(controller).inspect(|own| _ = cgroups.add_legacy(own, limit, value)).is_none()
        });
        if let Some(own) = own("").filter(|_| !wanted.is_empty()) {
            cgroups.vacated = vacated.upgrade();
            let _ = cgroups.add_unified(&own, &wanted);
            *vacated = cgroups.vacated.as_ref().map(Arc::downgrade).unwrap_or_default();
        }
        drop(vacated);
        cgroups.unified.iter().chain(cgroups.legacy.values()).for_each(Group::reclaim_siblings);
        cgroups
    }

    fn add_legacy(&mut self, own: &Path, limit: Limit, value: u64) -> Result<()> {
        let group = Group::create(own)?;
        match limit {
            Limit::Processes => write(&group.folder, "pids.max", value)?,
            Limit::Memory => {
                write(&group.folder, "memory.limit_in_bytes", value)?;
                bound_swap(&group, "memory.memsw.limit_in_bytes", value)?;
            }
            _ => _ = read(&group.folder, "cpuacct.usage")?,
        }
        self.legacy.insert(limit, group);
        self.enforced.insert(limit, Mechanism::CgroupV1);
        Ok(())
    }

    fn add_unified(&mut self, own: &Path, wanted: &[(Limit, &str, u64)]) -> Result<()> {
        let passes_down = read(tree::open_folder(CWD, own.join("."))?, "cgroup.subtree_control")?;
        let lacks = |&(limit, name, _): &(Limit, &str, u64)| {
            limit != Limit::CpuTime && !passes_down.contains(name)
        };
        if self.vacated.is_none() && wanted.iter().any(lacks) {
            self.vacated = Vacated::new(own).ok().map(Arc::new);
        }
        if self.vacated.is_none() && wanted.iter().all(lacks) {
            return Ok(());
        }
        let own = self.vacated.as_ref().map_or(own, |vacated| &vacated.own);
        let group = Group::create(own)?;
        // Moving a process takes the right to write this file of the common parent.
        open_to_write(&group.parent, "cgroup.procs")?;
        for &(limit, _, value) in wanted {
            let set = match limit {
                Limit::Processes => write(&group.folder, "pids.max", value),
                Limit::Memory => bound_swap(&group, "memory.swap.max", 0)
                    .and_then(|()| write(&group.folder, "memory.oom.group", 1))
                    .and_then(|()| write(&group.folder, "memory.max", value)),
                _ => read(&group.folder, "cpu.stat").map(drop),
            };
            self.enforced.extend(set.ok().map(|()| (limit, Mechanism::CgroupV2)));
        }
        self.unified = Some(group);
        Ok(())
    }

    /// The cgroup v2 to start the payload in, and the `tasks` files for it to join.
    pub fn entrances(&self) -> Result<(Option<OwnedFd>, Vec<OwnedFd>)> {
        let unified = self
            .unified
            .as_ref()
            .map(|group| tree::open_folder(&group.folder, c"."))
            .transpose()?;
        let tasks = self.legacy.values().map(|group| open_to_write(&group.folder, "tasks"));
        Ok((unified, tasks.collect::<Result<_>>()?))
    }

    /// Whether the run has hit a limit that a cgroup enforces.
    pub fn reached(&self, limit: Limit, value: u64) -> bool {
        let is_legacy = self.legacy.contains_key(&limit);
        let (file, key, threshold) = match limit {
            Limit::Processes => ("pids.events", "max ", 1),
            Limit::Memory if is_legacy => ("memory.oom_control", "oom_kill ", 1),
            Limit::Memory => ("memory.events", "oom_kill ", 1),
            _ if is_legacy => ("cpuacct.usage", "", value.saturating_mul(1_000_000)),
            _ => ("cpu.stat", "usage_usec ", value.saturating_mul(1_000)),
        };
        let group = self.legacy.get(&limit).or(self.unified.as_ref());
        group.and_then(|group| group.counter(file, key)).is_some_and(|count| count >= threshold)
    }
}

impl Drop for Cgroups {
    /// Moving back must not overlap with another run's start.
    fn drop(&mut self) {
        self.unified = None;
        if self.vacated.is_some() {
            let _exclusive = VACATED.lock();
            self.vacated = None;
        }
    }
}

/// A cgroup that cannot count swap will do only on a host that has none.
fn bound_swap(group: &Group, file: &str, value: u64) -> Result<()> {
    match write(&group.folder, file, value) {
        Err(Errno::NOENT) if rustix::system::sysinfo().totalswap == 0 => Ok(()),
        other => other,
    }
}
