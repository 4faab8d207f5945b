//! A database that is down, damaged, behind a pooler or back from a failover.

use std::sync::Arc;

use crate::support::*;

const WHEEL: &str = "kern-1.0-py3-none-any.whl";

#[test]
fn a_database_outage_passes_without_a_restart() {
    let database = Arc::new(need!(Database::new()));
    let relay = Relay::to(database.address());
    let setup = Setup::new()
        .on_database(database.clone())
        .set("database", &database.url_through(&relay.address));
    let app = setup.set("max-stale", "10s").start();
    app.publish("/", &[WHEEL]);
    app.get("/simple/kern/").ok();
    relay.cut();
    eventually("it is not ready", || {
        app.get("/ready").status == 503 && app.log().contains("database does not answer")
    });
    app.get("/simple/kern/").ok();
    app.get("/ready/reads").ok();
    assert_eq!(
        app.upload("/", &Package::named("kern-2.0.tar.gz"))
            .is(503, "database")
            .header("retry-after"),
        "5"
    );
    eventually("old pages are no longer served", || {
        app.get("/simple/kern/").status == 503
    });
    app.get("/ready/reads").is(503, "database");
    app.get("/health").ok();
    relay.mend();
    eventually("it is ready", || app.get("/ready").status == 200);
    app.publish("/", &["kern-2.0.tar.gz"]);
}

#[test]
fn a_damaged_database_is_named_with_its_cure() {
    let app = Setup::embedded().start();
    app.publish("/", &[WHEEL]);
    let setup = app.kill();
    sql(&setup.database_url(), "PRAGMA wal_checkpoint(TRUNCATE)");
    let path = setup.path("data/wheelyard.db");
    let whole = std::fs::read(&path).unwrap();
    for damaged in [whole[..whole.len() / 2].to_vec(), vec![b'x'; whole.len()]] {
        write(&path, &damaged);
        for command in ["serve", "verify", "backup copy"] {
            setup
                .run(command)
                .fails("The database is damaged")
                .fails("'wheelyard restore'");
        }
        assert!(
            std::fs::read(&path).unwrap() == damaged,
            "the damaged file was changed"
        );
    }
    // One page in the middle, which opening the database does not read.
    write(&path, &whole);
    let page = select(
        &setup.database_url(),
        "SELECT CAST(rootpage AS TEXT) FROM sqlite_master WHERE name = 'entries'",
    );
    let (start, mut holed) = ((page[0].parse::<usize>().unwrap() - 1) * 4096, whole);
    holed[start..start + 4096].fill(0);
    write(&path, holed);
    setup.run("verify").fails("The database is damaged");
}

#[test]
fn a_failover_that_loses_commits_hides_no_later_revocation() {
    let (database, bucket) = (Arc::new(need!(Database::new())), need!(Bucket::new()));
    let (setup, relay) = (
        Setup::embedded()
            .on_database(database.clone())
            .on_bucket(bucket),
        Relay::to(database.address()),
    );
    let one = setup.replica().start();
    let two = setup
        .set("database", &database.url_through(&relay.address))
        .start();
    let [kept, lost] = ["kept", "lost"].map(|name| one.token(&format!("{name} --role read")));
    for token in [&kept, &lost] {
        two.get_as("", token, "/simple/").ok();
    }
    relay.cut();
    sql(
        &database.url,
        "DELETE FROM tokens WHERE name = 'lost'; DELETE FROM journal WHERE serial = (SELECT MAX(serial) FROM journal)",
    );
    // It gets the serial that the lost commit had, so the journal's end looks as the second replica knows it.
    one.cli("token revoke kept");
    relay.mend();
    for (app, token) in [(&one, &kept), (&one, &lost), (&two, &kept), (&two, &lost)] {
        eventually("the token is refused", || {
            app.get_as("", token, "/simple/").status == 401
        });
    }
    assert_has(&two.log(), "the journal went backwards");
}

#[test]
fn replicas_work_through_pgbouncer_and_under_a_stricter_isolation_level() {
    let (pgbouncer, database) = (need!(tool("pgbouncer")), Arc::new(need!(Database::new())));
    let stricter = format!(
        "ALTER DATABASE {} SET default_transaction_isolation = serializable",
        database.name()
    );
    sql(&database.url, &stricter);
    let setup = Setup::embedded()
        .on_database(database.clone())
        .on_bucket(need!(Bucket::new()));
    let (port, (host, database_port)) = (free_port(), database.address().split_once(':').unwrap());
    // It does not run as root.
    let user = if rustix::process::geteuid().is_root() {
        "user = nobody"
    } else {
        ""
    };
    let settings = format!(
        "[databases]\n* = host={host} port={database_port} user=test\n[pgbouncer]\nlisten_addr = 127.0.0.1\n\
         listen_port = {port}\nunix_socket_dir =\nauth_type = any\npool_mode = transaction\ndefault_pool_size = 6\n{user}\n"
    );
    let settings = write(setup.path("pgbouncer.ini"), settings);
    let _pgbouncer = Stopper(
        clean_command(pgbouncer)
            .arg("-q")
            .arg(settings)
            .spawn()
            .unwrap(),
    );
    wait_for_port(port);

    let setup = setup.set(
        "database",
        &database.url_through(&format!("127.0.0.1:{port}")),
    );
    let apps = [setup.replica(), setup].map(Setup::start);
    std::thread::scope(|scope| {
        for number in 0..24 {
            let app = &apps[number % 2];
            scope.spawn(move || app.publish("/", &[&format!("kern-{number}.tar.gz")]));
        }
    });
    for app in &apps {
        eventually("all are listed", || {
            app.listed_or_not_found("/simple/kern/").len() == 24
        });
        app.get("/ui/main/kern/").ok();
    }
    apps[0].cli("channel set main --keep-last 4");
    apps[1].cli("prune --channel main --yes");
    assert_eq!(apps[1].offered("/simple/kern/").len(), 4);
    apps[0].cli("backup copy");
    assert!(apps.iter().all(|app| !app.log().contains("ERROR")));
}
