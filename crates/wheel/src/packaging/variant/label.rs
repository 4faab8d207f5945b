//! The many ways in which builders spell a variant in a local version.

use super::target::{Target, cut, parse_all, split_cuda};

/// Longer spellings come first, so that `cuda` is not read as `cu`.
const KEYWORDS: [(&str, &str); 16] = [
    ("pytorch", "torch"),
    ("torch", "torch"),
    ("pt", "torch"),
    ("cuda", "cuda"),
    ("cu", "cuda"),
    ("nv", "cuda"),
    ("rocmsdk", "rocm"),
    ("rocm", "rocm"),
    ("cpu", "cpu"),
    ("xpu", "xpu"),
    ("libtpu", "tpu"),
    ("tpu", "tpu"),
    ("vulkan", "vulkan"),
    ("dtk", "dtk"),
    ("musa", "musa"),
    ("npu", "npu"),
];

/// Kinds that count in a label. In a project's name, as in `optimum-openvino`, they are the product.
const LABEL_KEYWORDS: [(&str, &str); 18] = [
    ("hip", "rocm"),
    ("gfx", "rocm"),
    ("radeon", "rocm"),
    ("ascend", "npu"),
    ("ppu", "ppu"),
    ("directml", "directml"),
    ("sycl", "xpu"),
    ("neuron", "neuron"),
    ("gaudi", "hpu"),
    ("hpu", "hpu"),
    ("openvino", "openvino"),
    ("opencl", "opencl"),
    ("clblast", "opencl"),
    ("cann", "npu"),
    ("maca", "maca"),
    ("metax", "maca"),
    ("corex", "corex"),
    ("mlu", "mlu"),
];

/// Words that builders glue before a variant, as in `devrocm7.12.0`, or that end the mention before it.
const GLUED_BEFORE: [&str; 5] = ["dev", "nightly", "rc", "abitrue", "abifalse"];

/// Words that builders glue to the end of a variant without a version, as in `cpuavx2`.
const GLUED: [&str; 9] = [
    "avx", "noavx", "basic", "only", "torch", "pt", "cxx", "git", "sse",
];

/// A keyword and the numbers after it.
struct Mention<'a> {
    kind: &'static str,
    keyword: &'static str,
    numbers: Vec<&'a str>,
    open_ended: bool,
}

impl Mention<'_> {
    fn bare(kind: &'static str, keyword: &'static str) -> Self {
        Self {
            kind,
            keyword,
            numbers: Vec::new(),
            open_ended: false,
        }
    }
}

/// The accelerator and the framework. `label` is in lower case, with dots as its only separators.
pub(super) fn read(label: &str) -> (Option<Target>, Option<Target>) {
    let (frameworks, accelerators): (Vec<_>, Vec<_>) = scan(label)
        .0
        .into_iter()
        .partition(|mention| mention.kind == "torch");
    // "nv24.08.cu126": a mention with a version says more than one without.
    let numbered = accelerators
        .iter()
        .find(|mention| !mention.numbers.is_empty());
    let accelerator = numbered
        .or(accelerators.first())
        .map(|mention| Target::new(mention.kind, accelerator_version(mention)));
    let framework = frameworks.first().map(|mention| Target {
        open_ended: mention.open_ended,
        ..Target::new("torch", torch_version(mention, accelerator.as_ref()))
    });
    (accelerator, framework)
}

/// The mentions in `label`, and the text that is left when they are taken out.
fn scan(label: &str) -> (Vec<Mention<'_>>, String) {
    let mut mentions = Vec::new();
    let mut leftover = String::new();
    let mut rest = label;
    while let Some(c) = rest.chars().next() {
        let word = leftover
            .rsplit(|c: char| !c.is_ascii_alphabetic())
            .next()
            .unwrap_or_default();
        let may_start = word.is_empty() || GLUED_BEFORE.contains(&word);
        if may_start
            && let Some((mention, after)) = mention_at(rest).or_else(|| bare_mention_at(rest))
        {
            mentions.push(mention);
            leftover.push('.');
            rest = after;
        } else {
            leftover.push(c);
            rest = &rest[c.len_utf8()..];
        }
    }
    (mentions, leftover)
}

fn mention_at(text: &str) -> Option<(Mention<'_>, &str)> {
    let &(keyword, kind) = KEYWORDS
        .iter()
        .find(|(keyword, _)| text.starts_with(keyword))?;
    let after = &text[keyword.len()..];
    let bare = |rest| Some((Mention::bare(kind, keyword), rest));
    let word_ends = ends_word(after);
    if matches!(kind, "cpu" | "xpu" | "tpu" | "vulkan" | "npu") || keyword == "rocmsdk" {
        return if word_ends { bare(after) } else { None };
    }
    let (numbers, rest) = numbers_at(after, kind);
    match (keyword, numbers.as_slice()) {
        // NVIDIA's own release number, such as nv24.08, says CUDA but not which.
        ("nv", [year, _, ..]) if year.len() == 2 => bare(rest),
        ("cuda" | "rocm" | "musa", []) if word_ends => bare(after),
        ("nv", _) | (_, []) => None,
        _ => {
            let tail = rest.trim_start_matches('.').strip_prefix("andhigher");
            let mention = Mention {
                kind,
                keyword,
                numbers,
                open_ended: tail.is_some(),
            };
            Some((mention, tail.unwrap_or(rest)))
        }
    }
}

/// The mention of one of `LABEL_KEYWORDS` at the start of `text`. Its numbers are left: they are some SDK's, which no
/// view names.
fn bare_mention_at(text: &str) -> Option<(Mention<'_>, &str)> {
    let &(keyword, kind) = LABEL_KEYWORDS
        .iter()
        .find(|(keyword, _)| text.starts_with(keyword))?;
    let after = &text[keyword.len()..];
    ends_word(after).then_some((Mention::bare(kind, keyword), after))
}

fn ends_word(after: &str) -> bool {
    !after.starts_with(|c: char| c.is_ascii_alphabetic())
        || GLUED.iter().any(|word| after.starts_with(word))
}

/// Reads `118`, `11.8` or `.11.8`, and stops before a date or a hash.
fn numbers_at<'a>(text: &'a str, kind: &str) -> (Vec<&'a str>, &'a str) {
    let mut numbers: Vec<&str> = Vec::new();
    let mut rest = text;
    while numbers.len() < 3 {
        let part = rest.strip_prefix('.').unwrap_or(rest);
        let digits = &part[..part.bytes().take_while(u8::is_ascii_digit).count()];
        let starts_hash =
            part.len() < rest.len() && is_hash(part.split('.').next().unwrap_or_default());
        let most_digits = if numbers.is_empty() { 4 } else { 2 };
        if digits.is_empty() || digits.len() > most_digits || starts_hash {
            break;
        }
        numbers.push(digits);
        rest = &part[digits.len()..];
        let is_major = match kind {
            "torch" | "musa" => digits.len() == 1,
            // Undotted, `rocm37` is 3.7.
            "rocm" => digits.len() == 1 || (digits.len() == 2 && digits < "30"),
            _ => digits.len() == 1 || (digits.len() == 2 && digits < "60"),
        };
        if numbers.len() == 1 && !is_major {
            break;
        }
    }
    (numbers, rest)
}

fn accelerator_version(mention: &Mention) -> Vec<u32> {
    match (mention.kind, mention.numbers.as_slice()) {
        ("cuda", [digits]) => split_cuda(digits),
        ("dtk", [digits]) => cut(digits, &[2, 2]),
        (_, [digits]) => cut(digits, &[1, 1, 2]),
        (_, numbers) => parse_all(numbers.iter().copied()),
    }
}

fn torch_version(mention: &Mention, accelerator: Option<&Target>) -> Vec<u32> {
    let [digits] = mention.numbers[..] else {
        return parse_all(mention.numbers.iter().copied());
    };
    // torch210 is 2.10 or 2.1.0. Only the older of them was built for toolkits this old.
    let old_toolkit = accelerator.is_some_and(|target| match target.kind {
        "cuda" => target.version.len() > 1 && target.version < vec![12, 4],
        "rocm" => !target.version.is_empty() && target.version < vec![6],
        _ => false,
    });
    match digits.as_bytes() {
        [b'2', b'1', b'0'..=b'2'] if old_toolkit && mention.keyword != "pt" => {
            cut(digits, &[1, 1, 1])
        }
        [_, b'1', _] | [_, _, _, _] => cut(digits, &[1, 2, 1]),
        _ => cut(digits, &[1, 1, 1]),
    }
}

/// One word of a project's name, such as `cuda117`, `cuda12x` or `gpu`.
pub(super) fn name_word(word: &str) -> Option<Target> {
    if word == "gpu" {
        return Some(Target::new("gpu", Vec::new()));
    }
    let (mention, rest) = mention_at(word)?;
    // A bare "cuda" in a name is the product, as in nvidia-cuda-runtime.
    let is_variant =
        mention.kind != "torch" && (mention.kind != "cuda" || !mention.numbers.is_empty());
    (is_variant && matches!(rest, "" | "x"))
        .then(|| Target::new(mention.kind, accelerator_version(&mention)))
}

/// Commit hashes (`g739e594`, `git7e1940d4`) and dates (`d20260328`).
pub(super) fn marks(label: &str) -> Vec<String> {
    let leftover = scan(label).1;
    let is_mark = |word: &&str| {
        ["git", "dev", "g", ""]
            .iter()
            .any(|start| word.strip_prefix(start).is_some_and(is_hash))
    };
    leftover
        .split('.')
        .filter(is_mark)
        .map(str::to_owned)
        .collect()
}

/// Whether the first of its marks is a hash, and not a date.
pub(super) fn starts_with_commit(label: &str) -> bool {
    marks(label).first().is_some_and(|mark| !is_date(mark))
}

/// The hashes among its marks, without a leading `g` or `git`.
pub(super) fn commits(label: &str) -> Vec<String> {
    let hashes = marks(label).into_iter().filter(|mark| !is_date(mark));
    hashes
        .map(|mark| {
            ["git", "g", "dev"]
                .iter()
                .find_map(|start| mark.strip_prefix(start))
                .unwrap_or(&mark)
                .to_owned()
        })
        .collect()
}

/// `20260102`, `d20260102`, `dev20260102`, or the `0a20260102` of AMD's `rocm7.10.0a20260102`.
fn is_date(mark: &str) -> bool {
    let after_patch = mark.get(1..).and_then(|rest| rest.strip_prefix('a'));
    let digits = mark
        .strip_prefix("dev")
        .or(mark.strip_prefix('d'))
        .or(after_patch)
        .unwrap_or(mark);
    digits.len() >= 8
        && digits.starts_with("20")
        && digits.bytes().all(|byte| byte.is_ascii_digit())
}

/// Whether the ABI that the label names is that of C++11, as in `cxx11abiTRUE` and `cxx11.abi`, and not `cxx11abiFALSE`.
pub(super) fn cxx11_abi(label: &str) -> Option<bool> {
    let (before, after) = label.split_once("cxx11")?;
    let after = after
        .trim_start_matches('.')
        .strip_prefix("abi")?
        .trim_start_matches('.');
    let is_denied = after.starts_with("false") || after.split('.').next() == Some("0");
    Some(!is_denied && !before.trim_end_matches('.').ends_with("pre"))
}

/// Whether a word looks like a commit's hash. Dates pass too, being eight or more digits.
fn is_hash(word: &str) -> bool {
    word.len() >= 7 && word.bytes().all(|byte| byte.is_ascii_hexdigit())
}
