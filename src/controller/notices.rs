//! Says each thing that an operator should know once: in the log, and as an Event.

use super::{
    events::{EventReason, Recorder},
    leader::Role,
    overview::Overview,
    publication::Publication,
};
use crate::{
    model::{CommitmentsReading, text::some_of},
    pricing::CommitmentNotice,
    ranking::decision::Decision,
    sources::Inputs,
};
use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};
use tokio::time::{sleep, timeout};

const GATHER: Duration = Duration::from_millis(250);
/// Nothing signals when a source goes stale or the rate limit on Events eases, so both are checked this often.
const RECHECK: Duration = Duration::from_secs(10);

/// What a notice is about. It is not repeated while its subject lasts. One without an Event reason is only logged.
type Subject = (Option<EventReason>, String);
type Notices = BTreeMap<Subject, String>;

pub async fn run(overview: Overview, mut recorder: Recorder) {
    let (mut inputs, mut role) = (overview.board.subscribe(), overview.role.clone());
    let (mut decided, mut publication) = (overview.decided.clone(), overview.publication.clone());
    let mut logged = Notices::new();
    let mut recorded = BTreeSet::new();
    loop {
        let decision = decided.borrow_and_update().decision.clone();
        let mut notices =
            current(&inputs.borrow_and_update(), decision.as_deref(), &publication.borrow_and_update());
        for (reason, held) in
            logged.keys().filter(|subject| !notices.contains_key(subject)).cloned().collect::<Vec<_>>()
        {
            if reason == Some(EventReason::HoldStarted) {
                notices.insert(
                    (Some(EventReason::HoldEnded), held.clone()),
                    format!("the hold on {held} has ended"),
                );
            }
        }
        if let Some(decision) = decision {
            notices.values_mut().for_each(|message| *message = decision.names().within(&*message));
        }
        for ((reason, _), message) in notices.iter().filter(|(subject, _)| !logged.contains_key(subject)) {
            match reason {
                // Each write has a log line of its own.
                Some(EventReason::TopTierChanged) => {}
                Some(reason) if !reason.is_warning() => tracing::info!("{message}"),
                _ => tracing::warn!("{message}"),
            }
        }
        recorded.retain(|subject| notices.contains_key(subject));
        for (subject, message) in &notices {
            let role = overview.role();
            // With no leader, a pod that cannot start still has to say why.
            let may_speak = role.may_write()
                || (role == Role::Standby { leader: None } && subject.0 == Some(EventReason::SourceStale));
            if let Some(reason) = subject.0.filter(|_| may_speak && !recorded.contains(subject))
                && recorder.record(reason, message).await
            {
                recorded.insert(subject.clone());
            }
        }
        logged = notices;
        let changed = async {
            tokio::select! {
                _ = inputs.changed() => {}
                _ = decided.changed() => {}
                _ = publication.changed() => {}
                _ = role.changed() => {}
            }
        };
        let _ = timeout(RECHECK, changed).await;
        sleep(GATHER).await;
    }
}

fn current(inputs: &Inputs, decision: Option<&Decision>, publication: &Publication) -> Notices {
    let mut notices = Notices::new();
    let mut say = |reason, subject: Option<String>, message: String| {
        notices.insert((reason, subject.unwrap_or_else(|| message.clone())), message);
    };
    for problem in
        decision.map_or_else(|| inputs.facts.hints.problems.clone(), |one| one.snapshot.hint_problems())
    {
        say(Some(EventReason::InvalidHint), None, format!("hints: {problem}"));
    }
    for (source, health) in inputs.health.iter().filter(|(_, health)| health.is_stale()) {
        let why = health.error.as_ref().map(ToString::to_string).unwrap_or_default();
        say(
            Some(EventReason::SourceStale),
            Some(source.to_string()),
            format!("source {source} is stale: {why}"),
        );
    }
    if let Some(problem) = &publication.problem {
        say(Some(EventReason::PublishFailed), None, problem.clone());
    }
    let Some(decision) = decision else { return notices };
    let ranking = &decision.ranking;
    if publication.writes > 0 {
        let top: BTreeSet<_> = ranking.top_tier().iter().map(|group| &group.name).collect();
        say(Some(EventReason::TopTierChanged), None, format!("the top tier is now {}", some_of(top, 10)));
    }
    for hold in &ranking.holds {
        say(Some(EventReason::HoldStarted), Some(hold.reach.to_string()), hold.to_string());
    }
    for warning in ranking.warnings() {
        say(Some(EventReason::GroupWarning), None, warning);
    }
    let has_answered = !matches!(
        decision.snapshot.owned_commitments.reading,
        CommitmentsReading::NotAsked | CommitmentsReading::Awaited
    );
    if let Some(CommitmentNotice { text, hint, keeps_nodes }) =
        CommitmentNotice::of(&decision.snapshot).filter(|_| has_answered)
    {
        let hint = hint.map(|hint| format!(": {}", hint.replace('\n', " "))).unwrap_or_default();
        say(None, Some(format!("commitments keep nodes: {keeps_nodes}")), format!("{text}{hint}"));
    }
    for (source, why) in &decision.snapshot.gaps {
        say(None, Some(source.to_string()), format!("ranking without {source}: {why}"));
    }
    let assumed = ranking.missing_data();
    if !assumed.is_empty() {
        say(None, None, format!("some data is missing: {}", some_of(assumed, 4)));
    }
    notices
}
