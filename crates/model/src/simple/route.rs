//! What a path of the index means. A view's words and a project's name share positions, which no router can express.

use std::borrow::Cow;
use std::fmt;

use percent_encoding::percent_decode_str;

use wheel::native::{Gpu, Gpus, InvalidGpu};
use wheel::packaging::name::ProjectName;
use wheel::packaging::text::quote;
use wheel::packaging::variant::{Target, Variant};
use wheel::packaging::version::Version;
use wheel::packaging::{variants_json, version};

use crate::channel::MAIN;
use crate::channel::view::{Scope, parse_home};
use crate::refusal::Refusal;
use crate::upstream::address::Address;

/// First segments that stand for the main channel, as PyPI and pypiserver spell its URLs.
const MAIN_ALIASES: [&str; 4] = ["simple", "legacy", "pypi", "packages"];

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum PageKind {
    Projects,
    Project(ProjectName),
    /// Every hosted file, for `pip install -f`.
    Links,
    /// PyPI's JSON API, for a project or one of its versions.
    PypiJson(ProjectName, Option<Version>),
    /// These two are the proxy's, which has only upstreams' files, under their own addresses.
    ProxiedProjects,
    ProxiedProject(ProjectName),
}

/// The URL below which a page's files are, as seen from the page. As text it has its last slash.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Base {
    /// This many folders up.
    Above(usize),
    /// The folder `main`, in the one that is this many up.
    MainBelow(usize),
    Absolute(String),
}

impl PageKind {
    pub fn project(&self) -> Option<&ProjectName> {
        match self {
            Self::Project(project) | Self::PypiJson(project, _) | Self::ProxiedProject(project) => {
                Some(project)
            }
            Self::Projects | Self::Links | Self::ProxiedProjects => None,
        }
    }

    pub fn is_proxied(&self) -> bool {
        matches!(self, Self::ProxiedProjects | Self::ProxiedProject(_))
    }
}

impl fmt::Display for Base {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Above(folders) => f.write_str(&"../".repeat(*folders)),
            Self::MainBelow(folders) => write!(f, "{}{MAIN}/", "../".repeat(*folders)),
            Self::Absolute(url) => f.write_str(url),
        }
    }
}

#[derive(Debug, PartialEq)]
pub enum Resource<'a> {
    Page(PageKind),
    /// A redirect to the page's proper address, relative to this one.
    Redirect(String),
    File {
        hash: Cow<'a, str>,
        name: Cow<'a, str>,
    },
    UpstreamFile {
        key: Cow<'a, str>,
        name: Cow<'a, str>,
    },
    /// An upstream's file, by its own address.
    ProxiedFile(Address),
    /// A file by its name alone, as pypiserver links it.
    Package {
        name: Cow<'a, str>,
    },
    /// A misspelled view, with the message that says how to write its moment, words or GPUs.
    UnknownView(String),
    Nothing,
}

#[derive(Debug, PartialEq)]
pub struct Route<'a> {
    pub scope: Scope,
    pub resource: Resource<'a>,
    /// Where the folders of files are, as seen from this path.
    pub base: Base,
}

fn segments(path: &str) -> Vec<Cow<'_, str>> {
    // A list of characters is looked for in place. A single one would cost two calls for each short segment.
    path.split(['/'])
        .filter(|segment| !segment.is_empty())
        // Decoding what has no escape would cost a twentieth of a warm request.
        .map(|segment| {
            if segment.contains('%') {
                percent_decode_str(segment).decode_utf8_lossy()
            } else {
                segment.into()
            }
        })
        .collect()
}

/// The channel and moment, and whether the first segment names them.
fn home(segments: &[Cow<str>]) -> Result<(Scope, bool), Refusal> {
    let named = segments
        .first()
        .filter(|first| !MAIN_ALIASES.contains(&first.as_ref()));
    let (channel, when) = parse_home(named.map_or(MAIN, AsRef::as_ref))?;
    let scope = Scope {
        when,
        ..Scope::whole(channel)
    };
    Ok((scope, named.is_some()))
}

/// Takes the view's words off the front.
fn split_view<'a, 'b>(
    mut segments: &'a [Cow<'b, str>],
    last_may_be_project: bool,
) -> (Variant, &'a [Cow<'b, str>]) {
    let mut view = Variant::default();
    while let [word, rest @ ..] = segments
        && let Some(target) = Target::from_word(word)
        && view.framework.is_none()
        && (target.is_framework() || view.accelerator.is_none())
        && !(last_may_be_project && rest.is_empty() && !is_reserved(word))
    {
        view.set(target);
        segments = rest;
    }
    (view, segments)
}

/// Takes the segments that name GPUs off the front.
fn split_gpus<'a, 'b>(
    mut segments: &'a [Cow<'b, str>],
) -> Result<(Gpus, &'a [Cow<'b, str>]), InvalidGpu> {
    let mut gpus = Gpus::default();
    while let [list, rest @ ..] = segments
        && list.starts_with('+')
        && !matches!(list.as_ref(), "+files" | "+upstream" | "+links" | "+proxy")
    {
        gpus.add_list(list)?;
        segments = rest;
    }
    Ok((gpus, segments))
}

/// Whether `/CHANNEL/WORD/` is a view or a list of projects, so that it cannot be a project's page.
fn is_reserved(word: &str) -> bool {
    matches!(word, "simple" | "cpu")
        || (word.contains(|c: char| c.is_ascii_digit()) && Target::from_word(word).is_some())
}

/// What to say if a segment after the channel's is nearly a view's word.
pub fn misspelled_view(path: &str) -> Option<String> {
    let segments = segments(path);
    let is_of_view = |word: &&str| !matches!(*word, "simple" | "pypi" | "+files" | "+proxy");
    let words: Vec<&str> = segments
        .iter()
        .skip(1)
        .take(3)
        .map(AsRef::as_ref)
        .take_while(is_of_view)
        .collect();
    let cure = |wrong: &str, right: String| {
        format!("{} is not a view. Write it as {right}.", quote(wrong))
    };
    let of_one_word = words.iter().find_map(|word| match word.parse::<Gpu>() {
        Ok(gpu) => Some(cure(word, format!("+{gpu}"))),
        Err(_) => Some(cure(word, Variant::meant_by(word)?.to_string())),
    });
    if of_one_word.is_some() {
        return of_one_word;
    }
    // Each of two words may be right, and their order wrong.
    let pair = words.get(..2)?;
    if !pair.iter().all(|word| Target::from_word(word).is_some()) {
        return None;
    }
    let spelled = pair.join("/");
    let meant = Variant::meant_by(&spelled)?;
    Some(cure(&spelled, meant.to_string()))
}

/// Where a POST to `path` uploads.
pub fn upload_scope(path: &str) -> Option<Scope> {
    let segments = segments(path);
    let (home, names_channel) = home(&segments).ok()?;
    let (view, rest) = split_view(&segments[usize::from(names_channel)..], false);
    let is_upload_url = match rest {
        [] => true,
        [last] => last == "legacy" || last == "simple",
        _ => false,
    };
    (is_upload_url && !view.is_mistyped()).then_some(Scope { view, ..home })
}

/// The page, or a redirect to it if `path` lacks its last slash.
fn page<'a>(path: &str, kind: PageKind) -> Resource<'a> {
    match path.rsplit('/').next() {
        Some("") | None => Resource::Page(kind),
        Some(last) => Resource::Redirect(format!("./{last}/")),
    }
}

/// A project's page, or a redirect to it if `name` is not normalised. The short form is `/CHANNEL/NAME/`.
fn project_page<'a>(path: &str, name: &str, is_short_form: bool) -> Option<Resource<'a>> {
    let project: ProjectName = name.parse().ok()?;
    if project.as_str() == name {
        return Some(page(path, PageKind::Project(project)));
    }
    let up = if path.ends_with('/') { "../" } else { "./" };
    let needs_long_form = is_short_form && is_reserved(project.as_str());
    let simple = if needs_long_form { "simple/" } else { "" };
    Some(Resource::Redirect(format!("{up}{simple}{project}/")))
}

fn json_page<'a>(name: &str, version: Option<Version>) -> Option<Resource<'a>> {
    let project = name.parse().ok()?;
    Some(Resource::Page(PageKind::PypiJson(project, version)))
}

/// What the segments after the view ask for. The folders in one of pypiserver's links are added to `view`.
fn resource_at<'a>(
    path: &str,
    rest: &[Cow<'a, str>],
    view: &mut Variant,
    gpus: &Gpus,
    names_channel: bool,
) -> Option<Resource<'a>> {
    if let [proxy, files, address @ ..] = rest
        && proxy == "+proxy"
        && files == "files"
    {
        return Address::from_segments(address.iter().map(ToString::to_string).collect())
            .map(Resource::ProxiedFile);
    }
    // Clients do not agree on what a relative link means below an empty segment.
    if path.contains("//") {
        return None;
    }
    // A view with GPUs has the files below its own URL, so that it can refuse those which do not run there.
    // Every view has its own `variants.json`.
    let is_variants_json = || {
        rest.last()
            .is_some_and(|name| variants_json::parse_name(name).is_some())
    };
    let has_files = || view.is_empty() || !gpus.is_empty() || is_variants_json();
    let words: Vec<&str> = rest.iter().map(AsRef::as_ref).collect();
    match words[..] {
        ["+files", _, _] if has_files() => Some(Resource::File {
            hash: rest[1].clone(),
            name: rest[2].clone(),
        }),
        ["+upstream", _, _] if has_files() => Some(Resource::UpstreamFile {
            key: rest[1].clone(),
            name: rest[2].clone(),
        }),
        [] | ["simple"] => Some(page(path, PageKind::Projects)),
        ["+links"] => Some(page(path, PageKind::Links)),
        ["simple", name] => project_page(path, name, false),
        ["+proxy", "simple"] => Some(page(path, PageKind::ProxiedProjects)),
        ["+proxy", "simple", name] => Some(match project_page(path, name, false)? {
            Resource::Page(PageKind::Project(project)) => {
                Resource::Page(PageKind::ProxiedProject(project))
            }
            redirect => redirect,
        }),
        ["pypi", name, "json"] => json_page(name, None),
        ["pypi", name, spelled, "json"] => json_page(name, Some(version::parse(spelled).ok()?)),
        ["packages"] if !names_channel => Some(page(path, PageKind::Links)),
        ["packages", ref folders @ .., _] if !names_channel => {
            for target in folders
                .iter()
                .filter_map(|folder| Target::from_word(folder))
            {
                view.set(target);
            }
            let name = rest.last()?.clone();
            Some(Resource::Package { name })
        }
        [name] if names_channel && !is_reserved(name) => project_page(path, name, true),
        _ => None,
    }
}

impl<'a> Route<'a> {
    fn unknown_view(scope: Scope, message: String) -> Self {
        Self {
            scope,
            resource: Resource::UnknownView(message),
            base: Base::Above(0),
        }
    }

    /// What a GET of `path` asks for. None if it begins with no channel's name.
    pub fn parse(path: &'a str) -> Option<Self> {
        let segments = segments(path);
        let (home, names_channel) = match home(&segments) {
            Ok(home) => home,
            Err(refusal) => {
                let (channel, _) = segments[0].split_once('@')?;
                let scope = Scope::whole(channel.parse().ok()?);
                return Some(Self::unknown_view(scope, refusal.to_string()));
            }
        };
        let (mut view, rest) = split_view(&segments[usize::from(names_channel)..], true);
        let (gpus, rest) = match split_gpus(rest) {
            Ok(split) => split,
            Err(error) => return Some(Self::unknown_view(home, error.to_string())),
        };
        let found = resource_at(path, rest, &mut view, &gpus, names_channel);
        let resource = match found {
            Some(resource) if !view.is_mistyped() => resource,
            _ => misspelled_view(path).map_or(Resource::Nothing, Resource::UnknownView),
        };
        let depth = path.matches('/').count().saturating_sub(1);
        // A link to a file climbs no higher than it must, so that a proxy may mount one channel alone.
        let base = if matches!(&resource, Resource::Page(kind) if kind.is_proxied()) {
            // The folder `+proxy`.
            Base::Above(2)
        } else if !gpus.is_empty() {
            Base::Above(depth.saturating_sub(segments.len() - rest.len()))
        } else if names_channel {
            Base::Above(depth.saturating_sub(1))
        } else {
            Base::MainBelow(depth)
        };
        Some(Self {
            scope: Scope { view, gpus, ..home },
            resource,
            base,
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use url::Url;

    use super::*;

    const PATHS: &str = "/(main|simple|pypi|packages|nightly|nightly@2026-12-01T10:00:00Z)(/(cu118|cpu|xpu|torch2\\.8|simple|pypi|json|Acme\\.Tools|CU12|1\\.0|%2Blinks|\\+t4|[a-c%+]{1,3})){0,4}/?";

    proptest! {
        #![proptest_config(testing::seeded())]

        #[test]
        fn a_redirect_ends_at_a_page_whose_links_lead_to_its_channel(path in PATHS) {
            let mut url = Url::parse(&format!("http://host{path}")).unwrap();
            let first = Route::parse(&path).unwrap();
            if let Resource::Redirect(location) = &first.resource {
                url = url.join(location).unwrap();
            }
            let route = Route::parse(url.path()).unwrap();
            prop_assert_eq!(&route.scope, &first.scope);
            prop_assert_eq!(matches!(route.resource, Resource::Page(_)), matches!(first.resource, Resource::Page(_) | Resource::Redirect(_)));
            if matches!(route.resource, Resource::Page(_)) {
                let file = url.join(&format!("{}+files/0/name", route.base)).unwrap();
                let of_file = Route::parse(file.path()).unwrap();
                let is_file = matches!(of_file.resource, Resource::File { .. });
                prop_assert!(is_file);
                prop_assert_eq!(of_file.scope, route.scope.of_downloads());
            }
        }
    }
}
