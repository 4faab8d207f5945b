//! What fails when a set of wheels is installed together on a machine. The judgement is pure, and runs nothing.
//!
//! An error is what will fail, and a warning what may. Where in doubt, a rule gives a warning.

mod driver;
mod facts;
mod finding;
mod glibc;
mod gpu;
mod host;
mod installed;
mod library;
mod numpy;
mod overlap;
mod symbol;

use self::installed::Installed;

pub use super::wheel::Visit;
pub use facts::{FACTS_VERSION, Facts, LONGEST_RECORD, Wheel, is_code, record_paths};
pub use finding::{Direction, Finding, Ignored, Kind, Lead, Level};
pub use host::Host;

/// All that will or may fail with these wheels on this host.
pub fn judge(wheels: &[Wheel], host: &Host, ignored: &[Ignored]) -> Vec<Finding> {
    let installed = Installed::new(wheels);
    // These two rules make one finding of many wheels, and ignoring one of those must not hide the others.
    let heeded = |kind| {
        let is_ignored =
            |wheel: &Wheel| ignored.iter().any(|one| one.is_for(kind, wheel.project()));
        wheels
            .iter()
            .filter(|wheel| !is_ignored(wheel))
            .collect::<Vec<_>>()
    };
    let mut findings = gpu::judge(&heeded(Kind::Gpu), &installed, host);
    findings.extend(driver::judge(&heeded(Kind::Driver), &installed, host));
    for wheel in wheels {
        findings.extend(wheel.unread_part());
        findings.extend(library::judge(wheel, &installed));
        findings.extend(symbol::judge(wheel, &installed));
        findings.extend(glibc::judge(wheel, &installed, host));
        findings.extend(numpy::judge(wheel, &installed));
    }
    findings.extend(overlap::judge(wheels));
    findings.retain(|finding| !finding.is_ignored_by(ignored));
    findings
}
