//! What people paste into a search or a filter: a requirement, a name with a version, a filename, an accelerator.

use std::fmt;

use percent_encoding::percent_decode_str;

use wheel::packaging::filename::Filename;
use wheel::packaging::name::normalize;
use wheel::packaging::variant::{Target, Variant};
use wheel::packaging::version;
use wheel::packaging::version::{Version, local_label};

use super::selector::Selector;
use crate::refusal::Result;

const MOST_WORDS: usize = 20;
/// The words that may have a version after them, with a space between.
const TOOLKITS: [&str; 5] = ["cu", "cuda", "rocm", "torch", "pytorch"];

/// Reads a project, or some of its versions. A filename stands for its version.
pub fn selector(text: &str) -> Result<Selector> {
    as_requirement(text).parse()
}

/// The text as `NAME` or `NAME==VERSION` or the like, as far as it is one of those in another spelling.
fn as_requirement(text: &str) -> String {
    let text = text.to_lowercase();
    let text = text.split([';', '#']).next().unwrap_or_default();
    let text = text.rsplit(" install ").next().unwrap_or_default();
    let text = text.split(" --").next().unwrap_or_default();
    let text = text.trim_matches(|c: char| c.is_whitespace() || "'\"`,\\\u{feff}".contains(c));

    let last_part = text.rsplit('/').next().unwrap_or_default();
    let last_part = last_part.split('?').next().unwrap_or_default();
    if let Ok(file) = percent_decode_str(last_part)
        .decode_utf8_lossy()
        .parse::<Filename>()
    {
        return format!("{}=={}", file.project, file.version);
    }

    let without_extras = match (text.split_once('['), text.split_once(']')) {
        (Some((name, _)), Some((_, rest))) => format!("{name}{rest}"),
        _ => text.to_owned(),
    };
    let text = without_extras.replace(['(', ')'], "");
    if let Some(at) = text.find(['=', '<', '>', '!', '~']) {
        let (name, specifier) = text.split_at(at);
        return format!("{}{}", name.trim(), specifier.replace(' ', ""));
    }
    for (at, separator) in text.match_indices([' ', '@', '-']) {
        let (name, rest) = (text[..at].trim(), text[at + 1..].trim());
        // `cupy-rocm-5-0` is a name, and `leftpad-1.2` is how pip prints a release.
        let may_be_version = separator != "-" || rest.contains('.');
        if may_be_version && let Ok(version) = version::parse(rest) {
            return format!("{name}=={version}");
        }
    }
    text
}

/// One thing that a project must have, in its name, its summary or its builds.
#[derive(Debug)]
struct Term {
    word: String,
    target: Option<Target>,
}

#[derive(Debug, Default)]
pub struct Search {
    terms: Vec<Term>,
    /// The version that was named, if one was.
    pub version: Option<Version>,
    /// Whether a range of versions was named, which a search does not go by.
    has_range: bool,
}

/// The accelerator or framework that a word names, in any spelling.
fn target_in(word: &str) -> Option<Target> {
    let word = word.trim_start_matches('+');
    let kind = word.trim_end_matches(|c: char| !c.is_ascii_alphabetic());
    let has_version = word.len() > kind.len();
    let is_one = match kind {
        "cuda" | "rocm" | "cpu" | "xpu" | "tpu" => true,
        _ => has_version && TOOLKITS.contains(&kind),
    };
    if !is_one {
        return None;
    }
    let numbers = word[kind.len()..].trim_start_matches(|c: char| !c.is_ascii_digit());
    let variant = Variant::from_label(&format!("{}{numbers}", kind.trim_start_matches("py")));
    variant.accelerator.or(variant.framework)
}

impl Search {
    pub fn read(text: &str) -> Self {
        let text = text.to_lowercase();
        let mut search = Self::default();
        let mut rest = Vec::new();
        let mut words = text.split_whitespace().take(MOST_WORDS).peekable();
        while let Some(first) = words.next() {
            let is_its_version = |next: &&str| {
                TOOLKITS.contains(&first) && next.starts_with(|c: char| c.is_ascii_digit())
            };
            let whole = format!(
                "{first}{}",
                words.next_if(is_its_version).unwrap_or_default()
            );
            match target_in(&whole) {
                // `torch 2.8` may also mean the project.
                Some(target) if target.is_framework() => search.add("torch", Some(target)),
                Some(target) => search.add(&whole, Some(target)),
                None => rest.push(whole),
            }
        }
        let requirement = as_requirement(&rest.join(" "));
        let names = requirement.split(['=', '<', '>', '!', '~']).next();
        for word in names.unwrap_or_default().split_whitespace() {
            search.add(word, None);
        }
        let exact = requirement.rsplit_once("==");
        search.version = exact.and_then(|(_, text)| version::parse(text).ok());
        search.has_range = search.version.is_none() && names != Some(&requirement);
        search
    }

    fn add(&mut self, word: &str, target: Option<Target>) {
        let word = word.to_owned();
        self.terms.push(Term { word, target });
    }

    /// The highest of a project's variants that has all the accelerators and frameworks that were named, if any was.
    pub fn best_of<'a>(&self, variants: &'a [Variant]) -> Option<&'a Variant> {
        let named = || self.terms.iter().filter_map(|term| term.target.as_ref());
        named().next()?;
        let has_all = |variant: &&Variant| {
            named().all(|wanted| variant.targets().any(|own| own.matches(wanted)))
        };
        variants.iter().filter(has_all).max()
    }

    /// The accelerator that was named with a version, or by the label of the version.
    pub fn variant(&self) -> Variant {
        let label = self.version.as_ref().map(local_label).unwrap_or_default();
        let mut variant = Variant::from_label(&label);
        let named = self.terms.iter().filter_map(|term| term.target.clone());
        for target in named.filter(|target| !target.is_framework() && target.view_word().is_some())
        {
            variant.set(target);
        }
        variant
    }

    pub fn names_a_variant(&self) -> bool {
        self.terms.iter().any(|term| term.target.is_some())
    }

    /// The first word that may be a project's name, as names are compared.
    pub fn name(&self) -> Option<String> {
        let is_no_accelerator =
            |term: &&Term| term.target.as_ref().is_none_or(Target::is_framework);
        let term = self.terms.iter().find(is_no_accelerator)?;
        Some(normalize(&term.word))
    }

    pub fn matches(&self, project: &str, summary: &str, variants: &[Variant]) -> bool {
        let summary = summary.to_lowercase();
        self.terms.iter().all(|term| {
            let is_named = project.contains(&normalize(&term.word));
            let Some(wanted) = &term.target else {
                return is_named || summary.contains(&term.word);
            };
            let mut targets = variants.iter().flat_map(Variant::targets);
            is_named || targets.any(|own| own.matches(wanted))
        })
    }
}

/// How the words were read.
impl fmt::Display for Search {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut parts = Vec::new();
        for Term { word, target } in &self.terms {
            parts.push(match target {
                Some(target) => format!("builds for {target}, or “{word}” in the name"),
                None => format!("“{word}” in the name or the summary"),
            });
        }
        if let Some(version) = &self.version {
            parts.push(format!("the version {version}"));
        }
        if self.has_range {
            parts.push("any version, also outside that range".to_owned());
        }
        f.write_str(&parts.join("; "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_release_reads_the_same() {
        for text in [
            "kern==1.2.0",
            "KERN 1.2.0",
            "kern v1.2.0",
            "kern-1.2.0",
            "kern@1.2.0",
            " 'kern[all] == 1.2.0' ",
            "kern (==1.2.0) ; python_version < '3.12'",
            "kern==1.2.0 --hash=sha256:ab \\",
            "uv pip install \"kern==1.2.0\"",
            "Kern-1.2.0-py3-none-any.whl",
            "https://example.org/a/kern-1.2.0.tar.gz#sha256=ab",
        ] {
            assert_eq!(selector(text).unwrap().to_string(), "kern==1.2.0", "{text}");
            let search = Search::read(text);
            assert_eq!(search.name().as_deref(), Some("kern"), "{text}");
            assert_eq!(search.version.unwrap().to_string(), "1.2.0", "{text}");
        }
        assert_eq!(
            selector("cupy-rocm-5-0").unwrap().to_string(),
            "cupy-rocm-5-0"
        );
    }

    #[test]
    fn every_spelling_of_an_accelerator_finds_its_builds_alone() {
        let built_for = |label| [Variant::from_label(label)];
        for text in [
            "cu126",
            "CUDA 12.6",
            "cu12.6",
            "cuda-12.6",
            "cuda126",
            "+cu126",
            "cuda 12",
            "cuda",
        ] {
            let search = Search::read(text);
            assert!(search.matches("kern", "", &built_for("cu126")), "{text}");
            assert!(!search.matches("kern", "", &built_for("rocm6.2")), "{text}");
        }
        assert!(!Search::read("cuda 12.8").matches("kern", "", &built_for("cu126")));
        assert!(Search::read("PyTorch 2.8").matches("kern", "", &built_for("cu126torch2.8")));
    }
}
