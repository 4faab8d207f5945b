//! `mirror`, from lock files that the real tools write.

use serde_json::json;
use sha2::Digest;

use crate::support::*;

const PROJECT: &str = "[project]\nname = 'app'\nversion = '1'\nrequires-python = '>=3.9,<4'\n\
    dependencies = ['kern[fast]', \"colorama; sys_platform == 'win32'\"]\n";

fn wheel(name_and_version: &str) -> Package {
    Package::named(&format!("{name_and_version}-py3-none-any.whl"))
}

fn linux() -> String {
    format!("linux_{}", std::env::consts::ARCH)
}

/// A hosted `kern` needs `six`, and for an extra `numpy`, which has a wheel for each of three machines.
struct World {
    app: TestApp,
    upstream: Mock,
    installer: Installer,
    for_linux: Package,
}

impl World {
    fn new() -> Option<Self> {
        let (installer, upstream) = (Installer::new()?, Mock::new());
        let [for_linux, windows, pypy] = [
            format!("py3-none-{}", linux()),
            "py3-none-win_amd64".to_owned(),
            format!("pp39-pypy39_pp73-{}", linux()),
        ]
        .map(|tags| Package::named(&format!("numpy-2-{tags}.whl")));
        offer(
            &upstream,
            "",
            "numpy",
            &[
                &wheel("numpy-1"),
                &for_linux,
                &windows,
                &pypy,
                &Package::named("numpy-2.tar.gz"),
            ],
        );
        offer(&upstream, "", "six", &[&wheel("six-1")]);
        offer(&upstream, "", "colorama", &[&wheel("colorama-1")]);
        let app = pulling_from(Setup::new(), &upstream.url);
        app.cli("channel set main --public");
        let needs =
            "Provides-Extra: fast\nRequires-Dist: six\nRequires-Dist: numpy; extra == 'fast'";
        app.upload("/", &wheel("kern-1").field(needs)).ok();
        write(installer.home.path().join("pyproject.toml"), PROJECT);
        Some(Self {
            app,
            upstream,
            installer,
            for_linux,
        })
    }

    fn run(&self, line: &str) {
        self.installer
            .command(line)
            .env("UV_DEFAULT_INDEX", format!("{}/simple", self.app.url))
            .run()
            .ok();
    }

    fn file(&self, name: &str) -> String {
        text(&self.installer.home.path().join(name)).to_owned()
    }

    fn kept(&self) -> Vec<String> {
        let files = self.app.json("list --upstream");
        let kept = files
            .as_array()
            .unwrap()
            .iter()
            .filter(|file| file["kept"] == true);
        kept.map(|file| file["filename"].as_str().unwrap().to_owned())
            .collect()
    }
}

#[test]
fn a_uv_lock_crosses_an_air_gap() {
    let world = need!(World::new());
    let World {
        app,
        installer,
        upstream,
        ..
    } = &world;
    world.run("uv lock");
    world.run("uv export --no-emit-project -o requirements.txt");
    let (lock, requirements) = (world.file("uv.lock"), world.file("requirements.txt"));
    app.run(&format!("export out --lock {lock}"))
        .fails("Run 'wheelyard mirror'");
    let line = format!(
        "mirror {lock} --python cp311 --python cp312 --platform {}",
        linux()
    );
    assert_eq!(app.cli(&line), "2 new, 0 present, 1 hosted, 0 refused\n");
    upstream.set_down(true);
    assert_eq!(app.cli(&line), "0 new, 2 present, 1 hosted, 0 refused\n");
    app.publish(
        "/",
        &["kern-2-py3-none-any.whl", "other-1-py3-none-any.whl"],
    );
    assert_has(
        &app.cli(&format!("export out --lock {lock}")),
        "2 new, 1 present, 0 refused",
    );

    let (folder, address) = (app.path("out"), app.address().to_owned());
    let expected = [
        "kern-1-py3-none-any.whl",
        &world.for_linux.filename,
        "six-1-py3-none-any.whl",
    ];
    app.signal(rustix::process::Signal::KILL);
    eventually("the first server has gone", || {
        std::net::TcpStream::connect(&address).is_err()
    });
    let arguments = format!(
        "--require-hashes -r {requirements} --index-url file://{}/simple",
        text(&folder)
    );
    assert_eq!(installer.install("pip", &arguments), expected);

    // It has the first one's address, as it would have its name inside the gap.
    let far = Setup::new().set("listen", &address).start();
    assert_has(&far.cli(&format!("import {}", text(&folder))), "3 new");
    let arguments = format!(
        "--require-hashes -r {requirements} --index-url {}",
        far.index_url(ADMIN, "/simple")
    );
    assert_eq!(installer.install("uv pip", &arguments), expected);
    far.cli("channel set main --public");
    installer.command("uv sync --frozen").run().ok();
}

#[test]
fn each_tools_lock_file_keeps_the_same_files() {
    let world = need!(World::new());
    world.run("uv lock");
    world.run("uv export -o pylock.toml");
    world.run("uv export -o exported.txt");
    world.run("uv pip compile pyproject.toml --universal --no-strip-extras -o plain.txt");
    world.run(&format!(
        "pip lock kern[fast] -i {}/simple -o pylock.pip.toml",
        world.app.url
    ));
    world.run(&format!("poetry source add main {}/simple/", world.app.url));
    world.run("poetry lock");
    let plain = std::fs::read_to_string(world.file("plain.txt"))
        .unwrap()
        .replace('\n', "\r\n");
    let utf16: Vec<u8> = "\u{feff}"
        .encode_utf16()
        .chain(plain.encode_utf16())
        .flat_map(u16::to_le_bytes)
        .collect();
    write(world.file("in folder/powershell.txt"), utf16);
    write(
        world.file("outer.txt"),
        "-r 'in folder/powershell.txt'\n-e git+https://example.invalid/a.git#egg=alpha\n",
    );
    for name in [
        "uv.lock",
        "pylock.toml",
        "exported.txt",
        "outer.txt",
        "pylock.pip.toml",
        "poetry.lock",
    ] {
        let ran = world.app.run(&format!(
            "mirror {} --python 3.12 --platform {}",
            world.file(name),
            linux()
        ));
        assert_eq!(
            ran.out, "2 new, 0 present, 1 hosted, 0 refused\n",
            "{name}: {}",
            ran.err
        );
        assert_eq!(
            ran.err.contains("passed over alpha: It is a git entry"),
            name == "outer.txt"
        );
        assert_eq!(
            world.kept(),
            [&world.for_linux.filename, "six-1-py3-none-any.whl"],
            "{name}"
        );
        world.app.cli("unpin numpy six");
    }
    let both = world.app.json(&format!(
        "mirror {} {}",
        world.file("poetry.lock"),
        world.file("uv.lock")
    ));
    assert_eq!(
        both["counts"],
        json!({ "new": 6, "present": 0, "hosted": 1, "refused": 0 })
    );
    let for_mac = world.app.run(&format!(
        "mirror {} --platform macosx_14_0_arm64",
        world.file("uv.lock")
    ));
    assert_has(
        &for_mac.err,
        "numpy==2 has only an sdist for macosx_14_0_arm64",
    );
    world
        .app
        .run(&format!("mirror {}", world.file("pyproject.toml")))
        .fails("Run 'uv lock'");
}

#[test]
fn only_what_has_its_locked_hash_is_kept() {
    let World { app, upstream, .. } = &need!(World::new());
    let (six, bare, large) = (
        wheel("six-1"),
        wheel("bare-1"),
        wheel("large-1").padded(300_000),
    );
    upstream.on(
        "/bare/",
        Answer::of(format!("<a href='/{0}'>{0}</a>", bare.filename)),
    );
    upstream.on(&format!("/{}", bare.filename), Answer::of(bare.bytes()));
    offer(upstream, "", "large", &[&large]);
    offer(
        upstream,
        "",
        "winonly",
        &[&Package::named("winonly-1-py3-none-win32.whl")],
    );
    let mirror = |lines: &str| {
        write(app.path("pins.txt"), lines);
        app.run("mirror pins.txt --platform linux_x86_64")
    };
    for hash in [format!("sha256:{}", "0".repeat(64)), "sha512:00".to_owned()] {
        let ran = mirror(&format!(
            "six==1 --hash={hash}\nbare==1 --hash={hash}\nkern==1 --hash={hash}"
        ));
        assert_eq!(
            ran.fails("0 new, 0 present, 3 refused")
                .out
                .matches("does not have the locked hash")
                .count(),
            3
        );
    }
    let sha512 = hex::encode(sha2::Sha512::digest(six.bytes()));
    assert_has(
        &mirror(&format!(
            "six==1 --hash=sha512:{sha512}\nbare==1 --hash=sha256:{}",
            sha256(&bare.bytes())
        ))
        .ok(),
        "2 new",
    );

    app.cli("channel set main --block numpy==1");
    let ran =
        mirror("numpy==1\nabsent==1\nwinonly==1\nlarge==1").fails("1 new, 0 present, 3 refused");
    [
        "'wheelyard why numpy",
        "There is no project absent",
        "no file for linux_x86_64",
    ]
    .iter()
    .for_each(|why| assert_has(&ran.out, why));
    for platform in ["linux", "linux_amd64", "x86_64-unknown-linux-gnu"] {
        app.run(&format!("mirror pins.txt --platform {platform}"))
            .fails("is not a platform tag");
    }
    // On another platform than its wheels', that Python would need the sdist.
    write(app.path("pins.txt"), "numpy==2");
    assert_has(
        &app.run("mirror pins.txt --python cp312").err,
        "new       numpy-2.tar.gz",
    );
    assert_has(
        &app.run("channel set main --block numpy-1.0").err,
        "For one release, write PROJECT==VERSION",
    );
    mirror("six==1\nnumpy>=2").fails("Run 'uv pip compile pins.txt");
    write(app.path("pins.txt"), "six==1");
    app.command("mirror pins.txt")
        .env("WHEELYARD_TOKEN", app.token("ci --role promote"))
        .run()
        .fails("maintain");
}

#[test]
fn a_file_larger_than_the_cache_is_kept_and_many_may_ask_at_once() {
    let (mock, large) = (Mock::new(), wheel("large-1").padded(400_000));
    offer(&mock, "", "large", &[&large]);
    let app = pulling_from(Setup::new().set("upstream-cache-size", "200KiB"), &mock.url);
    write(app.path("pins.txt"), "large==1");
    std::thread::scope(|scope| {
        (0..8).for_each(|_| drop(scope.spawn(|| app.cli("mirror pins.txt"))))
    });
    mock.set_down(true);
    app.get(&app.links("/simple/large/")[0])
        .has_bytes(&large.bytes());
}

/// As on PyTorch's index: torch has a label, and xformers has one name for all its builds, here even without a hash.
#[test]
fn each_accelerator_keeps_its_own_build() {
    let (mock, name) = (Mock::new(), "xformers-1-cp312-cp312-linux_x86_64.whl");
    let builds = [("cu118", 1), ("cu128", 2)]
        .map(|(view, number)| (view, Package::named(name).rebuilt(number)));
    for (view, build) in &builds {
        offer(
            &mock,
            &format!("/{view}"),
            "torch",
            &[&wheel(&format!("torch-2+{view}"))],
        );
        mock.on(
            &format!("/{view}/xformers/"),
            Answer::of(format!("<a href='../{name}'>{name}</a>")),
        );
        mock.on(&format!("/{view}/{name}"), Answer::of(build.bytes()));
    }
    let app = pulling_from(Setup::new(), &format!("{}/{{accelerator}}", mock.url));
    write(app.path("torch.txt"), "torch==2+cu118\ntorch==2+cu128");
    assert_has(
        &app.run("mirror torch.txt --channel main/cu128").err,
        "torch==2+cu118: It is built for cu118, not cu128",
    );
    assert_has(&app.cli("mirror torch.txt"), "1 new, 1 present");
    for (view, _) in &builds {
        write(
            app.path("pins.txt"),
            format!("--index-url https://example.invalid/whl/{view}\nxformers==1"),
        );
        assert_has(&app.cli("mirror pins.txt"), "1 new");
    }
    app.cli("export out");
    let far = TestApp::start();
    assert_has(
        &far.cli(&format!("import {}", text(&app.path("out")))),
        "4 new",
    );
    for (server, (view, build)) in [&app, &far]
        .into_iter()
        .flat_map(|server| builds.iter().map(move |one| (server, one)))
    {
        let links = server.links(&format!("/main/{view}/simple/xformers/"));
        assert_eq!(links.len(), 1);
        server.get(&links[0]).has_bytes(&build.bytes());
    }
    app.get("/main/cu126/simple/xformers/").is(404, "");
}

#[test]
fn a_wheel_that_is_locked_by_url_is_carried_with_its_hash_checked() {
    let world = need!(World::new());
    let World { app, installer, .. } = &world;
    let (host, attn) = (Mock::new(), wheel("attn-2"));
    host.on(&format!("/{}", attn.filename), Answer::of(attn.bytes()));
    let pin = |digits: &str| format!("attn @ {}/{}#sha256={digits}", host.url, attn.filename);

    write(app.path("wrong.txt"), pin(&"0".repeat(64)));
    app.run("export wrong --lock wrong.txt")
        .fails("do not have the locked hash");
    write(app.path("pins.txt"), pin(&sha256(&attn.bytes())));
    assert_has(
        &app.run("mirror pins.txt").err,
        "'wheelyard export' fetches it",
    );
    assert_has(&app.cli("export out --lock pins.txt"), "1 new, 0 present");
    let attn = attn.clone().rebuilt(2);
    host.on(&format!("/{}", attn.filename), Answer::of(attn.bytes()));
    write(app.path("pins.txt"), pin(&sha256(&attn.bytes())));
    assert_has(&app.cli("export out --lock pins.txt"), "1 new, 0 present");
    let page = std::fs::read_to_string(app.path("out/simple/attn/index.html")).unwrap();
    assert_eq!(page.matches("#sha256=").count(), 1);
    assert_has(&page, &sha256(&attn.bytes()));
    host.set_down(true);
    assert_has(&app.cli("export out --lock pins.txt"), "0 new, 1 present");

    // Another lock file adds to the folder, and takes nothing from it.
    write(app.path("other.txt"), "kern==1");
    app.cli("export out --lock other.txt");
    let arguments = format!("attn --index-url file://{}/simple", text(&app.path("out")));
    assert_eq!(installer.install("pip", &arguments), [attn.filename]);
}

#[test]
fn a_view_need_not_offer_the_build_that_is_locked_for_no_extra() {
    let World { app, upstream, .. } = &need!(World::new());
    offer(upstream, "", "torch", &[&wheel("torch-2+cu128")]);
    let package = |version: &str, marker: &str| {
        format!(
            "[[packages]]\nname = 'torch'\nmarker = \"{marker}\"\nwheels = [{{ name = 'torch-{version}-py3-none-any.whl' }}]\n"
        )
    };
    let lock = |plain_marker: &str| {
        let packages = [
            package("2+cu128", "'cu128' in extras"),
            package("2", plain_marker),
        ];
        write(
            app.path("pylock.toml"),
            format!("lock-version = '1.0'\n{}", packages.concat()),
        );
        app.run("mirror pylock.toml --channel main/cu128 --python cp312")
    };
    let ran = lock("'cu128' not in extras");
    assert_has(&ran.err, "passed over torch-2-py3-none-any.whl");
    assert_has(&ran.ok(), "1 new, 0 present, 0 refused");
    lock("python_version >= '3'").fails("does not offer it");
}
