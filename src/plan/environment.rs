//! The payload's variables.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::Basis;
use crate::caller::Caller;
use crate::policy::Rule;
use crate::supplies::{Layout, Supplies};
use crate::text::list_section;

const LIST: &str = include_str!("../../policies/environment.list");
const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

pub(super) type Environment = BTreeMap<OsString, OsString>;

/// `supplied` and then `--env` are laid over what the mode starts from.
pub(super) fn build(
    basis: &Basis,
    sandboxed: bool,
    layout: &Layout,
    workdir: &Path,
    supplied: &Supplies,
) -> Environment {
    let mut env = match sandboxed {
        true => allowlisted(&basis.caller, layout),
        false => denylisted(basis, layout),
    };
    env.entry("PATH".into()).or_insert_with(|| DEFAULT_PATH.into());
    env.insert("PWD".into(), workdir.into());
    supplied.env.iter().for_each(|(name, value)| set(&mut env, name, value, sandboxed));
    for (rule, _) in basis.policy.rules() {
        if let Rule::Env(name, value) = rule {
            let value = value.as_ref().or_else(|| basis.caller.env.get(name));
            value.into_iter().for_each(|value| set(&mut env, name, value, sandboxed));
        }
    }
    env
}

/// Replacing a list of options would silently take the proxy's settings out of it.
fn set(env: &mut Environment, name: &OsStr, value: &OsStr, sandboxed: bool) {
    match env
        .get_mut(name)
        .filter(|_| sandboxed && list_section(LIST, "option-lists").any(|list| name == list))
    {
        Some(options) => options.extend([" ".as_ref(), value]),
        None => _ = env.insert(name.into(), value.into()),
    }
}

/// The caller's own CA bundles, which matter only on the host's network.
pub(super) fn certificates(caller: &Caller) -> Supplies {
    let mut supplies = Supplies::default();
    for name in list_section(LIST, "certificates") {
        if let Some(path) = caller.path_var(name) {
            supplies.set(name, path);
            supplies.read.push(path.to_owned());
        }
    }
    supplies
}

fn assignments(section: &'static str) -> impl Iterator<Item = (OsString, OsString)> {
    let pairs = list_section(LIST, section).filter_map(|assignment| assignment.split_once('='));
    pairs.map(|(name, value)| (name.into(), value.into()))
}

fn allowlisted(caller: &Caller, layout: &Layout) -> Environment {
    let inherited = list_section(LIST, "allow")
        .filter_map(|name| Some((name.into(), caller.var(name)?.into())));
    let private = [("HOME", &layout.home), ("TMPDIR", &layout.tmp)]
        .map(|(name, path)| (name.into(), path.into()));
    let mut env = Environment::new();
    env.extend(assignments("defaults").chain(inherited).chain(private));
    env
}

fn denylisted(basis: &Basis, layout: &Layout) -> Environment {
    let denied: Vec<_> = list_section(LIST, "passthrough-deny").collect();
    let mut env = basis.caller.env.clone();
    env.retain(|name, _| !denied.iter().any(|entry| names(entry, name)));
    env.extend(assignments("passthrough-forced"));
    env.insert("TMPDIR".into(), layout.code.clone().into());
    let home = basis.caller.home().or(basis.account.home.as_deref()).unwrap_or(&layout.home);
    env.insert("HOME".into(), home.into());
    if let Some(bundle) =
        list_section(LIST, "passthrough-ca-bundles").find(|file| Path::new(file).exists())
    {
        env.entry("SSL_CERT_FILE".into()).or_insert_with(|| bundle.into());
    }
    env
}

fn names(entry: &str, name: &OsStr) -> bool {
    match entry.strip_suffix('*') {
        Some(prefix) => name
            .as_bytes()
            .get(..prefix.len())
            .is_some_and(|start| start.eq_ignore_ascii_case(prefix.as_bytes())),
        None => name == entry,
    }
}
