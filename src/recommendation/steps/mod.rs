//! Each action in words and as commands: how to do it, what to watch for, and the way back.

mod cautions;
mod copies;
mod draining;
mod groups;
mod patches;
mod settings;

use super::{action::Action, proposal::Proposal};
use crate::model::{ShortNames, Workload, text::some_of};
use std::{borrow::Cow, collections::BTreeSet};

/// Where the objects are that commands change.
#[derive(Clone, Debug)]
pub struct Places {
    pub namespace: String,
    pub output_configmap: String,
    pub hints_configmap: String,
}

/// Text that may end with a list of workloads, of which a screen shows only the first few.
#[derive(Clone, Debug, Default)]
pub struct Sentence {
    text: String,
    workloads: BTreeSet<Workload>,
}

#[derive(Clone, Debug, Default)]
pub struct Step {
    /// To be read before it.
    pub cautions: Vec<Sentence>,
    pub what: Sentence,
    /// A table or a patch, as it is typed.
    pub block: Option<String>,
    /// For a POSIX shell. Empty where only the owner knows how it is done.
    pub commands: String,
    pub way_back: Option<Box<Step>>,
}

impl From<&str> for Sentence {
    fn from(text: &str) -> Self {
        Self::naming(text, BTreeSet::new())
    }
}

impl Sentence {
    fn naming(text: impl Into<String>, workloads: BTreeSet<Workload>) -> Self {
        Self { text: text.into(), workloads }
    }

    pub fn with_names(&self, most: usize) -> String {
        let names = self.workloads.iter().map(|one| format!("{}/{}", one.namespace, one.name));
        if self.workloads.is_empty() {
            format!("{}.", self.text)
        } else {
            format!("{}: {}.", self.text, some_of(names, most))
        }
    }
}

impl Step {
    fn new(text: impl Into<String>) -> Self {
        Self::naming(text, &BTreeSet::new())
    }

    fn naming(text: impl Into<String>, workloads: &BTreeSet<Workload>) -> Self {
        Self { what: Sentence::naming(text, workloads.clone()), ..Self::default() }
    }

    fn by(self, commands: String) -> Self {
        Self { commands, ..self }
    }

    fn showing(self, block: String) -> Self {
        Self { block: Some(block), ..self }
    }

    fn undone_by(self, way_back: Self) -> Self {
        Self { way_back: Some(way_back.into()), ..self }
    }

    fn optional(mut self) -> Self {
        self.what.text.insert_str(0, "Optional: ");
        self
    }

    fn after(mut self, cautions: impl IntoIterator<Item = Sentence>) -> Self {
        self.cautions.extend(cautions);
        self
    }
}

/// One word for a shell. No name that Kubernetes or AWS accepts has the NUL that cannot be quoted.
fn word(text: &str) -> Cow<'_, str> {
    shlex::try_quote(text).unwrap_or("''".into())
}

/// What the steps of one action are worded from.
struct Scene<'a> {
    /// As the earlier lines and the line's earlier actions leave it.
    cluster: &'a Proposal,
    today: &'a Proposal,
    names: &'a ShortNames,
    places: &'a Places,
    /// Of the whole line.
    actions: &'a [Action],
}

pub fn of(actions: &[Action], before: &Proposal, today: &Proposal, places: &Places) -> Vec<Step> {
    let (mut cluster, mut steps) = (before.clone(), Vec::new());
    let names = &ShortNames::new(&before.with(actions).snapshot.groups);
    for action in actions {
        let scene = Scene { cluster: &cluster, today, names, places, actions };
        steps.extend(match action {
            Action::SetFlag(flag) => vec![scene.set_flag(flag)],
            Action::SetTable(table) => vec![scene.set_table(table)],
            Action::RunHelper(setting) => scene.run_helper(*setting),
            Action::AddRule(reason) => vec![scene.add_rule(*reason)],
            Action::Resize { group, min, max } => Vec::from_iter(scene.resize(group, *min, *max)),
            Action::AddGroup(new) => scene.add_group(new),
            Action::AddTags(tags) => vec![scene.add_tags(tags)],
            Action::AddDrainRule(groups) => scene.drain_by_rule(groups),
            Action::Drain(emptying) => vec![scene.drain_by_hand(emptying)],
            Action::KeepOnDemand { workloads, label } => scene.keep_on_demand(workloads, label),
            Action::Free { remedy, workloads } => vec![scene.free(*remedy, workloads)],
            Action::LowerRequests(oversized) => vec![scene.lower_requests(oversized)],
            Action::RemoveSelector { workloads, keys } => vec![scene.remove_selector(workloads, keys)],
        });
        action.apply(&mut cluster);
    }
    steps
}
