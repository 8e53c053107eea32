//! What lies beside a toolchain stays unreadable.

use crate::common::World;
use crate::installs::{executable, link};
use crate::{SANDBOXES, User, install, text};

#[test]
fn the_folder_above_one_on_path_is_not_granted() {
    for world in World::each_user() {
        executable(&world, world.home.join("bin/one"), "#!/bin/sh\necho 1\n");
        executable(&world, world.home.join(".local/bin/two"), "#!/bin/sh\necho 2\n");
        install(&world, "work/app", "three", "3");
        let user = User::with_path(&world, &["bin", ".local/bin", "work/app/bin"]);
        let files = user.canaries(&[
            "notes",
            "lib/notes",
            "share/notes",
            ".local/share/keyrings/login",
            ".local/notes",
            "bin/.env",
            "work/app/notes",
            "work/app/config/settings",
            "work/app/lib/.env",
        ]);
        user.cannot_read(&[], &files);
        user.gets("one", "1\n");
        user.gets("two", "2\n");
        user.gets("three", "3");
    }
}

#[test]
fn a_broad_folder_on_path_is_not_granted() {
    let world = World::new();
    let root = text(world.root());
    let user = User::with_path(&world, &["", ".local", ".config", "Downloads", ".ssh", &root, "/"]);
    let files = user.canaries(&[
        "notes",
        ".local/share/a",
        ".config/a",
        "Downloads/a",
        ".ssh/a",
        "../outside/a",
    ]);
    user.cannot_read(&[], &files);
    executable(&world, world.home.join("tool"), "#!/bin/sh\necho ran\n");
    assert_eq!(user.run(&["tool"]).ok(), "ran\n");
}

#[test]
fn a_variable_cannot_name_home_as_an_installation() {
    let world = World::new();
    let user =
        User::with_path(&world, &[]).set("JAVA_HOME", &world.home).set("RUSTUP_HOME", &world.home);
    user.cannot_read(&[], &user.canaries(&["notes", "bin/notes", "lib/notes", "include/notes"]));
}

#[test]
fn credential_files_of_toolchains_stay_hidden() {
    for world in World::each_user() {
        install(&world, ".nvm/versions/node/v22.1.0", "node", "node");
        install(&world, ".pyenv/versions/3.12.1", "python3", "python");
        install(&world, "miniconda3", "conda", "conda");
        executable(&world, world.home.join(".cargo/bin/cargo"), "#!/bin/sh\n");
        let folders = [
            ".nvm/versions/node/v22.1.0/bin",
            ".pyenv/versions/3.12.1/bin",
            "miniconda3/bin",
            ".cargo/bin",
        ];
        let user = User::with_path(&world, &folders);
        let caches = user.canaries(&[
            ".cargo/registry/a",
            ".gem/ruby/a",
            ".m2/repository/a",
            "go/pkg/mod/a",
        ]);
        let files = user.canaries(&[
            ".cargo/credentials.toml",
            ".cargo/credentials",
            ".npmrc",
            ".npm/_logs/a",
            ".gem/credentials",
            ".m2/settings.xml",
            ".config/go/env",
            ".hex/hex.config",
            ".nuget/NuGet/NuGet.Config",
            ".nvm/versions/node/v22.1.0/etc/npmrc",
            ".pyenv/versions/3.12.1/pip.conf",
            "miniconda3/.condarc",
            "miniconda3/conda-meta/state",
            "miniconda3/etc/conda/activate.d/env_vars.sh",
            "miniconda3/pkgs/urls.txt",
        ]);
        user.cannot_read(&[], &files);
        user.gets("node", "node");
        user.gets("conda", "conda");
        for mode in SANDBOXES {
            let script = "cd; cat .cargo/registry/a .gem/ruby/a .m2/repository/a go/pkg/mod/a; ! touch .cargo/registry/b";
            assert_eq!(user.run(&[mode, "sh", "-c", script]).ok().lines().count(), caches.len());
        }
    }
}

#[test]
fn cargos_settings_are_passed_on_without_their_secrets() {
    let world = World::new();
    let settings = "[source.mirror]\nregistry = 'sparse+https://mirror.example/'\n# token = 'canary'\n\
        [registry]\ntoken = 'canary'\n[registries.a]\nindex = 'https://me:canary@a.example/'\n\
        [env]\nKEY = 'canary'\n[http]\nproxy = 'me:canary@proxy.example'\n";
    let original = text(world.write(world.home.join(".cargo/config.toml"), settings));
    let below_home = text(world.mkdir(world.home.join("project")));
    let script = format!("cat ~/.cargo/config.toml {original}");
    let user = User::with_path(&world, &[]);
    assert!(user.outside(&script).ok().contains("canary"));
    for mode in SANDBOXES {
        let seen = user.run(&[mode, "-C", &below_home, "sh", "-c", &script]).stdout;
        assert!(seen.contains("mirror.example") && !seen.contains("canary"), "{seen}");
    }
}

#[test]
fn a_run_with_a_network_gets_caches_that_it_can_write() {
    let world = World::new();
    let cached = world.write(world.home.join(".cargo/registry/a"), "");
    let user = User::with_path(&world, &[]);
    user.run(&["--net=host", "sh", "-c", "mkdir -p ~/.cargo/registry/b"]).ok();
    assert!(!cached.with_file_name("b").exists());
    let cache = text(cached.parent().unwrap());
    user.run(&["--net=host", "-w", &cache, "sh", "-c", "mkdir ~/.cargo/registry/b"]).ok();
    assert!(cached.with_file_name("b").exists());
}

#[test]
fn a_toolchain_does_not_uncover_the_projects_hidden_files() {
    let world = World::new();
    install(&world, ".pyenv/versions/3.12.1", "python3", "");
    let user = User::with_path(&world, &[".pyenv/versions/3.12.1/bin", "alias"]);
    let files = user.canaries(&[".pyenv/versions/3.12.1/src/.env"]);
    link(&world, world.home.join("alias"), files[0].parent().unwrap());
    user.cannot_read(&["-C", &text(files[0].parent().unwrap())], &files);
}
