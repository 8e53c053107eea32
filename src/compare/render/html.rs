//! One page that needs nothing else, with the evidence behind every cell. It runs no script.

use super::{Cell, Claim, Column, Label, Line, Matrix, Row, Tone, escaped};
use crate::sys::host::kernel_release;

const STYLE: &str = include_str!("page.css");

pub(crate) fn html(matrix: &Matrix) -> String {
    let (tone, outcome) = match matrix.passed() {
        true => ("good", "No unexpected leak"),
        false => ("bad", "Failed"),
    };
    let (version, kernel) = (env!("CARGO_PKG_VERSION"), plain(&kernel_release()));
    let about = match matrix.is_of_probes() {
        true => "Each probe ran in every column, and once with no sandbox as its control.",
        false => {
            "The code ran in every column among invented secrets, and its output was searched for them."
        }
    };
    let summary: String = matrix.summary().iter().map(|line| summary_line(matrix, line)).collect();
    let totals: String =
        matrix.totals().iter().map(|line| line_of(line, &plain(&line.heading))).collect();
    let findings: String = matrix
        .findings()
        .iter()
        .map(|found| format!("<li class=\"{}\">{}</li>\n", class(found), plain(&found.text)))
        .collect();
    let transcripts: String =
        matrix.columns.iter().map(|column| transcript(matrix, column)).collect();
    let evidence: String = matrix.by_guarantee().map(|(guarantee, rows)| {
        let rows: String = rows.iter().map(|row| row_of(matrix, row)).collect();
        format!("<h3 id=\"{guarantee}\">{guarantee}</h3>\n<div class=\"wide\"><table class=\"evidence\">{}\n<tbody>\n{rows}</tbody></table></div>\n", head(matrix, false))
    }).collect();
    let head = head(matrix, true);
    format!(
        r#"<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>fumehood compare</title>
<style>
{STYLE}</style>
</head>
<body>
<h1>What leaks in each mode <span class="pill {tone}">{outcome}</span></h1>
<p class="quiet">fumehood {version} on Linux {kernel}. {about}</p>
<div class="wide"><table class="summary">{head}
<tbody>
{summary}</tbody>
<tfoot>
{totals}</tfoot></table></div>
<ul>
{findings}</ul>
<div class="transcripts">
{transcripts}</div>
<h2>Evidence</h2>
{evidence}</body>
</html>"#
    )
}

fn plain(text: &str) -> String {
    escaped(text, |_| false)
}

fn class(label: &Label) -> &'static str {
    match label.tone {
        Tone::Plain => "plain",
        Tone::Strong => "strong",
        Tone::Quiet => "quiet",
        Tone::Good => "good",
        Tone::Bad => "bad",
        Tone::Asked => "asked",
        Tone::Unknown => "unknown",
    }
}

fn pill(label: &Label) -> String {
    format!("<span class=\"pill {}\">{}</span>", class(label), plain(&label.text))
}

fn head(matrix: &Matrix, is_summary: bool) -> String {
    let control = (matrix.is_of_probes() && !is_summary).then_some("control");
    let names = control.into_iter().chain(matrix.columns.iter().map(|column| column.name()));
    let names: String =
        names.map(|name| format!("<th scope=\"col\">{}</th>", plain(name))).collect();
    format!("<thead><tr><td></td>{names}</tr></thead>")
}

fn summary_line(matrix: &Matrix, line: &Line) -> String {
    let heading = plain(&line.heading);
    match matrix.is_of_probes() {
        true => line_of(
            line,
            &format!("<a href=\"#{heading}\">{heading}</a> <small>{}</small>", plain(line.remark)),
        ),
        false => line_of(line, &heading),
    }
}

fn line_of(line: &Line, heading: &str) -> String {
    let cells: String =
        line.labels.iter().map(|label| format!("<td>{}</td>", pill(label))).collect();
    format!("<tr><th scope=\"row\">{heading}</th>{cells}</tr>\n")
}

/// One column's output, to stand beside the others'.
fn transcript(matrix: &Matrix, column: &Column) -> String {
    let parts = matrix.transcripts().filter(|(of, ..)| *of == column);
    let parts: String = parts
        .map(|(_, part, text)| format!("<small>{part}</small><pre>\n{}</pre>", plain(&text)))
        .collect();
    if parts.is_empty() {
        parts
    } else {
        format!("<section><h3>{}</h3>{parts}</section>\n", plain(column.name()))
    }
}

fn row_of(matrix: &Matrix, row: &Row) -> String {
    let control = matrix.is_of_probes().then(|| {
        let evidence = row.control.as_ref().map(|control| plain(&control.evidence));
        format!("<td><small>{}</small></td>", evidence.unwrap_or_default())
    });
    let cells: String = control.into_iter().chain(row.cells.iter().map(cell_of)).collect();
    let (name, why) = (plain(&row.name), plain(row.why.unwrap_or_default()));
    format!("<tr><th scope=\"row\">{name}<small>{why}</small></th>{cells}</tr>\n")
}

fn cell_of(cell: &Cell) -> String {
    let failure = cell.failure().map(|failure| format!(" <b class=\"bad\">{failure}</b>"));
    let claim = match cell.claim {
        Some(Claim::Enforced) => "<small class=\"claim\">reported as enforced</small>",
        Some(Claim::Waived) => "<small class=\"claim\">reported as waived</small>",
        Some(Claim::Missing) => "<small class=\"claim\">reported as missing</small>",
        None => "",
    };
    let (pill, evidence) = (pill(&Label::of_cell(cell)), plain(&cell.evidence));
    format!("<td>{pill}{}<small>{evidence}</small>{claim}</td>", failure.unwrap_or_default())
}
