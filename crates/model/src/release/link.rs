//! One file on a project's page, ours or an upstream's.

use serde::{Deserialize, Serialize};
use url::Url;

use wheel::packaging::variant::Variant;

use super::relayed::Relayed;
use crate::hash::Sha256;
use crate::time::Moment;

/// Upstreams' pages are stored as a list of these.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Link {
    pub filename: String,
    pub url: String,
    pub sha256: Option<Sha256>,
    pub size: Option<u64>,
    pub upload_time: Option<String>,
    pub requires_python: Option<String>,
    /// Present where `.metadata` is served: its SHA-256, or empty if that is not known.
    pub metadata: Option<String>,
    /// Why it is yanked, if it is. The reason may be empty.
    pub yanked: Option<String>,
    /// The yank is only that of the view whose page this is. Whoever copies the file must not copy that.
    #[serde(skip)]
    pub is_yanked_by_view: bool,
    /// When this server first saw it on an upstream's page, if that gives it no upload time, or gave its name to other
    /// bytes before. A rebuilt file is new, whatever time it claims.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_seen: Option<Moment>,
    /// An upstream's hashes other than SHA-256, each as `NAME=HEX`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub other_hashes: Vec<String>,
    /// See `key()`. Missing on a page that has not changed since format 1 stored it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// The accelerator on whose page it was seen, where its upstream has an index for each.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seen_for: Option<String>,
    /// Present on a page that one Wheelyard gives another.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub relayed: Option<Box<Relayed>>,
}

impl Link {
    /// What no other link of its page has: its filename, and its placement on another Wheelyard.
    pub fn place_on_page(&self) -> (&str, &str) {
        (
            &self.filename,
            self.relayed
                .as_ref()
                .map_or("", |relayed| &relayed.placement),
        )
    }

    /// Its placement on another Wheelyard, which is empty for any other link.
    pub fn relayed_placement(&self) -> Variant {
        self.relayed
            .as_ref()
            .map(|relayed| relayed.placement())
            .unwrap_or_default()
    }

    /// The part of our URL that names an upstream's file. A file holds on to the one that it was first listed with.
    pub fn key(&self) -> String {
        self.key.clone().unwrap_or_else(|| self.key_by_address())
    }

    /// The key of a file that is new: it says what the file is, and not where it lies.
    pub fn key_by_content(&self) -> String {
        let hashes = self
            .sha256
            .map_or_else(|| self.other_hashes.join(" "), |sha256| sha256.to_string());
        Sha256::of(format!("{}\n{hashes}", self.filename)).first_digits(32)
    }

    /// The key of a file with neither a hash nor a label, on one of an upstream's indexes for accelerators.
    pub fn key_by_index(&self, index: &Url) -> String {
        Sha256::of(format!("{}\n{}", self.filename, index.path())).first_digits(32)
    }

    /// The view that the folders in its URL name.
    pub fn view_of_folders(&self) -> Variant {
        Url::parse(&self.url)
            .map(|url| Variant::of_folders(url.path().as_ref()))
            .unwrap_or_default()
    }

    /// The key that format 1 gave it, which lock files still hold.
    pub fn key_by_address(&self) -> String {
        let address = self.url.split('?').next().unwrap_or_default();
        let sha256 = self
            .sha256
            .map(|sha256| sha256.to_string())
            .unwrap_or_default();
        Sha256::of([address, &self.filename, &sha256].join("\n")).first_digits(32)
    }

    pub fn has_hash(&self) -> bool {
        self.sha256.is_some() || !self.other_hashes.is_empty()
    }

    pub fn uploaded_at(&self) -> Option<Moment> {
        self.upload_time.as_deref()?.parse().ok()
    }

    /// The later of its upload time and when it was first seen. With neither, it was seen before history began.
    pub fn appeared_at(&self) -> Moment {
        self.uploaded_at().max(self.first_seen).unwrap_or_default()
    }
}
