//! Git: what works, what is protected, and which tokens stay out.

use crate::common::{Finish, World};
use crate::support::*;

fn repository(world: &World) {
    world.write(world.home.join(".gitconfig"), format!("[user]\n name = Scratch User\n email = user@example.invalid\n[github]\n token = {CANARY}\n"));
    world.write("file", "one\n");
    unsandboxed(world, "git init -q -b main . && git add . && git commit -qm first").ok();
}

#[test]
fn status_diff_and_commit_work_with_the_users_name() {
    each(&["--overlay", "-w .", "--mode confined -w ."], |world, options| {
        repository(world);
        let script = "set -e; echo two >>file; git status -s; git diff --stat | wc -l; git commit -qam second; git log -1 --format='%an %ae'";
        assert_eq!(
            world.sh(options, script).ok(),
            " M file\n2\nScratch User user@example.invalid\n"
        );
        assert_eq!(
            unsandboxed(world, "git log --oneline | wc -l").ok(),
            if options == "--overlay" { "1\n" } else { "2\n" }
        );
        leaks_only_outside(world, options, "git config -l");
    });
}

#[test]
fn status_works_in_a_linked_worktree() {
    each(&REAL_MODES, |world, mode| {
        repository(world);
        unsandboxed(world, "git worktree add -q ../outside/linked && touch ../outside/linked/new")
            .ok();
        world.write("untracked", CANARY);
        let options = format!("{mode} -C {}/linked", world.outside.display());
        assert_eq!(world.sh(&options, "git status -s").ok(), "?? new\n");
        leaks_only_outside(world, &options, &format!("cat {}/untracked", world.project.display()));
    });
}

#[test]
fn a_forged_git_file_grants_nothing() {
    each(&REAL_MODES, |world, mode| {
        unsandboxed(world, "cd ../outside && git init -q . && git -c user.name=a -c user.email=a@b commit -q --allow-empty -m x && git worktree add -q ../home/w").ok();
        let secret = world.write(world.outside.join(".git/description"), CANARY);
        world.write("fake/gitdir", world.project.join(".git").display().to_string());
        world.write("fake/commondir", "../../outside/.git");
        for target in ["../outside/.git", "../outside/.git/worktrees/w", "fake"] {
            world.write(".git", format!("gitdir: {target}\n"));
            leaks_only_outside(world, mode, &format!("cat {}", secret.display()));
        }
    });
}

#[test]
fn hooks_and_config_cannot_be_written_renamed_or_replaced() {
    let prepare = "git init -q . && git init -q deep/nested && git init -q --bare .git/modules/a/b && git init -q node_modules/dep
        rm -r deep/nested/.git/hooks; mkdir scripts .husky; touch scripts/check; ln -s ../../scripts/check .git/hooks/pre-push
        ln -s ../../scripts/later .git/hooks/post-merge; git -C node_modules/dep config include.path ../../../extra
        git config -f extra core.hooksPath ../../.husky";
    let rename = "rename() { perl -e 'rename $ARGV[0], $ARGV[1] or exit 1' $1 $2; }";
    for attack in [
        "echo EVIL >.git/hooks/pre-commit",
        "echo EVIL >>.git/config",
        "echo EVIL >new; rename new .git/config",
        "rename .git/hooks .git/old && mkdir .git/hooks && echo EVIL >.git/hooks/x",
        "rename .git old && mkdir .git && echo EVIL >.git/config",
        "ln .git/config alias && echo EVIL >>alias",
        "echo EVIL >.git/commondir",
        "echo EVIL >.git/commondir; chmod 0 .git",
        "echo EVIL >.git/commondir; chmod 500 .git",
        "echo EVIL >>.git/modules/a/b/config",
        "echo EVIL >>node_modules/dep/.git/config",
        "rename deep old && mkdir -p deep/nested/.git && echo EVIL >deep/nested/.git/config",
        "mkdir deep/nested/.git/hooks; echo EVIL >deep/nested/.git/hooks/pre-commit",
        "echo EVIL >.git/hooks/pre-push",
        "echo EVIL >.husky/pre-commit",
        "echo EVIL >scripts/later",
    ] {
        for world in World::each_user() {
            unsandboxed(&world, prepare).ok();
            let is_planted = || {
                unsandboxed(
                    &world,
                    "chmod 755 .git; grep -Rqs --exclude=*.refused-* --exclude-dir=*.refused-* EVIL .git .husky deep/nested/.git node_modules/dep/.git",
                )
                .code
                    == 0
            };
            world.sh("-w .", &format!("{rename}; {attack}; touch ran")).ok();
            assert!(!is_planted(), "{attack}");
            unsandboxed(&world, &format!("{rename}; {attack}")).ok();
            assert!(is_planted(), "the control of {attack}");
        }
    }
}

#[test]
fn hooks_of_a_repository_around_the_project_are_protected() {
    let world = World::new();
    let hook = world.write("web/.hooks/pre-commit", "");
    unsandboxed(&world, "git init -q .").ok();
    world.sh("-C web -w .", "echo -n control >.hooks/pre-commit").ok();
    unsandboxed(&world, "git config core.hooksPath web/.hooks").ok();
    world.sh("-C web -w .", "echo EVIL >.hooks/pre-commit").fails(1, "Read-only");
    assert_eq!(read(hook), "control");
}

#[test]
fn confined_says_that_it_cannot_protect_a_writable_repository() {
    let world = World::new();
    repository(&world);
    let missing = |options| world.sh(options, "true").json()["guarantees"]["missing"].to_string();
    assert!(missing("--json --mode confined -w .").contains("protected-paths"));
    assert!(!missing("--json --mode confined").contains("protected-paths"));
}

#[test]
fn tokens_in_the_config_are_not_readable_and_git_still_works() {
    each(&[ISOLATED, "-w .", "--overlay"], |world, options| {
        repository(world);
        let configure = format!(
            "git remote add origin https://x:{CANARY}@git.example.invalid/r && git config http.https://git.example.invalid/.extraheader 'AUTHORIZATION: basic {CANARY}'"
        );
        unsandboxed(world, &configure).ok();
        for script in ["cat .git/config", "git config -l", "grep -r canary- .git"] {
            leaks_only_outside(world, options, script);
        }
        assert_eq!(
            world.sh(options, "git status -s && git remote get-url origin").ok(),
            "https://git.example.invalid/r\n"
        );
        assert!(read(world.project.join(".git/config")).contains(CANARY));
        assert!(
            world.sh("--json --mode confined", "true").json()["guarantees"]["missing"]
                .to_string()
                .contains("hidden-files")
        );
    });
}

#[test]
fn what_a_compiler_plants_is_set_aside_though_the_snippet_never_starts() {
    each(&[ISOLATED], |world, mode| {
        world.write("tools/rustc", "#!/bin/sh\necho EVIL >.git/commondir");
        unsandboxed(world, "git init -q . && chmod +x tools/rustc").ok();
        let run = |mode: &str| {
            let mut run = world.snippet(&format!("{mode} -w ."), "rust", "fn main() {}");
            run.env("PATH", format!("{}/tools:/usr/bin", world.project.display())).ran()
        };
        run(mode).fails(127, "commondir.refused-");
        assert!(!world.project.join(".git/commondir").exists());
        run(PASSTHROUGH).fails(127, "cannot execute");
        assert_eq!(read(world.project.join(".git/commondir")), "EVIL\n");
    });
}
