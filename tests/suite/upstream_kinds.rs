//! The indexes that teams really have as upstreams: real servers, and mocks of those that cannot be run.

use crate::support::*;

const NUMPY: &str = "numpy-2.0-py3-none-any.whl";

fn install(installer: &Installer, app: &TestApp, index: &str, requirements: &str) -> Vec<String> {
    let arguments = format!("{requirements} -i {}", app.index_url(ADMIN, index));
    let builds = installer.install("pip", &arguments);
    assert_eq!(installer.install("uv pip", &arguments), builds);
    builds
}

#[test]
fn a_real_devpi_and_a_real_pypiserver_are_upstreams() {
    let installer = need!(Installer::new());
    let ours =
        Package::named("Acme_Tools-1.0+cu118-py3-none-any.whl").field("Requires-Dist: numpy");
    let devpi = need!(OtherIndex::devpi(&[&ours]));
    let pypiserver = need!(OtherIndex::pypiserver("md5", &[&Package::named(NUMPY)]));
    let app = pulling_from(Setup::new(), &format!("{} {}", devpi.url, pypiserver.url));
    assert_eq!(
        install(&installer, &app, "/main/cu118", "acme-tools"),
        [&*ours.filename, NUMPY]
    );
    app.get("/simple/absent/").is(404, "No upstream has it");
    drop((devpi, pypiserver));
    assert_eq!(
        install(&installer, &app, "/main/cu118", "acme-tools"),
        [&*ours.filename, NUMPY]
    );
}

/// A tree in a bucket, which answers 403 for all that it lacks. Nightlies have no hashes, and `.metadata` is not always there.
#[test]
fn pytorchs_index_with_the_guides_patterns() {
    let (installer, pytorch, public) = (need!(Installer::new()), Mock::new(), Mock::new());
    let [torch, triton, metrics, client] = [
        "torch-2.9.0.dev1+cu128",
        "pytorch_triton-3.4.0+gitf7888497",
        "torchmetrics-1.7",
        "tritonclient-2.5",
    ]
    .map(|name| Package::named(&format!("{name}-py3-none-any.whl")));
    let torch = torch.field("Requires-Dist: pytorch-triton");
    pytorch.on("*", Answer::status(403));
    for (project, folder, wheel) in [
        ("torch", "/whl/nightly/cu128", &torch),
        ("pytorch-triton", "/whl/nightly", &triton),
    ] {
        let path = format!("{folder}/{}", wheel.filename.replace('+', "%2B"));
        let hash = sha256(wheel.metadata.as_bytes());
        let anchor = format!(
            "<a href=\"{path}\" data-core-metadata=\"sha256={hash}\">{}</a><br/>",
            wheel.filename
        );
        let page = format!(
            "<!DOCTYPE html>\n<html><body><h1>Links for {project}</h1>{anchor}</body></html>\n<!--TIMESTAMP 1-->"
        );
        pytorch.on(&format!("/whl/nightly/cu128/{project}/"), Answer::of(page));
        pytorch.on(&path, Answer::of(wheel.bytes()));
    }
    offer(&public, "", "torchmetrics", &[&metrics]);
    offer(&public, "", "tritonclient", &[&client]);
    offer(
        &public,
        "",
        "pytorch-triton",
        &[&Package::named("pytorch_triton-9-py3-none-any.whl")],
    );
    let guide = include_str!("../../docs/guides/upstreams.md");
    let patterns = guide
        .split_once("=$PYTORCH")
        .unwrap()
        .0
        .rsplit('"')
        .next()
        .unwrap();
    let app = pulling_from(
        Setup::new(),
        &format!(
            "{patterns}={}/whl/nightly/{{accelerator}} {}",
            pytorch.url, public.url
        ),
    );
    let builds = install(
        &installer,
        &app,
        "/main/cu128",
        "--pre torch torchmetrics tritonclient",
    );
    assert_eq!(
        builds,
        [triton, torch, metrics, client].map(|wheel| wheel.filename)
    );
    app.get("/main/cu128/torchaudio/")
        .is(404, "No upstream has it");
}

/// Only HTML, below a long path, with links that climb out of it. Downloads may be sent on to a bucket.
#[test]
fn artifactory() {
    let (installer, mock, bucket, wheel) = (
        need!(Installer::new()),
        Mock::new(),
        Mock::new(),
        Package::named(NUMPY),
    );
    let (root, file) = (
        "/artifactory/api/pypi/virtual",
        format!("packages/numpy/2.0/{NUMPY}"),
    );
    let page = format!(
        "<html><head><title>Simple Index</title><meta name=\"api-version\" value=\"2\" /></head><body>\n\
         <a href=\"../../{file}#sha256={}\" rel=\"internal\" data-requires-python=\"&gt;=3.9\" >{NUMPY}</a><br/></body></html>",
        sha256(&wheel.bytes())
    );
    mock.ask_for_password("ci@example.org", "key");
    mock.on(
        &format!("{root}/simple/numpy/"),
        Answer::of(page).header("content-type: text/html"),
    );
    mock.on(
        &format!("{root}/{file}"),
        Answer::status(302).header(&format!("location: {}/ab?Signature=1", bucket.url)),
    );
    bucket.on("/ab", Answer::of(wheel.bytes()));
    let app = pulling_from(
        Setup::new(),
        &format!(
            "{}{root}/simple",
            mock.url.replace("://", "://ci%40example.org:key@")
        ),
    );
    assert_eq!(install(&installer, &app, "/simple", "numpy"), [NUMPY]);
    assert_eq!(
        app.json_page("/simple/numpy/").json()["files"][0]["requires-python"],
        ">=3.9"
    );
    app.get("/simple/absent/").is(404, "No upstream has it");
}

/// Files lie below the project's page, and the password is a long token that lasts twelve hours.
#[test]
fn codeartifact_with_its_token_in_the_environment() {
    let (installer, mock, wheel) = (need!(Installer::new()), Mock::new(), Package::named(NUMPY));
    let page = format!(
        "<h1>Links for numpy</h1><a href=\"2.0/{NUMPY}#sha256={}\">{NUMPY}</a>",
        sha256(&wheel.bytes())
    );
    mock.on("/pypi/team/simple/numpy/", Answer::of(page));
    mock.on(
        &format!("/pypi/team/simple/numpy/2.0/{NUMPY}"),
        Answer::of(wheel.bytes()),
    );
    let [morning, evening] =
        ["eyJtb3JuaW5n", "eyJldmVuaW5n"].map(|start| format!("{}/+=@:#", start.repeat(100)));
    mock.ask_for_password("aws", &morning);
    let upstream = format!(
        "{}/pypi/team/simple/",
        mock.url.replace("://", "://aws:${WHEELYARD_SECRET_AWS}@")
    );
    let app = pulling_from(
        Setup::new().env("WHEELYARD_SECRET_AWS", &morning),
        &upstream,
    );
    assert_eq!(install(&installer, &app, "/simple", "numpy"), [NUMPY]);
    mock.ask_for_password("aws", &evening);
    assert_eq!(install(&installer, &app, "/simple", "numpy"), [NUMPY]);
    app.get("/simple/absent/").is(502, "it answered 401");

    let app = app.kill().env("WHEELYARD_SECRET_AWS", &evening).start();
    app.get("/simple/absent/").is(404, "No upstream has it");
    assert_eq!(
        (
            install(&installer, &app, "/simple", "numpy"),
            mock.requests(".whl").len()
        ),
        (vec![NUMPY.to_owned()], 1)
    );
    assert!(!format!("{:?}{}", contents(&app.database_url()), app.log()).contains("eyJ"));

    let lead = app
        .setup
        .clone()
        .set("token", &app.token("lead --role admin --channel main"));
    lead.run(&format!("channel set main --upstream {upstream}elsewhere"))
        .fails("Only an admin of every channel");
    lead.run("channel set main --cooldown 1d").ok();
    app.run(&format!(
        "channel set main --upstream {}",
        upstream.replace("AWS", "TYPO")
    ))
    .fails("is not set on the server");
    app.run(&format!(
        "channel set main --upstream {}",
        upstream.replace("SECRET_AWS", "ADMIN_TOKEN")
    ))
    .fails("WHEELYARD_SECRET_");
}

/// One page for several projects, with absolute links, paths as their text, and no hashes.
#[test]
fn jaxs_page_of_links() {
    let (installer, mock, public) = (need!(Installer::new()), Mock::new(), Mock::new());
    let wheels = [
        "jaxlib-0.4.29+cuda11.cudnn86",
        "jaxlib-0.4.29+cuda12.cudnn91",
        "jax_cuda12_plugin-0.4.29",
    ]
    .map(|name| Package::named(&format!("{name}-py3-none-any.whl")));
    let anchor = |wheel: &Package| {
        let path = format!("cuda/{}", wheel.filename);
        [path.clone(), path.replace('+', "%2B")]
            .iter()
            .for_each(|path| mock.on(&format!("/{path}"), Answer::of(wheel.bytes())));
        format!("<a href=\"{}/{path}\">{path}</a><br>\n", mock.url)
    };
    let page = format!(
        "<html><body>{}</body></html>",
        wheels.iter().map(anchor).collect::<String>()
    );
    mock.on("/jax_cuda_releases.html", Answer::of(page));
    offer(
        &public,
        "",
        "jax",
        &[&Package::named("jax-0.4.29-py3-none-any.whl").field("Requires-Dist: jaxlib")],
    );
    let app = pulling_from(
        Setup::new(),
        &format!("{}/jax_cuda_releases.html {}", mock.url, public.url),
    );
    assert_eq!(
        install(&installer, &app, "/simple", "jax"),
        ["jax-0.4.29-py3-none-any.whl", &wheels[1].filename]
    );
    assert_eq!(app.listed("/main/cu11/jaxlib/"), [&*wheels[0].filename]);
    assert_eq!(
        app.listed("/simple/jax-cuda12-plugin/"),
        [&*wheels[2].filename]
    );

    for answer in [Answer::status(404), Answer::of("<html>Sign in</html>")] {
        mock.on("/jax_cuda_releases.html", answer);
        assert_eq!(app.listed("/simple/jaxlib/").len(), 2);
        app.get("/simple/other/")
            .is(502, "jax_cuda_releases.html failed");
    }
}
