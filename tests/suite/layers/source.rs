//! Reading as much of a Rust file as it takes to see what it names.

/// A path such as `crate::db::Db`, from a `use` or from anywhere else in the code.
pub struct Mention {
    pub path: Vec<String>,
    /// The name that a `use` gives it, which is `*` for a glob.
    pub bound_as: Option<String>,
    /// In a `pub use`, of any reach.
    pub is_export: bool,
    pub is_in_tests: bool,
}

#[derive(Default)]
pub struct Source {
    /// Words and punctuation, without comments and literals.
    pub tokens: Vec<String>,
    pub mentions: Vec<Mention>,
    /// The items at the top of the file.
    pub defines: Vec<String>,
    /// The `x` of each `#[cfg(test)] mod x;`.
    pub test_files: Vec<String>,
}

const ITEM_WORDS: [&str; 7] = ["struct", "enum", "trait", "type", "fn", "const", "static"];

impl Source {
    pub fn read(text: &str) -> Self {
        let tokens = tokens(text);
        let mut source = Self::default();
        // For each `mod x { ... }` that is open: the depth of its braces, and whether it is for tests.
        let mut modules: Vec<(usize, bool)> = Vec::new();
        let (mut at, mut depth) = (0, 0);
        while at < tokens.len() {
            let (before, mut rest) = tokens.split_at(at);
            let mut found = Vec::new();
            match rest {
                ["{", ..] => depth += 1,
                ["}", ..] => {
                    modules.pop_if(|(opened_at, _)| *opened_at == depth);
                    depth -= 1;
                }
                ["mod", _, "{", ..] => modules.push((depth + 1, is_for_tests(before))),
                ["mod", name, ";", ..] if is_for_tests(before) => {
                    source.test_files.push(name.to_string())
                }
                [word, name, ..] if depth == 0 && ITEM_WORDS.contains(word) => {
                    source.defines.push(name.to_string())
                }
                ["use", next, ..] if *next != "<" => {
                    rest = &rest[1..];
                    read_use(&mut rest, Vec::new(), &mut found);
                }
                [first, "::", ..] if is_word(first) && before.last() != Some(&"::") => {
                    found.push((read_path(&mut rest), None));
                }
                _ => {}
            }
            for (mut path, bound_as) in found {
                // Within `mod x { ... }`, a `super` is this same file.
                for word in path
                    .iter_mut()
                    .take(modules.len())
                    .filter(|word| *word == "super")
                {
                    *word = "self".to_owned();
                }
                let is_export = bound_as.is_some() && without_pub(before).len() < before.len();
                let is_in_tests = modules.iter().any(|(_, is_for_tests)| *is_for_tests);
                source.mentions.push(Mention {
                    path,
                    bound_as,
                    is_export,
                    is_in_tests,
                });
            }
            at = (at + 1).max(tokens.len() - rest.len());
        }
        Self {
            tokens: tokens.into_iter().map(str::to_owned).collect(),
            ..source
        }
    }

    /// Whether the code has these words, such as `SystemTime::now`, in a row.
    pub fn names(&self, code: &str) -> bool {
        let wanted = tokens(code);
        self.tokens
            .windows(wanted.len())
            .any(|window| window == wanted)
    }

    /// The paths that a `use` outside the tests gives this name.
    pub fn imports(&self, name: &str) -> impl Iterator<Item = &Mention> {
        self.mentions.iter().filter(move |mention| {
            !mention.is_in_tests && mention.bound_as.as_deref() == Some(name)
        })
    }
}

fn without_pub<'a>(before: &'a [&'a str]) -> &'a [&'a str] {
    match before {
        [start @ .., "pub"] | [start @ .., "pub", "(", _, ")"] => start,
        _ => before,
    }
}

fn is_for_tests(before: &[&str]) -> bool {
    without_pub(before).ends_with(&["#", "[", "cfg", "(", "test", ")", "]"])
}

/// Takes `a::b::c` off the front.
fn read_path(rest: &mut &[&str]) -> Vec<String> {
    let mut path = Vec::new();
    while let [word, after @ ..] = *rest
        && (is_word(word) || *word == "*")
    {
        path.push(word.to_string());
        *rest = after;
        let Some(after) = rest.strip_prefix(&["::"]) else {
            break;
        };
        *rest = after;
    }
    path
}

/// Takes a tree such as `a::{self, b as c, d::*}` off the front, and gives each of its paths with the name that it binds.
fn read_use(
    rest: &mut &[&str],
    mut path: Vec<String>,
    found: &mut Vec<(Vec<String>, Option<String>)>,
) {
    path.extend(read_path(rest));
    if rest.first() == Some(&"{") {
        while let ["{" | ",", after @ ..] = *rest {
            *rest = after;
            if rest.first() != Some(&"}") {
                read_use(rest, path.clone(), found);
            }
        }
        *rest = &rest[1..];
        return;
    }
    path.pop_if(|last| last == "self");
    let mut name = path.last().cloned();
    if let ["as", alias, after @ ..] = *rest {
        name = Some(alias.to_string());
        *rest = after;
    }
    found.push((path, name));
}

fn is_in_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

fn is_word(token: &str) -> bool {
    token.starts_with(is_in_word)
}

fn tokens(mut text: &str) -> Vec<&str> {
    let mut tokens = Vec::new();
    while let Some(first) = text.chars().next() {
        let length = if let Some(skipped) = comment_or_literal(text) {
            text = &text[skipped..];
            continue;
        } else if is_in_word(first) {
            text.find(|c| !is_in_word(c)).unwrap_or(text.len())
        } else if text.starts_with("::") {
            2
        } else {
            first.len_utf8()
        };
        if !first.is_whitespace() {
            tokens.push(&text[..length]);
        }
        text = &text[length..];
    }
    tokens
}

/// Its length, if the text begins with one.
fn comment_or_literal(text: &str) -> Option<usize> {
    let through = |from: usize, end: &str| {
        text[from..]
            .find(end)
            .map_or(text.len(), |at| from + at + end.len())
    };
    if let Some(raw) = text.strip_prefix("br").or(text.strip_prefix('r'))
        && let Some(content) = raw.trim_start_matches('#').strip_prefix('"')
    {
        let hashes = &raw[..raw.len() - content.len() - 1];
        return Some(through(text.len() - content.len(), &format!("\"{hashes}")));
    }
    let mut chars = text.char_indices();
    match text.as_bytes() {
        [b'/', b'/', ..] => Some(through(2, "\n")),
        [b'/', b'*', ..] => Some(through(2, "*/")),
        [b'\'', b'\\', ..] => Some(through(3, "'")),
        // Without a closing quote it is a lifetime.
        [b'\'', ..] => chars
            .nth(2)
            .filter(|(_, c)| *c == '\'')
            .map(|(at, _)| at + 1),
        [b'"', ..] => {
            chars.next();
            loop {
                match chars.next()? {
                    (at, '"') => return Some(at + 1),
                    (_, '\\') => _ = chars.next(),
                    _ => {}
                }
            }
        }
        _ => None,
    }
}
