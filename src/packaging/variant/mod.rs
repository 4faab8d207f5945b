//! What a file was built for: an accelerator, a framework, both or neither.

mod label;
#[cfg(test)]
mod tests;

use std::fmt;

use super::name::ProjectName;

/// One axis of a variant, such as CUDA 11.8 or torch 2.8.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Target {
    kind: &'static str,
    /// Empty where the label gives no version.
    version: Vec<u32>,
    /// The label says "and higher".
    open_ended: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Variant {
    pub accelerator: Option<Target>,
    pub framework: Option<Target>,
}

impl Target {
    fn new(kind: &'static str, version: Vec<u32>) -> Self {
        Self { kind, version, open_ended: false }
    }

    /// Reads a whole view word: `cu118`, `rocm6.4`, `cpu`, `torch2.8`.
    pub fn from_word(word: &str) -> Option<Self> {
        let numbers = |text: &str| -> Option<Vec<u32>> {
            let number = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit()).then(|| part.parse().ok())?;
            text.split('.').map(number).collect()
        };
        if let Some(kind) = ["cpu", "xpu", "tpu", "vulkan"].into_iter().find(|kind| *kind == word) {
            Some(Self::new(kind, Vec::new()))
        } else if let Some(digits) = word.strip_prefix("cu") {
            let whole = (2..=4).contains(&digits.len()) && digits.bytes().all(|byte| byte.is_ascii_digit());
            // With a leading zero it would be written back as another word.
            (whole && !digits.starts_with('0')).then(|| Self::new("cuda", label::split_cuda(digits)))
        } else if let Some(version) = word.strip_prefix("rocm") {
            numbers(version).filter(|parts| parts.len() <= 2).map(|parts| Self::new("rocm", parts))
        } else {
            let parts = numbers(word.strip_prefix("torch")?)?;
            (parts.len() == 2).then(|| Self::new("torch", parts))
        }
    }

    pub fn is_framework(&self) -> bool {
        self.kind == "torch"
    }

    /// Same kind, and one version begins the other by whole numbers.
    pub fn matches(&self, view: &Self) -> bool {
        let shares_start = self.version.iter().zip(&view.version).all(|(ours, theirs)| ours == theirs);
        self.kind == view.kind && (shares_start || (self.open_ended && view.version > self.version))
    }

    /// The narrowest view word that holds this target, where there is one.
    pub fn view_word(&self) -> Option<String> {
        let short = Self::new(self.kind, self.version.iter().copied().take(2).collect());
        let word = short.to_string();
        Self::from_word(&word).filter(|read| *read == short).map(|_| word)
    }

    /// The target with its version cut to what a view can name.
    pub fn coarse(&self) -> Self {
        Self { version: self.version.iter().copied().take(2).collect(), ..self.clone() }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let numbers: Vec<String> = self.version.iter().map(u32::to_string).collect();
        match self.kind {
            "cuda" if !numbers.is_empty() => write!(f, "cu{}", numbers.concat()),
            kind => write!(f, "{kind}{}{}", numbers.join("."), if self.open_ended { "+" } else { "" }),
        }
    }
}

impl Variant {
    /// Reads a local version or a PEP 825 label.
    pub fn from_label(text: &str) -> Self {
        label::read(&text.to_ascii_lowercase().replace(['_', '-'], "."))
    }

    /// Splits `bagua-cuda117` into its family `bagua` and the variant in its name.
    pub fn from_project(name: &ProjectName) -> Option<(String, Self)> {
        let words: Vec<&str> = name.as_str().split('-').collect();
        let (at, accelerator) =
            words.iter().enumerate().skip(1).find_map(|(at, word)| Some((at, label::name_word(word)?)))?;
        let family = [&words[..at], &words[at + 1..]].concat().join("-");
        Some((family, Self { accelerator: Some(accelerator), framework: None }))
    }

    pub fn is_empty(&self) -> bool {
        self.accelerator.is_none() && self.framework.is_none()
    }

    /// Fills the axes that are open from `other`.
    pub fn or(self, other: &Self) -> Self {
        Self {
            accelerator: self.accelerator.or_else(|| other.accelerator.clone()),
            framework: self.framework.or_else(|| other.framework.clone()),
        }
    }

    /// On each axis that `view` names, there is no value or a matching one.
    pub fn is_in(&self, view: &Self) -> bool {
        let fits = |ours: &Option<Target>, theirs: &Option<Target>| {
            ours.as_ref().zip(theirs.as_ref()).is_none_or(|(ours, theirs)| ours.matches(theirs))
        };
        fits(&self.accelerator, &view.accelerator) && fits(&self.framework, &view.framework)
    }

    /// Is in `view` by a value of its own on each axis that it names, and not for want of one.
    pub fn belongs_to(&self, view: &Self) -> bool {
        self.is_in(view)
            && (self.accelerator.is_some() || view.accelerator.is_none())
            && (self.framework.is_some() || view.framework.is_none())
    }

    pub fn targets(&self) -> impl Iterator<Item = &Target> {
        self.accelerator.iter().chain(&self.framework)
    }

    /// Puts `target` on its axis, over any value that is there.
    pub fn set(&mut self, target: Target) {
        let axis = if target.is_framework() { &mut self.framework } else { &mut self.accelerator };
        *axis = Some(target);
    }

    pub fn coarse(&self) -> Self {
        Self {
            accelerator: self.accelerator.as_ref().map(Target::coarse),
            framework: self.framework.as_ref().map(Target::coarse),
        }
    }

    /// The narrowest view that holds this variant.
    pub fn view(&self) -> Self {
        let mut view = Self::default();
        self.targets().filter_map(|target| Target::from_word(&target.view_word()?)).for_each(|word| view.set(word));
        view
    }

    /// The view that a file's folders name: on each axis, the innermost.
    pub fn of_folders(file: &std::path::Path) -> Self {
        let mut view = Self::default();
        let folders = file.parent().into_iter().flatten();
        folders.filter_map(|name| Target::from_word(name.to_str()?)).for_each(|target| view.set(target));
        view
    }

    /// Reads `cu128/torch2.8`, either half of it, or nothing.
    pub fn from_words(path: &str) -> Option<Self> {
        let mut view = Self::default();
        for word in path.split('/').filter(|word| !word.is_empty()) {
            let target = Target::from_word(word)?;
            if view.framework.is_some() || (view.accelerator.is_some() && !target.is_framework()) {
                return None;
            }
            view.set(target);
        }
        Some(view)
    }
}

impl fmt::Display for Variant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.targets().map(Target::to_string).collect::<Vec<_>>().join("/"))
    }
}

/// The commit hashes and dates in a local version, which tell the builds of one release apart.
pub fn build_marks(local: &str) -> String {
    label::marks(local).join(".")
}
