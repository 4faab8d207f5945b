//! The files of a crate, and which of them import which.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::source::Source;
use crate::support::{files_below, text};

/// A module's path below the crate's root.
pub type Module = Vec<String>;

/// Longer chains of re-exports are taken to lead nowhere.
const MAX_HOPS: usize = 16;

pub struct File {
    /// Its path below `src/`.
    pub name: String,
    pub source: Source,
}

pub struct Tree {
    pub files: BTreeMap<Module, File>,
}

impl Tree {
    pub fn read(root: &Path) -> Self {
        let paths = files_below(root);
        let sources = paths
            .iter()
            .filter(|path| path.extension().is_some_and(|suffix| suffix == "rs"));
        Self::of(sources.map(|path| {
            (
                text(path.strip_prefix(root).unwrap()),
                std::fs::read_to_string(path).unwrap(),
            )
        }))
    }

    pub fn of<'a>(sources: impl IntoIterator<Item = (&'a str, impl AsRef<str>)>) -> Self {
        let mut files = BTreeMap::new();
        for (name, code) in sources.into_iter().filter(|(name, _)| *name != "main.rs") {
            let path = name.trim_end_matches(".rs").trim_end_matches("/mod");
            let module = if path == "lib" {
                Vec::new()
            } else {
                path.split('/').map(str::to_owned).collect()
            };
            files.insert(
                module,
                File {
                    name: name.to_owned(),
                    source: Source::read(code.as_ref()),
                },
            );
        }
        Self { files }
    }

    /// The module that defines what `path` means in `from`. None for a module itself, or something of another crate.
    fn definer(&self, from: &Module, path: &[String], hops: usize) -> Option<Module> {
        let mut module = from.clone();
        for (at, word) in path.iter().enumerate().filter(|_| hops < MAX_HOPS) {
            match word.as_str() {
                "crate" => module.clear(),
                "super" => _ = module.pop(),
                "self" => {}
                "*" => return Some(module),
                _ => {
                    let child = [&module, &path[at..=at]].concat();
                    let (is_child, rest) = (self.files.contains_key(&child), &path[at + 1..]);
                    let import = self
                        .files
                        .get(&module)
                        .and_then(|file| file.source.imports(word).next());
                    match import.filter(|import| import.path.len() > 1) {
                        // After `pub use backup::backup`, the word is a function at a path's end and else a module.
                        Some(import) if rest.is_empty() || !is_child => {
                            return self.definer(&module, &[&import.path, rest].concat(), hops + 1);
                        }
                        _ if is_child => module = child,
                        _ if at == 0 => return None,
                        _ => return self.through_globs(&module, word, hops).or(Some(module)),
                    }
                }
            }
        }
        None
    }

    fn through_globs(&self, module: &Module, name: &String, hops: usize) -> Option<Module> {
        let defines = |module: &Module| {
            self.files
                .get(module)
                .is_some_and(|file| file.source.defines.contains(name))
        };
        let globs = self
            .files
            .get(module)
            .filter(|_| !defines(module))?
            .source
            .imports("*");
        let paths = globs.map(|glob| {
            [
                &glob.path[..glob.path.len() - 1],
                std::slice::from_ref(name),
            ]
            .concat()
        });
        paths
            .filter_map(|path| self.definer(module, &path, hops + 1))
            .find(defines)
    }

    fn is_for_tests(&self, module: &Module) -> bool {
        let is_declared_so = |depth: usize| {
            self.files
                .get(&module[..depth])
                .is_some_and(|parent| parent.source.test_files.contains(&module[depth]))
        };
        (0..module.len()).any(is_declared_so)
    }

    /// Each file with the others that it imports from, outside its tests.
    fn imports(&self) -> BTreeMap<&str, BTreeSet<&str>> {
        let mut imports = BTreeMap::new();
        for (module, file) in self
            .files
            .iter()
            .filter(|(module, _)| !self.is_for_tests(module))
        {
            let mut others = BTreeSet::new();
            for mention in file
                .source
                .mentions
                .iter()
                .filter(|mention| !mention.is_in_tests)
            {
                // A re-export only passes a name on. Whoever uses it depends on the file that defines it.
                let is_passed_on =
                    |name: &String| file.source.imports(name).any(|import| import.is_export);
                let is_child = |name: &String| {
                    self.files
                        .contains_key(&[module, std::slice::from_ref(name)].concat())
                };
                if mention.is_export
                    || mention
                        .path
                        .first()
                        .is_some_and(|name| is_passed_on(name) && !is_child(name))
                {
                    continue;
                }
                let definer = self
                    .definer(module, &mention.path, 0)
                    .filter(|definer| definer != module);
                others.extend(
                    definer
                        .and_then(|definer| self.files.get(&definer))
                        .map(|other| other.name.as_str()),
                );
            }
            imports.insert(file.name.as_str(), others);
        }
        imports
    }

    /// Each group of files that all reach one another, with the imports that tie it together.
    pub fn circles(&self) -> BTreeSet<Vec<String>> {
        let imports = self.imports();
        let reached: BTreeMap<&str, _> = imports
            .keys()
            .map(|file| (*file, reached_from(file, &imports)))
            .collect();
        let mut circles = BTreeSet::new();
        for file in imports.keys().filter(|file| reached[*file].contains(*file)) {
            let leads_back =
                |other: &&str| reached.get(other).is_some_and(|files| files.contains(file));
            let members: BTreeSet<&str> =
                reached[file].iter().copied().filter(leads_back).collect();
            let describe = |member: &&str| {
                let others: Vec<&str> = imports[member].intersection(&members).copied().collect();
                format!("{member} imports {}", others.join(", "))
            };
            circles.insert(members.iter().map(describe).collect());
        }
        circles
    }
}

fn reached_from<'a>(
    start: &'a str,
    imports: &BTreeMap<&'a str, BTreeSet<&'a str>>,
) -> BTreeSet<&'a str> {
    let (mut reached, mut pending) = (BTreeSet::new(), vec![start]);
    while let Some(file) = pending.pop() {
        pending.extend(
            imports
                .get(file)
                .into_iter()
                .flatten()
                .filter(|next| reached.insert(**next)),
        );
    }
    reached
}
