//! Properties of layering and of path matching.

use std::path::Path;

use proptest::prelude::*;

use super::hidden::HiddenPatterns;
use super::*;

fn rule() -> impl Strategy<Value = Rule> {
    prop_oneof![
        proptest::option::of(1..1u64 << 50).prop_map(Rule::Memory),
        proptest::option::of(1..1u64 << 32)
            .prop_map(|millis| Rule::Timeout(millis.map(Duration::from_millis))),
        proptest::sample::select(Mode::ALL).prop_map(Rule::Mode),
        "[a-c é\"\\\\/]{1,5}".prop_map(|path| Rule::Read(path.into())),
    ]
}

/// Each rule is a file that extends the one before it.
fn layered(rules: &[Rule], folder: &Path) -> Policy {
    let mut last = "default".to_owned();
    for (index, rule) in rules.iter().enumerate() {
        let (key, value) = rule.spelling();
        let text = format!(
            "{key} = {}\nextends = {}\n",
            toml::Value::from(value),
            toml::Value::from(last)
        );
        last = folder.join(format!("{index}.toml")).display().to_string();
        std::fs::write(&last, text).unwrap();
    }
    Policy::load(last).unwrap()
}

proptest! {
    #![proptest_config(crate::text::seeded_cases())]

    #[test]
    fn the_last_value_wins_and_lists_add_up(rules in proptest::collection::vec(rule(), 0..8)) {
        let from_files = layered(&rules, tempfile::tempdir().unwrap().path());
        let from_code = rules.iter().cloned().fold(Policy::default(), Policy::with);
        let reads = |policy: &Policy| each!(policy, Read).map(|(path, _)| path.clone()).collect::<Vec<_>>();
        prop_assert_eq!(reads(&from_files), reads(&from_code));
        prop_assert_eq!(from_files.asked_mode(), from_code.asked_mode());
        prop_assert_eq!(last!(from_files, Timeout), last!(from_code, Timeout));
        let memory = rules.iter().rev().find_map(|rule| if let Rule::Memory(bytes) = rule { Some(bytes) } else { None });
        prop_assert_eq!(last!(from_files, Memory), memory);
    }

    /// The `ignore` crate is ripgrep's reading of .gitignore.
    #[cfg(feature = "store")]
    #[test]
    fn patterns_match_as_in_gitignore(
        pattern in "(/|\\*\\*/)?((a|b|\\*|a\\*|\\*b|\\*a\\*|\\?|\\[ab\\]|\\*\\*)/){0,2}(a|b|ab|\\*|a\\*|\\*b|\\*a\\*|a\\*b|\\?|\\[ab\\])/?",
        paths in proptest::collection::vec("((a|b|ab|ba)/){0,3}(a|b|ab|ba|aab)", 20),
    ) {
        // A leading slash also anchors at the real root, which no pattern here can match twice.
        prop_assume!(!pattern.starts_with("/*"));
        let root = Path::new("/project");
        let ours = HiddenPatterns::new(&Policy::default().hide(&pattern), None).unwrap();
        let reference = ignore::gitignore::GitignoreBuilder::new(root).add_line(None, &pattern).unwrap().build().unwrap();
        for path in paths.iter().map(|path| root.join(path)) {
            let mut steps = path.ancestors().take_while(|step| *step != root);
            let is_ignored = steps.any(|step| reference.matched(step, step != path).is_ignore());
            prop_assert_eq!(ours.judge_path(root, &path, false).hidden, is_ignored, "{}", path.display());
        }
    }
}

#[test]
fn every_preset_loads_and_says_what_it_is_for() {
    for (name, text) in file::PRESETS {
        assert!(Policy::load(name).is_ok() && !file::description(text).is_empty(), "{name}");
    }
}
