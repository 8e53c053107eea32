//! The presets of `policies/credentials.toml`, and where their files lie.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::{Secret, source};
use crate::caller::Caller;
use crate::{Error, Result};

const PRESETS: &str = include_str!("../../policies/credentials.toml");
const MOST_FILES_IN_FOLDER: usize = 256;

/// The file's opening comment explains each field.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct Preset {
    pub description: String,
    pub secrets: Vec<String>,
    pub settings: Vec<String>,
    pub files: Vec<Location>,
    pub socket: Option<String>,
    pub hosts: Vec<String>,
    pub host_from: Vec<String>,
    pub format: Option<Format>,
    pub hint: Option<String>,
    pub broker: StandIns,
    pub other_host: OtherHost,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Format {
    Aws,
    Cargo,
    Docker,
    Gh,
    Kube,
    Npmrc,
    Pypirc,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct StandIns {
    pub set: BTreeMap<String, String>,
    pub write: BTreeMap<PathBuf, String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct OtherHost {
    pub secrets: Vec<String>,
    pub set: BTreeMap<String, String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Location {
    pub path: PathBuf,
    #[serde(default)]
    from: Vec<String>,
}

/// One of a preset's files that the caller has.
pub(super) struct Found {
    pub original: PathBuf,
    /// Where its copy goes, relative to the run's HOME.
    pub path: PathBuf,
    /// The variable that named it.
    pub variable: Option<String>,
    pub content: Secret,
}

pub(super) fn all() -> BTreeMap<String, Preset> {
    toml::from_str(PRESETS).expect("a test loads the presets")
}

impl Preset {
    pub fn named(name: &str) -> Option<Self> {
        // Most variables are in capitals, and need not pay for reading the presets.
        name.starts_with(|c: char| c.is_ascii_lowercase()).then(|| all().remove(name))?
    }

    pub fn all_secrets(&self) -> impl Iterator<Item = &String> {
        self.secrets.iter().chain(&self.other_host.secrets)
    }

    /// The hosts that the tool talks to, as the caller has set it up.
    pub fn hosts_for(&self, caller: &Caller) -> Vec<String> {
        let chosen = self.host_from.iter().find_map(|name| caller.var(name)?.to_str());
        match chosen.filter(|url| !self.is_usual_host(url)) {
            Some(url) => vec![origin_of(url)],
            None => self.hosts.clone(),
        }
    }

    pub fn is_usual_host(&self, url: &str) -> bool {
        self.hosts.iter().any(|usual| usual.eq_ignore_ascii_case(authority_of(url)))
    }

    pub fn find_files(&self, caller: &Caller) -> Result<Vec<Found>> {
        let mut found = Vec::new();
        for location in &self.files {
            let Some((original, variable)) = location.original(caller) else { continue };
            for (original, path) in files_at(original, &location.path)? {
                let content = source::read_granted_file(&original)?;
                found.push(Found { original, path, variable: variable.clone(), content });
            }
        }
        Ok(found)
    }

    /// The error for a preset of which the caller has no part. Its help lists the places.
    pub fn not_set(&self, name: &str, caller: &Caller) -> Error {
        self.lacking(format!("the credential `{name}` is not set"), caller)
    }

    pub fn lacking(&self, message: String, caller: &Caller) -> Error {
        let variables = self.all_secrets().chain(&self.socket).cloned();
        let files = self.files.iter().filter_map(|location| location.original(caller));
        let places: Vec<_> =
            variables.chain(files.map(|(path, _)| path.display().to_string())).collect();
        let hint = self.hint.as_ref().map(|hint| format!("; {hint}")).unwrap_or_default();
        Error::invalid(message).with_help(format!("it is taken from {}{hint}", places.join(", ")))
    }
}

impl Location {
    fn original(&self, caller: &Caller) -> Option<(PathBuf, Option<String>)> {
        let named = self.from.iter().find_map(|template| {
            let template = template.strip_prefix('$')?;
            let (name, rest) = template.split_once('/').unwrap_or((template, ""));
            let base = std::path::absolute(caller.expand_home(caller.var(name)?.as_ref())).ok()?;
            Some(if rest.is_empty() { (base, Some(name.into())) } else { (base.join(rest), None) })
        });
        named.or_else(|| Some((caller.home()?.join(&self.path), None)))
    }
}

/// The file at `original`, or the files in that folder, each with the place of its copy.
fn files_at(original: PathBuf, copy: &Path) -> Result<Vec<(PathBuf, PathBuf)>> {
    if !original.is_dir() {
        return Ok(Vec::from_iter(original.is_file().then(|| (original, copy.to_owned()))));
    }
    let entries = fs::read_dir(&original)
        .map_err(|cause| Error::io(format_args!("list {}", original.display()), cause))?;
    let files: Vec<_> = entries
        .flatten()
        .filter(|entry| entry.path().is_file())
        .map(|entry| (entry.path(), copy.join(entry.file_name())))
        .collect();
    if files.len() > MOST_FILES_IN_FOLDER {
        let folder = original.display();
        return Err(Error::invalid(format!("{folder} holds over {MOST_FILES_IN_FOLDER} files"))
            .with_help("remove those that are stale"));
    }
    Ok(files)
}

/// `HOST[:PORT]` of a URL, or of a host that is written alone. Port 443 is left out.
pub(super) fn authority_of(url: &str) -> &str {
    let rest = url.split_once("//").map_or(url, |(_, rest)| rest);
    let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
    let authority = authority.rsplit('@').next().unwrap_or_default().trim();
    authority.strip_suffix(":443").unwrap_or(authority)
}

/// The host of a URL as `--allow-host` takes it.
pub(super) fn origin_of(url: &str) -> String {
    let authority = authority_of(url);
    let has_port = authority.rsplit(']').next().is_some_and(|end| end.contains(':'));
    let port = if url.starts_with("http://") && !has_port { ":80" } else { "" };
    format!("{authority}{port}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_preset_loads_and_is_described() {
        let presets = all();
        let names = "anthropic aws cargo docker gcloud github kube npm openai pypi ssh-agent";
        assert!(presets.keys().eq(names.split(' ')));
        assert!(presets.values().all(|preset| !preset.description.is_empty()));
    }

    #[test]
    fn a_url_gives_its_host_and_no_login() {
        assert_eq!(origin_of("https://me:secret@example.test:443/v1?a=b"), "example.test");
        assert_eq!(origin_of("http://example.test/v1"), "example.test:80");
        assert_eq!(origin_of("http://[::1]:8080"), "[::1]:8080");
        assert_eq!(origin_of("example.test:8443"), "example.test:8443");
    }
}
