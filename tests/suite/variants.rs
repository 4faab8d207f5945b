//! Wheel variants: uv picks a build by driver and GPU from one URL.

use serde_json::{Value, json};

use crate::support::*;

const DESCRIPTION: &str = "kern-1.0-variants.json";

/// A build as `relabel --variant` makes it. Installed, it says which build it was.
fn variant(setup: &Setup, label: &str, fixture: &str) -> Package {
    let local = if label == "null" { "cpu" } else { label };
    let built = Package::built(&format!("kern-1.0+{local}"), fixture).save_in(setup.path("built"));
    let printed = setup
        .run(&format!("relabel {} --variant {label}", text(&built)))
        .ok();
    let filename = format!("kern-1.0-py3-none-linux_x86_64-{label}.whl");
    assert_eq!(printed.trim(), format!("relabelled/{filename}"));
    Package::named(&filename).with_bytes(std::fs::read(setup.path(printed.trim())).unwrap())
}

fn with_variants() -> TestApp {
    let app = Setup::new().start();
    for (label, fixture) in [
        ("cu118", "cu11-sm75.so"),
        ("cu126", "cu12-sm80-sm90.so"),
        ("cu129", "cu12-sm100-sm120.so"),
        ("null", "plain.so"),
    ] {
        app.upload("/", &variant(&app, label, fixture)).ok();
    }
    app
}

/// The label of the build that uv installs on a machine whose driver knows `cuda`, with a GPU of that capability.
fn picked(installer: &Installer, index: &str, cuda: &str, capability: &str) -> String {
    let target = tempfile::TempDir::new().unwrap();
    let line = format!(
        "uv pip install kern -i {index} --target {} --python-platform linux --preview-features wheel-variants",
        text(target.path())
    );
    let machine = [
        ("NV_VARIANT_PROVIDER_FORCE_CUDA_DRIVER_VERSION", cuda),
        ("NV_VARIANT_PROVIDER_FORCE_SM_ARCH", capability),
    ];
    installer.command(&line).envs(machine).run().ok();
    let module = std::fs::read_to_string(target.path().join("kern.py")).unwrap();
    module.split(['+', '-']).nth(2).unwrap().to_owned()
}

fn link_to_description(app: &TestApp, page: &str) -> String {
    let mut links = app.links(page).into_iter();
    links.find(|link| link.ends_with(DESCRIPTION)).unwrap()
}

fn labels(app: &TestApp, link: &str) -> Vec<String> {
    app.get(link).json()["variants"]
        .as_object()
        .unwrap()
        .keys()
        .cloned()
        .collect()
}

#[test]
fn uv_picks_the_build_for_its_driver_and_gpu_also_through_an_upstream() {
    let (installer, app) = (need!(Installer::new()), with_variants());
    let cache = Setup::new().start();
    cache.cli(&format!(
        "channel set main --upstream {}",
        app.index_url(ADMIN, "/simple")
    ));
    for server in [&app, &cache] {
        let index = server.index_url(ADMIN, "/main/simple/");
        for (cuda, capability, label) in [
            ("12.4", "9.0", "cu126"),
            ("13.0", "8.6", "cu126"),
            ("12.9", "10.0", "cu129"),
            ("12.9", "7.5", "cu118"),
            ("11.8", "8.0", "cpu"),
        ] {
            assert_eq!(
                picked(&installer, &index, cuda, capability),
                label,
                "{cuda} {capability}"
            );
        }
    }
    let link = link_to_description(&cache, "/main/simple/kern/");
    let passed_on = cache.get(&link).ok().body;
    app.get(&link_to_description(&app, "/main/simple/kern/"))
        .has_bytes(&passed_on);
    drop(app);
    assert_eq!(
        picked(
            &installer,
            &cache.index_url(ADMIN, "/main/simple/"),
            "12.4",
            "9.0"
        ),
        "cu126"
    );
}

#[test]
fn each_view_and_moment_describes_its_own_wheels_under_a_url_with_the_hash() {
    let app = with_variants();
    app.cli("snapshot create paper");
    let before = link_to_description(&app, "/main/simple/kern/");
    app.upload("/", &variant(&app, "cu128", "cu12-sm80-ptx.so"))
        .ok();
    for (view, expected) in [
        ("main", "cu118 cu126 cu128 cu129 null"),
        ("main@paper", "cu118 cu126 cu129 null"),
        ("main/cu126", "cu126 null"),
        ("main/+b200", "cu128 cu129 null"),
    ] {
        let page = format!("/{view}/simple/kern/");
        let link = link_to_description(&app, &page);
        assert_eq!(labels(&app, &link).join(" "), expected, "{view}");
        let hash = sha256(&app.get(&link).body);
        assert_eq!(app.link(&page, DESCRIPTION)["hashes"]["sha256"], hash);
        assert_has(&link, &hash[..16]);
    }
    // An installer may have read the page just before the upload.
    assert_eq!(labels(&app, &before).len(), 4);
    app.get(&format!("/main/+files/0000/{DESCRIPTION}"))
        .is(404, "Resolve it again");
    app.anonymous(reqwest::Method::GET, &before)
        .reply()
        .is(401, "");
}

fn described(label: &str, nvidia: Value) -> Package {
    let description = json!({
        "$schema": "https://variants-schema.wheelnext.dev/peps/825/v0.1.1.json",
        "default-priorities": { "namespace": ["nvidia"] },
        "variants": { "gpu": { "nvidia": nvidia } },
    });
    Package::named(&format!("kern-1.0-py3-none-linux_x86_64-{label}.whl"))
        .library("_C.so", "cu12-sm80-sm90.so")
        .member("kern-1.0.dist-info/variant.json", description.to_string())
}

#[test]
fn a_description_that_is_invalid_is_refused_and_one_that_the_binaries_contradict_is_a_mismatch() {
    let app = TestApp::start();
    app.cli("channel set main --on-mismatch reject");
    for (wheel, complaint) in [
        (
            described("other", json!({})),
            "must describe the variant other",
        ),
        (
            described("gpu", json!({ "sm_arch": [] })),
            "distinct values",
        ),
        (
            described("gpu", json!({ "sm_arch": ["90_real", "100_real"] })),
            "declares sm_arch 100_real, but it has no code for sm100",
        ),
        (
            described("gpu", json!({ "cuda_version_lower_bound": ["11.8"] })),
            "it needs CUDA 12",
        ),
    ] {
        app.upload("/", &wheel).is(400, complaint);
    }
    let sound = json!({ "sm_arch": ["86_real"], "cuda_version_lower_bound": ["12.0"] });
    app.upload("/", &described("gpu", sound)).ok();

    let bare = Package::named("kern-1.0-py3-none-linux_x86_64-bare.whl").save_in(app.path("dist"));
    assert_has(
        &app.run(&format!("publish {}", text(&bare))).err,
        "has no variant.json",
    );
    assert_eq!(
        labels(&app, &link_to_description(&app, "/main/simple/kern/")),
        ["gpu"]
    );
}

#[test]
fn relabel_refuses_a_variant_that_the_binaries_are_not() {
    let setup = Setup::embedded();
    for (fixture, label, complaint) in [
        (
            "cu12-sm80-sm90.so",
            "cu118",
            "uses CUDA 12, so it is no variant cu118",
        ),
        ("cu12-sm80-sm90.so", "null", "needs a GPU"),
        ("rocm-plain.so", "rocm6.4", "shows no use of CUDA"),
        (
            "plain.so",
            "cu-128",
            "letters, digits, dots and underscores",
        ),
    ] {
        let path = Package::built("kern-1.0", fixture).save_in(setup.path("built"));
        setup
            .run(&format!("relabel {} --variant {label}", text(&path)))
            .fails(complaint);
    }
}
