//! The parser is held against bash: `check` denies a script exactly when bash would run `canary`.

use std::os::unix::fs::PermissionsExt;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
use serde_json::json;

use crate::common::{Finish, SYSTEM_PATH, World, have};
use crate::{check, decision, world_with};

/// Scripts that run `canary`, or only seem to. Nothing in them depends on a condition.
#[rustfmt::skip]
const SCRIPTS: &[&str] = &[
    "canary", "c\\anary", "'can'\"ary\"", "can\\\nary", "$'\\x63an\\141ry'", "$'canary\\0x'",
    "$\"canary\"", "true &\\\n& canary", ">/dev/null 2>&1 canary", "{fd}>/dev/null canary",
    "99999999999>&1 true; canary", "echo a#b; canary", "echo a #b; canary", "echo $#; canary",
    "echo ${#}; canary", "echo \\#; canary", "# it's\ncanary", "# a \\\ncanary", "echo \\\ncanary",
    "echo \\\\\ncanary", "echo 'a\\'; canary", "echo $'a\\'; canary'", "echo \"a\\\"; canary\"",
    "echo \"\\$(canary)\"", "echo \"'$(canary)'\"", "echo \"$\\\n(canary)\"", "echo \\`canary\\`",
    "echo `echo \\`canary\\``", "echo \"$(echo \")\"; canary)\"", "echo \"$(echo ')'); canary\"",
    "echo $(echo a # )\ncanary)", "echo ${x:-$(canary)}", "echo ${x:-'$(canary)'}",
    "echo \"${x:-'$(canary)'}\"", "x=a; echo \"${x#'$(canary)'}\"", "echo ${x:-;canary }",
    "x=a; echo ${x/a/`canary`}", "echo ${x:-{}; canary", "echo ${a[$(canary)0]}",
    "echo $((1 << 2))\ncanary", "((x = 1 << 2))\ncanary", "a[1<<2]=3\ncanary", "echo $[1<<2]\ncanary",
    "echo $(( $(canary) + 1 ))", "(echo $(( '$(canary)' )))", "echo $((canary))", "((canary))",
    "( (canary) )", "((canary) )", "echo $((canary) )", "((echo ')'); canary)",
    "a=(1 $(canary) # )\n 2)", "a=(canary)", "declare -A a=([k k]=$(canary))", "x=canary",
    "x=$(canary) true", "[[ -z $(canary) ]]", "[[ a < canary && (b || canary) ]]",
    "[[ a =~ ^(a|#b c)$ ]]; canary", "case $(canary) in *) ;; esac", "case a in b|canary) ;; esac",
    "cat <<E\ncanary\nE", "cat <<E\n'$(canary)'\nE", "cat <<E\n`canary`\nE", "cat <<E\n\\$(canary)\nE",
    "cat <<'E'\n$(canary)\nE", "cat <<\\E\n$(canary)\nE", "cat <<E\"\"\n$(canary)\nE",
    "cat <<E\n E\ncanary\nE", "cat <<-E\n\tit's\n\tE\ncanary", "cat <<E; canary\na\nE",
    "cat <<A <<B\ncanary\nA\ncanary\nB", "cat <<A <<B\nB\nA\nA\nB\ncanary", "cat <<E\na\\\nE\ncanary\nE",
    "cat <<'E'\na\\\nE\ncanary", "cat <<''\na\n\ncanary", "cat <<< canary", "cat <<< $(canary)",
    "echo $(cat <<E\n)\nE\n); canary", "echo > >(canary); wait $!", "cat a<(canary) <(sleep 0.1)",
    "echo { canary }", "echo if canary", "true |& canary", "f() (canary); f",
];

/// Each runs what stands in place of `@@`.
#[rustfmt::skip]
const CONTEXTS: &[&str] = &[
    "( @@\n)", "{ @@\n}", "echo $( @@\n)", "x=\"$( @@\n)\"", "cat <( @@\n)", "echo ${y:-$( @@\n)}",
    "if @@\nthen :; fi", "if false; then :; elif false; then :; else @@\nfi", "true | { @@\n}",
    "for i in 1; do @@\ndone", "for ((i = 0; i < 1; i++)) { @@\n}", "while :; do @@\nbreak; done",
    "until @@\ntrue; do :; done", "select i in a; do @@\nbreak; done <<< 1", "! time -p { @@\n}",
    "case a in (b) ;; a|c) @@\n;& d) esac", "echo \"$(case a in a) @@\n;; esac)\"", "{ @@\n} & wait",
    "g() { @@\n}; g", "function h { @@\n}\nh", "[[ $( @@\n) ]]", "false ||\n{ @@\n}",
    "coproc P { @@\n}; wait",
];

struct Oracle(World);

impl Oracle {
    fn new() -> Option<Self> {
        let world = world_with(json!({"deny": ["Bash(canary:*)"]}));
        let canary = world.write(world.outside.join("canary"), "#!/bin/sh\n: > \"$HOME/ran\"\n");
        std::fs::set_permissions(canary, PermissionsExt::from_mode(0o755)).unwrap();
        have(&["bash"]).then_some(Self(world))
    }

    /// Gives whether bash ran the canary.
    fn assert_agreement(&self, script: &str) -> bool {
        let Self(world) = self;
        let path = format!("{}:{SYSTEM_PATH}", world.outside.display());
        let bash = world.command("bash").env("PATH", path).args(["-c", script]).ran();
        let ran = std::fs::remove_file(world.home.join("ran")).is_ok();
        let judged = check(world, &["--deny-only", "--command", script]);
        let is_match = decision(&judged) == "deny" && judged.stdout.contains("` matches the deny");
        let agrees = if ran { is_match } else { decision(&judged) == "allow" };
        // bash 5.2 garbles some commands inside `$(...)`, and then cannot parse its own text.
        let garbled = !ran && bash.stderr.contains("command substitution:");
        assert!(agrees || garbled, "{script}\nran: {ran}\n{}{}", judged.stdout, bash.stderr);
        ran
    }
}

#[test]
fn quotes_comments_and_here_documents_are_read_as_bash_reads_them() {
    let Some(oracle) = Oracle::new() else { return };
    let ran = SCRIPTS.iter().filter(|script| oracle.assert_agreement(script)).count();
    assert!(ran > 40 && SCRIPTS.len() - ran > 20, "{ran} ran");
}

#[test]
fn every_context_runs_what_is_in_it() {
    let Some(oracle) = Oracle::new() else { return };
    for context in CONTEXTS {
        assert!(oracle.assert_agreement(&context.replace("@@", "canary")), "{context}");
        assert!(!oracle.assert_agreement(&context.replace("@@", "echo canary")), "{context}");
    }
}

#[test]
fn nested_scripts_are_read_as_bash_reads_them() {
    let Some(oracle) = Oracle::new() else { return };
    let config = Config { failure_persistence: None, max_shrink_iters: 0, ..Config::default() };
    let rng = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
    let contexts = prop::sample::subsequence(CONTEXTS, 1..4).prop_shuffle();
    let scripts = (prop::sample::select(SCRIPTS), contexts, any::<bool>());
    let result = TestRunner::new_with_rng(config, rng).run(&scripts, |(script, contexts, wrap)| {
        let script = contexts.iter().fold(script.to_owned(), |inner, it| it.replace("@@", &inner));
        let wrapped = format!("env bash -c '{}'", script.replace('\'', r"'\''"));
        oracle.assert_agreement(if wrap { &wrapped } else { &script });
        Ok(())
    });
    result.unwrap();
}

#[test]
fn what_bash_cannot_parse_is_refused_with_its_line() {
    let Some(Oracle(world)) = Oracle::new() else { return };
    for (script, problem) in [
        ("ls\necho 'a", "line 2: `'` is missing"),
        ("echo \"a", "line 1: `\"` is missing"),
        ("echo $(ls", "line 1: `)` is missing"),
        ("echo `ls", "line 1: ``` is missing"),
        ("echo ${a", "line 1: `}` is missing"),
        ("if ls; then\nls\n", "line 2: `fi` is missing"),
        ("ls\n\ndone", "line 3: unexpected `done`"),
        ("ls )", "line 1: unexpected `)`"),
        ("ls &&", "line 1: the line ends too soon"),
        ("ls | | ls", "line 1: unexpected `|`"),
        ("ls >", "line 1: the line ends too soon"),
    ] {
        assert_ne!(world.command("bash").args(["-n", "-c", script]).ran().code, 0, "{script}");
        let ran = check(&world, &["--deny-only", "--command", script]);
        let start = format!("deny the shell code does not parse ({problem}), so it cannot be");
        assert!(ran.stdout.starts_with(&start), "{script}: {ran:?}");
    }
}
