//! Content negotiation, as PEP 691 has it.

use super::Format;

/// The items of a header such as `Accept`, each with its q-value in thousandths.
fn weighted(header: &str) -> impl Iterator<Item = (&str, u16)> {
    header.split(',').map(|item| {
        let mut parts = item.split(';').map(str::trim);
        let name = parts.next().unwrap_or_default();
        let q = parts
            .filter_map(|part| part.split_once('='))
            .find(|(key, _)| key.trim().eq_ignore_ascii_case("q"));
        let q = q
            .and_then(|(_, value)| value.trim().parse::<f32>().ok())
            .unwrap_or(1.0);
        (name, (q.clamp(0.0, 1.0) * 1000.0).round() as u16)
    })
}

/// How closely an item of `Accept` names a format.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Closeness {
    Anything,
    Family,
    Exact,
}

/// The format that an `Accept` header prefers: the highest q wins. Ties and no match give `text/html`, as on PyPI.
pub fn negotiate(accept: &str) -> Format {
    const FORMATS: [(Format, [&str; 2], &str); 3] = [
        (
            Format::Json,
            [
                "application/vnd.pypi.simple.v1+json",
                "application/vnd.pypi.simple.latest+json",
            ],
            "application/*",
        ),
        (
            Format::Html,
            [
                "application/vnd.pypi.simple.v1+html",
                "application/vnd.pypi.simple.latest+html",
            ],
            "application/*",
        ),
        (Format::LegacyHtml, ["text/html", "text/html"], "text/*"),
    ];
    // For each format, how closely its best match names it, and that match's q.
    let mut scores = [(Closeness::Anything, 0); 3];
    for (name, q) in weighted(accept) {
        for (score, (_, names, family)) in scores.iter_mut().zip(&FORMATS) {
            let exact = names.iter().any(|known| name.eq_ignore_ascii_case(known));
            let closeness = match name {
                _ if exact => Closeness::Exact,
                _ if name.eq_ignore_ascii_case(family) => Closeness::Family,
                "*/*" => Closeness::Anything,
                _ => continue,
            };
            *score = (*score).max((closeness, q));
        }
    }
    let offers = FORMATS.iter().zip(scores).filter(|(_, (_, q))| *q > 0);
    offers
        .max_by_key(|(_, (closeness, q))| (*q, *closeness))
        .map_or(Format::LegacyHtml, |((format, ..), _)| *format)
}

pub fn allows_gzip(accept_encoding: &str) -> bool {
    weighted(accept_encoding).any(|(name, q)| q > 0 && name.eq_ignore_ascii_case("gzip"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const JSON: &str = "application/vnd.pypi.simple.v1+json";

    #[test]
    fn follows_q_values() {
        for (accept, expected) in [
            (String::new(), Format::LegacyHtml),
            ("*/*".to_owned(), Format::LegacyHtml),
            ("image/png".to_owned(), Format::LegacyHtml),
            (format!("{JSON}, */*"), Format::Json),
            (format!("{JSON}, text/html"), Format::LegacyHtml),
            (format!("{JSON};q=0, application/*"), Format::Html),
            (
                "Application/Vnd.Pypi.Simple.Latest+JSON".to_owned(),
                Format::Json,
            ),
        ] {
            assert_eq!(negotiate(&accept), expected, "{accept}");
        }
        assert!(allows_gzip("br, GZIP;q=0.5") && !allows_gzip("gzip;q=0, identity"));
    }

    proptest! {
        #![proptest_config(testing::seeded())]

        #[test]
        fn the_higher_q_wins_in_any_order(json in 1..=9u8, html in 1..=9u8, noise in "[a-z;=é ]{0,12}") {
            let expected = if json > html { Format::Json } else { Format::LegacyHtml };
            let (json, html) = (format!("{JSON}; q=0.{json}"), format!("text/html;q=0.{html}"));
            prop_assert_eq!(negotiate(&format!("{json},{noise},{html}")), expected);
            prop_assert_eq!(negotiate(&format!("{html}, {json},{noise}")), expected);
        }
    }
}
