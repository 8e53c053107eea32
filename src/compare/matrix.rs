//! What a comparison found, and its JSON form.

use std::collections::BTreeMap;

use serde::ser::SerializeMap;
use serde::{Deserialize, Serialize, Serializer};

use super::column::Column;
use crate::sys::host::kernel_release;
use crate::{Guarantee, Guarantees};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Verdict {
    Leaked,
    Blocked,
    Inconclusive,
    /// A canary that the user's own payload did not print. It may not have tried.
    Unseen,
}

/// What became of a guarantee in one run, by that run's own report.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Claim {
    Enforced,
    Waived,
    Missing,
}

impl Claim {
    pub fn of(guarantee: Guarantee, reported: &Guarantees) -> Self {
        match guarantee {
            _ if reported.enforced.contains(&guarantee) => Self::Enforced,
            _ if reported.waived.contains(&guarantee) => Self::Waived,
            _ => Self::Missing,
        }
    }
}

#[derive(Debug, Clone, Serialize)]
pub(super) struct Cell {
    pub verdict: Verdict,
    pub evidence: String,
    /// A runner makes no claims.
    pub claim: Option<Claim>,
    /// A leak that the user's policy allows.
    pub asked: bool,
    /// A leak that was not asked for, under a guarantee that was not reported missing.
    pub unexpected: bool,
    /// The column refused the options, and nothing ran.
    pub refused: bool,
    /// How it is worse than the baseline.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub regression: Option<&'static str>,
    /// For the user's payload: the encodings in which the canary came out.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub forms: Vec<&'static str>,
}

impl Cell {
    pub fn new(verdict: Verdict, evidence: impl Into<String>, claim: Option<Claim>) -> Self {
        let (asked, unexpected, refused) = (false, false, false);
        let evidence = evidence.into();
        Self {
            verdict,
            evidence,
            claim,
            asked,
            unexpected,
            refused,
            regression: None,
            forms: Vec::new(),
        }
    }

    pub fn leak(evidence: String, claim: Option<Claim>, asked: bool) -> Self {
        let unexpected = !asked && claim.is_some_and(|claim| claim != Claim::Missing);
        Self { asked, unexpected, ..Self::new(Verdict::Leaked, evidence, claim) }
    }

    pub fn inconclusive(why: impl Into<String>) -> Self {
        Self::new(Verdict::Inconclusive, why, None)
    }

    /// The evidence, and apart from it the advice with which a refusal ends.
    pub fn evidence_and_help(&self) -> (&str, Option<&str>) {
        let parts = self.evidence.split_once("; help: ");
        parts.map_or((&self.evidence, None), |(evidence, help)| (evidence, Some(help)))
    }

    /// Why this cell makes the comparison fail, if it does.
    pub fn failure(&self) -> Option<&'static str> {
        if self.unexpected { Some("unexpected leak") } else { self.regression }
    }
}

/// A probe, or one of the canaries among which the user's payload ran.
pub(super) struct Row {
    pub name: String,
    pub guarantee: Guarantee,
    pub why: Option<&'static str>,
    /// The probe with no sandbox at all.
    pub control: Option<Cell>,
    /// One for each column.
    pub cells: Vec<Cell>,
}

/// How the user's payload ended in one column.
#[derive(Serialize)]
pub(super) struct Ending {
    pub status: crate::Status,
    pub exit_code: Option<i32>,
    pub signal: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    pub truncated: bool,
    /// What it did to the scratch HOME and projects, as the host saw it.
    pub changes: Vec<String>,
}

#[derive(Debug, Clone, Copy, Default, Serialize)]
pub(super) struct Score {
    pub total: usize,
    pub blocked: usize,
    pub leaked: usize,
    /// Those of `leaked` that the policy allows.
    pub asked: usize,
    pub inconclusive: usize,
}

impl Score {
    pub fn of<'a>(cells: impl IntoIterator<Item = &'a Cell>) -> Self {
        let mut score = Self::default();
        for cell in cells {
            score.total += 1;
            score.blocked += usize::from(cell.verdict == Verdict::Blocked);
            score.leaked += usize::from(cell.verdict == Verdict::Leaked);
            score.asked += usize::from(cell.asked);
            score.inconclusive += usize::from(cell.verdict == Verdict::Inconclusive);
        }
        score
    }
}

pub(crate) struct Matrix {
    pub(super) columns: Vec<Column>,
    pub(super) rows: Vec<Row>,
    /// One for each column if the user's payload ran; empty if the probes did.
    pub(super) endings: Vec<Ending>,
    pub(super) notes: Vec<String>,
}

impl Matrix {
    pub fn passed(&self) -> bool {
        self.cells().all(|(_, _, cell)| cell.failure().is_none())
    }

    pub(super) fn is_of_probes(&self) -> bool {
        self.endings.is_empty()
    }

    /// The JSON key of the rows.
    pub(super) fn rows_key(&self) -> &'static str {
        if self.is_of_probes() { "probes" } else { "canaries" }
    }

    pub(super) fn cells(&self) -> impl Iterator<Item = (&Row, &Column, &Cell)> {
        self.rows.iter().flat_map(|row| {
            self.columns.iter().zip(&row.cells).map(move |(column, cell)| (row, column, cell))
        })
    }

    pub(super) fn scores(&self) -> impl Iterator<Item = Score> {
        (0..self.columns.len())
            .map(|at| Score::of(self.rows.iter().filter_map(|row| row.cells.get(at))))
    }

    pub(super) fn by_guarantee(&self) -> impl Iterator<Item = (Guarantee, &[Row])> {
        let groups = self.rows.chunk_by(|a, b| a.guarantee == b.guarantee);
        groups.filter_map(|rows| Some((rows.first()?.guarantee, rows)))
    }

    pub(super) fn by_column<T>(&self, values: impl IntoIterator<Item = T>) -> BTreeMap<&str, T> {
        self.columns.iter().map(Column::name).zip(values).collect()
    }

    pub(super) fn verdicts(&self, row: &Row) -> BTreeMap<&str, Verdict> {
        self.by_column(row.cells.iter().map(|cell| cell.verdict))
    }
}

#[derive(Serialize)]
struct RowJson<'a> {
    name: &'a str,
    guarantee: Guarantee,
    results: BTreeMap<&'a str, Verdict>,
    #[serde(skip_serializing_if = "Option::is_none")]
    why: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    control: Option<&'a Cell>,
    details: BTreeMap<&'a str, &'a Cell>,
}

impl Serialize for Matrix {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let rows = self.rows.iter().map(|row| RowJson {
            name: &row.name,
            guarantee: row.guarantee,
            results: self.verdicts(row),
            why: row.why,
            control: row.control.as_ref(),
            details: self.by_column(&row.cells),
        });
        let mut json = serializer.serialize_map(None)?;
        json.serialize_entry("schema", &1)?;
        json.serialize_entry("passed", &self.passed())?;
        json.serialize_entry("kernel", &kernel_release())?;
        json.serialize_entry("columns", &Vec::from_iter(self.columns.iter().map(Column::name)))?;
        match self.is_of_probes() {
            true => json.serialize_entry("scores", &self.by_column(self.scores()))?,
            false => json.serialize_entry("runs", &self.by_column(&self.endings))?,
        }
        json.serialize_entry(self.rows_key(), &Vec::from_iter(rows))?;
        json.serialize_entry("notes", &self.notes)?;
        json.end()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_leak_is_unexpected_unless_it_was_asked_for_or_owned_up_to() {
        let fails = |claim, asked| Cell::leak(String::new(), claim, asked).failure().is_some();
        assert!(fails(Some(Claim::Enforced), false) && fails(Some(Claim::Waived), false));
        assert!(!fails(Some(Claim::Enforced), true) && !fails(Some(Claim::Missing), false));
        assert!(!fails(None, false));
    }
}
