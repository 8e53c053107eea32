//! `--broker aws`: finds the keys with which the proxy signs.

use super::broker::Auth;
use super::login::ini_value;
use super::preset::{Found, Preset};
use super::{Credentials, Request, Secret, source};
use crate::Result;

const KEY_ID: &str = "AWS_ACCESS_KEY_ID";
const SECRET: &str = "AWS_SECRET_ACCESS_KEY";
const SESSION: &str = "AWS_SESSION_TOKEN";

impl Credentials {
    pub(super) fn broker_aws(
        &mut self,
        request: &Request,
        preset: &Preset,
        (hosts, files): (Vec<String>, &[Found]),
    ) -> Result<()> {
        let caller = request.caller;
        let variable = |name: &str| source::variable(name, caller);
        let profile = caller.var("AWS_PROFILE").or(caller.var("AWS_DEFAULT_PROFILE"));
        let profile = profile.map_or("default".into(), |name| name.to_string_lossy());
        let texts = files.iter().map(Found::text).collect::<Result<Vec<_>>>()?;
        let stored = |key: &str| {
            let value = texts.iter().find_map(|text| {
                ini_value(text, &profile, key).or(ini_value(
                    text,
                    &format!("profile {profile}"),
                    key,
                ))
            });
            value.map(|value| Secret::from(value.as_bytes().to_vec()))
        };
        // The keys come from one place: half of each pair would sign nothing.
        let in_variables = variable(KEY_ID).is_some();
        // A role's profile may hold the keys that assume it, which have other rights.
        if !in_variables && stored("role_arn").is_some() {
            return Err(preset.lacking(format!("the AWS profile `{profile}` is a role"), caller));
        }
        let key = |name| if in_variables { variable(name) } else { stored(name) };
        let secret = request.value()?.or_else(|| key(SECRET));
        let (Some(key_id), Some(secret)) = (key(KEY_ID), secret) else {
            return Err(match in_variables {
                true => preset.lacking(format!("{KEY_ID} is set, and {SECRET} is not"), caller),
                false if files.is_empty() => preset.not_set("aws", caller),
                false => preset.lacking(format!("the AWS profile `{profile}` lacks a key"), caller),
            });
        };

        let mut swap = |name, value: &Secret| {
            let swap = self.swap(name, value)?;
            self.set(name, swap.placeholder.as_bytes()).map(|()| swap)
        };
        let auth = Auth::Aws {
            key_id: swap(KEY_ID, &key_id)?,
            secret: swap(SECRET, &secret)?.value,
            session: key(SESSION).map(|token| swap(SESSION, &token)).transpose()?,
        };
        self.add_broker(request, hosts, auth);

        // The run has no profiles, and naming one that is not there is an error.
        self.variables.retain(|name, _| !matches!(&**name, "AWS_PROFILE" | "AWS_DEFAULT_PROFILE"));
        let regions = ["AWS_REGION", "AWS_DEFAULT_REGION"];
        if let Some(region) = regions.into_iter().find_map(variable).or_else(|| stored("region")) {
            for name in regions {
                self.variables.entry(name.into()).or_insert_with(|| region.clone());
            }
        }
        Ok(())
    }
}
