//! Wheelyard: a private Python package index that understands wheel matrices.

mod model;
mod packaging;
#[cfg(test)]
mod testing;
