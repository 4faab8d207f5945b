//! What a file was built for: an accelerator, a framework, both or neither.

mod label;
mod target;
#[cfg(test)]
mod tests;

use std::fmt;

use super::name::ProjectName;

pub use target::Target;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Variant {
    pub accelerator: Option<Target>,
    pub framework: Option<Target>,
}

impl Variant {
    /// Reads a local version or a PEP 825 label.
    pub fn from_label(text: &str) -> Self {
        let (accelerator, framework) =
            label::read(&text.to_ascii_lowercase().replace(['_', '-'], "."));
        Self {
            accelerator,
            framework,
        }
    }

    /// Splits `bagua-cuda117` into its family `bagua` and the variant in its name.
    pub fn from_project(name: &ProjectName) -> Option<(String, Self)> {
        let words: Vec<&str> = name.as_str().split('-').collect();
        let (at, mut accelerator) = words
            .iter()
            .enumerate()
            .skip(1)
            .find_map(|(at, word)| Some((at, label::name_word(word)?)))?;
        let mut rest = &words[at + 1..];
        // `cupy-rocm-5-0` has its version in words of their own.
        if let ["rocm", major, minor, after @ ..] = &words[at..]
            && let Some(numbered) = Target::from_word(&format!("rocm{major}.{minor}"))
        {
            accelerator = numbered;
            rest = after;
        }
        let family = [&words[..at], rest].concat().join("-");
        let variant = Self {
            accelerator: Some(accelerator),
            framework: None,
        };
        Some((family, variant))
    }

    /// The project, without any variant in its name.
    pub fn family_of(project: &ProjectName) -> String {
        Self::from_project(project).map_or_else(|| project.to_string(), |(family, _)| family)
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

    /// Whether `view` shows this variant: on each axis that it names, the variant has no value or a matching one.
    pub fn is_in(&self, view: &Self) -> bool {
        let fits = |ours: &Option<Target>, theirs: &Option<Target>| {
            ours.as_ref()
                .zip(theirs.as_ref())
                .is_none_or(|(ours, theirs)| ours.matches(theirs))
        };
        fits(&self.accelerator, &view.accelerator) && fits(&self.framework, &view.framework)
    }

    /// Whether it is in `view` by a value of its own on each axis that it names, and not for want of one.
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
        let axis = if target.is_framework() {
            &mut self.framework
        } else {
            &mut self.accelerator
        };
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
        for target in self.targets() {
            if let Some(word) = target.view_word()
                && let Some(named) = Target::from_word(&word)
            {
                view.set(named);
            }
        }
        view
    }

    /// As `view`, with all the numbers that a view may have for ROCm. Indexes have a folder for `rocm6.2.4`.
    pub fn exact_view(&self) -> Self {
        let mut view = self.view();
        let rocm = self
            .accelerator
            .as_ref()
            .filter(|target| target.kind() == "rocm");
        if let Some(exact) = rocm.and_then(|target| Target::from_word(&target.to_string())) {
            view.set(exact);
        }
        view
    }

    /// The view that a file's folders name: on each axis, the innermost.
    pub fn of_folders(file: &std::path::Path) -> Self {
        let mut view = Self::default();
        let folders = file.parent().into_iter().flatten();
        for target in folders.filter_map(|name| Target::from_word(name.to_str()?)) {
            view.set(target);
        }
        view
    }

    /// The view that an index's URL names, such as `https://example.org/whl/cu128`.
    pub fn of_index(url: &str) -> Self {
        Self::of_folders(&std::path::Path::new(url).join("index.html"))
    }

    /// The view that someone means by words which are none, such as `cu12.8`, `CUDA128` or `cu1288`.
    pub fn meant_by(words: &str) -> Option<Self> {
        let is_right = Self::from_words(words).is_some_and(|view| !view.is_mistyped());
        if is_right {
            return None;
        }
        let meant = Self::from_label(&words.replace('/', ".")).view();
        if meant.is_empty() { None } else { Some(meant) }
    }

    /// Whether it names a CUDA update that does not exist, as `cu1288` does, which would match `cu128` and so seem to
    /// work. No CUDA but 11.4 has had over three updates.
    pub fn is_mistyped(&self) -> bool {
        let cuda = self
            .accelerator
            .as_ref()
            .filter(|target| target.kind == "cuda");
        cuda.is_some_and(|cuda| {
            matches!(cuda.version[..], [_, _, update] if update > 3) && cuda.version != [11, 4, 4]
        })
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
        let words: Vec<String> = self.targets().map(Target::to_string).collect();
        f.write_str(&words.join("/"))
    }
}

/// The commit hashes and dates in a local version, which tell the builds of one release apart.
pub fn build_marks(local: &str) -> String {
    label::marks(local).join(".")
}

/// Whether a local version orders builds by a commit's hash.
pub fn starts_with_commit(local: &str) -> bool {
    label::starts_with_commit(local)
}

/// The commit hashes in a local version.
pub fn commits(local: &str) -> Vec<String> {
    label::commits(local)
}

/// The C++ ABI that a local version names: true for that of C++11.
pub fn cxx11_abi(local: &str) -> Option<bool> {
    label::cxx11_abi(local)
}

/// The word for a C++ ABI, as builders spell it in a label.
pub fn abi_word(is_cxx11: bool) -> &'static str {
    if is_cxx11 {
        "cxx11abiTRUE"
    } else {
        "cxx11abiFALSE"
    }
}

pub fn abi_in_words(is_cxx11: bool) -> &'static str {
    if is_cxx11 {
        "the C++11 ABI"
    } else {
        "the old C++ ABI"
    }
}
