//! The read-only admin server: probes, metrics, the status page and its data.

pub mod metrics;

use crate::{
    controller::overview::Overview,
    ranking::decision::Explanation,
    views::status_page::{self, ControllerView, SourceView},
};
use axum::{
    Json, Router,
    extract::{Query, State},
    http::{StatusCode, header},
    response::{IntoResponse, Response},
    routing::get,
};
use serde::{Deserialize, Serialize};
use tokio::net::TcpListener;

const PAGE_POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:; connect-src 'self'";

pub async fn serve(listener: TcpListener, overview: Overview) {
    let routes = Router::new()
        .route("/", get(page))
        .route("/api/ranking", get(ranking))
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(scrape));
    if let Err(error) = axum::serve(listener, routes.with_state(overview)).await {
        tracing::error!("the admin server failed: {error}");
    }
}

async fn ready(State(overview): State<Overview>) -> (StatusCode, String) {
    match overview.readiness() {
        Ok(why) => (StatusCode::OK, why + "\n"),
        Err(why) => (StatusCode::SERVICE_UNAVAILABLE, why + "\n"),
    }
}

async fn scrape(State(overview): State<Overview>) -> Response {
    match metrics::encode(&overview) {
        Ok(text) => ([(header::CONTENT_TYPE, metrics::CONTENT_TYPE)], text).into_response(),
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}

async fn ranking(State(overview): State<Overview>) -> Response {
    #[derive(Serialize)]
    struct Body<'a> {
        #[serde(flatten)]
        explanation: Option<Explanation<'a>>,
        controller: ControllerView,
    }
    let decision = overview.decision();
    let explanation = decision.as_ref().map(|decision| decision.explanation());
    let status = if explanation.is_some() { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
    (status, Json(Body { explanation, controller: view(&overview) })).into_response()
}

#[derive(Deserialize)]
struct PageQuery {
    #[serde(default)]
    q: String,
}

async fn page(State(overview): State<Overview>, Query(query): Query<PageQuery>) -> Response {
    let decision = overview.decision();
    let html = status_page::page(decision.as_deref(), &view(&overview), &query.q, jiff::Timestamp::now());
    let headers = [
        (header::CONTENT_TYPE, "text/html; charset=utf-8"),
        (header::CONTENT_SECURITY_POLICY, PAGE_POLICY),
        (header::CACHE_CONTROL, "no-store"),
    ];
    (headers, html).into_response()
}

fn view(overview: &Overview) -> ControllerView {
    let publication = overview.publication.borrow().clone();
    let sources = overview
        .board
        .read()
        .health
        .iter()
        .map(|(source, health)| SourceView {
            name: *source,
            age_seconds: health.has_loaded.then(|| health.age().as_secs()),
            stale: health.is_stale(),
            error: health.error.as_ref().map(ToString::to_string),
        })
        .collect();
    ControllerView {
        identity: overview.identity.clone(),
        role: overview.role().name(),
        leader: overview.leader(),
        in_sync: overview.in_sync(),
        publish_problem: publication.problem,
        sources,
        changes: publication.changes.into(),
    }
}
