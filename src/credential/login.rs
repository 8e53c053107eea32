//! Finds one host's login in a tool's own files, so that it can be brokered without them.

use serde_norway::Value as Yaml;
use zeroize::Zeroizing;

use super::preset::{Format, Found, authority_of};
use super::scan;
use crate::caller::Caller;
use crate::{Error, Result, text};

/// The key under which Docker files the login for its own registry.
pub(super) const DOCKER_HUB: &str = "https://index.docker.io/v1/";

pub(super) struct Login {
    pub user: Option<String>,
    pub token: Zeroizing<String>,
}

impl Login {
    fn token(token: &str) -> Self {
        Self { user: None, token: token.to_owned().into() }
    }
}

impl Found {
    pub fn text(&self) -> Result<&str> {
        text::decode(&self.content, &self.original.display().to_string())
    }
}

/// `host` is `HOST[:PORT]`. `is_usual` says that it is the preset's own.
pub(super) fn find(
    format: Format,
    files: &[Found],
    (host, is_usual): (&str, bool),
    caller: &Caller,
) -> Result<Option<Login>> {
    for file in files {
        let (text, name) = (file.text()?, file.original.display().to_string());
        let login = match format {
            Format::Gh => gh(&parse_yaml(text, &name)?, if is_usual { "github.com" } else { host }),
            Format::Docker => docker(&parse_yaml(text, &name)?, host, is_usual),
            Format::Npmrc => npmrc(text, host, caller),
            Format::Pypirc => pypirc(text, host, is_usual),
            Format::Cargo if is_usual => ini_value(text, "registry", "token").map(Login::token),
            Format::Cargo | Format::Aws | Format::Kube => None,
        };
        if login.is_some() {
            return Ok(login);
        }
    }
    Ok(None)
}

/// Reads YAML, or JSON. The parser's own message is left out, because it can quote the file.
pub(super) fn parse_yaml(text: &str, name: &str) -> Result<Yaml> {
    let parsed = serde_json::from_str(text).or_else(|_| serde_norway::from_str(text));
    parsed.map_err(|error| {
        let line = error.location().map_or(1, |location| location.line());
        Error::invalid(format!("{name}:{line}: this is neither YAML nor JSON"))
    })
}

/// Every `key = value` of an INI file, with its section.
fn ini_entries(text: &str) -> impl Iterator<Item = (&str, &str, &str)> {
    let mut section = "";
    text.split(['\r', '\n']).map(str::trim).filter(|line| !line.starts_with(['#', ';'])).filter_map(
        move |line| {
            if let Some(heading) = line.strip_prefix('[') {
                section = heading.split(']').next().unwrap_or_default().trim();
                return None;
            }
            let (key, value) = line.split_once('=').or_else(|| line.split_once(':'))?;
            let value = value.trim();
            let quoted =
                value.strip_prefix(['"', '\'']).and_then(|rest| rest.split(['"', '\'']).next());
            Some((section, key.trim(), quoted.unwrap_or(value)))
        },
    )
}

pub(super) fn ini_value<'a>(text: &'a str, section: &str, key: &str) -> Option<&'a str> {
    let is_wanted = |entry: &(&str, &str, &str)| {
        entry.0 == section && entry.1.eq_ignore_ascii_case(key) && !entry.2.is_empty()
    };
    ini_entries(text).find(is_wanted).map(|(_, _, value)| value)
}

fn gh(hosts: &Yaml, host: &str) -> Option<Login> {
    hosts[host]["oauth_token"].as_str().map(Login::token)
}

fn docker(config: &Yaml, host: &str, is_usual: bool) -> Option<Login> {
    let host = if is_usual { authority_of(DOCKER_HUB) } else { host };
    let mut logins = config["auths"].as_mapping()?.iter();
    let (_, login) = logins.find(|(url, _)| url.as_str().map(authority_of) == Some(host))?;
    let pair = scan::decode(login["auth"].as_str()?)?;
    let (user, password) = pair.split_once(':')?;
    Some(Login { user: Some(user.into()), ..Login::token(password) })
}

fn npmrc(text: &str, host: &str, caller: &Caller) -> Option<Login> {
    let is_for_host = |key: &str| key.strip_suffix(":_authToken").map(authority_of) == Some(host);
    let (_, _, token) = ini_entries(text).find(|(_, key, _)| is_for_host(key))?;
    match token.strip_prefix("${").and_then(|name| name.strip_suffix('}')) {
        Some(name) => caller.var(name)?.to_str().map(Login::token),
        None => Some(Login::token(token)),
    }
}

fn pypirc(text: &str, host: &str, is_usual: bool) -> Option<Login> {
    let named =
        ini_entries(text).find(|(_, key, url)| *key == "repository" && authority_of(url) == host);
    let section = named.map(|(section, ..)| section).or(is_usual.then_some("pypi"))?;
    let user = ini_value(text, section, "username").map(str::to_owned);
    Some(Login { user, ..Login::token(ini_value(text, section, "password")?) })
}
