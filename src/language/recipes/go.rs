//! Go.

use crate::Result;
use crate::language::outline::{Item, Outline};
use crate::language::{Draft, Language, Step};

/// Code with no `package` line may use these without importing them.
const COMMON_PACKAGES: &[&str] = &[
    "bufio",
    "bytes",
    "encoding/json",
    "errors",
    "fmt",
    "io",
    "math",
    "os",
    "os/exec",
    "path/filepath",
    "regexp",
    "sort",
    "strconv",
    "strings",
    "sync",
    "time",
];

const INPUT: &str = r#"package main

import "os"

var FILE_CONTENT_PATH = os.Getenv("FILE_CONTENT_PATH")
var file_path = FILE_CONTENT_PATH
var FILE_CONTENT = func() string {
	content, err := os.ReadFile(file_path)
	if err != nil {
		panic(err)
	}
	return string(content)
}()
"#;

pub fn recipe(draft: &mut Draft) -> Result<Step> {
    let go = draft.runtime()?;
    draft.drop_shebang();
    let outline = Outline::new(&draft.code, Language::Go);
    if !outline.after(0).starts_with("package") {
        complete(draft, &outline);
    }
    // The compiler takes only files called *.go, all from one folder.
    let is_go =
        |file: &&std::path::Path| file.extension().is_some_and(|extension| extension == "go");
    let file = draft.unwrapped_file().filter(is_go).filter(|_| !draft.has_input());
    let mut sources = vec![file.map_or_else(|| draft.copy(), Into::into)];
    if draft.has_input() {
        sources.push(draft.write("-input.go", INPUT));
    }
    let binary = draft.path("");
    draft.compile.push(Step::new(go).args(["build", "-o"]).arg(&binary).args(sources));
    Ok(Step::new(binary))
}

/// Adds the package, its imports and, where there is none, `main`.
fn complete(draft: &mut Draft, outline: &Outline) {
    let imports_end = outline.after_leading(|item| item.starts_with_any(&["import"]));
    let own_imports = String::from_utf8_lossy(draft.code.get(..imports_end).unwrap_or_default());
    let mut header = "package main; ".to_owned();
    for package in COMMON_PACKAGES {
        let name = package.rsplit('/').next().unwrap_or(package);
        if is_used_as_package(outline, name) && !own_imports.contains(&format!("{name}\"")) {
            header += &format!("import \"{package}\"; ");
        }
    }
    if outline.function(&["func"], "main").is_none() {
        draft.append("}");
        draft.insert(outline.after_leading(is_declaration), "func main() { ");
    }
    draft.insert(0, &header);
}

/// A name that also stands with no dot after it is one of the code's own variables.
fn is_used_as_package(outline: &Outline, name: &str) -> bool {
    let uses = outline.find(name).filter(|&offset| !outline.text[..offset].ends_with('.'));
    let mut uses = uses.peekable();
    uses.peek().is_some() && uses.all(|offset| outline.after(offset + name.len()).starts_with('.'))
}

fn is_declaration(item: &Item) -> bool {
    item.starts_with_any(&["import", "type", "const", "var"])
        || (item.starts_with_any(&["func"]) && item.text.ends_with('}'))
}
