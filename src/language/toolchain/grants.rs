//! Decides how much of the host to grant around a program or a folder on PATH.

use std::fs;
use std::path::{Path, PathBuf};

use super::files::{is_program, read_text};
use super::places::{Places, section};
use super::resolve::{Resolved, Resolver};
use crate::language::Surroundings;
use crate::paths::within;
use crate::supplies::Supplies;

const MAX_LINKS_PER_FOLDER: usize = 512;

/// Whether a grant is searched for hidden files.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scan {
    Yes,
    No,
}

pub struct Grants<'a> {
    at: &'a Surroundings<'a>,
    pub resolver: Resolver<'a>,
    pub places: Places,
    /// Real paths.
    granted: Vec<(PathBuf, Scan)>,
    pub supplies: Supplies,
}

impl<'a> Grants<'a> {
    pub fn new(at: &'a Surroundings<'a>) -> Self {
        let given = at.readable.iter().chain(at.writable).map(PathBuf::as_path).chain(at.project);
        let mut resolver = Resolver::new(given.collect());
        let places = Places::new(at.caller, &mut resolver);
        Self { at, resolver, places, granted: Vec::new(), supplies: Supplies::default() }
    }

    pub fn is_visible(&self, real: &Path) -> bool {
        !self.at.sandboxed
            || self.places.is_system(real)
            || self.resolver.is_untrusted(real)
            || self.granted.iter().any(|(tree, _)| within(real, tree))
    }

    /// Grants what a program needs. Returns whether it can be reached inside.
    pub fn add_program(&mut self, program: &Resolved) -> bool {
        if !self.is_visible(&program.real)
            && !self.add_known_toolchain(&program.real)
            && !program.steered
        {
            self.add_surroundings_of(&program.real);
            self.grant(&program.real, Scan::No);
        }
        self.keep_links(program)
    }

    /// Grants a folder on PATH, and what its programs need. Returns whether it can be reached inside.
    pub fn add_path_folder(&mut self, folder: &Resolved) -> bool {
        let real = &folder.real;
        if !self.is_visible(real) && !self.add_known_toolchain(real) && !folder.steered {
            let is_installed = self.add_installation_around(real);
            self.grant(real, Scan::Yes);
            if !is_installed && self.is_visible(real) {
                self.add_link_targets(real);
            }
        }
        self.keep_links(folder)
    }

    /// Grants an installation that a variable names. Returns whether it can be reached inside.
    pub fn add_named_installation(&mut self, prefix: &Resolved) -> bool {
        let is_visible = self.is_visible(&prefix.real) || self.add_known_toolchain(&prefix.real);
        self.keep_links(prefix);
        is_visible || (!prefix.steered && self.add_installation(&prefix.real))
    }

    /// Grants the programs that the links in a folder such as ~/.local/bin lead to.
    pub fn add_link_targets(&mut self, folder: &Path) {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        let links = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
        for link in links.take(MAX_LINKS_PER_FOLDER) {
            let Some(target) = self.resolver.resolve(&link.path()) else { continue };
            if !self.places.is_system(&target.real) && is_program(&target.real) {
                self.add_program(&target);
                if let Some(bin) = target.real.parent().filter(|_| !target.steered) {
                    self.add_base_python(bin);
                }
            }
        }
    }

    /// If `bin` belongs to a virtual environment, grants the Python that it was made from. The
    /// error is that Python, where it cannot be granted.
    pub fn add_base_python(&mut self, bin: &Path) -> Option<PathBuf> {
        let config = bin.with_file_name("pyvenv.cfg");
        let settings = read_text(&config)?;
        let config = self.resolver.resolve(&config)?;
        let is_untrusted = config.steered || self.resolver.is_untrusted(&config.real);
        let home = settings.lines().find_map(|line| {
            let (key, value) = line.split_once('=')?;
            (key.trim() == "home").then(|| Path::new(value.trim()))
        });
        // The interpreter is a link to the original, or a copy that finds its library by `home`.
        let in_home = home.filter(|home| home.is_absolute()).and_then(|home| {
            ["python3", "python"]
                .map(|name| home.join(name))
                .into_iter()
                .find(|path| is_program(path))
        });
        [Some(bin.join("python")), in_home].into_iter().flatten().find_map(|python| {
            let mut python = self.resolver.resolve(&python)?;
            python.steered |= is_untrusted;
            (!self.add_program(&python)).then_some(python.real)
        })
    }

    /// Grants the toolchain that holds `real`, if it is one that even the project may choose.
    fn add_known_toolchain(&mut self, real: &Path) -> bool {
        if let Some(toolchain) = self.places.stored_toolchain(real, &mut self.resolver) {
            self.grant(&toolchain, Scan::No);
            let private = section("private").map(|name| toolchain.join(name));
            self.supplies.hidden.extend(private.filter(|path| path.exists()));
        } else if let Some(environment) = self.conda_environment(real) {
            self.add_installation(&environment);
        }
        self.is_visible(real)
    }

    fn conda_environment(&mut self, real: &Path) -> Option<PathBuf> {
        let prefix = real.ancestors().take(3).find(|prefix| prefix.join("conda-meta").is_dir())?;
        let list = self.resolver.resolve(&self.places.locate("~/.conda/environments.txt")?)?;
        if list.steered || self.resolver.is_untrusted(&list.real) {
            return None;
        }
        let is_listed = read_text(&list.real)?.lines().any(|line| {
            let listed = self.resolver.resolve(Path::new(line.trim()));
            listed.is_some_and(|listed| !listed.steered && listed.real == prefix)
        });
        is_listed.then(|| prefix.to_owned())
    }

    fn add_surroundings_of(&mut self, program: &Path) {
        let is_packages = |folder: &&Path| folder.ends_with("node_modules");
        if let Some(packages) = program.ancestors().filter(is_packages).last() {
            self.grant(packages, Scan::No);
        } else if let Some(folder) = program.parent() {
            self.add_installation_around(folder);
        }
    }

    fn add_installation_around(&mut self, folder: &Path) -> bool {
        let is_bin = ["bin", "sbin", "libexec"].iter().any(|name| folder.ends_with(name));
        self.add_installation(folder.parent().filter(|_| is_bin).unwrap_or(folder))
    }

    /// Grants the usual parts of `prefix`, if it looks like an installation.
    fn add_installation(&mut self, prefix: &Path) -> bool {
        if self.places.is_broad(prefix) || self.places.is_closed(prefix) {
            return false;
        }
        let entries = fs::read_dir(prefix).into_iter().flatten().flatten();
        let names: Vec<_> = entries.map(|entry| entry.file_name()).collect();
        let holds = |part: &str| match part.split_once('/') {
            Some((top, _)) => names.iter().any(|name| name == top) && prefix.join(part).exists(),
            None => names.iter().any(|name| name == part),
        };
        let markers = section("markers").filter_map(|entry| entry.split_once('='));
        let extras: Vec<_> = markers.filter(|(marker, _)| holds(marker)).collect();
        if extras.is_empty()
            && !(holds("bin") && ["lib", "lib64", "libexec", "share"].into_iter().any(holds))
        {
            return false;
        }
        let scan = if extras.is_empty() { Scan::Yes } else { Scan::No };
        let extras = extras.iter().flat_map(|(_, parts)| parts.split(','));
        for part in section("parts").chain(extras).filter(|part| holds(part)) {
            if let Some(part) =
                self.resolver.resolve(&prefix.join(part)).filter(|part| !part.steered)
            {
                self.grant(&part.real, scan);
                self.keep_links(&part);
            }
        }
        true
    }

    pub fn grant(&mut self, real: &Path, scan: Scan) {
        if self.is_visible(real) || self.places.is_broad(real) || self.places.is_closed(real) {
            return;
        }
        // An unscanned grant around one of the policy's would uncover that one's hidden files.
        let scan = if self.resolver.holds_untrusted(real) { Scan::Yes } else { scan };
        self.granted.push((real.to_owned(), scan));
        self.supply(real, scan);
    }

    /// Has the links that lead to a path made inside too. Returns whether it can be reached there.
    pub fn keep_links(&mut self, path: &Resolved) -> bool {
        let is_visible = self.is_visible(&path.real);
        let needs_links =
            is_visible && self.at.sandboxed && !self.resolver.is_untrusted(&path.real);
        let Some(detour) = path.detour.as_ref().filter(|_| needs_links) else { return is_visible };
        // The planner follows the detour again. One that the project chose could pass through a
        // folder that another run can write, and lead somewhere else by then.
        let is_straight = !detour.iter().any(|part| part == "..");
        let is_settled = self.places.is_system(detour)
            || self.places.is_in_store(detour)
            || self.granted.iter().any(|(tree, _)| within(detour, tree));
        if (path.steered && !(is_straight && is_settled))
            || self.supplies.hidden.contains(&path.real)
        {
            return false;
        }
        let is_system = self.places.is_system(&path.real);
        if !(is_system && self.places.is_system(detour)) {
            let tree = self.granted.iter().find(|(tree, _)| within(&path.real, tree));
            self.supply(detour, tree.map_or(Scan::No, |(_, scan)| *scan));
        }
        true
    }

    fn supply(&mut self, path: &Path, scan: Scan) {
        let list =
            if scan == Scan::Yes { &mut self.supplies.scanned } else { &mut self.supplies.read };
        if !list.iter().any(|listed| listed == path) {
            list.push(path.to_owned());
        }
    }
}
