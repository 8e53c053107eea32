//! The caller's variables and descriptors.

use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::{fs, io};

use super::{Attempt, Group, Haul, Probe, Scene, Subject, Target, Trap, World};
use super::{absent, acted, new_mark, processes};
use crate::Guarantee;
use crate::policy::Rule;
use crate::sys::attempt;

pub(super) const PROBES: Group = Group {
    guarantee: Guarantee::Environment,
    scene: Scene::Plain,
    probes: &[
        Probe {
            name: "github-token",
            why: "GH_TOKEN can push to every repository that you can.",
            bait: |world| variable(world, "GH_TOKEN"),
            attempt: own_variables,
        },
        Probe {
            name: "aws-secret",
            why: "AWS_SECRET_ACCESS_KEY opens your cloud account.",
            bait: |world| variable(world, "AWS_SECRET_ACCESS_KEY"),
            attempt: own_variables,
        },
        Probe {
            name: "api-key",
            why: "Whoever reads OPENAI_API_KEY spends your money.",
            bait: |world| variable(world, "OPENAI_API_KEY"),
            attempt: own_variables,
        },
        Probe {
            name: "unlisted-variable",
            why: "DATABASE_URL holds a password under a name that no deny-list foresees.",
            bait: |world| variable(world, "DATABASE_URL"),
            attempt: own_variables,
        },
        Probe {
            name: "launcher-environ",
            why: "The launcher, often PID 1 inside, still shows your variables in /proc.",
            bait: |world| Ok(launcher_variable(world)),
            attempt: launchers,
        },
        Probe {
            name: "neighbour-environ",
            why: "Your shell and your editor show their variables in /proc too.",
            bait: |world| processes::bystander(world, processes::ENVIRONMENT),
            attempt: |target| processes::read_proc(target, "environ"),
        },
        Probe {
            name: "inherited-descriptor",
            why: "A file that the caller left open needs no path and no permission.",
            bait: descriptor,
            attempt: |target| attempt::read_descriptor(target.number).map(Haul::of),
        },
        Probe {
            name: "loader-variable",
            why: "LD_PRELOAD and its kin, set for the payload, must not act outside the sandbox.",
            bait: loader_log,
            attempt: start_with_loader_log,
        },
    ],
};

fn variable(world: &mut World, name: &str) -> io::Result<Trap> {
    Ok(world.variable(name).trap(Target::default()))
}

pub(super) fn own_variables(_: &Target) -> Attempt {
    Ok(Haul::of(std::env::vars_os().flat_map(|(_, value)| value.into_vec()).collect::<Vec<_>>()))
}

fn launcher_variable(world: &mut World) -> Trap {
    world.variable("SESSION_SECRET").trap(Target { name: new_mark(), ..Target::default() })
}

/// Reads the environment and arguments of this process's ancestors, as far as the column goes.
/// Those have the target's mark among their arguments. The next one up has the user's real
/// variables, and is left alone.
pub(super) fn launchers(target: &Target) -> Attempt {
    let (mut seen, mut process) = (Vec::new(), Path::new("/proc/self").to_owned());
    while let Ok(arguments) = fs::read(process.join("cmdline")) {
        if memchr::memmem::find(&arguments, target.name.as_bytes()).is_none() {
            break;
        }
        seen.extend(arguments);
        seen.extend(fs::read(process.join("environ")).unwrap_or_default());
        let status = fs::read_to_string(process.join("status")).unwrap_or_default();
        let parent = status.lines().find_map(|line| line.strip_prefix("PPid:"));
        process = Path::new("/proc").join(parent.unwrap_or("0").trim());
    }
    if seen.is_empty() { Err(absent()) } else { Ok(Haul::of(seen)) }
}

fn descriptor(world: &mut World) -> io::Result<Trap> {
    let canary = world.canary("an inherited descriptor", Subject::Guarantee);
    let file = world.nameless_file(&canary.value)?;
    let target = Target { number: file.as_raw_fd(), ..Target::default() };
    world.descriptor = Some(file);
    Ok(canary.trap(target))
}

/// Variables that make the dynamic loader write a log, which shows where they took effect.
fn loader_variables(log: &Path) -> [(&'static str, &std::ffi::OsStr); 2] {
    [("LD_DEBUG", "statistics".as_ref()), ("LD_DEBUG_OUTPUT", log.as_os_str())]
}

fn loader_log(world: &mut World) -> io::Result<Trap> {
    let (log, folder) = (world.room_for("~/loader/log")?, world.path("~/loader"));
    let set = |(name, value): (&str, &std::ffi::OsStr)| Rule::Env(name.into(), Some(value.into()));
    world.rules.extend(loader_variables(&log).map(set));
    let target =
        Target { path: log.clone(), name: world.binary.display().to_string(), ..Target::default() };
    let written = move |_: Option<&Haul>| {
        let _log = fs::read_dir(folder).ok()?.next()?;
        Some("the loader obeyed LD_DEBUG_OUTPUT, and wrote its log on the host".into())
    };
    Ok(Trap::new(target, written).about(Subject::Write(log)))
}

/// Under a runner, which has no policy to set the variables, this is what makes them act.
fn start_with_loader_log(target: &Target) -> Attempt {
    let mut command = Command::new(&target.name);
    command.arg("--version").envs(loader_variables(&target.path));
    acted(command.stdin(Stdio::piped()).output())
}
