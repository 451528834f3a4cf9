//! From the JSON shape of the AWS CLI to the XML that EC2 and Auto Scaling send.

use serde_json::Value;

#[derive(Clone, Copy, PartialEq)]
pub enum Protocol {
    /// Auto Scaling and STS.
    Query,
    Ec2,
    Json,
}

impl Protocol {
    pub fn of(action: &str) -> Self {
        match action {
            "DescribeAutoScalingGroups"
            | "DescribeLaunchConfigurations"
            | "DescribeScalingActivities"
            | "SetDesiredCapacity"
            | "TerminateInstanceInAutoScalingGroup"
            | "AssumeRoleWithWebIdentity" => Self::Query,
            "GetProducts" => Self::Json,
            _ => Self::Ec2,
        }
    }

    pub fn reply(self, action: &str, body: &Value) -> String {
        let mut xml = String::new();
        match self {
            Self::Json => return body.to_string(),
            Self::Query => self.element(&mut xml, &format!("{action}Result"), body),
            Self::Ec2 => self.content(&mut xml, body),
        }
        format!("<{action}Response>{xml}</{action}Response>")
    }

    pub fn error(self, code: &str, message: &str) -> String {
        let error = format!("<Error><Code>{code}</Code><Message>{}</Message></Error>", escaped(message));
        match self {
            Self::Query => format!("<ErrorResponse>{error}<RequestId>1</RequestId></ErrorResponse>"),
            Self::Ec2 => format!("<Response><Errors>{error}</Errors><RequestID>1</RequestID></Response>"),
            Self::Json => serde_json::json!({"__type": code, "message": message}).to_string(),
        }
    }

    fn element(self, xml: &mut String, name: &str, value: &Value) {
        xml.extend(["<", name, ">"]);
        self.content(xml, value);
        xml.extend(["</", name, ">"]);
    }

    fn content(self, xml: &mut String, value: &Value) {
        match value {
            Value::Array(items) => items
                .iter()
                .for_each(|item| self.element(xml, if self == Self::Ec2 { "item" } else { "member" }, item)),
            Value::Object(fields) => {
                for (name, value) in fields.iter().filter(|(_, value)| !value.is_null()) {
                    // Recordings give times with an offset or with no zone; the wire has `Z`.
                    let time = value.as_str().filter(|_| name.ends_with("Time") || name == "Timestamp");
                    let time = time.map(|time| {
                        Value::from(format!("{}Z", time.trim_end_matches("+00:00").trim_end_matches('Z')))
                    });
                    self.element(xml, &self.wire_name(name), time.as_ref().unwrap_or(value));
                }
            }
            Value::String(text) => xml.push_str(&escaped(text)),
            other => xml.push_str(&other.to_string()),
        }
    }

    fn wire_name(self, name: &str) -> String {
        match name {
            _ if self != Self::Ec2 => name.to_owned(),
            "CapacityReservations" => "capacityReservationSet".to_owned(),
            "ReservedInstances" => "reservedInstancesSet".to_owned(),
            "Images" => "imagesSet".to_owned(),
            "InstanceTypes" => "instanceTypeSet".to_owned(),
            "LaunchTemplateVersions" => "launchTemplateVersionSet".to_owned(),
            "SpotPriceHistory" => "spotPriceHistorySet".to_owned(),
            _ => name[..1].to_lowercase() + &name[1..],
        }
    }
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
