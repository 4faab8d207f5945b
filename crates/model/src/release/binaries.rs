//! What is known of a wheel's binaries.

use std::sync::Arc;

use wheel::native::{Contents, Gpu, Mismatch, Summary, Symbols, Verdict};
use wheel::packaging::filename::Filename;
use wheel::packaging::variant::Variant;
use wheel::packaging::version::{Version, release_of};

use crate::time::Moment;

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
    /// With the torch that its label or placement names, or else with all that its requirement admits.
    pub mismatch: Option<Mismatch>,
    /// Why it does not link against the torch of the view that is being read.
    pub against_view: Option<String>,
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

    /// The first mismatch by which it fails on every machine.
    pub fn fatal_mismatch(&self, filename: &Filename, variant: &Variant) -> Option<Mismatch> {
        self.mismatches(filename, variant)
            .into_iter()
            .find(|mismatch| mismatch.kind.is_fatal())
    }

    pub fn verdict(&self, gpu: Gpu) -> Verdict {
        self.summary
            .as_ref()
            .map_or(Verdict::Pending, |summary| summary.verdict(gpu))
    }
}

/// A file whose binaries can be read and checked, be it hosted or an upstream's: an entry, or a candidate for a page.
pub trait Inspected: Send + Sync {
    fn filename(&self) -> &Filename;

    /// The view's value on each axis that the filename leaves open.
    fn placement(&self) -> &Variant;

    /// From its label and placement.
    fn variant(&self) -> &Variant;

    fn requires_python(&self) -> Option<&str>;

    /// When it was first published.
    fn uploaded_at(&self) -> Moment;

    /// Whether it is listed, and neither yanked nor withheld.
    fn is_offered(&self) -> bool;

    /// The id of its row, or `None` for an upstream's file that has not been fetched.
    fn file_id(&self) -> Option<i64>;

    fn binaries(&self) -> &Binaries;

    fn binaries_mut(&mut self) -> &mut Binaries;

    /// Whether its binaries are still to be read, or those of its torch.
    fn is_pending(&self) -> bool {
        (self.binaries().is_due && self.filename().is_wheel()) || self.binaries().torch.is_pending
    }

    /// Its version, without any label.
    fn release(&self) -> Version {
        release_of(&self.filename().version)
    }

    /// The filename, after its placement if it has one.
    fn label(&self) -> String {
        let slash = if self.placement().is_empty() { "" } else { "/" };
        format!("{}{slash}{}", self.placement(), self.filename().as_str())
    }

    /// The project, without any variant in its name.
    fn family(&self) -> String {
        Variant::family_of(&self.filename().project)
    }

    /// The variant of its row in a matrix, where the project's name may give the accelerator.
    fn matrix_variant(&self) -> Variant {
        let (_, named) = Variant::from_project(&self.filename().project).unwrap_or_default();
        self.variant().clone().or(&named).coarse()
    }

    /// How its binaries contradict its name or placement, as far as is known.
    fn mismatches(&self) -> Vec<Mismatch> {
        self.binaries().mismatches(self.filename(), self.variant())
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
