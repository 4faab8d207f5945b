//! Which accelerator a fetched wheel is for, where its filename does not say.

use store::db::Fetched;
use wheel::packaging::variant::Variant;

/// Where an upstream has an index for each accelerator, a wheel without a label is for the one whose folder it lies in.
/// Without such a folder it is for the one on whose page it was seen, if another build has its name.
pub(super) fn placement_of(file: &Fetched, others: &[Fetched], is_by_accelerator: bool) -> Variant {
    let relayed = file.link.relayed_placement();
    if !relayed.is_empty() {
        return relayed;
    }
    let lacks_label = file
        .filename()
        .is_some_and(|name| name.is_platform_wheel() && name.variant().accelerator.is_none());
    let is_from_one_of_several = is_by_accelerator || file.link.seen_for.is_some();
    if !lacks_label || !is_from_one_of_several {
        return Variant::default();
    }
    let is_other_build = |other: &Fetched| {
        other.link.filename == file.link.filename
            && other.sha256 != file.sha256
            && other.link.seen_for != file.link.seen_for
    };
    let mut accelerator = file.link.view_of_folders().accelerator;
    if accelerator.is_none()
        && let Some(seen_for) = file.link.seen_for.as_deref()
        && others.iter().any(is_other_build)
    {
        accelerator = Variant::from_words(seen_for).and_then(|view| view.accelerator);
    }
    Variant {
        accelerator,
        framework: None,
    }
}
