//! Actions on the web pages: each says what it will do, does just that, and says what it did.

use crate::support::*;

const OLD: &str = "kern-1.0+cu128-py3-none-any.whl";
const NEW: [&str; 2] = [
    "kern-1.1+cu118-py3-none-any.whl",
    "kern-1.1+cu128-py3-none-any.whl",
];

fn start() -> Option<(TestApp, Browser)> {
    let (browser, app) = (Browser::new(false)?, TestApp::start());
    app.publish("/", &[OLD, NEW[0], NEW[1]]);
    browser.sign_in(&app.url, "", ADMIN);
    browser.open(&format!("{}/ui/main/kern/", app.url));
    Some((app, browser))
}

fn confirm(browser: &Browser, link: &str) {
    browser.follow(link);
    browser.follow("main .primary");
}

#[test]
fn a_yank_stays_on_its_release_and_undo_leaves_an_earlier_yank() {
    let (app, browser) = need!(start());
    app.cli(&format!("yank {} --reason old", NEW[0]));
    confirm(&browser, "#yank");
    assert_has(&browser.text("h1"), "kern 1.1");
    assert_has(
        &browser.text(".news"),
        &format!("Yanked {} in main.", NEW[1]),
    );
    assert_has(&browser.text(".picker"), "That wheel is yanked");
    assert_eq!(
        browser.run("return document.querySelectorAll('#yank').length"),
        0
    );
    confirm(&browser, "#undo");
    assert_eq!(app.offered("/main/kern/"), [OLD, NEW[1]]);
    browser.open(&format!("{}/ui/main/kern/", app.url));
    assert!(
        !browser.text("main").contains("Unyanked"),
        "the message is shown once"
    );
}

#[test]
fn a_delete_names_pins_asks_again_for_a_new_file_and_can_be_undone() {
    let (app, browser) = need!(start());
    app.cli(&format!("pin {}", NEW[0]));
    browser.follow("#delete");
    assert_has(&browser.text(".dangerous .notice"), "Pinned");
    browser.fill("reason", "bad build");
    app.publish("/", &["kern-1.1.tar.gz"]);
    browser.press("Delete 2 files");
    assert_has(&browser.text(".news"), "have changed since");
    assert_eq!(app.listed("/main/kern/").len(), 4);

    browser.press("Delete 3 files");
    assert_has(&browser.text("h1"), "kern 1.1");
    assert_has(&app.cli("log -n 1"), "3 files (bad build)");
    confirm(&browser, "#undo");
    assert_has(
        &browser.text(".news"),
        "Undid the delete by token:admin in main: kern 1.1.",
    );
    assert_eq!(app.listed("/main/kern/").len(), 4);

    confirm(&browser, "//li[.//code='kern-1.1.tar.gz']//a[.='Delete']");
    assert_has(&browser.text("h1"), "kern 1.1");
    assert_has(&browser.text("main"), "Removed from this release");
}

#[test]
fn a_file_whose_name_is_also_placed_in_a_view_is_yanked_from_its_row() {
    let (app, browser) = need!(start());
    let wheel = Package::named("ops-1.0-cp312-cp312-linux_x86_64.whl");
    app.upload("/main/", &wheel).ok();
    app.upload("/main/cu118/", &wheel.clone().rebuilt(1)).ok();
    browser.open(&format!("{}/ui/main/ops/", app.url));
    confirm(
        &browser,
        "//*[@id='files']/li[not(.//span='cu118')]//a[.='Yank']",
    );
    let files = app.json("list ops");
    let yanked: Vec<_> = files
        .as_array()
        .unwrap()
        .iter()
        .filter(|file| file["yanked"] == true)
        .collect();
    assert!(
        yanked.len() == 1 && yanked[0]["placement"].is_null(),
        "{files}"
    );
}

#[test]
fn a_promotion_shows_holes_yanks_and_replacements_and_can_be_undone() {
    let (app, browser) = need!(start());
    app.cli("channel create stable --on-conflict replace");
    app.cli("channel create closed --only-from stable");
    app.publish("/", &["kern-1.0+cu121-py3-none-any.whl"]);
    let earlier = Package::named(NEW[1]).rebuilt(1);
    app.upload("/stable/", &earlier).ok();
    app.cli(&format!("yank {}", NEW[0]));
    browser.open(&format!("{}/ui/main/kern/", app.url));
    browser.follow("#promote");
    assert_eq!(
        browser
            .text("main .buttons")
            .split_whitespace()
            .collect::<Vec<_>>(),
        ["stable"]
    );
    browser.press("stable");
    for words in [
        "lacks builds that earlier releases have: cu121",
        "Yanked, and so",
        "Replacing other bytes",
    ] {
        assert_has(&browser.text("main"), words);
    }
    browser.press("Promote 2 files");
    assert_has(&browser.text("h1"), "stable / kern 1.1");
    confirm(&browser, "#undo");
    assert_eq!(app.offered("/stable/kern/"), [NEW[1]]);
    assert_eq!(app.links("/stable/kern/")[1], earlier.path_in("stable"));
}

#[test]
fn the_past_is_browsed_compared_and_rolled_back_to() {
    let (app, browser) = need!(start());
    browser.open(&format!("{}/ui/main/+history", app.url));
    browser.fill("name", "2026");
    browser.press("Make snapshot");
    browser.text("[name=name][value='2026'][aria-invalid]");
    browser.refill("name", "good");
    browser.press("Make snapshot");
    app.publish("/", &["kern-2.0.tar.gz"]);
    browser.press("Changes since");
    assert_has(&browser.text("main"), "added kern 2.0");

    browser.press("good");
    assert_has(&browser.text(".snippet pre"), "/main@good/cu128/simple/");
    browser.press("kern");
    assert_has(&browser.text("h1"), "main@good / kern 1.1");
    browser.follow("h1 a");
    confirm(&browser, "#rollback");
    assert_eq!(app.offered("/main/kern/").len(), 3);
    confirm(&browser, "#undo");
    assert_eq!(app.offered("/main/kern/").len(), 4);
}

#[test]
fn undoing_a_promotion_leaves_a_later_one_alone() {
    let (app, browser) = need!(start());
    app.cli("channel create kept");
    browser.open(&format!(
        "{}/ui/+confirm?action=promote&channel=main&select=kern==1.0&to=kept&back=ui/main/kern/",
        app.url
    ));
    browser.follow(".dialog .primary");
    app.cli("promote kern==1.1 --from main --to kept");
    confirm(&browser, "#undo");
    let left = app.offered("/kept/kern/");
    assert!(
        !left.is_empty() && left.iter().all(|name| name.contains("-1.1")),
        "{left:?}"
    );
}

#[test]
fn a_retention_says_what_it_would_prune_before_it_is_saved() {
    let (app, browser) = need!(start());
    browser.open(&format!("{}/ui/main/+settings?part=retention", app.url));
    browser.fill("keep-last", "1");
    browser.press("Save");
    assert_has(&browser.text("#agreed-problem"), "would prune 1 file");
    assert!(!app.cli("channel list").contains("keep-last"));
    browser.click("[name=agreed]");
    browser.press("Save");
    assert_has(&app.cli("channel list"), "keep-last 1");
}

#[test]
fn a_day_is_picked_and_today_is_the_channel_as_it_is() {
    let app = Setup::new().with_clock().start();
    let first_day = app.now()[..10].to_owned();
    app.set_clock(3 * 24 * 3600);
    let opened = |day: &str| {
        app.get(&format!("/ui/main/+history?date={day}"))
            .is(303, "")
            .header("location")
            .to_owned()
    };
    assert!(opened(&first_day).ends_with(&format!("ui/main@{first_day}/")));
    assert!(opened(&app.now()[..10]).ends_with("ui/main/"));
    app.get("/ui/main/+history?date=2999-01-01")
        .is(200, "is not yet past");
    let typed = format!("{first_day}+23:59");
    app.get(&format!("/ui/main/+history?from={typed}"))
        .is(200, &format!("From main@{first_day}T23:59:00Z to main"));
}

#[test]
fn a_pruned_release_is_restored_from_the_channel() {
    let (app, browser) = need!(start());
    app.cli("channel set main --keep-last 1");
    app.cli("prune --channel main --yes");
    browser.open(&format!("{}/ui/main/+removed", app.url));
    assert_has(&browser.text(".rows"), "kern 1.0 pruned");
    confirm(&browser, "//a[.='Restore']");
    assert_eq!(app.offered("/main/kern/").len(), 3);
}

#[test]
fn each_deletion_has_its_own_row_and_its_own_restore() {
    let (app, browser) = need!(start());
    app.cli(&format!("delete {} --reason leaks-a-key --yes", NEW[0]));
    app.cli("delete kern==1.1 --reason too-slow --yes");
    browser.open(&format!("{}/ui/main/+removed", app.url));
    assert_has(
        &browser.text("//li[contains(., 'leaks-a-key')]"),
        "by token:admin",
    );
    confirm(&browser, "//li[contains(., 'too-slow')]//a[.='Restore']");
    assert_eq!(app.listed("/main/kern/"), [OLD, NEW[1]]);
    confirm(&browser, "#undo");
    assert_eq!(app.listed("/main/kern/"), [OLD]);
}

#[test]
fn the_undo_of_a_delete_leaves_a_release_rolled_back() {
    let (app, browser) = need!(start());
    let before = app.now();
    app.publish_pure("/", "kern-2.0");
    app.cli(&format!("rollback --to {before} --yes"));
    browser.open(&format!(
        "{}/ui/+confirm?action=delete&channel=main&select=kern&back=ui/main/",
        app.url
    ));
    browser.follow(".dialog .primary");
    confirm(&browser, "#undo");
    assert_eq!(app.offered("/main/kern/"), [OLD, NEW[0], NEW[1]]);
}

#[test]
fn a_yank_of_very_many_files_has_an_undo() {
    let (app, browser) = need!(start());
    for build in 0..179 {
        app.publish_pure("/", &format!("kern-2+build{build}"));
    }
    app.cli("yank kern==2+build7 --reason old");
    browser.open(&format!("{}/ui/main/kern/", app.url));
    confirm(&browser, "#yank");
    assert_eq!(app.offered("/main/kern/").len(), 3);
    confirm(&browser, "#undo");
    assert_eq!(app.offered("/main/kern/").len(), 3 + 178);
}
