//! Finds what a crash left in the middle of a move: cordons, placeholders, and pods outside their ReplicaSets.

use super::{Check, Verdict};
use crate::{
    cluster::{Cluster, IsolatedPod, KubeError, NodeObject, objects},
    model::{
        Install, MOVE_ANNOTATION, MoveSettings, NodeName, PLACEHOLDER_KEY, PlaceholderPurpose,
        SCALE_DOWN_DISABLED, SCALE_DOWN_PAUSED, shifted,
        text::{counted, some_of},
    },
    moves::{Move, Step},
};
use jiff::Timestamp;
use std::collections::{BTreeMap, BTreeSet};

const NAME: &str = "moves";

type Moves = BTreeMap<NodeName, Option<Move>>;

/// Also gives a finding for each node whose scale-down 0.2.0 has disabled.
async fn read_moves(cluster: &Cluster) -> Result<(Moves, Vec<Check>), KubeError> {
    let (mut moves, mut checks) = (Moves::new(), Vec::new());
    let listing = objects::list(cluster, objects::NODES, |NodeObject { metadata, .. }| {
        let node = metadata.name();
        moves.extend(metadata.annotation(MOVE_ANNOTATION).map(|note| (node.into(), Move::parse(note))));
        checks.extend(metadata.annotation(SCALE_DOWN_PAUSED).map(|_| {
            let fix = format!("kubectl annotate node {node} {SCALE_DOWN_PAUSED}- {SCALE_DOWN_DISABLED}-");
            Verdict::Fail.on(NAME, format!("node {node} was left with its scale-down disabled; run: {fix}"))
        }));
    });
    listing.await.map(|()| (moves, checks))
}

/// What would stay on nodes and pods for good, if this install's controller went now.
pub async fn left_by_moves(cluster: &Cluster, install: &Install) -> Result<Vec<Check>, KubeError> {
    let (moves, mut checks) = read_moves(cluster).await?;
    let is_anothers = |node: &NodeName| {
        let owner = moves.get(node).and_then(|state| state.as_ref()?.owner.as_ref());
        owner.is_some_and(|owner| owner != install)
    };
    checks.extend(pods_outside_replica_sets(&cluster.isolated_pods().await?, is_anothers));
    checks.extend(moves.iter().filter(|(node, _)| !is_anothers(node)).map(abandoned_move));
    Ok(checks)
}

/// Says nothing where moves are off and have left nothing.
pub async fn examine(cluster: &Cluster, settings: &MoveSettings, install: &Install) -> Vec<Check> {
    let unread = |error| Vec::from_iter(settings.moves_nodes().then(|| Verdict::NotRun.on(NAME, error)));
    let (moves, mut checks) = match read_moves(cluster).await {
        Ok(read) => read,
        Err(error) => return unread(error),
    };
    let is_attended = |node: &NodeName| {
        moves.get(node).and_then(Option::as_ref).is_some_and(|state| {
            (settings.moves_nodes() || state.owner.as_ref().is_some_and(|owner| owner != install))
                && shifted(state.since, state.longest_wait(settings.timeout).saturating_mul(2))
                    > Timestamp::now()
        })
    };
    let isolated = cluster.isolated_pods().await;
    checks.extend(isolated.map_or_else(unread, |pods| pods_outside_replica_sets(&pods, is_attended)));
    checks.extend(moves.iter().filter(|(node, _)| !is_attended(node)).map(abandoned_move));
    let of_moves = moves.values().flatten().map(|state| &state.placeholder_namespace);
    for namespace in BTreeSet::from_iter(of_moves.chain([&settings.placeholder_namespace])) {
        checks.extend(placeholders(cluster, namespace, settings, is_attended).await);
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

fn abandoned_move((node, state): (&NodeName, &Option<Move>)) -> Check {
    let is_cordoned = state.as_ref().is_none_or(|state| state.step >= Step::Cordoned);
    let uncordon = if is_cordoned { format!("kubectl uncordon {node}; ") } else { String::new() };
    let fix = format!(
        "start the controller with its permissions, or run: {uncordon}kubectl annotate node {node} {MOVE_ANNOTATION}-"
    );
    Verdict::Fail.on(NAME, format!("node {node} was left in the middle of a move; {fix}"))
}

fn pods_outside_replica_sets(pods: &[IsolatedPod], is_attended: impl Fn(&NodeName) -> bool) -> Vec<Check> {
    let left = pods.iter().filter(|pod| {
        pod.isolation.is_overdue(Timestamp::now()) || !pod.node.as_ref().is_some_and(&is_attended)
    });
    let harm = "was left outside its ReplicaSet, where it goes on serving after a deploy";
    left.map(|pod| Verdict::Fail.on(NAME, format!("pod {} {harm}; run: {}", pod.name, pod.command))).collect()
}

async fn placeholders(
    cluster: &Cluster,
    namespace: &str,
    settings: &MoveSettings,
    is_attended: impl Fn(&NodeName) -> bool,
) -> Vec<Check> {
    let all = cluster.placeholders(namespace, None).await.unwrap_or_default().into_iter();
    let without_a_move = all.map(|one| one.placeholder).filter(|one| !is_attended(&one.for_node));
    let (keeping, left): (Vec<_>, Vec<_>) = without_a_move.partition(|one| {
        one.purpose == PlaceholderPurpose::NoScaleDown && settings.moves_nodes() && !one.has_failed
    });
    let why = "because draining what a move left on it could take an app down";
    let kept = keeping.iter().map(|one| {
        Verdict::Warn.on(NAME, format!("node {} is kept from scale-down for now, {why}", one.for_node))
    });
    let fix = format!("run: kubectl -n {namespace} delete pods -l {PLACEHOLDER_KEY}");
    let count = counted(left.len(), "placeholder");
    kept.chain(left.first().map(|_| Verdict::Fail.on(NAME, format!("{count} left behind; {fix}")))).collect()
}
