//! Which wheels are taken from a lock file, and how they are fetched.

use super::*;

const PROJECT: &str = r#"[project]
name = "app"
version = "1"
requires-python = ">=3.9,<4"
dependencies = ["kit[fast]", "colorama; sys_platform == 'win32'"]
"#;
const CONFLICTS: &str = r#"
[project.optional-dependencies]
old = ["kern==1"]
new = ["kern==2"]
[tool.uv]
conflicts = [[{ extra = "old" }, { extra = "new" }]]
"#;

fn index() -> Mock {
    let index = Mock::new();
    let kit =
        Package::pure("kit-1").field("Provides-Extra: fast\nRequires-Dist: blas; extra == 'fast'");
    let blas = ["any", &linux(), "win_amd64"]
        .map(|platform| Package::named(&format!("blas-1-py3-none-{platform}.whl")));
    offer(&index, "", "kit", &[&kit]);
    offer(&index, "", "blas", &[&blas[0], &blas[1], &blas[2]]);
    offer(&index, "", "colorama", &[&Package::pure("colorama-1")]);
    offer(
        &index,
        "",
        "kern",
        &[&Package::pure("kern-1"), &Package::pure("kern-2")],
    );
    index
}

/// For each environment, its wheels.
fn wheels_in(ran: &Ran) -> Vec<Vec<String>> {
    assert_eq!(findings_in(ran), NOTHING);
    let report = report_of(ran);
    let environments = report["environments"].as_array().unwrap().iter();
    environments
        .map(|one| serde_json::from_value(one["wheels"].clone()).unwrap())
        .collect()
}

#[test]
fn each_tools_lock_file_gives_the_wheels_that_an_installer_takes() {
    let installer = need!(Installer::new());
    let index = index();
    let file = |name: &str| installer.home.path().join(name);
    write(file("pyproject.toml"), PROJECT);
    for line in [
        "uv lock",
        "uv export -o pylock.toml",
        "uv export --no-emit-project -o hashed.txt",
        &format!("poetry source add main {}/", index.url),
        "poetry lock",
    ] {
        installer
            .command(line)
            .env("UV_DEFAULT_INDEX", &index.url)
            .run()
            .ok();
    }
    let mut installed = installer.install(
        "uv pip",
        &format!("-r hashed.txt --index-url {}", index.url),
    );
    installed.sort();

    for name in ["uv.lock", "pylock.toml", "hashed.txt", "poetry.lock"] {
        let desk = Desk::with(&[]);
        let on = |platform: &str| {
            let line = format!(
                "{} --python cp312 --platform {platform} --json",
                text(&file(name))
            );
            wheels_in(&desk.command(&line).env("PIP_INDEX_URL", &index.url).run()).remove(0)
        };
        assert_eq!(on(&linux()), installed, "{name}");
        assert_eq!(
            on("win_amd64"),
            [
                "blas-1-py3-none-win_amd64.whl",
                "colorama-1-py3-none-any.whl",
                "kit-1-py3-none-any.whl"
            ],
            "{name}"
        );
    }
    let desk = Desk::with(&[]);
    desk.command(text(&file("hashed.txt")))
        .run()
        .fails("Give your index as --index-url");
}

#[test]
fn conflicting_extras_are_each_checked_alone_and_no_wheel_is_fetched_twice() {
    let installer = need!(Installer::new());
    let index = index();
    write(
        installer.home.path().join("pyproject.toml"),
        format!("{PROJECT}{CONFLICTS}"),
    );
    installer
        .command("uv lock")
        .env("UV_DEFAULT_INDEX", &index.url)
        .run()
        .ok();
    let fetched_by_uv = index.requests(".whl").len();
    let desk = Desk::with(&[]);
    let lock = installer.home.path().join("uv.lock");
    let check = |flags: &str| {
        desk.command(&format!(
            "{} --platform {} --json {flags}",
            text(&lock),
            linux()
        ))
        .run()
    };
    let kerns = |flags: &str| {
        let all = wheels_in(&check(flags)).into_iter();
        all.map(|wheels| {
            wheels
                .into_iter()
                .filter(|name| name.starts_with("kern"))
                .collect::<String>()
        })
        .collect::<Vec<_>>()
    };
    let (old, new) = ("kern-1-py3-none-any.whl", "kern-2-py3-none-any.whl");
    assert_eq!(kerns(""), ["", new, old]);
    assert_eq!(index.requests(".whl").len(), fetched_by_uv + 4);

    index.set_down(true);
    assert_eq!(kerns("--extra old"), [old]);
    assert_eq!(kerns("--extra old --extra new"), [new, old]);
    check("--extra gpu").fails("has no extra 'gpu'. It has new, old.");
}

#[test]
fn what_cannot_be_had_or_read_is_named() {
    let desk = Desk::with(&[
        &Package::pure("damaged-1").with_bytes("no archive"),
        &Package::pure("six-1"),
        &Package::named("source-1.tar.gz"),
        &Package::named("winonly-1-py3-none-win32.whl"),
    ]);
    let other_hash = format!("six==1\t--hash=sha256:{}", "0".repeat(64));
    let pins = format!(
        "absent==1 damaged==1 {other_hash} source==1 winonly==1 vcs@git+https://example.invalid/a.git"
    );
    assert_eq!(
        desk.findings(&pins, ""),
        [
            "error wheel absent",
            "error wheel damaged",
            "error wheel six",
            "error wheel winonly",
            "warning wheel vcs",
            "warning wheel source",
        ]
    );
    desk.command("dist")
        .run()
        .fails("No package is installed in dist");
}

#[test]
fn a_damaged_cache_is_read_again() {
    let desk = Desk::with(&[
        &Package::pure("a-1").member("x.py", "1"),
        &Package::pure("b-1").member("x.py", "2"),
    ]);
    assert_eq!(desk.findings("a==1 b==1", ""), ["warning overlap a b"]);
    let cached = files_below(&desk.path(".cache"));
    assert_eq!(cached.len(), 2);
    for path in cached {
        write(path, "{\"contents\":");
    }
    assert_eq!(desk.findings("a==1 b==1", ""), ["warning overlap a b"]);
}

#[test]
fn a_password_goes_only_to_its_origin_and_is_never_shown() {
    let (index, elsewhere) = (Mock::new(), Mock::new());
    let (near, far) = (Package::pure("near-1"), Package::pure("far-1"));
    offer(&index, "", "near", &[&near]);
    elsewhere.on(&format!("/{}", far.filename), Answer::of(far.bytes()));
    index.on(
        "/far/",
        Answer::of(format!(
            "<a href='{}/{1}'>{1}</a>",
            elsewhere.url, far.filename
        )),
    );
    // It would take the same password, so its refusal shows that it was not sent one.
    for mock in [&index, &elsewhere] {
        mock.ask_for_password("ada", "sesame");
    }
    let desk = Desk::with(&[]);
    write(desk.path(".netrc"), "default login ada password sesame");
    let flags = format!("--index-url {}", index.url.replace("://", "://ada:sesame@"));
    assert_eq!(desk.findings("near==1 far==1", &flags), ["error wheel far"]);
    let ran = desk.check("near==1 far==1", &flags).fails("answered 401");
    assert!(!format!("{}{}", ran.out, ran.err).contains("sesame"));
}

#[test]
fn each_index_that_requirements_name_is_asked_with_its_own_login() {
    let (main, own) = (Mock::new(), Mock::new());
    offer(&main, "", "six", &[&Package::pure("six-1")]);
    offer(&own, "/b", "kern", &[&Package::pure("kern-1+cpu")]);
    own.ask_for_password("bea", "two");
    let login = |text: &str| own.url.replace("://", &format!("://{text}@"));
    let desk = Desk::with(&[]);
    let pins = format!("--index-url={}/b six==1 kern==1", login("bea:two"));
    assert_eq!(
        desk.findings(&pins, &format!("--index-url {}", main.url)),
        NOTHING
    );
    let other_login = format!(
        "--index-url {} --find-links {}/b/kern/",
        main.url,
        login("bea:two")
    );
    assert_eq!(
        desk.findings(
            &format!("--index-url={}/b kern==1", login("al:one")),
            &other_login
        ),
        ["error wheel kern"]
    );
    desk.check("--index-url=https://${TOKEN}@example.invalid six==1", "")
        .fails("has a variable");
}

#[test]
fn a_locked_hash_is_checked_whatever_the_page_or_the_cache_says() {
    let index = Mock::new();
    let (a, b) = (Package::pure("a-1"), Package::pure("b-1"));
    offer(&index, "", "c", &[&Package::pure("c-1")]);
    let desk = Desk::with(&[&a, &b]);
    let flags = format!("--index-url {}", index.url);
    assert_eq!(desk.findings("a==1 b==1 c==1", &flags), NOTHING);
    let pins = format!(
        "b==1\t--hash=sha256:{} c==1\t--hash=sha512:00",
        sha256(&a.bytes())
    );
    assert_eq!(
        desk.findings(&pins, &flags),
        ["error wheel b", "error wheel c"]
    );
}

#[test]
fn a_lock_file_that_no_installer_takes_is_an_error() {
    let desk = Desk::with(&[&Package::pure("a-1"), &Package::pure("a-2")]);
    desk.check("a==1 a==2", "")
        .fails("It asks for both a==1 and a==2");
    assert_eq!(
        desk.findings("a==1 b@git+https://example.invalid/b;os_name=='nt'", ""),
        NOTHING
    );
    let lock = "lock-version = '1.0'\nenvironments = [\"os_name == 'nt'\"]\n\
        packages = [{ name = 'a', wheels = [{ path = 'dist/a-1-py3-none-any.whl' }] }]";
    write(desk.path("pylock.toml"), lock);
    desk.command("pylock.toml --platform win_amd64").run().ok();
    desk.command("pylock.toml --platform linux_x86_64")
        .run()
        .fails("only for other machines");
}

#[test]
fn an_installed_package_must_be_whole_and_for_the_machine() {
    let installer = need!(Installer::new());
    let desk = Desk::with(&[&Package::named(&format!("a-1-py3-none-{}.whl", linux()))]);
    let line = format!(
        "uv pip install a --no-index -f {} --target {}",
        text(&desk.path("dist")),
        text(&desk.path("site"))
    );
    installer.command(&line).run().ok();
    let on = |platform: &str| {
        findings_in(
            &desk
                .command(&format!("site --platform {platform} --json"))
                .run(),
        )
    };
    assert_eq!(on(&linux()), NOTHING);
    assert_eq!(on("linux_s390x"), ["error wheel a"]);
    std::fs::remove_file(desk.path("site/a.py")).unwrap();
    assert_eq!(on(&linux()), ["warning wheel a"]);
}

#[test]
fn a_page_of_json_may_name_its_charset() {
    let index = Mock::new();
    let wheel = Package::pure("kit-1");
    let file = serde_json::json!({ "filename": wheel.filename, "url": "/file", "hashes": {} });
    let page =
        serde_json::json!({ "meta": { "api-version": "1.0" }, "name": "kit", "files": [file] });
    let kind = "content-type: application/vnd.pypi.simple.v1+json; charset=utf-8";
    index.on("/kit/", Answer::of(page.to_string()).header(kind));
    index.on("/file", Answer::of(wheel.bytes()));
    assert_eq!(
        Desk::with(&[]).findings("kit==1", &format!("--index-url {}", index.url)),
        NOTHING
    );
}
