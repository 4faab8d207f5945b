//! The Fleet page: how each saved environment fares on each machine, and the check of a lock file that is dropped there.

use std::collections::BTreeSet;

use std::collections::BTreeMap;
use std::convert::Infallible;

use askama::Template;
use axum::body::Body;
use axum::response::IntoResponse;
use http::{HeaderMap, HeaderValue, header};

use model::access::Role;
use model::api::{EnvironmentQuery, NewCheck, SavedEnvironment};
use model::fleet::{
    CheckInput, CheckReport, MOST_INPUT_BYTES, MachineSpec, Standing, describe_counts,
};
use model::refusal::{Refusal, Result};
use serving::inbound::Inbound;
use serving::{Response, error};
use wheel::native::environment::Level;
use wheel::packaging::text::decode_saved;

use crate::form::{Checked, Field, Form, Mistake};
use crate::visit::{Fields, Visit, query_of, render};

/// What a form holds besides its file.
const ROOM_FOR_FIELDS: u64 = 64 << 10;
const LOCK_FILE: &str = "lock";

#[derive(Template)]
#[template(path = "fleet.html")]
struct FleetPage<'a> {
    visit: &'a Visit,
    environments: Vec<SavedEnvironment>,
    machines: Vec<MachineSpec>,
    /// If not, `machines` has the one that stands in.
    has_machines: bool,
    form: Form,
}

#[derive(Template)]
#[template(path = "findings.html")]
struct FindingsPage<'a> {
    visit: &'a Visit,
    title: String,
    /// The environment, unless this is the check of a dropped file.
    saved: Option<SavedEnvironment>,
    /// None while the wheels are being read.
    report: Option<CheckReport>,
}

impl FleetPage<'_> {
    fn link(&self, environment: &SavedEnvironment, machine: &str) -> String {
        query_of([
            ("environment", environment.name.as_str()),
            ("machine", machine),
        ])
    }

    fn words(&self, standing: &Standing) -> String {
        match (standing.errors, standing.warnings) {
            (0, 0) => "Passes".to_owned(),
            (0, warnings) => describe_counts(0, warnings),
            _ => "Fails".to_owned(),
        }
    }

    fn colour(&self, standing: &Standing) -> &'static str {
        match (standing.errors, standing.warnings) {
            (0, 0) => "present",
            (0, _) => "waiting",
            _ => "missing",
        }
    }

    /// The environments that fail, each with the first machine on which it does for each cause.
    fn failures(&self) -> Vec<(&SavedEnvironment, Vec<&Standing>)> {
        let mut failures = Vec::new();
        for environment in self
            .environments
            .iter()
            .filter(|environment| environment.is_current())
        {
            let mut causes = BTreeSet::new();
            let mut standings = Vec::from_iter(&environment.machines);
            standings.retain(|standing| {
                standing
                    .first_error
                    .as_ref()
                    .is_some_and(|error| causes.insert(&error.message))
            });
            if !standings.is_empty() {
                failures.push((environment, standings));
            }
        }
        failures
    }
}

/// Has the browser ask for the page again in a moment.
fn refreshing(mut page: Response) -> Response {
    page.headers_mut()
        .insert(header::REFRESH, HeaderValue::from_static("2"));
    page
}

fn form(visit: &Visit) -> Form {
    let channels = visit.app.index.all_channels();
    let names = channels.iter().map(|channel| channel.name.as_str());
    let mut names: Vec<&str> = names
        .filter(|name| visit.caller.has(Role::Read, name))
        .collect();
    names.sort_by_key(|name| *name != model::channel::MAIN);
    let fields = vec![
        Field::input("file", LOCK_FILE, "Lock file").hint("Drop a uv.lock, pylock.toml, poetry.lock or pinned requirements here."),
        Field::one_of("channel", "With the wheels of", &[]).offering(names),
        Field::text("python", "Python").hint("As cp312, for machines that name none. Without it, the oldest that the lock file allows."),
        Field::text("extras", "Extras").hint("With commas between them"),
    ];
    Form::new("Check a lock file", "Check", fields)
}

async fn grid(visit: &Visit, form: Form) -> Result<Response> {
    let fleet = &visit.app.fleet;
    let environments = fleet
        .environments(&EnvironmentQuery::default(), &visit.caller)
        .await?;
    render(&FleetPage {
        visit,
        environments,
        has_machines: !fleet.machines(&visit.caller).await?.is_empty(),
        machines: fleet.machines_to_judge_for().await?,
        form,
    })
}

async fn saved_findings(visit: &Visit, name: &str) -> Result<Response> {
    let fleet = &visit.app.fleet;
    let environments = fleet
        .environments(&EnvironmentQuery::default(), &visit.caller)
        .await?;
    let mut report = fleet.environment_report(name, &visit.caller).await?;
    let saved = environments
        .into_iter()
        .find(|one| one.name.eq_ignore_ascii_case(name));
    let is_current = saved.as_ref().is_some_and(SavedEnvironment::is_current);
    let mut title = name.to_owned();
    if let Some(machine) = visit.query.given("machine") {
        title.push_str(&format!(" on {machine}"));
        report.keep_machines(|other| other.eq_ignore_ascii_case(machine));
        if is_current && report.environments.is_empty() {
            return Err(Refusal::absent(
                "There is no such machine. The Fleet page shows them.",
            ));
        }
    }
    let page = render(&FindingsPage {
        visit,
        title,
        saved,
        report: is_current.then_some(report),
    })?;
    Ok(if is_current { page } else { refreshing(page) })
}

async fn check_findings(visit: &Visit, id: &str) -> Result<Response> {
    let state = visit.app.fleet.check_state(id, &visit.caller).await?;
    if let Some(why) = state.failure {
        return Err(Refusal::invalid(why));
    }
    let is_done = state.report.is_some();
    let title = "Check of a lock file".to_owned();
    let page = render(&FindingsPage {
        visit,
        title,
        saved: None,
        report: state.report,
    })?;
    Ok(if is_done { page } else { refreshing(page) })
}

pub async fn page(visit: Visit) -> Response {
    let page = async {
        if let Some(id) = visit.query.given("check") {
            return check_findings(&visit, id).await;
        }
        match visit.query.given("environment") {
            Some(name) => saved_findings(&visit, name).await,
            None => grid(&visit, form(&visit)).await,
        }
    };
    visit.answer(page).await
}

/// A form's fields, and the name of its file. That file's text is its field's value.
async fn read_form(visit: &Visit, headers: &HeaderMap, body: Body) -> Result<(Fields, String)> {
    let malformed = |_| Refusal::invalid("The form is malformed. Send it again.");
    let content_type = headers
        .get(header::CONTENT_TYPE)
        .and_then(|value| value.to_str().ok());
    let boundary = multer::parse_boundary(content_type.unwrap_or_default()).map_err(malformed)?;
    let cure = "Check a larger lock file with 'wheelyard check'.";
    let bytes = Inbound::new(body, &visit.app)
        .read_all(MOST_INPUT_BYTES + ROOM_FOR_FIELDS, cure)
        .await?;
    let mut parts = multer::Multipart::new(
        futures_util::stream::iter([Ok::<_, Infallible>(bytes)]),
        boundary,
    );
    let mut fields = Fields::default();
    let mut filename = String::new();
    while let Some(part) = parts.next_field().await.map_err(malformed)? {
        let name = part.name().unwrap_or_default().to_owned();
        if name == LOCK_FILE {
            filename = part.file_name().unwrap_or_default().to_owned();
        }
        fields
            .0
            .push((name, decode_saved(&part.bytes().await.map_err(malformed)?)));
    }
    Ok((fields, filename))
}

async fn start_check(visit: &Visit, fields: &Fields, filename: String) -> Checked<String> {
    if filename.is_empty() {
        return Err(Mistake::invalid(LOCK_FILE, "Choose a lock file."));
    }
    let input = CheckInput {
        texts: BTreeMap::from([(filename.clone(), fields.get(LOCK_FILE).to_owned())]),
        lock_file: filename.clone(),
        extras: fields.items("extras", &[',', ' '])?,
        python: fields.optional("python")?,
        ..CheckInput::default()
    };
    let check = NewCheck {
        name: filename,
        channel: fields.parsed("channel")?,
        input,
        machines: Vec::new(),
    };
    Ok(visit.app.fleet.start_check(check, &visit.caller).await?.id)
}

pub async fn check(visit: Visit, headers: HeaderMap, body: Body) -> Response {
    let page = async {
        visit.caller.identity()?;
        let (mut fields, filename) = read_form(&visit, &headers, body).await?;
        let mistake = match start_check(&visit, &fields, filename).await {
            Ok(id) => return Ok(visit.go_to(&format!("ui/+fleet?check={id}"))),
            Err(mistake) if mistake.is_mendable() => mistake,
            Err(mistake) => return Err(mistake.refusal),
        };
        fields.0.retain(|(name, _)| name != LOCK_FILE);
        let page = grid(&visit, form(&visit).filled(&fields).blaming(&mistake)).await?;
        Ok((error::status(&mistake.refusal), page).into_response())
    };
    visit.answer(page).await
}
