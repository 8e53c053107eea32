//! Finds the secrets inside a granted file or value, so that each is redacted when shown alone.
//!
//! One loose scan for `key: value` and `key = value` serves JSON, YAML, TOML, INI, and the JSON
//! that gcloud keeps in SQLite. What it misses is still granted, only not redacted.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use zeroize::Zeroizing;

use super::Secret;
use super::shape::{is_secret_name, url_password};

/// A shorter value is a switch or a stand-in more often than a secret.
const SHORTEST: usize = 6;
const LONGEST_KEY: usize = 64;
const LONGEST_VALUE: usize = 16 << 10;

pub(crate) fn secrets_in(content: &[u8]) -> Vec<Secret> {
    let text = Zeroizing::new(String::from_utf8_lossy(content).into_owned());
    let mut found = Vec::new();
    let mut add = |value: &str| {
        if value.len() >= SHORTEST && !value.starts_with("${") {
            found.push(Secret::from(value.as_bytes().to_vec()));
        }
    };
    private_key_lines(&text).for_each(&mut add);
    text.split_whitespace().filter_map(url_password).for_each(&mut add);
    for (key, value) in assignments(&text) {
        add(&value);
        private_key_lines(&value).for_each(&mut add);
        // Docker and npm keep `user:password` in base64, and a kubeconfig a whole key.
        let Some(decoded) = decode(&value) else { continue };
        private_key_lines(&decoded).for_each(&mut add);
        match decoded.split_once(':') {
            Some((_, password)) if key.ends_with("auth") => add(password),
            _ if key == "_password" => add(&decoded),
            _ => {}
        }
    }
    found
}

pub(super) fn decode(base64: &str) -> Option<Zeroizing<String>> {
    String::from_utf8(BASE64_STANDARD.decode(base64).ok()?).ok().map(Zeroizing::new)
}

fn private_key_lines(text: &str) -> impl Iterator<Item = &str> {
    let is_base64 = |c: char| c.is_ascii_alphanumeric() || "+/=".contains(c);
    text.split("-----BEGIN ")
        .filter_map(|block| {
            block.split_once("PRIVATE KEY-----\n").or(block.split_once("KEY-----\r"))
        })
        .flat_map(|(_, body)| body.lines().map(str::trim).take_while(|line| !line.starts_with('-')))
        .filter(move |line| line.chars().all(is_base64))
}

/// The values whose keys name a secret.
fn assignments(text: &str) -> Vec<(&str, Zeroizing<String>)> {
    let is_key = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
    let (mut found, mut start) = (Vec::new(), 0);
    while let Some(at) = text[start..].find([':', '=']).map(|at| start + at) {
        let before = text[start..at].trim_end_matches([' ', '\t', '"', '\'']);
        let key = before.rsplit(|c| !is_key(c)).next().unwrap_or_default();
        start = at + 1;
        if key.len() <= LONGEST_KEY && (is_secret_name(key) || key == "client-key-data") {
            let (value, length) = value_at(&text[start..]);
            found.push((key, value));
            start += length;
        }
    }
    found
}

/// The value that `text` starts with, and how much of `text` it spans.
fn value_at(text: &str) -> (Zeroizing<String>, usize) {
    let text = &text[..text.floor_char_boundary(LONGEST_VALUE)];
    let rest = text.trim_start_matches([' ', '\t']);
    let blanks = text.len() - rest.len();
    if rest.starts_with(['{', '[']) {
        return (Zeroizing::default(), 0);
    }
    let mut json = serde_json::Deserializer::from_str(rest).into_iter::<String>();
    if rest.starts_with('"')
        && let Some(Ok(value)) = json.next()
    {
        return (value.into(), blanks + json.byte_offset());
    }
    let line = rest.split(char::is_control).next().unwrap_or_default();
    let value = match line.strip_prefix(['\'', '"']) {
        Some(quoted) => quoted.split(['\'', '"']).next(),
        None => line.split(" #").next().and_then(|value| value.split(", \"").next()),
    };
    let value = value.unwrap_or_default().trim();
    (value.to_owned().into(), blanks + value.len() * usize::from(line.starts_with(value)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(content: &str) -> Vec<String> {
        let secrets = secrets_in(content.as_bytes());
        secrets.iter().map(|secret| String::from_utf8_lossy(secret).into_owned()).collect()
    }

    #[test]
    fn each_format_gives_its_secrets_and_nothing_else() {
        let cases: [(&str, &[&str]); 8] = [
            ("host.test:\r\n  user: octocat\r\n  oauth_token: in-yaml # old\r\n", &["in-yaml"]),
            ("[a]\nregion = eu-west-1\naws_secret_access_key = in/ini+x=\n", &["in/ini+x="]),
            ("[registry]\ntoken = 'in-toml'\n", &["in-toml"]),
            ("//host.test/:_authToken=in-npmrc\n//b.test/:_authToken=${TOKEN}", &["in-npmrc"]),
            ("index-url = https://me:in-a-url@host.test/simple", &["in-a-url"]),
            (r#"{"auths":{"a":{"auth":"bWU6aW4tYmFzZTY0"}}}"#, &["bWU6aW4tYmFzZTY0", "in-base64"]),
            ("\0\x01{\"id_token\": null, \"refresh_token\": \"in\\/sqlite\"}\0", &["in/sqlite"]),
            (
                "-----BEGIN EC PRIVATE KEY-----\nAAAABBBB\nCCCCDDDD\n-----END",
                &["AAAABBBB", "CCCCDDDD"],
            ),
        ];
        for (content, secrets) in cases {
            assert_eq!(found(content), secrets, "{content}");
        }
    }

    proptest::proptest! {
        #![proptest_config(crate::text::seeded_cases())]

        #[test]
        fn a_secret_is_found_whatever_stands_on_the_lines_before(
            noise in r#"(token|auth|[:="' \t\\{#é]|://|@|-----BEGIN |PRIVATE KEY-----){0,30}"#,
        ) {
            let secrets = found(&format!("{noise}\npassword = the-secret\n"));
            proptest::prop_assert!(secrets.contains(&"the-secret".into()));
        }
    }

    #[test]
    fn a_certificate_is_no_secret() {
        assert!(
            found("-----BEGIN CERTIFICATE-----\nAAAABBBB\n-----END CERTIFICATE-----").is_empty()
        );
    }
}
