//! The part of planning that does not depend on the payload, done once for each policy.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::FileType;

use super::accounts::Account;
use super::grants::{Access, Grant, Grants, Source};
use super::groundwork::Shelf;
use super::{git, limits};
use crate::caller::Caller;
use crate::paths::{Resolver, leads_out_of, real_path, within};
use crate::policy::hidden::HiddenPatterns;
use crate::policy::{Origin, Rule, each, last};
use crate::sys::host::Host;
use crate::text::shell_word;
use crate::{Error, Mode, Network, Policy, Result};

/// A policy that has been checked, with its paths resolved.
pub(crate) struct Basis {
    pub policy: Policy,
    pub caller: Caller,
    pub patterns: HiddenPatterns,
    pub project: Option<PathBuf>,
    /// The project, and what `read` and `write` name.
    pub grants: Grants,
    pub notes: Vec<String>,
    /// The files that brokered values came from.
    pub withheld: Vec<PathBuf>,
    pub groundwork: Shelf,
    pub(super) account: Account,
}

impl Basis {
    pub fn new(policy: Policy, caller: Caller, host: &Host) -> Result<Self> {
        policy.rules().iter().try_for_each(|(rule, origin)| {
            check_value(rule).map_err(|error| origin.blame(error))
        })?;
        let mut basis = Self {
            patterns: HiddenPatterns::new(&policy, caller.home())?,
            account: Account::look_up(host, &caller),
            policy,
            caller,
            project: None,
            grants: Grants::default(),
            notes: Vec::new(),
            withheld: Vec::new(),
            groundwork: Shelf::default(),
        };
        let start = basis.grant_project()?;
        for (rule, origin) in basis.policy.clone().rules() {
            let (path, access) = match rule {
                Rule::Read(path) => (path, Access::Read),
                Rule::Write(path) => (path, Access::Write),
                _ => continue,
            };
            let path = start.join(basis.caller.expand_home(path));
            let granted = basis
                .check_links(&start, &path, access, origin)
                .and_then(|()| basis.grant(&path, access, origin));
            granted.map_err(|error| origin.blame(error))?;
        }
        Ok(basis)
    }

    pub fn overlay(&self) -> bool {
        last!(self.policy, Overlay) == Some(&true)
    }

    pub fn host_network(&self) -> bool {
        last!(self.policy, Net) == Some(&Network::Host)
    }

    /// The first option that needs the proxy.
    pub fn proxy_option(&self) -> Option<&'static str> {
        self.policy.rules().iter().find_map(|(rule, _)| match rule {
            Rule::AllowHost(_) => Some("--allow-host"),
            Rule::Forward(_) => Some("--forward"),
            Rule::Broker(_) => Some("--broker"),
            _ => None,
        })
    }

    /// Returns the folder at which relative grants start.
    fn grant_project(&mut self) -> Result<PathBuf> {
        let current = || {
            std::env::current_dir().map_err(|cause| {
                Error::invalid(format!("cannot reach the working directory: {cause}"))
                    .with_help("change to a folder that exists, or name one with -C")
            })
        };
        let (named, origin) = match each!(self.policy, Project).next_back() {
            Some((None, _)) => {
                return self.without_project().map(|()| current().unwrap_or_else(|_| "/".into()));
            }
            Some((Some(dir), origin)) => (self.caller.expand_home(dir), Some(origin.clone())),
            None => (current()?, None),
        };
        let blame = |error| origin.as_ref().unwrap_or(&Origin::Flag).blame(error);
        let named = if named.is_absolute() { named } else { current()?.join(named) };
        let path = enterable(&mut self.grants.resolver, &named).map_err(blame)?;
        if self.policy.asked_mode() != Mode::Passthrough
            && let Some(why) = self.why_no_project(&path)
        {
            let refusal = format!("{} is not granted as a project, because {why}", path.display());
            let help = "work in a folder beneath it, or grant paths with -r";
            if origin.is_some() || self.overlay() {
                return Err(blame(Error::invalid(refusal).with_help(help)));
            }
            self.notes.push(format!("{refusal}; {help}"));
            return Ok(path);
        }
        let access = if self.overlay() { Access::Overlay } else { Access::Read };
        self.grants.insert(Grant {
            path: path.clone(),
            kind: FileType::Directory,
            access,
            source: Source::Project,
        });
        if let Some(repository) = git::repository_of_worktree(&path) {
            self.grants.offer(&repository, Access::Read, Source::Repository);
        }
        self.project = Some(path.clone());
        Ok(path)
    }

    fn without_project(&self) -> Result<()> {
        if self.overlay() {
            return Err(Error::invalid("--overlay needs a project, and this policy has none")
                .with_help("name one with -C"));
        }
        Ok(())
    }

    fn why_no_project(&self, path: &Path) -> Option<&'static str> {
        let mut homes = self.caller.home().into_iter().chain(self.account.home.as_deref());
        if path == Path::new("/") || homes.any(|home| within(&real_path(home).0, path)) {
            return Some("it is your home folder or lies above it");
        }
        let kernels = within(path, "/proc") || within(path, "/sys") || path == Path::new("/dev");
        kernels.then_some("it belongs to the kernel")
    }

    fn grant(&mut self, named: &Path, access: Access, origin: &Origin) -> Result<()> {
        let refuse = |why: &dyn std::fmt::Display| {
            Error::invalid(format!("cannot grant {}: {why}", named.display()))
        };
        let (path, kind) = self.grants.resolver.resolve(named).map_err(|cause| {
            refuse(&cause).with_help("a grant must exist; a relative one starts at the project")
        })?;
        if within(&path, "/proc") {
            // Every run can read a /proc already.
            return if access == Access::Read {
                Ok(())
            } else {
                Err(refuse(&"/proc is never writable"))
            };
        }
        if path == Path::new("/") {
            return self.grant_top_folders(access, origin).map_err(|cause| refuse(&cause));
        }
        let folder = path.parent().unwrap_or(&path);
        let is_passthrough = self.policy.asked_mode() == Mode::Passthrough;
        if kind == FileType::RegularFile
            && !is_passthrough
            && self.patterns.judge_path(folder, &path, false).hidden
        {
            let pattern = globset::escape(&path.to_string_lossy());
            return Err(refuse(&"it matches a hidden pattern")
                .with_help(format!("to hand it over, add --unhide {}", shell_word(&pattern))));
        }
        self.grants.insert(Grant { path, kind, access, source: Source::User(origin.clone()) });
        Ok(())
    }

    /// `-w out` must not write elsewhere because an earlier run made `out` a link. Only someone who
    /// types `-r` for a path in a project that is readable anyway can mean the place that it leads to.
    fn check_links(
        &self,
        start: &Path,
        named: &Path,
        access: Access,
        origin: &Origin,
    ) -> Result<()> {
        let is_meant = access == Access::Read
            && self.project.is_some()
            && !matches!(origin, Origin::File { .. });
        let Some(real) = leads_out_of(start, named).filter(|_| !is_meant) else { return Ok(()) };
        let (real, flag) =
            (real.to_string_lossy(), if access == Access::Read { "-r" } else { "-w" });
        Err(Error::invalid(format!(
            "cannot grant {}: a link in the project leads it out to {real}",
            named.display()
        ))
        .with_help(format!("if you mean that, pass {flag} {}", shell_word(&real))))
    }

    /// Whether a link in the project leads `named` to a file that no run could read.
    pub fn is_led_astray(&self, named: &Path) -> bool {
        let real = self.project.as_ref().and_then(|project| leads_out_of(project, named));
        real.is_some_and(|real| self.grants.governing(&real).is_none())
    }

    /// A grant of `/` leaves the run its own /proc, /dev and /tmp.
    fn grant_top_folders(&mut self, access: Access, origin: &Origin) -> io::Result<()> {
        for entry in std::fs::read_dir("/")? {
            let path = entry?.path();
            match path.to_str() {
                Some("/proc" | "/dev" | "/tmp" | super::root::PRIVATE) => {}
                Some("/sys") => self.grants.offer(&path, Access::Read, Source::System),
                _ => self.grants.offer(&path, access, Source::User(origin.clone())),
            }
        }
        Ok(())
    }

    /// The real path of a working directory for one run, which must lie in a grant.
    pub fn workdir(&self, named: &Path) -> Result<PathBuf> {
        let start = self.project.as_deref().unwrap_or(Path::new("/"));
        let path = enterable(&mut Resolver::default(), &start.join(named))?;
        if self.grants.governing(&path).is_none() {
            return Err(Error::new(
                crate::ErrorKind::Denied,
                format!("{} lies in no grant", named.display()),
            )
            .with_help("work in the project, or in a folder that the policy grants"));
        }
        Ok(path)
    }
}

fn enterable(resolver: &mut Resolver, named: &Path) -> Result<PathBuf> {
    match resolver.resolve(named) {
        Ok((path, FileType::Directory)) => Ok(path),
        Ok(_) => Err(io::Error::from_raw_os_error(libc::ENOTDIR)),
        Err(cause) => Err(cause),
    }
    .map_err(|cause| {
        Error::invalid(format!("cannot work in {}: {cause}", named.display()))
            .with_help("name a folder that exists and that you can enter")
    })
}

/// Catches what the library's builder lets through and a parser would not.
fn check_value(rule: &Rule) -> Result<()> {
    let is_name = |name: &OsStr| {
        !name.is_empty() && !name.as_bytes().iter().any(|byte| b"=\0".contains(byte))
    };
    let fault = match rule {
        Rule::Env(name, _) if !is_name(name) => "a variable needs a name, without `=` or NUL",
        Rule::Env(name, None) if name.as_bytes().contains(&b',') => {
            "it takes one variable; repeat it for each"
        }
        Rule::Env(_, Some(value)) if value.as_bytes().contains(&0) => "the value holds a NUL byte",
        Rule::Read(path) | Rule::Write(path) | Rule::Project(Some(path))
            if path.as_os_str().is_empty() =>
        {
            "the path is empty"
        }
        Rule::Forward(0) => "0 is not a port",
        _ if !limits::is_in_range(rule) => "the limit is zero or too large",
        _ => return Ok(()),
    };
    Err(Error::invalid(format!("`{}`: {fault}", rule.spelling().0)))
}
