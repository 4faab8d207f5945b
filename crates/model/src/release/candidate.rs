//! A file that a channel may offer, be it hosted or an upstream's. `Policy` says what a page does with it.

use std::sync::Arc;

use wheel::packaging::filename::Filename;
use wheel::packaging::variant::Variant;

use super::binaries::{Binaries, Inspected};
use super::entry::{Entry, State};
use super::link::Link;
use crate::hash::Sha256;
use crate::time::Moment;

#[derive(Clone)]
pub struct Candidate {
    pub filename: Filename,
    /// Its URL is relative to the channel. Its yank is the one that someone gave it, here or upstream.
    pub link: Link,
    /// For an upstream's file: its URL there.
    pub address: Option<String>,
    /// The channel that hosts it, or whose upstream has it.
    pub channel_id: i64,
    pub placement: Variant,
    /// From the filename and the placement.
    pub variant: Variant,
    pub presence: Presence,
    pub origin: Origin,
    /// Malware records apply to it.
    pub is_third_party: bool,
    /// For a variant wheel: the link to its release's `variants.json` on its upstream's page.
    pub variants_link: Option<Arc<Link>>,
    /// These three are known of an upstream's file once the server has had its bytes.
    pub file_id: Option<i64>,
    pub metadata_sha256: Option<Sha256>,
    pub binaries: Binaries,
}

/// How far a file is still in its channel.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Presence {
    Current,
    /// Pruned or rolled back, and in its grace period until then.
    Lingering(State, Moment),
    /// The file is stored, and its upstream's page no longer has it.
    LeftUpstream,
    Unlisted(State),
}

#[derive(Clone)]
pub enum Origin {
    Hosted {
        entry_id: i64,
        lacks_local_version: bool,
    },
    Upstream {
        is_quarantined: bool,
        fetched: Option<Stored>,
    },
}

/// What is known of an upstream's file that the channel has fetched.
#[derive(Clone, Copy)]
pub struct Stored {
    pub sha256: Sha256,
    /// Its size, or `None` where its bytes have been evicted.
    pub size: Option<u64>,
    /// Since when the channel keeps it, if it does.
    pub kept_at: Option<Moment>,
    /// The snapshots from this moment on keep it.
    pub held_from: Option<Moment>,
}

impl Candidate {
    pub fn hosted(entry: Entry) -> Self {
        let link = Link {
            filename: entry.filename.as_str().to_owned(),
            url: entry.path(),
            sha256: Some(entry.sha256),
            size: Some(entry.size),
            upload_time: Some(entry.uploaded_at.to_string()),
            metadata: entry
                .filename
                .is_wheel()
                .then(|| entry.metadata_sha256.to_string()),
            yanked: entry.yanked,
            requires_python: entry.requires_python,
            ..Link::default()
        };
        let presence = match entry.state {
            State::Listed => Presence::Current,
            state if entry.lingers => Presence::Lingering(state, entry.shown_until),
            state => Presence::Unlisted(state),
        };
        Self {
            filename: entry.filename,
            link,
            address: None,
            channel_id: entry.channel_id,
            placement: entry.placement,
            variant: entry.variant,
            presence,
            origin: Origin::Hosted {
                entry_id: entry.id,
                lacks_local_version: entry.lacks_local_version,
            },
            is_third_party: entry.is_third_party,
            variants_link: None,
            file_id: Some(entry.file_id),
            metadata_sha256: Some(entry.metadata_sha256),
            binaries: entry.binaries,
        }
    }

    /// A file on an upstream's page, of which nothing else is known. `link` is as that page has it.
    pub fn upstream(
        filename: Filename,
        mut link: Link,
        channel_id: i64,
        is_third_party: bool,
    ) -> Self {
        let key = link.key();
        let own_url = format!("+upstream/{key}/{}", link.filename.replace('+', "%2B"));
        let address = Some(std::mem::replace(&mut link.url, own_url));
        link.key = Some(key);
        let placement = link.relayed_placement();
        let summary = link.relayed.as_ref().and_then(|relayed| relayed.summary());
        let binaries = Binaries {
            summary: summary.cloned().map(Arc::new),
            ..Binaries::default()
        };
        Self {
            variant: filename.variant().or(&placement),
            filename,
            link,
            address,
            channel_id,
            placement,
            presence: Presence::Current,
            origin: Origin::Upstream {
                is_quarantined: false,
                fetched: None,
            },
            is_third_party,
            variants_link: None,
            file_id: None,
            metadata_sha256: None,
            binaries,
        }
    }

    pub fn is_hosted(&self) -> bool {
        matches!(self.origin, Origin::Hosted { .. })
    }

    /// What is known of an upstream's file once it has been fetched. A hosted file has none.
    pub fn fetched(&self) -> Option<Stored> {
        match self.origin {
            Origin::Upstream { fetched, .. } => fetched,
            Origin::Hosted { .. } => None,
        }
    }

    /// Its hash. That is unknown where an upstream gives no hash, and the file has not been fetched.
    pub fn sha256(&self) -> Option<Sha256> {
        self.fetched()
            .map(|stored| stored.sha256)
            .or(self.link.sha256)
    }

    /// Takes what this server has read of its bytes. Until it has read them, what its upstream says stands.
    pub fn take_facts(&mut self, file_id: Option<i64>, binaries: &Binaries) {
        let relayed = self.binaries.summary.take();
        self.file_id = file_id;
        self.binaries = binaries.clone();
        if self.binaries.summary.is_none() {
            self.binaries.summary = relayed;
        }
    }

    pub fn place(&mut self, placement: Variant) {
        self.variant = self.filename.variant().or(&placement);
        self.placement = placement;
    }

    pub fn mark_quarantined(&mut self, is_so: bool) {
        if let Origin::Upstream { is_quarantined, .. } = &mut self.origin {
            *is_quarantined = is_so;
        }
    }
}

impl Inspected for Candidate {
    fn placement(&self) -> &Variant {
        &self.placement
    }

    fn requires_python(&self) -> Option<&str> {
        self.link.requires_python.as_deref()
    }

    fn uploaded_at(&self) -> Moment {
        self.link.appeared_at()
    }

    fn is_offered(&self) -> bool {
        self.presence == Presence::Current && self.link.yanked.is_none()
    }

    fn filename(&self) -> &Filename {
        &self.filename
    }

    fn variant(&self) -> &Variant {
        &self.variant
    }

    fn file_id(&self) -> Option<i64> {
        self.file_id
    }

    fn binaries(&self) -> &Binaries {
        &self.binaries
    }

    fn binaries_mut(&mut self) -> &mut Binaries {
        &mut self.binaries
    }
}
