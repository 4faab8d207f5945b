use super::*;
use crate::access::actor::Actor;
use crate::channel::{Channel, ChannelSettings};
use crate::release::entry::Entry;
use crate::release::link::Link;
use crate::upstream::block::Block;

/// For the scope's channel among `channels`, whose ids count from 1.
fn policy(scope: &str, channels: &[(&str, serde_json::Value)], blocks: &[&str]) -> Policy {
    let channel = |((name, settings), id): (&(&str, serde_json::Value), i64)| Channel {
        id,
        name: name.parse().unwrap(),
        settings: serde_json::from_value::<ChannelSettings>(settings.clone()).unwrap(),
    };
    let channels: Channels = channels.iter().zip(1..).map(channel).collect();
    let block = |text: &&str| Block {
        requirement: text.parse().unwrap(),
        channels: Vec::new(),
        reason: String::new(),
        created_at: Moment(0),
        created_by: Actor::Anonymous,
    };
    let mut advisories = Advisories::default();
    let record = r#"{"id": "MAL-1", "affected": [{"package": {"ecosystem": "PyPI", "name": "evil"}, "versions": ["1"]}]}"#;
    assert!(advisories.add(record.as_bytes()));
    let scope: Scope = scope.parse().unwrap();
    let reach = channels.reach_of(channels.get(scope.channel.as_str()).unwrap());
    let blocks = Arc::new(blocks.iter().map(block).collect());
    Policy::new(
        scope,
        reach,
        Arc::new(channels),
        blocks,
        Arc::new(advisories),
        Moment(0),
    )
}

fn hosted(channel_id: i64, label: &str) -> Candidate {
    Candidate::hosted(Entry {
        channel_id,
        ..Entry::sample(label.len() as i64, label)
    })
}

fn upstream(channel_id: i64, filename: &str) -> Candidate {
    let link = Link {
        filename: filename.to_owned(),
        ..Link::default()
    };
    Candidate::upstream(filename.parse().unwrap(), link, channel_id, true)
}

fn is_refused(policy: &Policy, file: &Candidate) -> bool {
    matches!(policy.treat_alone(file), Treatment::Refused(_))
}

#[test]
fn only_an_exact_allow_passes_malware_and_none_passes_a_block() {
    let evil = upstream(1, "evil-1.tar.gz");
    for (allow, blocks, is_let_in) in [
        ("evil", &[][..], false),
        ("evil>=1", &[], false),
        ("*==1", &[], false),
        ("evil==1", &[], true),
        ("evil-1.tar.gz", &[], true),
        ("evil==1", &["ev*"], false),
    ] {
        let policy = policy(
            "main",
            &[("main", serde_json::json!({ "allow": [allow] }))],
            blocks,
        );
        assert_eq!(is_refused(&policy, &evil), !is_let_in, "{allow} {blocks:?}");
    }
}

#[test]
fn a_file_passes_the_rules_of_each_channel_on_its_way() {
    let team = serde_json::json!({ "include": ["main"], "block": ["b"], "allow": ["a"] });
    let policy = policy(
        "team",
        &[
            ("team", team),
            ("main", serde_json::json!({ "block": ["a"] })),
        ],
        &[],
    );
    assert!(is_refused(&policy, &upstream(2, "a-1.tar.gz")));
    assert!(is_refused(&policy, &upstream(2, "b-1.tar.gz")));
    assert!(!is_refused(&policy, &upstream(2, "c-1.tar.gz")));
    assert!(!is_refused(&policy, &upstream(1, "a-1.tar.gz")));
    assert!(!is_refused(&policy, &hosted(2, "a-1.tar.gz")));
}

#[test]
fn other_hardware_is_yanked_only_beside_a_usual_build_and_in_no_view_of_its_own() {
    let wheel = |version: &str| hosted(1, &format!("kern-{version}-py3-none-linux_x86_64.whl"));
    let files = [
        wheel("1+cu128"),
        wheel("1+rocm6.4"),
        wheel("1+xpu"),
        wheel("2+rocm6.4"),
    ];
    let offered = |scope: &str| -> Vec<bool> {
        let policy = policy(scope, &[("main", serde_json::json!({}))], &[]);
        policy
            .treat(&files)
            .iter()
            .map(|treatment| *treatment == Treatment::Offered)
            .collect()
    };
    assert_eq!(offered("main"), [true, false, false, true]);
    assert_eq!(offered("main/rocm6.4"), [false, true, false, true]);
}

#[test]
fn an_included_channel_must_ask_all_that_the_gate_does() {
    let file = hosted(2, "kern-1.tar.gz");
    for (gates, passes) in [
        (vec![], false),
        (vec!["kern=cu128:cp311"], false),
        (vec!["k*=cu126,cu128:cp311,cp312"], true),
    ] {
        let stable =
            serde_json::json!({ "include": ["beta"], "gates": ["kern=cu126,cu128:cp311"] });
        let policy = policy(
            "stable",
            &[
                ("stable", stable),
                ("beta", serde_json::json!({ "gates": gates })),
            ],
            &[],
        );
        assert_eq!(
            policy.treat_alone(&file) == Treatment::Offered,
            passes,
            "{gates:?}"
        );
        assert_eq!(
            policy.treat_alone(&hosted(2, "reef-1.tar.gz")),
            Treatment::Offered
        );
    }
}
