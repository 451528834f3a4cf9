//! The account's Savings Plans and Reserved Instances. Every permission for them is optional.

use super::{Board, FetchError, poll::Polled};
use crate::{
    aws::{Aws, AwsError},
    model::*,
};
use std::time::Duration;
use tokio::time::Instant;

/// An account with more is a large one, whose plans say little of one cluster's rates.
const MOST_PLANS_WITH_RATES: usize = 10;
/// For a first answer. After that, AWS is taken to be out of reach, as it is from a private cluster.
const LONGEST_WAIT: Duration = Duration::from_mins(30);

/// The types that have a price to compare a rate with.
pub fn priced_products(catalog: &Catalog) -> Products {
    catalog.on_demand_prices.iter().map(|(os, prices)| (*os, prices.keys().cloned().collect())).collect()
}

async fn savings_plans(aws: &Aws, products: &Products) -> Result<Vec<Owned>, AwsError> {
    let mut plans = aws.savings_plans().await?;
    plans.sort_by(|a, b| b.1.hourly.total_cmp(&a.1.hourly));
    for (id, plan) in plans.iter_mut().take(MOST_PLANS_WITH_RATES) {
        let mut covered = products.clone();
        covered.values_mut().for_each(|types| types.retain(|name| plan.types.include(name)));
        // Without its rates, a plan has the discount that its hint states.
        plan.rates = aws.rates_of(id, &covered).await.unwrap_or_default();
    }
    Ok(plans.into_iter().map(|(_, plan)| plan).collect())
}

/// A kind that cannot be read stays as it was `before`.
pub async fn read(
    aws: &Aws,
    catalog: &Catalog,
    before: &OwnedCommitments,
) -> (OwnedCommitments, Option<AwsError>) {
    let products = priced_products(catalog);
    let (plans, reserved) = tokio::join!(savings_plans(aws, &products), aws.reserved_instances(&products));
    let (mut found, mut failure) = (Vec::new(), None);
    for (kind, answer) in
        [(CommitmentKind::SavingsPlan, plans), (CommitmentKind::ReservedInstances, reserved)]
    {
        found.extend(answer.unwrap_or_else(|error| {
            failure.get_or_insert(error);
            before.found.iter().filter(|one| one.kind == kind).cloned().collect()
        }));
    }
    let reading = match (&failure, &before.reading) {
        (None, _) | (_, CommitmentsReading::Whole) => CommitmentsReading::Whole,
        (Some(error), _) => CommitmentsReading::Failed(error.in_brief()),
    };
    (OwnedCommitments { reading, found, ..before.clone() }, failure)
}

pub struct Commitments {
    aws: Aws,
    started: Instant,
}

impl Commitments {
    /// Until the first answer, no move gives up an on-demand node.
    pub fn new(aws: &Aws, board: &Board) -> Self {
        let awaited =
            OwnedCommitments { reading: CommitmentsReading::Awaited, ..OwnedCommitments::default() };
        board.set(Source::Commitments, awaited, |facts| &mut facts.owned_commitments);
        Self { aws: aws.clone(), started: Instant::now() }
    }
}

impl Polled for Commitments {
    fn interval(&self) -> Duration {
        Duration::from_hours(1)
    }

    async fn refresh(&mut self, board: &Board) -> Result<(), FetchError> {
        let facts = board.read().facts.clone();
        let (mut read, failure) = read(&self.aws, &facts.catalog, &facts.owned_commitments).await;
        let may_pass = failure.as_ref().is_some_and(|error| !matches!(error, AwsError::Denied { .. }));
        if may_pass && facts.owned_commitments.is_awaited() && self.started.elapsed() < LONGEST_WAIT {
            read.reading = CommitmentsReading::Awaited;
        }
        board.set(Source::Commitments, read, |facts| &mut facts.owned_commitments);
        // A private cluster has no route to Savings Plans, and that must raise no alert either.
        failure.map_or(Ok(()), |error| Err(FetchError { is_lasting: true, ..error.into() }))
    }
}
