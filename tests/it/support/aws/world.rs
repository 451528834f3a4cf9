//! What the stand-in knows, in the JSON shape of the AWS CLI, and how it answers each call.

use jiff::Timestamp;
use serde_json::{Value, json};
use std::collections::BTreeMap;

pub type Params = BTreeMap<String, String>;
/// An AWS error code and message.
pub type Refusal = (&'static str, String);

#[derive(Clone, Default)]
pub struct World {
    pub region: String,
    pub groups: Vec<Value>,
    pub templates: Vec<Value>,
    pub configurations: Vec<Value>,
    pub instance_types: Vec<Value>,
    pub spot_prices: Vec<Value>,
    pub products: Vec<Value>,
    pub activities: Vec<Value>,
    pub reservations: Vec<Value>,
    pub savings_plans: Vec<Value>,
    /// By family, where a plan's is not the usual one.
    pub plan_discounts: BTreeMap<String, f64>,
    pub reserved_instances: Vec<Value>,
    pub advisor: Value,
    /// The image in each SSM parameter.
    pub parameters: BTreeMap<String, String>,
    /// The `labels`, `taints`, `tags` and `launchTemplate` of a managed node group, by its Auto Scaling group's name.
    pub nodegroups: BTreeMap<String, Value>,
    /// Instances that the autoscaler has terminated, and whose nodes are still there.
    pub terminated: Vec<String>,
    /// With a seed, a spot launch takes any of its group's types, by a spare capacity that nobody else knows. Else the first.
    pub spare_capacity_seed: Option<u64>,
    /// Makes pages shorter than was asked for, as AWS may.
    pub page_size: Option<usize>,
}

impl World {
    /// Takes an instance out of its group, and lowers the group's desired size.
    pub fn terminate(&mut self, instance: &str) {
        for group in &mut self.groups {
            let instances = group["Instances"].as_array_mut().unwrap();
            let removed = instances.extract_if(.., |one| one["InstanceId"] == instance).count() as u64;
            group["DesiredCapacity"] = json!(group["DesiredCapacity"].as_u64().unwrap() - removed);
        }
    }

    /// The two calls by which the real autoscaler changes a group. `None` for any other call.
    pub fn resize(&mut self, action: &str, params: &Params) -> Option<Value> {
        match action {
            "SetDesiredCapacity" => {
                let desired: u64 = params["DesiredCapacity"].parse().unwrap();
                self.group(&params["AutoScalingGroupName"])["DesiredCapacity"] = json!(desired);
            }
            "TerminateInstanceInAutoScalingGroup" => {
                self.terminate(&params["InstanceId"]);
                self.terminated.push(params["InstanceId"].clone());
            }
            _ => return None,
        }
        Some(json!({"Activity": {"Description": action}}))
    }

    pub fn answer(&self, action: &str, params: &Params) -> Result<Value, Refusal> {
        let param = |name: &str| params.get(name).map(String::as_str);
        let list = |prefix: &str| values(params, prefix);
        let is_any = |wanted: &[&str], value: &Value| {
            wanted.is_empty() || wanted.contains(&value.as_str().unwrap_or_default())
        };
        let (key, most, items): (&str, usize, Vec<&Value>) = match action {
            "DescribeAutoScalingGroups" => {
                let filters = filters(params, "Filters.member.", "Values.member.");
                (
                    "AutoScalingGroups",
                    100,
                    self.groups
                        .iter()
                        .filter(|group| {
                            is_any(&list("AutoScalingGroupNames.member."), &group["AutoScalingGroupName"])
                        })
                        .filter(|group| filters.iter().all(|filter| has_tag(group, filter)))
                        .collect(),
                )
            }
            "DescribeLaunchConfigurations" => {
                let names = list("LaunchConfigurationNames.member.");
                (
                    "LaunchConfigurations",
                    100,
                    self.configurations
                        .iter()
                        .filter(|c| is_any(&names, &c["LaunchConfigurationName"]))
                        .collect(),
                )
            }
            "DescribeScalingActivities" => ("Activities", 100, self.activities_for(params)),
            "DescribeLaunchTemplateVersions" => {
                ("LaunchTemplateVersions", 200, self.template_versions(params)?)
            }
            "DescribeSpotPriceHistory" => {
                let (types, products) = (list("InstanceType."), list("ProductDescription."));
                let rows = self.spot_prices.iter().filter(|row| {
                    is_any(&types, &row["InstanceType"]) && is_any(&products, &row["ProductDescription"])
                });
                ("SpotPriceHistory", 1000, rows.collect())
            }
            "DescribeInstanceTypes" => {
                let passes = |info: &&Value| match param("Filter.1.Name") {
                    Some("current-generation") => info["CurrentGeneration"] != false,
                    _ => is_any(&list("Filter.1.Value."), &info["InstanceType"]),
                };
                ("InstanceTypes", 100, self.instance_types.iter().filter(passes).collect())
            }
            "GetInstanceTypesFromInstanceRequirements" => {
                ("InstanceTypes", 1000, self.meeting_requirements(params)?)
            }
            "DescribeCapacityReservations" => {
                ("CapacityReservations", 1000, self.reservations.iter().collect())
            }
            "DescribeReservedInstances" => return Ok(json!({"ReservedInstances": self.reserved_instances})),
            "DescribeImages" => {
                let image = |id: &str| json!({"ImageId": id, "Architecture": if id == "ami-arm" { "arm64" } else { "x86_64" }, "Platform": (id == "ami-windows").then_some("windows")});
                return Ok(
                    json!({"Images": Vec::from_iter([list("ImageId."), list("Filter.1.Value.")].concat().into_iter().map(image))}),
                );
            }
            "GetProducts" => (
                "PriceList",
                100,
                self.products.iter().filter(|product| is_product(product, params)).collect(),
            ),
            _ => return Err(("InvalidAction", format!("{action} is not known"))),
        };
        let asked = param("MaxRecords").or(param("MaxResults")).map_or(most, |size| size.parse().unwrap());
        if asked > most {
            return Err(("ValidationError", format!("at most {most} records")));
        }
        let start: usize = param("NextToken").map_or(0, |token| token.parse().unwrap());
        let end = (start + self.page_size.unwrap_or(asked).min(asked)).min(items.len());
        let page = items.get(start..end).unwrap_or_default().iter().map(|item| match action {
            "GetProducts" => item.to_string().into(),
            _ if param("ResolveAlias") == Some("true") => self.resolved(item),
            _ => (*item).clone(),
        });
        let last_token = (action == "DescribeSpotPriceHistory").then(String::new);
        Ok(
            json!({key: page.collect::<Vec<Value>>(), "NextToken": if end < items.len() { Some(end.to_string()) } else { last_token }}),
        )
    }

    fn resolved(&self, version: &Value) -> Value {
        let mut version = version.clone();
        let image = &mut version["LaunchTemplateData"]["ImageId"];
        if let Some(name) = image.as_str().and_then(|image| image.strip_prefix("resolve:ssm:")) {
            *image = json!(self.parameters[name]);
        }
        version
    }

    /// Unfinished first, then newest first.
    fn activities_for(&self, params: &Params) -> Vec<&Value> {
        let start = |activity: &Value| activity["StartTime"].as_str().unwrap().parse::<Timestamp>().unwrap();
        let bound = filters(params, "Filters.member.", "Values.member.")
            .into_iter()
            .find(|(name, _)| *name == "StartTimeLowerBound");
        let since = bound.map_or(Timestamp::MIN, |(_, values)| values[0].parse().unwrap());
        let is_of_group = |activity: &&Value| {
            params.get("AutoScalingGroupName").is_none_or(|name| activity["AutoScalingGroupName"] == **name)
        };
        let mut found: Vec<_> =
            self.activities.iter().filter(is_of_group).filter(|activity| start(activity) >= since).collect();
        let is_finished = |activity: &Value| {
            ["Successful", "Failed", "Cancelled"].iter().any(|code| activity["StatusCode"] == *code)
        };
        found.sort_by_cached_key(|activity| (is_finished(activity), std::cmp::Reverse(start(activity))));
        found
    }

    fn template_versions(&self, params: &Params) -> Result<Vec<&Value>, Refusal> {
        let named: Vec<_> = ["LaunchTemplateId", "LaunchTemplateName"]
            .into_iter()
            .filter_map(|key| Some((key, params.get(key)?)))
            .collect();
        if named.len() > 1 {
            return Err(("InvalidParameterCombination", "give an id or a name, not both".to_owned()));
        }
        let is_version = |version: &Value| match params["LaunchTemplateVersion.1"].as_str() {
            "$Default" => version["DefaultVersion"] == true,
            "$Latest" => {
                self.templates.iter().rfind(|other| other["LaunchTemplateId"] == version["LaunchTemplateId"])
                    == Some(version)
            }
            number => version["VersionNumber"].as_u64() == number.parse().ok(),
        };
        let found: Vec<_> = self
            .templates
            .iter()
            .filter(|version| named.iter().all(|(key, value)| version[key] == **value) && is_version(version))
            .collect();
        match named.first() {
            Some((_, id)) if found.is_empty() => Err((
                "InvalidLaunchTemplateId.NotFound",
                format!("The specified launch template, with template ID {id}, does not exist."),
            )),
            _ => Ok(found),
        }
    }

    fn meeting_requirements(&self, params: &Params) -> Result<Vec<&Value>, Refusal> {
        let required = [
            "ArchitectureType.1",
            "VirtualizationType.1",
            "InstanceRequirements.VCpuCount.Min",
            "InstanceRequirements.MemoryMiB.Min",
        ];
        if let Some(missing) = required.iter().find(|name| !params.contains_key(**name)) {
            return Err(("MissingParameter", (*missing).to_owned()));
        }
        let within = |field: &str, value: &Value| {
            let bound = |end: &str| {
                params
                    .get(&format!("InstanceRequirements.{field}.{end}"))
                    .map(|number| number.parse::<u64>().unwrap())
            };
            value.as_u64() >= bound("Min") && bound("Max").is_none_or(|max| value.as_u64() <= Some(max))
        };
        let excluded = values(params, "InstanceRequirements.ExcludedInstanceType.");
        let meets = |info: &&Value| {
            within("VCpuCount", &info["VCpuInfo"]["DefaultVCpus"])
                && within("MemoryMiB", &info["MemoryInfo"]["SizeInMiB"])
                && info["ProcessorInfo"]["SupportedArchitectures"]
                    .as_array()
                    .unwrap()
                    .contains(&json!(params["ArchitectureType.1"]))
                && !excluded.contains(&info["InstanceType"].as_str().unwrap())
        };
        Ok(self.instance_types.iter().filter(meets).collect())
    }
}

fn values<'a>(params: &'a Params, prefix: &str) -> Vec<&'a str> {
    params.iter().filter(|(name, _)| name.starts_with(prefix)).map(|(_, value)| value.as_str()).collect()
}

fn filters<'a>(params: &'a Params, prefix: &str, value_prefix: &str) -> Vec<(&'a str, Vec<&'a str>)> {
    let filter = |n| {
        Some((
            params.get(&format!("{prefix}{n}.Name"))?.as_str(),
            values(params, &format!("{prefix}{n}.{value_prefix}")),
        ))
    };
    (1..).map_while(filter).collect()
}

fn has_tag(group: &Value, (name, wanted): &(&str, Vec<&str>)) -> bool {
    group["Tags"].as_array().unwrap().iter().any(|tag| match name.strip_prefix("tag:") {
        Some(key) => tag["Key"] == key && wanted.contains(&tag["Value"].as_str().unwrap()),
        None => wanted.contains(&tag["Key"].as_str().unwrap()),
    })
}

/// A product that lacks an attribute passes its filter, since older recordings lack some.
fn is_product(product: &Value, params: &Params) -> bool {
    let filters: Vec<Value> = serde_json::from_str(&params["Filters"]).unwrap();
    filters.iter().all(|filter| {
        let wanted = filter["Value"].as_str().unwrap();
        let attribute = product["product"]["attributes"][filter["Field"].as_str().unwrap()].as_str();
        attribute.is_none_or(|value| {
            if filter["Type"] == "ANY_OF" {
                wanted.split(',').any(|one| one == value)
            } else {
                wanted == value
            }
        })
    })
}
