//! The cheapest fleets that keep the limits, by linear programming.

use crate::periods::Fleet;
use microlp::{ComparisonOp, OptimizationDirection, Problem};

const RISK_BY_BAND: [f64; 5] = [0.025, 0.075, 0.125, 0.175, 0.25];
pub const MAX_RISK: f64 = 0.04;
pub const MAX_POOL: f64 = 0.25;
pub const MAX_ZONE: f64 = 0.38;

/// The lowest mean cost per unit, in multiples of each fleet's cheapest pool.
///
/// A variable is a pool's share of its fleet's capacity. The risk limit is on the mean over the
/// fleets. The pool and zone limits are on each fleet, since a mean of node shares is not linear.
pub fn lowest_cost(fleets: &[Fleet]) -> f64 {
    let mut problem = Problem::new(OptimizationDirection::Minimize);
    let weight = 1.0 / fleets.len() as f64;
    let mut risks = Vec::new();
    for fleet in fleets {
        let mut pools = Vec::new();
        for zone in &fleet.zones {
            let spot = fleet.types.iter().map(|t| (t.spot[zone], t.units(), RISK_BY_BAND[t.band]));
            for (price, units, risk) in spot.chain([(fleet.types[0].on_demand, fleet.types[0].units(), 0.0)])
            {
                let share = problem.add_var(weight * price / units / fleet.lowest_unit_price(), (0.0, 1.0));
                risks.push((share, weight * risk));
                pools.push((share, zone, 1.0 / units));
            }
        }
        problem.add_constraint(pools.iter().map(|pool| (pool.0, 1.0)), ComparisonOp::Eq, 1.0);
        let in_pool =
            pools.iter().map(|one| (pools.iter().map(|pool| pool.0 == one.0).collect::<Vec<_>>(), MAX_POOL));
        let in_zone =
            fleet.zones.iter().map(|zone| (pools.iter().map(|pool| pool.1 == zone).collect(), MAX_ZONE));
        for (members, limit) in in_pool.chain(in_zone) {
            let nodes = pools.iter().zip(members).map(|((share, _, nodes_per_unit), is_member)| {
                (*share, nodes_per_unit * (f64::from(is_member) - limit))
            });
            problem.add_constraint(nodes, ComparisonOp::Le, 0.0);
        }
    }
    problem.add_constraint(risks, ComparisonOp::Le, MAX_RISK);
    problem.solve().unwrap().solution().unwrap().objective()
}
