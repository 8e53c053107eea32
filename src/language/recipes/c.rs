//! C and C++.

use crate::Result;
use crate::language::outline::{Item, Outline};
use crate::language::{Draft, Step};

/// Code with no `main` may use these without including them.
const C_HEADERS: &[&str] =
    &["ctype.h", "math.h", "stdbool.h", "stdint.h", "stdio.h", "stdlib.h", "string.h", "unistd.h"];
const CPP_HEADERS: &[&str] =
    &["algorithm", "cmath", "cstdio", "iostream", "map", "set", "sstream", "string", "vector"];

/// A file of its own, so that its headers cannot come before the code's feature macros.
const INPUT: &str = r#"#include <stdio.h>
#include <stdlib.h>
const char *FILE_CONTENT, *FILE_CONTENT_PATH, *file_path;
__attribute__((constructor(101))) static void read_input(void) {
    FILE *in = fopen(file_path = FILE_CONTENT_PATH = getenv("FILE_CONTENT_PATH"), "rb");
    char *text, block[4096];
    size_t size, count;
    FILE *out = open_memstream(&text, &size);
    if (!in || !out) { perror(file_path); exit(1); }
    while ((count = fread(block, 1, sizeof block, in)) > 0) fwrite(block, 1, count, out);
    fclose(in);
    fclose(out);
    FILE_CONTENT = text;
}
"#;
const C_INPUT: &str = "extern const char *FILE_CONTENT, *FILE_CONTENT_PATH, *file_path;\n";
const CPP_INPUT: &str = r#"#include <cstdlib>
#include <fstream>
#include <iterator>
#include <string>
static std::string FILE_CONTENT_PATH = std::getenv("FILE_CONTENT_PATH"), file_path = FILE_CONTENT_PATH;
static std::string FILE_CONTENT = [] {
    std::ifstream in(file_path, std::ios::binary);
    in.exceptions(std::ios::failbit);
    return std::string(std::istreambuf_iterator<char>(in), {});
}();
"#;

pub fn c(draft: &mut Draft) -> Result<Step> {
    let mut compiler = Step::new(draft.runtime()?).args(["-x", "c"]);
    let mut for_fragment = vec!["-D_GNU_SOURCE="];
    for_fragment.extend(includes(C_HEADERS));
    if draft.has_input() {
        compiler = compiler.arg(draft.write("-input.c", INPUT));
        compiler = compiler.arg("-include").arg(draft.write("-input.h", C_INPUT));
    }
    Ok(build(draft, compiler, for_fragment))
}

pub fn cpp(draft: &mut Draft) -> Result<Step> {
    let mut compiler = Step::new(draft.runtime()?).args(["-x", "c++", "-std=gnu++2a"]);
    if draft.has_input() {
        compiler = compiler.arg("-include").arg(draft.write("-input.h", CPP_INPUT));
    }
    Ok(build(draft, compiler, includes(CPP_HEADERS).collect()))
}

fn includes(headers: &[&'static str]) -> impl Iterator<Item = &'static str> {
    headers.iter().flat_map(|header| ["-include", header])
}

fn build(draft: &mut Draft, mut compiler: Step, for_fragment: Vec<&str>) -> Step {
    draft.drop_shebang();
    let outline = Outline::new(&draft.code, draft.snippet.language);
    if outline.function(&[""], "main").is_none() {
        draft.append(";}");
        draft.insert(outline.after_last(is_declaration), "int main(int argc, char **argv) { ");
        compiler = compiler.args(for_fragment);
    }
    let source = draft.unwrapped_file().map_or_else(|| draft.copy(), Into::into);
    let binary = draft.path("");
    let compiler = compiler.arg("-iquote").arg(draft.origin()).args(["-O1", "-pthread", "-o"]);
    draft.compile.push(compiler.args([&binary, &source]).arg("-lm"));
    Step::new(binary)
}

fn is_declaration(item: &Item) -> bool {
    item.text.starts_with('#') && !item.text.starts_with("#pragma")
        || item.starts_with_any(&["template", "namespace"])
        || item.is_function()
}
