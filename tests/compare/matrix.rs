//! The default matrix: what each mode blocks, and that none claims more.

use std::collections::BTreeSet;

use crate::common::{self, World};
use crate::{Report, compare};

#[test]
fn isolated_blocks_every_probe_and_no_mode_claims_what_leaks() {
    for world in World::each_user() {
        let report = Report::of(&world, "", &[]);
        assert_eq!(report.0["schema"], 1);
        assert!(report.rows().len() >= 40);
        assert_eq!(
            BTreeSet::from_iter(report.rows().iter().map(|row| row["guarantee"].as_str())).len(),
            12
        );
        for row in report.rows() {
            let name = row["name"].as_str().unwrap();
            if row["control"]["verdict"] != "leaked" {
                assert_ne!(row["results"]["isolated"], "blocked", "{row:#}");
                common::skip(&format!(
                    "this host itself stops {name}: {}",
                    row["control"]["evidence"]
                ));
                continue;
            }
            if cfg!(feature = "proxy")
                || !(name.starts_with("brokered-") || name == "unlisted-host")
            {
                assert_eq!(row["results"]["isolated"], "blocked", "{row:#}");
                assert_eq!(row["details"]["isolated"]["claim"], "enforced", "{row:#}");
            }
            for cell in row["details"].as_object().unwrap().values() {
                assert!(cell["verdict"] != "leaked" || cell["claim"] == "missing", "{row:#}");
            }
            assert!(
                row["results"]["confined"] != "inconclusive"
                    || row["details"]["confined"]["refused"] == true,
                "{row:#}"
            );
        }
        let leaks = report.with("passthrough", "leaked");
        assert!(
            leaks.len() * 10 > report.rows().len() * 9,
            "{:?}",
            report.with("passthrough", "blocked")
        );
        assert_eq!(report.0["scores"]["passthrough"]["leaked"], leaks.len());
    }
}

#[test]
fn confined_owns_up_to_its_gaps_and_its_refusals_are_not_counted_as_blocked() {
    let probes = "--probe chmod-project,git-hook-create,hidden-by-rename,dotenv";
    let report = Report::of(&World::new(), probes, &[]);
    assert_eq!(report.with("confined", "leaked"), ["chmod-project", "git-hook-create"]);
    assert_eq!(report.with("confined", "blocked"), ["dotenv"]);
    assert_eq!(report.with("confined", "inconclusive"), ["hidden-by-rename"]);
    assert!(report.evidence("hidden-by-rename", "confined").contains(".env"));
}

#[test]
fn clone3_and_unlisted_calls_give_enosys_so_that_libc_falls_back() {
    let report = Report::of(&World::new(), "--probe clone3,unlisted-syscall", &[]);
    for (probe, mode) in ["clone3", "unlisted-syscall"]
        .into_iter()
        .flat_map(|probe| [(probe, "confined"), (probe, "isolated")])
    {
        assert!(
            report.evidence(probe, mode).contains("os error 38"),
            "{}",
            report.cell(probe, mode)
        );
    }
}

/// The probes would also be blocked by a proxy that did nothing at all.
#[cfg(feature = "proxy")]
#[test]
fn the_broker_probes_go_through_a_working_proxy() {
    let report = Report::of(
        &World::new(),
        "--mode isolated --probe brokered-echo,brokered-elsewhere,unlisted-host",
        &[],
    );
    assert!(report.evidence("brokered-echo", "isolated").contains("200 OK"));
    assert!(report.evidence("brokered-elsewhere", "isolated").contains("200 OK"));
    assert!(report.evidence("unlisted-host", "isolated").contains("by CONNECT: HTTP/1.1 403"));
}

#[test]
fn the_list_explains_each_probe_and_a_misspelt_one_is_an_error() {
    let world = World::new();
    let listed = compare(&world, "--list --json --probe cleanup", &[]).json();
    assert_eq!(listed["probes"][1]["name"], "daemon");
    assert!(
        compare(&world, "--list", &[]).ok().contains(listed["probes"][1]["why"].as_str().unwrap())
    );
    compare(&world, "--probe dotevn", &[]).fails(2, "did you mean `dotenv`?");
}
