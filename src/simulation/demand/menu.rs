//! The kinds of made-up pod in a run, and the groups that each can run on.

use crate::{
    model::*,
    scheduling::node_template::NodeTemplate,
    simulation::{Scenario, Shape, pick_weighted},
};
use serde::Serialize;
use std::sync::Arc;

const MILLICPU: [u64; 4] = [250, 500, 1000, 1500];
const SMALL_MILLICPU: [u64; 3] = [100, 250, 500];

#[derive(Clone, Copy, Debug, PartialEq, Serialize, strum::EnumString, strum::VariantNames)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum PodMix {
    Compute,
    General,
    Memory,
    All,
    /// As `All`, and every second kind of pod has an anti-affinity to its own replicas.
    AntiAffinity,
    /// As `All`, and every second kind of pod must spread evenly over the zones.
    ZoneSpread,
}

impl PodMix {
    fn spacing(self, kind: u32) -> Option<Spacing> {
        let over = match self {
            Self::AntiAffinity => Topology::Nodes,
            Self::ZoneSpread => Topology::Zones,
            _ => return None,
        };
        kind.is_multiple_of(2).then_some(Spacing { id: kind, over, most: 1, is_also_over_zones: false })
    }

    fn gib_per_vcpu(self) -> &'static [f64] {
        match self {
            Self::Compute => &[1.0, 1.5, 2.0],
            Self::General => &[2.0, 3.0, 4.0],
            Self::Memory => &[6.0, 7.0, 8.0],
            Self::All | Self::AntiAffinity | Self::ZoneSpread => {
                &[1.0, 1.5, 2.0, 2.0, 3.0, 4.0, 6.0, 7.0, 8.0]
            }
        }
    }
}

pub struct Kind {
    pub shape: Arc<PodShape>,
    pub request: Resources,
    /// By the index of the group in the snapshot.
    pub runs_on: Vec<bool>,
    weight: f64,
}

pub struct PodKinds {
    pub kinds: Vec<Kind>,
    /// Says where the pods come from.
    pub description: String,
}

impl PodKinds {
    /// The snapshot's own demand, unless there is none or the scenario names a mix. `templates` is `None`
    /// for a group that cannot be simulated.
    pub fn new(demand: &Demand, scenario: &Scenario, templates: &[Option<&NodeTemplate>]) -> Self {
        let waiting = demand.waiting.iter().map(|pods| (pods.shape.clone(), pods.count.into()));
        let own = waiting.chain(demand.remembered.iter().map(|pods| (pods.shape.clone(), pods.weight)));
        // A kind here stands for many workloads, so one workload's spacing must not keep all its pods apart.
        let unspaced = |(shape, weight): (Arc<PodShape>, f64)| {
            (Arc::new(PodShape { spacing: None, ..(*shape).clone() }), weight)
        };
        let own = Self::kinds(own.map(unspaced), templates);
        if !own.is_empty() && scenario.pod_mix.is_none() {
            return Self {
                kinds: own,
                description: "pods like those that waited in your cluster".to_owned(),
            };
        }
        let mix = scenario.pod_mix.unwrap_or(PodMix::All);
        let ratios = mix.gib_per_vcpu();
        let sizes = if scenario.shape == Shape::Trickle { &SMALL_MILLICPU[..] } else { &MILLICPU[..] };
        // Nothing shows that the user's images run on both architectures, so no saving may come from a move to arm64.
        let on = |arch: Arch| {
            let selector =
                vec![Requirement::equals(ARCH_LABEL, arch.into()), Requirement::equals(OS_LABEL, "linux")];
            let shape = |millicpu: u64, ratio: f64| PodShape {
                selector: selector.clone(),
                ..PodShape::plain(millicpu, (millicpu as f64 * 1.024 * ratio) as u64)
            };
            let shapes = sizes
                .iter()
                .flat_map(|millicpu| ratios.iter().map(|ratio| shape(*millicpu, *ratio)))
                .zip(0..)
                .map(|(shape, kind)| (Arc::new(PodShape { spacing: mix.spacing(kind), ..shape }), 1.0));
            let range = format!("{} to {}", ratios.first().unwrap_or(&0.0), ratios.last().unwrap_or(&0.0));
            Self {
                kinds: Self::kinds(shapes, templates),
                description: format!("made-up {arch} pods with {range} GiB for each vCPU and no tolerations"),
            }
        };
        Some(on(Arch::Amd64)).filter(|menu| !menu.kinds.is_empty()).unwrap_or_else(|| on(Arch::Arm64))
    }

    /// Leaves out pods that fit no group.
    fn kinds(
        shapes: impl Iterator<Item = (Arc<PodShape>, f64)>,
        templates: &[Option<&NodeTemplate>],
    ) -> Vec<Kind> {
        let kind = |(shape, weight): (Arc<PodShape>, f64)| Kind {
            request: Resources { pods: 1.0, ..shape.requests.resources() },
            runs_on: templates
                .iter()
                .map(|template| template.is_some_and(|template| template.fit(&shape).is_possible()))
                .collect(),
            shape,
            weight,
        };
        shapes.map(kind).filter(|kind| kind.weight > 0.0 && kind.runs_on.contains(&true)).collect()
    }

    /// The pods of one kind are one Deployment.
    pub fn pods(&self) -> Vec<Pod> {
        const APP: &str = "app";
        let pod = |(kind, id): (&Kind, u32)| {
            let name = id.to_string();
            let (selector, mut rules) =
                (Some(LabelSelector(vec![Requirement::equals(APP, &name)])), PodRules::default());
            match kind.shape.spacing.map(|spacing| spacing.over) {
                Some(Topology::Nodes) => rules.anti_affinity.push(AffinityTerm {
                    selector,
                    namespaces: vec!["".into()],
                    namespace_selector: None,
                    topology_key: HOSTNAME_LABEL.into(),
                }),
                Some(Topology::Zones) => rules.spread.push(SpreadConstraint {
                    selector,
                    topology_key: ZONE_LABEL.into(),
                    max_skew: 1,
                    min_domains: 1,
                    honours_node_affinity: true,
                    honours_taints: false,
                }),
                None => {}
            }
            let workload = Workload::new("", "Deployment", &name).into();
            let controller = Some(Controller { kind: ControllerKind::Replicated, id, workload });
            let spec = PodSpec { controller, shape: kind.shape.clone(), rules, ..PodSpec::default() };
            Pod { labels: Labels::from_iter([(APP, &*name)]), spec: spec.into(), ..Pod::default() }
        };
        self.kinds.iter().zip(0..).map(pod).collect()
    }

    /// The kind at `share`, from 0 to 1, of the way through the weights.
    pub fn pick(&self, share: f64) -> usize {
        pick_weighted(self.kinds.iter().map(|kind| kind.weight), share)
    }

    pub fn request(&self, kind: usize) -> Resources {
        self.kinds.get(kind).map(|kind| kind.request).unwrap_or_default()
    }

    pub fn runs_on(&self, kind: usize, group: usize) -> bool {
        self.kinds.get(kind).is_some_and(|kind| kind.runs_on.get(group) == Some(&true))
    }
}
