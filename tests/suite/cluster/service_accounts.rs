//! Pods install with their service account's token.

use super::Cluster;
use crate::support::*;

const WHEEL: &str = "kern-1.0-py3-none-any.whl";
const AUDIENCE: &str = "wheels.example.org";

#[test]
fn a_service_accounts_token_is_the_password_for_as_long_as_it_is_valid() {
    let (cluster, installer) = (need!(Cluster::start()), need!(Installer::new()));
    for namespace in ["ml", "web"] {
        cluster.run(&format!("kubectl create namespace {namespace}"));
        cluster.run(&format!(
            "kubectl create serviceaccount trainer -n {namespace}"
        ));
    }
    let token_of = |flags: &str| {
        cluster
            .run(&format!("kubectl create token trainer {flags}"))
            .trim()
            .to_owned()
    };
    let setup = Setup::new()
        .with_clock()
        .set("public-url", &format!("https://{AUDIENCE}"));
    let app = setup.set("ca-file", text(&cluster.certificate())).start();
    app.publish("/", &[WHEEL]);
    write(
        app.path("jwks.json"),
        cluster.run("kubectl get --raw /openid/v1/jwks"),
    );
    let add = |jwks: &str| {
        let claim = "--claim sub=system:serviceaccount:ml:*";
        app.cli(&format!(
            "publisher add pods --issuer {} --jwks {jwks} {claim} --role read",
            cluster.url
        ));
    };
    add("jwks.json");

    let first = token_of(&format!("-n ml --audience {AUDIENCE} --duration 10m"));
    for client in ["pip", "uv pip", "pip"] {
        let arguments = format!("kern -i {}", app.index_url(&first, "/simple"));
        assert_eq!(installer.install(client, &arguments), [WHEEL]);
    }
    let page = |token: &str| app.get_as("__token__", token, "/simple/kern/");
    page(&token_of(&format!("-n web --audience {AUDIENCE}"))).is(401, "fits no publisher");
    page(&token_of("-n ml")).is(401, &format!("the audience {AUDIENCE}"));
    app.upload_as(&first, "/", &Package::pure("kern-2"))
        .is(403, "has the role read");

    // The kubelet gives a pod a new token before the old one ends.
    let second = token_of(&format!("-n ml --audience {AUDIENCE} --duration 1h"));
    app.set_clock(11 * 60);
    page(&first).is(401, "has expired");
    app.get_as("", &second, &app.links("/simple/kern/")[0]).ok();
    let downloads = app.json("downloads --by user");
    assert_eq!(
        downloads[0]["key"],
        "publisher:pods (system:serviceaccount:ml:trainer)"
    );
    assert_eq!(downloads[0]["downloads"], 4);

    app.cli("publisher remove pods");
    page(&second).is(401, "");
    cluster.run("kubectl create clusterrolebinding keys --clusterrole system:service-account-issuer-discovery --group system:unauthenticated");
    add(&format!("{}/openid/v1/jwks", cluster.url));
    eventually("the keys are fetched", || page(&second).status == 200);

    app.cli("channel set main --public");
    page(&first).ok();
    assert!(!app.log().contains(&first));
}
