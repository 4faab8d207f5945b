//! The commands that install one file.

use model::release::entry::Entry;
use services::index::Reading;

use super::snippets::{Snippet, index_path, pip_trust, pyproject, read_url};
use model::release::binaries::Inspected;
use serving::peer::Site;

pub fn install(site: &Site, reading: &Reading, file: &Entry, release: &[&Entry]) -> Vec<Snippet> {
    let name = &file.filename;
    let view = file.matrix_variant().view();
    // `==1.0` would also match 1.0+cu128, and prefer it.
    let is_outranked = |other: &&Entry| {
        other.filename.project == name.project
            && other.filename.version.is_local()
            && other.variant.is_in(&view)
    };
    let operator = if !name.version.is_local() && release.iter().any(is_outranked) {
        "==="
    } else {
        "=="
    };
    let pin = format!("{}{operator}{}", name.project, name.version);
    let path = index_path(&view, None);
    let index = read_url(site, reading, &path);
    let for_pip = if file.lacks_local_version {
        format!("\"{}\"", read_url(site, reading, &file.path()))
    } else {
        format!("'{pin}'")
    };
    vec![
        Snippet {
            label: "pip",
            text: format!(
                "pip install {for_pip} --index-url \"{index}\"{}",
                pip_trust(site)
            ),
        },
        Snippet {
            label: "uv",
            text: format!("uv pip install '{pin}' --index-url \"{index}\""),
        },
        pyproject(site, reading, &path, Some((name.project.as_str(), &pin))),
    ]
}
