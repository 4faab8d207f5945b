//! Real publishers and installers.

use crate::support::*;

/// A project that every publisher accepts, with its wheel already built.
fn project(installer: &Installer, name: &str) -> Package {
    let (home, wheel) = (
        installer.home.path(),
        Package::named(&format!("{name}-1.0-py3-none-any.whl")),
    );
    let pyproject = format!(
        "[project]\nname = '{name}'\nversion = '1.0'\ndescription = 'A test'\nrequires-python = '>=3'\n\
         [build-system]\nrequires = ['flit_core']\nbuild-backend = 'flit_core.buildapi'\n"
    );
    write(home.join("pyproject.toml"), pyproject);
    write(
        home.join(format!("{name}.py")),
        format!("BUILD = {:?}\n", wheel.filename),
    );
    wheel.save_in(home.join("dist"));
    wheel
}

#[test]
fn six_publishers_publish_and_can_be_run_again() {
    let app = TestApp::start();
    let (token, url) = (app.token("ci --role publish"), format!("{}/main/", app.url));
    for line in [
        format!("twine upload --repository-url {url} -u __token__ -p {token} dist/*"),
        format!("uv publish --publish-url {url} --token {token}"),
        format!("poetry publish -n -r ours -u __token__ -p {token}"),
        format!("pdm publish --no-build -r {url} -u __token__ -P {token}"),
        format!("hatch publish -n -r {url} -u __token__ -a {token}"),
        "flit publish --format wheel".to_owned(),
    ] {
        let (installer, name) = (
            need!(Installer::new()),
            format!("by_{}", line.split(' ').next().unwrap()),
        );
        let wheel = project(&installer, &name);
        let settings = [
            ("POETRY_REPOSITORIES_OURS_URL", &*url),
            ("FLIT_INDEX_URL", &url),
            ("FLIT_USERNAME", "__token__"),
            ("FLIT_PASSWORD", &token),
        ];
        for _ in 0..2 {
            installer
                .command(&line)
                .envs(settings)
                .env("SOURCE_DATE_EPOCH", "1700000000")
                .run()
                .ok();
        }
        assert_eq!(
            app.listed(&format!("/simple/{}/", name.replace('_', "-"))),
            [wheel.filename],
            "{line}"
        );
    }
}

#[test]
fn publishers_show_our_reasons() {
    let (installer, app) = (need!(Installer::new()), TestApp::start());
    let wheel = project(&installer, "kern").rebuilt(2).padded(20 << 20);
    app.publish("/", &[&wheel.filename]);
    wheel.save_in(installer.home.path().join("dist"));
    for client in [
        "twine upload dist/* --repository-url",
        "uv publish --publish-url",
    ] {
        let publish = |query: &str, token: &str| {
            installer
                .command(&format!(
                    "{client} {}/main/{query} -u __token__ -p {token}",
                    app.url
                ))
                .run()
        };
        publish("", ADMIN).fails("File already exists");
        publish("", "wrong").fails("This needs a valid token");
        publish("?skip_existing=true", ADMIN).ok();
    }
}

#[test]
fn installers_need_a_token_and_follow_dependencies() {
    let (installer, app) = (need!(Installer::new()), TestApp::start());
    app.upload(
        "/",
        &Package::named("Kern-1.0+cu118-py3-none-any.whl").field("Requires-Dist: lib.core>=1"),
    )
    .ok();
    app.publish(
        "/",
        &[
            "lib_core-1.0-py3-none-any.whl",
            "lib_core-2.0-py3-none-any.whl",
        ],
    );
    app.cli("yank lib-core==2.0");
    let (token, expected) = (
        app.token("reader --role read"),
        [
            "Kern-1.0+cu118-py3-none-any.whl",
            "lib_core-1.0-py3-none-any.whl",
        ],
    );
    for client in ["pip", "uv pip"] {
        for path in ["/simple/", "/main"] {
            assert_eq!(
                installer.install(
                    client,
                    &format!("kern --index-url {}", app.index_url(&token, path))
                ),
                expected
            );
        }
        installer
            .try_install(
                client,
                &format!("kern --index-url {}/main/simple/", app.url),
            )
            .0
            .fails("kern");
    }

    let home = installer.home.path();
    let source = format!(
        "[[tool.poetry.source]]\nname = 'ours'\nurl = '{}/main/simple/'\npriority = 'primary'\n",
        app.url
    );
    write(
        home.join("pyproject.toml"),
        format!(
            "[tool.poetry]\npackage-mode = false\n[tool.poetry.dependencies]\npython = '>=3.9'\nkern = '*'\n{source}"
        ),
    );
    installer.command("uv venv .venv").run().ok();
    let login = [
        ("POETRY_HTTP_BASIC_OURS_USERNAME", "__token__"),
        ("POETRY_HTTP_BASIC_OURS_PASSWORD", &token),
    ];
    installer
        .command("poetry install -n")
        .envs(login)
        .run()
        .ok();
    let builds = clean_command(home.join(".venv/bin/python"))
        .args([
            "-c",
            "import kern, lib_core; print(kern.BUILD, lib_core.BUILD)",
        ])
        .run()
        .ok();
    assert_eq!(builds.trim(), expected.join(" "));
}

#[test]
fn a_matrix_from_concurrent_jobs_installs_as_the_right_build_from_each_view() {
    const VIEWS: [&str; 6] = ["cu92", "cu102", "cu113", "cu118", "cu121", "cu128"];
    let (installer, app) = (need!(Installer::new()), TestApp::start());
    let name = |view: &str, python: &str| {
        format!("kern-1.0+{view}-{python}-{python}-manylinux2014_x86_64.whl")
    };
    let jobs = VIEWS.map(|view| {
        for python in ["cp310", "cp311", "cp312", "cp313"] {
            Package::named(&name(view, python)).save_in(installer.home.path().join(view));
        }
        let mut twine = installer.command(&format!(
            "twine upload --repository-url {}/main/ -u __token__ -p {ADMIN} {view}/*",
            app.url
        ));
        Stopper(twine.stdout(std::process::Stdio::null()).spawn().unwrap())
    });
    assert!(
        jobs.into_iter()
            .all(|mut job| job.0.wait().unwrap().success())
    );
    app.cli(&format!(
        "matrix kern --expect {}:cp310,cp311,cp312,cp313",
        VIEWS.join(",")
    ));
    for view in VIEWS {
        let wanted = format!(
            "kern --python-version 3.12 --only-binary :all: --index-url {}",
            app.index_url(ADMIN, &format!("/main/{view}"))
        );
        assert_eq!(
            installer.install("pip", &format!("{wanted} --platform manylinux2014_x86_64")),
            [name(view, "cp312")]
        );
        assert_eq!(
            installer.install(
                "uv pip",
                &format!("{wanted} --python-platform x86_64-manylinux2014")
            ),
            [name(view, "cp312")]
        );
    }
}

#[test]
fn find_links_reaches_a_wheel_by_its_label() {
    let (installer, app) = (need!(Installer::new()), TestApp::start());
    let wheels = [
        "colossalai-0.1.10+torch1.11cu11.3-py3-none-any.whl",
        "colossalai-0.1.10+torch1.12cu11.6-py3-none-any.whl",
    ];
    app.publish("/", &wheels);
    let install = |wanted: &str, path| {
        installer.install(
            "pip",
            &format!("{wanted} --no-index -f {}", app.index_url(ADMIN, path)),
        )
    };
    assert_eq!(
        install("colossalai==0.1.10+torch1.11cu11.3", "/main/+links/"),
        wheels[..1]
    );
    assert_eq!(
        install("colossalai", "/main/cu113/torch1.11/+links/"),
        wheels[..1]
    );
}

#[test]
fn versions_are_read_and_ordered_as_packaging_does() {
    use proptest::strategy::{Strategy, ValueTree};
    const VERSIONS: &str = "v?([01]!)?[0-2]0?(\\.[0-2]){0,2}([._]?(a|b|rc|c|alpha|pre|RC|x)[._]?[0-2]?)?([._]?(post|rev|r)[0-2]?)?([._]?dev[0-2]?)?(\\+[a-c0-9.]{1,4})?";
    const ORACLE: &str = "import sys\nfrom packaging.version import Version, InvalidVersion\nvalid = []\nfor text in sys.argv[1:]:\n \
        try: valid.append((Version(text), f'kern-{text}-py3-none-any.whl'))\n except InvalidVersion: pass\nfor _, name in sorted(valid): print(name)";
    let (python, app) = (need!(tool("python")), Setup::embedded().start());
    let mut runner = proptest::test_runner::TestRunner::deterministic();
    let versions: std::collections::BTreeSet<String> = (0..300)
        .map(|_| VERSIONS.new_tree(&mut runner).unwrap().current())
        .collect();
    for version in &versions {
        app.upload(
            "/",
            &Package::named(&format!("kern-{version}-py3-none-any.whl")),
        );
    }
    // Equal versions come in the order of their filenames on both sides.
    let expected = clean_command(python)
        .args(["-c", ORACLE])
        .args(&versions)
        .run()
        .ok();
    assert!((150..versions.len()).contains(&expected.lines().count()));
    assert_eq!(
        app.listed("/simple/kern/"),
        expected.lines().collect::<Vec<_>>()
    );
}
