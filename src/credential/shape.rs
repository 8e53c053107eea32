//! Guesses whether a variable is a secret, so that `--env` can suggest `--cred`.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

/// A name that ends in one of these words names a secret.
const LAST_WORDS: &[&str] = &["PASS", "PAT", "AUTH", "CREDENTIAL", "CREDENTIALS", "COOKIE"];
/// Like `LAST_WORDS`, but also run together with the word before, as in `PGPASSWORD`.
const ENDINGS: &[&str] = &["TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASSPHRASE", "APIKEY"];
/// Words that make a secret of a `KEY` after them, which a `CACHE_KEY` is not.
const KINDS_OF_KEY: &[&str] = &[
    "API",
    "ACCESS",
    "SECRET",
    "PRIVATE",
    "SIGNING",
    "ENCRYPTION",
    "MASTER",
    "DEPLOY",
    "AUTH",
    "SSH",
    "ACCOUNT",
    "LICENSE",
];
/// How the tokens of well-known services start.
const PREFIXES: &str = "ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ glpat- sk- sk_live_ sk_test_ \
    rk_live_ xoxb- xoxp- xoxa- xapp- npm_ pypi- hf_ dckr_pat_ AKIA ASIA AIza ya29. hvs. eyJ";
const SHORTEST_TOKEN: usize = 20;

pub(crate) fn looks_secret(name: &OsStr, value: Option<&OsStr>) -> bool {
    let value = value.map(OsStr::as_bytes);
    let is_setting = value.is_some_and(is_setting);
    !is_setting && (is_secret_name(&name.to_string_lossy()) || value.is_some_and(is_secret_value))
}

/// A switch, as in `USE_AUTH=1`.
fn is_setting(value: &[u8]) -> bool {
    let words = ["", "0", "1", "true", "false", "yes", "no", "on", "off", "none"];
    words.iter().any(|word| value.eq_ignore_ascii_case(word.as_bytes()))
}

pub(super) fn is_secret_name(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    let mut words = name.rsplit(['_', '-', '.']);
    match (words.next().unwrap_or_default(), words.next()) {
        ("KEY", Some(kind)) => KINDS_OF_KEY.contains(&kind),
        ("BASE" | "ID", Some("KEY")) => name.contains("SECRET") || name.contains("ACCESS"),
        (last, _) => LAST_WORDS.contains(&last) || ENDINGS.iter().any(|end| last.ends_with(end)),
    }
}

pub(super) fn is_secret_value(value: &[u8]) -> bool {
    let text = String::from_utf8_lossy(value);
    let is_token = text.len() >= SHORTEST_TOKEN
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
        && PREFIXES.split(' ').any(|prefix| text.starts_with(prefix));
    is_token || text.contains("PRIVATE KEY-----") || url_password(&text).is_some()
}

/// The password in a URL such as `postgres://user:password@host/db`.
pub(super) fn url_password(text: &str) -> Option<&str> {
    let authority = text.split_once("://")?.1.split(['/', '?', '#']).next()?;
    let (_, password) = authority.rsplit_once('@')?.0.split_once(':')?;
    (!password.is_empty()).then_some(password)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn guess(assignment: &str) -> bool {
        match assignment.split_once('=') {
            Some((name, value)) => looks_secret(name.as_ref(), Some(value.as_ref())),
            None => looks_secret(assignment.as_ref(), None),
        }
    }

    #[test]
    fn secrets_are_told_by_name_or_by_value() {
        let token = format!("X=ghp_{}", "a".repeat(36));
        let secrets = "GH_TOKEN PGPASSWORD AWS_SECRET_ACCESS_KEY AWS_ACCESS_KEY_ID stripe_api_key \
            SECRET_KEY_BASE DB_PASS=hunter2 DATABASE_URL=postgres://app:hunter2@db/app";
        for secret in secrets.split(' ').chain([token.as_str()]) {
            assert!(guess(secret), "{secret}");
        }
    }

    #[test]
    fn settings_are_not_secrets() {
        let settings = "PATH PWD CACHE_KEY MAX_TOKENS=100 TOKENIZERS_PARALLELISM GIT_AUTHOR_NAME \
            SSH_AUTH_SOCK TOKEN_FILE USE_AUTH=1 BYPASS LOCALE=sk-SK URL=https://me@host:8080/a:b@c";
        for setting in settings.split(' ') {
            assert!(!guess(setting), "{setting}");
        }
    }
}
