//! The interpreted languages, JavaScript aside.

use crate::Result;
use crate::language::{Draft, Step};
use crate::text::shell_word;

pub fn shell(draft: &mut Draft) -> Result<Step> {
    let shell = draft.interpreter()?;
    if draft.has_input() {
        draft.prepend(
            r#"file_path=$FILE_CONTENT_PATH; FILE_CONTENT=$(cat <"$file_path") || exit; "#,
        );
    }
    if let Some(file) = draft.clean_file() {
        return Ok(shell.arg(file));
    }
    let Some(original) = draft.snippet.in_place else { return Ok(shell.arg(draft.copy())) };
    // Scripts find their neighbours by `$0`, which stays the original, or by `$BASH_SOURCE`.
    let copy = draft.file_or_copy(None);
    Ok(shell.arg("-c").arg(format!(". {}", shell_word(&copy.to_string_lossy()))).arg(original))
}

/// Runs the file in `argv[1]` as `python -c` would run its text: imports start at the working
/// directory. Tracebacks leave out this launcher's frame.
const PYTHON_LAUNCHER: &str = "\
import sys
del sys.argv[0]
__file__ = sys.argv[0]
def hook(kind, error, trace, show=sys.excepthook):
    if trace and trace.tb_frame.f_code.co_filename == '<string>':
        error.__traceback__ = trace = trace.tb_next
    show(kind, error, trace)
sys.excepthook = hook
with open(__file__, 'rb') as source:
    code = source.read()
del sys, hook, source
";
const PYTHON_INPUT: &str = "\
FILE_CONTENT_PATH = file_path = __import__('os').environ['FILE_CONTENT_PATH']
with open(file_path, 'rb') as FILE_CONTENT:
    FILE_CONTENT = FILE_CONTENT.read().decode('utf-8', 'replace')
";
const PYTHON_RUN: &str = "exec(compile(globals().pop('code'), __file__, 'exec'))";

pub fn python(draft: &mut Draft) -> Result<Step> {
    draft.toolchains.activate_project_venv();
    let python = draft.interpreter()?;
    if let Some(file) = draft.unwrapped_file().filter(|_| !draft.has_input()) {
        return Ok(python.arg(file));
    }
    let input = if draft.has_input() { PYTHON_INPUT } else { "" };
    Ok(python.arg("-c").arg([PYTHON_LAUNCHER, input, PYTHON_RUN].concat()).arg(draft.copy()))
}

pub fn ruby(draft: &mut Draft) -> Result<Step> {
    const INPUT: &str = "FILE_CONTENT_PATH = ENV['FILE_CONTENT_PATH']\n\
        FILE_CONTENT = File.read(FILE_CONTENT_PATH, encoding: 'UTF-8').scrub\n\
        def file_path; FILE_CONTENT_PATH; end\n";
    let mut ruby = draft.interpreter()?;
    if draft.has_input() {
        ruby = ruby.arg("-r").arg(draft.write("-input.rb", INPUT));
    }
    Ok(ruby.arg(draft.file_or_copy(draft.unwrapped_file())))
}

pub fn perl(draft: &mut Draft) -> Result<Step> {
    let perl = draft.interpreter()?;
    if draft.has_input() {
        draft.prepend(
            "our $FILE_CONTENT_PATH = our $file_path = $ENV{FILE_CONTENT_PATH}; \
             our $FILE_CONTENT = do { open my $in, '<', $file_path or die \"$file_path: $!\"; local $/; <$in> }; ",
        );
    }
    Ok(perl.arg(draft.file_or_copy(draft.clean_file())))
}

pub fn php(draft: &mut Draft) -> Result<Step> {
    const INPUT: &str = "<?php $FILE_CONTENT_PATH = $file_path = getenv('FILE_CONTENT_PATH');\n\
        $FILE_CONTENT = file_get_contents($file_path);\n";
    let mut php = draft.interpreter()?;
    let opens = |line: &[u8]| line.trim_ascii_start().starts_with(b"<?");
    let is_markup = draft.code.trim_ascii_start().starts_with(b"<");
    if !is_markup && !draft.code.split(|&byte| byte == b'\n').any(opens) {
        draft.prepend("<?php ");
    }
    if draft.has_input() {
        let input = draft.write("-input.php", INPUT);
        php = php.arg("-d").arg(format!("auto_prepend_file='{}'", input.display()));
    }
    Ok(php.arg(draft.file_or_copy(draft.clean_file())))
}

pub fn r(draft: &mut Draft) -> Result<Step> {
    let rscript = draft.interpreter()?;
    if draft.has_input() {
        draft.prepend(
            "FILE_CONTENT_PATH <- file_path <- Sys.getenv('FILE_CONTENT_PATH'); \
             FILE_CONTENT <- iconv(list(readBin(file_path, 'raw', file.size(file_path))), 'UTF-8', 'UTF-8', '?'); ",
        );
    }
    Ok(rscript.arg(draft.clean_file().map_or_else(|| draft.copy(), Into::into)))
}

pub fn elixir(draft: &mut Draft) -> Result<Step> {
    let mut elixir = draft.interpreter()?;
    if draft.at.workdir.join("mix.exs").exists() {
        elixir = elixir.args(["-pa", "_build/dev/lib/*/ebin"]);
    }
    if draft.has_input() {
        draft.prepend(
            "file_content_path = file_path = System.get_env(\"FILE_CONTENT_PATH\"); \
             file_content = File.read!(file_path); _ = {file_content, file_content_path}; ",
        );
    }
    Ok(elixir.arg(draft.file_or_copy(draft.clean_file())))
}
