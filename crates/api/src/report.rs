//! Answers that only read, but whose question is too long for a GET.

use axum::Json;
use axum::response::IntoResponse;
use serde::Serialize;

use model::refusal::Result;

use super::problem::{Answer, Refused};
use serving::answer::answer_in_background;
use serving::peer::Sender;
use serving::{Response, SharedApp};

/// Runs `work` where the API's GET requests run: in the background, in the lane for reports.
pub async fn report<T: Serialize>(
    app: &SharedApp,
    sender: Sender,
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Answer<Response> {
    let answer = async move { work.await.map(Json).map_err(Refused).into_response() };
    Ok(answer_in_background(app, &app.budget.reports, sender, answer).await?)
}
