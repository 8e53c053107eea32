//! The examples in the docs run, and what the docs point at exists.
#![cfg(all(feature = "compare", feature = "mcp", feature = "proxy"))]

#[path = "../common/mod.rs"]
mod common;

use std::path::{Path, PathBuf};

use common::{Finish, SYSTEM_PATH, World};

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn files(folder: &Path, extension: &str, depth: usize) -> Vec<(PathBuf, String)> {
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let content = |path: PathBuf| match path.extension() {
        _ if path.is_dir() && depth > 0 => files(&path, extension, depth - 1),
        Some(found) if found == extension => {
            vec![(path.clone(), std::fs::read_to_string(path).unwrap())]
        }
        _ => Vec::new(),
    };
    paths.flat_map(content).collect()
}

fn pages() -> Vec<(PathBuf, String)> {
    [files(root(), "md", 0), files(&root().join("docs"), "md", 0)].concat()
}

fn blocks<'a>(page: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    page.split("```")
        .skip(1)
        .step_by(2)
        .filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

/// `...` stands for anything, and white space is folded.
fn fits(output: &str, expected: &str) -> bool {
    let literal =
        |text: &str| text.split_whitespace().map(regex::escape).collect::<Vec<_>>().join(r"\s+");
    let pattern = expected.split("...").map(literal).collect::<Vec<_>>().join(".*");
    regex::Regex::new(&format!(r"(?s)^\s*{pattern}\s*$")).unwrap().is_match(output)
}

/// Each page runs in one scratch project, from top to bottom.
#[test]
fn console_examples_print_what_they_show() {
    let (mut ran, mut wrong) = (0, Vec::new());
    for (path, page) in pages() {
        let world = World::new();
        let search_path = format!("{}:{SYSTEM_PATH}", world.binary.parent().unwrap().display());
        for block in blocks(&page, "console").map(|block| format!("\n{block}")) {
            for example in block.split("\n$ ").skip(1) {
                let example = example.replace("\\\n", "");
                let (command, expected) = example.split_once('\n').unwrap_or((&example, ""));
                let result = world
                    .command("bash")
                    .args(["-c", &format!("exec 2>&1; {command}")])
                    .env("PATH", &search_path)
                    .ran();
                if !fits(&result.stdout, expected)
                    || (expected.trim().is_empty() && result.code != 0)
                {
                    wrong.push(format!("{}: $ {command}\n{}", path.display(), result.stdout));
                }
                ran += 1;
            }
        }
    }
    assert!(ran > 20 && wrong.is_empty(), "{}", wrong.join("\n"));
}

/// Those that configure Codex or Cargo aside.
#[test]
fn toml_examples_are_policies() {
    for (path, page) in pages() {
        for block in blocks(&page, "toml")
            .filter(|block| !block.contains("[mcp_servers") && !block.contains("[dependencies]"))
        {
            fumehood::Policy::from_toml(block)
                .map(drop)
                .unwrap_or_else(|error| panic!("{}: {error}", path.display()));
        }
    }
}

#[test]
fn links_lead_somewhere() {
    let link = regex::Regex::new(r"\]\(([^):#]+)[#)]").unwrap();
    for (path, page) in pages() {
        for target in link.captures_iter(&page) {
            assert!(path.with_file_name(&target[1]).exists(), "{}: {}", path.display(), &target[1]);
        }
    }
}

#[test]
fn every_test_that_the_security_page_names_exists() {
    let sources: String = ["tests", "src"]
        .iter()
        .flat_map(|folder| files(&root().join(folder), "rs", 4))
        .map(|(_, text)| text)
        .collect();
    let page = std::fs::read_to_string(root().join("SECURITY.md")).unwrap();
    let named: Vec<_> = page
        .lines()
        .filter(|line| line.starts_with('|'))
        .flat_map(|row| row.split('|').nth(2).unwrap().split('`').skip(1).step_by(2))
        .collect();
    assert!(named.len() > 30);
    for test in named.into_iter().filter(|name| !name.starts_with("scripts/")) {
        assert!(sources.contains(&format!("fn {test}(")), "{test}");
    }
}

#[test]
fn every_help_has_an_example_and_a_man_page() {
    let world = World::new();
    world.fumehood(["man-pages", "man"]).ran().ok();
    let pages = files(&world.project.join("man"), "1", 0);
    assert!(pages.len() > 15);
    for (path, _) in pages {
        let name = path.file_stem().unwrap().to_str().unwrap().replace("older-than", "older_than");
        let words = name.split('-').skip(1).map(|word| word.replace('_', "-"));
        let help = world.fumehood(words).arg("--help").ran();
        assert!(
            help.ok().split_once("Example").is_some_and(|(_, rest)| rest.contains("fumehood ")),
            "{name}"
        );
    }
}
