//! Savings Plans, their rates, and Reserved Instances.

use super::{Action, Aws, AwsError, count, named};
use crate::model::*;
use aws_sdk_ec2::types::{Filter, ReservedInstances, Scope, Tenancy};
use aws_sdk_savingsplans::types as plans;
use jiff::Timestamp;

const TYPES_PER_CALL: usize = 50;
/// Ends a listing whose tokens never run out.
const MAX_PAGES: usize = 50;
const SECONDS_IN_A_YEAR: i64 = 365 * 24 * 3600;

/// A name and its values.
type RateFilter = (&'static str, Vec<String>);

/// What asks for a plan's rates. It is not stored, since it names one account's plan.
pub struct PlanId(String);

/// The Savings Plans API has no paginators. `fetch` is given a token, and gives a page with the next one.
async fn all_pages<T, F>(action: Action, fetch: impl Fn(Option<String>) -> F) -> Result<Vec<T>, AwsError>
where
    F: Future<Output = Result<(Vec<T>, Option<String>), AwsError>>,
{
    let (mut all, mut token) = (Vec::new(), None);
    for _ in 0..MAX_PAGES {
        let (page, next) = fetch(token).await?;
        all.extend(page);
        token = next.filter(|next| !next.is_empty());
        if token.is_none() {
            return Ok(all);
        }
    }
    Err(AwsError::Failed { action, detail: "its pages never end".to_owned() })
}

impl Aws {
    fn savings_plans_client(&self) -> aws_sdk_savingsplans::Client {
        aws_sdk_savingsplans::Client::new(&self.config)
    }

    /// As yet without their rates.
    pub async fn savings_plans(&self) -> Result<Vec<(PlanId, Owned)>, AwsError> {
        let (action, client) = (Action::DescribeSavingsPlans, &self.savings_plans_client());
        let page = |token| async move {
            let request =
                client.describe_savings_plans().states(plans::SavingsPlanState::Active).max_results(1000);
            let reply = self.call(action, request.set_next_token(token).send()).await?;
            let found = reply.savings_plans().iter().filter_map(|plan| savings_plan(plan, &self.region));
            Ok((found.collect(), reply.next_token))
        };
        all_pages(action, page).await
    }

    /// The filters of each call, for instances without a host or licence of their own.
    fn rate_filters(&self, products: &Products) -> Vec<(Os, [RateFilter; 4])> {
        let batches = |(os, types): (&Os, &std::collections::BTreeSet<InstanceType>)| {
            let (names, system) =
                (Vec::from_iter(types.iter().map(ToString::to_string)), description_of(*os));
            let filters = |batch: &[String]| {
                [
                    ("region", vec![self.region.to_string()]),
                    ("tenancy", vec!["shared".to_owned()]),
                    ("productDescription", vec![system.to_owned()]),
                    ("instanceType", batch.to_vec()),
                ]
            };
            Vec::from_iter(names.chunks(TYPES_PER_CALL).map(|batch| (*os, filters(batch))))
        };
        products.iter().flat_map(batches).collect()
    }

    pub async fn rates_of(&self, plan: &PlanId, products: &Products) -> Result<ByProduct<Price>, AwsError> {
        let (action, client, mut rates) =
            (Action::DescribeSavingsPlanRates, self.savings_plans_client(), ByProduct::new());
        for (os, filters) in self.rate_filters(products) {
            let filters = filters.map(|(name, values)| {
                plans::SavingsPlanRateFilter::builder().name(name.into()).set_values(Some(values)).build()
            });
            let request = &client
                .describe_savings_plan_rates()
                .savings_plan_id(&plan.0)
                .set_filters(Some(filters.into()))
                .max_results(1000);
            let page = |token| async move {
                let reply = self.call(action, request.clone().set_next_token(token).send()).await?;
                let found =
                    reply.search_results().iter().filter_map(|one| rate(one.usage_type()?, one.rate()?));
                Ok((found.collect(), reply.next_token))
            };
            rates.entry(os).or_default().extend(all_pages(action, page).await?);
        }
        Ok(rates)
    }

    /// Of a Compute Savings Plan for one year with nothing upfront.
    pub async fn one_year_rates(&self, products: &Products) -> Result<ByProduct<Price>, AwsError> {
        let (action, client) = (Action::DescribeSavingsPlansOfferingRates, self.savings_plans_client());
        let mut rates = ByProduct::new();
        for (os, filters) in self.rate_filters(products) {
            let filters = filters.map(|(name, values)| {
                plans::SavingsPlanOfferingRateFilterElement::builder()
                    .name(name.into())
                    .set_values(Some(values))
                    .build()
            });
            let request = &client
                .describe_savings_plans_offering_rates()
                .savings_plan_types(plans::SavingsPlanType::Compute)
                .savings_plan_payment_options(plans::SavingsPlanPaymentOption::NoUpfront)
                .products(plans::SavingsPlanProductType::Ec2)
                .set_filters(Some(filters.into()))
                .max_results(1000);
            let page = |token| async move {
                let reply = self.call(action, request.clone().set_next_token(token).send()).await?;
                let for_a_year = reply.search_results().iter().filter(|one| {
                    one.savings_plan_offering()
                        .is_some_and(|plan| plan.duration_seconds() == SECONDS_IN_A_YEAR)
                });
                Ok((
                    for_a_year.filter_map(|one| rate(one.usage_type()?, one.rate()?)).collect(),
                    reply.next_token,
                ))
            };
            rates.entry(os).or_default().extend(all_pages(action, page).await?);
        }
        Ok(rates)
    }

    /// With their rates for those of `products` that they cover.
    pub async fn reserved_instances(&self, products: &Products) -> Result<Vec<Owned>, AwsError> {
        let request = self
            .ec2
            .describe_reserved_instances()
            .filters(Filter::builder().name("state").values("active").build());
        let reply = self.call(Action::DescribeReservedInstances, request.send()).await?;
        Ok(reply.reserved_instances().iter().filter_map(|one| reserved(one, products)).collect())
    }
}

fn description_of(os: Os) -> &'static str {
    if os == Os::Windows { "Windows" } else { "Linux/UNIX" }
}

/// From a usage type such as `EUW1-BoxUsage:m5.large`. The others are for unused reservations and dedicated hosts.
fn rate(usage_type: &str, rate: &str) -> Option<(InstanceType, Price)> {
    Some((usage_type.split_once("BoxUsage:")?.1.into(), Price::parse(rate)?))
}

fn savings_plan(plan: &plans::SavingsPlan, region: &Region) -> Option<(PlanId, Owned)> {
    let types = match plan.savings_plan_type()? {
        plans::SavingsPlanType::Compute => CoveredTypes::All,
        plans::SavingsPlanType::Ec2Instance if plan.region() == Some(region) => {
            CoveredTypes::Family(named(plan.ec2_instance_family())?)
        }
        _ => return None,
    };
    let owned = Owned {
        kind: CommitmentKind::SavingsPlan,
        hourly: Price::parse(plan.commitment()?)?.hourly(),
        types,
        zone: None,
        os: None,
        ends: plan.end().and_then(text::time).unwrap_or(Timestamp::MAX),
        rates: ByProduct::new(),
    };
    Some((PlanId(plan.savings_plan_id()?.to_owned()), owned))
}

fn reserved(one: &ReservedInstances, products: &Products) -> Option<Owned> {
    let own = InstanceType::from(one.instance_type()?.as_str());
    let system = one.product_description()?.as_str().trim_end_matches(" (Amazon VPC)");
    let os = [Os::Linux, Os::Windows].into_iter().find(|os| description_of(*os) == system)?;
    let zone: Option<Zone> = named(one.availability_zone()).filter(|_| one.scope() != Some(&Scope::Regional));
    let is_flexible = zone.is_none()
        && os == Os::Linux
        && one.instance_tenancy().is_none_or(|own| *own == Tenancy::Default);
    let types =
        if is_flexible { CoveredTypes::Family(own.family().into()) } else { CoveredTypes::One(own.clone()) };

    let upfront =
        numbers::ratio(one.fixed_price().unwrap_or(0.0).into(), one.duration().unwrap_or(0) as f64 / 3600.0);
    let recurring = numbers::sum(one.recurring_charges().iter().filter_map(|charge| charge.amount()));
    let each = upfront.unwrap_or(0.0) + f64::from(one.usage_price().unwrap_or(0.0)) + recurring;
    let rate = |other: &InstanceType| {
        let factor = if *other == own { 1.0 } else { other.normalized_size()? / own.normalized_size()? };
        Some((other.clone(), Price::try_from(each * factor).ok()?))
    };
    let rates = products
        .get(&os)
        .into_iter()
        .flatten()
        .filter(|other| types.include(other))
        .filter_map(rate)
        .collect();
    Some(Owned {
        kind: CommitmentKind::ReservedInstances,
        hourly: each * f64::from(count(one.instance_count())),
        ends: one.end().and_then(|end| Timestamp::from_second(end.secs()).ok()).unwrap_or(Timestamp::MAX),
        rates: [(os, rates)].into(),
        os: Some(os),
        types,
        zone,
    })
}
