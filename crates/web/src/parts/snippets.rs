//! Commands and settings to copy.

use services::index::{ProxiedIndex, Reading};
use wheel::native::Gpu;
use wheel::packaging::variant::Variant;

use serving::peer::Site;

#[derive(Clone)]
pub struct Snippet {
    pub label: &'static str,
    pub text: String,
}

/// A URL below the channel's, with a place for a token where the channel needs one.
pub fn read_url(site: &Site, reading: &Reading, below: &str) -> String {
    let url = format!("{}/{}/{below}", site.url(), reading.scope.home());
    if reading.channel.settings.public {
        url
    } else {
        url.replacen("://", "://__token__:$WHEELYARD_TOKEN@", 1)
    }
}

/// A view's index, below the channel's URL.
pub fn index_path(view: &Variant, gpu: Option<Gpu>) -> String {
    let gpu = gpu.map(|gpu| format!("/+{gpu}")).unwrap_or_default();
    format!("{view}{gpu}/simple/")
        .trim_start_matches('/')
        .to_owned()
}

/// The option that makes pip trust this server, if it needs one: it ignores a plain HTTP index on another machine.
pub fn pip_trust(site: &Site) -> String {
    let host = site.origin.strip_prefix("http://").filter(|host| {
        !["localhost", "127.0.0.1", "[::1]"]
            .iter()
            .any(|own| host.starts_with(own))
    });
    host.map(|host| format!(" --trusted-host {host}"))
        .unwrap_or_default()
}

pub fn twine(site: &Site, channel: &str) -> Snippet {
    let text = format!(
        "TWINE_USERNAME=__token__ TWINE_PASSWORD=$WHEELYARD_TOKEN \\\n  twine upload --repository-url {}/{channel}/ dist/*",
        site.url()
    );
    Snippet {
        label: "twine",
        text,
    }
}

/// For uv. `path` is an `index_path`. With a requirement, only that project comes from here.
pub fn pyproject(
    site: &Site,
    reading: &Reading,
    path: &str,
    requirement: Option<(&str, &str)>,
) -> Snippet {
    let name = &reading.channel.name;
    let url = format!("{}/{}/{path}", site.url(), reading.scope.home());
    let mut text = format!("[[tool.uv.index]]\nname = \"{name}\"\nurl = \"{url}\"");
    if !reading.channel.settings.public {
        let variable = format!(
            "UV_INDEX_{}",
            name.as_str().to_uppercase().replace('-', "_")
        );
        text.push_str(&format!(
            "\n# export {variable}_USERNAME=__token__ {variable}_PASSWORD=$WHEELYARD_TOKEN"
        ));
    }
    if let Some((project, pin)) = requirement {
        text.push_str(&format!(
            "\n\n[tool.uv.sources]\n{project} = {{ index = \"{name}\" }}\n# Then: uv add '{pin}'"
        ));
    }
    Snippet {
        label: "uv, in pyproject.toml",
        text,
    }
}

/// For uv, to install from an upstream through the proxy while lock files go on naming that upstream.
pub fn proxy(site: &Site, reading: &Reading, index: &ProxiedIndex) -> Snippet {
    let ProxiedIndex {
        url,
        files_origin,
        view,
    } = index;
    let host = files_origin.split_once("://").unwrap_or_default().1;
    let below = index_path(view, None).replace("simple/", "+proxy");
    let proxy = format!("{}/{}/{below}", site.url(), reading.scope.home());
    let channel = &reading.channel.name;
    let (label, tables, name, role) = if view.is_empty() {
        (
            "uv, in ~/.config/uv/uv.toml",
            "",
            channel.to_string(),
            "default = true",
        )
    } else {
        (
            "uv, in the pyproject.toml that names this index",
            "tool.uv.",
            format!("{channel}-{view}"),
            "explicit = true",
        )
    };
    let mut text = String::new();
    if view.is_empty() {
        text.push_str("preview-features = [\"proxy-index\"]\n\n");
    }
    let own_name = if view.is_empty() {
        String::new()
    } else {
        format!("name = \"{view}\"\n")
    };
    text.push_str(&format!(
        "[[{tables}index]]\n{own_name}url = \"{url}\"\n{role}\nartifact-base-url = \"{files_origin}/\"\n\n\
         [[{tables}proxy-index]]\nname = \"{name}\"\nproxy-for = \"{url}\"\nurl = \"{proxy}/simple\"\n\
         artifact-base-url = \"{proxy}/files/{host}/\""
    ));
    if !reading.channel.settings.public {
        let own_host = site.origin.split(['/', ':']).nth(3).unwrap_or_default();
        text.push_str(&format!(
            "\n# echo \"machine {own_host} login __token__ password $WHEELYARD_TOKEN\" >> ~/.netrc"
        ));
    }
    Snippet { label, text }
}

pub fn settings(site: &Site, reading: &Reading, path: &str) -> Vec<Snippet> {
    let name = &reading.channel.name;
    let index = read_url(site, reading, path);
    let mut for_pip = format!("export PIP_INDEX_URL=\"{index}\"");
    for_pip.push_str(&pip_trust(site).replace(" --trusted-host ", " PIP_TRUSTED_HOST="));
    let mut for_poetry = format!(
        "poetry source add {name} {}/{}/{path}",
        site.url(),
        reading.scope.home()
    );
    if !reading.channel.settings.public {
        for_poetry.push_str(&format!(
            "\npoetry config http-basic.{name} __token__ \"$WHEELYARD_TOKEN\""
        ));
    }
    let mut all = vec![
        Snippet {
            label: "pip",
            text: for_pip,
        },
        Snippet {
            label: "uv",
            text: format!("export UV_DEFAULT_INDEX=\"{index}\""),
        },
        pyproject(site, reading, path, None),
        Snippet {
            label: "poetry",
            text: for_poetry,
        },
    ];
    if reading.scope.when.is_none() {
        all.push(twine(site, name.as_str()));
    }
    all
}
