//! Gathers what one launch needs: its mode, its resources on the host, and its plan.

use std::path::Path;

use super::Sandbox;
use crate::language::{self, Recipe, Snippet, Surroundings};
use crate::paths::real_path;
use crate::payload::Subject;
use crate::plan::{self, Access, AskedLimits, Plan, Request, check_options};
use crate::supervise::{Cgroups, Resources, Scratch};
use crate::supplies::Layout;
use crate::sys::host::Host;
use crate::{Mode, Payload, Result};

/// How the note starts that says why `auto` chose `confined`.
pub(crate) const FALLBACK: &str = "running confined";

pub(crate) struct Prepared {
    pub plan: Plan,
    pub resources: Resources,
    pub layout: Layout,
    #[cfg(feature = "proxy")]
    pub gateway: Option<crate::egress::Gateway>,
    /// Why `auto` chose `confined`, and what is missing for it.
    pub fallback: Option<String>,
}

impl Sandbox {
    pub(super) fn plan(
        &self,
        payload: &Payload,
        workdir: Option<&Path>,
        limits: &AskedLimits,
    ) -> Result<Prepared> {
        let host = self.host().clone();
        let mode = self.choose_mode(&host)?;
        let scratch = (mode != Mode::Isolated)
            .then(|| Scratch::create(self.caller(), payload.is_snippet()))
            .transpose()?;
        let layout = match &scratch {
            Some(scratch) => scratch.layout.clone(),
            None => plan::isolated_layout(|path| self.basis.grants.governing(path).is_some()),
        };
        let workdir = workdir.unwrap_or(&layout.home);
        let recipe = self.surroundings(mode, &layout, workdir, |at| self.recipe(payload, at))?;
        #[cfg_attr(not(feature = "proxy"), allow(unused_mut))]
        let (mut credentials, mut listen) = (self.credentials.supplies(&layout), Vec::new());
        #[cfg(feature = "proxy")]
        let gateway = self.egress.as_ref().map(|egress| egress.prepare(&layout)).transpose()?.map(
            |(gateway, supplies)| {
                credentials.extend(supplies);
                listen = gateway.ports();
                gateway
            },
        );
        let resources = Resources { cgroups: Cgroups::create(limits), scratch };
        let by_cgroup = &resources.cgroups.enforced;
        let request = Request {
            mode,
            layout: &layout,
            workdir,
            recipe,
            credentials,
            listen,
            limits,
            by_cgroup,
        };
        let plan = Plan::new(&self.basis, &host, request)?;
        let fallback = host.namespace_failure.map(|cause| {
            let missing: Vec<_> =
                plan.guarantees.missing.iter().map(|guarantee| guarantee.name()).collect();
            format!("{FALLBACK}, without {}: {cause} (see `fumehood doctor`)", missing.join(", "))
        });
        Ok(Prepared {
            plan,
            resources,
            layout,
            #[cfg(feature = "proxy")]
            gateway,
            fallback,
        })
    }

    fn choose_mode(&self, host: &Host) -> Result<Mode> {
        match (self.policy().asked_mode(), host.namespace_failure.clone()) {
            (Mode::Auto | Mode::Isolated, None) => Ok(Mode::Isolated),
            (Mode::Isolated, Some(cause)) => Err(cause.at("cannot use --mode isolated")),
            (Mode::Auto, Some(cause)) => match check_options(&self.basis, Mode::Confined) {
                Ok(()) => Ok(Mode::Confined),
                Err(refusal) => Err(cause
                    .at(format_args!("{refusal}, and isolated is out of reach"))
                    .with_help("`fumehood doctor` prints the fix for this host")),
            },
            (mode, _) => Ok(mode),
        }
    }

    pub(crate) fn surroundings<T>(
        &self,
        mode: Mode,
        layout: &Layout,
        workdir: &Path,
        work: impl FnOnce(&Surroundings) -> T,
    ) -> T {
        let grants = &self.basis.grants;
        work(&Surroundings {
            caller: self.caller(),
            project: self.project(),
            readable: &grants.named(Access::Read),
            writable: &grants.named(Access::Write),
            workdir,
            layout,
            sandboxed: mode != Mode::Passthrough,
            online: self.basis.host_network() || self.basis.proxy_option().is_some(),
        })
    }

    fn recipe(&self, payload: &Payload, at: &Surroundings) -> Result<Recipe> {
        match &payload.subject {
            Subject::Program(program) => language::program_recipe(program, &payload.args, at),
            Subject::Snippet { language, code, file } => {
                let is_visible =
                    |path: &Path| !at.sandboxed || self.basis.grants.governing(path).is_some();
                let file = file.as_deref().map(|file| real_path(file).0);
                let in_place = file.as_deref().filter(|file| file.is_file() && is_visible(file));
                let input_file = payload.input_file.as_deref();
                language::snippet_recipe(
                    &Snippet {
                        language: *language,
                        code,
                        args: &payload.args,
                        in_place,
                        input_file,
                    },
                    at,
                )
            }
        }
    }
}
