//! When each file is worth reading. Quiet proves nothing about a file: it only saves reads that would be in vain.

use std::time::{Duration, Instant};

use store::config::Times;

use super::scan::Stamp;
use super::take::Verdict;

const QUIET: Duration = Duration::from_millis(300);
/// Each read in vain adds another `QUIET`, up to this many.
const MOST_EXTRA_QUIET: u32 = 3;

enum Phase {
    Settling,
    /// Queued or being read.
    Busy,
    Incomplete(String),
    RetryAt(Instant),
    Done,
}

pub struct Tracked {
    pub stamp: Stamp,
    unchanged_since: Instant,
    phase: Phase,
    reads_in_vain: u32,
    /// How long the last read in vain took. The file must be quiet for that much longer, so reading never fills the time.
    last_read: Duration,
}

impl Tracked {
    pub fn new(stamp: Stamp, is_known: bool, now: Instant) -> Self {
        let phase = if is_known {
            Phase::Done
        } else {
            Phase::Settling
        };
        Self {
            stamp,
            unchanged_since: now,
            phase,
            reads_in_vain: 0,
            last_read: Duration::ZERO,
        }
    }

    pub fn is_done(&self) -> bool {
        matches!(self.phase, Phase::Done)
    }

    pub fn is_busy(&self) -> bool {
        matches!(self.phase, Phase::Busy)
    }

    pub fn changed(&mut self, stamp: Stamp, now: Instant) {
        self.stamp = stamp;
        self.unchanged_since = now;
        self.phase = Phase::Settling;
    }

    /// When to act on it, if a scan at that time finds it unchanged.
    pub fn due_at(&self, times: &Times) -> Option<Instant> {
        match self.phase {
            Phase::Settling => Some(
                self.unchanged_since
                    + QUIET * (1 + self.reads_in_vain.min(MOST_EXTRA_QUIET))
                    + self.last_read,
            ),
            Phase::Incomplete(_) => Some(self.unchanged_since + times.drop_patience),
            Phase::RetryAt(time) => Some(time),
            Phase::Busy | Phase::Done => None,
        }
    }

    /// Marks the file as busy. Gives the reason to give up on it, if it is not to be read again.
    pub fn begin(&mut self, times: &Times) -> Option<String> {
        match std::mem::replace(&mut self.phase, Phase::Busy) {
            Phase::Incomplete(reason) => Some(format!(
                "{reason} It stayed so for {}, the drop-patience.",
                humantime::format_duration(times.drop_patience)
            )),
            _ => None,
        }
    }

    pub fn finish(&mut self, verdict: &Verdict, took: Duration, times: &Times) {
        self.phase = match verdict {
            Verdict::Incomplete(reason) => Phase::Incomplete(reason.clone()),
            Verdict::Changed => Phase::Settling,
            Verdict::Later(_) => Phase::RetryAt(Instant::now() + times.scan_interval + took * 4),
            Verdict::Published(..) | Verdict::Refused(..) | Verdict::Stuck(_) => Phase::Done,
        };
        if matches!(verdict, Verdict::Incomplete(_) | Verdict::Changed) {
            self.reads_in_vain += 1;
            self.last_read = took;
        } else {
            self.reads_in_vain = 0;
            self.last_read = Duration::ZERO;
        }
        if matches!(verdict, Verdict::Changed) {
            self.unchanged_since = Instant::now();
        }
    }
}
