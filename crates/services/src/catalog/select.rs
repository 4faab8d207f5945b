//! Finding the entries that selectors name.

use std::collections::BTreeMap;

use model::advice::Advice;
use model::channel::Channel;
use model::channel::view::{Scope, claim};
use model::glob::{Glob, check_list_length};
use model::refusal::{Refusal, Result};
use model::release::binaries::Inspected;
use model::release::entry::Entry;
use model::release::selector::Selector;
use store::db::{Conn, Which};
use wheel::packaging::variant::Variant;

/// Of the entries that a selector passes over, this many are kept to suggest one.
const MOST_SUGGESTED_FROM: usize = 5000;

pub async fn projects_named(
    conn: &mut Conn,
    channel_id: i64,
    which: Which,
    glob: &Glob,
) -> Result<Vec<String>> {
    if let Some(project) = glob.literal() {
        return Ok(vec![project]);
    }
    let projects = conn
        .listings()
        .count_by_project(&[channel_id], which)
        .await?
        .into_iter()
        .map(|(project, _)| project);
    Ok(projects.filter(|project| glob.matches(project)).collect())
}

pub struct Selection<'a> {
    pub channel: &'a Channel,
    pub scope: &'a Scope,
    /// Today's entries, or those of the scope's moment.
    pub which: Which,
    /// Whether a release's files that are in every view count for this one.
    pub takes_neutral_files: bool,
    /// If there are any, only the files with these keys count.
    pub only: &'a [String],
}

impl Selection<'_> {
    /// The `eligible` entries that the selectors name, each once. Every selector must name some.
    pub async fn resolve(
        &self,
        conn: &mut Conn,
        selectors: &[Selector],
        eligible: impl Fn(&Entry, &Selector) -> bool,
    ) -> Result<Vec<Entry>> {
        self.scope.need_no_gpus()?;
        check_list_length("selectors", selectors.len())?;
        if selectors.is_empty() {
            return Err(Refusal::invalid(
                "No files are named. Give PROJECT==VERSION or a filename.",
            ));
        }
        let ids = [self.channel.id];
        let mut selected = BTreeMap::new();
        for selector in selectors {
            let mut found = Vec::new();
            let mut others = Vec::new();
            for project in
                projects_named(conn, self.channel.id, self.which, &selector.projects).await?
            {
                let entries = conn
                    .listings()
                    .project_entries(&ids, &project, self.which)
                    .await?
                    .into_iter();
                for entry in entries.filter(|entry| {
                    eligible(entry, selector) && self.is_in_view(&entry.variant, selector)
                }) {
                    if selector.matches(&entry)
                        && (self.only.is_empty() || self.only.contains(&entry.key()))
                    {
                        found.push(entry);
                    } else if others.len() < MOST_SUGGESTED_FROM {
                        others.push(entry);
                    }
                }
            }
            if found.is_empty() {
                return Err(selector.nothing_matches(
                    &self.scope.to_string(),
                    &others,
                    &conn.entries().project_names(&ids).await?,
                ));
            }
            if selector.filename.is_some() {
                self.narrow_to_one_placement(selector, &mut found)?;
            }
            selected.extend(
                found
                    .into_iter()
                    .map(|entry| ((entry.label(), entry.id), entry)),
            );
        }
        Ok(selected.into_values().collect())
    }

    fn is_in_view(&self, variant: &Variant, selector: &Selector) -> bool {
        if self.takes_neutral_files || selector.filename.is_some() {
            variant.is_in(&self.scope.view)
        } else {
            variant.belongs_to(&self.scope.view)
        }
    }

    fn narrow_to_one_placement(&self, selector: &Selector, found: &mut Vec<Entry>) -> Result<()> {
        let view = &self.scope.view;
        if !view.is_empty() {
            let best = found
                .iter()
                .map(|entry| claim(&entry.placement, view))
                .min();
            found.retain(|entry| Some(claim(&entry.placement, view)) == best);
        }
        let holders = found.iter().filter(|entry| entry.holds_name());
        let mut places: Vec<String> = holders
            .map(|entry| {
                Scope::new(self.scope.channel.clone(), entry.placement.clone()).to_string()
            })
            .collect();
        if places.len() > 1 {
            places.sort();
            let refusal = Refusal::invalid(format!(
                "{selector} is in several places: {}.",
                places.join(", ")
            ));
            return Err(refusal.advising(Advice::NameView {
                example: places[places.len() - 1].clone(),
            }));
        }
        Ok(())
    }
}
