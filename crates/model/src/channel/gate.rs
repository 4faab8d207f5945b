//! A gate that a channel holds: `GLOB=VIEW,...:PYTHON,...[:PLATFORM,...]`, or `GLOB=any`.

use std::collections::HashSet;
use std::fmt;
use std::str::FromStr;

use wheel::native::Gpu;
use wheel::packaging::name::ProjectName;
use wheel::packaging::text::quote;
use wheel::packaging::variant::Variant;

use crate::glob::Glob;
use crate::refusal::{Refusal, Result};
use crate::release::expect::{ANY_CELLS, Expectation};

#[derive(Clone, Debug)]
pub struct Gate {
    pub projects: Glob,
    pub expect: Expectation,
}

impl Gate {
    /// Whether the gate applies to a project. One for `bagua` covers `bagua-cuda117` too.
    pub fn covers(&self, project: &ProjectName) -> bool {
        self.projects.matches(project.as_str())
            || self.projects.matches(&Variant::family_of(project))
    }

    /// Whether it names one project, and that is `project` but for one slip of the fingers.
    pub fn nearly_names(&self, project: &ProjectName) -> bool {
        let Some(named) = self.projects.literal() else {
            return false;
        };
        strsim::damerau_levenshtein(&named, &Variant::family_of(project)) == 1
    }
}

/// All the gates of one channel.
#[derive(Clone, Copy)]
pub struct Gates<'a> {
    pub cells: &'a [Gate],
    pub gpus: &'a [Gpu],
}

impl Gates<'_> {
    /// Whether a project is gated. Without a gate that names projects, the GPUs gate them all.
    pub fn cover(&self, project: &ProjectName) -> bool {
        self.cells.iter().any(|gate| gate.covers(project))
            || (self.cells.is_empty() && !self.gpus.is_empty())
    }

    /// Whether these hold a project to all that `others` ask of it.
    pub fn ask_all_of(&self, others: Gates, project: &ProjectName) -> bool {
        let cells_of = |gates: &Gates| -> HashSet<String> {
            let covering = gates.cells.iter().filter(|gate| gate.covers(project));
            covering
                .flat_map(|gate| &gate.expect.cells)
                .map(ToString::to_string)
                .collect()
        };
        let has_gpus = others.gpus.iter().all(|gpu| self.gpus.contains(gpu));
        self.cover(project) && has_gpus && cells_of(self).is_superset(&cells_of(&others))
    }
}

impl PartialEq for Gate {
    fn eq(&self, other: &Self) -> bool {
        self.to_string() == other.to_string()
    }
}

impl FromStr for Gate {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self> {
        let (projects, expect) = text.split_once('=').ok_or_else(|| {
            Refusal::invalid(format!(
                "{} is not a gate. Write GLOB=VIEW,...:PYTHON,...[:PLATFORM,...], such as 'kern*=cu126,cu128:cp311,cp312'.",
                quote(text)
            ))
        })?;
        let expect = match expect.trim() {
            word if word.eq_ignore_ascii_case(ANY_CELLS) => Expectation::of_nothing(),
            cells => cells.parse()?,
        };
        Ok(Self {
            projects: projects.parse()?,
            expect,
        })
    }
}

impl fmt::Display for Gate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}", self.projects, self.expect)
    }
}

wheel::serde_as_text!(Gate);

#[cfg(test)]
mod tests {
    use super::*;

    fn gates(texts: &[&str]) -> Vec<Gate> {
        texts.iter().map(|text| text.parse().unwrap()).collect()
    }

    #[test]
    fn an_included_gate_must_ask_for_at_least_as_much() {
        let kern: ProjectName = "kern".parse().unwrap();
        let cells = gates(&["kern=cu126,cu128:cp312"]);
        let ours = Gates {
            cells: &cells,
            gpus: &[],
        };
        for (included, expected) in [
            (vec!["kern=cu126,cu128:cp312"], true),
            (vec!["k*=cu126,cu128:cp311,cp312"], true),
            (vec!["kern=cu126:cp312", "k*=cu128:cp312"], true),
            (vec!["kern=cu126:cp312", "reef=cu128:cp312"], false),
            (vec![], false),
        ] {
            let cells = gates(&included);
            let theirs = Gates {
                cells: &cells,
                gpus: &[],
            };
            assert_eq!(theirs.ask_all_of(ours, &kern), expected, "{included:?}");
        }

        let gpus: [Gpu; 1] = ["sm_90".parse().unwrap()];
        let with_gpu = Gates {
            gpus: &gpus,
            ..ours
        };
        assert!(with_gpu.ask_all_of(ours, &kern));
        assert!(!ours.ask_all_of(with_gpu, &kern));
    }

    #[test]
    fn gpus_gate_every_project_unless_a_gate_names_some() {
        let reef: ProjectName = "reef".parse().unwrap();
        let gpus: [Gpu; 1] = ["sm_90".parse().unwrap()];
        for (texts, expected) in [(vec![], true), (vec!["kern=cu128:cp312"], false)] {
            let cells = gates(&texts);
            let all = Gates {
                cells: &cells,
                gpus: &gpus,
            };
            assert_eq!(all.cover(&reef), expected, "{texts:?}");
        }
    }

    #[test]
    fn a_name_that_is_a_letter_away_is_a_likely_typo() {
        let kern: ProjectName = "kern".parse().unwrap();
        for (named, expected) in [
            ("kerm", true),
            ("kren", true),
            ("kern", false),
            ("reef", false),
            ("ker*", false),
        ] {
            let gate: Gate = format!("{named}=cu128:cp312").parse().unwrap();
            assert_eq!(gate.nearly_names(&kern), expected, "{named}");
        }
    }
}
