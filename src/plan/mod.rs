//! From a policy, a host and a payload to a [`Plan`], in which every decision is made.

mod accounts;
mod basis;
mod c_strings;
mod environment;
mod filter;
mod git;
pub(crate) mod git_config;
mod grants;
mod groundwork;
mod guarantees;
mod landlock_rules;
mod limits;
mod root;
mod scan;
mod syscalls;
mod view;

use std::collections::BTreeMap;
use std::ffi::CString;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) use basis::Basis;
pub(crate) use grants::{Access, Source};
pub(crate) use guarantees::check_options;
pub(crate) use limits::{AskedLimits, Limits, asked_limits, millis};
pub(crate) use root::{NEW_ROOT, RootStep, SHARED_TEMP, STAGE, UPPER, layout as isolated_layout};
pub(crate) use scan::Reason;
pub(crate) use syscalls::{Action, Arch, Circumstances, SyscallPolicy};
pub(crate) use view::View;

use crate::caller::Caller;
use crate::language::{Recipe, Step};
use crate::paths::real_path;
use crate::supplies::{Layout, Supplies};
use crate::sys::confine::Instruction;
use crate::sys::host::Host;
use crate::sys::process::CStringArray;
use crate::{Guarantees, Limit, Mechanism, Mode, Result};
use c_strings::{c_path, c_string};
use grants::Grants;
use landlock_rules::{OwnFolders, PathRule};

pub(crate) const HOSTNAME: &str = "fumehood";

/// What one run adds to its [`Basis`].
pub(crate) struct Request<'a> {
    /// Never [`Mode::Auto`].
    pub mode: Mode,
    pub layout: &'a Layout,
    pub workdir: &'a Path,
    pub recipe: Recipe,
    /// What the credentials and the proxy need.
    pub credentials: Supplies,
    /// The ports at which the proxy listens inside.
    pub listen: Vec<u16>,
    pub limits: &'a AskedLimits,
    pub by_cgroup: &'a BTreeMap<Limit, Mechanism>,
}

/// Everything that a launch applies, as ready C strings and BPF.
pub(crate) struct Plan {
    pub mode: Mode,
    pub namespaces: Option<Namespaces>,
    pub confinement: Option<Confinement>,
    pub workdir: CString,
    pub env: CStringArray,
    /// All but the last are compilers.
    pub commands: Vec<Command>,
    pub limits: Limits,
    pub guarantees: Guarantees,
    pub view: View,
    /// The files and links for the run's private folders.
    pub supplies: Supplies,
}

pub(crate) struct Namespaces {
    pub clone_flags: i32,
    pub uid_map: String,
    pub gid_map: String,
    pub pid_max: Option<String>,
    pub listen: Vec<u16>,
    pub tmpfs_options: CString,
    pub root: Vec<RootStep>,
    /// A mount that fails before this step of `root` would fail in any run on this host.
    pub first_step_for_grants: usize,
}

pub(crate) struct Confinement {
    pub given: Circumstances,
    pub rules: Vec<PathRule>,
    /// For the run's terminal, which has no path until it is opened.
    pub device_rights: u64,
    pub filter: Arc<[Instruction]>,
}

pub(crate) struct Command {
    pub program: CString,
    pub argv: CStringArray,
    /// As a shell does, we hand an executable with no `#!` line to /bin/sh.
    pub argv_as_script: CStringArray,
}

impl Plan {
    pub fn new(basis: &Basis, host: &Host, request: Request) -> Result<Self> {
        let Request { mode, layout, workdir, recipe, credentials, .. } = request;
        let given = match mode {
            Mode::Passthrough => None,
            _ => Some(circumstances(basis, host, mode)?),
        };
        let shared = given.map(|given| (given, basis.groundwork.get(&basis.grants, given)));
        let mut supplies = recipe.supplies;
        let mut view = View::default();
        if let Some((given, groundwork)) = &shared {
            if given.host_network {
                supplies.extend(environment::certificates(&basis.caller));
            }
            supplies.files.extend(
                git::identity(&basis.caller).map(|config| (layout.home.join(".gitconfig"), config)),
            );
            view = survey(basis, *given, groundwork.grants.clone(), &supplies, &credentials)?;
        }
        supplies.extend(credentials);
        let guarantees = guarantees::derive(&view, given);
        guarantees::check_required(basis, mode, &guarantees)?;
        let env = environment::build(basis, given.is_some(), layout, workdir, &supplies);
        let env = env
            .iter()
            .map(|(name, value)| c_string([name.as_bytes(), b"=", value.as_bytes()].concat()));
        let mut plan = Self {
            mode,
            namespaces: None,
            confinement: None,
            workdir: c_path(workdir)?,
            env: CStringArray::new(env.collect::<Result<_>>()?),
            commands: recipe
                .compile
                .iter()
                .chain([&recipe.run])
                .map(Command::new)
                .collect::<Result<_>>()?,
            limits: Limits::new(request.limits, request.by_cgroup, mode, host),
            guarantees,
            view,
            supplies,
        };
        let Some((given, groundwork)) = shared else { return Ok(plan) };
        let own = match given.namespaces {
            true => root::own_folders(&plan.view),
            false => OwnFolders {
                writable: [&layout.home, &layout.tmp, &layout.code].map(PathBuf::from).into(),
                readable: vec!["/proc".into()],
                own_root: false,
            },
        };
        if given.namespaces {
            plan.namespaces = Some(plan.namespaces(basis, host, layout, &own, request.listen)?);
        }
        plan.confinement = Some(Confinement {
            given,
            rules: landlock_rules::rules(&plan.view, &own, given.landlock_abi)?,
            device_rights: landlock_rules::device_rights(given.landlock_abi),
            filter: Arc::clone(&groundwork.filter),
        });
        Ok(plan)
    }

    fn namespaces(
        &self,
        basis: &Basis,
        host: &Host,
        layout: &Layout,
        own: &OwnFolders,
        listen: Vec<u16>,
    ) -> Result<Namespaces> {
        let (root, first_step_for_grants) = root::steps(root::Inputs {
            view: &self.view,
            own,
            layout,
            supplies: &self.supplies,
            etc_files: basis.account.etc_files(&layout.home, basis.host_network()).into(),
            host,
            landlock_abi: host.landlock_abi()?,
        })?;
        let always = libc::CLONE_NEWUSER
            | libc::CLONE_NEWNS
            | libc::CLONE_NEWPID
            | libc::CLONE_NEWIPC
            | libc::CLONE_NEWUTS;
        // Empty files take no space and still take memory, so their number is bounded too.
        let size =
            |bytes: u64| format!(",size={bytes},nr_inodes={}", (bytes / 4096).min(1 << 30) + 4096);
        let size = self.limits.value(Limit::TmpSize).map(size).unwrap_or_default();
        Ok(Namespaces {
            clone_flags: always | if basis.host_network() { 0 } else { libc::CLONE_NEWNET },
            uid_map: format!("{0} {0} 1", host.uid),
            gid_map: format!("{0} {0} 1", host.gid),
            pid_max: self.limits.pid_max.map(|most| most.to_string()),
            listen,
            tmpfs_options: c_string(format!("mode=755{size}"))?,
            root,
            first_step_for_grants,
        })
    }
}

impl Confinement {
    /// In a network namespace the run's own loopback stays open.
    pub fn new_ruleset(&self) -> Result<OwnedFd> {
        let Circumstances { namespaces, host_network, landlock_abi } = self.given;
        landlock_rules::new_ruleset(landlock_abi, !namespaces && !host_network)
    }
}

impl Command {
    fn new(step: &Step) -> Result<Self> {
        let program = c_path(&step.program)?;
        let argv =
            step.argv.iter().map(|word| c_string(word.as_bytes())).collect::<Result<Vec<_>>>()?;
        let as_script =
            [c"sh".into(), program.clone()].into_iter().chain(argv.iter().skip(1).cloned());
        let argv_as_script = CStringArray::new(as_script.collect());
        Ok(Self { program, argv: CStringArray::new(argv), argv_as_script })
    }
}

fn circumstances(basis: &Basis, host: &Host, mode: Mode) -> Result<Circumstances> {
    let landlock_abi = host.landlock_abi()?;
    Ok(Circumstances {
        namespaces: mode == Mode::Isolated,
        host_network: basis.host_network(),
        landlock_abi,
    })
}

fn survey(
    basis: &Basis,
    given: Circumstances,
    mut grants: Grants,
    toolchains: &Supplies,
    credentials: &Supplies,
) -> Result<View> {
    grants.add_supplies(credentials, &Source::Credential);
    grants.add_supplies(toolchains, &Source::Toolchain);
    let find_sockets = given.namespaces && given.landlock_abi < 9;
    let view = View::survey(basis, grants, &toolchains.hidden, find_sockets)?;
    if !given.namespaces {
        guarantees::check_without_mounts(&view, given)?;
    }
    Ok(view)
}

/// What the policy itself lets a run see, whatever the payload.
pub(crate) fn policy_view(basis: &Basis) -> Result<View> {
    View::survey(basis, basis.grants.clone(), &[], false)
}

/// The folder that holds this user's runs, in the modes that have no tmpfs.
pub(crate) fn scratch_base(caller: &Caller) -> PathBuf {
    let temp = caller.path_var("TMPDIR").unwrap_or(Path::new("/tmp"));
    real_path(temp).0.join(format!("fumehood-{}", rustix::process::geteuid().as_raw()))
}

/// The stand-ins for [`scratch_base`] that runs made while somebody else had taken that name.
pub(crate) fn spare_scratch_bases(usual: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let start = [usual.as_os_str().as_bytes(), b"-"].concat();
    let entries = usual.parent().and_then(|temp| temp.read_dir().ok()).into_iter().flatten();
    let paths = entries.flatten().map(|entry| entry.path());
    paths.filter(move |path| path.as_os_str().as_bytes().starts_with(&start))
}

/// The mode of a supplied file.
pub(crate) fn file_mode(content: &[u8]) -> u32 {
    if content.starts_with(b"#!") { 0o700 } else { 0o600 }
}
