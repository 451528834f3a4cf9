//! Sets of new spot groups that could take the place of the present ones.

use super::shapes::{self, Shape};
use crate::{
    inputs::snapshot::{Snapshot, running::AlikePods},
    model::*,
    ranking::document::Reading,
    recommendation::{
        alike_groups::{AlikeGroups, is_market_label},
        change::Change,
        new_group::NewGroup,
        proposal::Proposal,
    },
    scheduling::node_template::{NodeTemplate, is_zone_label},
};
use smol_str::SmolStr;
use std::collections::{BTreeMap, BTreeSet};

const MOST_SPOT_GROUPS: usize = 12;
/// EKS's default quotas.
const MOST_GROUPS: usize = 30;
const MOST_NODES_IN_A_GROUP: f64 = 450.0;
/// What a band of risk adds to a type's price: from a set that is chosen for its price to one chosen for its safety.
const BAND_SURCHARGES: [f64; 4] = [0.02, 0.1, 0.25, 1.0];
/// Each two of so many shapes are tried together.
const SHAPES_TRIED: usize = 4;
/// A node may be larger than today's largest only if the pods fill this many, so that losing one stays a small loss.
const FEWEST_LARGER_NODES: f64 = 12.0;
const MOST_VCPUS: u32 = 32;
/// What a new node offers is an estimate, and differs by image and type, so a pod must fit with this much to spare.
const SPARE_ROOM: f64 = 1.1;

/// What some alike groups have to hold.
pub struct Needs<'a> {
    set: &'a AlikeGroups<'a>,
    today: &'a Proposal,
    zones: Vec<Zone>,
    pods: Vec<(&'a AlikePods, usize)>,
    daemons_on_a_node: Resources,
    table: Reading,
}

/// How many more there could be after these changes. `None` if they make too many.
pub fn room_for_spot_groups<'c>(
    so_far: &Proposal,
    changes: impl IntoIterator<Item = &'c Change>,
) -> Option<usize> {
    let buys_spot = |group: &Group| (group.name.clone(), group.purchase.on_demand_percent < 100);
    let mut groups = BTreeMap::from_iter(so_far.snapshot.groups.iter().map(buys_spot));
    // The old groups are deleted only after the new ones are made, so they count against the quota.
    let mut at_most = groups.len();
    for change in changes {
        if let Change::ReplaceGroups { add, drop, .. } = change {
            groups.retain(|name, _| !drop.contains(name));
            at_most += add.len();
            groups.extend(add.iter().map(|new| (new.group_name(), new.is_spot)));
        }
    }
    let spot = groups.values().filter(|is_spot| **is_spot).count();
    Some(MOST_SPOT_GROUPS.checked_sub(spot)?.min(MOST_GROUPS.checked_sub(at_most)?))
}

/// The shapes of one alternative.
struct Choice<'s> {
    usual: Vec<&'s Shape>,
    /// One of those, or a further one where some pod is too large for them.
    for_any_pod: &'s Shape,
}

/// What all these maps have.
fn common<'m, K: Ord + Clone + 'm, V: PartialEq + Clone + 'm>(
    maps: impl Iterator<Item = &'m BTreeMap<K, V>>,
) -> BTreeMap<K, V> {
    let keep_shared = |mut kept: BTreeMap<K, V>, other: BTreeMap<K, V>| {
        kept.retain(|key, value| other.get(key) == Some(value));
        kept
    };
    maps.cloned().reduce(keep_shared).unwrap_or_default()
}

/// Tags that AWS, a tool or the helper reads as being about that one group.
fn is_particular_tag(key: &str) -> bool {
    let prefixes =
        ["aws:", "eks:", "alpha.eksctl.io/", "eksctl.", "kops.k8s.io/", "kubernetes.io/cluster/", TAG_PREFIX];
    key == "Name"
        || prefixes.iter().any(|prefix| key.starts_with(prefix))
        || (key.starts_with(TEMPLATE_PREFIX) && !key.starts_with(AUTOSCALING_OPTION))
}

impl<'a> Needs<'a> {
    pub fn of(set: &'a AlikeGroups<'a>, today: &'a Proposal) -> Self {
        let nodes = set.nodes(today);
        let (daemons, pods): (Vec<_>, Vec<_>) =
            today.pods_on(&nodes).into_iter().partition(|(alike, _)| alike.spec.is_daemon);
        let daemons: Resources =
            daemons.iter().map(|(alike, count)| alike.spec.shape.requests.resources() * *count as f64).sum();
        Self {
            set,
            today,
            table: today.table.as_ref().map(|table| table.reading()).unwrap_or_default(),
            zones: set.zones(),
            pods,
            daemons_on_a_node: daemons * (1.0 / nodes.len().max(1) as f64),
        }
    }

    /// The alternatives, on top of the changes that led to `so_far`.
    pub fn options(&self, arch: Arch, so_far: &Proposal, names_taken: &[NodeGroupName]) -> Vec<Change> {
        // Another family has another model of accelerator, and no family has four types of one size.
        if self.set.class.accelerator.is_some() || self.pods.is_empty() {
            return Vec::new();
        }
        let spot = self
            .set
            .in_market(Market::Spot)
            .filter(|member| member.is_replaceable && member.group.min_size == 0);
        let labels = self.labels(Market::Spot);
        let (drop, mut drain): (Vec<_>, Vec<_>) = spot.partition(|member| member.is_stood_in_for_by(&labels));
        drain.retain(|member| member.can_be_drained(self.today));
        let [drop, drain] = [drop, drain]
            .map(|members| Vec::from_iter(members.iter().map(|member| member.group.name.clone())));
        let (fallback, replacing) =
            (self.fallback(), |add| Change::ReplaceGroups { add, drop: drop.clone(), drain: drain.clone() });
        let besides = replacing(Vec::from_iter(fallback.clone()));
        let room_for_groups = room_for_spot_groups(so_far, [&besides]).unwrap_or(0);
        let mut options = Vec::new();
        for surcharge in BAND_SURCHARGES {
            let offered =
                shapes::offered(&self.today.snapshot.catalog, self.set.os, arch, &self.zones, surcharge);
            for choice in self
                .choices(&offered)
                .into_iter()
                .filter(|choice| self.holds_each_spot_pod(choice.for_any_pod))
            {
                let Some(groups) = self.spot_groups(choice, room_for_groups) else { continue };
                let add = groups
                    .into_iter()
                    .chain(fallback.clone())
                    .map(|group| named_apart(group, so_far, names_taken))
                    .collect();
                let change = replacing(add);
                let is_the_same =
                    |other: &Change| other.new_groups().iter().all(|one| change.new_groups().contains(one));
                if !options.iter().any(is_the_same) {
                    options.push(change);
                }
            }
        }
        options
    }

    fn has_pods_that_need_a_zone(&self) -> bool {
        self.pods.iter().any(|(alike, _)| {
            let mut volumes = alike.replicas.iter().flat_map(|one| &one.volumes);
            alike.spec.node_label_keys().any(|key| is_zone_label(key))
                || volumes.any(|volume| *volume != PodVolume::Ephemeral)
        })
    }

    /// No more than `most` groups, or `None` if that is too few.
    ///
    /// AWS keeps a group's zones level, while the autoscaler would put a whole burst into one single-zone group. So most
    /// pods get groups that span the zones. Lower in the table, a group in each zone takes the pods that need that zone.
    fn spot_groups(&self, Choice { mut usual, for_any_pod }: Choice, most: usize) -> Option<Vec<NewGroup>> {
        let (all_zones, each_zone) = (vec![&*self.zones], Vec::from_iter(self.zones.chunks(1)));
        let needs_zones = self.zones.len() > 1 && self.has_pods_that_need_a_zone();
        // A group that spans zones can launch in the wrong one for a volume, which such a cluster is spared today.
        let stays_by_zone =
            needs_zones && self.set.in_market(Market::Spot).all(|one| one.group.zones.len() == 1);
        let [upper_places, lower_places] =
            [stays_by_zone, needs_zones].map(|is_by_zone| if is_by_zone { &each_zone } else { &all_zones });
        let has_lower_groups =
            upper_places != lower_places || !usual.iter().any(|shape| shape.types == for_any_pod.types);
        let lower =
            lower_places.iter().filter(|_| has_lower_groups).map(|zones| self.spot_group(for_any_pod, zones));
        let lower = Vec::from_iter(lower);
        usual.sort_by_key(|shape| has_lower_groups || shape.types != for_any_pod.types);
        usual.truncate(most.checked_sub(lower.len())? / upper_places.len());
        let upper = usual
            .into_iter()
            .flat_map(|shape| upper_places.iter().map(move |zones| self.spot_group(shape, zones)));
        let mut groups = Vec::from_iter(
            upper.map(|group| if has_lower_groups { self.one_step_higher(group) } else { group }),
        );
        groups.extend(lower);
        (!groups.is_empty()).then_some(groups)
    }

    /// Pairs of the best shapes, and the best pair of those no larger than today's usual node. With a second shape, a
    /// shortage of the first does not send the pods to on-demand.
    fn choices<'s>(&self, offered: &'s [Shape]) -> Vec<Choice<'s>> {
        let catalog = &self.today.snapshot.catalog;
        let running = self.set.groups().flat_map(|group| &group.instances);
        let mut vcpus =
            Vec::from_iter(running.filter_map(|one| Some(catalog.spec(one.instance_type.as_ref()?)?.vcpus)));
        vcpus.sort_unstable();
        let [usual, largest] =
            [vcpus.get(vcpus.len() / 2), vcpus.last()].map(|vcpus| vcpus.copied().unwrap_or(0));
        let is_small_enough = |shape: &Shape, nodes: f64| {
            shape.spec.vcpus <= largest || (shape.spec.vcpus <= MOST_VCPUS && nodes >= FEWEST_LARGER_NODES)
        };
        let guess = |shape: &'s Shape| {
            let (nodes, left_over) = self.nodes_needed(shape)?;
            is_small_enough(shape, nodes).then_some((shape, nodes, left_over))
        };
        let mut guesses = Vec::from_iter(offered.iter().filter_map(guess));
        // A pod that is too large for a shape is taken to cost three times as much elsewhere.
        let cost = |(shape, nodes, left_over): &(&Shape, f64, f64)| {
            shape.price * (nodes + self.zones.len() as f64 / 2.0 + 3.0 * left_over / shape.spec.capacity())
        };
        guesses.sort_by(|a, b| cost(a).total_cmp(&cost(b)));
        let least_left_over = guesses.iter().map(|one| one.2).fold(f64::INFINITY, f64::min);
        let best = Vec::from_iter(guesses.iter().take(SHAPES_TRIED));
        let pairs = (1..)
            .zip(&best)
            .flat_map(|(next, first)| best.iter().skip(next).map(|second| vec![*first, *second]));
        let small = Vec::from_iter(guesses.iter().filter(|one| one.0.spec.vcpus <= usual).take(2));
        let choice = |usual: Vec<&(&'s Shape, f64, f64)>| {
            let for_any_pod = usual.iter().copied().chain(&guesses).find(|one| one.2 <= least_left_over)?.0;
            Some(Choice { usual: usual.iter().map(|one| one.0).collect(), for_any_pod })
        };
        pairs.chain([small]).filter_map(choice).collect()
    }

    /// What a new node has for pods other than those of DaemonSets, and a snapshot with only its group.
    fn room(&self, shape: &Shape) -> Option<(Resources, Snapshot)> {
        let (new, mut snapshot) = (self.spot_group(shape, &self.zones), self.today.snapshot.clone());
        snapshot.managed_groups = BTreeMap::from([(new.group_name(), new.nodes.clone())]).into();
        snapshot.groups = vec![new.as_group()].into();
        let allocatable =
            NodeTemplate::of_all(&snapshot, Preset::Balanced).next()?.allocatable(shape.types.first()?)?;
        Some((allocatable - self.daemons_on_a_node, snapshot))
    }

    fn holds_each_spot_pod(&self, shape: &Shape) -> bool {
        let nodes = self
            .today
            .nodes_of(|group| self.set.in_market(Market::Spot).any(|one| one.group.name == group.name));
        let mut requests =
            self.today.pods_on(&nodes).into_iter().map(|(alike, _)| alike.spec.shape.requests.resources());
        self.room(shape).is_some_and(|(room, _)| requests.all(|one| room.holds(one * SPARE_ROOM)))
    }

    /// For the pods that could run on that shape, and the units of those that could not. `None` if no pod could.
    fn nodes_needed(&self, shape: &Shape) -> Option<(f64, f64)> {
        let (room, snapshot) = self.room(shape)?;
        let template = NodeTemplate::of_all(&snapshot, Preset::Balanced).next()?;
        let (mut fitting, mut left_over) = (Vec::new(), 0.0);
        for (AlikePods { spec, .. }, count) in &self.pods {
            let requests = spec.shape.requests.resources();
            if room.holds(requests * SPARE_ROOM) && template.fit(&spec.shape).is_possible() {
                fitting.push((
                    requests,
                    *count,
                    spec.shape.spacing.is_some_and(|one| one.over == Topology::Nodes),
                ));
            } else {
                left_over += requests.units() * *count as f64;
            }
        }
        (!fitting.is_empty()).then(|| (shapes::nodes_needed(&fitting, room), left_over))
    }

    fn spot_group(&self, shape: &Shape, zones: &[Zone]) -> NewGroup {
        let arm = if shape.spec.arch == Arch::Arm64 { "-arm" } else { "" };
        // The table's patterns are not anchored, so no name may be the start of another.
        let zone = match zones {
            [only] => only.rsplit('-').next().unwrap_or_default(),
            _ => "all",
        };
        let size = format!("{}cpu-{:.0}gb{arm}-{zone}", shape.spec.vcpus, shape.spec.memory_gib);
        let priority =
            self.priorities(Market::Spot).max().or_else(|| self.priorities(Market::OnDemand).max());
        // The old groups can still grow while they are drained, so the new ones must come first.
        self.one_step_higher(NewGroup { priority, ..self.group(Market::Spot, &size, &shape.types, zones) })
    }

    /// In the user's table, unless that would tie it with an on-demand group.
    fn one_step_higher(&self, group: NewGroup) -> NewGroup {
        let higher = group.priority.map(|own| own.saturating_add(1));
        let is_free = self.priorities(Market::OnDemand).all(|other| Some(other) != higher);
        NewGroup { priority: if is_free { higher } else { group.priority }, ..group }
    }

    /// An on-demand group like the largest of the present groups, where none could take the pods of the spot groups.
    fn fallback(&self) -> Option<NewGroup> {
        let catalog = &self.today.snapshot.catalog;
        let size = |group: &&Group| {
            group.types.first().and_then(|first| catalog.spec(first)).map_or(0.0, Spec::capacity)
        };
        let largest = self.set.groups().max_by(|a, b| size(a).total_cmp(&size(b)));
        let mut types = largest
            .filter(|_| {
                !self.set.has_a_fallback(&Vec::from_iter(self.set.in_market(Market::Spot)), self.today)
            })?
            .types
            .to_vec();
        // On-demand launches take the first type that is available.
        let price =
            |name: &InstanceType| catalog.on_demand(self.set.os, name).map_or(f64::INFINITY, Price::hourly);
        types.sort_by(|a, b| price(a).total_cmp(&price(b)));
        types.truncate(4);
        let all = || self.priorities(Market::Spot).chain(self.priorities(Market::OnDemand));
        let priority = all().min().map(|lowest| lowest.saturating_sub(1).max(0));
        Some(NewGroup { priority, ..self.group(Market::OnDemand, "fallback", &types, &self.zones) })
    }

    /// Those that the user's table gives to the present groups of a market.
    fn priorities(&self, market: Market) -> impl Iterator<Item = i64> {
        self.set.in_market(market).filter_map(|member| self.table.priority(&member.group.name))
    }

    /// Those that the present groups of that market share, or else all the groups.
    fn labels(&self, market: Market) -> BTreeMap<SmolStr, SmolStr> {
        let mut of_all = common(self.set.members.iter().map(|member| &member.labels));
        of_all.retain(|key, _| !is_market_label(key));
        of_all.into_iter().chain(common(self.set.in_market(market).map(|member| &member.labels))).collect()
    }

    fn group(&self, market: Market, suffix: &str, types: &[InstanceType], zones: &[Zone]) -> NewGroup {
        let (set, catalog, labels) = (self.set, &self.today.snapshot.catalog, self.labels(market));
        let values = labels.iter().filter(|(key, _)| !is_market_label(key)).map(|(_, value)| value);
        let purpose = values.chain(set.taints.iter().map(|taint| &taint.key)).find(|word| *word != "true");
        let purpose =
            purpose.iter().flat_map(|word| word.chars()).filter(char::is_ascii_alphanumeric).take(10);
        let words = [
            if market == Market::Spot { "spot" } else { "od" },
            &String::from_iter(purpose).to_ascii_lowercase(),
            suffix,
        ];

        let first = |types: &[InstanceType]| types.first().and_then(|first| catalog.spec(first)).copied();
        let capacity = |types: &[InstanceType]| first(types).map_or(0.0, |spec| spec.capacity());
        let running: f64 =
            set.groups().map(|group| group.instances.len() as f64 * capacity(&group.types)).sum();
        let allowed = set
            .groups()
            .map(|group| f64::from(group.max_size) * capacity(&group.types))
            .fold(2.0 * running, f64::max);
        let share = zones.len() as f64 / self.zones.len() as f64;
        let mut inherited_tags = common(set.groups().map(|group| &*group.tags));
        inherited_tags.retain(|key, _| !is_particular_tag(key));
        NewGroup {
            name: (*Vec::from_iter(words.into_iter().filter(|word| !word.is_empty())).join("-")).into(),
            is_spot: market == Market::Spot,
            types: types.to_vec(),
            is_arm: first(types).is_some_and(|spec| spec.arch == Arch::Arm64),
            zones: zones.to_vec(),
            subnets: Vec::from_iter(BTreeSet::from_iter(
                set.groups().flat_map(|group| group.subnets.iter().cloned()),
            )),
            max_size: (allowed * share / capacity(types)).ceil().clamp(3.0, MOST_NODES_IN_A_GROUP) as u32,
            nodes: ManagedGroup {
                labels,
                taints: set.taints.clone(),
                os: Some(set.os),
                disk_bytes: set.members.iter().filter_map(|member| member.disk_bytes).max(),
                has_custom_image: false,
            },
            inherited_tags,
            priority: None,
        }
    }
}

/// The old groups are still there when the new ones are made, so no name may be used twice.
fn named_apart(group: NewGroup, so_far: &Proposal, names_taken: &[NodeGroupName]) -> NewGroup {
    let is_free = |name: &String| {
        !names_taken.iter().any(|taken| **taken == **name)
            && !so_far.snapshot.groups.iter().any(|other| aliases(other).contains(&&**name))
    };
    let mut names = (1..)
        .map(|number| if number == 1 { group.name.to_string() } else { format!("{}-{number}", group.name) });
    NewGroup { name: (*names.find(is_free).unwrap_or_default()).into(), ..group }
}
