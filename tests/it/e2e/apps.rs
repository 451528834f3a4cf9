//! Web servers that are slow to start and stop at once, and a client that keeps asking them.

use super::cluster::{BUSYBOX, FOR_APPS};
use crate::support::{
    ensure, eventually,
    kube::Kube,
    machines::{APPS, BUDGETS, items, workload},
};
use futures::{StreamExt, stream};
use serde_json::{Value, json};
use std::{cell::RefCell, collections::BTreeMap, time::Duration};

const SECONDS_TO_START: u64 = 20;
const BETWEEN_REQUESTS: Duration = Duration::from_millis(10);
const ENDPOINTS: &str = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices";

#[derive(Clone, Copy)]
pub struct App {
    pub name: &'static str,
    collection: &'static str,
    replicas: usize,
    has_probe: bool,
}

pub const SINGLE: App = App { name: "single", collection: "deployments", replicas: 1, has_probe: true };
pub const NO_PROBE: App = App { name: "no-probe", replicas: 2, has_probe: false, ..SINGLE };
pub const WEB: App = App { name: "web", replicas: 3, ..SINGLE };
pub const STATEFUL: App = App { name: "stateful", collection: "statefulsets", replicas: 2, has_probe: true };

/// With a Service and, where there are several replicas, a disruption budget that lets one go at a time.
pub async fn deploy(kube: &Kube, app: App) {
    let (mut object, selector) = (workload(app.name, app.replicas), json!({"app": app.name}));
    let serve = format!("trap exit TERM; (sleep {SECONDS_TO_START}; exec httpd -f -p 8080) & wait");
    let probe =
        app.has_probe.then(|| json!({"httpGet": {"port": 8080}, "periodSeconds": 1, "timeoutSeconds": 5}));
    let container = json!({
        "name": "app", "image": BUSYBOX, "command": ["sh", "-c", serve],
        "readinessProbe": probe, "resources": {"requests": {"cpu": "250m", "memory": "1Gi"}},
    });
    object["spec"]["template"]["spec"] = json!({
        "containers": [container], "nodeSelector": {FOR_APPS: "true"}, "tolerations": [{"key": FOR_APPS, "operator": "Exists"}],
    });
    if app.collection == "statefulsets" {
        object["spec"]["podManagementPolicy"] = json!("Parallel");
    }
    kube.create(&format!("{APPS}/{}", app.collection), &object).await;
    let named = |spec: Value| json!({"metadata": {"name": app.name}, "spec": spec});
    kube.create(
        "/api/v1/namespaces/default/services",
        &named(json!({"selector": selector, "ports": [{"port": 8080}]})),
    )
    .await;
    if app.replicas > 1 {
        kube.create(BUDGETS, &named(json!({"maxUnavailable": 1, "selector": {"matchLabels": selector}})))
            .await;
    }
}

/// The addresses to which kube-proxy would send each Service's traffic.
async fn endpoints(kube: &Kube) -> BTreeMap<String, Vec<String>> {
    let mut all = BTreeMap::<_, Vec<_>>::new();
    for slice in items(kube, ENDPOINTS).await {
        let service = slice["metadata"]["labels"]["kubernetes.io/service-name"].as_str().unwrap();
        let ready = slice["endpoints"]
            .as_array()
            .into_iter()
            .flatten()
            .filter(|one| one["conditions"]["ready"] == true);
        all.entry(service.to_owned())
            .or_default()
            .extend(ready.map(|one| one["addresses"][0].as_str().unwrap().to_owned()));
    }
    all
}

fn client() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(Duration::from_secs(5)).build().unwrap()
}

async fn get(client: &reqwest::Client, address: &str) -> reqwest::Result<()> {
    client.get(format!("http://{address}:8080/")).send().await?.error_for_status().map(drop)
}

pub async fn are_whole(kube: &Kube, apps: &[App]) {
    let client = client();
    eventually("every replica to serve", async || {
        let mut endpoints = endpoints(kube).await;
        for app in apps {
            let addresses = endpoints.remove(app.name).unwrap_or_default();
            ensure(addresses.len() == app.replicas, (app.name, &addresses))?;
            for address in addresses {
                get(&client, &address).await.map_err(|error| error.to_string())?;
            }
        }
        Ok(())
    })
    .await;
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Requests {
    pub sent: usize,
    /// The first pod that they tried did not answer, but another did.
    pub retried: usize,
    /// No pod answered.
    pub unserved: usize,
}

/// Sends requests to each app while `story` runs, and prints what became of them.
pub async fn requests_during<const N: usize>(
    title: &str,
    kube: &Kube,
    apps: [App; N],
    story: impl Future<Output = ()>,
) -> [Requests; N] {
    println!("\n{title}");
    let (client, known, counts) =
        (client(), RefCell::new(endpoints(kube).await), RefCell::new([Requests::default(); N]));
    let follow_endpoints = async {
        loop {
            known.replace(endpoints(kube).await);
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };
    let send = async |index: usize| {
        let mut addresses = known.borrow().get(apps[index].name).cloned().unwrap_or_default();
        fastrand::shuffle(&mut addresses);
        let mut errors = Vec::new();
        while let Some(address) = addresses.get(errors.len())
            && let Err(error) = get(&client, address).await
        {
            errors.push(error);
        }
        let count = &mut counts.borrow_mut()[index];
        count.sent += 1;
        if errors.len() < addresses.len() {
            count.retried += usize::from(!errors.is_empty());
            return;
        }
        count.unserved += 1;
        if count.unserved == 1 {
            // A timeout may mean only that this machine is busy.
            let timeouts = errors.iter().filter(|error| error.is_timeout()).count();
            let (name, now) = (apps[index].name, jiff::Timestamp::now());
            println!(
                "  {name}: first unserved at {now:.0}, with the endpoints {addresses:?}, of which {timeouts} timed out"
            );
        }
    };
    // By the clock, so that a request which hangs keeps no other from being sent.
    let ticks = stream::unfold(tokio::time::interval(BETWEEN_REQUESTS), async |mut clock| {
        Some((clock.tick().await, clock))
    });
    let story = async {
        story.await;
        are_whole(kube, &apps).await;
    };
    let load = ticks.take_until(story).flat_map(|_| stream::iter(0..N)).for_each_concurrent(None, &send);
    tokio::select! { () = load => {}, () = follow_endpoints => unreachable!() }

    let counts = counts.into_inner();
    for (App { name, .. }, Requests { sent, retried, unserved }) in apps.iter().zip(counts) {
        let seconds = BETWEEN_REQUESTS.as_secs_f64() * unserved as f64;
        println!(
            "  {name}: {sent} requests; {unserved} found no serving pod ({seconds:.0} s); {retried} needed a second pod"
        );
        assert!(sent > 0);
    }
    counts
}
