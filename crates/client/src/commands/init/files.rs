//! The text of the two files that `init` writes.

use super::answers::Company;

pub const TOKEN_FOR_INSTALLS: &str = "wheelyard token create installs --role read";

/// PyTorch's projects that PyPI has too, there only for one CUDA and for Macs.
const ALSO_ON_PYPI: [&str; 4] = ["torch", "torchvision", "torchaudio", "triton"];
/// Those that only PyTorch's index has. The same names on PyPI are other people's, or empty.
const ONLY_AT_PYTORCH: [&str; 5] = [
    "triton-rocm",
    "triton-xpu",
    "pytorch-triton*",
    "rocm",
    "rocm-sdk-*",
];

/// A TOML string.
fn quoted(text: impl ToString) -> String {
    toml::Value::String(text.to_string()).to_string()
}

fn list(items: impl IntoIterator<Item = impl ToString>) -> String {
    let items: Vec<String> = items.into_iter().map(quoted).collect();
    format!("[{}]", items.join(", "))
}

/// The patterns for the company's own projects.
fn own_names(company: &Company) -> [String; 2] {
    [company.prefix.to_string(), format!("{}-*", company.prefix)]
}

pub fn setup(company: &Company) -> String {
    let heading = "\
# What the server offers, and to whom. Keep this file in git, and run 'wheelyard apply setup.toml' after each change.
#
# A channel is a set of packages with an index URL, such as /stable/simple/.
# A view is the part of a channel for one kind of hardware, such as /stable/cu130/simple/ or /stable/+h100/simple/.
";
    let parts = [
        heading.to_owned(),
        dependencies(company),
        own_channels(company),
        machines(company),
        credentials(company),
    ];
    parts.join("\n")
}

fn dependencies(company: &Company) -> String {
    let pypi = &company.pypi;
    let mut upstreams = String::new();
    let mut add = |comment: &str, upstream: String| {
        upstreams.push_str(&format!("    # {comment}\n    {},\n", quoted(upstream)));
    };
    let mut allow = String::new();
    if let Some(pytorch) = &company.pytorch {
        let shared = ALSO_ON_PYPI.join(",");
        let own = ONLY_AT_PYTORCH.join(",");
        add(
            "In a view, PyTorch's packages are its builds for that view.",
            format!("{shared},{own}={pytorch}/{{accelerator}}"),
        );
        add(
            "Without a view, these are the builds that PyPI has,",
            format!("{shared}={pypi}"),
        );
        add(
            "and these still come from PyTorch, which alone has them.",
            format!("{own}={pytorch}"),
        );
        let names = ALSO_ON_PYPI.iter().chain(&ONLY_AT_PYTORCH);
        allow = format!(
            "# These do not wait, since PyTorch's index does not say of every file how old it is.\nallow = {}\n",
            list(names.map(|name| format!("{name}>=0")))
        );
    }
    add("Everything else.", pypi.clone());
    let reserve = list(own_names(company));
    format!(
        "\
# Other people's packages. The server fetches each when it is first asked for, and caches it.
[channel.main]
upstreams = [
{upstreams}]
# Your own names are never fetched, so nobody can slip in a package under one of them.
reserve = {reserve}
# A new release waits this long, since most malware is found within days. If your mirror of PyPI does not say how old
# its files are, the wait begins when this server first sees them.
cooldown = \"7d\"
{allow}"
    )
}

fn own_channels(company: &Company) -> String {
    let gates = list(own_names(company).map(|name| format!("{name}=any")));
    let mut gate_gpus = String::new();
    if !company.gpus.is_empty() {
        gate_gpus = format!(
            "# A release with GPU code must have a build that runs on each of these.\ngate-gpus = {}\n",
            list(&company.gpus)
        );
    }
    let prefix = &company.prefix;
    format!(
        "\
# Your own builds, as CI publishes them. It also offers all that main does.
[channel.nightly]
include = [\"main\"]
# Older builds are removed, unless a lock file that was saved with 'wheelyard check --save' names them.
keep-last = 14

# Your releases, with all that main offers. Projects install from here.
# A release gets here by 'wheelyard promote {prefix}-NAME==VERSION --from nightly --to stable'.
[channel.stable]
include = [\"main\"]
only-from = [\"nightly\"]
# Your wheels must be what their names say. To ask for a whole matrix too, write \"{prefix}-NAME=cu126,cu130:cp312,cp313\".
gates = {gates}
{gate_gpus}"
    )
}

fn machines(company: &Company) -> String {
    let mut tables: Vec<String> = Vec::new();
    for gpu in &company.gpus {
        tables.push(format!("[machine.{gpu}]\ngpus = {}\n", list([gpu])));
    }
    if company.gpus.is_empty() {
        tables.push("[machine.linux]\nplatform = \"linux_x86_64\"\n".to_owned());
    }
    if company.has_macs {
        tables.push("[machine.mac]\nplatform = \"macosx_14_0_arm64\"\n".to_owned());
    }
    format!(
        "\
# The kinds of machine that 'wheelyard check' checks lock files for. They are Linux on x86-64 unless they have a platform.
# Add driver = \"570.86\" or glibc = \"2.35\" to have those checked too.
{}",
        tables.join("\n")
    )
}

fn credentials(company: &Company) -> String {
    let prefix = &company.prefix;
    let projects = list(own_names(company));
    let mut text = format!(
        "\
# Each credential may do one job. Tokens are secret, and so are made by commands:
#   {TOKEN_FOR_INSTALLS}
#   wheelyard token create builds --role publish --channel nightly --project {prefix} --project '{prefix}-*'
#   wheelyard token create releases --role promote --channel nightly --channel stable --project {prefix} --project '{prefix}-*'
# With single sign-on, the people in these groups of your provider have the same rights.
[group.{prefix}-wheels-install]
role = \"read\"

[group.{prefix}-wheels-release]
role = \"promote\"
channels = [\"nightly\", \"stable\"]
projects = {projects}
"
    );
    if let Some(owner_id) = company.github_owner_id {
        text.push_str(&format!(
            "
# Your GitHub jobs publish nightlies from the branch main, with no stored secret.
[publisher.github-builds]
issuer = \"github\"
claims = {{ repository_owner_id = \"{owner_id}\", ref = \"refs/heads/main\" }}
role = \"publish\"
channels = [\"nightly\"]
projects = {projects}
"
        ));
    }
    text
}

pub fn settings(company: &Company) -> String {
    let advisories = match &company.advisories {
        Some(feed) => format!("advisories = {}", quoted(feed)),
        None => "# advisories = \"https://osv.example.org/PyPI/all.zip\"".to_owned(),
    };
    format!(
        "\
# The server's settings: wheelyard serve --config wheelyard.toml
# Each key is a flag of 'wheelyard serve --help'.

# The database, the files and the admin's token. Back it up with 'wheelyard backup', and keep it out of git.
data = \"wheelyard-data\"

# The malware feed. What it names is blocked in every channel.
{advisories}

# Only this machine can reach the server until you set these.
# listen = \"0.0.0.0:8443\"
# public-url = \"https://wheels.example.org:8443\"
# tls-cert = \"chain.pem\"
# tls-key = \"key.pem\"
"
    )
}
