//! Finds cluster-autoscaler's Deployment, and reads its flags.

use crate::{
    cluster::{Cluster, Deployment, KubeError},
    model::{AutoscalerSettings, MoveSettings, TagFilter},
};

pub const DISCOVERY_FLAG: &str = "node-group-auto-discovery";

/// The tags by which the cluster's only autoscaler finds its groups.
pub async fn discovery_tags(cluster: &Cluster) -> Option<TagFilter> {
    let running = Vec::from_iter(find(cluster).await.ok()?.into_iter().filter(|one| one.replicas > 0));
    let [only] = &running[..] else { return None };
    let filters: Result<Vec<TagFilter>, _> =
        only.values(DISCOVERY_FLAG).ok()?.into_iter().map(str::parse).collect();
    TagFilter::all_of(&filters.ok()?)
}

/// In all namespaces where that is allowed, else in the helper's.
pub async fn find(cluster: &Cluster) -> Result<Vec<Autoscaler>, KubeError> {
    let autoscalers =
        |deployments: Vec<_>| Vec::from_iter(deployments.into_iter().filter_map(Autoscaler::of));
    match cluster.deployments(None).await {
        Ok(all) => Ok(autoscalers(all)),
        Err(error) => {
            let near = cluster.deployments(Some(&cluster.namespace)).await.ok();
            near.map(autoscalers).filter(|found| !found.is_empty()).ok_or(error)
        }
    }
}

/// As `--autoscaler-flags` states them, else as its Deployment has them, else its defaults.
pub async fn settings(cluster: &Cluster, moves: &MoveSettings) -> AutoscalerSettings {
    let read = async {
        if let Some(stated) = &moves.autoscaler_flags {
            return Autoscaler::stated(stated).settings();
        }
        // It usually runs beside the helper, and a large cluster has thousands of other Deployments.
        let near = cluster.deployments(Some(&cluster.namespace)).await.unwrap_or_default();
        let mut found = Vec::from_iter(near.into_iter().filter_map(Autoscaler::of));
        if found.is_empty() {
            found = find(cluster).await.map_err(|error| error.to_string())?;
        }
        let each: Result<Vec<_>, _> =
            found.iter().filter(|one| one.replicas > 0).map(Autoscaler::settings).collect();
        each?
            .into_iter()
            .reduce(AutoscalerSettings::stricter)
            .ok_or_else(|| "no Deployment runs it".to_owned())
    };
    read.await.unwrap_or_else(|why| AutoscalerSettings {
        assumed_because: Some(why),
        ..AutoscalerSettings::default()
    })
}

pub struct Autoscaler {
    pub name: String,
    pub replicas: i32,
    pub version: Option<(u32, u32)>,
    words: Vec<String>,
}

/// From a tag such as `v1.21.3`.
fn version(image: &str) -> Option<(u32, u32)> {
    let tag = image.split('@').next()?.rsplit('/').next()?.split_once(':')?.1;
    let mut numbers = tag.trim_start_matches('v').split(['.', '-']).map(|number| number.parse().ok());
    // Other numbers are those of somebody's own build.
    numbers.next()?.filter(|major| *major == 1).zip(numbers.next()?)
}

impl Autoscaler {
    pub fn of(deployment: Deployment) -> Option<Self> {
        let is_autoscaler = |path: &str| {
            path.rsplit('/').next().and_then(|last| last.split([':', '@']).next())
                == Some("cluster-autoscaler")
        };
        let is_program = |word: &String| is_autoscaler(word);
        let container = deployment.containers.into_iter().find(|container| {
            is_autoscaler(&container.image)
                || container.words.iter().take_while(|word| !word.starts_with("--")).any(is_program)
        })?;
        let name = format!("{}/{}", deployment.namespace, deployment.name);
        Some(Self {
            name,
            replicas: deployment.replicas,
            version: version(&container.image),
            words: container.words,
        })
    }

    /// Every value of a flag, whether given as `--flag=value`, `--flag value` or bare.
    /// An error names the variable that hides it.
    pub fn values(&self, flag: &str) -> Result<Vec<&str>, String> {
        let mut values = Vec::new();
        for (index, word) in self.words.iter().enumerate() {
            let next = self
                .words
                .get(index + 1)
                .filter(|next| !next.starts_with('-') || next.parse::<i64>().is_ok())
                .map_or("true", String::as_str);
            match word.strip_prefix('-').and_then(|name| name.trim_start_matches('-').strip_prefix(flag)) {
                Some("") => values.push(next),
                Some(rest) => values.extend(rest.strip_prefix('=')),
                None => {}
            }
        }
        let whole_flag = || {
            self.words.windows(2).find_map(|pair| match pair {
                [before, word]
                    if word.starts_with('$') && (before.contains('=') || !before.starts_with('-')) =>
                {
                    Some(&**word)
                }
                _ => None,
            })
        };
        match values
            .iter()
            .copied()
            .find(|value| value.contains('$'))
            .or_else(|| whole_flag().filter(|_| values.is_empty()))
        {
            Some(hidden) => {
                Err(format!("{} may take --{flag} from {hidden}, which cannot be seen from here", self.name))
            }
            None => Ok(values),
        }
    }

    pub fn stated(flags: &str) -> Self {
        let words = flags.split_whitespace().map(str::to_owned).collect();
        Self { name: "--autoscaler-flags".to_owned(), replicas: 1, version: None, words }
    }

    /// An error names a flag whose value cannot be seen or understood.
    pub fn settings(&self) -> Result<AutoscalerSettings, String> {
        let usual = AutoscalerSettings::default();
        let invalid = |flag: &str, value: &str, wanted: &str| {
            format!("{} has --{flag}={value}, which is not {wanted}", self.name)
        };
        let switch = |flag: &str, usual: bool| match self.values(flag)?.pop() {
            None => Ok(usual),
            Some(value) if is_off(value) => Ok(false),
            Some(value) if ["true", "t", "1"].contains(&&*value.to_ascii_lowercase()) => Ok(true),
            Some(value) => Err(invalid(flag, value, "true or false")),
        };
        let flag = "scale-down-utilization-threshold";
        let share = |value: &str| {
            value
                .parse()
                .ok()
                .filter(|share| (0.0..=1.0).contains(share))
                .ok_or_else(|| invalid(flag, value, "from 0 to 1"))
        };
        let taints =
            [self.values("startup-taint")?, self.values("status-taint")?, self.values("ignore-taint")?];
        // No move's safety rests on these, so one that cannot be read does not void the others.
        let wait = |flag: &str| self.values(flag).ok()?.pop()?.parse().ok();
        let has_priority = |chain: &&str| chain.split(',').any(|one| one == "priority");
        Ok(AutoscalerSettings {
            removes_nodes: switch("scale-down-enabled", true).unwrap_or(true),
            unneeded_time: wait("scale-down-unneeded-time").unwrap_or(usual.unneeded_time),
            delay_after_add: wait("scale-down-delay-after-add").unwrap_or(usual.delay_after_add),
            utilization_threshold: self.values(flag)?.pop().map_or(Ok(usual.utilization_threshold), share)?,
            ignores_daemonsets: switch("ignore-daemonsets-utilization", usual.ignores_daemonsets)?,
            skips_local_storage: switch("skip-nodes-with-local-storage", usual.skips_local_storage)?,
            skips_system_pods: switch("skip-nodes-with-system-pods", usual.skips_system_pods)?,
            ignored_taints: taints.concat().into_iter().map(Into::into).collect(),
            follows_priorities: self.values("expander").ok().map(|all| all.last().is_some_and(has_priority)),
            assumed_because: None,
        })
    }
}

/// As Go reads a boolean flag.
pub fn is_off(value: &str) -> bool {
    ["false", "f", "0"].contains(&&*value.to_ascii_lowercase())
}
