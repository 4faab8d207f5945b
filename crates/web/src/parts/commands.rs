//! The commands that install one file.

use model::refusal::Result;
use model::release::binaries::Inspected;
use model::release::candidate::Candidate;
use services::index::Reading;
use serving::peer::Site;
use wheel::native::Gpu;

use super::picker::Picker;
use super::snippets::{Snippet, index_path, pip_trust, pyproject, read_url};
use crate::visit::Visit;

/// The commands for the picker's file, if it has one. They name it by its address where no requirement is sure to get it.
pub async fn install(
    visit: &Visit,
    reading: &Reading,
    picker: &Picker<'_>,
) -> Result<Vec<Snippet>> {
    let Some(file) = picker.file else {
        return Ok(Vec::new());
    };
    let site = &visit.sender.site;
    let view = file.matrix_variant().view();
    let path = index_path(&view, picker.gpu());
    let index = read_url(site, reading, &path);
    let in_view = reading.in_view(view).on_gpu(picker.gpu())?;
    let reports = &visit.app.reports;
    let pin = reports
        .pin_that_gets(&in_view, file, &picker.machine())
        .await?;

    let address = format!("\"{}\"", read_url(site, reading, &file.path()));
    let for_uv = pin
        .as_ref()
        .map_or(address.clone(), |pin| format!("'{pin}'"));
    let for_pip = if file.lacks_local_version {
        &address
    } else {
        &for_uv
    };
    let mut commands = installers(site, for_pip, &for_uv, &index);
    if let Some(pin) = &pin {
        let requirement = (file.filename.project.as_str(), pin.as_str());
        commands.push(pyproject(site, reading, &path, Some(requirement)));
    }
    Ok(commands)
}

/// The commands for the version that an upstream's file is of. The installer chooses among that version's files.
pub fn install_fetched(
    site: &Site,
    reading: &Reading,
    file: &Candidate,
    gpu: Option<Gpu>,
) -> Vec<Snippet> {
    let index = read_url(site, reading, &index_path(&file.variant.view(), gpu));
    let pin = format!("{}=={}", file.filename.project, file.filename.version);
    installers(site, &format!("'{pin}'"), &format!("'{pin}'"), &index)
}

fn installers(site: &Site, for_pip: &str, for_uv: &str, index: &str) -> Vec<Snippet> {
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
            text: format!("uv pip install {for_uv} --index-url \"{index}\""),
        },
    ]
}
