//! The table of a channel's settings.
//!
//! To add a setting, add a row. It is then stored, and is in the API, the flags, the form and the file for `apply`.

use std::sync::LazyLock;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use wheel::native::Gpu;

use super::value::Value;
use super::{Accessors, Control, Setting, Subject};
use crate::channel::gate::Gate;
use crate::channel::{ChannelName, OnConflict, OnMismatch};
use crate::glob::Glob;
use crate::release::selector::Selector;
use crate::size::Size;
use crate::time::Period;
use crate::upstream::Upstream;

/// Makes `ChannelSettings`, `ChannelChange` and `SETTINGS` from rows of the form `field: Type { ... }`.
///
/// The type implements `Value`, and a new channel has its default. The braces hold fields of `Setting`, and those that
/// are left out are as `Setting::new` has them. A row's doc comment goes into the OpenAPI schema.
macro_rules! settings {
    ($(
        $(#[$doc:meta])*
        $field:ident: $type:ty { $($key:ident: $value:expr,)* }
    )*) => {
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
        #[serde(default)]
        pub struct ChannelSettings {
            $(
                $(#[$doc])*
                pub $field: $type,
            )*
        }

        /// Settings to change. What is left out stays, `null` clears a number or a time, and a list replaces the old list.
        #[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
        #[serde(default, deny_unknown_fields)]
        pub struct ChannelChange {
            $(
                #[serde(deserialize_with = "Value::read_change", skip_serializing_if = "Option::is_none")]
                pub $field: Option<$type>,
            )*
        }

        impl ChannelChange {
            /// Returns `old` with this change made to it.
            pub fn apply(self, old: ChannelSettings) -> ChannelSettings {
                ChannelSettings {
                    $($field: self.$field.unwrap_or(old.$field),)*
                }
            }
        }

        /// Every setting, in the order of the flags and of `describe`.
        pub static SETTINGS: LazyLock<Vec<Setting>> = LazyLock::new(|| {
            vec![$(
                Setting {
                    $($key: $value,)*
                    ..Setting::new::<$type>(stringify!($field), Accessors {
                        texts: |settings| settings.$field.texts(),
                        copy: |from, to| to.$field.clone_from(&from.$field),
                        set: |change, texts| {
                            change.$field = Some(<$type as Value>::from_texts(texts)?);
                            Ok(())
                        },
                    })
                },
            )*]
        });
    };
}

settings! {
    public: bool {
        flag: "public",
        help: "Let anyone read it",
        clear_help: "Let only credentials read it",
        label: "Who may install",
        control: Control::OneOf(&[
            ("false", "Only those with a credential"),
            ("true", "Anyone"),
        ]),
        subject: Subject::Access,
        form_position: 10,
        is_shown_to_outsiders: true,
    }

    on_conflict: OnConflict {
        flag: "on-conflict",
        value_name: "POLICY",
        help: "What happens when a filename comes again with other bytes",
        clear_help: "Go back to reject",
        label: "Other bytes under a name that is taken",
        control: Control::OneOf(&[
            ("reject", "Refuse it"),
            ("skip", "Keep the first"),
            ("replace", "Take the new one"),
        ]),
        subject: Subject::Uploads,
        form_position: 30,
        is_shown_to_outsiders: true,
    }

    on_mismatch: OnMismatch {
        flag: "on-mismatch",
        value_name: "POLICY",
        help: "What happens to a wheel whose binaries contradict its name or placement",
        clear_help: "Go back to warn",
        label: "A wheel whose binaries contradict its name",
        control: Control::OneOf(&[
            ("warn", "Take it, as yanked if it cannot work"),
            ("reject", "Refuse it"),
        ]),
        subject: Subject::Uploads,
        form_position: 40,
        is_shown_to_outsiders: true,
    }

    keep_last: Option<u32> {
        flag: "keep-last",
        value_name: "N",
        help: "Keep the newest N builds of each cell",
        clear_help: "Stop keeping by the number of builds",
        label: "Keep last: builds of each kind",
        hint: "Older ones are pruned within the hour. With this and the next empty, nothing is pruned.",
        control: Control::Number,
        subject: Subject::Retention,
        form_position: 50,
        is_shown_to_outsiders: true,
    }

    keep_days: Option<u32> {
        flag: "keep-days",
        value_name: "N",
        help: "Keep all that came within N days",
        clear_help: "Stop keeping by age",
        label: "Keep days: every build this young",
        control: Control::Number,
        subject: Subject::Retention,
        form_position: 60,
        is_shown_to_outsiders: true,
    }

    /// The most that its listed files may take together.
    quota: Option<Size> {
        flag: "quota",
        value_name: "SIZE",
        help: "Refuse uploads and promotions once its listed files take this much, such as 500GiB",
        clear_help: "Have no quota",
        label: "Quota: the most that its files may take",
        hint: "As 500GiB. Only an admin of every channel may change it.",
        control: Control::Text,
        subject: Subject::Uploads,
        form_position: 65,
    }

    include: Vec<ChannelName> {
        flag: "include",
        value_name: "CHANNEL",
        takes_commas: true,
        help: "Also list this channel's files. May be repeated",
        clear_help: "Include no channel",
        label: "Include: also list the files of",
        control: Control::Channels,
        subject: Subject::Access,
        form_position: 20,
        is_shown_to_outsiders: true,
    }

    upstreams: Vec<Upstream> {
        flag: "upstream",
        value_name: "[own:][GLOB,...=]URL",
        help: "An index to pull other projects from, or a find-links page that ends in .html. {accelerator} stands for the view's, and ${WHEELYARD_SECRET_NAME} for a password in the server's environment. Write own: before an index of your company, to which records of malware do not apply. May be repeated",
        clear_help: "Pull from no index",
        label: "Upstreams",
        hint: "One index URL on each line, asked in this order. Leave **** and its #number as they are to keep a secret.",
        control: Control::Lines,
        subject: Subject::Upstreams,
        form_position: 110,
    }

    reserve: Vec<Glob> {
        flag: "reserve",
        value_name: "GLOB",
        takes_commas: true,
        help: "Names that no upstream is asked for. May be repeated",
        clear_help: "Reserve no name",
        label: "Reserve: names never to ask upstreams for",
        hint: "As acme-*",
        control: Control::Lines,
        subject: Subject::Upstreams,
        form_position: 150,
    }

    merge: Vec<Glob> {
        flag: "merge",
        value_name: "PROJECT",
        takes_commas: true,
        help: "List upstream files beside a hosted project's. May be repeated",
        clear_help: "Merge no project",
        label: "Merge: names of ours to ask upstreams for too",
        control: Control::Lines,
        subject: Subject::Upstreams,
        form_position: 160,
    }

    /// In place of the server's grace period.
    keep_history: Option<Period> {
        flag: "keep-history",
        value_name: "TIME",
        help: "How long replaced, pruned and deleted files stay, such as 90d [default: the server's grace period]",
        clear_help: "Go back to the server's grace period",
        label: "Removed files can be restored for",
        control: Control::OneOf(&[
            ("", "The server's grace period"),
            ("30d", "30 days"),
            ("90d", "90 days"),
            ("365d", "1 year"),
        ]),
        subject: Subject::Retention,
        form_position: 70,
        is_shown_to_outsiders: true,
    }

    only_from: Vec<ChannelName> {
        flag: "only-from",
        value_name: "CHANNEL",
        takes_commas: true,
        help: "Take files only by promotion from this channel. May be repeated",
        clear_help: "Take files from anywhere",
        label: "Only from: take promotions from these, and no uploads",
        control: Control::Channels,
        subject: Subject::Gates,
        form_position: 80,
    }

    gates: Vec<Gate> {
        flag: "gate",
        value_name: "GLOB=VIEW,...:PYTHON,...[:PLATFORM,...]",
        help: "Take these projects only by promotion, and only with these cells. May be repeated",
        clear_help: "Require no cells",
        label: "Gate: builds that a release must have",
        hint: "One on each line, as kern=cu126,cu128:cp311,cp312",
        control: Control::Lines,
        subject: Subject::Gates,
        form_position: 90,
        is_shown_to_outsiders: true,
    }

    gate_gpus: Vec<Gpu> {
        flag: "gate-gpu",
        value_name: "NAME,...",
        takes_commas: true,
        help: "Take gated projects only if they run on these GPUs. Without a --gate, this gates every project",
        clear_help: "Require no GPUs",
        label: "Gate: GPUs that every build must run on",
        hint: "A build is not held to another vendor's GPU, or to one that its CUDA cannot target.",
        control: Control::Gpus,
        subject: Subject::Gates,
        form_position: 100,
        is_shown_to_outsiders: true,
    }

    /// How old an upstream's file must be.
    cooldown: Option<Period> {
        flag: "cooldown",
        value_name: "TIME",
        help: "Hide an upstream's file until it is this old, such as 7d",
        clear_help: "Show an upstream's files at once",
        label: "Cooldown: an upstream's new file waits for",
        control: Control::OneOf(&[
            ("", "No wait"),
            ("1d", "1 day"),
            ("3d", "3 days"),
            ("7d", "7 days"),
            ("14d", "14 days"),
        ]),
        subject: Subject::Upstreams,
        form_position: 120,
        is_shown_to_outsiders: true,
    }

    block: Vec<Selector> {
        flag: "block",
        value_name: "REQUIREMENT",
        help: "Hide these files of upstreams, such as 'litellm==1.82.7' or 'evil-*', as a standing policy. In an emergency, use 'wheelyard block add'. May be repeated",
        clear_help: "Block nothing",
        label: "Block from upstreams",
        hint: "One on each line, as litellm==1.82.7",
        control: Control::Lines,
        subject: Subject::Upstreams,
        form_position: 130,
    }

    /// These files pass its block rules and its cooldown. One that is named with `==` also passes malware records.
    allow: Vec<Selector> {
        flag: "allow",
        value_name: "REQUIREMENT",
        help: "Let these files pass its --block and --cooldown, and with == a record of malware too. May be repeated",
        clear_help: "Let nothing past the rules",
        label: "Allow in spite of the block and the cooldown",
        hint: "Only a rule with == also passes a record of malware.",
        control: Control::Lines,
        subject: Subject::Upstreams,
        form_position: 140,
    }

    keep_upstream: bool {
        flag: "keep-upstream",
        help: "Keep all that it fetches from upstreams: never evicted, in backups, and listed for good",
        clear_help: "Stop keeping new files. What is kept stays so until it is unpinned",
        label: "Keep upstreams' files",
        control: Control::OneOf(&[
            ("false", "While there is room"),
            ("true", "For good, and in backups"),
        ]),
        subject: Subject::Upstreams,
        form_position: 170,
        is_shown_to_outsiders: true,
    }

    /// Its names bar upstreams only here, and where it is included.
    no_claim: bool {
        flag: "no-claim",
        help: "It holds copies of public projects, so its names bar upstreams only here and where it is included",
        clear_help: "Let its names bar the upstreams of every channel again",
        label: "A name published here bars upstreams",
        control: Control::OneOf(&[
            ("false", "In every channel"),
            ("true", "Only here, and where this is included"),
        ]),
        subject: Subject::Upstreams,
        form_position: 180,
        is_shown_to_outsiders: true,
    }
}
