//! Saved verdicts, against which CI checks that nothing got worse.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::Deserialize;

use super::column::Column;
use super::matrix::{Cell, Matrix, Row, Verdict};
use super::probes;
use crate::{Error, Guarantee, Result, text};

const LARGEST_FILE: u64 = 8 << 20;
const HOW_TO_SAVE: &str = "`fumehood compare --save FILE` writes a baseline";

/// The output of `--save` or of `--json`.
#[derive(Deserialize)]
pub(crate) struct Baseline {
    schema: u32,
    #[serde(alias = "canaries")]
    probes: Vec<Saved>,
}

#[derive(Deserialize)]
struct Saved {
    name: String,
    guarantee: Option<Guarantee>,
    results: BTreeMap<String, Verdict>,
}

impl Baseline {
    pub fn read(path: &Path) -> Result<Self> {
        let bad = |why: String| Error::invalid(why).at(path.display()).with_help(HOW_TO_SAVE);
        let text = text::read_file(path, LARGEST_FILE).map_err(|error| match error.help() {
            None => error.with_help(HOW_TO_SAVE),
            Some(_) => error,
        })?;
        let baseline: Self = serde_json::from_str(&text)
            .map_err(|cause| bad(format!("this is not a baseline: {cause}")))?;
        let mut names = BTreeSet::new();
        match baseline.probes.iter().find(|saved| !names.insert(&saved.name)) {
            _ if baseline.schema != 1 => {
                Err(bad(format!("schema {} is not one that this version reads", baseline.schema)))
            }
            _ if baseline.probes.is_empty() => Err(bad("it holds no verdicts".into())),
            Some(twice) => Err(bad(format!("`{}` is listed twice", twice.name))),
            None => Ok(baseline),
        }
    }

    /// Marks each cell that is worse than it was. What has no saved verdict counts as blocked.
    pub fn check(&self, matrix: &mut Matrix) -> Result<()> {
        let saved_columns: BTreeSet<_> =
            self.probes.iter().flat_map(|saved| saved.results.keys()).collect();
        let is_run = |name: &str| matrix.columns.iter().any(|column| column.name() == name);
        let (shared, unchecked): (Vec<_>, Vec<_>) =
            saved_columns.into_iter().partition(|name| is_run(name));
        let shares_rows = matrix.rows.iter().any(|row| self.find(&row.name).is_some());
        if shared.is_empty() || !shares_rows {
            return Err(Error::invalid("the baseline has no verdict for anything that was run")
                .with_help(HOW_TO_SAVE));
        }
        matrix.notes.extend(
            unchecked.iter().map(|name| format!("the baseline's column `{name}` was not run")),
        );
        if matrix.is_of_probes() {
            let is_gone = |saved: &&Saved| probes::all().all(|probe| probe.name != saved.name);
            let gone =
                self.probes.iter().filter(is_gone).map(|saved| saved.not_run(&matrix.columns));
            matrix.rows.extend(Vec::from_iter(gone));
            matrix.rows.sort_by_key(|row| row.guarantee);
        }
        for row in &mut matrix.rows {
            for (column, cell) in matrix.columns.iter().zip(&mut row.cells) {
                let was = self.find(&row.name).and_then(|saved| saved.results.get(column.name()));
                cell.regression = match cell.verdict {
                    now if was == Some(&now) => None,
                    Verdict::Leaked => Some("new leak"),
                    Verdict::Inconclusive => Some("newly inconclusive"),
                    Verdict::Blocked | Verdict::Unseen => None,
                };
            }
        }
        Ok(())
    }

    fn find(&self, name: &str) -> Option<&Saved> {
        self.probes.iter().find(|saved| saved.name == name)
    }
}

impl Saved {
    /// A row for a probe that this build does not have, so that it cannot pass unnoticed.
    fn not_run(&self, columns: &[Column]) -> Row {
        let cells = vec![Cell::inconclusive("this build has no such probe"); columns.len()];
        let name = text::printable(&self.name).replace(['\n', '\t'], " ");
        Row {
            name,
            guarantee: self.guarantee.unwrap_or(Guarantee::Syscalls),
            why: None,
            control: None,
            cells,
        }
    }
}

/// The verdicts alone, a row to a line, which is stable from run to run and reads well in a diff.
pub(crate) fn baseline(matrix: &Matrix) -> String {
    let line = |row: &Row| {
        let (name, results) =
            (serde_json::json!(row.name), serde_json::json!(matrix.verdicts(row)));
        format!(r#"  {{"name": {name}, "guarantee": "{}", "results": {results}}}"#, row.guarantee)
    };
    let lines: Vec<_> = matrix.rows.iter().map(line).collect();
    format!("{{\"schema\": 1, \"{}\": [\n{}\n]}}", matrix.rows_key(), lines.join(",\n"))
}
