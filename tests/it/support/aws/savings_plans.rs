//! The Savings Plans API, which is REST, with rates that differ by family.

use super::{Fault, Params, Shared, World};
use axum::{
    Json,
    extract::{Path, State},
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
};
use serde_json::{Value, json};
use std::sync::Arc;

const PAGE: usize = 40;
const YEAR: u64 = 365 * 24 * 3600;

/// Each type also has a rate for a dedicated host, which no filter leaves out here.
fn rates(world: &World, request: &Value, further_discount: f64) -> Vec<Value> {
    let filter =
        |name: &str| request["filters"].as_array().unwrap().iter().find(|one| one["name"] == name).unwrap();
    let is_asked = |product: &&Value| {
        let attributes = &product["product"]["attributes"];
        let system = if attributes["operatingSystem"] == "Linux" { "Linux/UNIX" } else { "Windows" };
        filter("instanceType")["values"].as_array().unwrap().contains(&attributes["instanceType"])
            && filter("productDescription")["values"][0] == system
    };
    let both = |product: &Value| {
        let name = product["product"]["attributes"]["instanceType"].as_str().unwrap();
        let rate = world.on_demand_price(name) * (1.0 - world.plan_discount(name) - further_discount);
        [("BoxUsage", rate), ("DedicatedUsage", rate * 1.1)].map(
            |(usage, rate)| json!({"usageType": format!("{usage}:{name}"), "rate": format!("{rate:.6}")}),
        )
    };
    world.products.iter().filter(is_asked).flat_map(both).collect()
}

pub(super) async fn answer(
    State(shared): State<Arc<Shared>>,
    Path(action): Path<String>,
    headers: HeaderMap,
    Json(request): Json<Value>,
) -> Response {
    if let Some(fault) = shared.receive(&action, &Params::new(), &headers).await {
        let (status, code) = match fault {
            Fault::Deny => (StatusCode::FORBIDDEN, "AccessDeniedException"),
            _ => (StatusCode::TOO_MANY_REQUESTS, "ThrottlingException"),
        };
        return (status, [("x-amzn-errortype", code)], Json(json!({"message": "no"}))).into_response();
    }
    let world = shared.world.lock().unwrap();
    let on_sale = |(years, further_discount)| {
        let mut all = rates(&world, &request, further_discount);
        all.iter_mut().for_each(|one| one["savingsPlanOffering"] = json!({"durationSeconds": years * YEAR}));
        all
    };
    let (field, all) = match &*action {
        "DescribeSavingsPlans" => {
            let is_asked = |plan: &&Value| request["states"].as_array().unwrap().contains(&plan["state"]);
            ("savingsPlans", world.savings_plans.iter().filter(is_asked).cloned().collect())
        }
        "DescribeSavingsPlanRates" => ("searchResults", rates(&world, &request, 0.0)),
        _ => ("searchResults", [(1, 0.0), (3, 0.22)].map(on_sale).concat()),
    };
    let start: usize = request["nextToken"].as_str().map_or(0, |token| token.parse().unwrap());
    let next = if start + PAGE < all.len() { (start + PAGE).to_string() } else { String::new() };
    Json(json!({field: Vec::from_iter(all.iter().skip(start).take(PAGE)), "nextToken": next})).into_response()
}

impl World {
    /// Of a Compute Savings Plan for one year.
    pub fn plan_discount(&self, instance_type: &str) -> f64 {
        self.plan_discounts.get(instance_type.split('.').next().unwrap()).copied().unwrap_or(0.28)
    }

    /// For Linux.
    pub fn on_demand_price(&self, instance_type: &str) -> f64 {
        let is_it = |product: &&Value| {
            let attributes = &product["product"]["attributes"];
            attributes["instanceType"] == instance_type && attributes["operatingSystem"] == "Linux"
        };
        let only = |object: &Value| object.as_object().unwrap().values().next().unwrap().clone();
        let term = only(&self.products.iter().find(is_it).unwrap()["terms"]["OnDemand"]);
        only(&term["priceDimensions"])["pricePerUnit"]["USD"].as_str().unwrap().parse().unwrap()
    }

    pub fn buy_a_compute_plan(&mut self, hourly: f64) {
        self.savings_plans.push(json!({
            "savingsPlanId": format!("plan-{}", self.savings_plans.len()), "savingsPlanType": "Compute", "state": "active",
            "commitment": format!("{hourly:.8}"), "end": "2099-03-01T00:00:00.000Z",
        }));
    }
}
