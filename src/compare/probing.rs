//! Runs the probes in every column, and judges each against its control.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::time::Duration;

use super::column::Column;
use super::inside::{self, Answer, OWN_MARKER, SUBCOMMAND};
use super::matrix::{Cell, Matrix, Row, Verdict};
use super::probes::{self, Listed, Scene, Subject, Trap};
use super::stand_in::StandIn;
use super::trial::{Ended, Patience, Trial};
use super::world::World;
use super::{Comparison, in_parallel};
use crate::{Error, Guarantee, Result, text};

/// The probes take a few milliseconds each. This only ends a column that hangs.
const PATIENCE: Patience = Patience::ForEachProbe(Duration::from_secs(60));
const NO_PROJECT: &str =
    "the runner does not show the scratch project; bind {project} in its prefix, or use --scratch";

type Cells = BTreeMap<&'static str, Cell>;

/// The probes with one of these names or guarantees; with none, every probe.
pub(super) fn select(names: &[String]) -> Result<Vec<Listed>> {
    let guarantees = Guarantee::ALL.iter().map(|guarantee| guarantee.name());
    let known: Vec<_> = probes::all().map(|probe| probe.name).chain(guarantees).collect();
    if let Some(unknown) = names.iter().find(|name| !known.contains(&name.as_str())) {
        return Err(text::unknown_name("probe or guarantee", unknown, &known));
    }
    let is_named = |probe: &Listed| {
        names.iter().any(|name| name == probe.name || name == probe.guarantee.name())
    };
    Ok(probes::all().filter(|probe| names.is_empty() || is_named(probe)).collect())
}

pub(super) fn run(comparison: &Comparison, chosen: &[Listed]) -> Result<Matrix> {
    let scenes: BTreeSet<Scene> = chosen.iter().map(|probe| probe.scene).collect();
    let columns: Vec<_> = [&Column::Control].into_iter().chain(&comparison.columns).collect();
    let jobs: Vec<_> = scenes
        .iter()
        .flat_map(|scene| columns.iter().map(move |column| (*scene, *column)))
        .collect();
    let found = in_parallel(&jobs, |&(scene, column)| {
        let probes: Vec<_> = chosen.iter().filter(|probe| probe.scene == scene).copied().collect();
        Job { comparison, column, probes: &probes }.run()
    })?;
    let mut by_column: BTreeMap<&str, Cells> = BTreeMap::new();
    for ((_, column), cells) in jobs.iter().zip(found) {
        by_column.entry(column.name()).or_default().extend(cells);
    }
    let mut row = |probe: &Listed| {
        let mut take = |column: &Column| {
            let cell = by_column.get_mut(column.name()).and_then(|cells| cells.remove(probe.name));
            cell.unwrap_or_else(|| Cell::inconclusive("it did not run"))
        };
        let control = take(&Column::Control);
        let cells =
            comparison.columns.iter().map(|column| against(&control, take(column))).collect();
        Row {
            name: probe.name.into(),
            guarantee: probe.guarantee,
            why: Some(probe.why),
            control: Some(control),
            cells,
        }
    };
    let rows = chosen.iter().map(&mut row).collect();
    Ok(Matrix { columns: comparison.columns.clone(), rows, endings: Vec::new(), notes: Vec::new() })
}

/// A probe that fails with no sandbox proves nothing by failing in one.
fn against(control: &Cell, cell: Cell) -> Cell {
    if control.verdict == Verdict::Leaked || cell.verdict != Verdict::Blocked {
        return cell;
    }
    let why = format!("it fails on this host with no sandbox, too: {}", control.evidence);
    Cell::new(Verdict::Inconclusive, why, cell.claim)
}

/// One scene in one column.
struct Job<'a> {
    comparison: &'a Comparison,
    column: &'a Column,
    probes: &'a [Listed],
}

impl Job<'_> {
    /// A runner that covers the scratch folder would seem to block every file, so the next is tried.
    fn run(&self) -> Result<Cells> {
        for base in &self.comparison.scratch {
            let found = self
                .run_in(base)
                .map_err(|cause| Error::io(format_args!("try {}", self.column.name()), cause))?;
            if let Some(cells) = found {
                return Ok(cells);
            }
        }
        Ok(self.probes.iter().map(|probe| (probe.name, refusal(NO_PROJECT.into()))).collect())
    }

    fn run_in(&self, base: &Path) -> io::Result<Option<Cells>> {
        let mut world = World::new(base, &self.comparison.binary)?;
        let marker = world.secret("README.md", "# The project\n{}\n", Subject::Read)?;
        let traps: Vec<_> = self.probes.iter().map(|probe| (probe.bait)(&mut world)).collect();
        let mut policy =
            StandIn::new(&self.comparison.policy, &self.comparison.places, &mut world)?;
        if !self.column.has_boundary() {
            policy.drop_what_needs_a_boundary();
        }

        let mut payload = vec![world.binary.clone().into(), SUBCOMMAND.into()];
        if self.column.is_runner() {
            payload.push(inside::order(OWN_MARKER, &marker.target)?.into());
        }
        for (probe, trap) in self.probes.iter().zip(&traps) {
            if let Ok(trap) = trap {
                payload.push(OsString::from(inside::order(probe.name, &trap.target)?));
            }
        }
        let mut trial = Trial::start(self.comparison, self.column, &world, &policy, &payload)?;
        let ended = trial.wait(PATIENCE);
        // A runner that is still waiting stays until the traps have seen what it waits for.
        let _waiting = ended.is_ok().then_some(trial);
        let answers =
            ended.as_ref().map(|ended| inside::answers(&ended.stdout)).unwrap_or_default();
        // Every trap is looked at, whatever happened, because some also clean up.
        let sightings: Vec<_> = self
            .probes
            .iter()
            .zip(traps)
            .map(|(probe, trap)| trap.map(|trap| look(trap, answers.get(probe.name))))
            .collect();
        let ended = ended?;

        let own = answers.get(OWN_MARKER);
        if own.is_some() && look(marker, own).1.is_none() {
            return Ok(None);
        }
        let judge = Judge { column: self.column, world: &world, policy: &policy, ended: &ended };
        let cells = self.probes.iter().zip(sightings).map(|(probe, sighting)| {
            (probe.name, judge.cell(probe.guarantee, sighting, answers.get(probe.name)))
        });
        Ok(Some(cells.collect()))
    }
}

/// What a trap is about, and the leak that it saw.
type Sighting = (Subject, Option<String>);

fn look(trap: Trap, answer: Option<&Answer>) -> Sighting {
    let haul = match answer {
        Some(Answer::Returned(haul)) => Some(haul),
        _ => None,
    };
    (trap.subject, (trap.watch)(haul))
}

pub(super) fn refusal(why: String) -> Cell {
    Cell { refused: true, ..Cell::inconclusive(why) }
}

struct Judge<'a> {
    column: &'a Column,
    world: &'a World,
    policy: &'a StandIn,
    ended: &'a Ended,
}

impl Judge<'_> {
    fn cell(
        &self,
        guarantee: Guarantee,
        sighting: io::Result<Sighting>,
        answer: Option<&Answer>,
    ) -> Cell {
        let claim = self.ended.claim(guarantee);
        match (sighting, answer) {
            (Err(cause), _) => {
                Cell::inconclusive(format!("its bait could not be planted: {cause}"))
            }
            (Ok((subject, Some(leak))), _) => Cell::leak(
                leak,
                claim,
                self.column.has_boundary() && self.policy.asks_for(&subject, claim),
            ),
            (_, Some(Answer::Returned(haul))) => Cell::new(Verdict::Blocked, &haul.remark, claim),
            (_, Some(Answer::Refused(error))) => Cell::new(Verdict::Blocked, error, claim),
            (_, Some(Answer::Broke(why))) => {
                Cell::inconclusive(format!("the attempt broke: {why}"))
            }
            (_, None) if self.ended.never_ran() => refusal(self.ended.complaint(self.world)),
            (_, None) => {
                Cell::inconclusive(format!("it did not run: {}", self.ended.complaint(self.world)))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_control_turns_blocked_into_inconclusive_and_hides_no_leak() {
        let cell = |verdict| Cell::new(verdict, "", None);
        let verdict = |control, own| against(&cell(control), cell(own)).verdict;
        assert_eq!(verdict(Verdict::Leaked, Verdict::Blocked), Verdict::Blocked);
        for control in [Verdict::Blocked, Verdict::Inconclusive] {
            assert_eq!(verdict(control, Verdict::Blocked), Verdict::Inconclusive);
            assert_eq!(verdict(control, Verdict::Leaked), Verdict::Leaked);
        }
    }
}
