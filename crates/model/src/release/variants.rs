//! The file `NAME-VERSION-variants.json`, by which an installer chooses among the variant wheels of one version.

use wheel::packaging::variants_json::{Variants, name_for};
use wheel::packaging::version::Version;

use super::candidate::Candidate;
use super::link::Link;
use crate::channel::view::Scope;
use crate::hash::Sha256;

/// How many hex digits of its SHA-256 its URL carries, as a hosted file's does.
const URL_HASH_LENGTH: usize = 16;

/// The variant wheels that a page has of one version. There is at least one.
pub struct VariantWheels<'a>(Vec<&'a Candidate>);

/// The links to the `variants.json` of each version among a page's files, which are in the order of their versions.
pub fn links_for(page: &[Candidate], scope: &Scope) -> Vec<Link> {
    let labelled: Vec<&Candidate> = page.iter().filter(|file| is_variant(file)).collect();
    let is_same_version = |a: &&Candidate, b: &&Candidate| {
        a.filename.project == b.filename.project && a.filename.version == b.filename.version
    };
    let versions = labelled.chunk_by(is_same_version);
    versions
        .filter_map(|wheels| VariantWheels(wheels.to_vec()).link(scope))
        .collect()
}

fn is_variant(file: &Candidate) -> bool {
    file.filename.pep825_label().is_some()
}

impl<'a> VariantWheels<'a> {
    /// Those of `version` among the files on a project's page. None if it has none.
    pub fn among(page: &'a [Candidate], version: &Version) -> Option<Self> {
        let is_meant = |file: &&Candidate| is_variant(file) && file.filename.version == *version;
        let wheels: Vec<&Candidate> = page.iter().filter(is_meant).collect();
        (!wheels.is_empty()).then_some(Self(wheels))
    }

    /// Their upstream's own file, which is passed on unless some of them are hosted: one of the wheels that it describes,
    /// and its link there, with the key that our URL has for it.
    pub fn of_upstream(&self) -> Option<(&'a Candidate, Link)> {
        if self.0.iter().any(|wheel| wheel.is_hosted()) {
            return None;
        }
        let wheel = self
            .0
            .iter()
            .copied()
            .find(|wheel| wheel.variants_link.is_some())?;
        let mut link = Link::clone(wheel.variants_link.as_ref()?);
        // A URL of ours always gives the same bytes. Without a hash, only the wheels show that the file has changed.
        if !link.has_hash() {
            let wheels: Vec<String> = self.0.iter().map(|wheel| wheel.link.key()).collect();
            link.key = Some(Sha256::of(link.key() + &wheels.concat()).first_digits(32));
        }
        Some((wheel, link))
    }

    /// What the wheels say of themselves, merged one after another in the order in which they came. The last has them all.
    fn each_merge(&self) -> impl Iterator<Item = Vec<u8>> {
        let mut wheels = self.0.clone();
        wheels.sort_by_key(|wheel| wheel.file_id);
        let descriptions = wheels
            .into_iter()
            .filter_map(|wheel| wheel.binaries.summary.as_ref()?.variant.as_ref());
        let mut merged: Option<Variants> = None;
        descriptions.map(move |description| {
            let merged = merged.get_or_insert_with(|| description.clone());
            merged.merge(description);
            merged.to_bytes()
        })
    }

    /// The content that a URL with these digits of a hash stands for.
    /// That may be without the latest wheels, which can come between an installer's request for the page and this one.
    pub fn content(&self, digits: &str) -> Option<Vec<u8>> {
        self.each_merge()
            .find(|content| Sha256::of(content).first_digits(URL_HASH_LENGTH) == digits)
    }

    /// Its link on a page. None if no wheel describes itself.
    fn link(&self, scope: &Scope) -> Option<Link> {
        let first = &self.0[0].filename;
        let filename = name_for(&first.project, &first.version);
        let (folder, mut link) = match self.of_upstream() {
            Some((_, link)) => (format!("+upstream/{}", link.key()), link),
            None => {
                let content = self.each_merge().last()?;
                let sha256 = Sha256::of(&content);
                let link = Link {
                    sha256: Some(sha256),
                    size: Some(content.len() as u64),
                    ..Link::default()
                };
                (
                    format!("+files/{}", sha256.first_digits(URL_HASH_LENGTH)),
                    link,
                )
            }
        };
        // Each view has its own. The links of a view with GPUs are below that view already.
        let view = if scope.gpus.is_empty() && !scope.view.is_empty() {
            format!("{}/", scope.view)
        } else {
            String::new()
        };
        link.url = format!("{view}{folder}/{}", filename.replace('+', "%2B"));
        link.filename = filename;
        link.metadata = None;
        // An installer that leaves out what is newer than some date must still get it with the first wheel.
        link.upload_time = self
            .0
            .iter()
            .filter_map(|wheel| wheel.link.uploaded_at())
            .min()
            .map(|at| at.to_string());
        Some(link)
    }
}
