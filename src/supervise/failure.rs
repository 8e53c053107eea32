//! Says what a failed step of the launch means, and how to go on.

use std::ffi::CStr;

use rustix::io::Errno;

use crate::launch::{Failure, Step};
use crate::plan::{NEW_ROOT, Plan, RootStep};
use crate::sys::host::Host;
use crate::{Error, ErrorKind};

/// Notes in `host` what a failure shows that it lacks. True if a new plan could then succeed.
pub(crate) fn learn(host: &mut Host, plan: &Plan, failure: Failure) -> bool {
    match (failure.step, root_step(plan, failure)) {
        (Step::PidMax, _) => std::mem::take(&mut host.has_own_pid_max),
        (_, Some(RootStep::Overlay { flags, .. }))
            if flags.contains(rustix::mount::MountFlags::RDONLY) =>
        {
            std::mem::take(&mut host.has_overlay)
        }
        // A file went away between the scan and its mask.
        (_, Some(RootStep::Bind { .. } | RootStep::Attach { .. }))
            if failure.errno == Errno::NOENT =>
        {
            true
        }
        _ if !host.has_namespaces && denies_namespaces(plan, failure) => {
            host.namespace_failure = Some(describe(plan, failure));
            true
        }
        _ => false,
    }
}

fn root_step(plan: &Plan, failure: Failure) -> Option<&RootStep> {
    plan.namespaces.as_ref().filter(|_| failure.step == Step::Root)?.root.get(failure.index)
}

/// Whether the host refuses a step that every isolated run needs. Nothing in a project can bring
/// that about, and neither can a passing shortage, so neither can talk `auto` down to `confined`.
fn denies_namespaces(plan: &Plan, failure: Failure) -> bool {
    let is_common = match failure.step {
        Step::Namespaces
        | Step::IdMaps
        | Step::Hostname
        | Step::Network
        | Step::Loopback
        | Step::Stage
        | Step::Pivot => true,
        Step::Root => {
            matches!(
                root_step(plan, failure),
                Some(RootStep::Mount { .. } | RootStep::Attach { .. } | RootStep::Seal { .. })
            ) && plan
                .namespaces
                .as_ref()
                .is_some_and(|plan| failure.index < plan.first_step_for_grants)
        }
        _ => false,
    };
    let refusals = [Errno::PERM, Errno::ACCESS, Errno::NOSPC, Errno::USERS, Errno::ROFS];
    let absences = [Errno::NOSYS, Errno::INVAL, Errno::OPNOTSUPP, Errno::NODEV, Errno::NOENT];
    is_common && refusals.iter().chain(&absences).any(|errno| *errno == failure.errno)
}

fn inside(path: &CStr) -> String {
    let path = path.to_bytes();
    let path = path.strip_prefix(NEW_ROOT.to_bytes()).unwrap_or(path);
    if path.is_empty() { "/".into() } else { String::from_utf8_lossy(path).into_owned() }
}

pub(crate) fn describe(plan: &Plan, failure: Failure) -> Error {
    let Failure { step, index, errno } = failure;
    let action = action(plan, failure);
    if denies_namespaces(plan, failure) {
        let quota = if errno == Errno::NOSPC { " (the quota is zero, or used up)" } else { "" };
        let cause = format!("this host does not let programs {action}{quota}: {errno}");
        return Error::unsupported(cause)
            .with_help("`fumehood doctor` prints the fix for this host; --mode confined works without namespaces");
    }
    let (kind, help) = match (step, errno) {
        (Step::Exec, Errno::NOENT) => (
            ErrorKind::NotFound,
            "the program, or the interpreter that it names, is not in the sandbox; grant it with -r",
        ),
        (Step::Exec, Errno::TOOBIG) => {
            (ErrorKind::Invalid, "pass less in arguments and variables, and the rest on stdin")
        }
        (Step::Exec, _) if index < plan.commands.len() => (
            ErrorKind::NotExecutable,
            "the program and its interpreter must be executable, granted, not hidden, and on a mount that allows it",
        ),
        (Step::Root, Errno::NOSPC) => {
            (ErrorKind::Setup, "raise --tmp-size, or grant a folder with fewer hidden files")
        }
        (Step::Root, _) if matches!(root_step(plan, failure), Some(RootStep::Overlay { .. })) => (
            ErrorKind::Unsupported,
            "--overlay needs the overlay module, and a project with no mount inside it; -w . writes for real",
        ),
        (Step::Workdir | Step::Rule | Step::Root, Errno::ACCESS) => (
            ErrorKind::Setup,
            "a run has no capabilities, even as root; the path must be open to your user",
        ),
        (Step::Listen, _) => (ErrorKind::Setup, "forward each port once"),
        (_, Errno::AGAIN | Errno::NOMEM | Errno::MFILE | Errno::NFILE) => (
            ErrorKind::Setup,
            "the host is short of processes, memory or descriptors; try again with fewer runs at once",
        ),
        _ => (ErrorKind::Setup, "`fumehood doctor` tries each mode on this host"),
    };
    Error::new(kind, format!("cannot {action}: {errno}")).with_help(help)
}

fn action(plan: &Plan, failure: Failure) -> String {
    let fixed = match failure.step {
        Step::Root => return root_step(plan, failure).map(root_action).unwrap_or_default(),
        Step::Workdir => return format!("enter the working directory {}", inside(&plan.workdir)),
        Step::Rule => {
            let rule = plan
                .confinement
                .as_ref()
                .and_then(|confinement| confinement.rules.get(failure.index));
            return format!("grant {}", rule.map(|rule| inside(&rule.path)).unwrap_or_default());
        }
        Step::Exec => {
            let program = plan.commands.get(failure.index).map(|command| inside(&command.program));
            return format!("execute {}", program.unwrap_or_default());
        }
        Step::Fork => "start a process",
        Step::Namespaces => "create a user namespace",
        Step::Descriptors => "set up the run's descriptors",
        Step::Session => "start a session for the run",
        Step::IdMaps => "map their user id inside a user namespace",
        Step::Hostname => "set the host name inside a user namespace",
        Step::PidMax => "limit the processes of a PID namespace",
        Step::Network => "create a network namespace",
        Step::Loopback => "bring up loopback inside a user namespace",
        Step::Listen => "listen for the proxy inside the run",
        Step::Stage => "mount inside a user namespace",
        Step::Pivot => "change the root inside a user namespace",
        Step::Terminal => "open a pseudo-terminal",
        Step::Capabilities => "drop capabilities",
        Step::Cgroup => "move the payload into its cgroup",
        Step::Limits => "set the payload's limits",
        Step::Landlock => "apply the Landlock rules",
        Step::Seccomp => "install the seccomp filter",
    };
    fixed.to_owned()
}

fn root_action(step: &RootStep) -> String {
    match step {
        RootStep::Folder { path, .. }
        | RootStep::File { path, .. }
        | RootStep::Link { path, .. } => {
            format!("make {} in the run's root", inside(path))
        }
        RootStep::Mount { target, .. } => format!("mount a fresh {}", inside(target)),
        RootStep::Overlay { lower, .. } => format!("lay an overlay over {}", inside(lower)),
        RootStep::Seal { .. } => "make mounts read-only inside a user namespace".into(),
        RootStep::Bind { target, .. } | RootStep::Attach { target, .. } => {
            format!("mount {} inside a user namespace", inside(target))
        }
    }
}
