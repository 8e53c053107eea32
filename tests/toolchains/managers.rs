//! Version managers and installations, laid out as their installers do.

use crate::common::World;
use crate::installs::{executable, link};
use crate::{User, install, text};

/// Shims that leave a mark if anything runs them.
fn shims(world: &World, folder: &str, commands: &[&str]) {
    for command in commands {
        executable(world, world.home.join(folder).join(command), "#!/bin/sh\necho the shim ran\n");
    }
}

fn pyenv(world: &World) -> User<'_> {
    shims(world, ".pyenv/shims", &["python3", "pytest"]);
    for version in ["3.9.1", "3.12.2", "3.12.10", "3.13.0"] {
        install(world, format!(".pyenv/versions/{version}"), "python3", version);
    }
    world.write(world.home.join(".pyenv/version"), "3.9.1\n");
    User::with_path(world, &[".pyenv/shims", ".pyenv/bin"])
}

#[test]
fn pyenv_chooses_by_variable_then_folder_then_default() {
    for world in World::each_user() {
        let user = pyenv(&world);
        user.gets("python3", "3.9.1");
        world.write(world.root().join(".python-version"), "3.13.0");
        user.gets("python3", "3.13.0");
        world.write(".python-version", "\u{FEFF}# ours\r\n\r\n3.12\r\n");
        user.gets("python3", "3.12.10");
        assert_eq!(user.run(&["-l", "python", "-c", ""]).ok(), "3.12.10");
        assert_eq!(user.run(&["--mode=passthrough", "python3"]).ok(), "3.12.10");
        assert_eq!(user.run(&[&text(world.home.join(".pyenv/shims/python3"))]).ok(), "3.12.10");
        user.set("PYENV_VERSION", "python-3.12.2").gets("python3", "3.12.2");
    }
}

#[test]
fn pyenv_takes_each_command_from_the_first_version_that_has_it() {
    let world = World::new();
    let user = pyenv(&world);
    install(&world, ".pyenv/versions/3.13.0", "pytest", "3.13.0");
    world.write(".python-version", "3.9.1\n3.13.0\n");
    user.gets("python3", "3.9.1");
    user.gets("pytest", "3.13.0");
    world.write(".python-version", "system\n");
    assert_eq!(user.run(&["sh", "-c", "command -v python3"]).ok(), "/usr/bin/python3\n");
}

#[test]
fn a_missing_version_is_never_replaced_by_another() {
    let world = World::new();
    let user = pyenv(&world);
    world.write(".python-version", "3.1\n");
    user.is_refused("python3", ".python-version asks for is not installed");
    user.run(&["-l", "python", "-c", ""]).fails(127, "pyenv install");
    user.run(&["true"]).ok();
}

#[test]
fn a_manager_may_live_elsewhere() {
    let world = World::new();
    shims(&world, "rubies/shims", &["ruby"]);
    install(&world, "rubies/versions/3.3.0", "ruby", "3.3.0");
    world.write(".ruby-version", "ruby-3.3.0\n");
    User::with_path(&world, &["rubies/shims"])
        .set("RBENV_ROOT", world.home.join("rubies"))
        .gets("ruby", "3.3.0");
}

#[test]
fn asdf_chooses_each_tool_by_the_nearest_file() {
    let world = World::new();
    shims(&world, ".asdf/shims", &["node", "python3", "go"]);
    install(&world, ".asdf/installs/nodejs/20.1.0", "node", "20");
    install(&world, ".asdf/installs/nodejs/22.1.0", "node", "22");
    install(&world, ".asdf/installs/golang/1.22.0/go", "go", "1.22");
    world.write(world.home.join(".tool-versions"), "nodejs 20.1.0\ngolang 1.22.0\n");
    world.write(".tool-versions", "nodejs 21.0.0 22.1.0 # ours\r\npython 3.0.0\r\n");
    let user = User::with_path(&world, &[".asdf/shims"]);
    user.gets("node", "22");
    user.gets("go", "1.22");
    user.is_refused("python3", "not installed");
    user.set("ASDF_NODEJS_VERSION", "20.1.0").gets("node", "20");
}

#[test]
fn mise_reads_its_own_files_and_asdfs() {
    let world = World::new();
    shims(&world, ".local/share/mise/shims", &["node"]);
    for version in ["20.1.0", "20.11.0", "22.1.0"] {
        install(&world, format!(".local/share/mise/installs/node/{version}"), "node", version);
    }
    link(&world, world.home.join(".local/share/mise/installs/node/lts"), "./20.1.0");
    let user = User::with_path(&world, &[".local/share/mise/shims"]);
    world.write(world.home.join(".config/mise/config.toml"), "[tools]\nnode = 'latest'\n");
    user.gets("node", "22.1.0");
    world.write(".tool-versions", "nodejs lts\n");
    user.gets("node", "20.1.0");
    world.write("mise.toml", "\u{FEFF}[tools]\r\nnode = [{ version = '20' }]\r\n");
    user.gets("node", "20.11.0");
    world.write("mise.toml", "[tools]\nnode = 20.1.0\n");
    user.is_refused("node", "cannot tell which node version");
}

#[test]
fn folders_on_path_bring_their_installations() {
    for world in World::each_user() {
        install(&world, ".nvm/versions/node/v22.1.0", "node", "nvm");
        install(&world, world.outside.join("tool-1.0"), "tool", "tool");
        link(&world, world.outside.join("current"), "tool-1.0");
        let current = text(world.outside.join("current/bin"));
        let user =
            User::with_path(&world, &[".nvm/versions/node/v22.1.0/bin", "missing", &current]);
        user.gets("node", "nvm");
        user.gets("tool", "tool");
    }
}

#[test]
fn links_in_local_bin_bring_what_they_lead_to() {
    let world = World::new();
    let python = install(&world, ".local/share/uv/python/cpython-3.13.1", "python3.13", "uv");
    link(&world, world.home.join(".local/bin/python3"), &python);
    // As pipx and `uv tool` install a program: in an environment made from some other Python.
    let base = install(&world, world.outside.join("python"), "python3", "base");
    let venv = world.home.join(".local/share/pipx/venvs/black");
    world.write(venv.join("pyvenv.cfg"), format!("home = {}\n", text(base.parent().unwrap())));
    let own = link(&world, venv.join("bin/python"), base);
    let black =
        executable(&world, venv.join("bin/black"), &format!("#!/bin/sh\nexec {}\n", text(own)));
    link(&world, world.home.join(".local/bin/black"), black);
    let user = User::with_path(&world, &[".local/bin"]);
    user.gets("python3", "uv");
    user.gets("black", "base");
}

#[test]
fn a_profile_that_is_a_chain_of_links_works() {
    let world = World::new();
    let program = install(&world, world.outside.join("store/abc-hello"), "hello", "hello");
    link(&world, world.outside.join("store/def-profile/bin/hello"), program);
    link(
        &world,
        world.home.join(".local/state/nix/profile-2-link"),
        world.outside.join("store/def-profile"),
    );
    link(&world, world.home.join(".local/state/nix/profile"), "profile-2-link");
    link(&world, world.home.join(".nix-profile"), world.home.join(".local/state/nix/profile"));
    User::with_path(&world, &[".nix-profile/bin"]).gets("hello", "hello");
}

#[test]
fn a_projects_environment_may_use_any_installed_python() {
    for base in [".pyenv/versions/3.8.0", ".local/share/uv/python/cpython-3.13.1", "conda/envs/a"] {
        let world = World::new();
        let python = install(&world, base, "python3", base);
        world.mkdir(world.home.join("conda/envs/a/conda-meta"));
        world.write(
            world.home.join(".conda/environments.txt"),
            text(world.home.join("conda/envs/a")),
        );
        world.write(".venv/pyvenv.cfg", format!("home = {}\n", text(python.parent().unwrap())));
        link(&world, ".venv/bin/python", python);
        link(&world, ".venv/bin/python3", "python");
        User::with_path(&world, &[&text(world.project.join(".venv/bin"))]).gets("python3", base);
        let inactive = User::with_path(&world, &[]);
        assert_eq!(inactive.run(&["-l", "python", "-c", ""]).ok(), base);
        assert_eq!(inactive.run(&[".venv/bin/python"]).ok(), base);
    }
}

#[test]
fn the_projects_programs_come_after_the_users() {
    let world = World::new();
    executable(&world, "node_modules/.bin/lint", "#!/bin/sh\necho project\n");
    executable(&world, "node_modules/.bin/basename", "#!/bin/sh\necho project\n");
    let user = User::with_path(&world, &[]);
    user.gets("lint", "project\n");
    assert_eq!(user.run(&["basename", "system"]).ok(), "system\n");
}
