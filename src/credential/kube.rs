//! The `kube` preset: a kubeconfig and the files that it refers to.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::json;
use serde_norway::Value as Yaml;

use super::broker::{Auth, Trust};
use super::preset::origin_of;
use super::source::read_granted_file;
use super::spec::Source;
use super::{Credentials, Request, Secret, login};
use crate::paths::without_dots;
use crate::{Error, Result, text};

/// The list, the entry and the key of each setting that names a file.
const REFERENCES: [(&str, &str, &str); 4] = [
    ("clusters", "cluster", "certificate-authority"),
    ("users", "user", "client-certificate"),
    ("users", "user", "client-key"),
    ("users", "user", "tokenFile"),
];
pub(super) const DEFAULT_PATH: &str = ".kube/config";

struct Kubeconfig {
    path: PathBuf,
    content: Secret,
    yaml: Yaml,
}

/// A cluster, user or context, with the file that it stands in.
#[derive(Clone, Copy)]
struct Entry<'a>(&'a Yaml, &'a Kubeconfig);

impl Kubeconfig {
    fn entries(&self, list: &str) -> impl Iterator<Item = &Yaml> {
        self.yaml[list].as_sequence().into_iter().flatten()
    }

    fn references(&self) -> impl Iterator<Item = PathBuf> {
        REFERENCES.iter().flat_map(move |(list, kind, key)| {
            self.entries(list).filter_map(move |entry| Entry(&entry[*kind], self).path(key))
        })
    }
}

impl<'a> Entry<'a> {
    /// As in kubectl, the first file to define a name wins.
    fn find(configs: &'a [Kubeconfig], kind: &str, name: Option<&str>) -> Result<Self> {
        let list = format!("{kind}s");
        let found = configs.iter().find_map(|config| {
            let entry = config.entries(&list).find(|entry| entry["name"].as_str() == name)?;
            Some(Self(&entry[kind], config))
        });
        found.ok_or_else(|| {
            Error::invalid(format!("the kubeconfig has no current {kind}"))
                .with_help("choose one with `kubectl config use-context`")
        })
    }

    fn text(self, key: &str) -> Option<&'a str> {
        self.0[key].as_str().filter(|text| !text.is_empty())
    }

    /// A relative path starts beside the kubeconfig that holds it. kubectl resolves `..` in its text.
    fn path(self, key: &str) -> Option<PathBuf> {
        Some(without_dots(&self.1.path.with_file_name("").join(self.text(key)?)))
    }

    /// The content of `KEY-data`, or of the file that `KEY` names.
    fn data(self, key: &str) -> Result<Option<Secret>> {
        let Some(data) = self.text(&format!("{key}-data")) else {
            return self.path(key).map(|path| read_granted_file(&path)).transpose();
        };
        let malformed =
            |_| Error::invalid(format!("{key}-data is not base64")).at(self.1.path.display());
        let data: String = data.split_whitespace().collect();
        Ok(Some(BASE64_STANDARD.decode(data).map_err(malformed)?.into()))
    }
}

fn load(request: &Request) -> Result<Vec<Kubeconfig>> {
    let caller = request.caller;
    let paths: Vec<PathBuf> = match (&request.spec.source, caller.var("KUBECONFIG")) {
        (Some(Source::File(path)), _) => vec![path.clone()],
        (Some(_), _) => return Err(request.takes_no_value()),
        (None, Some(list)) => std::env::split_paths(list).collect(),
        (None, None) => Vec::from_iter(caller.home().map(|home| home.join(DEFAULT_PATH))),
    };
    let mut configs = Vec::new();
    for path in paths.iter().filter_map(|path| std::path::absolute(path).ok()) {
        let path = without_dots(&path);
        if path.is_file() {
            let (content, name) = (read_granted_file(&path)?, path.display().to_string());
            let yaml = login::parse_yaml(text::decode(&content, &name)?, &name)?;
            configs.push(Kubeconfig { path, content, yaml });
        }
    }
    if configs.is_empty() {
        let tried: Vec<_> =
            paths.iter().map(|path| format!("; there is none at {}", path.display())).collect();
        return Err(Error::invalid("the credential `kube` is not set")
            .with_help(format!("point KUBECONFIG at a kubeconfig{}", tried.concat())));
    }
    Ok(configs)
}

fn current_context(configs: &[Kubeconfig]) -> Result<(&str, Entry<'_>)> {
    let name =
        configs.iter().find_map(|config| Entry(&config.yaml, config).text("current-context"));
    Ok((name.unwrap_or_default(), Entry::find(configs, "context", name)?))
}

impl Credentials {
    pub(super) fn grant_kube(&mut self, request: &Request) -> Result<()> {
        let configs = load(request)?;
        for config in &configs {
            self.scan("kube", &config.content);
            self.read.insert(config.path.clone(), config.content.clone());
            // A folder is never granted, whatever the file says.
            for path in config.references().filter(|path| path.is_file()) {
                let content = read_granted_file(&path)?;
                match content.trim_ascii() {
                    token if !token.contains(&b'\n') => self.conceal("kube", token),
                    _ => self.scan("kube", &content),
                }
                self.read.insert(path, content);
            }
        }
        let cluster = current_context(&configs)
            .and_then(|(_, context)| Entry::find(&configs, "cluster", context.text("cluster")));
        self.hosts.extend(cluster.ok().and_then(|cluster| cluster.text("server")).map(origin_of));
        let list = std::env::join_paths(configs.iter().map(|config| &config.path))
            .map_err(|_| Error::invalid("the path of a kubeconfig cannot hold a colon"))?;
        self.set("KUBECONFIG", &OsString::into_vec(list))
    }

    /// Gives the run a kubeconfig of the current context alone, with a placeholder for its login.
    pub(super) fn broker_kube(&mut self, request: &Request) -> Result<()> {
        let configs = load(request)?;
        let (name, context) = current_context(&configs)?;
        let cluster = Entry::find(&configs, "cluster", context.text("cluster"))?;
        let user = Entry::find(&configs, "user", context.text("user"))?;
        let server = match (request.spec.hosts.first(), cluster.text("server")) {
            (Some(host), _) if host.contains("://") => host.clone(),
            (Some(host), _) => format!("https://{host}"),
            (None, Some(server)) => server.to_owned(),
            (None, None) => return Err(Error::invalid("the current cluster has no server")),
        };
        let (auth, login) = self.kube_login(user)?;
        let trust = Trust {
            authorities: cluster.data("certificate-authority")?.map(|pem| pem.to_vec()),
            server_name: cluster.text("tls-server-name").map(str::to_owned),
        };
        let hosts = match request.spec.hosts.is_empty() {
            true => vec![origin_of(&server)],
            false => request.spec.hosts.clone(),
        };
        self.add_broker(request, hosts, auth).trust = trust;
        self.hidden.extend(configs.iter().map(|config| config.path.clone()));
        self.hidden.extend(["client-key", "tokenFile"].iter().filter_map(|key| user.path(key)));

        let context =
            json!({"cluster": name, "user": name, "namespace": context.text("namespace")});
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": name,
            "contexts": [{"name": name, "context": context}],
            "clusters": [{"name": name, "cluster": {"server": server}}],
            "users": [{"name": name, "user": login}],
        });
        self.files.insert(DEFAULT_PATH.into(), config.to_string().into_bytes().into());
        self.pointers.insert("KUBECONFIG".into(), DEFAULT_PATH.into());
        Ok(())
    }

    /// What the proxy does for this user, and the user as the run sees it.
    fn kube_login(&mut self, user: Entry) -> Result<(Auth, serde_json::Value)> {
        let token = match user.path("tokenFile") {
            Some(path) => Some(read_granted_file(&path)?),
            None => user.text("token").map(|token| token.as_bytes().to_vec().into()),
        };
        if let Some(token) = token {
            let swap = self.swap("kube", &token)?;
            let login = json!({"token": swap.placeholder});
            return Ok((Auth::Token { swap, header: None }, login));
        }
        if let (Some(chain), Some(key)) =
            (user.data("client-certificate")?, user.data("client-key")?)
        {
            self.scan("kube", &key);
            // With no login at all, kubectl asks for a password.
            let placeholder = super::broker::new_placeholder();
            let login = json!({"token": placeholder});
            return Ok((Auth::Certificate { placeholder, chain: chain.to_vec(), key }, login));
        }
        if let Some(password) = user.text("password") {
            let swap = self.swap("kube", password.as_bytes())?;
            let login = json!({"username": user.text("username"), "password": swap.placeholder});
            return Ok((Auth::Token { swap, header: None }, login));
        }
        Err(Error::invalid("the kubeconfig's current user has no token, certificate or password")
            .with_help(
                "fumehood runs no login plugin; store a token with \
                 `kubectl config set-credentials`, or use `--cred kube`",
            ))
    }
}
