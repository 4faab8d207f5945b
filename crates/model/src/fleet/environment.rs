//! Wheels that are installed together.

use wheel::native::environment::{Finding, Ignored, Wheel, judge};
use wheel::packaging::filename::Filename;

use super::cure::Search;
use super::machine::NamedMachine;
use super::supplier::Supplier;

#[derive(Default)]
pub struct Environment {
    pub name: String,
    pub wheels: Vec<Wheel>,
    /// The files that would be installed if the supplier did not refuse them, and that were not read.
    pub refused: Vec<Filename>,
    /// What was found while the wheels were gathered, such as the packages of which none could be had.
    pub findings: Vec<Finding>,
}

impl Environment {
    /// Adds what fails between its wheels and on the machine, and looks among the supplier's other versions for fixes.
    pub async fn judge(
        &mut self,
        machine: &NamedMachine,
        ignored: &[Ignored],
        supplier: &impl Supplier,
    ) {
        self.findings
            .retain(|finding| !finding.is_ignored_by(ignored));
        self.findings
            .extend(judge(&self.wheels, &machine.host, ignored));
        self.findings
            .sort_by_key(|finding| (finding.level, finding.kind));
        let search = Search {
            wheels: &self.wheels,
            refused: &self.refused,
            machine,
            supplier,
        };
        search.add_versions_to(&mut self.findings).await;
    }
}
