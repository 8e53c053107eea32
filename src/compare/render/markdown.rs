//! Markdown for a CI job's summary.

use super::{Label, Line, Matrix, Tone, escaped};
use crate::sys::host::kernel_release;

pub(crate) fn markdown(matrix: &Matrix) -> String {
    let outcome = if matrix.passed() { "passed" } else { "failed" };
    let mut blocks =
        vec![format!("### fumehood compare: {outcome} on Linux {}", plain(&kernel_release()))];
    blocks.push(table(matrix, matrix.summary().into_iter().chain(matrix.totals())));
    let findings: Vec<_> =
        matrix.findings().iter().map(|finding| format!("- {}", label(finding))).collect();
    blocks.extend((!findings.is_empty()).then(|| findings.join("\n")));
    for (column, part, text) in matrix.transcripts() {
        blocks.push(format!("**{}**, {part}:\n\n{}", plain(column.name()), fenced(&text)));
    }
    if matrix.is_of_probes() {
        let table = table(matrix, matrix.rows.iter().map(Line::of_row));
        blocks.push(format!("<details><summary>Every probe</summary>\n\n{table}\n\n</details>"));
    }
    blocks.join("\n\n")
}

fn table(matrix: &Matrix, lines: impl Iterator<Item = Line>) -> String {
    let row = |cells: Vec<String>| format!("| {} |", cells.join(" | "));
    let names = matrix.columns.iter().map(|column| plain(column.name()));
    let remarks = matrix.is_of_probes().then(String::new);
    let header: Vec<_> = [String::new()].into_iter().chain(names).chain(remarks).collect();
    let mut rows = vec![row(header.clone()), row(vec!["---".into(); header.len()])];
    rows.extend(lines.map(|line| {
        let remark = matrix.is_of_probes().then(|| plain(line.remark));
        row([plain(&line.heading)]
            .into_iter()
            .chain(line.labels.iter().map(label))
            .chain(remark)
            .collect())
    }));
    rows.join("\n")
}

fn label(label: &Label) -> String {
    let text = plain(&label.text);
    match label.tone {
        Tone::Bad => format!("❌ **{text}**"),
        Tone::Good => format!("✅ {text}"),
        Tone::Asked => format!("🔓 {text}"),
        Tone::Unknown => format!("❔ {text}"),
        Tone::Strong => format!("**{text}**"),
        Tone::Plain | Tone::Quiet => text,
    }
}

/// Text on one line, with no markup, image or mathematics in it.
fn plain(text: &str) -> String {
    escaped(&text.replace('\n', " "), |c| "\\`*_[]|~$@#!".contains(c))
}

/// The fence is longer than any run of backticks inside it.
fn fenced(text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}text\n{text}\n{fence}")
}
