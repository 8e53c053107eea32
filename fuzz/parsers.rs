//! One binary for every target in src/fuzz.rs; FUZZ_TARGET names which.
#![no_main]

use std::sync::LazyLock;

static TARGET: LazyLock<fn(&[u8])> = LazyLock::new(|| {
    let name = std::env::var("FUZZ_TARGET").unwrap_or_default();
    fumehood::fuzz::TARGETS.iter().find(|(known, _)| *known == name).expect("set FUZZ_TARGET").1
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| TARGET(input));
