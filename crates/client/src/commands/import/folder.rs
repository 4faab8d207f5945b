//! The files of a folder on this machine, be it an export or any other. All of this blocks the thread.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result, bail};
use walkdir::{DirEntry, WalkDir};

use super::item::{Finds, Item, Location, view_of};
use crate::manifest;
use crate::manifest::{MANIFEST, UNFINISHED};

pub fn find(root: &Path, finds: &Finds) -> Result<()> {
    let shown = root.display();
    root.metadata()
        .with_context(|| format!("Cannot read {shown}. Name a folder, or an http or https URL"))?;
    // The name of `.` may be that of a view.
    let root = &if root.file_name().is_some() {
        std::path::absolute(root)?
    } else {
        root.canonicalize()?
    };
    if root.join(UNFINISHED).exists() {
        bail!(
            "The export in {shown} is not finished. Run 'wheelyard export' again, and copy it when that has ended."
        );
    }
    if root.join(MANIFEST).exists() {
        return find_exported(root, finds);
    }
    if let Some(export) = root
        .ancestors()
        .take(4)
        .find(|folder| folder.join(MANIFEST).exists())
    {
        bail!(
            "{shown} is only a part of an export. Import {}.",
            export.display()
        );
    }
    let is_shown = |entry: &DirEntry| {
        entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
    };
    for entry in WalkDir::new(root)
        .follow_links(true)
        .into_iter()
        .filter_entry(is_shown)
    {
        let goes_on = match entry.and_then(|entry| Ok((entry.metadata()?, entry))) {
            Ok((_, entry)) if entry.file_name() == MANIFEST => {
                bail!(
                    "{} is of an export, which has its own placements. Import its folder.",
                    entry.path().display()
                )
            }
            Ok((facts, entry)) => !facts.is_file() || add(root, &entry, &facts, finds),
            Err(error) => {
                let name = error.path().unwrap_or(root).display().to_string();
                let why = error
                    .io_error()
                    .map_or("it is a loop of links".to_owned(), ToString::to_string);
                finds.tally.refuse(
                    &name,
                    format!("It cannot be read ({why}). Mend it, or remove it."),
                );
                true
            }
        };
        if !goes_on {
            break;
        }
    }
    Ok(())
}

/// Passes a file on if it is wanted, and returns whether the import still takes files.
fn add(root: &Path, entry: &DirEntry, facts: &std::fs::Metadata, finds: &Finds) -> bool {
    let filename = entry.file_name().to_string_lossy().into_owned();
    if !finds.wants_file(&filename) {
        return true;
    }
    let below = entry
        .path()
        .strip_prefix(root.parent().unwrap_or(root))
        .unwrap_or(entry.path());
    let item = Item::new(
        filename.clone(),
        view_of(below, &filename),
        Location::Path(entry.path().to_owned()),
    );
    finds.add(Item {
        size: Some(facts.len()),
        uploaded_at: facts.modified().ok().map(Into::into),
        ..item
    })
}

fn find_exported(root: &Path, finds: &Finds) -> Result<()> {
    let list =
        File::open(root.join(MANIFEST)).with_context(|| format!("Cannot read {MANIFEST}"))?;
    let locate = |path: &str| Some(Location::Path(root.join(path)));
    manifest::read(list, |entry| finds.add_exported(entry, locate)).map(drop)
}
