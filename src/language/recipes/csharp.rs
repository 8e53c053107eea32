//! C#, on the .NET SDK or on Mono.

use std::fs;
use std::path::{Path, PathBuf};

use crate::Result;
use crate::language::outline::{Item, Outline};
use crate::language::toolchain::newest_version;
use crate::language::{Draft, Language, Step};

const COMMON_USINGS: &str = "using System; using System.Collections.Generic; using System.IO; \
    using System.Linq; using System.Threading.Tasks; ";

const INPUT: &str = r#"static class FumehoodInput {
    public static readonly string FILE_CONTENT_PATH = System.Environment.GetEnvironmentVariable("FILE_CONTENT_PATH");
    public static readonly string file_path = FILE_CONTENT_PATH;
    public static readonly string FILE_CONTENT = System.IO.File.ReadAllText(file_path);
}
"#;

pub fn recipe(draft: &mut Draft) -> Result<Step> {
    draft.drop_shebang();
    match draft.toolchains.find("dotnet")?.and_then(|dotnet| Sdk::of(&dotnet)) {
        Some(sdk) => Ok(sdk.recipe(draft)),
        None => mono(draft),
    }
}

struct Sdk {
    dotnet: PathBuf,
    compiler: PathBuf,
    /// The newest runtime's version, and the folder of its libraries.
    version: String,
    libraries: PathBuf,
}

impl Sdk {
    fn of(dotnet: &Path) -> Option<Self> {
        let real = dotnet.canonicalize().ok()?;
        let root = real.parent()?;
        let (sdks, runtimes) = (root.join("sdk"), root.join("shared/Microsoft.NETCore.App"));
        let compiler = sdks.join(newest_version(&sdks, "")?).join("Roslyn/bincore/csc.dll");
        let version = newest_version(&runtimes, "")?;
        Some(Self {
            dotnet: root.join("dotnet"),
            compiler,
            libraries: runtimes.join(&version),
            version,
        })
    }

    /// Calls the compiler itself: `dotnet run` takes seconds, and wants a network to restore from.
    fn recipe(self, draft: &mut Draft) -> Step {
        let outline = Outline::new(&draft.code, Language::CSharp);
        let sources = sources(draft, &outline);
        let framework =
            serde_json::json!({"name": "Microsoft.NETCore.App", "version": self.version});
        let config = serde_json::json!({"runtimeOptions": {"framework": framework}});
        draft.write(".runtimeconfig.json", config.to_string());
        // Otherwise the runtime opens a debugging socket and pipes in /tmp.
        draft.supplies.set("DOTNET_EnableDiagnostics", "0");

        let files = fs::read_dir(&self.libraries).into_iter().flatten().flatten();
        let files = files.map(|entry| entry.path());
        let references = files.filter(|path| path.extension().is_some_and(|kind| kind == "dll"));
        let assembly = draft.path(".dll");
        let csc = Step::new(&self.dotnet).arg(self.compiler);
        let csc = csc.args(["-nologo", "-warn:0", "-unsafe", "-debug:embedded"]);
        let csc = csc.args(references.map(|path| format!("-r:\"{}\"", path.display())));
        draft.compile.push(csc.arg(format!("-out:\"{}\"", assembly.display())).args(sources));
        Step::new(self.dotnet).arg(assembly)
    }
}

fn mono(draft: &mut Draft) -> Result<Step> {
    let mcs = draft.toolchains.find("mcs")?.ok_or_else(|| draft.missing(&[".NET SDK", "mcs"]))?;
    let mono = draft.require(&["mono"])?;
    let outline = Outline::new(&draft.code, Language::CSharp);
    if outline.function(&["void", "int", "Task", ">"], "Main").is_none() {
        add_main(draft, &outline);
    }
    let (sources, assembly) = (sources(draft, &outline), draft.path(".exe"));
    let mcs = Step::new(mcs).args(["-warn:0", "-unsafe", "-debug", "-codepage:utf8"]);
    draft.compile.push(mcs.arg(format!("-out:{}", assembly.display())).args(sources));
    // Mono prints its log on stdout, with a line for each thread whose priority it may not set.
    if draft.at.sandboxed {
        draft.supplies.set("MONO_LOG_DEST", draft.at.layout.tmp.join("mono.log"));
    }
    Ok(Step::new(mono).arg("--debug").arg(assembly))
}

/// Mono's compiler has no top-level statements. They may come before the methods and classes, as
/// in .NET, or after them, as in a script.
fn add_main(draft: &mut Draft, outline: &Outline) {
    let is_member = |item: &Item| item.is_function() || item.type_name().is_some();
    let start = outline.after_leading(|item| is_header(item) || is_member(item));
    let items = outline.items();
    let end = items.iter().find(|item| item.start > start && is_member(item));
    match end {
        Some(member) => {
            draft.append("}");
            draft.insert(member.start, "} ");
        }
        None => draft.append("} }"),
    }
    let entry = "static void Main(string[] args) { new Snippet().Run_(args).GetAwaiter().GetResult(); } \
        async Task Run_(string[] args) { ";
    draft.insert(start, entry);
    draft.insert(outline.after_leading(is_header), "class Snippet { ");
}

fn is_header(item: &Item) -> bool {
    let is_statement = item.text.contains('(');
    item.text.starts_with('#') || (item.starts_with_any(&["using"]) && !is_statement)
}

fn sources(draft: &mut Draft, outline: &Outline) -> Vec<PathBuf> {
    // A directive must be the first thing on its line.
    let start = outline.after_leading(|item| item.text.starts_with('#'));
    draft.insert(start, COMMON_USINGS);
    let mut sources = Vec::new();
    if draft.has_input() {
        draft.insert(start, "using static FumehoodInput; ");
        sources.push(draft.write("-input.cs", INPUT));
    }
    sources.push(draft.copy());
    sources
}
