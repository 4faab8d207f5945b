//! The page of trusted publishers.

use std::collections::BTreeMap;

use model::access::{Grant, Role};
use model::api::Publisher;
use model::refusal::Result;
use wheel::packaging::text::quote;

use super::grant;
use super::listing::{Listing, Row};
use crate::form::{Checked, Field, Form, Mistake};
use crate::visit::{Fields, Visit};

const ABOUT: &str = "A CI job whose identity has these claims gets a short-lived token, and needs no stored secret.";
const ISSUERS: [(&str, &str); 3] = [
    ("github", "GitHub Actions"),
    ("gitlab", "GitLab.com"),
    ("", "Another, by its URL"),
];

pub async fn list(visit: &Visit) -> Result<Listing> {
    let row = |publisher: Publisher| {
        let claims: Vec<String> = publisher
            .claims
            .iter()
            .map(|(key, value)| format!("{key}={value}"))
            .collect();
        Row {
            tag: publisher.grant.to_string(),
            text: format!("{} · {}", publisher.issuer, claims.join(" · ")),
            actions: vec![(
                "Remove",
                visit.confirm_link("remove-publisher", "", &publisher.name),
            )],
            name: publisher.name,
        }
    };
    let rows = visit
        .app
        .auth
        .publishers(&visit.caller)
        .await?
        .into_iter()
        .map(row)
        .collect();
    let mut fields = vec![
        Field::text("name", "Name"),
        Field::one_of("issuer", "CI system", &ISSUERS),
        Field::text("url", "Issuer's URL").hint("Only for another system"),
        Field::lines("jwks", "Issuer's keys")
            .hint("Only if this server cannot ask the issuer: their JSON, or its URL"),
        Field::lines("claims", "Claims")
            .hint("One on each line, as repository=acme/kern or project_path=acme/kern"),
    ];
    let publishes = Grant::everywhere(Role::Publish);
    fields.extend(grant::fields(visit, Some(&publishes)));
    Ok(Listing::new(
        "Publishers",
        ABOUT,
        rows,
        Form::new("New publisher", "Add publisher", fields),
    ))
}

fn read_claims(form: &Fields) -> Checked<BTreeMap<String, String>> {
    let mut claims = BTreeMap::new();
    for line in form.items("claims", &['\n'])? {
        let Some((key, value)) = line.split_once('=') else {
            let why = format!("{} is no claim. Write KEY=VALUE.", quote(&line));
            return Err(Mistake::invalid("claims", why));
        };
        let key = key.trim();
        if claims
            .insert(key.to_owned(), value.trim().to_owned())
            .is_some()
        {
            let why = format!(
                "{} is given twice, and all claims must hold at once. Use a pattern with *, or add a publisher for each value.",
                quote(key)
            );
            return Err(Mistake::invalid("claims", why));
        }
    }
    Ok(claims)
}

fn read_issuer(form: &Fields) -> Checked<String> {
    match (form.given("issuer"), form.given("url")) {
        (Some(_), Some(_)) => Err(Mistake::invalid(
            "url",
            "That is only for another system. Choose “Another, by its URL” above, or leave this empty.",
        )),
        (known, url) => Ok(known.or(url).unwrap_or_default().to_owned()),
    }
}

pub async fn add(visit: &Visit, form: &Fields) -> Checked<String> {
    visit.caller.need_role(Role::Admin)?;
    let publisher = Publisher {
        name: form.get("name").trim().to_owned(),
        issuer: read_issuer(form)?,
        claims: read_claims(form)?,
        grant: grant::read_within_reach(visit, form)?,
        lifetime: None,
        jwks: form.given("jwks").map(str::to_owned),
    };
    let added = visit
        .app
        .auth
        .add_publisher(&publisher, &visit.caller)
        .await;
    added.map_err(|refusal| Mistake::from(refusal).or_in("name"))?;
    Ok(format!(
        "Added the publisher {} ({}).",
        publisher.name, publisher.grant
    ))
}
