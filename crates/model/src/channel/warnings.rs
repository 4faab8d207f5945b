//! Settings of a channel that are allowed, and that may not do what was meant.

use std::collections::BTreeSet;

use super::ChannelSettings;

/// The warnings that a change brings.
pub fn new_warnings(old: &ChannelSettings, new: &ChannelSettings) -> Vec<String> {
    warnings(new).difference(&warnings(old)).cloned().collect()
}

fn warnings(settings: &ChannelSettings) -> BTreeSet<String> {
    let mut warnings = BTreeSet::new();
    // A gate with a pattern is for all of a company's projects, and what is included is then meant to be other people's.
    let gates_many = settings
        .gates
        .iter()
        .any(|gate| gate.projects.literal().is_none());
    if !settings.only_from.is_empty() && !gates_many {
        for included in &settings.include {
            warnings.insert(format!(
                "What {included} lists is listed here too, with no promotion. A gate holds a project back from that."
            ));
        }
    }
    let platforms = settings
        .gates
        .iter()
        .flat_map(|gate| &gate.expect.cells)
        .filter_map(|cell| cell.platform.as_ref());
    for platform in platforms.filter(|platform| !platform.is_known()) {
        warnings.insert(format!(
            "A gate needs the unknown platform {platform}. Write a tag, such as linux_x86_64."
        ));
    }
    if settings
        .upstreams
        .iter()
        .any(|upstream| upstream.has_at_sign_in_path())
    {
        warnings.insert(
            "An upstream has an @ in its path. If that ends a password, write each / in it as %2F."
                .to_owned(),
        );
    }
    warnings
}
