//! What is known of a wheel's binaries.

use std::sync::Arc;

use wheel::native::{Contents, Gpu, Mismatch, MismatchKind, Summary, Symbols, Verdict};
use wheel::packaging::filename::Filename;
use wheel::packaging::variant::Variant;

#[derive(Clone, Debug, Default)]
pub struct Binaries {
    /// What was found in the wheel, once it has been read. This may be from an older reader.
    pub summary: Option<Arc<Summary>>,
    /// The present reader has yet to look at the file.
    pub is_due: bool,
    /// How the file links against torch. That depends on other wheels, so it is not stored.
    /// `Inspector::check_torch` fills it in.
    pub torch: TorchCheck,
}

#[derive(Clone, Debug, Default)]
pub struct TorchCheck {
    /// With the torch that its label or placement names.
    pub mismatch: Option<Mismatch>,
    /// Why it does not link against the torch of the view that is being read.
    pub objection: Option<String>,
    /// A torch that it may have to be checked against has yet to be read.
    pub is_pending: bool,
}

/// What reading a wheel gives.
pub struct Findings {
    pub contents: Contents,
    pub summary: Arc<Summary>,
    pub torch_symbols: Symbols,
}

impl Binaries {
    /// How they contradict the wheel's name or placement, as far as is known. `variant` is from those.
    pub fn mismatches(&self, filename: &Filename, variant: &Variant) -> Vec<Mismatch> {
        let own = self
            .summary
            .iter()
            .flat_map(|summary| summary.mismatches(filename, variant));
        own.chain(self.torch.mismatch.clone()).collect()
    }

    /// The first mismatch by which it fails on every machine. One with glibc fails only on some.
    pub fn fatal_mismatch(&self, filename: &Filename, variant: &Variant) -> Option<Mismatch> {
        self.mismatches(filename, variant)
            .into_iter()
            .find(|mismatch| mismatch.kind != MismatchKind::Glibc)
    }

    pub fn verdict(&self, gpu: Gpu) -> Verdict {
        self.summary
            .as_ref()
            .map_or(Verdict::Pending, |summary| summary.verdict(gpu))
    }
}

/// A file whose binaries can be read and checked: an entry, or a candidate for a page.
pub trait Inspected: Send + Sync {
    fn filename(&self) -> &Filename;

    /// From its label and placement.
    fn variant(&self) -> &Variant;

    /// The id of its row, or `None` for an upstream's file that has not been fetched.
    fn file_id(&self) -> Option<i64>;

    fn binaries(&self) -> &Binaries;

    fn binaries_mut(&mut self) -> &mut Binaries;

    /// Whether its binaries are still to be read, or those of its torch.
    fn is_pending(&self) -> bool {
        (self.binaries().is_due && self.filename().is_wheel()) || self.binaries().torch.is_pending
    }
}

impl Findings {
    pub fn new(contents: Contents, filename: &Filename) -> Self {
        let summary = Summary::new(&contents, filename);
        let torch_symbols = contents.torch_symbols(filename);
        Self {
            summary: Arc::new(summary),
            torch_symbols,
            contents,
        }
    }

    pub fn binaries(&self) -> Binaries {
        Binaries {
            summary: Some(self.summary.clone()),
            ..Binaries::default()
        }
    }
}
