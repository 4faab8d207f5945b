//! Extensions that were built for NumPy 1, beside NumPy 2.

use super::facts::Wheel;
use super::finding::{Direction, Finding, Kind, Level};
use super::installed::{Installed, Part};
use crate::native::descriptions::TORCH;
use crate::native::links::NumpySign;

const NUMPY: &str = "numpy";

pub(super) fn judge(wheel: &Wheel, installed: &Installed) -> Option<Finding> {
    let numpy = installed
        .wheel(NUMPY)
        .filter(|_| wheel.project() != NUMPY)?;
    if numpy.filename.version.release() < &[2][..] {
        return None;
    }
    let has = |part: &Part, sign| part.links.numpy.contains(&sign);
    let users = || {
        installed
            .parts_of(wheel)
            .iter()
            .filter(|part| has(part, NumpySign::Api))
    };
    let old: Vec<&Part> = users()
        .filter(|part| has(part, NumpySign::OldModule) && !has(part, NumpySign::NewModule))
        .collect();
    let first = old.first()?;

    // pybind11 and Rust's crate look for NumPy only once they are given an array, and do not check its version.
    let is_refused = old.iter().any(|part| has(part, NumpySign::Header));
    let has_new_too = users().any(|part| has(part, NumpySign::NewModule));
    let (level, message) = if is_refused && !has_new_too {
        (
            Level::Error,
            format!("{wheel} was built for NumPy 1, and does not work with {numpy}."),
        )
    } else {
        let path = first.path();
        (
            Level::Warning,
            format!("{wheel} has {path}, which was built for NumPy 1, and may fail with {numpy}."),
        )
    };
    let symptom = if wheel.project() == TORCH {
        "RuntimeError: Numpy is not available"
    } else {
        "'numpy.dtype size changed', or 'A module that was compiled using NumPy 1.x cannot be run in NumPy 2'"
    };
    let fix = format!("Use a newer {}, or require numpy<2.", wheel.project());
    let finding = Finding::new(Kind::Numpy, level, [wheel.project(), NUMPY], message, fix);
    Some(
        finding
            .seen_as(symptom)
            .with_lead(&wheel.filename.project, Direction::Newer),
    )
}
