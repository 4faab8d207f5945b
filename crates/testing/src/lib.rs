//! Shared by the unit tests.

use proptest::test_runner::{Config, RngSeed};

/// Property tests run the same cases every time, unless `PROPTEST_RNG_SEED` asks for others.
pub fn seeded() -> Config {
    let config = Config {
        failure_persistence: None,
        ..Config::default()
    };
    match config.rng_seed {
        RngSeed::Random => Config {
            rng_seed: RngSeed::Fixed(825),
            ..config
        },
        RngSeed::Fixed(_) => config,
    }
}
