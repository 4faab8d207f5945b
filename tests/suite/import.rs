//! `import`, from other indexes and from folders.

use serde_json::{Value, json};

use crate::support::*;

const JSON: &str = "content-type: application/vnd.pypi.simple.v1+json";

fn wheel(name_and_version: &str) -> Package {
    Package::named(&format!("{name_and_version}-py3-none-any.whl"))
}

fn native(name_and_version: &str) -> Package {
    Package::named(&format!("{name_and_version}-cp312-cp312-linux_x86_64.whl"))
}

fn links(hrefs: &[&str]) -> Answer {
    Answer::of(
        hrefs
            .iter()
            .map(|href| format!("<a href='{href}'>link</a>"))
            .collect::<String>(),
    )
}

fn upload_time(app: &TestApp, page: &str, package: &Package) -> String {
    app.link(page, &package.filename)["upload-time"]
        .as_str()
        .unwrap()
        .to_owned()
}

/// Kills the import at its fourth file, and runs it again.
fn import_in_two_goes(index: &OtherIndex, packages: &[Package]) -> TestApp {
    let (app, url) = (TestApp::start(), url::Url::parse(&index.url).unwrap());
    let trap = Trap::before(&url.origin().ascii_serialization(), 4);
    let line = format!("import {}{}/ --jobs 1", trap.url, url.path());
    trap.kill_when_it_hangs(app.command(&line), || {});
    assert_eq!(app.cli(&line), "3 new, 3 present, 0 refused\n");
    assert_eq!(app.cli(&line), "0 new, 6 present, 0 refused\n");
    assert_eq!(trap.downloads(), 6 + 1);
    packages.iter().for_each(|package| {
        app.get(&package.path_in("main"))
            .has_bytes(&package.bytes())
    });
    app
}

fn six_packages() -> [Package; 6] {
    [
        "Acme.Tools-1.0",
        "Acme.Tools-1.1",
        "kern-1.0+cu118",
        "kern-1.0+cu128",
        "kern-2.0",
        "six-1.0",
    ]
    .map(wheel)
}

#[test]
fn a_real_pypiserver_is_imported_with_its_times_although_the_command_is_killed() {
    let packages = six_packages();
    let pypiserver = need!(OtherIndex::pypiserver("md5", &packages.each_ref()));
    for (at, package) in packages.iter().enumerate() {
        set_modified(
            &pypiserver.home.path().join(&package.filename),
            &format!("202{at}-01-02T03:04:05Z"),
        );
    }
    let app = import_in_two_goes(&pypiserver, &packages);
    for (at, package) in packages.iter().enumerate() {
        let page = format!(
            "/simple/{}/",
            package
                .filename
                .split('-')
                .next()
                .unwrap()
                .to_lowercase()
                .replace('.', "-")
        );
        assert_eq!(
            upload_time(&app, &page, package),
            format!("202{at}-01-02T03:04:05.000000Z")
        );
    }
}

#[test]
fn a_real_devpi_is_imported_with_its_times_although_the_command_is_killed() {
    let packages = six_packages();
    let devpi = need!(OtherIndex::devpi(&packages.each_ref()));
    let app = import_in_two_goes(&devpi, &packages);
    for package in &packages[2..5] {
        let version = package.filename.split('-').nth(1).unwrap();
        let release = client().get(devpi.url.replace("+simple", &format!("kern/{version}")));
        let release = release.header("accept", "application/json").reply().json();
        let logged = release["result"]["+links"][0]["log"][0]["when"]
            .as_array()
            .unwrap()
            .iter();
        let [year, month, day, hour, minute, second] = logged
            .map(|part| part.as_u64().unwrap())
            .collect::<Vec<_>>()[..]
        else {
            panic!("{release}")
        };
        let logged = format!("{year}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}Z");
        let imported = upload_time(&app, "/simple/kern/", package);
        let [logged, ours] =
            [&logged, &imported].map(|time| time.parse::<jiff::Timestamp>().unwrap().as_second());
        // devpi reads its clock once for the file and once for its log.
        assert!(
            (logged - ours).abs() <= 1 && imported.ends_with(".000000Z"),
            "{imported} for {logged}"
        );
    }
}

#[test]
fn times_and_yanks_are_kept_and_a_bad_file_stops_no_other() {
    let (app, source) = (TestApp::start(), Mock::new());
    let [good, yanked, damaged, gone, future] =
        [1, 2, 3, 4, 5].map(|version| wheel(&format!("kern-{version}")));
    let serve = |files: &[(&Package, Value)]| {
        let file = |(package, yanked): &(&Package, Value)| {
            let year = if package.filename == future.filename {
                2999
            } else {
                2021
            };
            json!({ "filename": package.filename, "url": format!("/f/{}", package.filename), "yanked": yanked,
                "hashes": { "sha256": sha256(&package.bytes()) }, "upload-time": format!("{year}-02-03T04:05:06.123456Z") })
        };
        let page = json!({ "name": "kern", "files": files.iter().map(file).collect::<Vec<_>>() });
        source.on("/simple/kern/", Answer::of(page.to_string()).header(JSON));
    };
    source.on(
        "/simple/",
        Answer::of(r#"{"projects": [{"name": "Kern"}]}"#).header(JSON),
    );
    for package in [&good, &yanked, &future, &damaged.clone().rebuilt(2)] {
        source.on(
            &format!("/f/{}", package.filename),
            Answer::of(package.bytes()),
        );
    }
    let (no, odd) = (json!(false), Package::named("kern-nightly.tar.gz"));
    let mut files = vec![(&yanked, json!("wrong <results>"))];
    files.extend([&good, &damaged, &gone, &future, &odd].map(|package| (package, no.clone())));
    serve(&files);
    let line = format!("import {}/simple/", source.url);
    assert_has(
        &app.run(&format!("{line} --dry-run")).out,
        "5 new, 0 present, 1 refused",
    );
    assert!(source.requests("/f/").is_empty());
    app.assert_no_project("/simple/kern/");

    let ran = app.run(&line).fails("3 new, 0 present, 3 refused");
    for reason in [
        "kern-3-py3-none-any.whl: It has sha256",
        "kern-4-py3-none-any.whl: http://",
        "with a PEP 440 version",
    ] {
        assert_has(&ran.out, reason);
    }
    assert_eq!(
        upload_time(&app, "/simple/kern/", &good),
        "2021-02-03T04:05:06.123456Z"
    );
    assert!(upload_time(&app, "/simple/kern/", &future) <= app.now());
    assert_eq!(
        app.link("/simple/kern/", &yanked.filename)["yanked"],
        "wrong <results>"
    );

    source.on(
        &format!("/f/{}", damaged.filename),
        Answer::of(damaged.bytes()),
    );
    serve(&[(&good, json!(true)), (&damaged, no.clone()), (&future, no)]);
    assert_eq!(app.json(&line)["new"], json!([damaged.filename]));
    assert_eq!(
        app.offered("/simple/kern/"),
        [&*damaged.filename, &*future.filename]
    );
    assert_eq!(source.requests(&good.filename).len(), 1);

    app.cli("delete kern==3 --yes");
    assert_eq!(app.cli(&line), "0 new, 2 present, 1 deleted, 0 refused\n");
    assert_eq!(source.requests(&damaged.filename).len(), 2);
}

#[test]
fn credentials_go_to_the_sources_origin_alone_and_are_never_shown() {
    let (app, source, bucket) = (TestApp::start(), Mock::new(), Mock::new());
    let [near, sent_on, far] = ["kern-1", "kern-2", "kern-3"].map(wheel);
    source.ask_for_password("ci@example.org", "p/ss:word");
    let far_link = format!("{}/{}?signature=hush", bucket.url, far.filename);
    source.on(
        "/links.html",
        links(&[&near.filename, &sent_on.filename, &far_link]),
    );
    source.on(&format!("/{}", near.filename), Answer::of(near.bytes()));
    source.on(
        &format!("/{}", sent_on.filename),
        Answer::status(302).header(&format!("location: {}/2", bucket.url)),
    );
    bucket.on("/2", Answer::of(sent_on.bytes()));
    let url = |login: &str| {
        format!(
            "import {}/links.html",
            source.url.replace("://", &format!("://{login}"))
        )
    };
    app.run(&url("")).fails("in the URL or in .netrc");
    let wrong = app
        .run(&url("ci:hush@"))
        .fails("Check the user and the password");
    let ran = app
        .run(&url("ci%40example.org:p%2Fss:word@"))
        .fails("2 new, 0 present, 1 refused");

    bucket.on(&format!("/{}", far.filename), Answer::of(far.bytes()));
    let netrc = "\u{feff}# Ours\r\nmachine other login a password b\r\n\r\nmachine 127.0.0.1\r\n login ci@example.org\r\n password p/ss:word\r\n";
    write(app.path("home/.netrc"), netrc);
    let from_netrc = || app.command(&url("")).env("HOME", app.path("home")).run();
    assert_has(&from_netrc().ok(), "1 new, 2 present");
    write(app.path("home/.netrc"), "machine 127.0.0.1 login ci hush");
    let broken = from_netrc().fails(".netrc is not as");
    assert!(
        bucket
            .requests("GET")
            .iter()
            .all(|head| !head.contains("authorization"))
    );
    let all = [wrong, ran, broken].map(|ran| ran.out + &ran.err).concat() + &app.log();
    assert!(!all.contains("hush") && !all.contains("ss:word"), "{all}");
}

/// As PyTorch's: a list of folders, each a simple index, whose links lead into the folder or above it.
#[test]
fn a_folder_that_is_named_like_a_view_goes_to_that_view() {
    let (app, source) = (TestApp::start(), Mock::new());
    let builds = [1, 2].map(|number| native("xformers-1.0").rebuilt(number));
    let (labelled, pure) = (native("xformers-0.9+cpu"), wheel("cpu-1.0"));
    source.on(
        "/whl/",
        links(&[
            "../",
            "?C=N",
            "cu118/",
            "cu121/index.html",
            "cpu/",
            "https://elsewhere.invalid/",
        ]),
    );
    source.on(
        "/whl/cpu/",
        links(&[&pure.filename, &native("cpu-2.0").filename]),
    );
    for package in [&pure, &native("cpu-2.0")] {
        source.on(
            &format!("/whl/cpu/{}", package.filename),
            Answer::of(package.bytes()),
        );
    }
    for (page, build) in ["cu118/", "cu121/index.html"].into_iter().zip(&builds) {
        let (folder, other) = (
            format!("/whl/{}", &page[..5]),
            "/whl/xformers-0.9%2Bcpu-cp312-cp312-linux_x86_64.whl",
        );
        source.on(&format!("/whl/{page}"), links(&["xformers/"]));
        source.on(
            &format!("{folder}/xformers/"),
            links(&[&format!("../{}", build.filename), other]),
        );
        source.on(
            &format!("{folder}/{}", build.filename),
            Answer::of(build.bytes()),
        );
        source.on(other, Answer::of(labelled.bytes()));
    }
    assert_has(
        &app.cli(&format!("import {}/whl/ --project xformers", source.url)),
        "3 new, 1 present, 0 refused",
    );
    for (view, build) in ["cu118", "cu121"].into_iter().zip(&builds) {
        assert_eq!(
            app.links(&format!("/main/{view}/simple/xformers/")),
            [build.path_in("main")]
        );
    }
    assert_eq!(
        app.listed("/main/cpu/simple/xformers/"),
        [&*labelled.filename]
    );
    app.cli(&format!("import {}/whl/", source.url));
    assert_eq!(app.listed("/main/cu118/simple/cpu/").len(), 2);
}

#[test]
fn an_index_without_a_list_needs_its_projects_named() {
    let (app, source, public) = (TestApp::start(), Mock::new(), Mock::new());
    offer(
        &source,
        "/pypi/simple",
        "acme-tools",
        &[&wheel("acme_tools-1")],
    );
    offer(&public, "", "six", &[&wheel("six-1")]);
    source.on(
        "/pypi/simple/six/",
        Answer::status(303).header(&format!("location: {}/six/", public.url)),
    );
    source.on(
        "/pypi/simple/locked/",
        Answer::status(302).header("location: /login"),
    );
    source.on(
        "/login",
        Answer::of("<form>Sign in</form><a href='/login/help'>Help</a>"),
    );
    let line = format!("import {}/pypi/simple", source.url);
    app.run(&line).fails("name each with --project");
    app.run(&format!("{line} --project acme-*"))
        .fails("name each with --project");
    let ran = app
        .run(&format!(
            "{line} --project Acme_Tools,six --project absent,locked"
        ))
        .fails("1 new, 0 present, 5 refused");
    [
        "absent: The source has no wheel",
        "such as a sign-in form",
        "It leads to another index",
    ]
    .iter()
    .for_each(|why| assert_has(&ran.out, why));
    app.get("/simple/six/").is(404, "");

    // Artifactory's list has no last slashes.
    source.on(
        "/pypi/simple",
        Answer::status(302).header("location: /pypi/simple/"),
    );
    source.on("/pypi/simple/", links(&["acme-tools"]));
    source.on(
        "/pypi/simple/acme-tools",
        Answer::status(302).header("location: acme-tools/"),
    );
    assert_has(&app.cli(&line), "0 new, 1 present");
}

#[test]
fn a_source_that_answers_nonsense_ends_the_import_in_words() {
    let (app, source) = (
        Setup::new().set("max-file-size", "100KiB").start(),
        Mock::new(),
    );
    let import = |path: &str| app.run(&format!("import {}{path}", source.url));
    source.on("/form", Answer::of("<form>Sign in</form>"));
    import("/form").fails("The source has no such wheel or sdist");
    source.on("/json", Answer::of("[1, 2]").header(JSON));
    import("/json").fails("not that of a simple index");
    source.on("/circle", Answer::status(302).header("location: /circle"));
    import("/circle").fails("in a circle");
    source.on(
        "/many/",
        Answer::of(
            (0..50_001)
                .map(|number| format!("<a href='p{number}/'>"))
                .collect::<String>(),
        ),
    );
    import("/many/").fails("as a public index does");

    source.on(
        "/files/",
        links(&["a-1.zip", "b-1.zip", "c-1-py2.7.egg", "..%2F..%2Fd-1.zip"]),
    );
    source.on("/files/a-1.zip", Answer::of("<html>Not found</html>"));
    source.on(
        "/files/b-1.zip",
        Answer::of(vec![0; 1 << 20]).without_length(),
    );
    let ran = import("/files/")
        .fails("0 new, 0 present, 3 refused")
        .fails("passed over c-1-py2.7.egg");
    assert_has(&ran.out, "b-1.zip: It is over 100 KiB");
    source.on("*", links(&["deeper/"]));
    import("/endless/").fails("folders deep");

    let names: Vec<String> = (0..200)
        .map(|number| format!("/locked/k-{number}.zip"))
        .collect();
    source.on(
        "/locked/",
        links(&names.iter().map(String::as_str).collect::<Vec<_>>()),
    );
    source.on("*", Answer::status(401));
    import("/locked/").fails("so the rest was not tried");
    assert!(source.requests("/locked/k-").len() < 100);
    assert_eq!(app.stored(), 0);
}

#[test]
fn a_folders_mtimes_are_the_upload_times() {
    let app = TestApp::start();
    let (placed, sdist) = (native("kern-1.0"), Package::named("tide-tables-1.0.tar.gz"));
    set_modified(
        &placed.save_in(app.path("old/cu118")),
        "2019-05-06T07:08:09Z",
    );
    sdist.save_in(app.path("old/sources"));
    wheel("hidden-1").save_in(app.path("old/.cache"));
    let as_publisher = app
        .command("import old")
        .env("WHEELYARD_TOKEN", app.token("ci --role publish"))
        .run();
    as_publisher.fails("maintain");
    app.run("import absent").fails("Cannot read absent");
    app.run("import old --project tide-tables,typo")
        .fails("typo: The source has no")
        .fails("1 new, 0 present, 1 refused");
    let inside = app
        .command("import .")
        .current_dir(app.path("old/cu118"))
        .run();
    assert_has(&inside.err, &format!("new       cu118/{}", placed.filename));
    assert_eq!(
        upload_time(&app, "/main/cu118/simple/kern/", &placed),
        "2019-05-06T07:08:09.000000Z"
    );
    assert!(app.listed("/main/cu128/simple/kern/").is_empty());

    placed.clone().rebuilt(2).save_in(app.path("old/cu118"));
    app.run("import old").fails("File already exists");
    assert_has(
        &app.run("import old --skip-existing").err,
        "keeps its other bytes",
    );
    app.get(&placed.path_in("main")).has_bytes(&placed.bytes());
}

#[test]
fn what_retention_has_removed_is_not_imported_again() {
    let app = TestApp::start();
    for version in [1, 2] {
        set_modified(
            &wheel(&format!("kern-{version}.dev1")).save_in(app.path("old")),
            &format!("202{version}-01-01T00:00:00Z"),
        );
    }
    app.cli("import old");
    app.cli("channel set main --keep-last 1");
    app.cli("prune --yes");
    assert_has(&app.cli("import old"), "0 new, 2 present");
    assert_eq!(app.offered("/simple/kern/").len(), 1);
}

#[test]
fn wheels_are_relabelled_on_the_way() {
    let (app, source, installer) = (TestApp::start(), Mock::new(), need!(Installer::new()));
    let renamed = wheel("attn-1.0+cu12").with_bytes(wheel("attn-1.0").bytes());
    offer(&source, "", "attn", &[&renamed]);
    let line = format!("import {}/attn/ --relabel", source.url);
    assert_has(&app.cli(&line), "1 new");
    assert_has(&app.cli(&line), "1 present");
    assert_eq!(
        installer
            .install(
                "pip",
                &format!("attn==1.0+cu12 -i {}", app.index_url(ADMIN, "/simple"))
            )
            .len(),
        1
    );
}

#[test]
fn every_folder_of_a_web_servers_listing_is_read() {
    let app = TestApp::start();
    for (at, folder) in ["old wheels", "_archive", "v1.0~rc", "a:b/deeper"]
        .into_iter()
        .enumerate()
    {
        native(&format!("kern-{at}")).save_in(app.path("site/cpu").join(folder));
    }
    write(app.path("site/cpu/README.txt"), "Our wheels");
    std::fs::create_dir(app.path("site/cpu/empty")).unwrap();
    let (url, _server) = need!(serve_folder(&app.path("site")));
    app.cli(&format!("channel create pulling --upstream {url}/cpu/"));
    let one = app.run(&format!(
        "import {url}/cpu/_archive/{} --to main/cu128",
        native("kern-1").filename
    ));
    assert_has(&one.err, "The source is an upstream of pulling");
    assert_eq!(
        app.cli(&format!("import {url}/cpu/ --to main/cu128")),
        "3 new, 1 present, 0 refused\n"
    );
    assert_eq!(app.listed("/main/cu128/simple/kern/").len(), 4);
}
