//! Makes a move on the draft of the cluster. Its new nodes are added too, so that their pods count in their zones.

use super::{GroupNode, candidate::Candidate, found::Found, found::NewNodes, waves::Waves};
use crate::{model::*, scheduling::PlannedNode};
use smol_str::{SmolStr, format_smolstr};
use std::{collections::BTreeSet, sync::Arc};

/// What a move has done to the draft.
pub struct Made {
    pub new_nodes: Vec<NodeName>,
    /// Each pod as it was, with its new node.
    pub moved: Vec<(Arc<Pod>, NodeName)>,
}

impl<'a> Waves<'a> {
    pub(super) fn make_on_draft(&mut self, members: &[&Candidate<'a>], found: &Found) -> Made {
        // A cordoned node counts for a spread until it is gone, so it stays in the draft.
        self.set_cordons(members, true);
        let new_nodes =
            found.new_nodes.as_ref().map(|new| self.add_planned_nodes(new, found)).unwrap_or_default();
        let mut numbers = found.new_nodes.iter().flat_map(|new| &new.packing.node_of_pod);
        let mut moved = Vec::new();
        for (pod, room) in &found.rooms {
            let node = room.as_ref().or_else(|| new_nodes.get(*numbers.next()?));
            moved.extend(self.draft.cluster().pods.get(&pod.uid).cloned().zip(node.cloned()));
            self.draft.move_pod(pod, node.cloned());
        }
        Made { new_nodes, moved }
    }

    pub(super) fn take_back(&mut self, members: &[&Candidate<'a>], made: Made) {
        made.moved.into_iter().for_each(|(pod, _)| self.draft.restore_pod(pod));
        made.new_nodes.iter().for_each(|name| self.draft.remove_node(name));
        self.set_cordons(members, false);
    }

    fn set_cordons(&mut self, members: &[&Candidate], is_cordoned: bool) {
        for Candidate { node: GroupNode { name, .. }, .. } in members {
            self.draft.edit_node(&(*name).into(), |node| node.is_cordoned = is_cordoned);
        }
    }

    /// They have only the labels and resources that the move's own pods ask about.
    fn add_planned_nodes(&mut self, new: &NewNodes, found: &Found) -> Vec<NodeName> {
        let Some(template) = self.planner.target(&new.group).map(|target| &target.template) else {
            return Vec::new();
        };
        let (Some(room), Some(instance_type)) = (template.least_allocatable(), template.group.types.first())
        else {
            return Vec::new();
        };
        let specs = || found.rooms.iter().map(|(pod, _)| &*pod.spec);
        let keys =
            specs().flat_map(PodSpec::node_label_keys).cloned().chain(standard_labels().map(SmolStr::new));
        let (keys, daemons) = (BTreeSet::from_iter(keys), new.packing.daemons);
        let amount = |name: &SmolStr| Some((name.clone(), template.least_other_resource(name)? as u64));
        let other = specs().flat_map(|spec| spec.shape.requests.other.keys()).filter_map(amount).collect();
        let allocatable = Some(Amounts::of(room, other).into());
        let zones = match (&new.zone, self.planner.bookings.zones_of(&new.group)) {
            (Some(zone), _) => vec![zone.clone()],
            (None, balance) => {
                balance.map(|balance| balance.next_zones(new.packing.nodes)).unwrap_or_default()
            }
        };
        let mut names = Vec::new();
        for zone in zones {
            self.nodes_planned += 1;
            // No node's name has a space.
            let name = format_smolstr!("new {}", self.nodes_planned);
            let labels = PlannedNode { template, zone: Some(&zone), number: 0, daemons }.labels(
                &keys,
                instance_type,
                None,
            );
            let offer = NodeOffer {
                labels: labels.into(),
                taints: template.lasting_taints().cloned().collect(),
                allocatable: Option::clone(&allocatable),
            };
            let node = Node { hostname: Some(name.clone()), zone: Some(zone), offer, ..Node::default() };
            let shape =
                PodShape { requests: Amounts::of(daemons, OtherResources::new()), ..PodShape::default() };
            let spec = PodSpec { shape: shape.into(), is_daemon: true, ..PodSpec::default() }.into();
            self.draft.put_node((*name).into(), node.into());
            self.draft.put_pod(Pod {
                uid: (*name).into(),
                node: Some((*name).into()),
                spec,
                ..Pod::default()
            });
            names.push((*name).into());
        }
        names
    }
}
