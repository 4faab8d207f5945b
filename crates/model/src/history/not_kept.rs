//! The files that were to be kept, and whose bytes cannot be had.

use wheel::packaging::text::count;

use crate::refusal::Result;

const MOST_NAMED: usize = 100;
const NAMED_IN_A_WARNING: usize = 5;

#[derive(Default)]
pub struct NotKept {
    pub count: u64,
    /// The first of them, each as `FILENAME: WHY`.
    pub named: Vec<String>,
}

impl NotKept {
    /// Adds a file if the attempt to store it has failed.
    pub fn note<T>(&mut self, filename: &str, outcome: Result<T>) {
        if let Err(refusal) = outcome {
            self.add(Self {
                count: 1,
                named: vec![format!("{filename}: {refusal}")],
            });
        }
    }

    pub fn add(&mut self, more: Self) {
        self.count += more.count;
        self.named.extend(more.named);
        self.named.truncate(MOST_NAMED);
    }

    /// The warning that names the first of the files, or None if all are kept.
    pub fn warning(&self) -> Option<String> {
        let first = self.named.chunks(NAMED_IN_A_WARNING).next()?;
        let files = count(self.count as usize, "file");
        Some(format!(
            "It cannot keep {files}, evicted and not to be had again. {}",
            first.join(" ")
        ))
    }
}
