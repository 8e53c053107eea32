use std::collections::BTreeSet;

use crate::store::secrets::without_tokens;

fn cleaned(text: &str) -> String {
    String::from_utf8(without_tokens(text.as_bytes()).into_owned()).unwrap()
}

/// Each shape's name, then what stays before a secret, the secret and what stays after it. They
/// are put together here so that this file holds nothing that a secret scanner would flag.
fn samples() -> Vec<(&'static str, &'static str, String, &'static str)> {
    let made = |prefix: &str, length: usize| prefix.to_owned() + &"A1".repeat(length)[..length];
    let key =
        |end: &str| format!("-----BEGIN RSA {0}-----\n{1}\n{1}{end}", "PRIVATE KEY", made("", 64));
    vec![
        ("private-key", "", key(&format!("\nAB==\n-----END RSA {}-----", "PRIVATE KEY")), ""),
        ("private-key", "", key(""), "\n[cut]"),
        ("private-key", "", key("").replace('\n', "\\n"), "\""),
        ("age-key", "", made("AGE-SECRET-KEY-1", 58), ""),
        ("github-token", "", made("ghp_", 36), ""),
        ("github-token", "", made("github_pat_", 82), ""),
        ("gitlab-token", "", made("glpat-", 20), ""),
        ("aws-key-id", "", made("AKIA", 16), ""),
        ("aws-secret", "aws_secret_access_key = ", made("", 40), ""),
        ("aws-secret", "\"SessionToken\": \"", made("", 300), "\""),
        ("azure-key", "AccountKey=", made("", 88), ";"),
        ("google-token", "", made("AIza", 35), ""),
        ("api-key", "", made("sk-", 48), ""),
        ("api-key", "", made("sk-ant-api03-", 90), ""),
        ("hugging-face-token", "", made("hf_", 34), ""),
        ("slack-token", "", made("xoxb-12-", 24), ""),
        ("slack-webhook", "https://hooks.slack.com/services/", made("T1/B1/", 24), ""),
        ("stripe-key", "", made("sk_live_", 24), ""),
        ("sendgrid-key", "", made("SG.", 22) + &made(".", 43), ""),
        ("npm-token", "", made("npm_", 36), ""),
        ("pypi-token", "", made("pypi-Ag", 80), ""),
        ("docker-token", "", made("dckr_pat_", 27), ""),
        ("digitalocean-token", "", made("dop_v1_", 64).to_lowercase(), ""),
        ("vault-token", "", made("hvs.", 24), ""),
        ("jwt", "", made("eyJ", 20) + &made(".eyJ", 20) + &made(".", 43), ""),
        ("authorization", "Authorization: Bearer ", made("", 20), ""),
        ("url-password", "postgres://app:", made("", 8), "@db/app"),
    ]
}

#[test]
fn every_shape_is_redacted_wherever_it_stands() {
    for (name, before, secret, after) in samples() {
        for lead in ["", "KEY=", "\n", "\\n", "%3D", "\x1b[1m", "é \""] {
            let expected = format!("{lead}{before}[redacted:{name}]{after} é");
            assert_eq!(cleaned(&format!("{lead}{before}{secret}{after} é")), expected);
            assert_eq!(cleaned(&expected), expected);
        }
    }
}

#[test]
fn every_shape_has_a_sample() {
    let file: toml::Table = include_str!("../../../policies/token-shapes.toml").parse().unwrap();
    let names =
        file["shape"].as_array().unwrap().iter().map(|shape| shape["name"].as_str().unwrap());
    let sampled: BTreeSet<_> = samples().into_iter().map(|(name, ..)| name).collect();
    assert_eq!(names.collect::<BTreeSet<_>>(), sampled);
}

/// In quadratic time this would not end.
#[test]
fn many_keys_without_an_end_are_all_redacted() {
    let key = format!("-----BEGIN {}-----\n{}.", "PRIVATE KEY", "A".repeat(16));
    assert!(cleaned(&key.repeat(20_000)) == "[redacted:private-key].".repeat(20_000));
}

#[test]
fn ordinary_text_is_left_alone() {
    for text in [
        "task-0123456789abcdef0123456789abcdef",
        "fn disk_test_0123456789abcdefgh()",
        "commit 3f9a1c0de4b87a253f9a1c0de4b87a253f9a1c0d",
        "http://localhost:8080/a@b ssh://git@host:22/x postgres://app:${PASSWORD}@db",
        "Authorization: Bearer $TOKEN",
        "the file starts with -----BEGIN PRIVATE KEY----- and goes on",
    ] {
        assert_eq!(cleaned(text), text);
    }
}
