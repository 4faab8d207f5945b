//! Seeded choices, for the tests that make random changes.

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

pub struct Dice(TestRng);

impl Dice {
    /// `TEST_SEED`, from 0 to 255, asks for other choices than the suite's.
    pub fn new() -> Self {
        let seed = std::env::var("TEST_SEED").map_or(17, |seed| seed.parse().unwrap());
        Self(TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]))
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.0.next_u32() as usize % choices.len()].clone()
    }

    /// One of the words in `text`.
    pub fn word(&mut self, text: &'static str) -> &'static str {
        self.pick(&text.split_whitespace().collect::<Vec<_>>())
    }
}
