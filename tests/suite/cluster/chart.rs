//! The Helm chart: an API server takes it, and the binary runs as its pods say.

use std::collections::BTreeMap;
use std::process::Command;

use reqwest::Method;
use serde_json::{Value, json};

use super::{Cluster, repository};
use crate::support::*;

const SETUP: &str = "[channel.nightly]\nkeep-last = 14\n";

/// One release of the chart, as the API server has stored it.
struct Release {
    objects: Vec<Value>,
    secret: BTreeMap<String, String>,
}

impl Release {
    /// Installs it in a namespace that takes only pods without privileges.
    fn install(cluster: &Cluster, namespace: &str, values: Value, secret: &[(&str, &str)]) -> Self {
        cluster.run(&format!("kubectl create namespace {namespace}"));
        cluster.run(&format!(
            "kubectl label namespace {namespace} pod-security.kubernetes.io/warn=restricted"
        ));
        write(cluster.home.path().join("values.json"), values.to_string());
        let chart = repository().join("docker/chart");
        let flags = format!(
            "wheels {} -n {namespace} -f values.json --set image.repository=wheelyard,secretName=keys",
            text(&chart)
        );
        // No job can run here, so Helm must not wait for one.
        cluster.run(&format!("helm install {flags} --no-hooks"));
        write(
            cluster.home.path().join("all.yaml"),
            cluster.run(&format!("helm template {flags}")),
        );
        cluster.run(&format!("helm uninstall wheels -n {namespace}"));
        let stored = cluster.run(&format!("kubectl apply -f all.yaml -n {namespace} --validate=strict --warnings-as-errors -o json"));
        let list: Value = serde_json::from_str(&stored).unwrap();
        Self {
            objects: list["items"].as_array().unwrap().clone(),
            secret: secret
                .iter()
                .map(|(key, value)| (key.to_string(), value.to_string()))
                .collect(),
        }
    }

    fn kinds(&self) -> Vec<&str> {
        let mut kinds: Vec<&str> = self
            .objects
            .iter()
            .map(|object| object["kind"].as_str().unwrap())
            .collect();
        kinds.sort_unstable();
        kinds
    }

    fn object(&self, kind: &str) -> &Value {
        self.objects
            .iter()
            .find(|object| object["kind"] == kind)
            .unwrap()
    }

    fn container(&self, kind: &str) -> &Value {
        let spec = &self.object(kind)["spec"];
        let spec = spec.pointer("/jobTemplate/spec").unwrap_or(spec);
        &spec["template"]["spec"]["containers"][0]
    }

    /// The container's command. Its volumes are folders of `setup`, and its addresses are `url`'s or on loopback.
    fn command(&self, kind: &str, setup: &Setup, url: &str) -> Command {
        let container = self.container(kind);
        let list = |key: &str| container[key].as_array().into_iter().flatten();
        let here = |value: &Value| {
            let value = value.as_str().unwrap();
            if list("volumeMounts")
                .any(|mount| value.starts_with(mount["mountPath"].as_str().unwrap()))
            {
                return text(&setup.path(&value[1..])).to_owned();
            }
            value
                .replace("0.0.0.0:8080", "127.0.0.1:0")
                .replace("http://wheels-wheelyard:8080", url)
        };
        let mut command = wheelyard();
        command.args(list("args").map(here));
        if list("envFrom").any(|source| source["secretRef"]["name"] == "keys") {
            command.envs(&self.secret);
        }
        for variable in list("env") {
            let value = match variable["valueFrom"]["secretKeyRef"]["key"].as_str() {
                Some(key) => self.secret[key].clone(),
                None => here(&variable["value"]),
            };
            command.env(variable["name"].as_str().unwrap(), value);
        }
        command
    }

    fn start_server(&self) -> TestApp {
        let setup = Setup::embedded();
        let command = self.command("StatefulSet", &setup, "");
        let app = setup.start_with(command);
        for probe in ["startupProbe", "readinessProbe", "livenessProbe"] {
            let path = self.container("StatefulSet")[probe]["httpGet"]["path"]
                .as_str()
                .unwrap();
            app.anonymous(Method::GET, path).reply().ok();
        }
        assert!(!app.log().contains("is no setting"), "{}", app.log());
        app
    }

    /// Runs the two jobs. `beside` has the data folder that the backup's pod mounts.
    fn apply_and_back_up(&self, app: &TestApp, beside: &Setup) {
        write(
            app.path("setup/setup.toml"),
            self.object("ConfigMap")["data"]["setup.toml"]
                .as_str()
                .unwrap(),
        );
        self.command("Job", app, &app.url).run().ok();
        app.publish("/nightly/", &["kern-1.0.tar.gz"]);
        std::fs::create_dir_all(beside.path("data")).unwrap();
        assert_has(
            &self.command("CronJob", beside, "").run().err,
            "Backed up 1 file",
        );
    }
}

/// Stand-ins for the Prometheus Operator's kinds, which take any fields.
fn define_monitoring(cluster: &Cluster) {
    for kind in ["ServiceMonitor", "PrometheusRule"] {
        let plural = format!("{}s", kind.to_lowercase());
        let schema = json!({ "openAPIV3Schema": { "type": "object", "x-kubernetes-preserve-unknown-fields": true } });
        let definition = json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": { "name": format!("{plural}.monitoring.coreos.com") },
            "spec": {
                "group": "monitoring.coreos.com",
                "scope": "Namespaced",
                "names": { "kind": kind, "plural": plural },
                "versions": [{ "name": "v1", "served": true, "storage": true, "schema": schema }],
            },
        });
        write(
            cluster.home.path().join("kind.json"),
            definition.to_string(),
        );
        cluster.run("kubectl create -f kind.json");
        cluster.run("kubectl wait --for condition=established -f kind.json");
    }
}

#[test]
fn the_chart_gives_one_node_or_replicas_that_run() {
    let (database, bucket) = (need!(Database::new()), need!(Bucket::new()));
    let cluster = need!(Cluster::start());
    define_monitoring(&cluster);
    let mut values = json!({ "setup": SETUP, "backup": { "claimName": "backups" } });
    let single = Release::install(
        &cluster,
        "single",
        values.clone(),
        &[("WHEELYARD_ADMIN_TOKEN", ADMIN)],
    );
    assert_eq!(
        single.kinds(),
        ["ConfigMap", "CronJob", "Job", "Service", "StatefulSet"]
    );
    assert_has(
        single.container("StatefulSet")["image"].as_str().unwrap(),
        env!("CARGO_PKG_VERSION"),
    );
    let app = single.start_server();
    single.apply_and_back_up(&app, &app);

    let [(_, storage), (_, endpoint), key, secret] = bucket.variables();
    values.as_object_mut().unwrap().extend(serde_json::from_value::<serde_json::Map<_, _>>(json!({
        "replicas": 2, "storage": storage, "s3": { "endpoint": endpoint }, "publicUrl": "https://wheels.example.org",
        "ingress": { "enabled": true, "tlsSecretName": "tls" }, "monitoring": { "enabled": true, "tokenSecretName": "reader" },
        "settings": { "max-archive-members": 2_000_000, "access-log": true, "trusted-proxy": ["10.0.0.0/8", "::1"] },
    })).unwrap());
    let secret = [
        ("WHEELYARD_ADMIN_TOKEN", ADMIN),
        ("WHEELYARD_DATABASE", &database.url),
        (key.0, &key.1),
        (secret.0, &secret.1),
    ];
    let replicas = Release::install(&cluster, "replicas", values, &secret);
    assert_eq!(replicas.kinds().len(), 9);
    assert_eq!(
        replicas.object("PodDisruptionBudget")["spec"]["maxUnavailable"],
        1
    );
    assert_eq!(
        replicas.object("Ingress")["spec"]["rules"][0]["host"],
        "wheels.example.org"
    );
    assert_has(
        &replicas.object("PrometheusRule").to_string(),
        "WheelyardDiskFilling",
    );
    let [one, two] = [replicas.start_server(), replicas.start_server()];
    replicas.apply_and_back_up(&one, &Setup::embedded());
    eventually("the other lists it", || {
        two.get("/nightly/simple/kern/").status == 200
    });
    two.get(
        replicas.object("ServiceMonitor")["spec"]["endpoints"][0]["path"]
            .as_str()
            .unwrap(),
    )
    .ok();

    let chart = repository().join("docker/chart");
    let line = format!(
        "helm template {} --set image.repository=a,secretName=b,replicas=2",
        text(&chart)
    );
    cluster.command(&line).run().fails("Set storage to s3://");
}
