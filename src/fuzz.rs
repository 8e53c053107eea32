//! Entry points for `scripts/fuzz`, one for each group of parsers. None may panic or hang.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::LazyLock;

use crate::caller::Caller;
use crate::permissions::{Permissions, Subject};
use crate::policy::hidden::HiddenPatterns;
use crate::policy::{Origin, Rule, keys};
use crate::{Language, Policy, batch, credential, egress, plan, store, text};

/// A target's name and function.
pub type Target = (&'static str, fn(&[u8]));

/// Every target.
pub const TARGETS: &[Target] = &[
    ("policy", policy),
    ("commands", commands),
    ("network", network),
    ("secrets", secrets),
    ("passages", passages),
];

/// Policy files, single values, patterns and batch jobs.
fn policy(input: &[u8]) {
    let _ = batch::job::parse(input);
    keys::KEYS.iter().for_each(|key| _ = Rule::parse(key.name, std::ffi::OsStr::from_bytes(input)));
    // `extends` would read whatever file the fuzzer names.
    let Some(text) = text::decode(input, "").ok().filter(|text| !text.contains("extends")) else {
        return;
    };
    let _ = (
        Policy::from_toml(text),
        crate::permissions::settings::parse(text, "settings.json".as_ref()),
    );
    let (pattern, path) = text.split_once('\n').unwrap_or((text, "a"));
    if let Ok(patterns) = HiddenPatterns::new(&Policy::default().hide(pattern), None) {
        patterns.judge_path("/p".as_ref(), &Path::new("/p").join(path), false);
    }
}

/// Shell, commands embedded in other languages, and the rules themselves.
fn commands(input: &[u8]) {
    fn denying(rule: &str) -> Option<Permissions> {
        let mut policy = Policy::default();
        policy.push(Rule::Deny(rule.into()), Origin::Code);
        Permissions::new(&policy, "/p".as_ref(), &Caller::default()).ok()?
    }
    static RULES: LazyLock<Option<Permissions>> = LazyLock::new(|| denying("Bash(rm *)"));
    let other = Language::ALL[input.len() % Language::ALL.len()];
    for (rules, language) in
        RULES.iter().flat_map(|rules| [(rules, Language::Shell), (rules, other)])
    {
        rules.screen(&Subject::Snippet { language, code: input });
    }
    if let Some(rules) = str::from_utf8(input).ok().and_then(denying) {
        rules.hidden_patterns();
        rules.screen(&Subject::Snippet { language: Language::Shell, code: b"git push origin" });
    }
}

/// What the proxy reads from a run, and its rules.
fn network(input: &[u8]) {
    let _ = (egress::host::parse_rule(input, &[443]), egress::host::parse_target(input, 443));
    let _ = (egress::opening::classify(input), egress::sigv4::parse_claim(input));
    let _ = (credential::spec::parse_cred(input), credential::spec::parse_broker(input));
}

/// Whatever looks for secrets in text.
fn secrets(input: &[u8]) {
    let _ = (credential::scan::secrets_in(input), store::secrets::without_tokens(input));
    let config = String::from_utf8_lossy(input);
    let _ = (
        plan::git_config::values(&config, "core", "hookspath"),
        plan::git_config::without_tokens(&config),
    );
    let _ = Language::of_file("script".as_ref(), input);
}

/// Chunkers and search queries.
fn passages(input: &[u8]) {
    for name in ["a.md", "a.json", "a"] {
        let format = store::chunk::Format::detect(Some(name.as_ref()), input);
        let chunks = store::chunk::split(input, format, 64);
        assert!(chunks.iter().all(|chunk| (1..=64).contains(&chunk.range.len())));
        assert_eq!(
            chunks.iter().flat_map(|chunk| chunk.range.clone()).collect::<Vec<_>>(),
            Vec::from_iter(0..input.len())
        );
    }
    let terms = store::query::terms(&String::from_utf8_lossy(input));
    let _ = (
        store::query::all_words(&terms),
        store::query::any_word(&terms),
        store::query::trigrams(&terms),
    );
}
