//! Tells the policy's refusals from ordinary failures, and finds the narrowest rule for each.

use std::net::SocketAddr;
use std::path::Path;

use rustix::fs::FileType;

use super::attempt::{Attempt, Need};
use super::observer::Observed;
use crate::paths::{real_path, within};
use crate::plan::{Access, Basis, Plan, Reason, SHARED_TEMP};
use crate::policy::Rule;
use crate::policy::keys::to_toml;
use crate::supplies::Layout;
use crate::text::{list_section, shell_word};
use crate::{Denial, DenialKind, Mode, Network, Outcome};

const NOISE: &str = include_str!("../../policies/noise.list");
const WEB_PORTS: [u16; 4] = [80, 443, 8080, 8443];
const SECRET: &str = "this looks like a secret; prefer --cred or --broker to handing over the file";

/// A refusal, and what to do about it.
struct Advice {
    kind: DenialKind,
    target: String,
    rule: Option<Rule>,
    note: Option<&'static str>,
}

impl Advice {
    fn allow(kind: DenialKind, target: impl ToString, rule: Rule) -> Self {
        Self { kind, target: target.to_string(), rule: Some(rule), note: None }
    }

    fn warn(kind: DenialKind, target: impl ToString, note: &'static str) -> Self {
        Self { kind, target: target.to_string(), rule: None, note: Some(note) }
    }
}

struct Adviser<'a> {
    basis: &'a Basis,
    plan: &'a Plan,
    layout: &'a Layout,
    has_failed: bool,
}

/// Adds the observed refusals to `outcome`, with a policy that allows them.
pub(crate) fn advise(
    observed: Observed,
    basis: &Basis,
    plan: &Plan,
    layout: &Layout,
    outcome: &mut Outcome,
) {
    let adviser = Adviser { basis, plan, layout, has_failed: !outcome.success() };
    let mut rules: Vec<_> = outcome.denials.iter().filter_map(rule_of_proxy_denial).collect();
    let mut attempts: Vec<_> = observed.attempts.into_iter().collect();
    attempts.sort_by_key(|(_, (order, _))| *order);
    for (attempt, (_, count)) in attempts {
        let Some(Advice { kind, target, rule, note }) = adviser.advice(&attempt) else { continue };
        let allow = rule.as_ref().map(flag);
        match outcome
            .denials
            .iter_mut()
            .find(|seen| (seen.kind, &seen.target, &seen.allow) == (kind, &target, &allow))
        {
            Some(seen) => seen.count += count,
            None => outcome.denials.push(Denial {
                kind,
                target,
                allow,
                note: note.map(str::to_owned),
                count,
            }),
        }
        rules.extend(rule);
    }
    outcome.suggested_policy = policy_text(rules);
    outcome
        .notes
        .extend(observed.overflowed.then(|| "too many calls failed to list them all".to_owned()));
}

fn flag(rule: &Rule) -> String {
    let (key, value) = rule.spelling();
    match key {
        "read" | "write" => format!("-{} {}", &key[..1], shell_word(&value)),
        _ => format!("--{key} {}", shell_word(&value)),
    }
}

fn rule_of_proxy_denial(denial: &Denial) -> Option<Rule> {
    let (key, value) = denial.allow.as_ref()?.strip_prefix("--")?.split_once(' ')?;
    Rule::parse(key, value.trim_matches('\'').as_ref()).ok()
}

/// TOML for these rules, less those that another covers.
fn policy_text(mut rules: Vec<Rule>) -> Option<String> {
    let all = rules.clone();
    rules.retain(|rule| {
        !all.iter().any(|other| match (rule, other) {
            (Rule::Read(inner), Rule::Write(outer)) => within(inner, outer),
            (Rule::Read(inner), Rule::Read(outer)) | (Rule::Write(inner), Rule::Write(outer)) => {
                inner != outer && within(inner, outer)
            }
            (Rule::AllowHost(_) | Rule::Forward(_), Rule::Net(_)) => true,
            _ => false,
        })
    });
    (!rules.is_empty()).then(|| to_toml(&rules))
}

impl Adviser<'_> {
    fn advice(&self, attempt: &Attempt) -> Option<Advice> {
        use DenialKind::{Network as Net, Syscall, UnixSocket};
        match attempt {
            Attempt::Path(path, need) => self.path(path, *need),
            Attempt::UnixSocket(path) => self.socket(path),
            Attempt::AbstractSocket(name) => {
                let listed = std::fs::read("/proc/net/unix").unwrap_or_default();
                let exists = String::from_utf8_lossy(&listed)
                    .lines()
                    .any(|line| line.ends_with(&format!(" @{name}")));
                exists.then(|| {
                    Advice::warn(
                        UnixSocket,
                        format!("@{name}"),
                        "no option opens the host's abstract sockets",
                    )
                })
            }
            Attempt::Address(address) => self.address(*address),
            Attempt::Lookup(name) if self.basis.proxy_option().is_some() => Some(Advice::warn(
                Net,
                name,
                "the program looked the name up itself, instead of using the proxy in HTTPS_PROXY",
            )),
            Attempt::Lookup(name) => Some(Advice::allow(Net, name, Rule::AllowHost(name.clone()))),
            Attempt::InternetSocket if self.plan.mode == Mode::Isolated && !self.has_failed => None,
            Attempt::InternetSocket => {
                Some(Advice::allow(Net, "any host", Rule::Net(Network::Host)))
            }
            Attempt::Syscall(name)
                if !self.has_failed
                    && list_section(NOISE, "syscalls").any(|noise| noise == *name) =>
            {
                None
            }
            Attempt::Syscall(name) => Some(Advice::warn(
                Syscall,
                name,
                "no option allows it with these arguments in this mode",
            )),
        }
    }

    fn path(&self, named: &Path, need: Need) -> Option<Advice> {
        let (path, kind) = real_path(named);
        if self.is_noise(named) || self.is_noise(&path) || (need == Need::Read && kind.is_none()) {
            return None;
        }
        let view = &self.plan.view;
        let denial = if need == Need::Read { DenialKind::FileRead } else { DenialKind::FileWrite };
        let warn = |note| Some(Advice::warn(denial, path.display(), note));
        let guarded = view.protection.read_only.iter().chain(&view.protection.absent);
        match view.hiding(&path).map(|hidden| hidden.reason) {
            Some(Reason::Store | Reason::OtherRuns) => {
                return warn("no run can reach fumehood's own data");
            }
            Some(Reason::UserPattern) => return warn("the policy hides it"),
            Some(_) => {
                return warn(
                    "it is hidden because it looks like a secret; if it is none, see --unhide",
                );
            }
            None if need != Need::Read
                && guarded
                    .clone()
                    .any(|guarded| within(guarded, &path) || within(&path, guarded)) =>
            {
                return warn(
                    "git would run it outside the sandbox, so it is protected; --overlay lets a run change a copy",
                );
            }
            None => {}
        }
        // What is made or removed takes a grant of its folder.
        let granted = if need == Need::Entry || kind.is_none() { path.parent()? } else { &path };
        let (wanted, rule) = match need {
            Need::Read => {
                (rustix::fs::Access::READ_OK, Rule::Read(self.by_name(named, granted).into()))
            }
            _ => (rustix::fs::Access::WRITE_OK, Rule::Write(granted.into())),
        };
        let is_allowed =
            view.access(granted).is_some_and(|access| need == Need::Read || access != Access::Read);
        let is_own_temp =
            self.plan.mode == Mode::Isolated && SHARED_TEMP.map(Path::new).contains(&granted);
        if is_allowed || is_own_temp || rustix::fs::access(granted, wanted).is_err() {
            return None;
        }
        let verdict =
            self.basis.patterns.judge_path("/".as_ref(), &path, kind == Some(FileType::Directory));
        if verdict.hidden || (verdict.inherited.default_match && view.access(&path).is_none()) {
            return warn(SECRET);
        }
        if granted.parent().is_none()
            || self.basis.caller.home().is_some_and(|home| within(&real_path(home).0, granted))
        {
            return warn("allowing it would open your whole home folder; use a folder beneath it");
        }
        let is_in_project = need != Need::Read
            && self.basis.project.as_ref().is_some_and(|project| within(&path, project));
        let note = (is_in_project && self.plan.mode == Mode::Isolated)
            .then_some("or --overlay, which throws the writes away");
        Some(Advice { note, ..Advice::allow(denial, path.display(), rule) })
    }

    /// A link that the run cannot see has to be granted by its own name, to be there next time.
    fn by_name<'p>(&self, named: &'p Path, real: &'p Path) -> &'p Path {
        let is_plain = !named.components().any(|part| part == std::path::Component::ParentDir);
        if is_plain && named != real && self.plan.view.access(named).is_none() {
            named
        } else {
            real
        }
    }

    fn is_noise(&self, path: &Path) -> bool {
        let listed = |section, name: &std::ffi::OsStr| {
            list_section(NOISE, section).any(|noise| name == noise)
        };
        let is_above_project = |folder: &Path| {
            self.basis
                .project
                .as_ref()
                .is_some_and(|project| project != folder && within(project, folder))
        };
        let is_searched = |path: &Path| {
            path.parent().is_some_and(is_above_project)
                && path.file_name().is_some_and(|name| listed("searched-upward", name))
        };
        [&self.layout.home, &self.layout.code].iter().any(|own| within(path, own))
            || (self.layout.tmp != Path::new("/tmp") && within(path, &self.layout.tmp))
            || list_section(NOISE, "paths").any(|noise| within(path, noise))
            || path.iter().any(|name| listed("names", name))
            || is_above_project(path)
            || path.ancestors().any(is_searched)
    }

    fn socket(&self, named: &Path) -> Option<Advice> {
        let (path, Some(FileType::Socket)) = real_path(named) else { return None };
        let is_granted = self
            .plan
            .view
            .grants
            .list
            .iter()
            .any(|grant| grant.path == path && grant.access == Access::Write);
        if is_granted || self.is_noise(&path) {
            return None;
        }
        let (kind, text) = (DenialKind::UnixSocket, path.to_string_lossy());
        Some(if self.basis.caller.path_var("SSH_AUTH_SOCK") == Some(named) {
            Advice::warn(
                kind,
                text,
                "it signs with your SSH keys; --cred ssh-agent hands that over",
            )
        } else if [
            "docker",
            "containerd",
            "podman",
            "dbus",
            "/bus",
            "gnupg",
            "X11",
            "wayland",
            "tmux",
        ]
        .iter()
        .any(|name| text.contains(name))
        {
            Advice::warn(kind, text, "whoever can use this socket can leave the sandbox")
        } else {
            Advice::allow(kind, text, Rule::Write(path.clone()))
        })
    }

    fn address(&self, address: SocketAddr) -> Option<Advice> {
        let allow = |rule| Advice::allow(DenialKind::Network, address, rule);
        if address.ip().is_loopback() || address.ip().is_unspecified() {
            let is_forwarded = self
                .plan
                .namespaces
                .as_ref()
                .is_some_and(|plan| plan.listen.contains(&address.port()));
            return (!is_forwarded && host_listens_on(address.port()))
                .then(|| allow(Rule::Forward(address.port())));
        }
        Some(match WEB_PORTS.contains(&address.port()) && self.basis.proxy_option().is_none() {
            true => Advice {
                note: Some("a program that ignores HTTPS_PROXY needs --net host"),
                ..allow(Rule::AllowHost(address.to_string()))
            },
            false => allow(Rule::Net(Network::Host)),
        })
    }
}

/// Read from the kernel's tables, so that nothing is dialled.
fn host_listens_on(port: u16) -> bool {
    let local = format!(":{port:04X}");
    let is_listener = |line: &str| {
        let fields: Vec<_> = line.split_whitespace().collect();
        matches!(fields[..], [_, address, _, "0A", ..] if address.ends_with(&local))
    };
    ["/proc/net/tcp", "/proc/net/tcp6"]
        .iter()
        .any(|table| std::fs::read_to_string(table).unwrap_or_default().lines().any(is_listener))
}
