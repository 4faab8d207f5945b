//! Where to look for a project's files. No message shows a whole URL, since it may hold a password.

use std::collections::BTreeSet;
use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use url::Url;

use model::lockfile::Lock;
use system::environment::variable;

/// The variables in which uv and pip are told their index.
const INDEX_VARIABLES: [&str; 3] = ["UV_DEFAULT_INDEX", "UV_INDEX_URL", "PIP_INDEX_URL"];

#[derive(clap::Args)]
#[command(next_help_heading = "Where the wheels are, if the lock file does not say")]
pub struct SourceFlags {
    /// A simple index. Repeat it for more. The default is in UV_DEFAULT_INDEX, UV_INDEX_URL or PIP_INDEX_URL
    #[arg(long, value_name = "URL")]
    index_url: Vec<String>,
    /// A folder of wheels, or a page that links to them. Repeat it for more
    #[arg(long, value_name = "DIR|URL")]
    find_links: Vec<String>,
}

impl SourceFlags {
    pub fn is_empty(&self) -> bool {
        self.index_url.is_empty() && self.find_links.is_empty()
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Place {
    Web(Url),
    Local(PathBuf),
}

impl Place {
    /// Reads a URL, or a path that starts from `folder`.
    pub fn parse(text: &str, folder: &Path) -> Result<Self> {
        if !text.contains("://") {
            return Ok(Self::Local(folder.join(text)));
        }
        let url = Url::parse(text.trim()).context("A URL cannot be read")?;
        match url.scheme() {
            "http" | "https" => Ok(Self::Web(url)),
            _ => {
                let path = url.to_file_path().ok().filter(|_| url.scheme() == "file");
                Ok(Self::Local(
                    path.context("A URL is neither http, https nor file")?,
                ))
            }
        }
    }
}

#[derive(Clone, Default)]
pub struct Sources {
    /// Each ends with a slash.
    pub indexes: Vec<Url>,
    /// Folders and pages that have the files of many projects.
    pub flat: Vec<Place>,
}

impl Sources {
    /// Those that the flags name.
    pub fn given(flags: &SourceFlags) -> Result<Self> {
        let mut sources = Self::default();
        for url in &flags.index_url {
            ensure!(
                matches!(Place::parse(url, Path::new("")), Ok(Place::Web(_))),
                "--index-url takes an http or https URL. Give a folder as --find-links."
            );
            sources.add_index(url, Path::new(""))?;
        }
        for text in &flags.find_links {
            let place = Place::parse(text, Path::new(""))?;
            if let Place::Local(folder) = &place {
                ensure!(
                    folder.is_dir(),
                    "{} is no folder. Check --find-links.",
                    folder.display()
                );
            }
            sources.flat.push(place);
        }
        Ok(sources)
    }

    pub fn is_empty(&self) -> bool {
        self.indexes.is_empty() && self.flat.is_empty()
    }

    pub fn urls(&self) -> impl Iterator<Item = &Url> {
        let pages = self.flat.iter().filter_map(|place| match place {
            Place::Web(url) => Some(url),
            Place::Local(_) => None,
        });
        self.indexes.iter().chain(pages)
    }

    /// An index that is a folder is taken as one of wheels, which is what uv means by it.
    fn add_index(&mut self, text: &str, folder: &Path) -> Result<()> {
        // pip fills those in from the environment, which would let a lock file send any secret to any host.
        if text.contains("${") {
            ensure!(
                !self.indexes.is_empty(),
                "An index's URL in the lock file has a variable. Give that index as --index-url."
            );
            return Ok(());
        }
        match Place::parse(text, folder)? {
            Place::Web(mut url) => {
                url.set_path(&format!("{}/", url.path().trim_end_matches('/')));
                if !self.indexes.contains(&url) {
                    self.indexes.push(url);
                }
            }
            local => self.flat.push(local),
        }
        Ok(())
    }

    /// These, and what a lock file in `folder` names for a package whose own index is `own`, which may be empty.
    pub fn with_those_of(&self, lock: &Lock, own: &str, folder: &Path) -> Result<Self> {
        let named = lock.index_url.as_deref().unwrap_or(own);
        let mut sources = self.clone();
        if named.is_empty() {
            sources = self.or_default_index()?;
        } else {
            sources.add_index(named, folder)?;
        }
        for url in &lock.extra_index_urls {
            sources.add_index(url, folder)?;
        }
        for place in &lock.find_links {
            sources.flat.push(Place::parse(place, folder)?);
        }
        Ok(sources)
    }

    /// These, and unless they have an index, the one that installers are told.
    pub fn or_default_index(&self) -> Result<Self> {
        let mut sources = self.clone();
        if sources.indexes.is_empty()
            && let Some(index) = INDEX_VARIABLES.into_iter().find_map(variable)
        {
            sources.add_index(&index, Path::new(""))?;
        }
        Ok(sources)
    }
}

/// The hosts and folders, with `or` between them. A URL's path may hold a token.
impl fmt::Display for Sources {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut names: BTreeSet<String> = self
            .urls()
            .map(|url| url.origin().ascii_serialization())
            .collect();
        for place in &self.flat {
            if let Place::Local(folder) = place {
                names.insert(folder.display().to_string());
            }
        }
        f.write_str(&Vec::from_iter(names).join(" or "))
    }
}
