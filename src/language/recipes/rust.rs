//! Rust.

use crate::Result;
use crate::language::outline::Outline;
use crate::language::{Draft, Language, Step};

const INPUT: &str = " let file_path = std::env::var(\"FILE_CONTENT_PATH\").unwrap(); \
    let file_content_path = file_path.clone(); \
    let file_content = String::from_utf8_lossy(&std::fs::read(&file_path).unwrap()).into_owned(); ";

pub fn recipe(draft: &mut Draft) -> Result<Step> {
    let rustc = draft.runtime()?;
    let outline = Outline::new(&draft.code, Language::Rust);
    let input = if draft.has_input() { INPUT } else { "" };
    match outline.function(&["fn"], "main") {
        Some(main) if draft.has_input() => {
            let body = outline.text[main..].find('{').map_or(main, |brace| main + brace + 1);
            draft.insert(body, input);
        }
        Some(_) => {}
        // The inner block lets the code start with `#![...]`, and the result lets it use `?`.
        None => {
            let result = "std::result::Result<(), std::boxed::Box<dyn std::error::Error>>";
            draft.prepend(&format!("fn main() -> {result} {{ {input}{{ "));
            draft.append("}; Ok(()) }");
        }
    }
    let (source, binary) = (draft.file_or_copy(draft.unwrapped_file()), draft.path(""));
    let options = ["--edition=2021", "--crate-name=snippet", "-Awarnings", "-o"];
    draft.compile.push(Step::new(rustc).args(options).args([&binary, &source]));
    Ok(Step::new(binary))
}
