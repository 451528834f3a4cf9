//! One run: the shop's larger Deployments go to 40% and back, twice. The second night and day are measured.

use crate::support::{
    autoscaler::Real,
    availability::Ending,
    cases,
    control_plane::ControlPlane,
    ensure,
    kube::OUTPUT,
    kubelet::is_ready,
    machines::{Machines, is_isolated, items},
    rig::Rig,
    within,
};
use serde_json::{Value, json};
use std::time::{Duration, Instant};

/// Several times the autoscaler's waits, which are shortened to a few seconds.
const AT_REST: Duration = Duration::from_secs(30);
const AT_REST_WITH_MOVES: Duration = Duration::from_secs(45);
/// Together they are as long as two of the helper's hours.
const MOST_FURTHER_RESTS: usize = 11;
/// The helper's waits, shortened too.
pub const MOVE_FLAGS: [&str; 3] =
    ["--return-after=30s", "--return-timeout=40s", "--asg-discoverer-refresh-interval=3s"];
pub const AUTOSCALER_FLAGS: [&str; 5] = [
    "--skip-nodes-with-local-storage=false",
    "--skip-nodes-with-system-pods=false",
    "--scale-down-unneeded-time=8s",
    "--scale-down-delay-after-add=8s",
    "--node-delete-delay-after-taint=1s",
];

pub struct Strategy {
    pub name: &'static str,
    pub simulated_as: &'static str,
    /// `None` where the helper does not run.
    pub helper_flags: Option<&'static [&'static str]>,
    /// The shop's pods have no readiness probes, so its StatefulSets keep their nodes unless they are given some.
    pub adds_probes: bool,
}

/// Some of the groups, at list prices.
pub struct Fleet {
    pub hourly: f64,
    hourly_on_demand: f64,
    /// How many nodes each group has, in words.
    pub sizes: String,
    units: f64,
    units_at_risk: f64,
    spot_units: f64,
}

impl Fleet {
    /// With the shop's Savings Plan.
    pub fn hourly_with_the_plan(&self) -> f64 {
        self.hourly - self.hourly_on_demand.min(3.32 / 0.72) + 3.32
    }

    pub fn risk(&self) -> f64 {
        self.units_at_risk / self.units
    }
}

pub struct Run {
    /// Taken before anything changed, with the hourly bill of the groups that scale.
    pub snapshot: Value,
    pub as_found: f64,
    pub night: Fleet,
    pub day: Fleet,
    /// Of all groups, by night and by day.
    pub whole: [Fleet; 2],
    pub evictions: usize,
    /// Finished and undone, in the second night and day.
    pub moves: [usize; 2],
    /// The pods whose eviction by a move, in the whole run, left their workloads with fewer serving pods than moves promise.
    pub too_few_ready: Vec<String>,
}

impl Run {
    pub fn bill(&self) -> f64 {
        (self.night.hourly + self.day.hourly) / 2.0
    }

    /// After the Savings Plan.
    pub fn whole_bill(&self) -> f64 {
        self.whole.iter().map(Fleet::hourly_with_the_plan).sum::<f64>() / 2.0
    }

    pub fn whole_risk(&self) -> f64 {
        self.whole.iter().map(|fleet| fleet.units_at_risk).sum::<f64>()
            / self.whole.iter().map(|fleet| fleet.units).sum::<f64>()
    }

    pub fn spot_share(&self) -> f64 {
        (self.night.spot_units + self.day.spot_units) / (self.night.units + self.day.units)
    }

    pub fn risk(&self) -> f64 {
        (self.night.units_at_risk + self.day.units_at_risk) / (self.night.units + self.day.units)
    }
}

fn scales(group: &str) -> bool {
    group.starts_with("eks-spot-") || group.starts_with("eks-od-fallback")
}

/// From what the stand-in for AWS has running. Only the prices are the helper's.
pub fn fleet(rig: &Rig, catalog: &Value, is_counted: fn(&str) -> bool) -> Fleet {
    let mut fleet = Fleet {
        sizes: String::new(),
        hourly: 0.0,
        hourly_on_demand: 0.0,
        units: 0.0,
        units_at_risk: 0.0,
        spot_units: 0.0,
    };
    for group in &rig.aws.world().groups {
        let name = group["AutoScalingGroupName"].as_str().unwrap();
        let is_spot = group["MixedInstancesPolicy"]["InstancesDistribution"]["OnDemandPercentageAboveBaseCapacity"]
            == 0;
        let instances = group["Instances"].as_array().unwrap();
        if instances.is_empty() || !is_counted(name) {
            continue;
        }
        fleet.sizes +=
            &format!(" {} {}", instances.len(), name["eks-".len()..].split("-2025").next().unwrap());
        for instance in instances {
            let [name, zone] =
                ["InstanceType", "AvailabilityZone"].map(|field| instance[field].as_str().unwrap());
            let (spec, number) = (&catalog["specs"][name], |value: &Value| value.as_f64().unwrap());
            let units = number(&spec["vcpus"]) + number(&spec["memory_gib"]) / 8.0;
            fleet.units += units;
            if is_spot {
                let band = number(&catalog["advisor"]["ratings"]["linux"][name]["band"]) as usize;
                fleet.hourly += number(&catalog["spot_prices"]["linux"][name][zone]);
                fleet.spot_units += units;
                fleet.units_at_risk += units * [0.025, 0.075, 0.125, 0.175, 0.25][band];
            } else {
                let price = number(&catalog["on_demand_prices"]["linux"][name]);
                (fleet.hourly, fleet.hourly_on_demand) =
                    (fleet.hourly + price, fleet.hourly_on_demand + price);
            }
        }
    }
    fleet
}

/// Gives the path of each Deployment that scales, and its replicas by night and by day.
pub async fn scaling_deployments(rig: &Rig) -> Vec<(String, [u64; 2])> {
    let sizes = |deployment: Value| {
        let [namespace, name] =
            ["namespace", "name"].map(|field| deployment["metadata"][field].as_str().unwrap());
        let day = deployment["spec"]["replicas"].as_u64().unwrap();
        let night =
            if day > 5 && name != "runner" { ((day as f64 * 0.4).round() as u64).max(3) } else { day };
        (format!("/apis/apps/v1/namespaces/{namespace}/deployments/{name}"), [night, day])
    };
    items(&rig.kube, "/apis/apps/v1/deployments").await.into_iter().map(sizes).collect()
}

/// So that `simulate` knows each Deployment's bounds.
async fn state_in_hpas(rig: &Rig, scaling: &[(String, [u64; 2])]) {
    for (path, [night, day]) in scaling {
        let (deployments, name) = path.rsplit_once('/').unwrap();
        let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": name});
        let hpa = json!({"metadata": {"name": name}, "spec": {"scaleTargetRef": target, "minReplicas": night, "maxReplicas": day}});
        let hpas = deployments
            .replace("/apps/", "/autoscaling/")
            .replace("/deployments", "/horizontalpodautoscalers");
        rig.kube.create(&hpas, &hpa).await;
    }
}

/// Waits until every pod is Ready, and no pod or node has come or gone for a while.
pub async fn settle(rig: &Rig, machines: &Machines<'_>, at_rest: Duration) {
    let (mut last, mut since) = (Default::default(), Instant::now());
    within(Duration::from_secs(900), "the shop to settle", async || {
        tokio::time::sleep(Duration::from_secs(1)).await;
        let sizes =
            Vec::from_iter(rig.aws.world().groups.iter().map(|group| group["DesiredCapacity"].clone()));
        let unready = Vec::from_iter(
            machines
                .availability
                .pods(|pod| !is_ready(pod))
                .iter()
                .map(|pod| pod["metadata"]["name"].clone()),
        );
        let now = (sizes, machines.availability.endings().len());
        if now != last || !unready.is_empty() || machines.availability.count(is_isolated) > 0 {
            (last, since) = (now, Instant::now());
        }
        ensure(since.elapsed() > at_rest, unready)
    })
    .await;
}

pub fn print_why_nodes_stay(nodes: &Value, is_meant: impl Fn(&str) -> bool) {
    for node in
        nodes.as_array().into_iter().flatten().filter(|node| is_meant(node["group"].as_str().unwrap()))
    {
        eprintln!("  {:.22} stays: {}", node["group"].as_str().unwrap(), node["blocked_by"]);
    }
}

/// The case's AWS account with the rest of its region, and a control plane that schedules pods.
pub async fn rig_for(case: &str) -> Rig {
    let mut world = cases::world(case);
    cases::add_region(&mut world);
    let mut rig = Rig::on(ControlPlane::start(false).await, "kube-system", world).await;
    rig.plane().start_workers();
    rig
}

pub async fn day_and_night(strategy: &Strategy) -> Run {
    let rig = rig_for(cases::SHOP).await;
    let mut machines = Machines::for_real_autoscaler(&rig);
    machines.follows_a_watch = true;
    let story = async {
        let add_probe = |object: &mut Value| {
            if strategy.adds_probes && object["kind"] == "StatefulSet" {
                object["spec"]["template"]["spec"]["containers"][0]["readinessProbe"] =
                    json!({"tcpSocket": {"port": 80}});
            }
        };
        cases::open_edited(cases::SHOP, &rig, &machines, add_probe).await;
        let scaling = scaling_deployments(&rig).await;
        state_in_hpas(&rig, &scaling).await;
        rig.kube.set_data(OUTPUT, json!({"priorities": cases::table()})).await;
        let placeholders = crate::moves::prepare_for_placeholders(&rig).await;
        rig.hints(json!({"rules": "- {match: {}, consolidate: true}", "tiers": cases::table(), "commitments": "- {hourly: 3.32, discount: 28%}"})).await;
        let mut snapshot = rig.run(&["snapshot"]).await.json();
        // The stand-in launches a group's first type, where `simulate` would guess at AWS's choice.
        for group in snapshot["inputs"]["groups"].as_array_mut().unwrap() {
            group["purchase"]["spot_choice"] = json!("first");
        }
        let catalog = snapshot["inputs"]["catalog"].clone();
        let as_found = fleet(&rig, &catalog, scales).hourly;
        let moves_nodes = strategy.helper_flags.is_some_and(|flags| !flags.is_empty());
        let stated = format!("--autoscaler-flags={}", AUTOSCALER_FLAGS.join(" "));
        let helper = match strategy.helper_flags {
            Some(flags) => {
                Some(rig.publishing(&[flags, &MOVE_FLAGS, &[&stated, placeholders]].concat()).await.0)
            }
            None => None,
        };
        let log = || helper.as_ref().map(|helper| helper.log()).unwrap_or_default();
        let _autoscaler = Real::start(&rig, &AUTOSCALER_FLAGS);
        let wanted = std::cell::RefCell::new(std::collections::HashMap::new());
        let plan = async || match helper.as_ref().filter(|_| moves_nodes) {
            Some(helper) => {
                helper.api().await["controller"]["return_to_spot"]["consolidation"]["nodes"].take()
            }
            None => Value::Null,
        };
        let turn = async |phase: usize| {
            for (path, replicas) in &scaling {
                rig.kube.patch(path, &json!({"spec": {"replicas": replicas[phase]}})).await;
            }
            settle(&rig, &machines, if moves_nodes { AT_REST_WITH_MOVES } else { AT_REST }).await;
            // A real night is far longer than the hour for which the helper leaves a node alone after a move or an undo.
            for _ in 0..MOST_FURTHER_RESTS {
                let plan = plan().await.to_string();
                if plan.contains("has been moved") || plan.contains("left alone until") {
                    settle(&rig, &machines, AT_REST_WITH_MOVES).await;
                }
            }
            for kind in ["deployments", "statefulsets"] {
                let size = |one: Value| {
                    (
                        one["metadata"]["name"].as_str().unwrap().to_owned(),
                        one["spec"]["replicas"].as_u64().unwrap() as usize,
                    )
                };
                let all = items(&rig.kube, &format!("/apis/apps/v1/{kind}")).await;
                wanted.borrow_mut().extend(all.into_iter().map(size));
            }
            let whole = fleet(&rig, &catalog, |_| true);
            eprintln!("{}, {}:{}", strategy.name, ["night", "day"][phase], whole.sizes);
            print_why_nodes_stay(&plan().await, scales);
            (fleet(&rig, &catalog, scales), whole)
        };
        let counts = || {
            let (evicted, log) =
                (machines.availability.endings().iter().filter(|one| one.was_evicted).count(), log());
            [evicted, log.matches("is gone").count(), log.matches("was undone after").count()]
        };
        let breaks_the_rule = |one: &&Ending| {
            let wanted = wanted.borrow().get(&one.app).copied().unwrap_or(0);
            one.app != "overprovisioning" && one.breaks_a_promise(&log(), wanted)
        };
        let (mut too_few_ready, mut judged, mut fleets, mut before) = (Vec::new(), 0, Vec::new(), [0; 3]);
        for number in 0..4 {
            before = if number == 2 { counts() } else { before };
            fleets.push(turn(number % 2).await);
            let endings = machines.availability.endings();
            too_few_ready.extend(endings[judged..].iter().filter(breaks_the_rule).map(|one| one.pod.clone()));
            judged = endings.len();
        }
        log()
            .lines()
            .filter(|line| line.contains("was undone after") || line.contains("WARN"))
            .for_each(|line| eprintln!("{line}"));
        let ([evictions, finished, undone], (day, whole_day), (night, whole_night)) = (
            std::array::from_fn(|index| counts()[index] - before[index]),
            fleets.remove(3),
            fleets.remove(2),
        );
        Run {
            snapshot,
            as_found,
            night,
            day,
            whole: [whole_night, whole_day],
            evictions,
            moves: [finished, undone],
            too_few_ready,
        }
    };
    machines.during(story).await
}
