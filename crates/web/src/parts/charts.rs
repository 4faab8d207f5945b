//! Small bar charts.

use askama::Template;

const WIDTH: usize = 300;
const HEIGHT: u64 = 40;
/// So that a few bars are not drawn as slabs.
const FEWEST_PLACES: usize = 15;

#[derive(Template)]
#[template(path = "chart.html")]
pub struct Chart {
    label: &'static str,
    /// Of each bar, with the gap after it.
    step: usize,
    /// Each with its title and height.
    bars: Vec<(String, u64)>,
}

impl Chart {
    pub fn new(label: &'static str, values: Vec<(String, u64)>) -> Self {
        let most = values
            .iter()
            .map(|(_, value)| *value)
            .max()
            .unwrap_or(0)
            .max(1);
        let step = (WIDTH / values.len().max(FEWEST_PLACES)).max(3);
        Self {
            label,
            step,
            bars: values
                .into_iter()
                .map(|(title, value)| (title, (value * HEIGHT / most).max(1)))
                .collect(),
        }
    }
}
