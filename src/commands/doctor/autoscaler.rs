//! Checks that the autoscaler will follow the ranking, from its Deployment's flags and its status.

use super::{Check, Subject, Verdict};
use crate::{
    cluster::{Cluster, Deployment, KubeError},
    model::{
        Group, GroupName, TagFilter,
        text::{counted, some_of},
    },
    sources::autoscaler_status,
};
use std::collections::BTreeSet;

const EXPANDER_CONFIGMAP: &str = "cluster-autoscaler-priority-expander";
const SAME_GROUPS: &str = "autoscaler's groups";

struct Autoscaler {
    name: String,
    /// Its command and arguments, split at spaces in case a shell runs them.
    words: Vec<String>,
}

pub async fn examine(cluster: &Cluster, subject: &Subject<'_>, groups: Option<&[Group]>) -> Vec<Check> {
    let found = find(cluster).await;
    let mut checks = match &found {
        Ok(Some(autoscaler)) => vec![autoscaler.expander(), autoscaler.reads(&cluster.namespace, subject.output_configmap), autoscaler.balancing()],
        Ok(None) => vec![Verdict::NotRun.on("autoscaler's flags", "no Deployment runs cluster-autoscaler; wherever it runs, it needs --expander=priority,least-waste")],
        Err(error) => vec![Verdict::NotRun.on("autoscaler's flags", error)],
    };
    checks.push(same_groups(cluster, subject, found.ok().flatten(), groups).await);
    checks
}

/// Looks in the helper's namespace, then in all.
async fn find(cluster: &Cluster) -> Result<Option<Autoscaler>, KubeError> {
    for namespace in [Some(&*cluster.namespace), None] {
        if let Some(found) = cluster.deployments(namespace).await?.into_iter().find_map(Autoscaler::of) {
            return Ok(Some(found));
        }
    }
    Ok(None)
}

impl Autoscaler {
    fn of(deployment: Deployment) -> Option<Self> {
        let is_autoscaler = |path: &str| {
            path.rsplit('/').next().and_then(|last| last.split([':', '@']).next())
                == Some("cluster-autoscaler")
        };
        let container = deployment.containers.into_iter().find(|container| {
            is_autoscaler(&container.image)
                || container.words.iter().any(|word| !word.starts_with('-') && is_autoscaler(word))
        })?;
        Some(Self { name: format!("{}/{}", deployment.namespace, deployment.name), words: container.words })
    }

    /// Every value of a flag, whether given as `--flag=value`, `--flag value` or bare.
    fn values(&self, flag: &str) -> Vec<&str> {
        let value = |(index, word): (usize, &'_ String)| {
            let rest = word.strip_prefix('-')?.trim_start_matches('-').strip_prefix(flag)?;
            let next = self
                .words
                .get(index + 1)
                .filter(|next| !next.starts_with('-'))
                .map_or("true", String::as_str);
            let start = word.len() - rest.len() + 1;
            if rest.is_empty() {
                Some(next)
            } else {
                self.words.get(index)?.get(start..).filter(|_| rest.starts_with('='))
            }
        };
        self.words.iter().enumerate().filter_map(value).map(|value| value.trim_matches(['"', '\''])).collect()
    }

    fn expander(&self) -> Check {
        const NAME: &str = "autoscaler's expander";
        let expanders = self.values("expander").pop();
        let has = format!(
            "{} has {}",
            self.name,
            expanders.map_or("no --expander".to_owned(), |list| format!("--expander={list}"))
        );
        let fix = "set --expander=priority,least-waste";
        match expanders.unwrap_or_default().split(',').collect::<Vec<_>>()[..] {
            ["priority"] => Verdict::Warn.on(NAME, format!("{has}, so chance picks within a tier; {fix}")),
            ["priority", ..] => Verdict::Pass.on(NAME, has),
            ref list if list.contains(&"priority") => {
                Verdict::Warn.on(NAME, format!("{has}, so priorities only break ties; {fix}"))
            }
            _ => Verdict::Fail.on(NAME, format!("{has}, so it ignores priorities; {fix}")),
        }
    }

    fn reads(&self, namespace: &str, config_map: &str) -> Check {
        const NAME: &str = "autoscaler's namespace";
        let own = self.values("namespace").pop().unwrap_or("kube-system");
        if own.contains('$') {
            Verdict::NotRun.on(NAME, format!("{} takes it from {own}", self.name))
        } else if own != namespace {
            Verdict::Fail.on(
                NAME,
                format!("it reads namespace {own}, not {namespace}; give the helper --namespace={own}"),
            )
        } else if config_map != EXPANDER_CONFIGMAP {
            Verdict::Fail.on(
                NAME,
                format!(
                    "it reads ConfigMap {EXPANDER_CONFIGMAP}, not {config_map}; remove --output-configmap"
                ),
            )
        } else {
            Verdict::Pass.on(NAME, format!("it reads {namespace}/{config_map}"))
        }
    }

    fn balancing(&self) -> Check {
        const NAME: &str = "autoscaler's balancing";
        match self.values("balance-similar-node-groups").pop().map(str::to_ascii_lowercase).as_deref() {
            None | Some("false" | "f" | "0") => Verdict::Pass.on(NAME, "it does not split a scale-up over similar groups"),
            Some(_) => Verdict::Warn.on(NAME, "--balance-similar-node-groups splits new nodes over similar groups, whatever their priority, held ones too; turn it off, since the ranking spreads over zones"),
        }
    }

    /// The groups that its discovery tags and `--nodes` flags give it.
    async fn groups(&self, subject: &Subject<'_>) -> Result<BTreeSet<GroupName>, String> {
        let mut names: BTreeSet<_> = self
            .values("nodes")
            .iter()
            .filter_map(|spec| spec.splitn(3, ':').nth(2))
            .map(GroupName::from)
            .collect();
        let specs = self.values("node-group-auto-discovery");
        if let Some(unresolved) = specs.iter().find(|spec| spec.contains('$')) {
            return Err(format!("its discovery flag is {unresolved}"));
        }
        let filters = specs.iter().map(|spec| spec.parse()).collect::<Result<Vec<TagFilter>, _>>()?;
        if let Some((filter, aws)) = TagFilter::all_of(&filters).zip(subject.aws.as_ref().ok()) {
            match aws.discover(&filter, &mut Default::default()).await {
                Ok(groups) => names.extend(groups.into_iter().map(|group| group.name)),
                Err(crate::aws::AwsError::NoGroups { .. }) => {}
                Err(error) => return Err(error.to_string()),
            }
        }
        Ok(names)
    }
}

async fn same_groups(
    cluster: &Cluster,
    subject: &Subject<'_>,
    autoscaler: Option<Autoscaler>,
    groups: Option<&[Group]>,
) -> Check {
    let Some(groups) = groups else {
        return Verdict::NotRun.on(SAME_GROUPS, "discovery found none to compare");
    };
    let status = cluster.config_map(subject.status_configmap).await.ok().flatten();
    let status = status.and_then(|status| autoscaler_status::of_config_map(&status).ok());
    let managed = match (
        status.filter(|status| status.is_current(jiff::Timestamp::now()) && !status.groups.is_empty()),
        autoscaler,
    ) {
        (Some(status), _) => Ok(status.groups.into_keys().collect()),
        (None, Some(autoscaler)) => autoscaler.groups(subject).await,
        (None, None) => Err("neither its status nor its flags can be read".to_owned()),
    };
    let ranked: BTreeSet<_> = groups.iter().map(|group| group.name.clone()).collect();
    let fix = "give both the same discovery tags";
    match managed {
        Err(why) => Verdict::NotRun.on(SAME_GROUPS, why),
        Ok(managed) if managed == ranked => {
            Verdict::Pass.on(SAME_GROUPS, format!("it manages the same {}", counted(ranked.len(), "group")))
        }
        Ok(managed) if !managed.is_subset(&ranked) => Verdict::Fail.on(
            SAME_GROUPS,
            format!(
                "it manages groups that are not ranked ({}); {fix}",
                some_of(managed.difference(&ranked), 3)
            ),
        ),
        Ok(managed) => Verdict::Fail.on(
            SAME_GROUPS,
            format!(
                "it does not manage some ranked groups ({}); {fix}",
                some_of(ranked.difference(&managed), 3)
            ),
        ),
    }
}
