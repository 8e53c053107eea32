//! Where rules come from, and what a bad file gets.

use serde_json::json;

use crate::common::{Finish, World};
use crate::{assert_all, check, decision, world_with};

const DENY_RM: &str =
    "{\n  \"permissions\": {\n    \"deny\": [\n      \"Bash(rm *)\"\n    ]\n  }\n}\n";

#[test]
fn claudes_files_are_found_and_the_deciding_one_is_named() {
    let world = World::new();
    let global = world.home.join(".claude/settings.json");
    for file in [global, ".claude/settings.json".into(), ".claude/settings.local.json".into()] {
        let file = world.write(file, DENY_RM);
        let reason = format!("`rm x` matches the deny rule Bash(rm *) ({}:4)", file.display());
        assert_eq!(check(&world, &["--command", "ls; rm x"]).stdout, format!("deny {reason}\n"));
        assert_eq!(
            check(&world, &["--json", "--command", "ls; rm x"]).json(),
            json!({"schema": 1, "decision": "deny", "subject": "rm x", "rule": "Bash(rm *)",
                   "file": file, "line": 4, "reason": reason})
        );
    }
    assert_all(&world, &["--no-claude-settings", "--command"], "ask", &["rm x"]);
}

#[test]
fn claudes_variables_move_the_search() {
    let world = World::new();
    for (variable, file) in
        [("CLAUDE_CONFIG_DIR", "settings.json"), ("CLAUDE_PROJECT_DIR", ".claude/settings.json")]
    {
        world.write(world.outside.join(variable).join(file), DENY_RM);
        let mut command = world.fumehood(["check", "--command", "rm x"]);
        assert_eq!(decision(&command.ran()), "ask");
        assert_eq!(decision(&command.env(variable, world.outside.join(variable)).ran()), "deny");
    }
}

#[test]
fn no_file_loosens_another() {
    let world = world_with(json!({"allow": ["Bash(rm *)", "Bash(git *)"]}));
    world.write(world.home.join(".claude/settings.json"), DENY_RM);
    world.write("p.toml", "[permissions]\nallow = [\"Bash(ls)\"]\nask = [\"Bash(git push)\"]\n");
    let args = &["--policy", "p.toml", "--command"];
    assert_all(&world, args, "deny", &["rm x"]);
    assert_all(&world, args, "allow", &["git log && ls"]);
    assert_eq!(
        check(&world, &["--policy", "p.toml", "--command", "git push"]).stdout,
        "ask `git push` matches the ask rule Bash(git push) (p.toml:3)\n"
    );
}

#[test]
fn a_file_gives_the_same_answer_however_it_was_saved() {
    let world = World::new();
    let with_others = json!({"model": "x", "hooks": {"a": [1]}, "permissions": {
        "defaultMode": "plan", "deny": ["WebFetch(domain:a.test)", "mcp__a__*", " Bash(rm *) "]}});
    for content in [
        format!("\u{FEFF}{DENY_RM}"),
        DENY_RM.replace('\n', "\r\n\r\n"),
        DENY_RM.replace('\n', ""),
        with_others.to_string(),
    ] {
        world.write("my rules/é.json", content);
        assert_all(&world, &["--settings", "my rules/é.json", "--command"], "deny", &["rm x"]);
    }
}

#[test]
fn a_malformed_file_is_an_error_that_names_the_cause() {
    let world = World::new();
    let rule = |rule: &str| json!({"permissions": {"deny": [rule]}}).to_string().into_bytes();
    let utf16 = DENY_RM.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let cases: [(Vec<u8>, &str); _] = [
        ("".into(), "the file is empty"),
        ("{\n\"a\": 1,\n}".into(), "trailing comma at line 3"),
        ("[]".into(), "expected an object"),
        (r#"{"permissions": []}"#.into(), "expected an object with allow, ask and deny lists"),
        (r#"{"permissions": {"deny": "Bash"}}"#.into(), "expected a sequence"),
        (r#"{"permissions": {"deny": [1]}}"#.into(), "expected a string"),
        (r#"{"permissions": {"deny": ["Bash"], "deny": []}}"#.into(), "duplicate field `deny`"),
        (r#"{"permissions": {"Deny": ["Bash"]}}"#.into(), "the key `Deny` is misspelt"),
        (r#"{"permission": {"deny": ["Bash"]}}"#.into(), "the key `permission` is misspelt"),
        (r#"{"deny": ["Bash"]}"#.into(), "the key `deny` is misspelt or out of place"),
        (format!("{{\"a\": {}", "[".repeat(100_000)).into(), "recursion limit"),
        (vec![b' '; 2 << 20], "over the limit of 1.0 MiB"),
        (utf16, "is UTF-16 text"),
        (rule("Bash(rm *"), "settings.json:1: rule `Bash(rm *`: it must end with `)`"),
        (rule("bash(rm *)"), "it must start with `Bash` or `Read`"),
        (rule("rm -rf *"), "it must start with `Bash` or `Read`"),
        (rule("rm"), "it must start with `Bash` or `Read`"),
        (rule("Shell(rm *)"), "it must start with `Bash` or `Read`"),
        (r#"{"permissions": {"denied": ["Bash(rm *)"]}}"#.into(), "the key `denied` is misspelt"),
        (rule("Bash()"), "its pattern is empty"),
        (rule("Read(a[)"), "bad pattern"),
    ];
    for (content, message) in cases {
        world.write(".claude/settings.json", content);
        let ran = check(&world, &["--command", "ls"]);
        ran.fails(2, message);
        ran.fails(2, ".claude/settings.json");
        assert_eq!(ran.stdout, "");
    }
}

#[test]
fn a_file_that_cannot_be_read_is_an_error() {
    let world = World::new();
    check(&world, &["--settings", "gone.json", "--command", "ls"])
        .fails(2, "cannot read gone.json");
    world.mkdir(".claude");
    world.command("mkfifo").arg(".claude/settings.json").ran().ok();
    check(&world, &["--command", "ls"]).fails(2, "settings.json is not a file");
}

#[test]
fn a_policy_takes_no_rule_that_would_be_ignored() {
    let world = World::new();
    world.write("p.toml", "[permissions]\ndeny = [\"Edit(src/**)\"]\n");
    check(&world, &["--policy", "p.toml", "--command", "ls"]).fails(2, "p.toml:2: rule `Edit(");
}
