//! Upstreams that are flat, change their links, or name their folders in their own way.

use reqwest::Method;

use crate::support::*;

fn page_of(mock: &Mock, folder: &str, wheels: &[Package]) -> Answer {
    let mut links = String::from("<a href='../'>..</a>");
    for wheel in wheels {
        mock.on(
            &format!("{folder}/{}", wheel.filename),
            Answer::of(wheel.bytes()),
        );
        links.push_str(&format!("<a href='{0}'>{0}</a>", wheel.filename));
    }
    Answer::of(links).header("content-type: text/html")
}

#[test]
fn a_flat_folder_is_told_by_its_answer_and_fetched_once_for_all_names() {
    let (app, mock) = (TestApp::start(), Mock::new());
    let wheels: Vec<Package> = (0..20)
        .map(|number| Package::pure(&format!("part{number}-1")))
        .collect();
    mock.on("/rocm-rel-7/", page_of(&mock, "/rocm-rel-7", &wheels));
    offer_names(&mock, "/simple", &["other"]);
    let set = app.run(&format!(
        "channel set main --upstream {0}/rocm-rel-7 --upstream {0}/simple",
        mock.url
    ));
    assert_has(&set.err, "/rocm-rel-7/ is a flat page of files.");
    assert_has(&set.err, "/simple/ is a simple index.");
    let before = mock.requests("/rocm-rel-7").len();
    for number in 0..20 {
        assert_eq!(app.versions(&format!("/simple/part{number}/")), "1");
    }
    assert_eq!(mock.requests("/rocm-rel-7").len(), before + 1);
    app.get(&app.links("/simple/part7/")[0])
        .has_bytes(&wheels[7].bytes());
}

#[test]
fn a_flat_folder_that_was_down_when_it_was_set_is_read_later() {
    let mock = Mock::new();
    mock.on(
        "/flat/",
        page_of(&mock, "/flat", &[Package::pure("kern-1")]),
    );
    mock.set_down(true);
    let app = TestApp::start();
    assert_has(
        &app.run(&format!("channel set main --upstream {}/flat", mock.url))
            .err,
        "Check its URL",
    );
    mock.set_down(false);
    assert_eq!(app.versions("/simple/kern/"), "1");
}

#[test]
fn a_projects_own_folder_counts_before_the_files_beside_it() {
    let (mock, wheel) = (Mock::new(), Package::pure("kern-2"));
    let root =
        "<a href='Kern/'>Kern/</a><a href='kern-1-py3-none-any.whl'>kern-1-py3-none-any.whl</a>";
    mock.on("/", Answer::of(root));
    offer(&mock, "", "kern", &[&wheel]);
    assert_eq!(
        pulling_from(Setup::new(), &mock.url).versions("/simple/kern/"),
        "2"
    );
}

#[test]
fn a_view_finds_the_folder_that_pytorch_has_for_it() {
    let mock = Mock::new();
    let rocm = Package::pure("torch-2.6.0+rocm6.2.4");
    offer(&mock, "/whl/rocm6.2.4", "torch", &[&rocm]);
    offer(
        &mock,
        "/whl/cu128",
        "torch",
        &[&Package::pure("torch-2.7.0+cu128")],
    );
    let upstream = format!("torch={}/whl/{{accelerator}}", mock.url);
    let app = pulling_from(Setup::new(), &upstream);
    assert_eq!(app.versions("/main/cu12/simple/torch/"), "2.7.0+cu128");
    let link = app.links("/main/rocm6.2.4/simple/torch/").remove(0);
    // A lock file asks for no page.
    pulling_from(Setup::new(), &upstream)
        .get(&link)
        .has_bytes(&rocm.bytes());
    app.get("/main/+t4/simple/torch/")
        .is(404, "this view has no accelerator");
}

#[test]
fn a_link_goes_on_working_when_its_upstream_adds_a_hash() {
    let (mock, wheel) = (Mock::new(), Package::pure("kern-1"));
    let plain = format!("<a href='../{0}'>{0}</a>", wheel.filename);
    mock.on("/kern/", Answer::of(plain));
    let app = pulling_from(Setup::new(), &mock.url);
    let link = app.links("/simple/kern/").remove(0);
    offer(&mock, "", "kern", &[&wheel]);
    assert_eq!(app.versions("/simple/kern/"), "1");
    app.get(&link).has_bytes(&wheel.bytes());
}

#[test]
fn pip_reads_ranges_of_a_wheel_whose_size_no_page_gives() {
    let (installer, mock) = (need!(Installer::new()), Mock::new());
    let wheels = ["kern-1", "other-1"].map(|name| Package::pure(name).padded(1 << 20));
    offer(&mock, "", "kern", &[&wheels[0]]);
    offer(&mock, "", "other", &[&wheels[1]]);
    let app = pulling_from(Setup::new(), &mock.url);
    let head = app
        .request(Method::HEAD, &app.links("/simple/other/")[0])
        .reply()
        .ok();
    assert_eq!(
        head.header("content-length"),
        wheels[1].bytes().len().to_string()
    );
    let arguments = format!(
        "--use-feature=fast-deps kern -i {}",
        app.index_url(ADMIN, "/simple")
    );
    assert_eq!(installer.install("pip", &arguments), [&*wheels[0].filename]);
}

#[test]
fn what_was_fetched_shows_in_usage_and_once_kept_on_the_root_page() {
    let (mock, wheel) = (Mock::new(), Package::pure("kern-1"));
    offer(&mock, "", "kern", &[&wheel]);
    let app = pulling_from(Setup::new(), &mock.url);
    app.get(&app.links("/simple/kern/")[0]).ok();
    eventually("it is counted", || {
        app.json("usage")[0]["cached_upstream_bytes"] == wheel.bytes().len()
    });
    assert!(!app.get("/simple/").ok().text().contains("kern"));
    app.cli("pin kern==1");
    app.get("/simple/").is(200, "kern/");
}

#[test]
fn a_secret_in_a_file_may_change_while_the_server_runs() {
    let (mock, setup) = (Mock::new(), Setup::new());
    offer(&mock, "", "kern", &[&Package::pure("kern-1")]);
    let file = write(setup.path("token"), "morning\n");
    mock.ask_for_password("aws", "morning");
    let upstream = mock.url.replace("://", "://aws:${WHEELYARD_SECRET_AWS}@");
    let app = pulling_from(
        setup.env("WHEELYARD_SECRET_AWS_FILE", text(&file)),
        &upstream,
    );
    assert_eq!(app.versions("/simple/kern/"), "1");
    mock.ask_for_password("aws", "evening");
    app.get("/simple/absent/").is(502, "401");
    write(&file, "\u{feff}evening\r\n");
    app.get("/simple/lacking/").is(404, "No upstream has it");
}

#[test]
fn gitlab_is_imported_by_a_projects_path() {
    let (app, mock) = (TestApp::start(), Mock::new());
    let by_path = "/api/v4/projects/acme%2Fkern/packages/pypi/simple";
    let by_number = "/api/v4/projects/7/packages/pypi/simple";
    let list = format!("<a href='{}{by_number}/kern'>kern</a>", mock.url);
    mock.on(
        &format!("{by_path}/"),
        Answer::of(list).header("content-type: text/html"),
    );
    let wheel = Package::pure("kern-1");
    let file = format!(
        "/api/v4/projects/7/packages/pypi/files/ab/{}",
        wheel.filename
    );
    mock.on(&file, Answer::of(wheel.bytes()));
    let page = format!("<a href='{}{file}'>{}</a>", mock.url, wheel.filename);
    mock.on(
        &format!("{by_path}/kern"),
        Answer::of(page).header("content-type: text/html"),
    );
    app.cli(&format!("import {}{by_path}/ --to main", mock.url));
    assert_eq!(app.versions("/simple/kern/"), "1");
}
