//! Hands libFuzzer's inputs to the target in `crates/model/src/fuzz.rs` that `FUZZ_TARGET` names.
#![no_main]

use std::sync::LazyLock;

use model::fuzz::{TARGETS, Target};

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = std::env::var("FUZZ_TARGET").unwrap_or_default();
    TARGETS.iter().find(|target| target.name == name).expect("FUZZ_TARGET is a name in crates/model/src/fuzz.rs")
});

libfuzzer_sys::fuzz_target!(
    init: {
        for (number, seed) in (TARGET.seeds)().iter().enumerate() {
            std::fs::write(format!("corpus/seed-{number}"), seed).expect("fuzz/run makes the folder");
        }
    },
    |bytes: &[u8]| (TARGET.check)(bytes)
);
