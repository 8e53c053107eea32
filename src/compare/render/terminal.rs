//! The table for a terminal, fitted to its width.

use clap::builder::styling::{AnsiColor, Style};

use super::{Label, Line, Matrix, Tone};
use crate::text::printable;

const GAP: usize = 2;
/// A narrower remark would be mostly ellipsis.
const SHORTEST_REMARK: usize = 22;
const MOST_TRANSCRIPT_LINES: usize = 10;

pub(crate) struct Terminal {
    pub width: usize,
    pub colour: bool,
    /// A line for each probe or canary, and all of a payload's output.
    pub verbose: bool,
}

/// Lines with a rule between one section and the next.
type Sections = Vec<Vec<Line>>;

impl Terminal {
    pub fn render(&self, matrix: &Matrix) -> String {
        let names = matrix.columns.iter().map(|column| Label::new(Tone::Strong, column.name()));
        let mut sections = vec![vec![Line::new("", names)]];
        if self.verbose {
            sections.extend(matrix.by_guarantee().map(|(guarantee, rows)| {
                let heading = Line::new(&format!("[{guarantee}]"), []);
                [heading].into_iter().chain(rows.iter().map(Line::of_row)).collect()
            }));
        } else {
            sections.push(matrix.summary());
        }
        sections.push(matrix.totals());

        let mut blocks = self.tables(&sections, matrix.columns.len());
        blocks.extend(matrix.transcripts().map(|(column, part, text)| {
            self.transcript(&format!("{}, {part}:", column.name()), &text)
        }));
        let findings: Vec<_> =
            matrix.findings().iter().map(|finding| self.finding(finding)).collect();
        blocks.extend((!findings.is_empty()).then(|| findings.join("\n")));
        blocks.join("\n\n")
    }

    /// Columns that do not fit side by side go into a further table.
    fn tables(&self, sections: &Sections, columns: usize) -> Vec<String> {
        let widest = |text: &dyn Fn(&Line) -> Option<&str>| {
            sections.iter().flatten().filter_map(text).map(length).max().unwrap_or(0) + GAP
        };
        let heading = widest(&|line| Some(&line.heading));
        let mut tables: Vec<Vec<(usize, usize)>> = Vec::new();
        for column in 0..columns {
            let width = widest(&|line| Some(&line.labels.get(column)?.text));
            match tables.last_mut() {
                Some(table) if heading + total(table) + width - GAP <= self.width => {
                    table.push((column, width))
                }
                _ => tables.push(vec![(column, width)]),
            }
        }
        tables.iter().map(|table| self.table(sections, heading, table)).collect()
    }

    /// `columns` holds the index and the width of each.
    fn table(&self, sections: &Sections, heading: usize, columns: &[(usize, usize)]) -> String {
        let used = heading + total(columns);
        let room = self.width.saturating_sub(used);
        let line = |line: &Line| {
            let mut text = format!("{:heading$}", printable(&line.heading));
            for (label, width) in
                columns.iter().filter_map(|(at, width)| Some((line.labels.get(*at)?, width)))
            {
                text += &self.paint(label.tone, &label.text);
                text += &" ".repeat(width - length(&label.text));
            }
            if room >= SHORTEST_REMARK && !line.remark.is_empty() {
                text += &self.paint(Tone::Quiet, &cut(line.remark, room));
            }
            text.trim_end().to_owned()
        };
        let rule =
            format!("\n{}\n", self.paint(Tone::Quiet, &"─".repeat((used - GAP).min(self.width))));
        let section = |lines: &Vec<Line>| lines.iter().map(line).collect::<Vec<_>>().join("\n");
        sections.iter().map(section).collect::<Vec<_>>().join(&rule)
    }

    /// Every line of a payload's text is set off by a bar, so that none can pass for ours.
    fn transcript(&self, title: &str, text: &str) -> String {
        let (mut lines, bar) =
            (vec![self.paint(Tone::Strong, title)], self.paint(Tone::Quiet, "│"));
        let (text, room) = (text.replace('\t', "    "), self.width.saturating_sub(2).max(1));
        let most = if self.verbose { usize::MAX } else { MOST_TRANSCRIPT_LINES };
        let rows: Vec<_> = text.lines().flat_map(|line| fold(line, room)).collect();
        lines.extend(rows.iter().take(most).map(|row| format!("{bar} {row}")));
        if rows.len() > most {
            lines.push(
                self.paint(
                    Tone::Quiet,
                    &format!("{} more lines; see --verbose", rows.len() - most),
                ),
            );
        }
        lines.join("\n")
    }

    fn finding(&self, finding: &Label) -> String {
        let mut lines: Vec<String> = Vec::new();
        for word in printable(&finding.text).split_whitespace() {
            match lines.last_mut() {
                Some(line) if length(line) + 1 + length(word) <= self.width => {
                    *line += &format!(" {word}")
                }
                Some(_) => lines.push(format!("  {word}")),
                None => lines.push(word.into()),
            }
        }
        let tone = if finding.tone == Tone::Bad { Tone::Bad } else { Tone::Plain };
        self.paint(tone, &lines.join("\n"))
    }

    fn paint(&self, tone: Tone, text: &str) -> String {
        let style = match tone {
            _ if !self.colour => Style::new(),
            Tone::Plain => Style::new(),
            Tone::Strong => Style::new().bold(),
            Tone::Quiet => Style::new().dimmed(),
            Tone::Good => AnsiColor::Green.on_default(),
            Tone::Bad => AnsiColor::Red.on_default().bold(),
            Tone::Asked => AnsiColor::Cyan.on_default(),
            Tone::Unknown => AnsiColor::Yellow.on_default(),
        };
        format!("{style}{text}{style:#}")
    }
}

fn total(columns: &[(usize, usize)]) -> usize {
    columns.iter().map(|(_, width)| width).sum()
}

fn length(text: &str) -> usize {
    text.chars().count()
}

fn cut(text: &str, width: usize) -> String {
    if length(text) <= width {
        text.into()
    } else {
        text.chars().take(width - 1).chain(['…']).collect()
    }
}

/// An empty line stays one row.
fn fold(line: &str, width: usize) -> Vec<String> {
    let chars: Vec<_> = line.chars().collect();
    if chars.is_empty() {
        vec![String::new()]
    } else {
        chars.chunks(width).map(String::from_iter).collect()
    }
}
