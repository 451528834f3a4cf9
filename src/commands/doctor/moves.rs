//! Finds the cordons and placeholders that a crash left in the middle of a return to spot.

use super::{Check, Verdict};
use crate::{
    cluster::{Cluster, NodeObject, objects},
    model::{
        Install, MOVE_ANNOTATION, MoveSettings, NodeName, PLACEHOLDER_KEY, SCALE_DOWN_DISABLED,
        SCALE_DOWN_PAUSED, shifted,
        text::{counted, some_of},
    },
    moves::{Move, Step},
};
use jiff::Timestamp;
use std::collections::{BTreeMap, BTreeSet};

const NAME: &str = "return to spot";

/// Says nothing where it is off and has left nothing.
pub async fn examine(cluster: &Cluster, settings: &MoveSettings, install: &Install) -> Vec<Check> {
    let mut moves: BTreeMap<NodeName, Option<Move>> = BTreeMap::new();
    let mut paused = Vec::<NodeName>::new();
    let listing = objects::list(cluster, objects::NODES, |node: NodeObject| {
        paused.extend(node.metadata.annotation(SCALE_DOWN_PAUSED).map(|_| node.metadata.name().into()));
        moves.extend(
            node.metadata
                .annotation(MOVE_ANNOTATION)
                .map(|note| (node.metadata.name().into(), Move::parse(note))),
        );
    });
    if let Err(error) = listing.await {
        return Vec::from_iter(settings.moves_nodes().then(|| Verdict::NotRun.on(NAME, error)));
    }
    let is_attended = |state: &Option<Move>| {
        state.as_ref().is_some_and(|state| {
            (settings.moves_nodes() || state.owner.as_ref().is_some_and(|owner| owner != install))
                && shifted(state.since, state.longest_wait(settings.timeout).saturating_mul(2))
                    > Timestamp::now()
        })
    };
    let mut checks = Vec::new();
    for (node, state) in moves.iter().filter(|(_, state)| !is_attended(state)) {
        let uncordon = if state.as_ref().is_none_or(|state| state.step >= Step::Cordoned) {
            format!("kubectl uncordon {node}; ")
        } else {
            String::new()
        };
        let fix = format!(
            "start the controller with its permissions, or run: {uncordon}kubectl annotate node {node} {MOVE_ANNOTATION}-"
        );
        checks.push(Verdict::Fail.on(NAME, format!("node {node} was left in the middle of a move; {fix}")));
    }
    for node in paused.iter().filter(|node| !moves.get(*node).is_some_and(is_attended)) {
        let fix = format!("kubectl annotate node {node} {SCALE_DOWN_PAUSED}- {SCALE_DOWN_DISABLED}-");
        checks.push(if settings.moves_nodes() && !moves.contains_key(node) {
            let why = "because draining what a move left on it could take an app down";
            Verdict::Warn
                .on(NAME, format!("node {node} is kept from scale-down {why}; to end that now, run: {fix}"))
        } else {
            Verdict::Fail.on(NAME, format!("node {node} was left with its scale-down disabled; run: {fix}"))
        });
    }
    let namespaces: BTreeSet<_> = moves
        .values()
        .flatten()
        .map(|state| &state.placeholder_namespace)
        .chain([&settings.placeholder_namespace])
        .collect();
    for namespace in namespaces {
        let placeholders = cluster.placeholders(namespace).await.unwrap_or_default();
        let left =
            placeholders.iter().filter(|one| !moves.get(&one.for_node).is_some_and(is_attended)).count();
        let fix = format!("run: kubectl -n {namespace} delete pods -l {PLACEHOLDER_KEY}");
        checks.extend(
            (left > 0).then(|| {
                Verdict::Fail.on(NAME, format!("{} left behind; {fix}", counted(left, "placeholder")))
            }),
        );
    }
    if checks.is_empty() && settings.moves_nodes() {
        let now = if moves.is_empty() {
            "no node is moving".to_owned()
        } else {
            format!("moving {}", some_of(moves.keys(), 3))
        };
        checks.push(Verdict::Pass.on(NAME, format!("nothing was left behind; {now}")));
    }
    checks
}
