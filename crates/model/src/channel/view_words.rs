//! Reading the words of a view, with a refusal that says how to write them.

use wheel::packaging::text::quote;
use wheel::packaging::variant::Variant;

use crate::refusal::{Refusal, Result};

pub fn parse_view(words: &str) -> Result<Variant> {
    if let Some(meant) = Variant::meant_by(words) {
        return Err(Refusal::invalid(format!(
            "{} is not a view. Write it as {meant}.",
            quote(words)
        )));
    }
    Variant::from_words(words).ok_or_else(|| {
        Refusal::invalid(format!(
            "{} is not a view. Write an accelerator (cu128, rocm6.4, cpu, xpu, tpu, vulkan), a framework (torch2.8), \
             or both: cu128/torch2.8.",
            quote(words)
        ))
    })
}
