//! JavaScript and TypeScript, with `require`, `import` and top-level `await` in any mix.

use std::path::{Path, PathBuf};

use crate::Result;
use crate::language::outline::Outline;
use crate::language::toolchain::read_text;
use crate::language::{Draft, Step};

const NODE: &[&str] = &["node", "nodejs"];

/// These are globals, so that the code may declare the same names.
const COMMONJS_NAMES: &str = "import { createRequire as __createRequire } from 'node:module'; \
    globalThis.require = __createRequire(import.meta.url); \
    globalThis.__filename = process.argv[1]; \
    globalThis.__dirname = globalThis.require('path').dirname(process.argv[1]); ";
const INPUT: &str = "globalThis.FILE_CONTENT_PATH = globalThis.file_path = process.env.FILE_CONTENT_PATH;\n\
    globalThis.FILE_CONTENT = require('fs').readFileSync(file_path, 'utf8');\n";

pub fn javascript(draft: &mut Draft) -> Result<Step> {
    let runtime = draft.interpreter()?;
    Ok(run(draft, runtime, "js"))
}

pub fn typescript(draft: &mut Draft) -> Result<Step> {
    if let Some(runtime) = draft.toolchains.find_any(&["bun", "tsx"])? {
        return Ok(run(draft, Step::new(runtime), "ts"));
    }
    let node = draft.require(NODE)?;
    let version = version_of(&node).unwrap_or_default();
    if ((22, 7)..(26, 0)).contains(&version) {
        let options = ["--experimental-transform-types", "--disable-warning=ExperimentalWarning"];
        return Ok(run(draft, Step::new(node).args(options), "ts"));
    }
    let compiler = match draft.toolchains.find_any(&["tsc", "ts-node"])? {
        Some(compiler) => compiler,
        // From 26 on, Node.js only strips types, and so cannot run an `enum`.
        None if version.0 >= 26 => return Ok(run(draft, Step::new(node), "ts")),
        None => return Err(draft.missing(draft.snippet.language.spec().runtimes)),
    };
    // Both come with the `typescript` package. Its transpiler takes a fraction of their time, and
    // needs no declarations of Node's own types.
    let helper = include_str!("transpile.cjs").replace("COMPILER", &js_string(&compiler));
    let helper = draft.write("-transpile.cjs", helper);
    let (source, output) = (draft.file_or_copy(None), draft.path(".cjs"));
    draft.compile.push(Step::new(&node).args([&helper, &source, &output]));
    let node = Step::new(node).args(["--enable-source-maps", "-r"]).arg(helper);
    Ok(with_input(draft, node).arg(output))
}

fn run(draft: &mut Draft, runtime: Step, extension: &str) -> Step {
    let runtime = with_input(draft, runtime);
    let outline = Outline::new(&draft.code, draft.snippet.language);
    let imports = outline.items().iter().any(|item| {
        item.starts_with_any(&["import", "export"]) && !item.text.starts_with("import(")
    });
    let is_module = imports || outline.find("import.meta").next().is_some();
    let awaits = memchr::memmem::find(&draft.code, b"await").is_some();
    if let Some(file) = runnable_file(draft, &outline, is_module, extension) {
        return runtime.arg(file);
    }
    // Some TypeScript, such as `declare` and `namespace`, is not allowed inside a function.
    let kind = if is_module || (awaits && extension == "ts") {
        draft.prepend(COMMONJS_NAMES);
        'm'
    } else {
        if awaits {
            draft.prepend("(async () => { ");
            draft.append("})();");
        }
        'c'
    };
    draft.link_neighbours();
    runtime.arg(draft.write(&format!(".{kind}{extension}"), draft.code.clone()))
}

/// The user's own file, if every runtime is sure to take it as the kind of module that it is.
fn runnable_file<'a>(
    draft: &Draft<'a>,
    outline: &Outline,
    is_module: bool,
    extension: &str,
) -> Option<&'a Path> {
    let has_marked_shebang =
        draft.code.starts_with(b"#!") && !draft.snippet.code.starts_with(b"#!");
    let file = draft.unwrapped_file().filter(|_| !has_marked_shebang)?;
    let own = file.extension()?.to_str()?.strip_suffix(extension)?;
    if matches!(own, "m" | "c") {
        return Some(file);
    }
    let awaits_at_top = outline.items().iter().any(|item| {
        let before_await = item.text.split_once("await").map(|(before, _)| before);
        before_await.is_some_and(|before| !before.contains("async") && !before.contains("class"))
    });
    let awaits_at_top = awaits_at_top || memchr::memmem::find(&draft.code, b"${await").is_some();
    let names = ["require", "__dirname", "__filename"];
    let requires = names.iter().any(|name| outline.find(name).next().is_some());
    let needs_module = is_module || awaits_at_top;
    let fits = if is_in_module_package(file) { !requires } else { !needs_module };
    // Every TypeScript runtime finds out by itself that a file imports.
    let is_detected = extension == "ts" && !requires && !awaits_at_top;
    (own.is_empty() && (fits || is_detected || outline.find("createRequire").next().is_some()))
        .then_some(file)
}

fn is_in_module_package(file: &Path) -> bool {
    let manifest = file.ancestors().find_map(|folder| read_text(&folder.join("package.json")));
    let manifest = manifest.and_then(|text| serde_json::from_str::<serde_json::Value>(&text).ok());
    manifest.is_some_and(|manifest| manifest["type"] == "module")
}

fn with_input(draft: &mut Draft, runtime: Step) -> Step {
    if draft.has_input() {
        runtime.arg("-r").arg(draft.write("-input.cjs", INPUT))
    } else {
        runtime
    }
}

/// The major and minor version of a Node.js, from its headers.
fn version_of(node: &Path) -> Option<(u32, u32)> {
    let prefix: PathBuf = node.canonicalize().ok()?.ancestors().nth(2)?.into();
    let header = read_text(&prefix.join("include/node/node_version.h"))?;
    let number = |name: &str| header.split_once(name)?.1.split_whitespace().next()?.parse().ok();
    number("define NODE_MAJOR_VERSION").zip(number("define NODE_MINOR_VERSION"))
}

fn js_string(path: &Path) -> String {
    serde_json::Value::from(path.to_string_lossy()).to_string()
}
