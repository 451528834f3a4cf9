//! AWS's choice among a group's free types in one zone. Attribute-based groups share long lists
//! of types, so it is worked out once for all groups that buy alike.

use crate::{
    model::{CapacityUnit, Hold, InstanceType, Market, Os, PoolChoice, PriceProtection, Zone},
    pricing::allocation::Buyer,
};
use foldhash::HashMap;
use std::{cell::OnceCell, collections::BTreeMap, rc::Rc, sync::Arc};

/// A shorter list is quicker to work through than to look up.
const LONG_LIST: usize = 12;

pub struct Choice<'a> {
    pub free: Vec<&'a InstanceType>,
    /// Filled in by the first group that asks; `classic` never does.
    pub chances: OnceCell<Vec<(&'a InstanceType, f64)>>,
}

#[derive(PartialEq, Eq, Hash)]
struct Buying<'a> {
    types: &'a [InstanceType],
    weights: (&'a BTreeMap<InstanceType, u32>, Option<CapacityUnit>),
    strategy: (PoolChoice, Option<u32>, Option<PriceProtection>),
    product: (Os, Market),
}

/// By zone, and by the holds there.
type ByZone<'a> = HashMap<(&'a Zone, Vec<*const Hold>), Rc<Choice<'a>>>;

#[derive(Default)]
pub struct Choices<'a>(HashMap<Buying<'a>, ByZone<'a>>);

impl<'a> Choices<'a> {
    /// Gives the buyer's choice in a zone, given the holds that reach it there.
    pub fn of(&mut self, buyer: Buyer<'a>) -> impl FnMut(&'a Zone, &[&Arc<Hold>]) -> Rc<Choice<'a>> {
        let Buyer { group, os, market, .. } = buyer;
        let buying = Buying {
            types: &group.types,
            weights: (&group.weights, group.capacity_unit),
            strategy: (group.purchase.choice(market), group.purchase.spot_pools, group.price_protection),
            product: (os, market),
        };
        let mut known = (group.types.len() >= LONG_LIST).then(|| self.0.entry(buying).or_default());
        move |zone, holds| {
            let choose = || {
                let free: Vec<_> =
                    group.types.iter().filter(|t| !holds.iter().any(|hold| hold.reach.has_type(t))).collect();
                Rc::new(Choice { free, chances: OnceCell::new() })
            };
            match &mut known {
                Some(known) => known
                    .entry((zone, holds.iter().map(|hold| Arc::as_ptr(hold)).collect()))
                    .or_insert_with(choose)
                    .clone(),
                None => choose(),
            }
        }
    }
}
