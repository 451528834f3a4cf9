//! Which pods each group is scored for: those that wait and could run on it, else those that waited
//! before, else an ordinary mix.

use crate::scheduling::packing::Room;
use crate::{
    inputs::{
        demand::{STUCK_AFTER, is_stuck},
        snapshot::Snapshot,
    },
    model::{Demand, DemandBasis, PodShape, Resources, ScoredPods, Topology, shifted},
    scheduling::{
        node_template::NodeTemplate,
        packing::{self, Batch, Packing},
    },
};
use crate::{model::EPHEMERAL_STORAGE, scheduling::fit::Obstacle};
use foldhash::HashMap;
use jiff::{SignedDuration, Timestamp};
use std::{cell::RefCell, rc::Rc};

/// The autoscaler scans every 10 s. Pods that began to wait longer than this before the newest
/// ones already have nodes on the way, and are only still pending because those are booting.
const BURST: SignedDuration = SignedDuration::from_secs(15);
/// Millicores and MiB of pods in a usual cluster: 3.3 GiB for each vCPU in all.
const ORDINARY_MIX: [(u64, u64); 4] = [(1000, 4096), (1000, 2048), (500, 2048), (250, 1024)];
/// With no pod waiting, a mix is priced as a scale-up of this many pods.
const USUAL_SCALE_UP: f64 = 48.0;

/// The pods that some groups are scored for.
pub struct Workload {
    pub pods: ScoredPods,
    /// The entries of the waiting and of the remembered pods that it is made of.
    chosen: (Chosen, Chosen),
    /// Largest first.
    batches: Vec<Batch>,
    /// The mean of the pods that are expected later.
    later: Resources,
    expects_no_more: bool,
    packings: RefCell<HashMap<[u64; 5], Option<Packing>>>,
}

impl Workload {
    fn of(
        demand: &Demand,
        waiting: Chosen,
        remembered: Chosen,
        has_accelerators: bool,
        zones: usize,
    ) -> Self {
        let both = (waiting, remembered);
        let waiting: Vec<_> =
            chosen(&demand.waiting, waiting).map(|pods| (&*pods.shape, f64::from(pods.count))).collect();
        let remembered: Vec<_> =
            chosen(&demand.remembered, remembered).map(|pods| (&*pods.shape, pods.weight)).collect();
        let ordinary = ordinary_mix(has_accelerators);
        let workload = match (waiting.is_empty(), remembered.is_empty()) {
            (false, _) => Self::new(DemandBasis::Waiting, waiting, &remembered, zones),
            (true, false) => Self::new(DemandBasis::Remembered, remembered, &[], zones),
            (true, true) => Self::new(
                DemandBasis::Assumed,
                ordinary.iter().map(|shape| (shape, 1.0)).collect(),
                &[],
                zones,
            ),
        };
        Self { chosen: both, expects_no_more: demand.expects_no_more, ..workload }
    }

    fn new(
        basis: DemandBasis,
        mut pods: Vec<(&PodShape, f64)>,
        remembered: &[(&PodShape, f64)],
        zones: usize,
    ) -> Self {
        let total = |pods: &[(&PodShape, f64)]| {
            pods.iter()
                .map(|(shape, count)| Resources { pods: 1.0, ..shape.requests.resources() } * *count)
                .sum::<Resources>()
        };
        let all = total(&pods) + total(remembered);
        if basis != DemandBasis::Waiting {
            let weight: f64 = pods.iter().map(|(_, weight)| weight).sum();
            pods.iter_mut().for_each(|(_, count)| *count = (*count / weight * USUAL_SCALE_UP).round());
        }
        // Replicas that began to wait seconds apart are separate entries, but one spread counts them all.
        let replicas = |shape: &PodShape| {
            pods.iter().filter(|(other, _)| other.spacing == shape.spacing).map(|(_, count)| count).sum()
        };
        let batch = |(shape, count): &(&PodShape, f64)| Batch::of(shape, *count, replicas(shape), zones);
        let mut batches: Vec<_> = pods.iter().map(batch).collect();
        batches.sort_by(|a, b| b.pod.by_size(&a.pod));
        let requests = total(&pods);
        let pods = ScoredPods { basis, pods: requests.pods as usize, requests };
        Self {
            pods,
            chosen: (0, 0),
            batches,
            later: all * (1.0 / all.pods),
            expects_no_more: false,
            packings: RefCell::default(),
        }
    }

    /// On nodes of `template` that each have `room`. Many types and groups have the same room, so each is packed once.
    pub fn packed(&self, template: &NodeTemplate, room: Resources) -> Option<Packing> {
        let needs_disk = self.batches.iter().any(|batch| batch.disk_bytes > 0.0);
        let node =
            if needs_disk { template.room_to_pack(room) } else { Room { resources: room, disk_bytes: 0.0 } };
        let key = [room.millicpu, room.memory_bytes, room.accelerators, room.pods, node.disk_bytes]
            .map(f64::to_bits);
        *self.packings.borrow_mut().entry(key).or_insert_with(|| {
            packing::pack(&self.batches, node, self.later).map(|packing| {
                if self.expects_no_more { Packing { spare_units: 0.0, ..packing } } else { packing }
            })
        })
    }
}

/// One bit for each entry of a list in the demand.
type Chosen = u64;

pub struct Workloads<'a> {
    demand: &'a Demand,
    now: Timestamp,
    /// After a failed launch, no pod that was already waiting can count on a node.
    last_failure: Option<Timestamp>,
    zones: usize,
    made: HashMap<(Chosen, Chosen, bool), Rc<Workload>>,
}

impl<'a> Workloads<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let failures = snapshot.activities.failures.iter().map(|failure| failure.last);
        let last_failure = failures.chain(snapshot.backoffs.iter().map(|backoff| backoff.since)).max();
        let zones: foldhash::HashSet<_> =
            snapshot.groups.iter().flat_map(|group| group.zones.iter()).collect();
        Self {
            demand: &snapshot.demand,
            now: snapshot.now,
            zones: zones.len(),
            last_failure,
            made: HashMap::default(),
        }
    }

    pub fn of(&mut self, template: &NodeTemplate) -> Rc<Workload> {
        let has_accelerators = template.has_accelerators();
        // Ordinary pods say nothing of which accelerator to buy, and such groups come last for them anyway.
        let fits = |shape: &PodShape| {
            (!has_accelerators || shape.requests.resources().accelerators > 0.0)
                && template.fit(shape).is_possible()
        };
        let (waiting, remembered) = (&self.demand.waiting, &self.demand.remembered);
        let fitting =
            choose(waiting, |pods| pods.count > 0 && !is_stuck(pods.since, self.now) && fits(&pods.shape));
        let newest = chosen(waiting, fitting).map(|pods| pods.since).max().unwrap_or(self.now);
        let unserved = fitting
            & choose(waiting, |pods| {
                newest.duration_since(pods.since) < BURST || Some(pods.since) <= self.last_failure
            });
        let known = choose(remembered, |pods| pods.weight > 0.0 && fits(&pods.shape));
        let make = || Rc::new(Workload::of(self.demand, unserved, known, has_accelerators, self.zones));
        self.made.entry((unserved, known, has_accelerators)).or_insert_with(make).clone()
    }

    /// Whether only the size of its nodes keeps some waiting pod off `template`.
    pub fn is_too_small(&self, template: &NodeTemplate) -> bool {
        let mut waiting =
            self.demand.waiting.iter().filter(|pods| pods.count > 0 && !is_stuck(pods.since, self.now));
        waiting.any(|pods| {
            matches!(
                template.fit(&pods.shape).obstacle(),
                Some(Obstacle::TooLarge | Obstacle::Resource(EPHEMERAL_STORAGE))
            )
        })
    }

    /// Whether all the real pods of `workload` could run on `template`.
    pub fn all_fit(&self, workload: &Workload, template: &NodeTemplate) -> bool {
        let fits = |shape: &PodShape| template.fit(shape).is_possible();
        match workload.pods.basis {
            DemandBasis::Waiting => {
                chosen(&self.demand.waiting, workload.chosen.0).all(|pods| fits(&pods.shape))
            }
            _ => chosen(&self.demand.remembered, workload.chosen.1).all(|pods| fits(&pods.shape)),
        }
    }

    pub fn waits_with_zone_spread(&self, workload: &Workload) -> bool {
        chosen(&self.demand.waiting, workload.chosen.0).any(|pods| {
            pods.shape.spacing.is_some_and(|one| one.over == Topology::Zones || one.is_also_over_zones)
        })
    }

    /// All the pods that any group was scored for, on the best basis that any had.
    pub fn overall(&self) -> ScoredPods {
        let ordinary = || self.made.keys().filter(|(.., has_accelerators)| !has_accelerators);
        let unserved = self.made.keys().fold(0, |all, key| all | key.0);
        let known = ordinary().fold(0, |all, key| all | key.1);
        Workload::of(self.demand, unserved, known, false, self.zones).pods
    }

    /// When the next of the waiting pods counts as stuck.
    pub fn next_change(&self) -> Option<Timestamp> {
        self.demand
            .waiting
            .iter()
            .map(|pods| shifted(pods.since, STUCK_AFTER))
            .filter(|at| *at > self.now)
            .min()
    }
}

fn ordinary_mix(has_accelerators: bool) -> Vec<PodShape> {
    if has_accelerators {
        let mut shape = PodShape::plain(1000, 4096);
        shape.requests.other.insert("nvidia.com/gpu".into(), 1);
        return vec![shape];
    }
    ORDINARY_MIX.iter().map(|(millicpu, mib)| PodShape::plain(*millicpu, *mib)).collect()
}

/// The tracker keeps fewer entries than there are bits. Any further ones in an edited snapshot are left out.
fn choose<T>(entries: &[T], is_chosen: impl Fn(&T) -> bool) -> Chosen {
    entries
        .iter()
        .zip(0..Chosen::BITS)
        .filter(|(entry, _)| is_chosen(entry))
        .fold(0, |bits, (_, bit)| bits | 1 << bit)
}

fn chosen<T>(entries: &[T], bits: Chosen) -> impl Iterator<Item = &T> {
    entries.iter().zip(0..Chosen::BITS).filter(move |(_, bit)| bits >> bit & 1 == 1).map(|(entry, _)| entry)
}
