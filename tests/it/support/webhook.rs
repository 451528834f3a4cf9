//! Admission webhooks, and one that answers evictions as a spent disruption budget does.

use super::{ensure, eventually, kube::Kube};
use axum::{Json, Router, extract::State, routing::post};
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use k8s_openapi::ByteString;
use serde_json::{Value, json};
use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
};

/// Serves a `validating` or `mutating` webhook for each creation of that resource.
pub async fn register(kube: &Kube, kind: &str, resource: &str, routes: Router) {
    let tls = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let acceptor = super::tls_acceptor(&tls);
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            let (stream, service) =
                (acceptor.accept(socket).await.unwrap(), TowerToHyperService::new(routes.clone()));
            tokio::spawn(
                hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(stream), service),
            );
        }
    });
    let entry = json!({
        "name": "test.example.com",
        "clientConfig": {"url": url, "caBundle": ByteString(tls.cert.pem().into_bytes())},
        "rules": [{"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": [resource]}],
        "sideEffects": "None", "admissionReviewVersions": ["v1"],
    });
    let configuration = json!({"metadata": {"name": "test"}, "webhooks": [entry]});
    kube.create(
        &format!("/apis/admissionregistration.k8s.io/v1/{kind}webhookconfigurations"),
        &configuration,
    )
    .await;
}

#[derive(Default)]
pub struct TooManyRequests {
    refusals: AtomicUsize,
    has_relented: AtomicBool,
}

async fn review(State(webhook): State<Arc<TooManyRequests>>, Json(mut review): Json<Value>) -> Json<Value> {
    let (request, is_allowed) = (review["request"].take(), webhook.has_relented.load(SeqCst));
    webhook.refusals.fetch_add(usize::from(!is_allowed && request["name"] != "probe"), SeqCst);
    review["response"] = json!({"uid": request["uid"], "allowed": is_allowed, "status": {"code": 429}});
    Json(review)
}

impl TooManyRequests {
    /// Returns once the API server calls it.
    pub async fn for_evictions(kube: &Kube) -> Arc<Self> {
        let webhook = Arc::<Self>::default();
        let routes = Router::new().route("/", post(review)).with_state(webhook.clone());
        register(kube, "validating", "pods/eviction", routes).await;
        eventually("the webhook", async || {
            let probe = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "probe"}});
            let request =
                kube.request(reqwest::Method::POST, "/api/v1/namespaces/default/pods/probe/eviction");
            let status = request.json(&probe).send().await.unwrap().status();
            ensure(status == 429, status)
        })
        .await;
        webhook
    }

    pub fn refusals(&self) -> usize {
        self.refusals.load(SeqCst)
    }

    pub fn relent(&self) {
        self.has_relented.store(true, SeqCst);
    }
}
