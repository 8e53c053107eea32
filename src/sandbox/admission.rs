//! Refusals that come before any launch. They spare a pointless run; the kernel is the boundary.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::Sandbox;
use crate::paths::real_path;
use crate::payload::Subject;
#[cfg(feature = "rules")]
use crate::permissions::{Decision, Permissions, Screening, Subject as Screened};
use crate::plan::Basis;
use crate::policy::Rule;
use crate::policy::hidden::Verdict;
use crate::text::shell_word;
use crate::{Error, ErrorKind, Mode, Payload, Result};

/// Reads the permission rules. Their `Read` rules become the last hidden patterns, which no
/// `unhide` undoes.
#[cfg(feature = "rules")]
pub(crate) fn load_permissions(
    mut policy: crate::Policy,
    caller: &crate::caller::Caller,
) -> Result<(crate::Policy, Option<Permissions>)> {
    if !policy.rules().iter().any(|(rule, _)| is_permission(rule)) {
        return Ok((policy, None));
    }
    let project = std::path::absolute(caller.expand_home(policy.named_project()))
        .map_err(|cause| Error::io("find the project", cause))?;
    let permissions = Permissions::new(&policy, &real_path(&project).0, caller)?;
    for pattern in permissions.iter().flat_map(Permissions::hidden_patterns) {
        policy.push(Rule::Hide(pattern), crate::policy::Origin::ReadRule);
    }
    Ok((policy, permissions))
}

fn is_permission(rule: &Rule) -> bool {
    matches!(rule, Rule::Settings(_) | Rule::Allow(_) | Rule::Ask(_) | Rule::Deny(_))
}

/// An option that this build would ignore is refused.
pub(super) fn check_features(basis: &Basis) -> Result<()> {
    if let Some(option) = basis.proxy_option().filter(|_| !cfg!(feature = "proxy")) {
        return Err(Error::feature_missing(option, "proxy"));
    }
    check_rules_feature(&basis.policy)
}

pub(crate) fn check_rules_feature(policy: &crate::Policy) -> Result<()> {
    if !cfg!(feature = "rules") && policy.rules().iter().any(|(rule, _)| is_permission(rule)) {
        return Err(Error::feature_missing("permission rules", "rules"));
    }
    Ok(())
}

fn hidden_error(path: &Path, real: &Path) -> Error {
    let pattern = globset::escape(&real.to_string_lossy());
    Error::new(ErrorKind::Denied, format!("{} matches a hidden pattern", path.display()))
        .with_help(format!("if it holds no secret, add --unhide {}", shell_word(&pattern)))
}

impl Sandbox {
    #[cfg(feature = "rules")]
    pub(crate) fn screen(&self, payload: &Payload) -> Screening {
        let Some(permissions) = &self.permissions else { return Screening::Allow };
        match &payload.subject {
            Subject::Snippet { language, code, .. } => {
                permissions.screen(&Screened::Snippet { language: *language, code })
            }
            Subject::Program(_) => permissions.screen(&Screened::Program { argv: &payload.argv() }),
        }
    }

    /// `is_approved` says that somebody has answered an `ask` rule with yes.
    #[cfg(feature = "rules")]
    pub(super) fn admit_command(&self, payload: &Payload, is_approved: bool) -> Result<()> {
        match self.screen(payload) {
            Screening::Deny(why) => Err(Error::new(ErrorKind::Denied, why)),
            Screening::Ask(why) if !is_approved => Err(Error::new(ErrorKind::Denied, why)
                .with_help(
                    "nobody said yes; run it at a terminal, or turn the rule into an allow rule",
                )),
            _ => Ok(()),
        }
    }

    /// No `--unhide` lifts a `Read` rule, so the refusal names the rule instead.
    #[cfg(feature = "rules")]
    fn admit_reading(&self, path: &Path) -> Result<()> {
        let verdict = self.permissions.as_ref().map(|permissions| permissions.judge_path(path));
        let refusal = verdict.filter(|verdict| verdict.decision != Decision::Allow);
        refusal.map_or(Ok(()), |verdict| Err(Error::new(ErrorKind::Denied, verdict.reason)))
    }

    /// Checks the paths that a payload names directly.
    pub(super) fn admit_paths(&self, payload: &Payload, workdir: Option<&Path>) -> Result<()> {
        let is_passthrough = self.policy().asked_mode() == Mode::Passthrough;
        // An interpreter quotes its source in errors, so running a secret as code would show it.
        if let Subject::Snippet { file: Some(file), .. } = &payload.subject {
            let real = real_path(file).0;
            #[cfg(feature = "rules")]
            self.admit_reading(file)?;
            if self.judge(&real).hidden
                || (is_passthrough && self.refuses_in_passthrough(file, &real))
            {
                return Err(hidden_error(file, &real));
            }
            if !is_passthrough && self.basis.is_led_astray(file) {
                let why = format!(
                    "a link in the project leads {} out to {}",
                    file.display(),
                    real.display()
                );
                return Err(Error::new(ErrorKind::Denied, why)
                    .with_help("if you mean that file, name it itself"));
            }
        }
        for word in payload.argv().iter().filter(|_| is_passthrough).flat_map(|arg| paths_in(arg)) {
            let path = workdir.unwrap_or(Path::new("/")).join(self.caller().expand_home(word));
            if let (real, Some(_)) = real_path(&path)
                && self.refuses_in_passthrough(&path, &real)
            {
                #[cfg(feature = "rules")]
                self.admit_reading(&path)?;
                return Err(hidden_error(word, &real));
            }
        }
        Ok(())
    }

    fn judge(&self, real: &Path) -> Verdict {
        let grant = self.basis.grants.governing(real).filter(|grant| grant.is_dir());
        let root = grant.map(|grant| &*grant.path).or(real.parent()).unwrap_or(real);
        self.basis.patterns.judge_path(root, real, false)
    }

    /// All that `passthrough` does for files. Running code can open them all the same.
    fn refuses_in_passthrough(&self, path: &Path, real: &Path) -> bool {
        let says_credentials = |path: &Path| {
            path.file_name().is_some_and(|name| name.to_string_lossy().contains("credentials"))
        };
        match self.judge(real) {
            Verdict { by_user: true, hidden, .. } => hidden,
            _ => says_credentials(path) || says_credentials(real),
        }
    }
}

/// An argument, and what follows its first `=` or `@`, as in `--file=PATH`.
fn paths_in(arg: &OsStr) -> impl Iterator<Item = &Path> {
    let bytes = arg.as_bytes();
    let value = memchr::memchr2(b'=', b'@', bytes).map(|at| &bytes[at + 1..]);
    let words = [Some(bytes), value].into_iter().flatten().filter(|word| !word.is_empty());
    words.map(|word| Path::new(OsStr::from_bytes(word)))
}
