//! Hostile input gets an answer. Were a parser exponential or unbounded, these would never end.

use serde_json::json;

use crate::common::{Finish, Ran, World};
use crate::{decision, world_with};

fn judge(world: &World, language: &str, code: String) -> Ran {
    world.fumehood(["check", "--deny-only", "-l", language, "-c", "-"]).ran_with_input(code)
}

#[test]
fn deep_nesting_of_every_kind_is_refused() {
    let world = world_with(json!({"deny": ["Bash(rm *)"]}));
    #[rustfmt::skip]
    let openers = [
        "( ", "{ ", "$(", "\"$(", "$((", "$[", "${a:-", "${a[", "cat <(", "if ", "while ", "f() ",
        "case a in a) ", "for i do ", "coproc ", "function f ", "a=($(", "a[$(", "[[ $(", "env ",
        "eval ", "cat <<E\n$(", "find -exec ",
    ];
    for opener in openers {
        let ran = judge(&world, "shell", opener.repeat(5_000) + "ls");
        assert!(
            ran.stdout.starts_with("deny the shell code nests more than 64"),
            "{opener}: {ran:?}"
        );
    }
}

#[test]
fn nesting_within_the_limit_is_read_to_the_bottom() {
    let world = world_with(json!({"deny": ["Bash(rm *)"]}));
    for (opener, closer) in [("(", " )"), ("$((", " ) )"), ("echo \"$(", ")\""), ("nice ", "")] {
        let ran = judge(&world, "shell", opener.repeat(30) + "rm x" + &closer.repeat(30));
        assert!(ran.stdout.starts_with("deny `rm x` matches"), "{opener}: {ran:?}");
    }
}

#[test]
fn code_that_doubles_at_each_level_is_refused() {
    let world = world_with(json!({"deny": ["Bash(rm *)"]}));
    let code = "eval \"$(".repeat(30) + &"a".repeat(10_000) + &")\"".repeat(30);
    assert_eq!(decision(&judge(&world, "shell", code)), "deny");
    let in_document = |code, level| format!("$((a $(cat <<E{level}\n{code}\nE{level}\n)) )");
    let code = (0..15).fold("a".repeat(10_000), in_document);
    assert_eq!(decision(&judge(&world, "shell", code)), "deny");
    let code = "exec(\"\n//\"/*\n".repeat(50_000);
    assert_eq!(decision(&judge(&world, "javascript", code)), "deny");
}

#[test]
fn long_scripts_are_read_up_to_the_limit_and_refused_past_it() {
    let world = world_with(json!({"deny": ["Bash(rm *)", "Bash(*a*a*a*a*a*a*a*a*b)"]}));
    for (language, code, start) in [
        ("shell", "ls | wc && ".repeat(10_000) + "rm x", "deny `rm x`"),
        ("shell", "a".repeat(100_000), "allow"),
        ("shell", "(".repeat(100_000), "deny the shell code does not parse"),
        ("shell", "# a\n".repeat(300_000), "deny the shell code is over the limit of 1.0 MiB"),
        ("shell", "r\0m x".into(), "deny the shell code does not parse (line 1: it holds a NUL"),
        ("python", "run(".repeat(2_000) + "\nos.system('rm x')", "deny `rm x`"),
        ("ruby", "'\n".repeat(50_000) + "`rm x`", "deny `rm x`"),
    ] {
        let ran = judge(&world, language, code);
        assert!(ran.stdout.starts_with(start), "{start}: {ran:?}");
    }
}
