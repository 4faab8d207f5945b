//! Reading an htpasswd file.

use std::collections::HashSet;

use model::access::check_credential_name;
use model::api::LineProblem;
use wheel::packaging::text::text_without_bom;

use super::legacy;
use super::passwords::MAX_PASSWORD_BYTES;

#[derive(Debug, PartialEq)]
pub enum Secret<'a> {
    Hashed(&'a str),
    Plain(&'a str),
}

/// The lines that are neither blank nor a comment, with their numbers.
pub fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let numbered = (1..).zip(text_without_bom(text).lines().map(str::trim));
    numbered.filter(|(_, content)| !content.is_empty() && !content.starts_with('#'))
}

/// The users on the good lines, and what is wrong with the others. No problem quotes what may be a password.
pub fn parse(text: &str) -> (Vec<(&str, Secret<'_>)>, Vec<LineProblem>) {
    let mut users = Vec::new();
    let mut problems = Vec::new();
    let mut seen = HashSet::new();
    for (line, content) in lines(text) {
        match parse_line(content) {
            Ok((name, secret)) if seen.insert(name) => users.push((name, secret)),
            Ok((name, _)) => problems.push(LineProblem {
                line,
                problem: format!("{name} is on an earlier line, which counts."),
            }),
            Err(problem) => problems.push(LineProblem { line, problem }),
        }
    }
    (users, problems)
}

/// The lines that are read as a DES hash, and could as well be a plain password.
pub fn ambiguous_lines(text: &str) -> Vec<LineProblem> {
    let ambiguous = |(line, content)| match parse_line(content) {
        Ok((name, Secret::Hashed(hash))) if legacy::kind(hash) == Some(legacy::DES_CRYPT) => {
            let problem = format!(
                "The 13 characters of {name} are read as a DES crypt hash. If they are a plain password, set it with \
                 'wheelyard user passwd {name}'."
            );
            Some(LineProblem { line, problem })
        }
        _ => None,
    };
    lines(text).filter_map(ambiguous).collect()
}

fn parse_line(line: &str) -> Result<(&str, Secret<'_>), String> {
    let (name, secret) = line
        .split_once(':')
        .ok_or("It has no colon. Write NAME:HASH.")?;
    let name = name.trim();
    check_credential_name(name).map_err(|refusal| refusal.to_string())?;
    // Apache allows a comment after a second colon.
    let hash = secret.split(':').next().unwrap_or_default().trim();
    if legacy::kind(hash).is_some() {
        Ok((name, Secret::Hashed(hash)))
    } else if legacy::looks_hashed(hash) || hash.is_empty() || secret.len() > MAX_PASSWORD_BYTES {
        Err(format!(
            "The hash of {name} is cut short, too costly or of an unknown kind. Use 'wheelyard user add {name}'."
        ))
    } else if matches!(secret, "*" | "!" | "!!" | "x")
        || legacy::looks_hashed(secret.trim_start_matches('!'))
    {
        Err(format!(
            "{name} is locked. Use 'wheelyard user add {name}' to let them in."
        ))
    } else {
        Ok((name, Secret::Plain(secret)))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(testing::seeded())]

        #[test]
        fn every_line_is_a_user_a_problem_or_blank(lines in prop::collection::vec("[ab #]{0,2}:?(\\$apr1\\$|\\{SHA\\})?\\PC{0,30}", 0..8)) {
            let text = lines.join("\r\n");
            let (users, problems) = parse(&text);
            let filled = lines.iter().map(|line| line.trim()).filter(|line| !line.is_empty() && !line.starts_with('#'));
            prop_assert_eq!(users.len() + problems.len(), filled.count());
        }

        #[test]
        fn any_text_gives_printable_names(
            text in r"(\x{feff}|[ab:$#=! \r\n\t]|\$(apr1|1|5|6|2y)\$|rounds=|\{SHA\}|[0-9A-Za-z./]{1,22}|(?s:.)){0,30}",
        ) {
            let (users, problems) = parse(&text);
            prop_assert!(users.len() + problems.len() <= text.lines().count());
            for (name, _) in users {
                prop_assert!(!name.is_empty() && !name.contains(char::is_control));
            }
        }

        #[test]
        fn a_cut_short_hash_never_becomes_a_plain_password(length in 4usize..37) {
            let line = format!("ada:{}", &"$apr1$saltsalt$0123456789012345678901"[..length]);
            let (users, problems) = parse(&line);
            prop_assert_eq!((users.len(), problems.len()), (0, 1));
        }
    }
}
