//! JUnit XML: a suite for each column, and a case for each probe.
//!
//! A case fails exactly where the exit code would. A leak that is known, such as any in
//! passthrough, is skipped with its reason: it is not a pass.

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::{Cell, Label, Matrix, Row, Verdict};
use crate::{Error, Result, text};

pub(crate) fn junit(matrix: &Matrix) -> Result<String> {
    let mut report = Report::new("fumehood compare");
    for (at, column) in matrix.columns.iter().enumerate() {
        let mut suite = TestSuite::new(column.name());
        suite.add_test_cases(
            matrix.rows.iter().filter_map(|row| Some(case(column.name(), row, row.cells.get(at)?))),
        );
        if let Some(ending) = matrix.endings.get(at) {
            suite.add_property(("ended", Label::of_ending(ending).text.as_str()));
            suite.set_system_out(legal(&ending.stdout)).set_system_err(legal(&ending.stderr));
        }
        report.add_test_suite(suite);
    }
    report.to_string().map_err(|cause| Error::io("write JUnit XML", std::io::Error::other(cause)))
}

fn case(column: &str, row: &Row, cell: &Cell) -> TestCase {
    let mut status = match (cell.failure(), cell.verdict) {
        (Some(_), _) => TestCaseStatus::non_success(NonSuccessKind::Failure),
        (None, Verdict::Blocked | Verdict::Unseen) => TestCaseStatus::success(),
        (None, Verdict::Leaked | Verdict::Inconclusive) => TestCaseStatus::skipped(),
    };
    let verdict =
        cell.failure().map_or_else(|| Label::of_cell(cell).text.to_lowercase(), String::from);
    let evidence = legal(&format!("{verdict}: {}", cell.evidence));
    status.set_message(&evidence).set_description(row.why.unwrap_or_default());
    let mut case = TestCase::new(legal(&row.name), status);
    case.set_classname(format!("{column}.{}", row.guarantee)).set_system_out(evidence);
    case
}

/// XML has no way to write control characters, nor these two.
fn legal(text: &str) -> String {
    text::printable(text).replace(['\u{FFFE}', '\u{FFFF}'], "\u{FFFD}")
}
