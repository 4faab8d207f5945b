//! The progress of a command that moves many files, and its account of them at the end.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, ensure};
use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use parking_lot::Mutex;
use serde::Serialize;

use wheel::packaging::text::count;

use super::output::{Output, say};

/// The most reasons that are held for the report. Any more are only said at once.
const MOST_REASONS: usize = 10_000;
/// A smaller file is done before its bar could be read.
const BAR_FROM_BYTES: u64 = 4 << 20;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Count {
    New,
    Present,
    /// The channel has it as its own.
    Hosted,
    /// Someone has deleted it from the channel.
    Deleted,
    /// An earlier export has it.
    Earlier,
    Refused,
}

#[derive(Clone)]
pub struct Tally {
    bars: MultiProgress,
    files: ProgressBar,
    report: Arc<Mutex<Report>>,
    out: Output,
}

#[derive(Default, Serialize)]
struct Report {
    counts: BTreeMap<Count, usize>,
    /// Only for `--json`, since it grows with the number of files.
    new: Vec<String>,
    refused: Vec<Remark>,
    passed_over: Vec<Remark>,
    /// The moment that was exported, for the next `--since`.
    #[serde(skip_serializing_if = "Option::is_none")]
    moment: Option<String>,
}

#[derive(Serialize)]
struct Remark {
    name: String,
    reason: String,
}

/// The bar of one file.
pub fn bar_of(filename: &str, size: u64) -> ProgressBar {
    let template = "{prefix:8} {wide_msg} {bar:24} {binary_bytes:>10}/{binary_total_bytes:<10}";
    bar(template, size).with_message(filename.to_owned())
}

fn bar(template: &str, length: u64) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the templates are ours");
    let bar = ProgressBar::hidden()
        .with_style(style)
        .with_finish(ProgressFinish::AndClear);
    bar.set_length(length);
    bar
}

impl Tally {
    pub fn new(out: Output) -> Self {
        let bars = MultiProgress::new();
        let files = bars.add(bar("{wide_bar} {pos}/{len} files, {elapsed}", 0));
        let counts = [Count::New, Count::Present, Count::Refused]
            .map(|kind| (kind, 0))
            .into();
        Self {
            bars,
            files,
            report: Arc::new(Mutex::new(Report {
                counts,
                ..Report::default()
            })),
            out,
        }
    }

    pub fn expect(&self, files: usize) {
        self.files.inc_length(files as u64);
    }

    pub fn transfer(&self, filename: &str, size: Option<u64>, doing: &'static str) -> ProgressBar {
        match size {
            Some(..BAR_FROM_BYTES) => ProgressBar::hidden(),
            _ => self.bars.insert_before(
                &self.files,
                bar_of(filename, size.unwrap_or(0)).with_prefix(doing),
            ),
        }
    }

    pub fn say(&self, line: String) {
        self.bars.suspend(|| say(line));
    }

    pub fn count(&self, kind: Count, name: &str) {
        self.files.inc(1);
        let mut report = self.report.lock();
        *report.counts.entry(kind).or_default() += 1;
        if kind == Count::New {
            if self.out.json {
                report.new.push(name.to_owned());
            }
            self.say(format!("{kind:9} {name}"));
        }
    }

    pub fn refuse(&self, name: &str, reason: String) {
        self.count(Count::Refused, name);
        let mut report = self.report.lock();
        if report.refused.len() < MOST_REASONS {
            self.say(format!("{:9} {name}", Count::Refused));
            report.refused.push(Remark {
                name: name.to_owned(),
                reason,
            });
        } else {
            self.say(format!("{:9} {name}: {reason}", Count::Refused));
        }
    }

    /// Reports something that is left out, but is no failure.
    pub fn pass_over(&self, name: &str, reason: String) {
        self.say(format!("passed over {name}: {reason}"));
        let mut report = self.report.lock();
        if report.passed_over.len() < MOST_REASONS {
            report.passed_over.push(Remark {
                name: name.to_owned(),
                reason,
            });
        }
    }

    pub fn set_moment(&self, moment: String) {
        self.report.lock().moment = Some(moment);
    }

    pub fn has_refused(&self) -> bool {
        self.report.lock().counts[&Count::Refused] > 0
    }

    pub fn is_empty(&self) -> bool {
        self.report
            .lock()
            .counts
            .values()
            .all(|number| *number == 0)
    }

    /// Prints the report, and fails if anything was refused.
    /// `ending` is how the work ended, and `done` what was to be done with the files, such as `imported`.
    pub fn finish(&self, ending: Result<()>, done: &str) -> Result<()> {
        self.files.finish_and_clear();
        if ending.is_err() && (self.is_empty() || self.out.json) {
            return ending;
        }
        let mut report = self.report.lock();
        report.new.sort();
        report.refused.sort_by(|a, b| a.name.cmp(&b.name));
        let counts: Vec<String> = report
            .counts
            .iter()
            .map(|(kind, number)| format!("{number} {kind}"))
            .collect();
        let reasons = report
            .refused
            .iter()
            .map(|Remark { name, reason }| format!("{name}: {reason}"));
        self.out
            .result(&*report, || reasons.chain([counts.join(", ")]).collect())?;
        let refused = report.counts[&Count::Refused];
        ending?;
        ensure!(
            refused == 0,
            "{} could not be {done}. The reasons are above.",
            count(refused, "item")
        );
        Ok(())
    }
}
