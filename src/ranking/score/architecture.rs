//! Keeps pods off arm64 until something shows that the cluster's images run there.
//!
//! A pod that names no architecture fits an untainted Graviton group, and an image for amd64 alone crashes on it.

use super::candidate::Candidate;
use crate::model::{Arch, Reason, Settings, State, Tier};

pub fn mark_unproven(candidates: &mut [Candidate], settings: &Settings) {
    let takes_any_pod = |candidate: &Candidate, arch| {
        candidate.ranked.taints.is_empty()
            && candidate.ranked.class.is_some_and(|class| class.arch == arch && class.accelerator.is_none())
    };
    let amd64: Vec<_> = candidates
        .iter()
        .filter(|c| takes_any_pod(c, Arch::Amd64) && c.ranked.state != State::Disabled)
        .map(|c| &c.ranked)
        .collect();
    if amd64.is_empty()
        || candidates
            .iter()
            .any(|c| takes_any_pod(c, Arch::Arm64) && c.ranked.nodes > 0 && !c.ranked.has_unknown_taints)
    {
        return;
    }
    // A hint that also names an amd64 group, such as `.*spot.*`, says nothing about the architecture.
    let is_lifted = |Candidate { ranked, .. }: &Candidate| {
        let is_shared =
            |reason: &Reason| amd64.iter().any(|other| other.terms.iter().any(|term| term.reason == *reason));
        let has_own_bonus =
            ranked.terms.iter().filter(|term| term.points > 0).any(|term| match &term.reason {
                Reason::Tag => true,
                reason @ (Reason::Hint { .. } | Reason::Rule { .. }) => !is_shared(reason),
                _ => false,
            });
        let is_own = |own: &Tier| {
            amd64.iter().filter_map(|other| other.tier.as_ref()).all(|other| other.pattern != own.pattern)
        };
        let has_own_tier =
            ranked.tier.as_ref().is_some_and(|tier| !settings.rank_within_tiers || is_own(tier));
        has_own_bonus || has_own_tier
    };
    let unproven: Vec<_> =
        candidates.iter().map(|c| takes_any_pod(c, Arch::Arm64) && !is_lifted(c)).collect();
    candidates
        .iter_mut()
        .zip(unproven)
        .for_each(|(candidate, is_unproven)| candidate.is_unproven_arm64 = is_unproven);
}
