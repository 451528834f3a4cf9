//! Reads what the report needs. A part that cannot be read is named, and the rest goes on.

use super::{
    Options,
    facts::{Facts, NodeFacts, PodFacts},
};
use crate::{
    aws::{Activity, Aws, Pace},
    cluster::{
        Cluster, NodeObject, OfferPool, PodObject,
        objects::{self, Collection, Metrics, Named, Vpa},
    },
    inputs::snapshot::Snapshot,
    model::{Catalog, Pods, Workload, shifted},
    moves::Situation,
    ranking::decision::Decision,
};
use serde::de::DeserializeOwned;
use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

const MAX_ACTIVITY_PAGES: usize = 200;

struct Collector<'a, P> {
    aws: &'a Aws,
    cluster: &'a Cluster,
    missing: BTreeMap<String, String>,
    reading: P,
}

/// `has_price_file` keeps the Pricing API out of it. `reading` is told each part as it begins.
pub async fn facts(
    aws: &Aws,
    cluster: &Cluster,
    mut situation: Situation,
    has_price_file: bool,
    options: &Options,
    reading: impl Fn(&str),
) -> Facts {
    let decision = situation.decision.clone();
    let missing =
        decision.snapshot.gaps.iter().map(|(source, why)| (source.to_string(), why.clone())).collect();
    let mut collector = Collector { aws, cluster, missing, reading };
    let mut offers = OfferPool::default();
    let nodes: Option<Vec<_>> = collector
        .list("nodes", objects::NODES, |node: NodeObject| Some(NodeFacts::of(&node, &mut offers)))
        .await;
    let catalog = collector
        .catalog(&decision.snapshot.catalog, nodes.as_deref().unwrap_or_default(), has_price_file)
        .await;

    let mut owners = HashMap::new();
    for (kind, collection) in [("ReplicaSet", objects::REPLICA_SETS), ("Job", ("batch/v1", "jobs"))] {
        let owned = |object: Named| {
            Some((
                Workload::new(object.metadata.namespace(), kind, object.metadata.name()),
                Workload::owner_of(&object.metadata)?,
            ))
        };
        owners.extend(
            collector.list::<_, _, Vec<_>>("workload-owners", collection, owned).await.unwrap_or_default(),
        );
    }
    let by_name: HashMap<_, _> = nodes.iter().flatten().map(|node| (&*node.name, node)).collect();
    let mut running = Pods::default();
    let pod_facts = |pod: PodObject| {
        pod.add_to(&mut running);
        let node = pod.spec.node_name.as_deref().and_then(|name| by_name.get(name).copied());
        PodFacts::of(pod, node, &owners, options.by_label.as_deref())
    };
    let pods: Option<Vec<_>> = collector.list("pods", objects::PODS, pod_facts).await;
    let by_name = nodes.iter().flatten().map(|one| (one.name.as_str().into(), one.node.clone()));
    (situation.cluster.nodes, situation.cluster.pods) = (Arc::new(by_name.collect()), running.into());
    situation.are_pods_known = pods.is_some();
    situation.decision =
        Decision::new(Snapshot { catalog, ..decision.snapshot.clone() }, decision.settings.clone()).into();
    let node_usage = collector
        .list("usage", objects::NODE_METRICS, |node: Metrics| {
            Some((node.metadata.name().to_owned(), node.usage()))
        })
        .await;
    let by_pod = |pod: Metrics| {
        Some(((pod.metadata.namespace().to_owned(), pod.metadata.name().to_owned()), pod.usage()))
    };
    let pod_usage = collector.list("usage", objects::POD_METRICS, by_pod).await;
    let by_target =
        |vpa: Vpa| Some((Workload::target_of(&vpa), vpa.status.recommendation.container_recommendations));
    let recommendations = collector.list("right-sizing", objects::VPAS, by_target).await.unwrap_or_default();
    let activities = collector.activities(&decision, options).await;
    Facts {
        situation,
        nodes,
        pods,
        node_usage,
        pod_usage,
        recommendations,
        activities,
        missing: collector.missing,
    }
}

impl<P: Fn(&str)> Collector<'_, P> {
    fn keep<T>(&mut self, part: &str, result: Result<T, impl ToString>) -> Option<T> {
        result.map_err(|error| self.missing.insert(part.to_owned(), error.to_string())).ok()
    }

    async fn list<T, U, C>(
        &mut self,
        part: &str,
        collection: Collection,
        mut reduce: impl FnMut(T) -> Option<U>,
    ) -> Option<C>
    where
        T: DeserializeOwned + Send + 'static,
        C: Default + Extend<U>,
    {
        (self.reading)(part);
        let mut all = C::default();
        let outcome = objects::list(self.cluster, collection, |object| all.extend(reduce(object))).await.map_err(|error| match collection {
            _ if !error.has_code(404) => error.to_string(),
            objects::VPAS => "the cluster has no VerticalPodAutoscaler resource; install the VPA to get recommendations".to_owned(),
            _ => "the cluster has no metrics API; install metrics-server to see real usage and slack".to_owned(),
        });
        self.keep(part, outcome).map(|()| all)
    }

    /// Adds the types that nodes have and the groups do not.
    async fn catalog(&mut self, known: &Catalog, nodes: &[NodeFacts], has_price_file: bool) -> Catalog {
        (self.reading)("prices");
        let (mut catalog, nodes) = (known.clone(), nodes.iter().map(|one| &*one.node));
        let failed = crate::sources::node_prices::add_to(&mut catalog, nodes, self.aws, has_price_file).await;
        self.missing
            .extend(failed.into_iter().map(|(source, error)| (source.to_string(), error.to_string())));
        catalog
    }

    async fn activities(&mut self, decision: &Decision, options: &Options) -> Option<Vec<Activity>> {
        const PART: &str = "scaling-history";
        (self.reading)(PART);
        let own: HashSet<_> = decision.snapshot.groups.iter().map(|group| &group.name).collect();
        self.keep(PART, if own.is_empty() { Err("it needs the groups") } else { Ok(()) })?;
        let since = shifted(decision.snapshot.now, -options.since);
        let (mut found, mut pages) = (BTreeMap::new(), self.aws.activities(None, since, Pace::Patient));
        for _ in 0..MAX_ACTIVITY_PAGES {
            let activities = self.keep(PART, pages.next().await)?.unwrap_or_default();
            let wanted = activities
                .into_iter()
                .filter(|activity| own.contains(&activity.event.group) && activity.event.at >= since);
            found.extend(wanted.map(|activity| (activity.id.clone(), activity)));
            if !pages.has_more() {
                return Some(found.into_values().collect());
            }
        }
        self.keep(
            PART,
            Err("the account has over 20,000 scaling activities in that time; give a shorter --since"),
        )
    }
}
