//! The page of tokens.

use model::access::Role;
use model::advice::Advice;
use model::api::{CreatedToken, NewToken, TokenInfo};
use model::channel::MAIN;
use model::glob::any_matches;
use model::refusal::{Cause, Refusal, Result};

use super::grant;
use super::listing::{Listing, Row};
use crate::form::{Field, Form, Mistake};
use crate::once::Outcome;
use crate::parts::snippets::Snippet;
use crate::visit::{Fields, Visit};

const ABOUT: &str = "Installers and uploaders send a token as their password.";
const LIFETIMES: [(&str, &str); 6] = [
    ("90d", "90 days"),
    ("1d", "1 day"),
    ("7d", "7 days"),
    ("30d", "30 days"),
    ("365d", "1 year"),
    ("", "For ever"),
];
const KINDS: [(&str, &str); 2] = [
    ("personal", "Me: it acts as me, and ends with me"),
    ("service", "A service: it has rights of its own"),
];

fn has_expired(visit: &Visit, token: &TokenInfo) -> bool {
    token
        .expires_at
        .is_some_and(|end| end <= visit.app.clock.now())
}

pub fn row(visit: &Visit, token: &TokenInfo) -> Row {
    let used = token.last_used_at.map_or("Never used".to_owned(), |at| {
        format!("Used {}", visit.age(&at))
    });
    let ends = if has_expired(visit, token) {
        "ended"
    } else {
        "ends"
    };
    let end = token
        .expires_at
        .map(|end| format!(" · {ends} {}", end.date()))
        .unwrap_or_default();
    Row {
        name: token.name.clone(),
        tag: token.access(),
        text: format!("{used}{end} · made by {}", token.created_by),
        actions: vec![("Revoke", visit.confirm_link("revoke", "", &token.name))],
    }
}

pub async fn list(visit: &Visit) -> Result<Listing> {
    let tokens = visit.app.auth.tokens(&visit.caller).await?;
    let rows = |is_expired| {
        tokens
            .iter()
            .filter(|token| has_expired(visit, token) == is_expired)
            .map(|token| row(visit, token))
            .collect()
    };
    let mut fields = vec![Field::text("name", "Name").hint("As laptop or ci")];
    let has_both_kinds = visit.is_admin() && visit.caller.identity()?.user().is_some();
    if has_both_kinds {
        fields.push(Field::one_of("kind", "For", &KINDS));
    }
    fields.extend(grant::fields(visit, None));
    fields.push(Field::one_of("expires", "Lasts", &LIFETIMES));
    let listing = Listing::new(
        "Tokens",
        ABOUT,
        Vec::new(),
        Form::new("New token", "Create token", fields),
    );
    Ok(Listing {
        sections: vec![("In use", rows(false)), ("Expired", rows(true))],
        ..listing
    })
}

pub async fn create(visit: &Visit, form: &Fields) -> Outcome {
    let grant = grant::read(visit, form)?;
    let new = NewToken {
        name: form.get("name").trim().to_owned(),
        grant: Some(grant.clone()),
        personal: form.get("kind") == "personal",
        expires: form.given("expires").map(str::to_owned),
    };
    let blame = |refusal: Refusal| match (refusal.advice(), refusal.cause) {
        (Some(Advice::ExpireSooner), _) => Mistake {
            field: "expires",
            refusal,
        },
        (_, Cause::Forbidden) => Mistake {
            field: grant::field_out_of_reach(visit, form, &grant),
            refusal,
        },
        _ => Mistake::from(refusal).or_in("name"),
    };
    let created = visit
        .app
        .auth
        .create_token(new, &visit.caller)
        .await
        .map_err(blame)?;
    let done = format!(
        "Created the token {} ({}).",
        created.info.name,
        created.info.access()
    );
    Ok((done, snippets(visit, created)))
}

fn snippets(visit: &Visit, created: CreatedToken) -> Vec<Snippet> {
    let url = visit.sender.site.url();
    let grant = &created.info.grant;
    let is_usable = |name: &String| {
        let is_covered = grant.channels.is_empty() || any_matches(&grant.channels, name);
        is_covered && visit.caller.has(grant.role, name)
    };
    let usable = grant::channel_names(visit).into_iter().filter(is_usable);
    let channel = usable
        .min_by_key(|name| name != MAIN)
        .unwrap_or("CHANNEL".to_owned());
    let (run, variables) = match grant.role {
        Role::Read => {
            let index = url.replacen("://", "://__token__:${{ secrets.WHEELYARD_TOKEN }}@", 1);
            (
                "pip install PACKAGE".to_owned(),
                format!("PIP_INDEX_URL: {index}/{channel}/simple/"),
            )
        }
        _ => {
            let login =
                "TWINE_USERNAME: __token__\n    TWINE_PASSWORD: ${{ secrets.WHEELYARD_TOKEN }}";
            (
                format!("pipx run twine upload --repository-url {url}/{channel}/ dist/*"),
                login.to_owned(),
            )
        }
    };
    let step = format!("- run: {run}\n  env:\n    {variables}");
    vec![
        Snippet {
            label: "Token",
            text: created.token.clone(),
        },
        Snippet {
            label: "In a terminal, before the commands on these pages",
            text: format!("export WHEELYARD_TOKEN={}", created.token),
        },
        Snippet {
            label: "GitHub Actions, with the token saved as the secret WHEELYARD_TOKEN",
            text: step,
        },
    ]
}
