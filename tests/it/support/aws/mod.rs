//! A local stand-in for EC2, Auto Scaling, Pricing, Savings Plans, STS, the container credentials endpoint and
//! the advisor feed. It speaks their wire formats, counts calls, and can be told to misbehave.

mod eks;
mod savings_plans;
mod wire;
mod world;

pub use world::{Params, World};

use super::{ensure, eventually};
use axum::{
    Router,
    extract::State,
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use serde_json::{Value, json};
use std::{
    collections::BTreeMap,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    io::Write,
    net::Ipv4Addr,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};
use wire::Protocol;

pub const GROUPS: &str = "DescribeAutoScalingGroups";
pub const TEMPLATES: &str = "DescribeLaunchTemplateVersions";
pub const ACTIVITIES: &str = "DescribeScalingActivities";
pub const SPOT: &str = "DescribeSpotPriceHistory";
pub const PRICING: &str = "GetProducts";
pub const NODEGROUP: &str = "DescribeNodegroup";
pub const ADVISOR: &str = "advisor";

#[derive(Clone, Debug, PartialEq)]
pub enum Fault {
    Deny,
    Fail,
    Throttle,
    ThrottleLaterPages,
    /// Of any three calls, one is throttled.
    ThrottleEveryThird,
    Hang,
    /// Hangs unless a group is named.
    HangAccountWide,
    Empty,
    /// The next page after a first is empty and the last; then the fault is gone.
    CutShortOnce,
    /// Every page is the first, with the same token.
    RepeatToken,
    RefuseAnyOf,
    /// Answers 200 with these bytes.
    Body(Arc<[u8]>),
}

#[derive(Clone, Debug)]
pub struct Call {
    pub action: String,
    pub params: Params,
    pub headers: HeaderMap,
}

#[derive(Default)]
struct Shared {
    world: Mutex<World>,
    faults: Mutex<BTreeMap<String, Fault>>,
    calls: Mutex<Vec<Call>>,
    latency: Mutex<Duration>,
}

pub struct StandIn {
    shared: Arc<Shared>,
    pub url: String,
}

impl StandIn {
    pub async fn start(host: Ipv4Addr, world: World) -> Self {
        let shared = Arc::new(Shared { world: Mutex::new(world), ..Shared::default() });
        let listener = tokio::net::TcpListener::bind((host, 0)).await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let routes = Router::new()
            .route("/", post(api))
            .route("/clusters/{cluster}/node-groups/{name}", get(eks::describe_nodegroup))
            .route("/{action}", post(savings_plans::answer))
            .route("/advisor.json", get(advisor))
            .route("/credentials", get(container_credentials));
        tokio::spawn(axum::serve(listener, routes.with_state(shared.clone())).into_future());
        Self { shared, url }
    }

    pub fn world(&self) -> MutexGuard<'_, World> {
        self.shared.world.lock().unwrap()
    }

    pub fn set_latency(&self, latency: Duration) {
        *self.shared.latency.lock().unwrap() = latency;
    }

    pub fn fail(&self, action: &str, fault: Fault) {
        self.shared.faults.lock().unwrap().insert(action.to_owned(), fault);
    }

    pub fn mend(&self) {
        self.shared.faults.lock().unwrap().clear();
    }

    pub fn calls(&self) -> Vec<Call> {
        self.shared.calls.lock().unwrap().clone()
    }

    pub fn calls_of(&self, action: &str) -> Vec<Call> {
        self.shared.calls.lock().unwrap().iter().filter(|call| call.action == action).cloned().collect()
    }

    pub fn count(&self, action: &str) -> usize {
        self.calls_of(action).len()
    }

    pub async fn more_calls(&self, action: &str, more: usize) {
        let wanted = self.count(action) + more;
        eventually(&format!("{wanted} calls of {action}"), async || {
            ensure(self.count(action) >= wanted, self.count(action))
        })
        .await;
    }
}

impl Shared {
    /// Records a call, waits as long as it is to take, and gives the fault that applies to it.
    async fn receive(&self, action: &str, params: &Params, headers: &HeaderMap) -> Option<Fault> {
        self.calls.lock().unwrap().push(Call {
            action: action.to_owned(),
            params: params.clone(),
            headers: headers.clone(),
        });
        let latency = *self.latency.lock().unwrap();
        tokio::time::sleep(latency).await;
        let fault = self.faults.lock().unwrap().get(action).cloned()?;
        match fault {
            Fault::HangAccountWide if params.contains_key("AutoScalingGroupName") => None,
            Fault::Hang | Fault::HangAccountWide => std::future::pending().await,
            Fault::ThrottleLaterPages => params.contains_key("NextToken").then_some(Fault::Throttle),
            Fault::ThrottleEveryThird => {
                let calls = self.calls.lock().unwrap().iter().filter(|call| call.action == action).count();
                calls.is_multiple_of(3).then_some(Fault::Throttle)
            }
            Fault::CutShortOnce if !params.contains_key("NextToken") => None,
            Fault::CutShortOnce => self.faults.lock().unwrap().remove(action).map(|_| Fault::Empty),
            Fault::RefuseAnyOf => params["Filters"].contains("ANY_OF").then_some(fault),
            other => Some(other),
        }
    }
}

/// The key names the token that it was issued for, and is soon due for a refresh.
fn credentials(token: &str) -> Value {
    let expiry = format!("{:.0}", super::ago(-3));
    json!({"AccessKeyId": format!("key-for-{token}"), "SecretAccessKey": "not-a-secret", "SessionToken": "t", "Token": "t", "Expiration": expiry})
}

async fn container_credentials(headers: HeaderMap) -> String {
    credentials(headers[header::AUTHORIZATION].to_str().unwrap()).to_string()
}

async fn api(State(shared): State<Arc<Shared>>, headers: HeaderMap, body: String) -> Response {
    let (action, params): (String, Params) = match headers.get("x-amz-target") {
        Some(target) => {
            let fields: BTreeMap<String, Value> = serde_json::from_str(&body).unwrap();
            let params = fields
                .into_iter()
                .map(|(name, value)| (name, value.as_str().map_or_else(|| value.to_string(), str::to_owned)));
            (target.to_str().unwrap().rsplit('.').next().unwrap().to_owned(), params.collect())
        }
        None => {
            let params: Params = form_urlencoded::parse(body.as_bytes()).into_owned().collect();
            (params["Action"].clone(), params)
        }
    };
    let protocol = Protocol::of(&action);
    let by_protocol = |query, ec2, json| match protocol {
        Protocol::Query => query,
        Protocol::Ec2 => ec2,
        Protocol::Json => json,
    };
    let refuse = |status: u16, code: &str, message: &str| {
        (StatusCode::from_u16(status).unwrap(), protocol.error(code, message)).into_response()
    };
    let answer = match shared.receive(&action, &params, &headers).await {
        Some(Fault::Deny) => {
            let message = "User: arn:aws:sts::123456789012:assumed-role/helper/1 is not authorized because no identity-based policy allows it. Encoded authorization failure message: x7";
            return refuse(
                403,
                by_protocol("AccessDenied", "UnauthorizedOperation", "AccessDeniedException"),
                message,
            );
        }
        Some(Fault::Throttle) => {
            return refuse(
                400,
                by_protocol("Throttling", "RequestLimitExceeded", "ThrottlingException"),
                "Rate exceeded",
            );
        }
        Some(Fault::Fail) => return refuse(500, "InternalFailure", "An internal error has occurred"),
        Some(Fault::RefuseAnyOf) => Err(("InvalidParameterException", "Invalid filter type".to_owned())),
        Some(Fault::Body(bytes)) => return bytes.to_vec().into_response(),
        Some(Fault::RepeatToken) => {
            let mut first_page = params;
            first_page.remove("NextToken");
            shared.world.lock().unwrap().answer(&action, &first_page)
        }
        Some(_) => World::default().answer(&action, &params).or(Ok(json!({}))),
        None if action == "AssumeRoleWithWebIdentity" => {
            Ok(json!({"Credentials": credentials(&params["WebIdentityToken"])}))
        }
        None => {
            let mut world = shared.world.lock().unwrap();
            world.resize(&action, &params).map_or_else(|| world.answer(&action, &params), Ok)
        }
    };
    match answer {
        Ok(body) => protocol.reply(&action, &body).into_response(),
        Err((code, message)) => refuse(400, code, &message),
    }
}

async fn advisor(State(shared): State<Arc<Shared>>, headers: HeaderMap) -> Response {
    let body = match shared.receive(ADVISOR, &Params::new(), &headers).await {
        Some(Fault::Body(bytes)) => return bytes.to_vec().into_response(),
        Some(_) => return StatusCode::SERVICE_UNAVAILABLE.into_response(),
        None => shared.world.lock().unwrap().advisor.to_string(),
    };
    let etag = format!("\"{:x}\"", BuildHasherDefault::<DefaultHasher>::default().hash_one(&body));
    if headers.get(header::IF_NONE_MATCH).is_some_and(|known| *known == etag) {
        return StatusCode::NOT_MODIFIED.into_response();
    }
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(body.as_bytes()).unwrap();
    ([(header::ETAG, etag.as_str()), (header::CONTENT_ENCODING, "gzip")], gzip.finish().unwrap())
        .into_response()
}
