//! `--broker`: placeholders for the run, and the real values for the proxy.
#![cfg_attr(not(feature = "proxy"), allow(dead_code, reason = "only the proxy reads the values"))]

use std::os::unix::ffi::OsStrExt;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use zeroize::Zeroizing;

use super::login::{self, DOCKER_HUB, Login};
use super::preset::{Format, Found, Preset, authority_of};
use super::{Credentials, Request, Secret, looks_secret, source, spec};
use crate::caller::Caller;
use crate::policy::{Origin, Rule};
use crate::redact::{Redactor, SHORTEST_ENCODED};
use crate::{Error, Policy, Result};

const PLACEHOLDER: &str = "fumehood_placeholder_";

/// A secret that the proxy uses on the run's behalf.
pub(crate) struct Brokered {
    pub name: String,
    pub origin: Origin,
    /// As they were written.
    pub hosts: Vec<String>,
    pub auth: Auth,
    pub trust: Trust,
}

#[derive(Clone)]
pub(crate) enum Auth {
    /// Goes into `header`, or into any of the usual authentication headers.
    Token { swap: Swap, header: Option<String> },
    /// Signs with SigV4.
    Aws { key_id: Swap, secret: Zeroizing<String>, session: Option<Swap> },
    /// A TLS client certificate and its key, in PEM. The placeholder stands for no header at all.
    Certificate { placeholder: String, chain: Vec<u8>, key: Secret },
}

#[derive(Clone)]
pub(crate) struct Swap {
    pub placeholder: String,
    pub value: Zeroizing<String>,
}

/// How the tool's own settings say that its server is recognised.
#[derive(Default)]
pub(crate) struct Trust {
    /// PEM. These are trusted for this credential's hosts alone.
    pub authorities: Option<Vec<u8>>,
    pub server_name: Option<String>,
}

impl Brokered {
    pub fn has_own_tls(&self) -> bool {
        let Trust { authorities, server_name } = &self.trust;
        authorities.is_some()
            || server_name.is_some()
            || matches!(self.auth, Auth::Certificate { .. })
    }
}

pub(super) fn new_placeholder() -> String {
    format!("{PLACEHOLDER}{}", crate::outcome::new_id())
}

impl Credentials {
    pub fn brokered(&self) -> &[Brokered] {
        &self.brokered
    }

    /// Masks every brokered value.
    pub fn scrubber(&self) -> Result<Redactor> {
        Redactor::masking(self.swaps.iter().map(|swap| swap.value.as_bytes()))
    }

    pub(super) fn broker(&mut self, request: &Request) -> Result<()> {
        let Request { spec, caller, .. } = request;
        self.hidden.extend(spec.source.as_ref().and_then(spec::Source::file));
        match Preset::named(&spec.name) {
            Some(preset) if preset.format == Some(Format::Kube) => self.broker_kube(request),
            Some(preset) if preset.socket.is_some() => {
                Err(Error::invalid(format!("`{}` has no value to broker", spec.name))
                    .with_help(format!("use `--cred {}`", spec.name)))
            }
            Some(preset) => self.broker_preset(request, &preset),
            None => {
                let value = request.value_or_variable()?;
                let hosts = match spec.hosts.is_empty() {
                    true => usual_hosts(&spec.name, caller)?,
                    false => spec.hosts.clone(),
                };
                self.broker_variable(request, &hosts, &spec.name, &value).map(drop)
            }
        }
    }

    fn broker_preset(&mut self, request: &Request, preset: &Preset) -> Result<()> {
        let Request { spec, caller, .. } = request;
        let hosts =
            if spec.hosts.is_empty() { preset.hosts_for(caller) } else { spec.hosts.clone() };
        let files = preset.find_files(caller)?;
        self.hidden.extend(files.iter().map(|file| file.original.clone()));
        for name in &preset.settings {
            if let Some(value) =
                caller.var(name).filter(|value| !looks_secret(name.as_ref(), Some(value)))
            {
                self.variables.insert(name.clone(), value.as_bytes().to_vec().into());
            }
        }
        if preset.format == Some(Format::Aws) {
            return self.broker_aws(request, preset, (hosts, &files));
        }

        let host = hosts.first().map_or("", |host| authority_of(host));
        let is_usual = preset.is_usual_host(host);
        let (user, values) = preset_values(request, preset, &files, (host, is_usual))?;
        let mut placeholders = Vec::new();
        for (variable, value) in &values {
            placeholders.push(self.broker_variable(request, &hosts, variable, value)?);
        }
        let token = placeholders.first().ok_or_else(|| match files.is_empty() {
            true => preset.not_set(&spec.name, caller),
            false => preset.lacking(
                format!("the files of `{}` hold no token for the brokered host", spec.name),
                caller,
            ),
        })?;
        let user = user.as_deref().unwrap_or("__token__");
        let fill = |template: &str, host: &str| {
            template.replace("{host}", host).replace("{token}", token).replace("{user}", user)
        };
        for (name, template) in &preset.broker.set {
            self.variables.entry(name.clone()).or_insert(fill(template, host).into_bytes().into());
        }
        for (name, template) in preset.other_host.set.iter().filter(|_| !is_usual) {
            self.variables.insert(name.clone(), fill(template, host).into_bytes().into());
        }
        for (path, template) in &preset.broker.write {
            let text: String =
                hosts.iter().map(|host| fill(template, authority_of(host))).collect();
            self.files.entry(path.clone()).or_default().extend(text.bytes());
        }
        if preset.format == Some(Format::Docker) {
            self.add_docker_login(if is_usual { DOCKER_HUB } else { host }, user, token);
        }
        Ok(())
    }

    fn add_docker_login(&mut self, registry: &str, user: &str, password: &str) {
        let file = self.files.entry(".docker/config.json".into()).or_default();
        let earlier = serde_json::from_slice::<serde_json::Value>(file).unwrap_or_default();
        let mut logins = earlier["auths"].as_object().cloned().unwrap_or_default();
        let auth = BASE64_STANDARD.encode(format!("{user}:{password}"));
        logins.insert(registry.into(), serde_json::json!({"auth": auth}));
        *file = serde_json::json!({"auths": logins}).to_string().into_bytes().into();
    }

    /// Brokers a token and gives its placeholder, which `variable` holds unless that is empty.
    fn broker_variable(
        &mut self,
        request: &Request,
        hosts: &[String],
        variable: &str,
        value: &[u8],
    ) -> Result<String> {
        let swap = self.swap(&request.spec.name, value)?;
        if hosts.contains(&swap.value) {
            return Err(spec::not_a_host());
        }
        let placeholder = swap.placeholder.clone();
        if !variable.is_empty() {
            self.set(variable, placeholder.as_bytes())?;
        }
        let header = request.spec.header.clone();
        self.add_broker(request, hosts.to_vec(), Auth::Token { swap, header });
        Ok(placeholder)
    }

    pub(super) fn add_broker(
        &mut self,
        request: &Request,
        hosts: Vec<String>,
        auth: Auth,
    ) -> &mut Brokered {
        let (name, origin) = (request.spec.name.clone(), request.origin.clone());
        self.brokered.push_mut(Brokered { name, origin, hosts, auth, trust: Trust::default() })
    }

    /// The placeholder for a value. One value has one, however many hosts it is brokered to.
    pub(super) fn swap(&mut self, name: &str, value: &[u8]) -> Result<Swap> {
        let unfit = |fault: &str| {
            Error::invalid(format!("`{name}` cannot be brokered: its value {fault}"))
                .with_help("hand it over with --cred")
        };
        let value = str::from_utf8(value.trim_ascii()).ok();
        let value = value.filter(|value| !value.contains(char::is_control));
        let value = value.ok_or_else(|| unfit("is not one line of text, as a header needs"))?;
        if value.len() < SHORTEST_ENCODED {
            return Err(unfit("is too short to be scrubbed from responses"));
        }
        if let Some(known) = self.swaps.iter().find(|known| *known.value == value) {
            return Ok(known.clone());
        }
        let swap = Swap { placeholder: new_placeholder(), value: value.to_owned().into() };
        self.conceal(name, value.as_bytes());
        self.swaps.push(swap.clone());
        Ok(swap)
    }

    /// Refuses a policy that brokers a value and hands it over too.
    pub(super) fn check_withheld(&self, policy: &Policy, caller: &Caller) -> Result<()> {
        let passed = policy.rules().iter().filter_map(|(rule, _)| match rule {
            Rule::Env(name, value) => Some(value.as_deref().or(caller.var(name))?.as_bytes()),
            _ => None,
        });
        let granted = self.variables.values().chain(self.files.values()).chain(self.read.values());
        let scrubber = self.scrubber()?;
        let mut contents = passed.chain(granted.map(|content| &content[..]));
        let holds_value = |content: &[u8]| {
            !content.starts_with(PLACEHOLDER.as_bytes()) && scrubber.redact(content) != content
        };
        if contents.any(holds_value) || self.hidden.iter().any(|path| self.read.contains_key(path))
        {
            return Err(Error::invalid(
                "--cred or --env would hand the run a value that --broker keeps from it",
            )
            .with_help("keep one of the two"));
        }
        Ok(())
    }
}

/// The hosts of the preset that has this variable, so that `--broker GH_TOKEN` needs none.
fn usual_hosts(variable: &str, caller: &Caller) -> Result<Vec<String>> {
    let mut presets = super::preset::all().into_iter();
    match presets.find(|(_, preset)| preset.secrets.iter().any(|name| name == variable)) {
        Some((name, preset)) if preset.format == Some(Format::Aws) => {
            Err(Error::invalid("AWS keys sign a request, and are not sent in it")
                .with_help(format!("use `--broker {name}`")))
        }
        Some((_, preset)) => Ok(preset.hosts_for(caller)),
        None => {
            Err(Error::invalid(format!("--broker does not know which host `{variable}` is for"))
                .with_help(format!("name it, as in `--broker {variable}=api.example.com`")))
        }
    }
}

/// Values, each with the variable that gets its placeholder.
type Values = Vec<(String, Secret)>;

/// A preset's user name and values for one host. What was kept for that very host comes first.
fn preset_values(
    request: &Request,
    preset: &Preset,
    files: &[Found],
    (host, is_usual): (&str, bool),
) -> Result<(Option<String>, Values)> {
    let set = |names: &[String]| -> Values {
        let value = |name: &String| Some((name.clone(), source::variable(name, request.caller)?));
        names.iter().filter_map(value).collect()
    };
    let own = if is_usual { &preset.secrets } else { &preset.other_host.secrets };
    let main = own.first().or(preset.secrets.first()).cloned().unwrap_or_default();
    if let Some(value) = request.value()? {
        return match main.is_empty() {
            true => Err(request.takes_no_value()),
            false => Ok((None, vec![(main, value)])),
        };
    }
    if !set(own).is_empty() {
        return Ok((None, set(own)));
    }
    let find = |format| login::find(format, files, (host, is_usual), request.caller);
    if let Some(Login { user, token }) = preset.format.map(find).transpose()?.flatten() {
        return Ok((user, vec![(main, token.as_bytes().to_vec().into())]));
    }
    let mut values = set(&preset.secrets);
    if let Some((_, value)) = values.first().filter(|_| !own.is_empty()) {
        values.push((main, value.clone()));
    }
    Ok((None, values))
}
