//! The descriptions of wheel variants, by PEP 825 and PEP 850: a wheel's `variant.json`, and a release's `variants.json`.
//!
//! Both PEPs' schemas are drafts. The checks are those that uv 0.14 makes, since it fails on a file that misses one.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::name::ProjectName;
use super::text::{ascii_line, human_bytes, quote};
use super::version;
use super::version::Version;

/// The variant without properties, which an installer takes where no other fits.
pub const NULL_LABEL: &str = "null";
pub const SM_ARCH: &str = "sm_arch";
pub const CUDA_LOWER_BOUND: &str = "cuda_version_lower_bound";
/// A real one has under 2 KiB.
pub const LONGEST_VARIANT_JSON: u64 = 16 << 10;
const NVIDIA: &str = "nvidia";
const SCHEMA_WITH_PROVIDERS: &str = "https://variants-schema.wheelnext.dev/peps/850/v0.2.0.json";
const NAME_ENDING: &str = "-variants.json";

/// The values of each feature, any of which will do.
type Features = BTreeMap<String, Vec<String>>;
/// The features of each namespace, all of which must fit.
type Properties = BTreeMap<String, Features>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Variants {
    #[serde(rename = "$schema")]
    schema: String,
    default_priorities: Priorities,
    /// By namespace: what tells an installer which values a machine supports.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    providers: BTreeMap<String, Provider>,
    /// By label.
    variants: BTreeMap<String, Properties>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Priorities {
    namespace: Vec<String>,
}

/// It is one of three: a plug-in that `requires` names, a `builtin` one, or a list of `static_properties`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
struct Provider {
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    optional: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    requires: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    plugin_api: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    builtin: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    static_properties: Option<Features>,
    #[serde(skip_serializing_if = "Option::is_none")]
    feature_order: Option<Vec<String>>,
}

/// What is wrong with a description. It continues the words "a variant.json that".
#[derive(Debug, thiserror::Error)]
#[error("{}", ascii_line(.0))]
pub struct InvalidVariants(String);

fn need(is_so: bool, otherwise: impl FnOnce() -> String) -> Result<(), InvalidVariants> {
    if is_so {
        Ok(())
    } else {
        Err(InvalidVariants(otherwise()))
    }
}

/// Whether a text is a variant's label, or the value of a feature.
pub fn is_label(text: &str) -> bool {
    let is_allowed = |c: char| matches!(c, '0'..='9' | 'a'..='z' | '_' | '.');
    !text.is_empty() && text.chars().all(is_allowed)
}

/// Whether a text is the name of a namespace or a feature.
fn is_name(text: &str) -> bool {
    is_label(text) && !text.contains('.')
}

fn are_distinct(texts: &[String]) -> bool {
    !texts.is_empty() && BTreeSet::from_iter(texts).len() == texts.len()
}

fn check_features(features: &Features) -> Result<(), InvalidVariants> {
    for (feature, values) in features {
        let is_valid =
            is_name(feature) && are_distinct(values) && values.iter().all(|value| is_label(value));
        need(is_valid, || {
            format!(
                "needs a name and distinct values in lower case for the feature {}",
                quote(feature)
            )
        })?;
    }
    Ok(())
}

impl Provider {
    fn check(&self, namespace: &str) -> Result<(), InvalidVariants> {
        let is_plugin = self.requires.is_some();
        let is_static = self.static_properties.is_some();
        let kinds = [is_plugin, is_static, self.builtin.is_some()];
        let is_of_one_kind = kinds.iter().filter(|is| **is).count() == 1
            && (is_plugin || self.plugin_api.is_none())
            && (is_static || self.feature_order.is_none());
        need(is_of_one_kind, || {
            format!(
                "needs one of requires, builtin and static-properties for the provider {}",
                quote(namespace)
            )
        })?;
        let Some(features) = &self.static_properties else {
            return Ok(());
        };
        let is_ordered = match &self.feature_order {
            Some(order) => {
                are_distinct(order) && BTreeSet::from_iter(order) == features.keys().collect()
            }
            None => features.len() <= 1,
        };
        need(is_ordered, || {
            format!(
                "needs a feature-order with each feature of the provider {}",
                quote(namespace)
            )
        })?;
        check_features(features)
    }
}

impl Variants {
    /// Reads and checks a wheel's `variant.json`.
    pub fn parse(bytes: &[u8]) -> Result<Self, InvalidVariants> {
        need((bytes.len() as u64) < LONGEST_VARIANT_JSON, || {
            format!("is not under {}", human_bytes(LONGEST_VARIANT_JSON))
        })?;
        let variants: Self = serde_json::from_slice(bytes)
            .map_err(|error| InvalidVariants(format!("installers cannot read ({error})")))?;
        variants.check()?;
        Ok(variants)
    }

    fn check(&self) -> Result<(), InvalidVariants> {
        let namespaces = &self.default_priorities.namespace;
        need(
            are_distinct(namespaces) && namespaces.iter().all(|name| is_name(name)),
            || "needs distinct namespaces in lower case in its default-priorities".to_owned(),
        )?;
        if !self.providers.is_empty() || self.schema == SCHEMA_WITH_PROVIDERS {
            need(
                BTreeSet::from_iter(namespaces) == self.providers.keys().collect(),
                || "needs one provider for each namespace in its default-priorities".to_owned(),
            )?;
        }
        for (namespace, provider) in &self.providers {
            provider.check(namespace)?;
        }
        for (label, properties) in &self.variants {
            for (namespace, features) in properties {
                need(is_name(namespace), || {
                    format!("has the invalid namespace {}", quote(namespace))
                })?;
                if features.is_empty() {
                    continue;
                }
                need(label != NULL_LABEL, || {
                    format!("gives the variant {NULL_LABEL} properties")
                })?;
                need(namespaces.contains(namespace), || {
                    format!(
                        "lacks the namespace {} in its default-priorities",
                        quote(namespace)
                    )
                })?;
                check_features(features)?;
            }
        }
        Ok(())
    }

    /// One variant, whose features NVIDIA's provider answers for.
    pub(crate) fn for_nvidia(label: &str, features: Features) -> Self {
        let provider = Provider {
            requires: Some(vec!["nvidia-variant-provider>=0.0.1".to_owned()]),
            plugin_api: Some("nvidia_variant_provider.plugin:NvidiaVariantPlugin".to_owned()),
            ..Provider::default()
        };
        let mut properties = Properties::new();
        if !features.is_empty() {
            properties.insert(NVIDIA.to_owned(), features);
        }
        Self {
            schema: SCHEMA_WITH_PROVIDERS.to_owned(),
            default_priorities: Priorities {
                namespace: vec![NVIDIA.to_owned()],
            },
            providers: BTreeMap::from([(NVIDIA.to_owned(), provider)]),
            variants: BTreeMap::from([(label.to_owned(), properties)]),
        }
    }

    /// Whether it is fit for a wheel with this label, which must describe its own variant and no other.
    pub fn describes_only(&self, label: &str) -> bool {
        self.variants.keys().eq([label])
    }

    /// The values that its variants give one of NVIDIA's features.
    pub(crate) fn nvidia_values(&self, feature: &str) -> impl Iterator<Item = &str> {
        let lists = self
            .variants
            .values()
            .filter_map(move |properties| properties.get(NVIDIA)?.get(feature));
        lists.flatten().map(String::as_str)
    }

    /// Takes in the description of another wheel of the release. One that cannot stand beside these is left out.
    /// Where two wheels differ about one label, it keeps the values that hold for both.
    pub fn merge(&mut self, other: &Self) {
        let mut merged = self.clone();
        for namespace in &other.default_priorities.namespace {
            if !merged.default_priorities.namespace.contains(namespace) {
                merged.default_priorities.namespace.push(namespace.clone());
            }
        }
        for (namespace, provider) in &other.providers {
            merged
                .providers
                .entry(namespace.clone())
                .or_insert_with(|| provider.clone());
        }
        if self.providers.is_empty() && !other.providers.is_empty() {
            merged.schema = other.schema.clone();
        }
        for (label, properties) in &other.variants {
            narrow(
                merged.variants.entry(label.clone()).or_default(),
                properties,
            );
        }
        if merged.check().is_ok() {
            *self = merged;
        }
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        // Maps with text for their keys always serialise.
        serde_json::to_vec(self).unwrap_or_default()
    }
}

/// Leaves `ours` with what a machine needs to fit both.
fn narrow(ours: &mut Properties, theirs: &Properties) {
    for (namespace, features) in theirs {
        let known = ours.entry(namespace.clone()).or_default();
        for (feature, values) in features {
            let kept = known
                .entry(feature.clone())
                .or_insert_with(|| values.clone());
            kept.retain(|value| values.contains(value));
        }
    }
}

/// The name under which a page lists the description of a version's variants.
pub fn name_for(project: &ProjectName, version: &Version) -> String {
    format!(
        "{}-{version}{NAME_ENDING}",
        project.as_str().replace('-', "_")
    )
}

/// The project and the version in such a name. None for the name of anything else.
pub fn parse_name(name: &str) -> Option<(ProjectName, Version)> {
    let (project, spelled) = name.strip_suffix(NAME_ENDING)?.split_once('-')?;
    Some((project.parse().ok()?, version::parse(spelled).ok()?))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn variant(label: &str, architectures: &[&str]) -> Variants {
        let values = architectures.iter().map(ToString::to_string).collect();
        Variants::for_nvidia(label, BTreeMap::from([(SM_ARCH.to_owned(), values)]))
    }

    #[test]
    fn what_uv_would_refuse_is_refused_with_its_cause() {
        let sound = String::from_utf8(variant("cu128", &["90_real"]).to_bytes()).unwrap();
        assert!(
            Variants::parse(sound.as_bytes())
                .unwrap()
                .describes_only("cu128")
        );
        for (old, new, cause) in [
            (
                "\"variants\"",
                "\"extra\":1,\"variants\"",
                "unknown field `extra`",
            ),
            ("[\"nvidia\"]", "[]", "distinct namespaces"),
            (
                "[\"nvidia\"]",
                "[\"nvidia\",\"amd\"]",
                "one provider for each",
            ),
            (
                "\"requires\"",
                "\"builtin\":\"x\",\"requires\"",
                "one of requires",
            ),
            ("[\"90_real\"]", "[]", "distinct values"),
            ("90_real", "90_REAL", "distinct values"),
            ("cu128", "null", "gives the variant null properties"),
            (
                "{\"nvidia\":{\"sm",
                "{\"amd\":{\"sm",
                "lacks the namespace 'amd'",
            ),
        ] {
            let error = Variants::parse(sound.replace(old, new).as_bytes()).unwrap_err();
            assert!(error.to_string().contains(cause), "{new}: {error}");
        }
    }

    proptest! {
        #![proptest_config(testing::seeded())]

        #[test]
        fn a_merged_description_is_valid_and_promises_no_gpu_that_its_first_wheel_lacks(
            wheels in prop::collection::vec(("cu12[68]", prop::sample::subsequence(vec!["80_real", "90_real", "100_real"], 1..=3)), 1..6),
        ) {
            let (label, architectures) = &wheels[0];
            let mut merged = variant(label, architectures);
            for (label, architectures) in &wheels {
                merged.merge(&variant(label, architectures));
            }
            prop_assert_eq!(&Variants::parse(&merged.to_bytes()).unwrap(), &merged);
            let promised = &merged.variants[label][NVIDIA][SM_ARCH];
            prop_assert!(promised.iter().all(|value| architectures.contains(&value.as_str())));
        }
    }
}
