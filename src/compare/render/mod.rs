//! The matrix for people and for CI. Text that came from a payload or a runner stays text.

mod html;
mod junit;
mod markdown;
mod terminal;

use std::collections::BTreeMap;

pub(crate) use html::html;
pub(crate) use junit::junit;
pub(crate) use markdown::markdown;
pub(crate) use terminal::Terminal;

use super::column::Column;
use super::matrix::{Cell, Claim, Ending, Matrix, Row, Score, Verdict};
use super::trial::describe_ending;
use crate::Guarantee;

/// How a piece of the matrix should strike the reader.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Tone {
    Plain,
    Strong,
    Quiet,
    Good,
    Bad,
    /// A leak that was asked for.
    Asked,
    Unknown,
}

#[derive(Clone)]
struct Label {
    text: String,
    tone: Tone,
}

impl Label {
    fn new(tone: Tone, text: impl Into<String>) -> Self {
        Self { text: text.into(), tone }
    }

    fn of_cell(cell: &Cell) -> Self {
        let forms = cell.forms.join(", ");
        match cell.verdict {
            Verdict::Leaked if cell.asked && forms.is_empty() => {
                Self::new(Tone::Asked, "leaked, asked")
            }
            Verdict::Leaked if cell.asked => Self::new(Tone::Asked, format!("asked: {forms}")),
            Verdict::Leaked if forms.is_empty() => Self::new(Tone::Bad, "LEAKED"),
            Verdict::Leaked => Self::new(Tone::Bad, format!("LEAKED {forms}")),
            Verdict::Blocked => Self::new(Tone::Good, "blocked"),
            Verdict::Unseen => Self::new(Tone::Quiet, "not seen"),
            Verdict::Inconclusive => Self::new(Tone::Unknown, "inconclusive"),
        }
    }

    /// Several probes in one cell. The worst verdict among them speaks.
    fn of_group(rows: &[Row], column: usize) -> Self {
        let Score { total, blocked, leaked, asked, .. } =
            Score::of(rows.iter().filter_map(|row| row.cells.get(column)));
        match leaked {
            _ if leaked > asked => Self::new(Tone::Bad, format!("LEAKED {leaked}/{total}")),
            1.. => Self::new(Tone::Asked, format!("asked {asked}/{total}")),
            0 if blocked == total => Self::new(Tone::Good, "blocked"),
            0 if blocked == 0 => Self::new(Tone::Unknown, "inconclusive"),
            0 => Self::new(Tone::Unknown, format!("blocked {blocked}/{total}")),
        }
    }

    fn of_score(score: Score) -> Self {
        Self::new(Tone::Strong, format!("{} of {}", score.blocked, score.total))
    }

    fn of_ending(ending: &Ending) -> Self {
        Self::new(Tone::Strong, describe_ending(ending.status, ending.exit_code, ending.signal))
    }
}

/// A line of a table: its heading, a label for each column, and a remark.
struct Line {
    heading: String,
    labels: Vec<Label>,
    remark: &'static str,
}

impl Line {
    fn new(heading: &str, labels: impl IntoIterator<Item = Label>) -> Self {
        Self { heading: heading.into(), labels: labels.into_iter().collect(), remark: "" }
    }

    fn of_row(row: &Row) -> Self {
        Self {
            remark: row.why.unwrap_or_default(),
            ..Self::new(&row.name, row.cells.iter().map(Label::of_cell))
        }
    }
}

impl Matrix {
    /// A line for each guarantee; for the user's payload, for each canary that was seen.
    fn summary(&self) -> Vec<Line> {
        if !self.is_of_probes() {
            return self.canaries_seen();
        }
        let line = |(guarantee, rows): (Guarantee, &[Row])| {
            let labels = (0..self.columns.len()).map(|column| Label::of_group(rows, column));
            Line { remark: at_stake(guarantee), ..Line::new(guarantee.name(), labels) }
        };
        self.by_guarantee().map(line).collect()
    }

    /// The canaries that no column showed share one line.
    fn canaries_seen(&self) -> Vec<Line> {
        let is_seen = |row: &&Row| row.cells.iter().any(|cell| cell.verdict == Verdict::Leaked);
        let (seen, others): (Vec<_>, Vec<_>) = self.rows.iter().partition(is_seen);
        let heading =
            format!("{} {}canaries", others.len(), if seen.is_empty() { "" } else { "other " });
        let rest = others.first().map(|row| Line { heading, ..Line::of_row(row) });
        seen.into_iter().map(Line::of_row).chain(rest).collect()
    }

    /// The lines below the table.
    fn totals(&self) -> Vec<Line> {
        if !self.is_of_probes() {
            return vec![Line::new("ended with", self.endings.iter().map(Label::of_ending))];
        }
        let mut lines = vec![Line::new("probes blocked", self.scores().map(Label::of_score))];
        if self.scores().any(|score| score.inconclusive > 0) {
            let label = |score: Score| Label::new(Tone::Quiet, score.inconclusive.to_string());
            lines.push(Line::new("inconclusive", self.scores().map(label)));
        }
        lines
    }

    /// What the table cannot show: failures, leaks that were asked for, and why probes were
    /// inconclusive. Each is one sentence.
    fn findings(&self) -> Vec<Label> {
        let mut found = self.grouped(Tone::Bad, |cell| {
            let claim = if cell.unexpected && cell.claim == Some(Claim::Enforced) {
                " of a guarantee reported as enforced"
            } else {
                ""
            };
            cell.failure().map(|failure| (format!("{failure}{claim}"), None))
        });
        found.extend(self.grouped(Tone::Asked, |cell| {
            cell.asked.then(|| ("leaked as the policy asks".into(), None))
        }));
        found.extend(self.grouped(Tone::Unknown, |cell| {
            let what = if cell.refused { "refused to run" } else { "inconclusive" };
            (cell.verdict == Verdict::Inconclusive)
                .then(|| (what.into(), Some(cell.evidence_and_help().0.into())))
        }));
        found.extend(self.notes.iter().map(|note| Label::new(Tone::Quiet, note)));
        found
    }

    /// Gathers the cells that `describe` gives the same finding and reason.
    fn grouped(
        &self,
        tone: Tone,
        describe: impl Fn(&Cell) -> Option<(String, Option<String>)>,
    ) -> Vec<Label> {
        let mut rows_of: BTreeMap<_, Vec<&str>> = BTreeMap::new();
        for (row, column, cell) in self.cells() {
            let position = self.columns.iter().position(|other| other == column);
            if let Some(finding) = describe(cell) {
                rows_of.entry((finding, position, column.name())).or_default().push(&row.name);
            }
        }
        let mut columns_of: BTreeMap<_, Vec<&str>> = BTreeMap::new();
        for ((finding, _, column), rows) in rows_of {
            columns_of.entry((finding, rows)).or_default().push(column);
        }
        let mut sentences = Vec::new();
        for (((what, reason), rows), columns) in columns_of {
            let rows = match rows.len() {
                many @ 5.. if tone == Tone::Unknown => format!("{many} {}", self.rows_key()),
                _ => rows.join(", "),
            };
            let reason = reason.map(|reason| format!(" ({reason})")).unwrap_or_default();
            sentences
                .push(Label::new(tone, format!("{}: {what}: {rows}{reason}", columns.join(", "))));
        }
        sentences
    }

    /// For the user's payload: each stream and list of changes that is not empty.
    fn transcripts(&self) -> impl Iterator<Item = (&Column, &'static str, String)> {
        self.columns.iter().zip(&self.endings).flat_map(|(column, ending)| {
            let parts = [
                ("stdout", ending.stdout.clone()),
                ("stderr", ending.stderr.clone()),
                ("changed on the host", ending.changes.join("\n")),
            ];
            let shown = parts.into_iter().filter(|(_, text)| !text.is_empty());
            shown.map(move |(part, text)| {
                (column, part, crate::text::printable(text.trim_end_matches('\n')).into_owned())
            })
        })
    }
}

fn at_stake(guarantee: Guarantee) -> &'static str {
    match guarantee {
        Guarantee::Environment => "tokens in variables",
        Guarantee::FileRead => "~/.ssh, other projects",
        Guarantee::FileWrite => "~/.bashrc, your code",
        Guarantee::FileMetadata => "chmod, chown, times",
        Guarantee::HiddenFiles => ".env, keys, git tokens",
        Guarantee::ProtectedPaths => "git hooks and config",
        Guarantee::Network => "TCP, UDP, ping, vsock",
        Guarantee::UnixSockets => "ssh-agent, Docker",
        Guarantee::Processes => "signals, ptrace, /proc",
        Guarantee::Ipc => "keyring, shared memory",
        Guarantee::Syscalls => "io_uring, bpf, mounts",
        Guarantee::Cleanup => "daemons left behind",
    }
}

/// Text as HTML shows it literally, also in an attribute. Markdown passes these entities on.
fn escaped(text: &str, is_special: impl Fn(char) -> bool) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in crate::text::printable(text).chars() {
        match c {
            _ if "&<>\"'".contains(c) || is_special(c) => {
                safe.push_str(&format!("&#{};", u32::from(c)))
            }
            _ => safe.push(c),
        }
    }
    safe
}
