//! A page that names a file gives the command that installs it, and changes no choice in silence.

use crate::support::*;

/// The text of the first element after `start`.
fn text_after(page: &str, start: &str) -> Option<String> {
    let text = page.split_once(start)?.1.split('<').next()?;
    let entities = [("&#39;", "'"), ("&#34;", "\""), ("&#38;", "&")];
    let decode = |text: String, (entity, sign)| str::replace(&text, entity, sign);
    Some(entities.into_iter().fold(text.to_owned(), decode))
}

fn upload_read(app: &TestApp, builds: &[(&str, &str)]) {
    for (release, library) in builds {
        app.upload("/", &Package::built(release, library)).ok();
    }
    app.cli("inspect *>=0 --channel main");
}

fn browse(app: &TestApp, page: &str) -> Option<Browser> {
    let browser = Browser::new(false)?;
    browser.sign_in(&app.url, "", ADMIN);
    browser.open(&format!("{}/ui/{page}", app.url));
    Some(browser)
}

#[test]
fn over_random_matrices_and_choices_the_command_gets_the_file_that_is_named() {
    let installer = need!(Installer::new());
    let app = TestApp::start();
    let mut dice = Dice::new();
    let mut installs = 0;
    for project in ["one", "two", "three", "four"] {
        for _ in 0..24 {
            let version = dice.word("1.0 1.1 2.0rc1");
            let label = dice.word("- - +cpu +cu121 +cu128 +cu128torch2.8 +rocm6.2");
            let place = if label == "-" {
                dice.word("/ /main/cu121/ /main/cu128/")
            } else {
                "/"
            };
            let tags = dice.word("cp311-cp311 cp312-cp312 cp310-abi3 py3-none");
            let platform = dice.word("manylinux_2_17_x86_64 manylinux_2_28_x86_64");
            let name = format!(
                "{project}-{version}{}-{tags}-{platform}.whl",
                label.trim_matches('-')
            );
            let library = match label {
                "+cpu" => "plain.so",
                "+rocm6.2" => "rocm-plain.so",
                _ => dice.word("cu12-sm75-sm80.so cu12-sm80-sm90.so"),
            };
            // Files may share a name, so each says where it is.
            let build = format!("BUILD = \"{name} in {place}\"\n");
            let wheel = Package::named(&name)
                .library("_C.so", library)
                .member("place.py", build);
            if app.upload(place, &wheel).status == 200 && dice.word("keep keep keep yank") == "yank"
            {
                app.cli(&format!(
                    "yank {name} --channel main{}",
                    place.trim_start_matches("/main").trim_end_matches('/')
                ));
            }
        }
        app.cli(&format!("inspect {project}>=0 --channel main"));
        for _ in 0..12 {
            let python = dice.word("11 12 13");
            let gpu = dice.word("any t4 h100 mi300x");
            let version = dice.word("1.0 1.1 2.0rc1");
            let accelerator = dice.pick(&["", "", "cu121", "cu128", "cpu", "none"]);
            let choice = format!(
                "?version={version}&python=cp3{python}&gpu={gpu}&accelerator={accelerator}"
            );
            let open = |query: &str| app.get(&format!("/ui/main/{project}/{query}")).ok().text();
            let mut page = open(&choice);
            let nearest = page
                .split_once("Nearest: <a href=\"")
                .map(|(_, rest)| rest.split('"').next().unwrap().replace("&#38;", "&"));
            if let Some(link) = &nearest {
                page = open(link);
                assert!(page.contains("id=\"picked\""), "{choice}: {link}");
            }
            let Some(named) = text_after(&page, "id=\"picked\">") else {
                continue;
            };
            if !page.contains(&format!("#python-cp3{python}\" aria-current=\"true\"")) {
                continue;
            }
            assert!(gpu == "any" || !named.contains("+cpu"), "{choice}: {named}");
            let command = text_after(&page, "<pre>uv pip install ").unwrap();
            assert!(
                gpu == "any" || command.contains(&format!("/+{gpu}/")),
                "{command}"
            );
            let arguments = command
                .replace(['\'', '"'], "")
                .replace("$WHEELYARD_TOKEN", ADMIN);
            let machine =
                format!("--python-version 3.{python} --python-platform x86_64-manylinux_2_28");
            let got = installer.install("uv pip", &format!("{arguments} {machine}"));
            assert!(
                got.contains(&named),
                "{project} {choice}: {command} gave {got:?}, not {named}"
            );
            let has_place = |place: &str| got.contains(&format!("{named} in /main/{place}/"));
            if !named.contains('+') && accelerator.starts_with("cu") && nearest.is_none() {
                assert!(has_place(accelerator), "{project} {choice}: {got:?}");
            }
            installs += 1;
        }
    }
    assert!(installs >= 15, "{installs}");
}

#[test]
fn a_gpu_is_kept_until_it_is_cleared_and_never_leads_to_a_cpu_build() {
    let app = TestApp::start();
    upload_read(
        &app,
        &[
            ("kern-1.0+cu126", "cu12-sm75-sm80.so"),
            ("kern-1.5+cu121", "cu12-sm75-sm80.so"),
            ("kern-2.0+cu126", "cu12-sm80-sm90.so"),
            ("kern-2.0+cpu", "plain.so"),
            ("thin-1.0+cu126", "plain.so"),
            ("thin-1.0+rocm6.2", "plain.so"),
        ],
    );
    let browser = need!(browse(&app, "main/kern/"));
    browser.follow("#gpu-t4");
    assert_has(
        &browser.text(".picker .notice"),
        "No build of this release runs on t4",
    );
    assert_has(
        &browser.text(".picker .notice p"),
        "Nearest: kern-1.5+cu121",
    );
    browser.follow(".picker .notice a");
    assert_has(&browser.text(".moved"), "Accelerator has changed to cu121");
    assert_has(&browser.text(".picker pre"), "/main/cu121/+t4/simple/");

    browser.open(&format!("{}/ui/main/kern/", app.url));
    assert_has(
        &browser.text(".picker"),
        "No build of this release runs on t4",
    );
    browser.open(&format!("{}/ui/main/thin/", app.url));
    assert_has(&browser.text("#picked"), "thin-1.0+cu126");
    assert_has(&browser.text(".moved"), "your last choice with cu121");
    browser.follow("[id='accelerator-rocm6.2']");
    assert_has(&browser.text(".picker .notice"), "does not run on t4");
    browser.follow("#gpu-any");
    assert_has(&browser.text("#picked"), "thin-1.0+rocm6.2");
    browser.open(&format!("{}/ui/main/kern/", app.url));
    assert_has(&browser.text("#picked"), "kern-2.0+cu126");
}

#[test]
fn the_nearest_build_and_the_newest_versions_are_found_beyond_those_on_the_page() {
    let app = TestApp::start();
    app.cli("channel create nightly");
    app.cli("channel create all --include nightly,main");
    upload_read(&app, &[("kern-0.1+cu126", "cu12-sm75-sm80.so")]);
    for number in 1..=70 {
        let wheel = Package::built(&format!("kern-1.{number}+cu126"), "cu12-sm80-sm90.so");
        app.upload("/", &wheel).ok();
        app.publish_pure("/nightly/", &format!("kern-2.0.dev{number}"));
    }
    app.cli("inspect kern>=0 --channel main");
    app.get("/ui/main/kern/?gpu=t4")
        .is(200, "<code>kern-0.1+cu126");
    app.get("/ui/all/kern/").is(200, ">2.0.dev70</a>");
}

#[test]
fn a_missing_cell_leads_to_its_own_last_build_and_all_is_said_without_tooltips() {
    let app = TestApp::start();
    upload_read(
        &app,
        &[
            ("kern-1.0+cu121", "cu12-sm75-sm80.so"),
            ("kern-1.0+cu128", "cu12-sm80-sm90.so"),
            ("kern-2.0+cu128", "cu12-sm80-sm90.so"),
        ],
    );
    let browser = need!(browse(&app, "main/kern/"));
    browser.use_screen(360, false);
    let top = browser.run("return document.querySelector('.matrix').getBoundingClientRect().top");
    assert!(top.as_f64().unwrap() < 800.0, "{top}");
    for (summary, words) in [
        ("In words", "Last built in 1.0"),
        ("In words", "2.0: lacks cu121"),
        ("Why, for cu128", "t4: no, "),
        ("As figures", &format!("{}: 0", &app.now()[..10])),
    ] {
        let details = format!("//details[starts-with(summary, '{summary}')]");
        if !browser.text(&details).contains('\n') {
            browser.click(&format!("{details}/summary"));
        }
        assert_has(&browser.text(&details), words);
    }
    browser.follow(".matrix .mark.missing");
    assert_has(&browser.text("#picked"), "kern-1.0+cu121");
}

#[test]
fn the_set_up_knows_the_whole_channel_and_says_what_it_lacks() {
    let app = TestApp::start();
    app.cli("channel create amd");
    let fillers: Vec<String> = (0..55).map(|number| format!("a{number}-1")).collect();
    app.publish_pure("/", &fillers.join(" "));
    app.publish_pure("/", "z-1+rocm6.2 z-1+cu126torch2.7 z-1+cu126torch2.8");
    app.publish_pure("/amd/", "z-1+rocm6.2");
    app.get("/ui/main/").is(200, "/main/cu126/simple/");
    let browser = need!(browse(&app, "+setup?channel=main"));
    assert_has(&browser.text(".notice"), "Without a torch");
    browser.follow("#for-cu126");
    browser.follow("[id='with-torch2.7']");
    assert_has(
        &browser.text(".snippet pre"),
        "/main/cu126/torch2.7/simple/",
    );
    browser.press("amd");
    assert_has(&browser.text(".notice"), "amd has no builds for cu126");
    assert_has(&browser.text(".snippet pre"), "/amd/rocm6.2/simple/");
    browser.press("main");
    browser.follow("#on-mi300x");
    assert_has(&browser.text(".notice"), "cu126 builds do not use mi300x");
    assert_has(
        &browser.text(".snippet pre"),
        "/main/rocm6.2/+mi300x/simple/",
    );
}

#[test]
fn a_page_of_the_past_says_so_and_offers_no_file_that_is_gone() {
    let app = TestApp::start();
    app.publish_pure("/", "kern-1.0 kern-2.0");
    app.cli("snapshot create good");
    app.cli("delete kern==2.0 --yes");
    let page = app
        .get("/ui/main@good/kern/")
        .is(200, "as it was at good")
        .text();
    assert_has(&page, "it has been deleted since");
    assert_has(&page, "Nearest: <a href=\"?version=1.0");
    assert!(!page.contains("pip install") && !page.contains("✓<span"));
}

#[test]
fn search_and_filters_take_what_people_paste() {
    let app = TestApp::start();
    app.add_user("ops --role maintain");
    app.publish_pure("/", "kern-1.2.0+cu126 kern-1.3.0+cu113 leftpad-1.2");
    app.run_as(&app.log_in("ops"), "yank kern==1.2.0").ok();
    app.get(&app.links("/simple/leftpad/")[0]).ok();
    let get = |page: &str, text: &str| app.get(&format!("/ui/{page}={}", text.replace('+', "%2B")));
    for text in [
        "cuda 12.6",
        "cu11.3",
        "Kern 1.2.0",
        "kern[all]>=1",
        "kern-1.2.0+cu126-py3-none-any.whl",
    ] {
        get("?q", text).is(200, "1 project for");
    }
    get("?q", "kern 1.2.0 cuda").is(200, "kern/?version=1.2.0&#38;accelerator=cu126");
    get("?q", "kern 9").is(200, "lists no 9");
    get("?q", "CUDA 13.0").is(200, "It looked for: builds for cu130");
    get("+activity?actor", "Ops").is(200, "user:ops");
    let activity = get("+activity?project", "KERN 1.2.0")
        .is(200, "Read as kern==1.2.0")
        .text();
    assert!(activity.contains("kern-1.2.0") && !activity.contains("kern-1.3.0"));
    get("+usage?project", "leftpad-1.2").is(200, "1 download");
    get("+usage?project", "leftpad-1.3").is(200, "Read as leftpad==1.3");
}

#[test]
fn an_upstreams_project_has_its_verdicts_a_block_and_who_has_it() {
    let (app, mock) = (TestApp::start(), Mock::new());
    let wheels =
        ["kern-1.0", "kern-2.0"].map(|release| Package::built(release, "cu12-sm80-sm90.so"));
    offer(&mock, "", "kern", &[&wheels[0], &wheels[1]]);
    app.cli(&format!("channel set main --upstream {}", mock.url));
    let links = app.links("/simple/kern/");
    for link in &links {
        app.get(link).ok();
    }
    let browser = need!(browse(&app, "?q=kern"));
    browser.follow("#fetched a");
    assert_has(&browser.text(".picker pre"), "'kern==2.0'");
    assert_has(&browser.text("#gpus"), "no\nno\nyes");
    browser.follow("#gpu-t4");
    assert_has(&browser.text(".picker .notice"), "does not run on t4");
    browser.follow("#gpu-h100");
    assert_has(&browser.text(".picker pre"), "/main/+h100/simple/");
    browser.follow("#block");
    browser.press("Block kern==2.0");
    assert_has(&browser.text(".news"), "fetched it: 1 credential");
    assert_has(
        &browser.text(".picker"),
        "None of its fetched files is offered",
    );
    app.get(&links[1]).is(403, "blocked");
    browser.follow("#unblock");
    browser.press("Unblock kern");
    app.get(&links[1]).ok();
    browser.follow("#who");
    assert_has(&browser.text(".rows"), "token:admin");
}
