//! The Fleet page, in a browser.

use super::*;

#[test]
fn the_grid_leads_to_each_finding_and_takes_a_dropped_lock_file() {
    let browser = need!(Browser::new(false));
    let index = index();
    let app = pulling_from(Setup::new(), &index.url);
    app.add_user("ada --role read");
    save(&app, "trainer", "torch==2.1");
    save(&app, "tools", "kit==1");
    app.cli(&format!("machine set blackwell {B200}"));
    app.cli("machine set hopper --gpu h100");
    app.run("check --saved").fails("blackwell");

    browser.sign_in(&app.url, "ada", PASSWORD);
    browser.follow("nav a[href$=fleet]");
    let grid = browser
        .text(".fleet")
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ");
    assert_has(&grid, "tools Passes Passes trainer Fails Passes");
    assert_has(&browser.text("#failures"), "trainer fails on blackwell");
    assert_has(&browser.text("#failures"), "torch==2.3");
    browser.follow(".fleet .missing");
    assert_eq!(browser.text("h1"), "Fleet / trainer on blackwell");
    assert_has(&browser.text("#findings"), "no kernel image is available");

    browser.follow("h1 a");
    browser.press("Check");
    assert_eq!(browser.text("#lock-problem"), "Choose a lock file.");
    let file = write(app.path("<b>.txt"), "\u{feff}torch==2.4\r\n\r\n");
    browser.fill("lock", text(&file));
    browser.press("Check");
    assert_has(&browser.text(".problem"), "which Python");
    browser.fill("lock", text(&file));
    browser.fill("python", "3.12");
    browser.press("Check");
    assert_has(&browser.text("#checked"), "<b>.txt on blackwell");
    assert_has(&browser.text("#findings"), "In: hopper");
}
