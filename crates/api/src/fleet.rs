//! Machines, checks and saved environments.

use axum::Json;
use axum::extract::State;
use http::StatusCode;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use model::api::{
    CheckState, EnvironmentQuery, FleetName, NewCheck, NewEnvironment, SavedEnvironment,
};
use model::fleet::{CheckReport, MOST_INPUT_BYTES, MachineSpec};

use super::extract::{Body, Known, Name, Params};
use super::problem::Answer;
use serving::SharedApp;

/// JSON puts a backslash before each quote and line end of a lock file.
const MAX_BODY_BYTES: u64 = MOST_INPUT_BYTES * 3 / 2;

pub fn routes() -> OpenApiRouter<SharedApp> {
    OpenApiRouter::new()
        .routes(routes!(list_machines, set_machine, remove_machine))
        .routes(routes!(start_check))
        .routes(routes!(check_state))
        .routes(routes!(
            list_environments,
            save_environment,
            remove_environment
        ))
        .routes(routes!(environment_report))
}

/// The machines that environments are judged for
#[utoipa::path(get, path = "/machines", responses((status = OK, body = Vec<MachineSpec>)))]
async fn list_machines(
    Known(caller): Known,
    State(app): State<SharedApp>,
) -> Answer<Json<Vec<MachineSpec>>> {
    Ok(Json(app.fleet.machines(&caller).await?))
}

/// Set a machine, in place of the one of its name
#[utoipa::path(post, path = "/machines", request_body = MachineSpec, responses((status = OK, body = MachineSpec)))]
async fn set_machine(
    Known(caller): Known,
    State(app): State<SharedApp>,
    Body(machine): Body<MachineSpec>,
) -> Answer<Json<MachineSpec>> {
    Ok(Json(app.fleet.set_machine(machine, &caller).await?))
}

/// Remove a machine
#[utoipa::path(delete, path = "/machines", params(FleetName), responses((status = NO_CONTENT)))]
async fn remove_machine(
    Known(caller): Known,
    State(app): State<SharedApp>,
    Params(query): Params<FleetName>,
) -> Answer<StatusCode> {
    app.fleet.remove_machine(&query.name, &caller).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Start to check a lock file, with a channel's wheels
#[utoipa::path(post, path = "/checks", request_body = NewCheck, responses((status = OK, body = CheckState)))]
async fn start_check(
    Known(caller): Known,
    State(app): State<SharedApp>,
    Body(check): Body<NewCheck, MAX_BODY_BYTES>,
) -> Answer<Json<CheckState>> {
    Ok(Json(app.fleet.start_check(check, &caller).await?))
}

/// How far a check has come, and what it has found
#[utoipa::path(get, path = "/checks/{id}", params(("id" = String, Path)), responses((status = OK, body = CheckState)))]
async fn check_state(
    Known(caller): Known,
    State(app): State<SharedApp>,
    Name(id): Name,
) -> Answer<Json<CheckState>> {
    Ok(Json(app.fleet.check_state(&id, &caller).await?))
}

/// The saved environments, and how each fares on each machine
#[utoipa::path(get, path = "/environments", params(EnvironmentQuery), responses((status = OK, body = Vec<SavedEnvironment>)))]
async fn list_environments(
    Known(caller): Known,
    State(app): State<SharedApp>,
    Params(query): Params<EnvironmentQuery>,
) -> Answer<Json<Vec<SavedEnvironment>>> {
    Ok(Json(app.fleet.environments(&query, &caller).await?))
}

/// Save an environment, in place of the one of its name
#[utoipa::path(post, path = "/environments", request_body = NewEnvironment, responses((status = OK, body = SavedEnvironment)))]
async fn save_environment(
    Known(caller): Known,
    State(app): State<SharedApp>,
    Body(new): Body<NewEnvironment, MAX_BODY_BYTES>,
) -> Answer<Json<SavedEnvironment>> {
    Ok(Json(app.fleet.save_environment(new, &caller).await?))
}

/// Remove a saved environment
#[utoipa::path(delete, path = "/environments", params(FleetName), responses((status = NO_CONTENT)))]
async fn remove_environment(
    Known(caller): Known,
    State(app): State<SharedApp>,
    Params(query): Params<FleetName>,
) -> Answer<StatusCode> {
    app.fleet.remove_environment(&query.name, &caller).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// What was found when a saved environment was last judged
#[utoipa::path(get, path = "/environments/report", params(FleetName), responses((status = OK, body = CheckReport)))]
async fn environment_report(
    Known(caller): Known,
    State(app): State<SharedApp>,
    Params(query): Params<FleetName>,
) -> Answer<Json<CheckReport>> {
    Ok(Json(
        app.fleet.environment_report(&query.name, &caller).await?,
    ))
}
