//! Checking whole environments against machines. The command and the server share all of this, and differ only in the
//! `Supplier` that gets them the wheels.

mod cure;
mod environment;
mod input;
mod installation;
mod machine;
mod report;
mod supplier;
pub mod unjudged;

pub use environment::Environment;
pub use input::{CheckInput, MOST_INPUT_BYTES};
pub use installation::Installation;
pub use machine::{MachineSpec, NamedMachine, oldest_python, parse_driver, parse_glibc, read_name};
pub use report::{CheckReport, Checked, Placed, Standing, describe_counts};
pub use supplier::{Offer, Supplier, offers_of_pin};
