//! Which torch a wheel links against.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use wheel::native::{Mismatch, Vendor};

use crate::channel::view::Scope;
use crate::release::torch::TorchVersion;

/// For a wheel that the server does not hold.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TorchRequest {
    /// The wheel is judged as if it were published there.
    pub channel: Scope,
    pub filename: String,
    /// The torch symbols that it needs, as its libraries spell them.
    pub needs: BTreeSet<String>,
    /// It is linked to torch's libraries for this vendor's GPUs.
    pub vendor: Option<Vendor>,
    /// The majors of CUDA that it is linked to.
    #[serde(default)]
    pub cuda: BTreeSet<u32>,
    pub cxx11_abi: Option<bool>,
    /// What its `Requires-Dist` says after `torch`, such as `>=1.13`.
    pub requires: Option<String>,
    /// In place of the torch that its label or the view names.
    pub torch: Option<TorchVersion>,
}

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct TorchReport {
    /// How many torch symbols it needs.
    pub needs: usize,
    /// The torch wheel that was asked for, or that its label or view names. Only a release, if the asker may not read it.
    pub against: Option<String>,
    /// What that lacks, demangled.
    pub missing: Vec<String>,
    /// Of the server's torch versions, those that have all that it needs.
    pub links: Vec<String>,
    /// And those that do not.
    pub fails: Vec<String>,
}

/// What checking against torch adds to a wheel's report.
#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct TorchFindings {
    pub torch: TorchReport,
    pub mismatches: Vec<Mismatch>,
    pub notes: Vec<String>,
}
