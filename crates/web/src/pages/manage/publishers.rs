//! The page of trusted publishers.

use model::access::{Grant, Role};
use model::advice::Advice;
use model::api::Publisher;
use model::refusal::{Refusal, Result};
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

pub async fn add(visit: &Visit, form: &Fields) -> Checked<String> {
    visit.caller.need_role(Role::Admin)?;
    let claim = |line: &str| match line.split_once('=') {
        Some((key, value)) => Ok((key.trim().to_owned(), value.trim().to_owned())),
        None => Err(Refusal::invalid(format!(
            "{} is no claim. Write KEY=VALUE.",
            quote(line)
        ))),
    };
    let claims = form
        .get("claims")
        .lines()
        .filter(|line| !line.trim().is_empty())
        .map(claim);
    let publisher = Publisher {
        name: form.get("name").trim().to_owned(),
        issuer: form.given("url").unwrap_or(form.get("issuer")).to_owned(),
        claims: claims
            .collect::<Result<_>>()
            .map_err(Mistake::in_field("claims"))?,
        grant: grant::read(visit, form)?,
        lifetime: None,
        jwks: form.given("jwks").map(str::to_owned),
    };
    let blame = |refusal: Refusal| match refusal.advice() {
        Some(Advice::AddClaims(_)) => Mistake {
            field: "claims",
            refusal,
        },
        _ => refusal.into(),
    };
    visit
        .app
        .auth
        .add_publisher(&publisher, &visit.caller)
        .await
        .map_err(blame)?;
    Ok(format!(
        "Added the publisher {} ({}).",
        publisher.name, publisher.grant
    ))
}
