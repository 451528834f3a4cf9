//! The read-only admin server: probes, metrics, the status page and its data.

mod connections;
pub mod metrics;
mod renderer;

use crate::{
    controller::overview::Overview,
    model::Source,
    ranking::decision::Explanation,
    views::status_page::{self, ControllerView, Freshness, MovesView, SourceView},
};
use axum::{
    Router,
    extract::{Query, State},
    http::{StatusCode, header},
    response::{IntoResponse, IntoResponseParts, Response},
    routing::get,
};
use renderer::Renderer;
use serde::{Deserialize, Serialize};
use tokio::net::TcpListener;

const PAGE_POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:; connect-src 'self'";

pub async fn serve(listener: TcpListener, overview: Overview) {
    let own_renderer = || (overview.clone(), Renderer::default());
    let routes = Router::new()
        .route("/", get(page).with_state(own_renderer()))
        .route("/api/ranking", get(ranking).with_state(own_renderer()))
        .route("/api/history", get(history).with_state(own_renderer()))
        .route("/metrics", get(scrape).with_state(own_renderer()))
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready).with_state(overview));
    connections::serve(listener, routes).await;
}

type Rendered = State<(Overview, Renderer)>;

async fn rendered(
    State((overview, renderer)): Rendered,
    query: String,
    head: impl IntoResponseParts,
    render: fn(&Overview, &str) -> Option<String>,
) -> Response {
    let key = (overview.decided.borrow().scorings, query.clone());
    match renderer.body(key, move || render(&overview, &query)).await {
        Some(body) => (head, body).into_response(),
        None => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}

async fn ready(State(overview): State<Overview>) -> (StatusCode, String) {
    match overview.readiness() {
        Ok(why) => (StatusCode::OK, why + "\n"),
        Err(why) => (StatusCode::SERVICE_UNAVAILABLE, why + "\n"),
    }
}

async fn scrape(state: Rendered) -> Response {
    rendered(state, String::new(), [(header::CONTENT_TYPE, metrics::CONTENT_TYPE)], |overview, _| {
        metrics::encode(overview).ok()
    })
    .await
}

async fn ranking(state: Rendered) -> Response {
    #[derive(Serialize)]
    struct Body<'a> {
        #[serde(flatten)]
        explanation: Option<Explanation<'a>>,
        controller: ControllerView,
    }
    let is_ready = state.0.0.decision().is_some();
    let render = |overview: &Overview, _: &str| {
        let decision = overview.decision();
        let explanation = decision.as_ref().map(|decision| decision.explanation());
        serde_json::to_string(&Body { explanation, controller: view(overview) }).ok()
    };
    let response = rendered(state, String::new(), [(header::CONTENT_TYPE, "application/json")], render).await;
    if is_ready { response } else { (StatusCode::SERVICE_UNAVAILABLE, response).into_response() }
}

async fn history(state: Rendered) -> Response {
    let render =
        |overview: &Overview, _: &str| {
            let journal = &overview.journal.lock().journal;
            serde_json::to_string(&journal.history(
                journal.entries.first().map_or(journal.began, |first| first.time).min(journal.began),
            ))
            .ok()
        };
    rendered(state, String::new(), [(header::CONTENT_TYPE, "application/json")], render).await
}

#[derive(Deserialize)]
struct PageQuery {
    #[serde(default)]
    q: String,
}

async fn page(state: Rendered, Query(query): Query<PageQuery>) -> Response {
    let headers = [
        (header::CONTENT_TYPE, "text/html; charset=utf-8"),
        (header::CONTENT_SECURITY_POLICY, PAGE_POLICY),
        (header::CACHE_CONTROL, "no-store"),
    ];
    let render = |overview: &Overview, query: &str| {
        let (now, shared) = (jiff::Timestamp::now(), overview.journal.lock());
        let timeline = status_page::timeline(&shared.journal, shared.not_stored.as_deref(), now);
        drop(shared);
        let nodes = overview.board.read().nodes.clone();
        Some(status_page::page(overview.decision().as_deref(), &nodes, &view(overview), timeline, query, now))
    };
    rendered(state, query.q, headers, render).await
}

fn view(overview: &Overview) -> ControllerView {
    let (publication, move_status) =
        (overview.publication.borrow().clone(), overview.move_status.borrow().clone());
    let sources = overview
        .board
        .read()
        .health
        .iter()
        .map(|(source, health)| SourceView {
            name: *source,
            age_seconds: health.has_loaded.then(|| health.age().as_secs()),
            stale: health.is_stale(),
            freshness: match health.fetched_at {
                _ if health.is_off() => Freshness::Unused,
                _ if !health.has_loaded => Freshness::NeverRead,
                Some(at) => Freshness::Old(at.elapsed()),
                None if health.error.is_some() => Freshness::Old(health.age()),
                None if health.is_watch() => Freshness::Live,
                None => Freshness::Unused,
            },
            error: health.error.as_ref().map(ToString::to_string),
        })
        .collect();
    let are_moves_on = overview.board.read().health.contains_key(&Source::RunningPods);
    ControllerView {
        identity: overview.identity.clone(),
        role: overview.role().view(),
        leader: overview.leader(),
        in_sync: overview.in_sync(),
        publish_problem: publication.problem,
        sources,
        changes: publication.changes.into(),
        return_to_spot: MovesView {
            outlook: move_status.outlook,
            pause: move_status.pause,
            moving: move_status.moving,
            are_moves_on,
        },
        other_choices: overview.other_choices.borrow().clone(),
    }
}
