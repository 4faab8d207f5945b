//! Reading many entries a few thousand at a time. A release is never split.

use std::collections::BTreeSet;

use sqlx::AssertSqlSafe;

use model::refusal::Result;
use model::release::entry::Entry;
use wheel::packaging::version::{AFTER_ALL_RELEASES, Version, release_key};

use super::entries::{COLUMNS, EntryRow};
use super::listings::ListingQueries;
use super::listings::Which;
use super::value::{Value, from_json, placeholders};

pub const FILES_PER_SLICE: u64 = 2000;
const PROJECTS_PER_SLICE: usize = 200;

pub enum Slice {
    /// Several whole projects.
    Projects(Vec<String>),
    /// A range of one project's releases, by their keys.
    Releases {
        project: String,
        from: String,
        before: String,
    },
}

impl Slice {
    /// The releases from one key to another, with both.
    pub fn between(project: &str, first: &str, last: &str) -> Self {
        // No key is the start of another.
        Self::Releases {
            project: project.to_owned(),
            from: first.to_owned(),
            before: format!("{last}0"),
        }
    }

    pub fn release(project: &str, version: &Version) -> Self {
        let key = release_key(version);
        Self::between(project, &key, &key)
    }

    /// Whether the next slice has more of its project.
    pub fn goes_on(&self) -> bool {
        matches!(self, Self::Releases { before, .. } if before != AFTER_ALL_RELEASES)
    }
}

/// A query for each table and channel apart, since only then does an index give the keys in order.
fn keys_of_project<'a>(
    channel_ids: &'a [i64],
    which: Which,
    rest: &'a str,
) -> impl Iterator<Item = String> + 'a {
    which.parts().into_iter().flat_map(move |(table, condition)| {
        channel_ids.iter().map(move |id| {
            format!("e.release_key FROM {table} e WHERE e.project IN ($3) AND e.channel_id = {id} AND {condition} AND {rest}")
        })
    })
}

impl ListingQueries<'_> {
    /// Divides projects into slices, in the order of names and then of versions. Each comes with its number of entries.
    pub async fn slices(
        &mut self,
        channel_ids: &[i64],
        which: Which,
        mut projects: Vec<(String, u64)>,
    ) -> Result<Vec<Slice>> {
        projects.sort_unstable();
        let mut slices = Vec::new();
        let mut room = 0;
        for (project, files) in projects {
            match slices.last_mut() {
                _ if files > FILES_PER_SLICE => {
                    slices.extend(self.slices_of(channel_ids, which, &project).await?)
                }
                Some(Slice::Projects(names))
                    if files <= room && names.len() < PROJECTS_PER_SLICE =>
                {
                    names.push(project);
                    room -= files;
                }
                _ => {
                    slices.push(Slice::Projects(vec![project]));
                    room = FILES_PER_SLICE - files;
                }
            }
        }
        Ok(slices)
    }

    async fn slices_of(
        &mut self,
        channel_ids: &[i64],
        which: Which,
        project: &str,
    ) -> Result<Vec<Slice>> {
        let mut cuts = BTreeSet::from([String::new(), AFTER_ALL_RELEASES.to_owned()]);
        let rest = format!(
            "e.release_key > $4 ORDER BY e.release_key LIMIT 1 OFFSET {}",
            FILES_PER_SLICE - 1
        );
        for keys in Vec::from_iter(keys_of_project(channel_ids, which, &rest)) {
            let mut last = Some(String::new());
            while let Some(key) = last {
                let values = [which.values(project), args![&key]].concat();
                cuts.insert(key);
                last = self
                    .conn
                    .column(AssertSqlSafe(format!("SELECT {keys}")), values)
                    .await?
                    .pop();
            }
        }
        let slice = |(from, before): (&String, &String)| Slice::Releases {
            project: project.to_owned(),
            from: from.clone(),
            before: before.clone(),
        };
        Ok(cuts.iter().zip(cuts.iter().skip(1)).map(slice).collect())
    }

    /// Reads a slice. Its rows come as one JSON text, which costs SQLite's driver a fraction of what single rows do.
    pub async fn slice_entries(
        &mut self,
        channel_ids: &[i64],
        which: Which,
        slice: &Slice,
    ) -> Result<Vec<Entry>> {
        // `which.values` fills $1 to $3, of which the last is one project's name.
        // That is compared by `IN`, since with `=` SQLite plans the statement again for each value.
        let (filter, values) = match slice {
            Slice::Projects(names) => (
                format!("e.project IN ({}) AND", placeholders(4, names.len())),
                which
                    .values("")
                    .into_iter()
                    .chain(names.iter().map(Value::from))
                    .collect(),
            ),
            Slice::Releases {
                project,
                from,
                before,
            } => (
                "e.project IN ($3) AND e.release_key >= $4 AND e.release_key < $5 AND".to_owned(),
                [which.values(project), args![from, before]].concat(),
            ),
        };
        let rows = if self.conn.is_postgres() {
            format!("COALESCE(CAST(json_agg(json_build_array({COLUMNS})) AS TEXT), '[]')")
        } else {
            format!("json_group_array(json_array({COLUMNS}))")
        };
        let sql = which.union(channel_ids, &filter, |table, condition| {
            format!(
                "SELECT {rows} FROM {table} e JOIN files f ON f.id = e.file_id WHERE {condition}"
            )
        });
        let mut entries = Vec::new();
        for text in self
            .conn
            .column::<String>(AssertSqlSafe(sql), values)
            .await?
        {
            let rows: Vec<EntryRow> = from_json(&text)?;
            entries.reserve(rows.len());
            for row in rows {
                entries.push(which.entry(row)?);
            }
        }
        Ok(entries)
    }

    /// The keys of some of a project's releases: among them the `most.0` just before `key`, and the `most.1` from it on.
    pub async fn releases_around(
        &mut self,
        channel_ids: &[i64],
        which: Which,
        project: &str,
        key: &str,
        most: (usize, usize),
    ) -> Result<Vec<String>> {
        let mut found = Vec::new();
        let sides = [
            ("e.release_key < $4 ORDER BY e.release_key DESC", most.0),
            ("e.release_key >= $4 ORDER BY e.release_key", most.1),
        ];
        for (side, most) in sides.into_iter().filter(|(_, most)| *most > 0) {
            for keys in Vec::from_iter(keys_of_project(channel_ids, which, side)) {
                let sql = AssertSqlSafe(format!("SELECT DISTINCT {keys} LIMIT {most}"));
                found.extend(
                    self.conn
                        .column::<String>(sql, [which.values(project), args![key]].concat())
                        .await?,
                );
            }
        }
        Ok(found)
    }
}
