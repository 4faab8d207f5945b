//! A GPU as people name it: a product such as `h100`, or a target such as `sm90`.

use std::collections::HashMap;
use std::fmt;
use std::str::FromStr;
use std::sync::LazyLock;

use super::library::Dotted;
use super::table::TABLE;
use crate::packaging::text::quote;
use crate::packaging::variant::Target;

const MOST_GPUS: usize = 32;
/// The words that may stand before a product's name, in the order in which they do.
const BRANDS: [&str; 10] = [
    "nvidia", "geforce", "tesla", "quadro", "jetson", "amd", "radeon", "instinct", "ai", "pro",
];

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    serde::Serialize,
    serde::Deserialize,
    utoipa::ToSchema,
    strum::Display,
)]
#[serde(rename_all = "lowercase")]
pub enum Vendor {
    #[strum(serialize = "NVIDIA")]
    Nvidia,
    #[strum(serialize = "AMD")]
    Amd,
}

/// What code is compiled for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Processor {
    /// The compute capability times ten.
    Sm(u32),
    /// AMD's number, which is written in hexadecimal.
    Gfx(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Gpu {
    pub(super) processor: Processor,
    product: Option<&'static str>,
}

crate::serde_as_text!(Gpu);

/// A list of GPUs, each once, in the order in which they were given.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Gpus(Vec<Gpu>);

#[derive(Debug, thiserror::Error)]
pub enum InvalidGpu {
    #[error("{} is no GPU that is known here. Give a target, such as sm90 or gfx942, or a product, such as: {}.", quote(.0), known_products())]
    Unknown(String),
    #[error("Over {MOST_GPUS} GPUs are named. Name each target once.")]
    TooMany,
}

static PRODUCTS: LazyLock<HashMap<&'static str, Processor>> = LazyLock::new(|| {
    let targets = TABLE
        .targets
        .iter()
        .filter_map(|(target, facts)| Some((Processor::parse(target)?, facts)));
    targets
        .flat_map(|(processor, facts)| {
            facts
                .products
                .iter()
                .map(move |name| (name.as_str(), processor))
        })
        .collect()
});

/// The best-known product of each target. All of them would fill a screen.
fn known_products() -> String {
    let names: Vec<String> = Gpu::one_of_each_target()
        .iter()
        .map(Gpu::to_string)
        .collect();
    names.join(", ")
}

impl Processor {
    fn parse(text: &str) -> Option<Self> {
        let is_number =
            |digits: &str| (2..=4).contains(&digits.len()) && !digits.starts_with(['0', '+']);
        if let Some(digits) = text
            .strip_prefix("gfx")
            .filter(|digits| digits.len() > 2 && is_number(digits))
        {
            return u32::from_str_radix(digits, 16).ok().map(Self::Gfx);
        }
        // The suffixes say how code was compiled. The device is the same.
        let digits = text.strip_prefix("sm")?;
        let digits = digits.strip_suffix(['a', 'f']).unwrap_or(digits);
        if !is_number(digits) {
            return None;
        }
        digits.parse().ok().map(Self::Sm)
    }
}

impl fmt::Display for Processor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sm(number) => write!(f, "sm{number}"),
            Self::Gfx(number) => write!(f, "gfx{number:x}"),
        }
    }
}

impl Vendor {
    /// The vendor whose GPUs an accelerator needs. `cpu` and the like have none.
    pub fn of(accelerator: &Target) -> Option<Self> {
        match accelerator.kind() {
            "cuda" => Some(Self::Nvidia),
            "rocm" => Some(Self::Amd),
            _ => None,
        }
    }
}

impl Gpu {
    /// One product of each target in the table that has any.
    pub fn one_of_each_target() -> Vec<Self> {
        let mut gpus: Vec<Self> = TABLE
            .targets
            .values()
            .filter_map(|facts| facts.products.first()?.parse().ok())
            .collect();
        gpus.sort();
        gpus
    }

    pub fn common() -> impl Iterator<Item = Self> {
        TABLE.common.iter().filter_map(|name| name.parse().ok())
    }

    pub fn vendor(&self) -> Vendor {
        match self.processor {
            Processor::Sm(_) => Vendor::Nvidia,
            Processor::Gfx(_) => Vendor::Amd,
        }
    }

    /// Its name, and its target if that is not its name: `t4 (sm75)`.
    pub fn in_full(&self) -> String {
        self.product.map_or(self.processor.to_string(), |product| {
            format!("{product} ({})", self.processor)
        })
    }

    /// Whether a toolkit of its vendor can build for it. Without a minor version, whether any of that major can.
    pub fn is_target_of(&self, toolkit: &[u32]) -> bool {
        if toolkit.is_empty() {
            return true;
        }
        let is_reached =
            |version: &Dotted| toolkit >= &version.0[..version.0.len().min(toolkit.len())];
        let facts = TABLE.targets.get(&self.processor.to_string());
        let is_dropped = facts
            .and_then(|facts| facts.until.as_ref())
            .is_some_and(is_reached);
        !is_dropped && self.first_toolkit().is_none_or(is_reached)
    }

    /// The first toolkit that can build for it. A target that the table lacks is no older than the one before it.
    pub(super) fn first_toolkit(&self) -> Option<&'static Dotted> {
        let known = TABLE.targets.iter().filter_map(|(target, facts)| {
            let gpu = Self::from(Processor::parse(target)?);
            (gpu.vendor() == self.vendor() && gpu.processor <= self.processor)
                .then_some((gpu.processor, facts))
        });
        let (_, nearest) = known.max_by_key(|(processor, _)| *processor)?;
        nearest.since.as_ref()
    }

    /// Whether it is the graphics of an AMD processor, which nobody computes on beside a card.
    pub fn is_integrated(&self) -> bool {
        TABLE.integrated.contains(&self.processor.to_string())
    }
}

impl From<Processor> for Gpu {
    fn from(processor: Processor) -> Self {
        Self {
            processor,
            product: None,
        }
    }
}

impl FromStr for Gpu {
    type Err = InvalidGpu;

    fn from_str(text: &str) -> Result<Self, InvalidGpu> {
        let mut name = text.to_ascii_lowercase();
        name.retain(|c| !matches!(c, ' ' | '-' | '_'));
        let product = BRANDS.iter().fold(name.as_str(), |rest, brand| {
            rest.strip_prefix(brand).unwrap_or(rest)
        });
        let known = PRODUCTS
            .get_key_value(name.as_str())
            .or(PRODUCTS.get_key_value(product));
        if let Some((product, processor)) = known {
            return Ok(Self {
                processor: *processor,
                product: Some(product),
            });
        }
        let processor =
            Processor::parse(&name).ok_or_else(|| InvalidGpu::Unknown(text.to_owned()))?;
        Ok(processor.into())
    }
}

impl fmt::Display for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.product {
            Some(product) => f.write_str(product),
            None => self.processor.fmt(f),
        }
    }
}

impl Gpus {
    pub fn add(&mut self, gpu: Gpu) -> Result<(), InvalidGpu> {
        if !self.0.contains(&gpu) {
            self.0.push(gpu);
        }
        if self.0.len() > MOST_GPUS {
            Err(InvalidGpu::TooMany)
        } else {
            Ok(())
        }
    }

    /// Adds those of a list such as `a100,h100` or `+a100+h100`.
    pub fn add_list(&mut self, list: &str) -> Result<(), InvalidGpu> {
        let names = list.strip_prefix('+').unwrap_or(list).split([',', '+']);
        for name in names {
            self.add(name.parse()?)?;
        }
        Ok(())
    }

    pub fn of(gpus: impl IntoIterator<Item = Gpu>) -> Result<Self, InvalidGpu> {
        let mut all = Self::default();
        for gpu in gpus {
            all.add(gpu)?;
        }
        Ok(all)
    }
}

impl std::ops::Deref for Gpus {
    type Target = [Gpu];

    fn deref(&self) -> &[Gpu] {
        &self.0
    }
}

impl fmt::Display for Gpus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<String> = self.iter().map(Gpu::to_string).collect();
        f.write_str(&names.join(","))
    }
}
