//! Small running clusters on the built-in fleet's groups.

use super::{scenario, twelve_spot_groups};
use crate::{
    inputs::{
        hints::Hints,
        snapshot::{Snapshot, running::RunningCluster},
    },
    model::*,
    moves::Situation,
    ranking::decision::Decision,
    scheduling::Draft,
    simulation::{
        Comparison, Scenario, Shape, compare,
        groups::{AskedOfNodes, GroupModel},
        measure::Outcome,
        setup,
    },
};
use jiff::SignedDuration;
use std::{collections::BTreeMap, sync::Arc};

/// m5.xlarge, at $0.0712 and $0.192 an hour.
pub const SPOT: &str = "spot-m5-a";
pub const ON_DEMAND: &str = "od-m5-a";

pub struct Builder {
    pub snapshot: Snapshot,
    pub draft: Draft,
    pub autoscaler: AutoscalerSettings,
    nodes_made: usize,
    pub bounds: BTreeMap<Workload, ReplicaBounds>,
}

/// A pod of a Deployment, with the label `app` and 2 GiB for each vCPU.
pub fn app(name: &str, millicpu: u64) -> Pod {
    let id = name.bytes().fold(0_u32, |id, byte| id.wrapping_mul(31).wrapping_add(byte.into()));
    let controller = Controller {
        kind: ControllerKind::Replicated,
        id,
        workload: Workload::new("apps", "Deployment", name).into(),
    };
    let spec = PodSpec {
        controller: Some(controller),
        shape: PodShape::plain(millicpu, millicpu * 2).into(),
        ..PodSpec::default()
    };
    Pod {
        name: PodName { namespace: "apps".into(), name: name.into() },
        labels: Labels::from_iter([("app", name)]),
        spec: spec.into(),
        ..Pod::default()
    }
}

pub fn with(mut pod: Pod, edit: impl FnOnce(&mut PodSpec)) -> Pod {
    edit(Arc::make_mut(&mut pod.spec));
    pod
}

fn own_kind(pod: &Pod) -> Option<LabelSelector> {
    Some(LabelSelector(vec![Requirement::equals("app", &pod.name.name)]))
}

pub fn one_on_a_node(pod: Pod) -> Pod {
    let term = AffinityTerm {
        selector: own_kind(&pod),
        namespaces: vec!["apps".into()],
        namespace_selector: None,
        topology_key: HOSTNAME_LABEL.into(),
    };
    with(pod, |spec| spec.rules.anti_affinity.push(term))
}

pub fn spread_over_zones(pod: Pod) -> Pod {
    let constraint = SpreadConstraint {
        selector: own_kind(&pod),
        topology_key: ZONE_LABEL.into(),
        max_skew: 1,
        min_domains: 1,
        honours_node_affinity: true,
        honours_taints: false,
    };
    with(pod, |spec| spec.rules.spread.push(constraint))
}

impl Builder {
    pub fn new() -> Self {
        let mut snapshot = setup::without_its_cluster(&twelve_spot_groups());
        snapshot.activities = Arc::default();
        for group in Arc::make_mut(&mut snapshot.groups) {
            (group.desired, group.min_size, group.instances) = (0, 0, Vec::new());
        }
        let draft = Draft::new(ClusterState { budgets: Some(Arc::default()), ..ClusterState::default() });
        Self {
            snapshot,
            draft,
            autoscaler: AutoscalerSettings::default(),
            bounds: BTreeMap::new(),
            nodes_made: 0,
        }
    }

    pub fn group(&mut self, name: &str) -> &mut Group {
        Arc::make_mut(&mut self.snapshot.groups).iter_mut().find(|group| &*group.name == name).unwrap()
    }

    pub fn only(&mut self, groups: &[&str]) {
        Arc::make_mut(&mut self.snapshot.groups).retain(|group| groups.contains(&&*group.name));
    }

    /// Gives a spot group another type, of so many vCPUs with 4 GiB each.
    pub fn add_type(&mut self, group: &str, vcpus: u32, hourly: f64) {
        let (name, own) = (InstanceType::from(&*format!("m5.{vcpus}cores")), self.group(group));
        own.types = own.types.iter().chain([&name]).cloned().collect();
        let (zone, catalog, like) = (own.zones[0].clone(), &mut self.snapshot.catalog, "m5.xlarge".into());
        let spec = Spec { vcpus, memory_gib: f64::from(vcpus * 4), ..*catalog.spec(&like).unwrap() };
        let rating = catalog.rating(Os::Linux, &like).unwrap();
        Arc::make_mut(&mut catalog.specs).insert(name.clone(), spec);
        Arc::make_mut(&mut catalog.advisor).ratings.get_mut(&Os::Linux).unwrap().insert(name.clone(), rating);
        let prices = Arc::make_mut(&mut catalog.spot_prices).get_mut(&Os::Linux).unwrap();
        prices.insert(name, [(zone, hourly.try_into().unwrap())].into());
    }

    pub fn fail_launch(&mut self, group: &str) {
        let (first, last, zone, subnet) = (self.snapshot.now, self.snapshot.now, None, None);
        let message = "Could not launch Spot Instances. UnfulfillableCapacity".to_owned();
        let (group, origin, requested_at) = (group.into(), Origin::ScaleUp, None);
        let failure = Failure { group, first, last, zone, subnet, message, origin, requested_at };
        Arc::make_mut(&mut self.snapshot.activities).failures.push(failure);
    }

    pub fn hints(&mut self, key: &str, text: &str) {
        let others = self.snapshot.hints.texts.iter().map(|(key, text)| (key.to_string(), text.clone()));
        let data = others.chain([(key.to_owned(), text.to_owned())]).collect();
        self.snapshot.hints = Hints::from_data(&data, &Default::default()).into();
        assert_eq!(self.snapshot.hints.problems, []);
    }

    fn a_day_ago(&self) -> jiff::Timestamp {
        shifted(self.snapshot.now, SignedDuration::from_hours(-24))
    }

    /// Adds a node of a day's age to a group, with these pods on it.
    pub fn node(&mut self, group: &str, pods: &[&Pod]) -> NodeName {
        let name = NodeName::from(&*format!("node-{:02}", self.nodes_made));
        self.nodes_made += 1;
        let own = self.group(group);
        let pool = Pool {
            market: own.next_market(),
            instance_type: own.types[0].clone(),
            zone: own.zones[0].clone(),
        };
        let (instance_type, zone) = (Some(pool.instance_type.clone()), Some(pool.zone.clone()));
        own.instances.push(Instance {
            id: (*name).into(),
            instance_type: instance_type.clone(),
            zone: zone.clone(),
        });
        own.desired += 1;
        let model = GroupModel::of_all(&self.snapshot, None)
            .into_iter()
            .find(|one| &*one.template.group.name == group)
            .unwrap();
        let node = Node {
            instance: Some((*name).into()),
            hostname: Some((*name).into()),
            instance_type,
            zone,
            market: Some(pool.market),
            created: Some(self.a_day_ago()),
            offer: model.offer(&pool, &AskedOfNodes::by([].iter(), &Volumes::default())),
            ..Node::default()
        };
        self.draft.put_node(name.clone(), node.into());
        pods.iter().for_each(|pod| self.pod(pod, Some(&name)));
        self.count_nodes();
        name
    }

    /// With its pods.
    pub fn remove_node(&mut self, name: &NodeName) {
        self.draft.remove_node(name);
        for group in Arc::make_mut(&mut self.snapshot.groups) {
            group.instances.retain(|one| *one.id != **name);
            group.desired = group.instances.len() as u32;
        }
        self.count_nodes();
    }

    fn count_nodes(&mut self) {
        let nodes = self.draft.cluster().nodes.values().map(|node| &**node);
        self.snapshot.nodes = count_nodes(nodes, &self.snapshot.groups).into();
    }

    pub fn decision(&self) -> Arc<Decision> {
        let nodes = self.draft.cluster().nodes.values().map(|node| &**node);
        let node_traits = shared_traits(nodes, &self.snapshot.groups).into();
        Decision::new(Snapshot { node_traits, ..self.snapshot.clone() }, Settings::default()).into()
    }

    pub fn situation(&self, settings: MoveSettings) -> Situation {
        let situation = Situation::new(self.decision(), self.draft.cluster().clone(), settings);
        Situation { autoscaler: self.autoscaler.clone(), ..situation }
    }

    pub fn pod(&mut self, like: &Pod, node: Option<&NodeName>) {
        let (name, created) =
            (format!("{}-{}", like.name.name, self.draft.cluster().pods.iter().count()), self.a_day_ago());
        like.workload().into_iter().for_each(|workload| self.draft.replicas_of(workload).desired += 1);
        self.draft.put_pod(Pod {
            uid: (*name).into(),
            name: PodName { name: name.into(), ..like.name.clone() },
            node: node.cloned(),
            created,
            state: PodState::Ready { since: created },
            ..like.clone()
        });
    }

    pub fn cluster(&self) -> RunningCluster {
        RunningCluster::of(self.draft.cluster(), self.autoscaler.clone(), &self.bounds)
    }

    pub fn compare(&self, scenario: Scenario) -> Comparison {
        compare(&self.snapshot, Some(&self.cluster()), &Settings::default(), scenario, |_, _| {}).unwrap()
    }
}

pub fn hours(hours: u64, swing: &str) -> Scenario {
    Scenario { swing: swing.parse().unwrap(), ..scenario(Shape::DayAndNight, hours * 60) }
}

pub fn named(comparison: Comparison, name: &str) -> Outcome {
    comparison.strategies.into_iter().find(|outcome| outcome.name == name).unwrap()
}
