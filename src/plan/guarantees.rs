//! What a plan can promise, and the refusal of whatever it cannot enforce.

use std::path::Path;

use rustix::fs::FileType;

use super::Basis;
use super::grants::Access;
use super::scan::Reason;
use super::syscalls::Circumstances;
use super::view::View;
use crate::paths::within;
use crate::policy::{Origin, each};
use crate::text::shell_word;
use crate::{Error, Guarantee, Guarantees, Mode, Network, Result};

enum Standing {
    Enforced,
    Waived,
    Missing,
}

/// `given` is `None` where nothing confines the run.
pub(super) fn derive(view: &View, given: Option<Circumstances>) -> Guarantees {
    let mut guarantees = Guarantees::default();
    for &guarantee in Guarantee::ALL {
        match given.map_or(Standing::Missing, |given| standing(guarantee, view, given)) {
            Standing::Enforced => guarantees.enforced.push(guarantee),
            Standing::Waived => guarantees.waived.push(guarantee),
            Standing::Missing => guarantees.missing.push(guarantee),
        }
    }
    guarantees
}

fn standing(guarantee: Guarantee, view: &View, given: Circumstances) -> Standing {
    let Circumstances { namespaces, host_network, landlock_abi } = given;
    let has_scopes = landlock_abi >= 6;
    let (waived, holds) = match guarantee {
        Guarantee::Environment
        | Guarantee::FileRead
        | Guarantee::FileWrite
        | Guarantee::Syscalls => (false, true),
        Guarantee::FileMetadata | Guarantee::Processes => (false, namespaces),
        // Only a mount can put a copy without the token in the place of git's configuration.
        Guarantee::HiddenFiles => (view.unhid_any, namespaces || view.scrubbed.is_empty()),
        Guarantee::ProtectedPaths => (
            false,
            namespaces
                || (view.protection.read_only.is_empty() && view.protection.absent.is_empty()),
        ),
        Guarantee::Network => (host_network, true),
        // Abstract sockets belong to the network namespace, unless Landlock scopes them.
        Guarantee::UnixSockets => {
            (granted_socket(view).is_some(), !namespaces || !host_network || has_scopes)
        }
        Guarantee::Ipc => (view.grants.governing("/dev/shm".as_ref()).is_some(), true),
        // With neither, the payload could kill the keeper. The keeper finds its children in /proc.
        Guarantee::Cleanup => {
            (false, namespaces || (has_scopes && Path::new("/proc/thread-self/children").exists()))
        }
    };
    match (waived, holds) {
        (true, _) => Standing::Waived,
        (false, true) => Standing::Enforced,
        (false, false) => Standing::Missing,
    }
}

fn granted_socket(view: &View) -> Option<&Path> {
    let mut sockets = view.grants.list.iter().filter(|grant| grant.kind == FileType::Socket);
    sockets.find(|grant| grant.access == Access::Write).map(|grant| &*grant.path)
}

/// Refuses the options that `mode` has no means to enforce.
pub(crate) fn check_options(basis: &Basis, mode: Mode) -> Result<()> {
    let cannot = |option: &str, needed: &str| {
        Err(Error::unsupported(format!("cannot enforce {option} in {mode} mode")).with_help(
            format!("it needs --mode {needed}; `fumehood doctor` shows what this host allows"),
        ))
    };
    if let Some(option) = basis.proxy_option().filter(|_| basis.host_network()) {
        return Err(Error::invalid(format!(
            "cannot enforce {option} with --net host, which opens every host"
        ))
        .with_help("leave out one of them"));
    }
    if let Some(option) = basis
        .proxy_option()
        .or(basis.overlay().then_some("--overlay"))
        .filter(|_| mode != Mode::Isolated)
    {
        return cannot(option, "isolated");
    }
    if mode == Mode::Passthrough {
        if each!(basis.policy, Hide).any(|(_, origin)| *origin != Origin::ReadRule) {
            return cannot("--hide", "confined or isolated");
        }
        if each!(basis.policy, Net).next_back().is_some_and(|(net, origin)| {
            *net == Network::None && !matches!(origin, Origin::Preset(_))
        }) {
            return cannot("--net none", "confined or isolated");
        }
    }
    Ok(())
}

/// Refuses the grants that need a mount, in a mode that has none.
pub(super) fn check_without_mounts(view: &View, given: Circumstances) -> Result<()> {
    let secrets = view
        .hidden
        .iter()
        .filter(|hidden| hidden.kind.is_some() && hidden.reason != Reason::OtherRuns);
    for hidden in secrets {
        let writable = view
            .grants
            .list
            .iter()
            .find(|grant| grant.access == Access::Write && within(&hidden.path, &grant.path));
        let Some(grant) = writable else { continue };
        let unhide = match hidden.reason {
            Reason::Store | Reason::Toolchain | Reason::Brokered | Reason::Unscannable => {
                String::new()
            }
            _ => format!(
                ", or give it up with --unhide {}",
                shell_word(&globset::escape(&hidden.path.to_string_lossy()))
            ),
        };
        let (file, folder) = (hidden.path.display(), grant.path.display());
        return Err(Error::unsupported(format!(
            "confined mode cannot hide {file} inside the writable {folder}"
        ))
        .with_help(format!("grant a narrower folder with -w{unhide}")));
    }
    if let Some(socket) = granted_socket(view).filter(|_| !given.allows_unix_sockets()) {
        return Err(Error::unsupported(format!(
            "confined mode cannot open {} without opening every Unix socket",
            socket.display()
        ))
        .with_help("that needs --mode isolated, or Linux 7.1"));
    }
    Ok(())
}

pub(super) fn check_required(basis: &Basis, mode: Mode, guarantees: &Guarantees) -> Result<()> {
    let mut lacking: Vec<_> =
        each!(basis.policy, Require).map(|(guarantee, _)| *guarantee).collect();
    lacking.retain(|guarantee| !guarantees.enforced.contains(guarantee));
    lacking.sort();
    lacking.dedup();
    let Some(first) = lacking.first() else { return Ok(()) };
    let names = lacking.iter().map(|guarantee| guarantee.name()).collect::<Vec<_>>().join(", ");
    let help = match guarantees.waived.contains(first) {
        true => format!("another option gives up {first}; leave out that one, or the requirement"),
        false => "`fumehood doctor` shows what each mode enforces on this host".to_owned(),
    };
    Err(Error::unsupported(format!("{mode} mode would run without required guarantees: {names}"))
        .with_help(help))
}
