//! What one autoscaler's Deployment says about whether it will follow the ranking.

use super::{Check, Verdict};
use crate::sources::autoscaler_flags::DISCOVERY_FLAG;
use crate::sources::autoscaler_flags::{Autoscaler, is_off};

const EXPANDER_CONFIGMAP: &str = "cluster-autoscaler-priority-expander";
/// From this version on, `--expander` takes a list.
const FIRST_WITH_CHAINS: (u32, u32) = (1, 23);

impl Autoscaler {
    pub fn check(
        &self,
        name: &str,
        flag: &str,
        judge: impl FnOnce(Option<&str>) -> (Verdict, String),
    ) -> Check {
        let (verdict, detail) =
            self.values(flag).map_or_else(|why| (Verdict::NotRun, why), |mut values| judge(values.pop()));
        verdict.on(format!("autoscaler's {name}"), detail)
    }

    pub fn checks(&self, namespace: &str, config_map: &str) -> Vec<Check> {
        let mut checks = vec![
            self.check("expander", "expander", |list| self.expander(list)),
            self.check("namespace", "namespace", |own| {
                self.reads(own.unwrap_or("kube-system"), namespace, config_map)
            }),
            self.check("balancing", "balance-similar-node-groups", |value| self.balancing(value)),
        ];
        let fault = |spec| {
            format!(
                "{} has a stray space or comma in --{DISCOVERY_FLAG}={spec}, and takes it literally; remove it",
                self.name
            )
        };
        checks.extend(
            self.untidy_discovery().map(|spec| Verdict::Fail.on("autoscaler's discovery", fault(spec))),
        );
        checks
    }

    /// The helper's own reading of tags forgives these, so a comparison of the groups would not show them.
    pub fn untidy_discovery(&self) -> Option<&str> {
        self.values(DISCOVERY_FLAG).ok()?.into_iter().find(|spec| is_untidy(spec))
    }

    fn expander(&self, list: Option<&str>) -> (Verdict, String) {
        let has = format!(
            "{} has {}",
            self.name,
            list.map_or("no --expander".to_owned(), |list| format!("--expander={list}"))
        );
        let too_old = self.version.filter(|version| *version < FIRST_WITH_CHAINS);
        let fix = if too_old.is_some() {
            "set --expander=priority, or upgrade it"
        } else {
            "set --expander=priority,least-waste"
        };
        let (verdict, outcome) = match (&list.unwrap_or_default().split(',').collect::<Vec<_>>()[..], too_old)
        {
            _ if list.is_some_and(is_untidy) => {
                (Verdict::Fail, "whose stray space or comma it takes literally".to_owned())
            }
            ([_, _, ..], Some((major, minor))) => {
                (Verdict::Fail, format!("but version {major}.{minor} takes only one expander"))
            }
            (["priority"], None) => (Verdict::Warn, "so chance picks among groups that tie".to_owned()),
            (["priority", ..], _) => return (Verdict::Pass, has),
            (chain, _) if chain.contains(&"priority") => {
                (Verdict::Warn, "so priorities only break ties".to_owned())
            }
            _ => (Verdict::Fail, "so it ignores priorities".to_owned()),
        };
        (verdict, format!("{has}, {outcome}; {fix}"))
    }

    fn reads(&self, own: &str, namespace: &str, config_map: &str) -> (Verdict, String) {
        let name = &self.name;
        if own != namespace {
            (
                Verdict::Fail,
                format!(
                    "it reads namespace {own}, not {namespace}; give the helper --namespace={own}, or {name} --namespace={namespace}"
                ),
            )
        } else if config_map != EXPANDER_CONFIGMAP {
            (
                Verdict::Fail,
                format!(
                    "it reads ConfigMap {EXPANDER_CONFIGMAP}, not {config_map}; remove --output-configmap"
                ),
            )
        } else {
            (Verdict::Pass, format!("{name} reads {namespace}/{config_map}"))
        }
    }

    fn balancing(&self, value: Option<&str>) -> (Verdict, String) {
        match value.filter(|value| !is_off(value)) {
            None => (Verdict::Pass, format!("{} does not split a scale-up over similar groups", self.name)),
            Some(_) => (
                Verdict::Warn,
                format!(
                    "{} has --balance-similar-node-groups, which splits new nodes over similar groups, whatever their priority, held ones too; turn it off, since the ranking spreads over zones",
                    self.name
                ),
            ),
        }
    }
}

/// A shell ends the word at the space, which leaves a comma last.
fn is_untidy(list: &str) -> bool {
    list.split(',').any(|item| item.is_empty() || item.trim() != item)
}
