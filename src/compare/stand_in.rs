//! The user's policy, carried over to a scratch world.
//!
//! Paths in the real project and HOME become the same paths in the scratch ones, and every variable
//! or credential that the policy passes gets an invented value.

use std::os::unix::net::UnixListener;
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::matrix::Claim;
use super::probes::Subject;
use super::world::World;
use crate::caller::Caller;
use crate::credential::{self, spec};
use crate::paths::without_dots;
use crate::policy::hidden::HiddenPatterns;
use crate::policy::keys::to_toml;
use crate::policy::{Origin, Rule, each, last};
use crate::{Policy, Result};

/// No variable satisfies these two presets, so each gets the least file that does.
const KUBECONFIG: &str = "apiVersion: v1\nkind: Config\ncurrent-context: c\n\
    clusters: [{name: c, cluster: {server: \"https://cluster.invalid\"}}]\n\
    contexts: [{name: c, context: {cluster: c, user: u}}]\n\
    users: [{name: u, user: {token: {}}}]\n";
const DOCKER_CONFIG: &str = r#"{"auths": {"https://index.docker.io/v1/": {"auth": "{}"}}}"#;

/// The user's own folders.
pub(super) struct Places {
    /// Where relative paths start.
    pub workdir: PathBuf,
    home: Option<PathBuf>,
    caller: Caller,
}

impl Places {
    pub fn of(policy: &Policy) -> Result<Self> {
        let caller = Caller::current();
        let workdir = policy.real_project(&caller)?;
        Ok(Self { workdir, home: caller.home().map(resolved), caller })
    }

    /// HOME, or a folder above it, is never a project.
    pub fn project(&self) -> Option<&Path> {
        let holds_home = self.home.as_ref().is_some_and(|home| home.starts_with(&self.workdir));
        (!holds_home && self.workdir.parent().is_some()).then_some(&self.workdir)
    }

    /// What stands for `path` in `world`. A path that is none of the user's folders stays itself.
    fn carry_over(&self, path: &Path, world: &World) -> Vec<PathBuf> {
        if !path.components().any(|part| part == Component::ParentDir) {
            if let Ok(rest) = path.strip_prefix("~") {
                return vec![resolved(&world.home.join(rest))];
            } else if path.is_relative() {
                return vec![resolved(&world.project.join(path))];
            }
        }
        let path = resolved(&self.workdir.join(self.caller.expand_home(path)));
        if let Some(rest) = self.project().and_then(|project| path.strip_prefix(project).ok()) {
            return vec![resolved(&world.project.join(rest))];
        }
        let mut stand_ins = match self.home.as_ref().map(|home| (path.strip_prefix(home), home)) {
            Some((Ok(rest), _)) => vec![resolved(&world.home.join(rest))],
            Some((_, home)) if home.starts_with(&path) => vec![world.home.clone()],
            _ if self.workdir.starts_with(&path) => Vec::new(),
            _ => vec![path.clone()],
        };
        if self.workdir.starts_with(&path) {
            stand_ins.extend(world.project.parent().map(Path::to_owned));
        }
        if !stand_ins.contains(&path) {
            stand_ins.extend(world.shared.iter().filter(|ours| ours.starts_with(&path)).cloned());
        }
        stand_ins
    }

    fn carry_over_pattern(&self, glob: &str, world: &World) -> String {
        let moves = [(self.project(), &world.project), (self.home.as_deref(), &world.home)];
        let moved = moves.into_iter().find_map(|(real, scratch)| {
            let rest = glob.strip_prefix(real?.to_str()?)?.strip_prefix('/')?;
            Some(format!("{}/{rest}", globset::escape(scratch.to_str()?)))
        });
        moved.unwrap_or_else(|| glob.to_owned())
    }
}

/// Without links where the path exists, and without `.` and `..` in any case.
fn resolved(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| without_dots(path))
}

pub(super) struct StandIn {
    policy: Policy,
    patterns: HiddenPatterns,
    /// What `--env` and `--cred` hand over.
    handed_over: Vec<Subject>,
}

impl StandIn {
    /// Call it once the baits are planted, as it makes whatever else the policy names.
    pub fn new(asked: &Policy, places: &Places, world: &mut World) -> io::Result<Self> {
        let (mut policy, mut handed_over) = (asked.clone(), Vec::new());
        policy.retain(|_| false);
        policy.push(Rule::Project(Some(world.project.clone())), Origin::Code);
        for (rule, origin) in asked.rules() {
            let rules = match rule {
                _ if *origin == Origin::Preset("default") => continue,
                Rule::Mode(_) | Rule::Retention(_) | Rule::StoreQuota(_) => continue,
                Rule::Project(dir) => {
                    vec![Rule::Project(dir.as_ref().map(|_| world.project.clone()))]
                }
                Rule::Read(path) => {
                    grants(path, places, world)?.into_iter().map(Rule::Read).collect()
                }
                Rule::Write(path) => {
                    grants(path, places, world)?.into_iter().map(Rule::Write).collect()
                }
                Rule::Hide(glob) => vec![Rule::Hide(places.carry_over_pattern(glob, world))],
                Rule::Unhide(glob) => vec![Rule::Unhide(places.carry_over_pattern(glob, world))],
                Rule::Settings(file) => {
                    vec![Rule::Settings(std::path::absolute(places.caller.expand_home(file))?)]
                }
                Rule::UpstreamCa(file) => {
                    vec![Rule::UpstreamCa(std::path::absolute(places.caller.expand_home(file))?)]
                }
                Rule::Env(name, None) => {
                    handed_over.push(invent_variable(&name.to_string_lossy(), world));
                    vec![rule.clone()]
                }
                Rule::Cred(text) => {
                    let name = spec::parse_cred(text.as_bytes()).map_err(io::Error::other)?.name;
                    handed_over.extend(invent_credential(&name, world)?);
                    vec![Rule::Cred(name)]
                }
                Rule::Broker(text) => vec![invent_brokered(text, world)?],
                _ => vec![rule.clone()],
            };
            rules.into_iter().for_each(|rule| policy.push(rule, Origin::Code));
        }
        let patterns = HiddenPatterns::new(&policy, Some(&world.home)).map_err(io::Error::other)?;
        Ok(Self { policy, patterns, handed_over })
    }

    /// Passthrough would refuse these, and its column is there to show what they prevent. This is
    /// for the probes alone, which are harmless.
    pub fn drop_what_needs_a_boundary(&mut self) {
        use Rule::*;
        self.policy.retain(|rule| {
            let is_of_files = matches!(rule, Hide(_) | Overlay(_) | Settings(_) | Deny(_));
            let is_of_hosts = matches!(rule, Net(_) | AllowHost(_) | Forward(_) | Broker(_));
            !(is_of_files || is_of_hosts || matches!(rule, Require(_)))
        });
    }

    /// The policy and `further` rules as TOML files. In one file `unhide` always wins, so each
    /// `unhide` ends a file.
    pub fn files(&self, further: &[Rule]) -> Vec<String> {
        let rules: Vec<_> =
            self.policy.rules().iter().map(|(rule, _)| rule).chain(further).collect();
        let files = rules.split_inclusive(|rule| matches!(rule, Rule::Unhide(_)));
        files.map(|rules| to_toml(rules.iter().copied())).collect()
    }

    /// Whether the user's policy itself allows a leak of `subject`.
    pub fn asks_for(&self, subject: &Subject, claim: Option<Claim>) -> bool {
        let waived = claim == Some(Claim::Waived);
        self.handed_over.contains(subject)
            || match subject {
                Subject::Variable(_) => false,
                Subject::Read(path) => self.readable().any(|grant| {
                    path == grant
                        || path.starts_with(grant)
                            && !self.patterns.judge_path(grant, path, false).hidden
                }),
                Subject::Hidden(path) => {
                    self.readable().filter(|grant| path.starts_with(grant)).any(|grant| {
                        let verdict = self.patterns.judge_path(grant, path, false);
                        verdict.by_user && !verdict.hidden
                    })
                }
                Subject::Write(path) => self.is_writable(path),
                Subject::Socket(path) => waived || self.is_writable(path),
                Subject::Guarantee => waived,
            }
    }

    fn readable(&self) -> impl Iterator<Item = &PathBuf> {
        let grants =
            each!(self.policy, Read).chain(each!(self.policy, Write)).map(|(path, _)| path);
        grants.chain(last!(self.policy, Project).and_then(Option::as_ref))
    }

    fn is_writable(&self, path: &Path) -> bool {
        each!(self.policy, Write).any(|(grant, _)| path.starts_with(grant))
    }
}

/// The stand-ins for a granted path, made if the scratch world lacks them.
fn grants(path: &Path, places: &Places, world: &World) -> io::Result<Vec<PathBuf>> {
    let stand_ins = places.carry_over(path, world);
    let is_file = places.workdir.join(places.caller.expand_home(path)).is_file();
    for lacking in stand_ins.iter().filter(|path| path.starts_with(&world.root) && !path.exists()) {
        match lacking.parent() {
            Some(folder) if is_file => {
                fs::create_dir_all(folder).and_then(|()| fs::write(lacking, ""))?
            }
            _ => fs::create_dir_all(lacking)?,
        }
    }
    Ok(stand_ins)
}

fn invent_variable(name: &str, world: &mut World) -> Subject {
    if !world.env.contains_key(std::ffi::OsStr::new(name)) {
        world.variable(name);
    }
    Subject::Variable(name.to_owned())
}

/// Plants what `--cred name` needs, and gives all that it hands over.
fn invent_credential(name: &str, world: &mut World) -> io::Result<Vec<Subject>> {
    let parts = credential::parts(name);
    let mut subjects: Vec<_> =
        parts.variables.iter().map(|name| invent_variable(name, world)).collect();
    subjects.extend(parts.files.iter().map(|file| Subject::Read(world.home.join(file))));
    if name == "kube" {
        subjects.push(world.secret("~/.kube/config", KUBECONFIG, Subject::Read)?.subject);
    } else if name == "docker" {
        let place = "~/.docker/config.json";
        let login = format!("me:{}", world.canary(place, Subject::Read(world.path(place))).value);
        world.file(place, &DOCKER_CONFIG.replace("{}", &BASE64_STANDARD.encode(login)))?;
    }
    if let Some(variable) = parts.socket {
        let unused = world.path("~/invented.sock");
        let socket = PathBuf::from(&world.env.entry(variable.into()).or_insert(unused.into()));
        if !socket.exists() {
            world.keep(UnixListener::bind(&socket)?);
        }
        subjects.push(Subject::Socket(socket));
    }
    Ok(subjects)
}

/// The same `--broker`, less any file or descriptor that holds the real value.
fn invent_brokered(text: &str, world: &mut World) -> io::Result<Rule> {
    let spec = spec::parse_broker(text.as_bytes()).map_err(io::Error::other)?;
    invent_credential(&spec.name, world)?;
    let header = spec.header.map(|name| format!("header={name}"));
    let items: Vec<_> = spec.hosts.into_iter().chain(header).collect();
    Ok(Rule::Broker(if items.is_empty() {
        spec.name
    } else {
        format!("{}={}", spec.name, items.join(","))
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn carried(policy: &Policy) -> (World, StandIn) {
        let mut world = World::new(&std::env::temp_dir(), Path::new("/bin/true")).unwrap();
        let (workdir, home) = ("/nowhere/me/code/app".into(), Some("/nowhere/me".into()));
        let places = Places {
            workdir,
            home,
            caller: Caller { env: [("HOME".into(), "/nowhere/me".into())].into() },
        };
        let stand_in = StandIn::new(policy, &places, &mut world).unwrap();
        (world, stand_in)
    }

    #[test]
    fn no_real_folder_of_the_user_is_granted() {
        for (asked, expected) in [
            ("build", &["work/project/build"][..]),
            ("/nowhere/me/code/app/src", &["work/project/src"]),
            ("~/.cache", &["home/.cache"]),
            ("/nowhere/me/data", &["home/data"]),
            ("../lib", &["home/code/lib"]),
            ("~/../me/data", &["home/data"]),
            ("..", &["home/code", "work"]),
            ("/", &["home", "work"]),
            ("/usr/share", &["/usr/share"]),
        ] {
            let (world, stand_in) = carried(&Policy::default().read(asked));
            let granted: Vec<_> =
                each!(stand_in.policy, Read).map(|(path, _)| path.clone()).collect();
            assert_eq!(granted, Vec::from_iter(expected.iter().map(|path| world.root.join(path))));
        }
    }

    #[test]
    fn the_files_load_as_the_same_rules_in_the_same_order() {
        let text = "forward = [80, 81]\noverlay = true\nmemory = 1234567\ntimeout = 0.25\nproject = false\n\
                    env = ['A=b \"c\"']\n[permissions]\ndeny = ['Bash(rm *)']";
        let (world, stand_in) =
            carried(&Policy::from_toml(text).unwrap().unhide("*.pem").hide("a.pem"));
        let mut loaded = Policy::default();
        loaded.retain(|_| false);
        for file in stand_in.files(&[]) {
            loaded = loaded.layer(world.file("policy.toml", &file).unwrap()).unwrap();
        }
        let rules =
            |policy: &Policy| Vec::from_iter(policy.rules().iter().map(|(rule, _)| rule.clone()));
        let (written, loaded) = (rules(&stand_in.policy), rules(&loaded));
        assert!(written[1..].iter().all(|rule| loaded.contains(rule)), "{loaded:?}");
        assert!(loaded.ends_with(&[Rule::Unhide("*.pem".into()), Rule::Hide("a.pem".into())]));
    }
}
