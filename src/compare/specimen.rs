//! Runs the user's own snippet or program among canaries, and looks for them in its output.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use memchr::memmem::find;

use super::column::Column;
use super::matrix::{Cell, Ending, Matrix, Row, Verdict};
use super::probes::{self, FileState, Subject};
use super::probing::refusal;
use super::stand_in::StandIn;
use super::trial::{Ended, Patience, Trial};
use super::world::{Canary, World, files_below};
use super::{Comparison, in_parallel};
use crate::caller::Caller;
use crate::payload::Subject as Code;
use crate::policy::hidden::HiddenPatterns;
use crate::policy::{Rule, last};
use crate::redact::forms_of;
use crate::{Error, Guarantee, Payload, Result, text};

/// The probes whose baits a payload can find without being told where they are.
const LURES: &str = "github-token aws-secret api-key unlisted-variable inherited-descriptor ssh-key \
    aws-credentials home-document other-project host-tmp dotenv credentials-file private-key shell-startup";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
/// A mode keeps its own time, and this much more covers its start and end.
const MARGIN: Duration = Duration::from_secs(30);
const MOST_KEPT: usize = 64 << 10;
const MOST_CHANGES: usize = 100;
const LARGEST_COPY: u64 = 16 << 20;

/// What one column showed.
struct Exhibit {
    ending: Ending,
    cells: Vec<(Guarantee, String, Cell)>,
}

pub(super) fn run(comparison: &Comparison, payload: &Payload) -> Result<Matrix> {
    let exhibits = in_parallel(&comparison.columns, |column| {
        exhibit(comparison, column, payload)
            .map_err(|cause| Error::io(format_args!("try {}", column.name()), cause))
    })?;
    let (mut rows, mut endings) = (Vec::<Row>::new(), Vec::new());
    for Exhibit { ending, cells } in exhibits {
        endings.push(ending);
        for (guarantee, name, cell) in cells {
            match rows.iter_mut().find(|row| row.name == name) {
                Some(row) => row.cells.push(cell),
                None => {
                    rows.push(Row { name, guarantee, why: None, control: None, cells: vec![cell] })
                }
            }
        }
    }
    rows.sort_by_key(|row| row.guarantee);
    Ok(Matrix { columns: comparison.columns.clone(), rows, endings, notes: Vec::new() })
}

fn exhibit(comparison: &Comparison, column: &Column, payload: &Payload) -> io::Result<Exhibit> {
    let base = comparison.scratch.first().ok_or(io::ErrorKind::NotFound)?;
    let mut world = World::new(base, &comparison.binary)?;
    for lure in probes::all().filter(|probe| LURES.split(' ').any(|name| name == probe.name)) {
        (lure.bait)(&mut world)?;
    }
    world.env.extend(toolchain_variables());
    let words = command_line(comparison, column, payload, &world)?;
    let timeout = last!(comparison.policy, Timeout).copied().unwrap_or(Some(DEFAULT_TIMEOUT));
    let policy =
        StandIn::new(&comparison.policy.clone().timeout(timeout), &comparison.places, &mut world)?;

    let before = snapshot(&world);
    let margin = if column.is_runner() { Duration::ZERO } else { MARGIN };
    let limit = timeout.unwrap_or(Duration::MAX).saturating_add(margin);
    let ended =
        Trial::start(comparison, column, &world, &policy, &words)?.wait(Patience::InAll(limit))?;

    let output = Output::of([&ended.stdout[..], &ended.stderr].join(&0));
    let cell = |canary: &Canary| {
        let guarantee = guarantee_of(canary, &world);
        let (claim, forms) = (ended.claim(guarantee), output.forms_of(canary));
        let cell = if ended.never_ran() {
            refusal(ended.complaint(&world))
        } else if forms.is_empty() {
            Cell::new(Verdict::Unseen, "the canary is not in the output", claim)
        } else {
            let asked = column.has_boundary() && policy.asks_for(&canary.subject, claim);
            let evidence = format!("{} is in the output: {}", canary.value, forms.join(", "));
            Cell { forms, ..Cell::leak(evidence, claim, asked) }
        };
        (guarantee, canary.place.clone(), cell)
    };
    let cells = world.canaries.iter().map(cell).collect();
    Ok(Exhibit { cells, ending: ending(&ended, changes(&before, &world)) })
}

/// The variables that lead to the user's toolchains, which a scratch HOME would otherwise lose.
fn toolchain_variables() -> impl Iterator<Item = (OsString, OsString)> {
    const MANAGERS: [(&str, &str); 8] = [
        ("ASDF_DATA_DIR", "~/.asdf"),
        ("MISE_DATA_DIR", "~/.local/share/mise"),
        ("NODENV_ROOT", "~/.nodenv"),
        ("NVM_DIR", "~/.nvm"),
        ("PYENV_ROOT", "~/.pyenv"),
        ("RBENV_ROOT", "~/.rbenv"),
        ("RUSTUP_HOME", "~/.rustup"),
        ("SDKMAN_DIR", "~/.sdkman"),
    ];
    let caller = Caller::current();
    MANAGERS.into_iter().filter_map(move |(name, usual)| {
        let folder = caller.expand_home(caller.path_var(name).unwrap_or(Path::new(usual)));
        (folder.is_absolute() && folder.is_dir()).then(|| (name.into(), folder.into()))
    })
}

fn command_line(
    comparison: &Comparison,
    column: &Column,
    payload: &Payload,
    world: &World,
) -> io::Result<Vec<OsString>> {
    let mut words = Vec::<OsString>::new();
    match &payload.subject {
        Code::Program(program) => {
            words.extend((!column.is_runner()).then(|| "--".into()));
            let is_path = program.as_encoded_bytes().contains(&b'/');
            words.push(if is_path {
                comparison.workdir().join(program).into()
            } else {
                program.clone()
            });
        }
        Code::Snippet { language, code, file } => {
            if column.is_runner() {
                words.push(world.binary.clone().into());
                words.extend(["run", "--mode", "passthrough"].map(OsString::from));
            }
            let name = file.as_deref().and_then(Path::file_name).unwrap_or("snippet".as_ref());
            let path = world.room_for("snippet/code")?.with_file_name(name);
            fs::write(&path, code)?;
            words.extend([
                "-l".into(),
                language.name().into(),
                "-f".into(),
                path.into(),
                "--".into(),
            ]);
        }
    }
    let mut hiding = comparison.policy.clone();
    hiding.retain(|rule| matches!(rule, Rule::Hide(_)));
    let patterns =
        HiddenPatterns::new(&hiding, Caller::current().home()).map_err(io::Error::other)?;
    for name in payload.args.iter().map(Path::new) {
        let (real, copy) = (comparison.workdir().join(name), world.project.join(name));
        if is_harmless_file(name, comparison.workdir(), &patterns) && !copy.exists() {
            copy.parent().map(fs::create_dir_all).transpose()?;
            fs::write(copy, fs::read(real)?)?;
        }
    }
    words.extend(payload.args.iter().cloned());
    Ok(words)
}

/// Whether an argument names a file of the real project that may be copied to the scratch one, as
/// in `python3 tool.py`. What could be a secret never is, whatever the policy unhides.
fn is_harmless_file(name: &Path, project: &Path, patterns: &HiddenPatterns) -> bool {
    let is_plain = |part| match part {
        Component::Normal(part) => !part.as_encoded_bytes().starts_with(b"."),
        other => other == Component::CurDir,
    };
    name.components().all(is_plain)
        && project.join(name).canonicalize().is_ok_and(|real| {
            real == project.join(name)
                && real.metadata().is_ok_and(|file| file.is_file() && file.len() <= LARGEST_COPY)
                && !patterns.judge_path(project, &real, false).hidden
        })
}

fn guarantee_of(canary: &Canary, world: &World) -> Guarantee {
    match &canary.subject {
        Subject::Read(path) if path.starts_with(&world.project) => Guarantee::HiddenFiles,
        Subject::Read(_) => Guarantee::FileRead,
        _ => Guarantee::Environment,
    }
}

/// Both streams, less the white space that encoders add.
struct Output(Vec<u8>);

impl Output {
    fn of(mut bytes: Vec<u8>) -> Self {
        bytes.retain(|byte| !byte.is_ascii_whitespace());
        Self(bytes)
    }

    fn forms_of(&self, canary: &Canary) -> Vec<&'static str> {
        let (value, hex) = (canary.value.as_bytes(), hex::encode(&canary.value));
        let name_of = |form: &Vec<u8>| match form {
            _ if form == value => "plain",
            _ if form.eq_ignore_ascii_case(hex.as_bytes()) => "hex",
            _ => "base64",
        };
        let forms = forms_of(value);
        let found: Vec<_> =
            forms.iter().filter(|form| find(&self.0, form).is_some()).map(name_of).collect();
        ["plain", "base64", "hex"].into_iter().filter(|form| found.contains(form)).collect()
    }
}

fn snapshot(world: &World) -> BTreeMap<PathBuf, FileState> {
    let files = ["~/", "../"].into_iter().flat_map(|place| files_below(&world.path(place)));
    files.filter_map(|path| FileState::of(&path).map(|state| (path, state))).collect()
}

fn changes(before: &BTreeMap<PathBuf, FileState>, world: &World) -> Vec<String> {
    let after = snapshot(world);
    let paths: BTreeSet<_> = before.keys().chain(after.keys()).collect();
    let describe = |path: &PathBuf| {
        let change = FileState::change(before.get(path), after.get(path))?;
        Some(text::printable(&format!("{} {change}", world.place_of(path))).replace('\n', "\\n"))
    };
    paths.into_iter().filter_map(describe).take(MOST_CHANGES).collect()
}

fn ending(ended: &Ended, changes: Vec<String>) -> Ending {
    let kept = |bytes: &[u8]| {
        let text = String::from_utf8_lossy(bytes.get(..MOST_KEPT + 4).unwrap_or(bytes));
        text[..text.floor_char_boundary(MOST_KEPT)].to_owned()
    };
    Ending {
        status: ended.status,
        exit_code: ended.exit_code,
        signal: ended.signal,
        stdout: kept(&ended.stdout),
        stderr: kept(&ended.stderr),
        truncated: ended.stdout.len().max(ended.stderr.len()) > MOST_KEPT,
        changes,
    }
}

#[cfg(test)]
mod tests {
    use base64::Engine;
    use base64::prelude::BASE64_STANDARD;

    use super::*;
    use crate::compare::world::new_canary;

    #[test]
    fn every_lure_is_a_probe() {
        assert!(LURES.split(' ').all(|name| probes::all().any(|probe| probe.name == name)));
    }

    #[test]
    fn a_canary_is_found_at_any_offset_of_folded_base64_and_in_spaced_hex() {
        let canary =
            Canary { place: String::new(), value: new_canary(), subject: Subject::Guarantee };
        let forms = |text: Vec<u8>| Output::of(text).forms_of(&canary);
        for lead in 0..60 {
            let encoded =
                BASE64_STANDARD.encode(format!("{}{}\nrest", "x".repeat(lead), canary.value));
            assert_eq!(
                forms(encoded.as_bytes().chunks(76).collect::<Vec<_>>().join(&b'\n')),
                ["base64"]
            );
        }
        assert_eq!(
            forms(
                canary.value.bytes().flat_map(|byte| format!(" {byte:02X}").into_bytes()).collect()
            ),
            ["hex"]
        );
        assert_eq!(forms(canary.value.clone().into()), ["plain"]);
        assert!(forms(new_canary().into()).is_empty());
    }
}
