//! One axis of a variant, and the word for it in a view.

use std::borrow::Cow;
use std::fmt;

/// One axis of a variant, such as CUDA 11.8 or torch 2.8.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Target {
    pub(super) kind: &'static str,
    /// Empty where the label gives no version.
    pub(super) version: Vec<u32>,
    /// The label says "and higher".
    pub(super) open_ended: bool,
}

impl Target {
    pub(super) fn new(kind: &'static str, version: Vec<u32>) -> Self {
        Self {
            kind,
            version,
            open_ended: false,
        }
    }

    /// Reads a whole view word: `cu118`, `rocm6.4`, `rocm6.2.4`, `cpu`, `torch2.8`.
    pub fn from_word(word: &str) -> Option<Self> {
        let numbers = |text: &str| -> Option<Vec<u32>> {
            let number = |part: &str| {
                let is_digits = part.bytes().all(|byte| byte.is_ascii_digit());
                if is_digits { part.parse().ok() } else { None }
            };
            text.split('.').map(number).collect()
        };
        if let Some(kind) = ["cpu", "xpu", "tpu", "vulkan"]
            .into_iter()
            .find(|kind| *kind == word)
        {
            Some(Self::new(kind, Vec::new()))
        } else if let Some(digits) = word.strip_prefix("cu") {
            let whole =
                (2..=4).contains(&digits.len()) && digits.bytes().all(|byte| byte.is_ascii_digit());
            // With a leading zero it would be written back as another word.
            (whole && !digits.starts_with('0')).then(|| Self::new("cuda", split_cuda(digits)))
        } else if let Some(version) = word.strip_prefix("rocm") {
            numbers(version)
                .filter(|parts| parts.len() <= 3)
                .map(|parts| Self::new("rocm", parts))
        } else {
            let parts = numbers(word.strip_prefix("torch")?)?;
            (parts.len() == 2).then(|| Self::new("torch", parts))
        }
    }

    /// Such as `cuda`, `rocm`, `cpu` or `torch`.
    pub fn kind(&self) -> &'static str {
        self.kind
    }

    pub fn version(&self) -> &[u32] {
        &self.version
    }

    pub fn is_framework(&self) -> bool {
        self.kind == "torch"
    }

    /// Whether both are of one kind, and one version begins the other by whole numbers.
    pub fn matches(&self, view: &Self) -> bool {
        let shares_start = self
            .numbers()
            .iter()
            .zip(view.numbers().iter())
            .all(|(ours, theirs)| ours == theirs);
        self.kind == view.kind && (shares_start || (self.open_ended && view.version > self.version))
    }

    /// The version to compare by. The view `rocm62` keeps its spelling, which is stored in placements, and means 6.2.
    fn numbers(&self) -> Cow<'_, [u32]> {
        match self.version[..] {
            [undotted] if self.kind == "rocm" && undotted >= 30 => {
                cut(&undotted.to_string(), &[1, 1, 2]).into()
            }
            _ => self.version.as_slice().into(),
        }
    }

    /// The narrowest view word that holds this target, where there is one.
    pub fn view_word(&self) -> Option<String> {
        let short = Self::new(self.kind, self.version.iter().copied().take(2).collect());
        let word = short.to_string();
        Self::from_word(&word)
            .filter(|read| *read == short)
            .map(|_| word)
    }

    /// Whether it names a major version of CUDA or ROCm alone, as `cu12` does.
    pub fn is_major(&self) -> bool {
        matches!(self.kind, "cuda" | "rocm") && self.numbers().len() == 1
    }

    /// The other words that an index may have for its builds, the likeliest first. PyTorch's has `rocm6.2` and
    /// `rocm6.2.4`, and `cu128` but no `cu12`.
    pub fn near_words(&self) -> Vec<String> {
        const LAST_MINOR: u32 = 9;
        const LAST_ROCM_PATCH: u32 = 4;
        let versions: Vec<Vec<u32>> = match (self.kind, &self.numbers()[..]) {
            ("cuda" | "rocm", &[major]) => (0..=LAST_MINOR)
                .rev()
                .map(|minor| vec![major, minor])
                .collect(),
            ("rocm", &[major, minor]) => {
                let patches = (1..=LAST_ROCM_PATCH)
                    .rev()
                    .map(|patch| vec![major, minor, patch]);
                [vec![major, minor]].into_iter().chain(patches).collect()
            }
            (_, &[major, minor, patch]) => vec![vec![major, minor, patch], vec![major, minor]],
            _ => Vec::new(),
        };
        let words = versions
            .into_iter()
            .map(|version| Self::new(self.kind, version).to_string());
        words.filter(|word| *word != self.to_string()).collect()
    }

    /// The target with its version cut to what a view can name.
    pub fn coarse(&self) -> Self {
        Self {
            version: self.version.iter().copied().take(2).collect(),
            ..self.clone()
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let numbers: Vec<String> = self.version.iter().map(u32::to_string).collect();
        match self.kind {
            "cuda" if !numbers.is_empty() => write!(f, "cu{}", numbers.concat()),
            kind => write!(
                f,
                "{kind}{}{}",
                numbers.join("."),
                if self.open_ended { "+" } else { "" }
            ),
        }
    }
}

pub(super) fn parse_all<'a>(parts: impl IntoIterator<Item = &'a str>) -> Vec<u32> {
    parts
        .into_iter()
        .filter_map(|part| part.parse().ok())
        .collect()
}

/// Cuts `digits` into numbers of the given widths.
pub(super) fn cut(digits: &str, widths: &[usize]) -> Vec<u32> {
    let mut rest = digits;
    parse_all(widths.iter().map(|width| {
        let (number, after) = rest.split_at(rest.len().min(*width));
        rest = after;
        number
    }))
}

/// `92` is 9.2, `12` is 12, `118` is 11.8, `1210` is 12.10 and `1281` is 12.8.1.
pub(super) fn split_cuda(digits: &str) -> Vec<u32> {
    match digits.as_bytes() {
        [b'6'..=b'9', _] => cut(digits, &[1, 1]),
        [_, _, b'1', _] => cut(digits, &[2, 2]),
        _ => cut(digits, &[2, 1, 1]),
    }
}
