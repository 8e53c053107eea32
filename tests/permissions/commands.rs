//! `Bash(...)` rules. The decisions here are model-labelled; `against_bash` asks bash itself.

use serde_json::json;

use crate::{assert_all, check, world_with};

const DENY_ONLY: &[&str] = &["--deny-only", "--command"];
const FULL: &[&str] = &["--command"];

#[test]
fn a_denied_command_is_found_behind_wrappers() {
    let world = world_with(json!({"deny": ["Bash(rm *)"]}));
    #[rustfmt::skip]
    assert_all(&world, DENY_ONLY, "deny", &[
        "A=1 B='x y' rm x", "a[1 + 2]=3 rm x", "../bin/rm x", "~/bin/rm x", "\"$prefix\"/bin/rm x",
        "env -i -u A -C /tmp A=1 rm x", "env - rm x", "env -- A=1 rm x", "env -S 'A=1 rm' x",
        "env --unset A rm x", "env --uns A rm x", "/usr/bin/env rm x", "sudo -u root -E A=1 rm x",
        "sudo -uroot rm x", "sudo -Eu root -- rm x", "doas -u a rm x", "su root -c 'rm x'",
        "timeout 5 rm x", "timeout -s KILL -k1 5 rm x", "timeout --signal=9 \"$t\" rm x",
        "nice -n 5 rm x", "nice -5 rm x", "ionice -c3 rm x", "stdbuf -o L rm x", "setsid -f rm x",
        "time -p rm x", "time -f %e rm x", "/usr/bin/time -o log rm x", "exec -a ls rm x",
        "builtin command -p rm x", "ls | xargs rm", "xargs -0 -n 1 -I {} rm {}", "xargs -i rm {}",
        "flock lock rm x", "flock -w 1 lock -c 'rm x'", "chroot /srv rm x", "busybox rm x",
        "watch -n 1 'ls; rm x'", "strace -f -o log rm x", "taskset 1 rm x", "parallel -j2 rm ::: x",
        "find . -exec ls {} ';' -execdir rm {} \\;", "find . -exec sh -c 'rm \"$1\"' _ {} \\;",
        "bash -lc 'rm x'", "bash -c -e 'rm x'", "bash -eo pipefail -c 'rm x'", "sh +x -c -- 'rm x'",
        "bash --norc -c \"ls && rm $x\"", "sudo env nice sh -c \"sh -c 'xargs rm'\"",
        "eval rm x", "eval 'ls;' 'rm x'", "trap 'rm x' EXIT", "alias tidy='rm x'",
        "bash <<'END'\nrm x\nEND", "sh -s a b <<< 'rm x'", "sudo bash <<END\nrm x\nEND",
        "echo 'rm x' | sh", "printf 'ls\\nrm x\\n' | bash -", "cat <<END | sh\nrm x\nEND",
        ". /dev/stdin <<< 'rm x'", "python3.12 -Ic 'import os; os.system(\"rm x\")'",
        "python3 - <<END\nimport os\nos.system('rm x')\nEND", "perl -le 'system \"rm x\"'",
        "node -e 'child_process.execSync(\"rm x\")'", "ruby -e '`rm x`'", "echo ${ rm x; }",
        "rm x\n(", "ls\r\nrm\r\n", "\u{FEFF}rm x",
    ]);
}

#[test]
fn a_mention_of_a_denied_command_is_not_one() {
    let world = world_with(json!({"deny": ["Bash(rm *)"]}));
    #[rustfmt::skip]
    assert_all(&world, DENY_ONLY, "allow", &[
        "", "# rm x", "echo rm x", "farm x", "RM x", "command -v rm", "which rm", "man rm",
        "sudo -u rm ls", "env rm=1 ls", "xargs -I rm ls", "timeout 5 echo rm x", "ls > rm",
        "find . -name rm -exec echo rm {} +", "sh -c 'echo \"$0\"' rm x", "bash rm x", "rm=1",
        "rm() { ls; }", "for rm in rm x; do ls; done", "case rm in rm) ls;; esac", "a=(rm x)",
        "[[ rm == x ]]", "(( rm + 1 ))", "[ -f rm ]", "trap - EXIT", "trap '(ls)' EXIT", "python3 -c 'print(\"rm x\")'",
        "echo '{}' | python3 -m json.tool", "\"$venv/bin/python\" x.py", "ls | bash count.sh",
        "echo $HOME ${x:-y} $(date) *.rs {a,b}", "git commit -m \"$(cat <<'E'\nrm x; it's (\nE\n)\"",
    ]);
}

#[test]
fn a_colon_parts_a_command_from_its_arguments_only_to_refuse() {
    let rules = ["Bash(rm: *)", "Bash(git:push*)", "Bash(npm:* --force)", "Bash(curl:* | sh)"];
    let commands = ["rm", "rm x", "git push origin", "npm publish --force", "curl x | sh"];
    assert_all(&world_with(json!({"allow": rules})), FULL, "ask", &commands);
    let world = world_with(json!({"deny": rules}));
    assert_all(&world, DENY_ONLY, "deny", &commands);
    assert_all(&world, DENY_ONLY, "allow", &["rmdir x", "git pull", "npm publish", "curl x"]);

    let world = world_with(json!({"deny": ["Bash(make db:reset)", "Bash(curl https://a/*)"]}));
    assert_all(&world, DENY_ONLY, "allow", &["make db reset", "curl https //a/b"]);
}

#[test]
fn a_command_that_hides_its_name_is_asked_about() {
    let world = world_with(json!({"deny": ["Bash(rm *)"]}));
    #[rustfmt::skip]
    assert_all(&world, DENY_ONLY, "ask", &[
        "$c x", "\"$c\" x", "r${e}m x", "$(which rm) x", "`echo rm` x", "/bin/r? x", "/bin/r[m] x",
        "{rm,x}", "r{m..m} x", "$e rm x", "\"$@\"", "$dir/tool", "sudo $c x", "eval \"$c\"",
        "sh -c \"$c\"", "cat x | sh", "cat x | sudo bash -s", "cat x | (sh)", "bash <(cat x)",
        "sh < <(cat x)", "source <(cat x)", "xargs sh -c", "find . -exec {} \\;",
    ]);
    assert_eq!(
        check(&world, &["--deny-only", "--command", "ls; $c x"]).stdout,
        format!(
            "ask what `$c x` runs is only known when it runs, so it cannot be checked against \
             the deny rule Bash(rm *) ({}/.claude/settings.json:1)\n",
            world.project.display()
        )
    );
}

#[test]
fn with_nothing_to_restrict_no_code_is_refused() {
    let world = world_with(json!({"allow": ["Bash(ls:*)"], "deny": ["Read(.env)"]}));
    assert_all(&world, DENY_ONLY, "allow", &["$c x", "ls '"]);
    assert_all(&world, FULL, "ask", &["$c x", "ls '", "", "ls | sh"]);
}

#[test]
fn patterns_mean_what_they_say() {
    #[rustfmt::skip]
    let cases: [(&str, &[&str], &[&str]); 11] = [
        ("git push:*", &["git 'push'", "git -C x -c a=b push -f", "git --no-pager push"], &["git pushx", "git log push"]),
        ("git *", &["git", "git a"], &["gitk"]),
        ("git*", &["git", "gitk"], &["legit"]),
        ("git", &["git"], &["git a"]),
        ("git * --force*", &["git push --force", "git a b --force-with-lease x"], &["git push -f"]),
        ("npm run test:*", &["npm run test", "npm run test:unit"], &["npm run tests"]),
        ("echo \"a b\"", &["echo \"a b\""], &["echo a"]),
        ("A=1 make  all", &["A=1 make all"], &["make all"]),
        ("cat [a]?", &["cat '[a]?'"], &["cat ab"]),
        ("curl * | sh", &["ls; curl x|sh", "if ls; then curl x | sh; fi"], &["curl x | wc", "echo 'curl x | sh'"]),
        ("* > /dev/sda", &["ls && cat x >/dev/sda"], &["cat /dev/sda"]),
    ];
    for (pattern, matching, others) in cases {
        let world = world_with(json!({"deny": [format!("Bash({pattern})")]}));
        assert_all(&world, DENY_ONLY, "deny", matching);
        assert_all(&world, DENY_ONLY, "allow", others);
    }
}

#[test]
fn an_allow_rule_covers_only_what_it_names() {
    let world = world_with(json!({"allow": [
        "Bash(ls:*)", "Bash(find:*)", "Bash(doas:*)", "Bash(sudo apt update:*)", "Bash(A=1 make)",
        "Bash(git status:*)", "Bash(cd out && make)", "Bash(sh -c 'make all')",
    ]}));
    #[rustfmt::skip]
    assert_all(&world, FULL, "allow", &[
        "LC_ALL=C ls", "env TZ=UTC ls", "timeout 5 nice ls", "find . | xargs ls", "sh -c 'ls; ls'",
        "doas ls", "sudo apt update -q", "A=1 make", "cd out && make", "sh -c 'make all'",
        "dir=x; for f in $(ls $dir); do ls $f; done", "find . -exec ls {} +", "ls > out",
    ]);
    #[rustfmt::skip]
    assert_all(&world, FULL, "ask", &[
        "LD_PRELOAD=x ls", "env PATH=. ls", "PATH=.; ls", "/tmp/ls", "./env ls", "sudo ls", "env",
        "doas touch x", "find . -exec touch {} +", "xargs touch", "sh -c 'ls; touch x'", "sh x",
        "sh -c \"ls $x\"", "git -c core.pager=x status", "ls && touch x", "A=2 make", "ls `touch x`",
    ]);
}

#[test]
fn a_matched_ask_rule_asks_under_both_evaluators() {
    let world = world_with(json!({"allow": ["Bash"], "ask": ["Bash(git push:*)"]}));
    for evaluator in [FULL, DENY_ONLY] {
        assert_all(&world, evaluator, "ask", &["ls && env git push", "git status '"]);
        assert_all(&world, evaluator, "allow", &["git status"]);
    }
}

#[test]
fn a_reason_cannot_drive_the_terminal_or_forge_a_line() {
    let world = world_with(json!({"deny": ["Bash(rm *)"]}));
    let ran = check(&world, &["--command", "rm '\x1b[2J\nallow'"]);
    assert!(ran.stdout.starts_with(r"deny `rm '\u{1b}[2J\nallow'` matches"), "{ran:?}");
}
