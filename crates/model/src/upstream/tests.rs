use serde_json::{Value, json};

use wheel::packaging::filename::Filename;

use super::block::{Block, Blocks};
use super::claim::{Bar, Claim};
use super::supply::Supply;
use super::*;
use crate::access::actor::Actor;
use crate::channel::ChannelName;
use crate::channel::all::Channels;
use crate::time::Moment;

/// Upstreams with the identities that they get in a channel that had the `earlier` ones.
fn identified(texts: &[&str], earlier: &[Upstream]) -> Vec<Upstream> {
    let mut upstreams: Vec<Upstream> = texts.iter().map(|text| text.parse().unwrap()).collect();
    identify(&mut upstreams, earlier, false);
    upstreams
}

/// The claim on the name `kern`.
fn claim(hosts: &[i64], fetchers: &[i64]) -> Claim {
    Claim {
        hosts: hosts.to_vec(),
        fetchers: fetchers.to_vec(),
        ..Claim::none(&"kern".parse().unwrap())
    }
}

/// The supply of `dev` (id 1), beside the channel `main` (id 2).
fn supply(dev: Value, main: Value, claim: &Claim) -> Supply {
    let channels = Channels::sample(&[("dev", dev), ("main", main)]);
    let reach = channels.reach_of(channels.get("dev").unwrap());
    Supply::new(&reach, &channels, claim, None)
}

#[test]
fn a_hosted_name_is_barred_with_three_exceptions() {
    let hosted = claim(&[2], &[]);
    let fetched = claim(&[2], &[1]);
    let barred = Some(Bar::Hosted(2));
    for (dev, main, claim, expected) in [
        (json!({}), json!({}), &hosted, barred),
        (json!({"merge": ["kern"]}), json!({}), &hosted, None),
        (json!({"merge": ["reef"]}), json!({}), &hosted, barred),
        (json!({}), json!({}), &fetched, None),
        (json!({"include": ["main"]}), json!({}), &fetched, barred),
        (
            json!({"reserve": ["kern"]}),
            json!({}),
            &fetched,
            Some(Bar::Reserved(1)),
        ),
        (json!({}), json!({"no_claim": true}), &hosted, None),
        (
            json!({"include": ["main"]}),
            json!({"no_claim": true}),
            &hosted,
            barred,
        ),
    ] {
        let case = format!("{dev} {main} {:?}", claim.fetchers);
        assert_eq!(supply(dev, main, claim).bar, expected, "{case}");
    }
}

#[test]
fn a_reserved_name_is_barred_to_the_channels_that_include_it() {
    let bar = |dev| supply(dev, json!({"reserve": ["k*"]}), &claim(&[], &[])).bar;
    assert_eq!(bar(json!({"include": ["main"]})), Some(Bar::Reserved(2)));
    assert_eq!(bar(json!({})), None);
}

#[test]
fn own_upstreams_are_asked_first_unless_another_claims_the_name() {
    let asked = |included: &str, hosts: &[i64]| -> Vec<String> {
        let dev = json!({"include": ["main"], "upstreams": ["https://a.example"]});
        let main = json!({"upstreams": [included]});
        let routes = supply(dev, main, &claim(hosts, &[])).routes;
        routes
            .iter()
            .map(|route| route.upstream.shown_address())
            .collect()
    };
    assert_eq!(
        asked("https://b.example", &[]),
        ["https://a.example", "https://b.example"]
    );
    assert_eq!(asked("k*=https://b.example", &[]), ["https://b.example"]);
    assert_eq!(asked("reef=https://b.example", &[]), ["https://a.example"]);
    assert!(asked("https://b.example", &[1]).is_empty());
}

#[test]
fn a_block_matches_by_version_pattern_or_filename() {
    let block = |requirement: &str| Block {
        requirement: requirement.parse().unwrap(),
        channels: Vec::new(),
        reason: String::new(),
        created_at: Moment(0),
        created_by: Actor::Anonymous,
    };
    let requirements = ["litellm==1.82.7", "pillow<10", "evil-*", "kern-1.0.tar.gz"];
    let blocks: Blocks = requirements.into_iter().map(block).collect();
    for (filename, expected) in [
        ("litellm-1.82.7.tar.gz", 1),
        ("litellm-1.82.8.tar.gz", 0),
        ("pillow-9.5.tar.gz", 1),
        ("pillow-10.0.tar.gz", 0),
        ("evil_twin-1.0.tar.gz", 1),
        ("kern-1.0.tar.gz", 1),
        ("kern-1.0-py3-none-any.whl", 0),
    ] {
        let file: Filename = filename.parse().unwrap();
        assert_eq!(blocks.matching(&file).count(), expected, "{filename}");
    }
}

#[test]
fn fetched_files_survive_a_new_password_but_not_a_new_user() {
    let earlier = identified(&["https://ada:old@a.example/simple"], &[]);
    for (text, is_same) in [
        ("https://ada:new@a.example/simple", true),
        ("https://bob:old@a.example/simple", false),
        ("https://ada:old@b.example/simple", false),
        ("https://a.example/simple", false),
    ] {
        let now = identified(&["https://c.example", text], &earlier);
        assert_eq!(now[1].source() == earlier[0].source(), is_same, "{text}");
    }
}

const WITH_SECRETS: &str = "https://ada:sesame@a.example/abcdefghijklmnop/simple";

#[test]
fn a_form_gets_secrets_back_only_for_their_own_address() {
    let stored = identified(&[WITH_SECRETS], &[]);
    let line = stored[0].for_form();
    assert_eq!(line, "https://****@a.example/****/simple #1");
    let read = Upstream::from_form(&line, &stored).unwrap();
    assert_eq!(read.to_string(), WITH_SECRETS);
    for changed in [
        line.replace("a.example", "b.example"),
        line.replace("#1", "#2"),
    ] {
        assert!(Upstream::from_form(&changed, &stored).is_err(), "{changed}");
    }
}

#[test]
fn a_dump_has_no_secrets_and_finds_them_again() {
    let main: ChannelName = "main".parse().unwrap();
    let stored = identified(&[WITH_SECRETS], &[]);
    let dump = stored[0].dumped(&main).to_string();
    for secret in ["ada", "sesame", "abcdefghijklmnop"] {
        assert!(!dump.contains(secret), "{dump}");
    }
    let read: Upstream = dump.parse().unwrap();
    let filled = read.with_secrets(&main, &stored).unwrap();
    assert_eq!(filled.to_string(), WITH_SECRETS);
}
