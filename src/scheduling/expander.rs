//! Which group the autoscaler grows, with `--expander=priority,least-waste`. Chance picks among what is left.

use crate::model::Resources;
use std::cmp::Reverse;

/// The options of the highest priority that has any. `option` is `None` for a group that cannot take the pods.
pub fn priority<G, O, P: Ord>(
    groups: impl IntoIterator<Item = G>,
    priority: impl Fn(&G) -> P,
    option: impl Fn(&G) -> Option<O>,
) -> Vec<O> {
    let mut groups = Vec::from_iter(groups.into_iter().map(|group| (Reverse(priority(&group)), group)));
    groups.sort_by(|a, b| a.0.cmp(&b.0));
    let options = |tie: &[(_, G)]| Vec::from_iter(tie.iter().filter_map(|(_, group)| option(group)));
    groups.chunk_by(|a, b| a.0 == b.0).map(options).find(|options| !options.is_empty()).unwrap_or_default()
}

/// Keeps the options that waste the least, in their order.
pub fn least_waste<O>(mut options: Vec<O>, waste: impl Fn(&O) -> f64) -> Vec<O> {
    let least = options.iter().map(&waste).fold(f64::INFINITY, f64::min);
    options.retain(|option| waste(option) <= least + 1e-9);
    options
}

/// The unused shares of CPU and of memory, added up. The autoscaler reads no price.
pub fn waste(requests: Resources, room: Resources, nodes: f64) -> f64 {
    2.0 - requests.shares_of(room * nodes).iter().sum::<f64>()
}
