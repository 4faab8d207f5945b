//! Tokens in the path of an upstream's URL, where some indexes take them.

/// No word in a path has this many letters and digits in a row.
const SHORTEST_PLAIN_TOKEN: usize = 16;
/// Nor this many, where both are mixed. A UUID has 12.
const SHORTEST_MIXED_TOKEN: usize = 10;

/// A URL up to its path, and the path.
pub fn split_at_path(url: &str) -> (&str, &str) {
    let host = url.find("://").map_or(0, |at| at + "://".len());
    url.split_at(url[host..].find('/').map_or(url.len(), |at| host + at))
}

fn may_be_a_token(segment: &str) -> bool {
    let is_secret = |run: &str| {
        let is_mixed = run.contains(|c: char| c.is_ascii_digit() || c.is_ascii_uppercase());
        let shortest = if is_mixed {
            SHORTEST_MIXED_TOKEN
        } else {
            SHORTEST_PLAIN_TOKEN
        };
        run.len() >= shortest
    };
    // Hyphens and underscores may cut a token into short runs.
    let has_both_cases = segment.contains(|c: char| c.is_ascii_uppercase())
        && segment.contains(|c: char| c.is_ascii_lowercase());
    let is_scrambled = has_both_cases && segment.len() >= SHORTEST_PLAIN_TOKEN;
    is_scrambled
        || segment
            .split(|c: char| !c.is_ascii_alphanumeric())
            .any(is_secret)
}

/// The URL with what `stand_in` gives for the number of each segment of its path that may be a token.
pub fn replace_tokens(url: &str, stand_in: impl Fn(usize) -> String) -> String {
    let (origin, path) = split_at_path(url);
    // What comes before an @ may be a password with a / in it.
    let segments_of_password = path
        .rfind('@')
        .map_or(0, |at| path[..at].matches('/').count());
    let hide = |(number, segment): (usize, &str)| {
        if may_be_a_token(segment) || (1..=segments_of_password).contains(&number) {
            stand_in(number)
        } else {
            segment.to_owned()
        }
    };
    let path: Vec<String> = path.split('/').enumerate().map(hide).collect();
    format!("{origin}{}", path.join("/"))
}

/// The URL with stars for what may be a token in its path.
pub fn without_tokens(url: &str) -> String {
    replace_tokens(url, |_| "****".to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tokens_are_hidden_and_ordinary_folders_are_not() {
        for token in [
            "abcdefghijklmnop",
            "0f8fad5b-d9cb-469f-a165-70867728950e",
            "glpat-aB_cD-eF_gH-iJ_kL",
            "s3cr3tT0k3n",
        ] {
            assert_eq!(
                without_tokens(&format!("https://example.org/{token}/simple")),
                "https://example.org/****/simple"
            );
        }
        for path in [
            "whl/nightly/{accelerator}",
            "artifactory/api/pypi/pypi-remote/simple",
            "api/v4/projects/1234/packages",
        ] {
            let url = format!("https://example.org/{path}");
            assert_eq!(without_tokens(&url), url);
        }
    }
}
