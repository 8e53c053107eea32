//! The credentials that a run is given, and those that the proxy keeps for it.

mod aws;
pub(crate) mod broker;
mod kube;
mod login;
mod preset;
pub(crate) mod scan;
mod shape;
mod source;
pub(crate) mod spec;

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileTypeExt;
use std::path::PathBuf;

use broker::{Brokered, Swap};
use preset::{Format, Preset};
pub(crate) use shape::looks_secret;
use spec::{Source, Spec};
use zeroize::Zeroizing;

use crate::caller::Caller;
use crate::policy::{Origin, Rule};
use crate::redact::{Redactor, SHORTEST_ENCODED};
use crate::supplies::{Layout, Supplies};
use crate::{Error, Policy, Result};

pub(crate) type Secret = Zeroizing<Vec<u8>>;

/// Every credential of a policy, read once. It has no `Debug`, so that no value can be printed.
#[derive(Default)]
pub(crate) struct Credentials {
    names: Vec<String>,
    holders: Vec<String>,
    hosts: Vec<String>,
    variables: BTreeMap<String, Secret>,
    /// By their paths in the run's HOME.
    files: BTreeMap<PathBuf, Secret>,
    /// Variables that name one of `files`.
    pointers: BTreeMap<String, PathBuf>,
    /// Granted where they lie.
    read: BTreeMap<PathBuf, Secret>,
    hidden: Vec<PathBuf>,
    sockets: Vec<PathBuf>,
    /// What is redacted, each with the name that stands in for it.
    secrets: Vec<(String, Secret)>,
    swaps: Vec<Swap>,
    brokered: Vec<Brokered>,
}

/// One `--cred` or `--broker`.
struct Request<'a> {
    spec: Spec,
    origin: &'a Origin,
    caller: &'a Caller,
}

impl<'a> Request<'a> {
    fn new(mut spec: Spec, origin: &'a Origin, caller: &'a Caller) -> Self {
        spec.source = spec.source.map(|source| source.anchored(origin, caller));
        Self { spec, origin, caller }
    }

    /// The value, where a source was named.
    fn value(&self) -> Result<Option<Secret>> {
        self.spec.source.as_ref().map(|source| source.read(self.caller)).transpose()
    }

    fn value_or_variable(&self) -> Result<Secret> {
        let own = Source::Variable(self.spec.name.clone());
        self.spec.source.as_ref().unwrap_or(&own).read(self.caller)
    }

    fn takes_no_value(&self) -> Error {
        let name = &self.spec.name;
        Error::invalid(format!("`{name}` is not a single value, so it cannot be read from there"))
            .with_help(format!("write `{name}` alone"))
    }
}

impl Credentials {
    pub fn resolve(policy: &Policy, caller: &Caller) -> Result<Self> {
        let mut credentials = Self::default();
        for (rule, origin) in policy.rules() {
            credentials.add(rule, origin, caller).map_err(|error| origin.blame(error))?;
        }
        if !credentials.brokered.is_empty() {
            credentials.check_withheld(policy, caller)?;
        }
        let is_given = |value: &OsStr| {
            let value = value.as_bytes().trim_ascii();
            value.len() >= SHORTEST_ENCODED
                && credentials.secrets.iter().any(|(_, secret)| **secret == value)
        };
        let holders = caller.env.iter().filter(|(_, value)| is_given(value));
        credentials.holders = holders.map(|(name, _)| name.display().to_string()).collect();
        Ok(credentials)
    }

    /// The variables and presets, as the policy names them.
    pub fn names(&self) -> Vec<String> {
        self.names.clone()
    }

    /// The caller's variables that hold one of the values, by whichever name it was granted.
    pub fn holders(&self) -> Vec<String> {
        self.holders.clone()
    }

    /// Finds every granted and brokered value, and the secrets inside granted files.
    pub fn redactor(&self) -> Result<Redactor> {
        Redactor::new(self.secrets.iter().map(|(name, value)| (name.as_str(), &value[..])))
    }

    pub fn supplies(&self, layout: &Layout) -> Supplies {
        let mut supplies = Supplies {
            read: self.read.keys().cloned().collect(),
            sockets: self.sockets.clone(),
            ..Supplies::default()
        };
        for (name, value) in &self.variables {
            supplies.set(name, OsStr::from_bytes(value));
        }
        for (name, path) in &self.pointers {
            supplies.set(name, layout.home.join(path));
        }
        for (path, content) in &self.files {
            supplies.files.push((layout.home.join(path), content.to_vec()));
        }
        supplies
    }

    /// The files that brokered values came from. No grant may show them.
    pub fn withheld_files(&self) -> Vec<PathBuf> {
        self.hidden.clone()
    }

    /// The hosts that the presets of `--cred` are for.
    pub fn hosts(&self) -> Vec<String> {
        self.hosts.clone()
    }

    fn add(&mut self, rule: &Rule, origin: &Origin, caller: &Caller) -> Result<()> {
        let spec = match rule {
            Rule::Cred(text) => spec::parse_cred(text.as_bytes())?,
            Rule::Broker(text) => spec::parse_broker(text.as_bytes())?,
            _ => return Ok(()),
        };
        let request = Request::new(spec, origin, caller);
        match rule {
            Rule::Broker(_) => self.broker(&request)?,
            _ => self.grant(&request)?,
        }
        if !self.names.contains(&request.spec.name) {
            self.names.push(request.spec.name);
        }
        Ok(())
    }

    fn grant(&mut self, request: &Request) -> Result<()> {
        match Preset::named(&request.spec.name) {
            Some(preset) if preset.format == Some(Format::Kube) => self.grant_kube(request),
            Some(preset) => self.grant_preset(request, &preset),
            None => self.grant_variable(&request.spec.name, &request.value_or_variable()?),
        }
    }

    fn grant_variable(&mut self, name: &str, value: &[u8]) -> Result<()> {
        self.conceal(name, value);
        self.scan(name, value);
        self.set(name, value)
    }

    fn grant_preset(&mut self, request: &Request, preset: &Preset) -> Result<()> {
        let (name, caller) = (&request.spec.name, request.caller);
        let values = |names: Vec<&String>| -> Vec<(String, Secret)> {
            let value = |name: &String| Some((name.clone(), source::variable(name, caller)?));
            names.into_iter().filter_map(value).collect()
        };
        let mut secrets = values(preset.all_secrets().collect());
        let mut files = Vec::new();
        match request.value()? {
            // A value that is named takes the place of the stored logins.
            Some(value) => {
                let main = preset.secrets.first().ok_or_else(|| request.takes_no_value())?;
                secrets.retain(|(name, _)| preset.format == Some(Format::Aws) && name != main);
                secrets.push((main.clone(), value));
            }
            None => files = preset.find_files(caller)?,
        }
        let settings = values(preset.settings.iter().collect());
        let socket = preset.socket.as_ref().and_then(|name| Some((name, caller.path_var(name)?)));
        let socket =
            socket.filter(|(_, path)| path.metadata().is_ok_and(|it| it.file_type().is_socket()));
        let has_login_url = settings.iter().any(|(_, value)| shape::is_secret_value(value));
        if secrets.is_empty() && files.is_empty() && socket.is_none() && !has_login_url {
            return Err(preset.not_set(name, caller));
        }

        for (variable, value) in secrets {
            self.grant_variable(&variable, &value)?;
        }
        for (variable, value) in settings {
            self.scan(&variable, &value);
            self.variables.insert(variable, value);
        }
        for file in files {
            self.scan(name, &file.content);
            self.pointers.extend(file.variable.map(|variable| (variable, file.path.clone())));
            self.files.insert(file.path, file.content);
        }
        if let Some((variable, path)) = socket {
            self.set(variable, path.as_os_str().as_bytes())?;
            self.sockets.push(path.to_owned());
        }
        self.hosts.extend(preset.hosts_for(caller));
        Ok(())
    }

    fn set(&mut self, name: &str, value: &[u8]) -> Result<()> {
        match self.variables.insert(name.into(), value.to_vec().into()) {
            Some(earlier) if *earlier != value => {
                Err(Error::invalid(format!("two credentials give {name} different values"))
                    .with_help("keep one --cred or --broker for it"))
            }
            _ => Ok(()),
        }
    }

    /// Has a value redacted.
    fn conceal(&mut self, name: &str, value: &[u8]) {
        let value = value.trim_ascii();
        if !self.secrets.iter().any(|(_, known)| **known == value) {
            self.secrets.push((name.into(), value.to_vec().into()));
        }
    }

    /// Has the secrets inside a file or a value redacted.
    fn scan(&mut self, name: &str, content: &[u8]) {
        self.secrets.extend(scan::secrets_in(content).into_iter().map(|it| (name.into(), it)));
    }
}

/// The name and description of each preset.
pub(crate) fn presets() -> Vec<(String, String)> {
    preset::all().into_iter().map(|(name, preset)| (name, preset.description)).collect()
}

/// What `--cred NAME` draws on, for a caller who has moved none of it.
#[cfg(feature = "compare")]
pub(crate) struct Parts {
    pub variables: Vec<String>,
    /// Relative to HOME.
    pub files: Vec<PathBuf>,
    pub socket: Option<String>,
}

/// A name that is no preset is one variable.
#[cfg(feature = "compare")]
pub(crate) fn parts(name: &str) -> Parts {
    let variable = || Preset { secrets: vec![name.into()], ..Preset::default() };
    let Preset { secrets, files, socket, format, .. } =
        Preset::named(name).unwrap_or_else(variable);
    let kubeconfig = (format == Some(Format::Kube)).then(|| kube::DEFAULT_PATH.into());
    let files = files.into_iter().map(|location| location.path).chain(kubeconfig).collect();
    Parts { variables: secrets, files, socket }
}
