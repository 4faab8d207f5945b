//! PyPI's JSON API, with the fields that Renovate and Dependabot read.

use serde_json::{Map, Value, json};

use model::refusal::{Refusal, Result};
use model::release::candidate::Candidate;
use wheel::packaging::metadata::CoreMetadata;
use wheel::packaging::name::ProjectName;
use wheel::packaging::version::{Version, pin_matches};

use super::Index;

impl Index {
    pub(super) async fn pypi_json(
        &self,
        project: &ProjectName,
        wanted: Option<&Version>,
        offers: &[Candidate],
        base: &str,
        last_serial: i64,
    ) -> Result<Value> {
        let fitting = offers.iter().filter(|offer| {
            wanted.is_none_or(|wanted| pin_matches(wanted, &offer.filename.version))
        });
        let latest = fitting.max_by_key(|offer| {
            let name = &offer.filename;
            let version = &offer.filename.version;
            (
                Some(version) == wanted,
                offer.link.yanked.is_none(),
                !version.any_prerelease(),
                version,
                name.is_wheel(),
            )
        });
        let absent = || {
            Refusal::absent(format!(
                "{project} has no such release in this view. Its simple page lists them."
            ))
        };
        let latest = latest.ok_or_else(absent)?;
        let metadata = match latest.metadata_sha256 {
            Some(sha256) => self.metadata(sha256).await?,
            None => Vec::new(),
        };
        let mut releases = Map::new();
        for files in offers.chunk_by(|a, b| a.filename.version == b.filename.version) {
            releases.insert(
                files[0].filename.version.to_string(),
                files.iter().map(|offer| file(offer, base)).collect(),
            );
        }
        let urls = offers
            .iter()
            .filter(|offer| offer.filename.version == latest.filename.version);
        let mut document = json!({
            "info": info(project, latest, &CoreMetadata::parse(&metadata)),
            "last_serial": last_serial,
            "urls": urls.map(|offer| file(offer, base)).collect::<Value>(),
            "vulnerabilities": [],
        });
        if wanted.is_none() {
            document["releases"] = releases.into();
        }
        Ok(document)
    }
}

fn yanked_reason(offer: &Candidate) -> Option<&str> {
    offer
        .link
        .yanked
        .as_deref()
        .filter(|reason| !reason.is_empty())
}

fn info(project: &ProjectName, latest: &Candidate, metadata: &CoreMetadata) -> Value {
    let links: Map<String, Value> = metadata
        .links()
        .into_iter()
        .map(|(label, url)| (label.to_owned(), url.into()))
        .collect();
    let requirements: Vec<&str> = metadata.all("requires-dist").collect();
    let mut info = json!({
        "name": metadata.get("name").unwrap_or(project.as_str()),
        "version": latest.filename.version.to_string(),
        "description": metadata.description().unwrap_or_default(),
        "project_urls": (!links.is_empty()).then_some(links),
        "classifiers": metadata.all("classifier").collect::<Vec<_>>(),
        "requires_dist": (!requirements.is_empty()).then_some(requirements),
        "requires_python": latest.link.requires_python,
        "yanked": latest.link.yanked.is_some(),
        "yanked_reason": yanked_reason(latest),
    });
    let fields = "summary home-page author author-email maintainer maintainer-email license license-expression keywords \
                  description-content-type";
    for field in fields.split(' ') {
        info[field.replace('-', "_")] = metadata.get(field).into();
    }
    info
}

fn file(offer: &Candidate, base: &str) -> Value {
    let link = &offer.link;
    let tags = offer.filename.tags();
    json!({
        "filename": link.filename,
        "url": format!("{base}{}", link.url),
        "size": link.size,
        "digests": link.sha256.iter().map(|sha256| ("sha256", sha256.to_string())).collect::<Value>(),
        "packagetype": if tags.is_some() { "bdist_wheel" } else { "sdist" },
        "python_version": tags.map_or("source", |tags| &tags.python),
        "requires_python": link.requires_python,
        "upload_time": link.upload_time.as_deref().and_then(|time| time.get(.."2026-01-02T03:04:05".len())),
        "upload_time_iso_8601": link.upload_time,
        "yanked": link.yanked.is_some(),
        "yanked_reason": yanked_reason(offer),
    })
}
