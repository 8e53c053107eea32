//! Tries each mode on this host, and says how to mend what fails.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::time::Duration;

use serde::Serialize;

use crate::language::{Runtime, runtimes};
use crate::plan::isolated_layout;
use crate::sys::host::{Host, kernel_release};
use crate::{
    Error, ErrorKind, Guarantee, Guarantees, Language, Limit, Mechanism, Mode, Outcome, Payload,
    Policy, Result, Sandbox,
};

const APPARMOR_PROFILE: &str = include_str!("../packaging/apparmor-profile");

#[derive(Serialize)]
pub(crate) struct Report {
    schema: u32,
    kernel: String,
    landlock_abi: Option<u32>,
    /// What `--mode auto` becomes.
    pub auto: Option<Mode>,
    modes: Vec<Trial>,
    overlay: Trial,
    languages: Vec<Runtime>,
}

/// One real run.
#[derive(Serialize)]
struct Trial {
    mode: Mode,
    works: bool,
    guarantees: Option<Guarantees>,
    limits: BTreeMap<Limit, Mechanism>,
    error: Option<String>,
    fix: Option<String>,
}

pub(crate) fn examine() -> Report {
    let limited = Policy::default()
        .no_project()
        .timeout(Duration::from_secs(30))
        .cpu_time(Duration::from_secs(30))
        .memory(1 << 30);
    let modes: Vec<_> = [Mode::Isolated, Mode::Confined, Mode::Passthrough]
        .map(|mode| Trial::new(mode, attempt(limited.clone().mode(mode), "exit 0")))
        .into();
    Report {
        schema: 1,
        kernel: kernel_release(),
        landlock_abi: Host::probe().landlock.ok(),
        auto: modes
            .iter()
            .find(|trial| trial.works && trial.mode != Mode::Passthrough)
            .map(|trial| trial.mode),
        modes,
        overlay: Trial::new(Mode::Isolated, attempt_overlay()),
        languages: languages().unwrap_or_default(),
    }
}

fn attempt(policy: Policy, script: &str) -> Result<Outcome> {
    let outcome = Sandbox::new(policy)?.run(&Payload::snippet(Language::Shell, script))?;
    if !outcome.success() {
        let why = format!(
            "a trivial script ended as {}: {}",
            outcome.status,
            outcome.stderr.text().trim()
        );
        return Err(Error::new(ErrorKind::Setup, why)
            .with_help("run it with --explain to see what it lacks"));
    }
    Ok(outcome)
}

fn attempt_overlay() -> Result<Outcome> {
    let project =
        tempfile::tempdir().map_err(|cause| Error::io("make a temporary folder", cause))?;
    attempt(
        Policy::default().mode(Mode::Isolated).project(project.path()).overlay(true),
        "echo >file",
    )
}

fn languages() -> Result<Vec<Runtime>> {
    // Nothing is launched, so the mode has only to be one that every host has.
    let sandbox = Sandbox::new(Policy::default())
        .or_else(|_| Sandbox::new(Policy::default().mode(Mode::Passthrough)))?;
    let layout = isolated_layout(|_| false);
    Ok(sandbox.surroundings(
        Mode::Isolated,
        &layout,
        sandbox.project().unwrap_or(&layout.home),
        runtimes,
    ))
}

impl Trial {
    fn new(mode: Mode, result: Result<Outcome>) -> Self {
        let (outcome, error) = (result.as_ref().ok(), result.as_ref().err());
        let limits = outcome.iter().flat_map(|outcome| &outcome.limits);
        Self {
            mode,
            works: error.is_none(),
            guarantees: outcome.map(|outcome| outcome.guarantees.clone()),
            limits: limits.map(|(limit, applied)| (*limit, applied.mechanism)).collect(),
            error: error.map(Error::to_string),
            fix: error.and_then(fix),
        }
    }
}

fn fix(error: &Error) -> Option<String> {
    match error.help() {
        Some(help) if error.kind() == ErrorKind::Unsupported && help.contains("doctor") => {
            let program = std::env::current_exe().unwrap_or_else(|_| "/usr/bin/fumehood".into());
            Some(namespace_fix(|file| std::fs::read_to_string(file).ok(), &program))
        }
        help => help.map(str::to_owned),
    }
}

/// Finds out from the host's settings why it refuses namespaces.
fn namespace_fix(read: impl Fn(&str) -> Option<String>, program: &Path) -> String {
    let is = |setting: &str, value| {
        read(&format!("/proc/sys/{setting}")).is_some_and(|text| text.trim() == value)
    };
    let sysctl = |setting| {
        format!(
            "as root, run this, and add the setting to /etc/sysctl.d to keep it:\nsysctl -w {setting}"
        )
    };
    let is_filtered =
        read("/proc/self/status").is_some_and(|status| status.contains("Seccomp:\t2"));
    if read("/proc/self/uid_map").is_none() {
        "use a kernel built with CONFIG_USER_NS=y".into()
    } else if is("user/max_user_namespaces", "0") {
        sysctl("user.max_user_namespaces=15000")
    } else if is("kernel/unprivileged_userns_clone", "0") {
        sysctl("kernel.unprivileged_userns_clone=1")
    } else if is_filtered || read("/.dockerenv").is_some() || read("/run/.containerenv").is_some() {
        "a container or a seccomp filter around fumehood refuses it. Use --mode confined, or start the container with:\n\
         --security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined"
            .into()
    } else if is("kernel/apparmor_restrict_unprivileged_userns", "1") {
        let profile = APPARMOR_PROFILE.replace("/usr/bin/fumehood", &format!("{program:?}"));
        format!(
            "AppArmor restricts user namespaces. As root, run:\ncat > /etc/apparmor.d/fumehood <<'EOF'\n{profile}EOF\napparmor_parser -r /etc/apparmor.d/fumehood"
        )
    } else {
        "no known setting explains it; look for a chroot, mounts over parts of /proc, or a denial in the kernel's audit log".into()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let landlock =
            self.landlock_abi.map_or("no Landlock".into(), |abi| format!("Landlock ABI {abi}"));
        writeln!(f, "Linux {}, {landlock}", self.kernel)?;
        match self.auto {
            Some(mode) => writeln!(f, "With no flags, a run is {mode}.\n")?,
            None => writeln!(f, "No sandbox works here, so runs with no flags are refused.\n")?,
        }
        self.modes.iter().try_for_each(|trial| trial.describe(trial.mode.name(), f))?;
        match self.modes.first().is_some_and(|isolated| isolated.works) {
            true if self.overlay.works => writeln!(f, "{:13}works", "--overlay")?,
            true => self.overlay.describe("--overlay", f)?,
            false => writeln!(f, "{:13}needs isolated", "--overlay")?,
        }
        self.languages.iter().try_for_each(|Runtime { language, program, install }| match program {
            Some(program) => write!(f, "\n{:13}{}", language.name(), program.display()),
            None => write!(f, "\n{:13}not found; install {install}", language.name()),
        })
    }
}

impl Trial {
    fn describe(&self, name: &str, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(guarantees) = &self.guarantees else {
            writeln!(f, "{name:13}fails: {}", self.error.as_deref().unwrap_or_default())?;
            // Its later lines are commands, which must paste as they are.
            return self.fix.iter().try_for_each(|fix| writeln!(f, "{:13}fix: {fix}", ""));
        };
        write!(
            f,
            "{name:13}works, and enforces {} of {} guarantees",
            guarantees.enforced.len(),
            Guarantee::ALL.len()
        )?;
        if !guarantees.enforced.is_empty() && !guarantees.missing.is_empty() {
            let missing: Vec<_> =
                guarantees.missing.iter().map(|guarantee| guarantee.name()).collect();
            write!(f, "; missing: {}", missing.join(", "))?;
        }
        let limits =
            self.limits.iter().filter(|(_, mechanism)| **mechanism != Mechanism::Supervisor);
        let limits: Vec<_> =
            limits.map(|(limit, mechanism)| format!("{limit} by {mechanism}")).collect();
        writeln!(f, "\n{:13}limits: {}", "", limits.join(", "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_cause_has_its_own_fix() {
        for (file, content, expected) in [
            ("/proc/sys/user/max_user_namespaces", "0\n", "sysctl -w user.max_user_namespaces="),
            (
                "/proc/sys/kernel/unprivileged_userns_clone",
                "0\n",
                "sysctl -w kernel.unprivileged_userns_clone=1",
            ),
            (
                "/proc/sys/kernel/apparmor_restrict_unprivileged_userns",
                "1\n",
                "profile fumehood \"/opt/my tools/fumehood\" flags",
            ),
            ("/.dockerenv", "", "--security-opt seccomp=unconfined"),
        ] {
            let read = |path: &str| {
                (path == file || path == "/proc/self/uid_map").then(|| content.to_owned())
            };
            let fix = namespace_fix(read, "/opt/my tools/fumehood".as_ref());
            assert!(fix.contains(expected), "{fix}");
        }
    }
}
