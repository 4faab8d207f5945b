//! Wheelyard: a private Python package index that understands wheel matrices.

mod packaging;
#[cfg(test)]
mod testing;
