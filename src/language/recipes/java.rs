//! Java.

use std::ffi::OsString;
use std::path::Path;

use crate::Result;
use crate::language::outline::{Item, Outline};
use crate::language::{Draft, Language, Step};

const COMMON_IMPORTS: &str =
    "import java.io.*; import java.nio.file.*; import java.util.*; import java.util.stream.*; ";

const INPUT: &str = r#"package fumehood;
public class Input {
    public static final String FILE_CONTENT_PATH = System.getenv("FILE_CONTENT_PATH");
    public static final String file_path = FILE_CONTENT_PATH, FILE_CONTENT = read();
    private static String read() {
        try {
            return new String(java.nio.file.Files.readAllBytes(java.nio.file.Paths.get(file_path)), "UTF-8");
        } catch (java.io.IOException error) {
            throw new java.io.UncheckedIOException(error);
        }
    }
}
"#;

pub fn recipe(draft: &mut Draft) -> Result<Step> {
    let javac = draft.runtime()?;
    // The `java` on PATH may be older than the compiler.
    let beside = javac.canonicalize().map(|javac| javac.with_file_name("java"));
    let java =
        beside.ok().filter(|java| java.exists()).map_or_else(|| draft.require(&["java"]), Ok)?;
    draft.drop_shebang();
    let outline = Outline::new(&draft.code, Language::Java);
    let items = outline.items();
    let imports_end = outline.after_leading(|item| item.starts_with_any(&["package", "import"]));
    let main = outline.function(&["void"], "main");
    let holder = main.and_then(|main| items.iter().rfind(|item| item.start <= main));
    let (class, file) = match holder.and_then(Item::type_name) {
        Some(class) => (class, items.iter().find_map(public_type).unwrap_or(class)),
        None => {
            add_class(draft, &outline, imports_end, main);
            ("Snippet", "Snippet")
        }
    };
    let mut sources = Vec::new();
    if draft.has_input() {
        draft.insert(imports_end, "import static fumehood.Input.*; ");
        sources.push(draft.write("-java/Input.java", INPUT));
    }
    sources.push(draft.write(&format!("-java/{file}.java"), draft.code.clone()));

    let classes = draft.path("-java");
    let javac = Step::new(javac).args(["-J-XX:TieredStopAtLevel=1", "-J-XX:-UsePerfData"]);
    let javac = javac.args(["-encoding", "UTF-8", "-proc:none", "-d"]).arg(&classes);
    draft.compile.push(javac.arg("-sourcepath").arg(draft.origin()).args(sources));
    let package = items.first().and_then(|item| item.text.strip_prefix("package"));
    let package = package.map(|name| name.replace(';', ".").replace(' ', "")).unwrap_or_default();
    // The JVM ignores TMPDIR and HOME.
    let mut java = Step::new(java).args(["-XX:-UsePerfData", "-Dfile.encoding=UTF-8"]);
    if draft.at.sandboxed {
        java = java.arg(property("java.io.tmpdir", &draft.at.layout.tmp));
        java = java.arg(property("user.home", &draft.at.layout.home));
    }
    Ok(java.arg("-cp").arg(classes).arg(package + class))
}

fn public_type<'a>(item: &Item<'a>) -> Option<&'a str> {
    item.type_name().filter(|_| item.head().any(|word| word == "public"))
}

/// Puts a class around loose methods, and a method around the statements that follow them.
fn add_class(draft: &mut Draft, outline: &Outline, imports_end: usize, main: Option<usize>) {
    const ENTRY: &str = "public static void main(String[] args) throws Throwable";
    match main {
        Some(main) if outline.after(main + "main(".len()).starts_with(')') => {
            draft.append(&format!("{ENTRY} {{ new Snippet().main(); }} }}"));
        }
        Some(_) => draft.append("}"),
        None => {
            draft.append("} }");
            let is_member = |item: &Item| item.is_function() || item.type_name().is_some();
            let start = format!(
                "{ENTRY} {{ new Snippet().run$(args); }} void run$(String[] args) throws Throwable {{ "
            );
            draft.insert(outline.after_last(is_member).max(imports_end), &start);
        }
    }
    draft.insert(imports_end, &format!("{COMMON_IMPORTS}public class Snippet {{ "));
}

fn property(name: &str, value: &Path) -> OsString {
    let mut option = OsString::from(format!("-D{name}="));
    option.push(value);
    option
}
