//! `fumehood policy show`, `list` and `schema`

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::json;

use super::policy_args::PolicyArgs;
use super::print;
use crate::plan::{Access, Plan, Reason, Source};
use crate::policy::keys;
use crate::policy::{Rule, file};
use crate::{
    AppliedLimit, Guarantee, Guarantees, Limit, Mode, Payload, Policy, Result, Sandbox, credential,
};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub(super) enum Command {
    /// The resolved policy, each rule with its origin, and the plan that would be launched
    #[command(after_help = "Example:\n  fumehood policy show --policy strict -r data --memory 1G")]
    Show {
        /// Print JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        policy: Box<PolicyArgs>,
    },
    /// The built-in policies and credential presets
    #[command(after_help = "Example:\n  fumehood policy list --json")]
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// A JSON Schema for policy files
    #[command(after_help = "Example:\n  fumehood policy schema > fumehood.schema.json")]
    Schema {
        /// Accepted for symmetry; the schema is always JSON
        #[arg(long)]
        json: bool,
    },
}

impl Command {
    pub fn run(self) -> Result<u8> {
        match self {
            Self::Show { json, policy } => show(&super::open_sandbox(policy.to_policy()?)?, json),
            Self::List { json } => list(json),
            Self::Schema { .. } => print::line(format_args!("{:#}", keys::schema())),
        }
        .map(|()| 0)
    }
}

fn list(as_json: bool) -> Result<()> {
    let policies = file::PRESETS
        .iter()
        .map(|(name, text)| (name.to_string(), file::description(text)))
        .collect();
    let lists: [Vec<_>; 2] = [policies, credential::presets()];
    if as_json {
        let entry = |(name, description)| json!({"name": name, "description": description});
        let [policies, credentials] =
            lists.map(|list| list.into_iter().map(entry).collect::<Vec<_>>());
        return print::json(
            &json!({"schema": 1, "policies": policies, "credentials": credentials}),
        );
    }
    let [policies, credentials] =
        lists.map(|list| section(list.into_iter().map(|(name, about)| vec![name, about])));
    print::line(format_args!(
        "Policies, for --policy:\n{policies}\n\nCredentials, for --cred and --broker:\n{credentials}"
    ))
}

#[derive(Serialize)]
struct Shown {
    schema: u32,
    mode: Mode,
    project: Option<String>,
    rules: Vec<ShownRule>,
    guarantees: Guarantees,
    limits: BTreeMap<Limit, AppliedLimit>,
    grants: Vec<ShownGrant>,
    hidden: Vec<ShownHidden>,
    protected: Vec<String>,
    /// Names only.
    environment: Vec<String>,
    notes: Vec<String>,
}

#[derive(Serialize)]
struct ShownRule {
    key: &'static str,
    value: String,
    origin: String,
}

#[derive(Serialize)]
struct ShownGrant {
    path: String,
    access: Access,
    origin: String,
}

#[derive(Serialize)]
struct ShownHidden {
    path: String,
    reason: Reason,
}

fn show(sandbox: &Sandbox, as_json: bool) -> Result<()> {
    let prepared = sandbox.prepare(&Payload::program("/bin/sh")).inherit_output().rehearse()?;
    let mut shown = Shown::new(sandbox, &prepared.plan);
    shown.notes.extend(prepared.fallback);
    let text = if as_json { print::to_json(&shown)? } else { shown.text() };
    print::line(String::from_utf8_lossy(&sandbox.redactor().redact(text.as_bytes())))
}

/// The rules that no later one replaces.
fn rules_in_force(policy: &Policy) -> Vec<ShownRule> {
    let mut rules: Vec<ShownRule> = Vec::new();
    for (rule, origin) in policy.rules() {
        let (key, mut value) = rule.spelling();
        if let Rule::Env(name, Some(set)) = rule
            && credential::looks_secret(name, Some(set))
        {
            value = format!("{}=[redacted]", name.display());
        }
        rules.retain(|earlier| keys::adds_up(key) || earlier.key != key);
        rules.push(ShownRule { key, value, origin: origin.to_string() });
    }
    rules
}

fn section(rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let table = print::columns(rows);
    table.lines().map(|line| format!("  {line}")).collect::<Vec<_>>().join("\n")
}

impl Shown {
    fn new(sandbox: &Sandbox, plan: &Plan) -> Self {
        let (view, text) = (&plan.view, |path: &std::path::Path| path.display().to_string());
        let grants = view.grants.list.iter().map(|grant| ShownGrant {
            path: text(&grant.path),
            access: grant.access,
            origin: grant.source.to_string(),
        });
        let names =
            plan.env.strings().iter().filter_map(|variable| {
                Some(variable.to_string_lossy().split_once('=')?.0.to_owned())
            });
        Self {
            schema: 1,
            mode: plan.mode,
            project: sandbox.project().map(text),
            rules: rules_in_force(sandbox.policy()),
            guarantees: plan.guarantees.clone(),
            limits: plan.limits.applied.clone(),
            grants: grants.collect(),
            hidden: view
                .hidden
                .iter()
                .map(|hidden| ShownHidden { path: text(&hidden.path), reason: hidden.reason })
                .collect(),
            protected: view
                .protection
                .read_only
                .iter()
                .chain(&view.protection.absent)
                .map(|path| text(path))
                .collect(),
            environment: names.collect(),
            notes: sandbox.basis.notes.clone(),
        }
    }

    fn text(&self) -> String {
        let word = |value: serde_json::Value| value.as_str().unwrap_or_default().to_owned();
        let names = |standing: &str, list: &[Guarantee]| {
            let names: Vec<_> = list.iter().map(|guarantee| guarantee.name()).collect();
            (!list.is_empty()).then(|| vec![standing.to_owned(), names.join(" ")])
        };
        let Guarantees { enforced, waived, missing } = &self.guarantees;
        let (system, chosen): (Vec<_>, Vec<_>) =
            self.grants.iter().partition(|grant| grant.origin == Source::System.to_string());
        let grants = chosen
            .iter()
            .map(|grant| vec![word(json!(grant.access)), grant.path.clone(), grant.origin.clone()]);
        let system = (!system.is_empty()).then(|| {
            vec![
                "read".into(),
                format!("{} system paths", system.len()),
                "--json lists them".into(),
            ]
        });
        let sections =
            [
                (
                    "Rules",
                    section(self.rules.iter().map(|rule| {
                        vec![rule.key.into(), rule.value.clone(), rule.origin.clone()]
                    })),
                ),
                (
                    "Guarantees",
                    section(
                        [
                            names("enforced", enforced),
                            names("waived", waived),
                            names("missing", missing),
                        ]
                        .into_iter()
                        .flatten(),
                    ),
                ),
                (
                    "Limits",
                    section(self.limits.iter().map(|(limit, applied)| {
                        vec![
                            limit.to_string(),
                            limit.spell(applied.value),
                            applied.mechanism.to_string(),
                        ]
                    })),
                ),
                ("Grants", section(grants.chain(system))),
                (
                    "Hidden",
                    section(
                        self.hidden
                            .iter()
                            .map(|hidden| vec![hidden.path.clone(), word(json!(hidden.reason))]),
                    ),
                ),
                ("Protected", section(self.protected.iter().map(|path| vec![path.clone()]))),
                ("Variables", section([vec![self.environment.join(" ")]])),
                ("Notes", section(self.notes.iter().map(|note| vec![note.clone()]))),
            ];
        let sections = sections
            .iter()
            .filter(|(_, rows)| !rows.is_empty())
            .map(|(title, rows)| format!("\n\n{title}\n{rows}"));
        format!("Mode: {}{}", self.mode, sections.collect::<String>())
    }
}
