//! Checks that the server runs, and saved environments.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::access::actor::Actor;
use crate::channel::view::Scope;
use crate::fleet::{CheckInput, CheckReport, MachineSpec, Standing};
use crate::release::selector::Selector;
use crate::time::Moment;

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewCheck {
    /// What the report calls it.
    pub name: String,
    /// Where its wheels are from.
    pub channel: Scope,
    pub input: CheckInput,
    /// Without any, the server's.
    #[serde(default)]
    pub machines: Vec<MachineSpec>,
}

/// A check that is under way as long as it has neither a report nor a failure.
#[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct CheckState {
    pub id: String,
    pub report: Option<CheckReport>,
    /// Why it could not be done.
    pub failure: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewEnvironment {
    pub name: String,
    /// Where its wheels are from.
    pub channel: Scope,
    pub input: CheckInput,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct SavedEnvironment {
    pub name: String,
    pub channel: Scope,
    pub saved_at: Moment,
    pub saved_by: Actor,
    /// It rises with each change that the environment must be judged again for.
    pub revision: i64,
    /// The revision that `machines` are of.
    pub judged_revision: i64,
    /// Empty until it has been judged.
    pub machines: Vec<Standing>,
    /// Its releases that match the query's `with`, each as `PROJECT==VERSION`.
    pub matches: Vec<String>,
}

impl SavedEnvironment {
    pub fn is_current(&self) -> bool {
        self.judged_revision >= self.revision
    }

    pub fn standing_on(&self, machine: &str) -> Option<&Standing> {
        self.machines
            .iter()
            .find(|standing| standing.machine == machine)
    }

    pub fn failing_machines(&self) -> Vec<&str> {
        let failing = self.machines.iter().filter(|standing| standing.errors > 0);
        failing.map(|standing| standing.machine.as_str()).collect()
    }
}

#[derive(Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct EnvironmentQuery {
    /// Only those whose lock file has such a release.
    pub with: Option<Selector>,
}

/// The name of a machine or of a saved environment.
#[derive(Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct FleetName {
    pub name: String,
}
