//! Label selectors and node selectors, as manifests write them.

use crate::model::{LabelSelector, Requirement};
use serde::Deserialize;
use smol_str::SmolStr;
use std::collections::BTreeMap;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Selector {
    match_labels: BTreeMap<SmolStr, SmolStr>,
    match_expressions: Vec<Requirement>,
}

impl Selector {
    pub(super) fn slim(&self) -> LabelSelector {
        let labels = self.match_labels.iter().map(|(key, value)| Requirement::equals(key, value));
        LabelSelector(labels.chain(self.match_expressions.iter().cloned()).collect())
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct NodeSelector {
    node_selector_terms: Vec<NodeSelectorTerm>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct NodeSelectorTerm {
    pub match_expressions: Vec<Requirement>,
    match_fields: Vec<Requirement>,
}

impl NodeSelector {
    pub(super) fn names_nodes(&self) -> bool {
        self.node_selector_terms.iter().any(|term| !term.match_fields.is_empty())
    }

    pub(super) fn terms(&self) -> Vec<Vec<Requirement>> {
        self.node_selector_terms.iter().map(NodeSelectorTerm::requirements).collect()
    }
}

impl NodeSelectorTerm {
    /// An empty term matches no node, and a term that asks for a node by name matches no new one.
    fn requirements(&self) -> Vec<Requirement> {
        let is_empty = self.match_expressions.is_empty() && self.match_fields.is_empty();
        let names_a_node = self.match_fields.iter().any(|field| field.accepts(Some("")) == Some(false));
        if is_empty || names_a_node {
            vec![Requirement::equals("kubernetes.io/hostname", "another")]
        } else {
            self.match_expressions.clone()
        }
    }
}
