//! The calls that the helper makes, and what can go wrong with one.

use crate::model::{
    Region, TagFilter,
    text::{clipped, error_chain},
};
use aws_sdk_ec2::error::{ProvideErrorMetadata, SdkError};

/// Prints as its IAM permission.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display, strum::VariantArray)]
pub enum Action {
    #[strum(to_string = "autoscaling:DescribeAutoScalingGroups")]
    DescribeAutoScalingGroups,
    #[strum(to_string = "autoscaling:DescribeLaunchConfigurations")]
    DescribeLaunchConfigurations,
    #[strum(to_string = "autoscaling:DescribeScalingActivities")]
    DescribeScalingActivities,
    #[strum(to_string = "ec2:DescribeCapacityReservations")]
    DescribeCapacityReservations,
    #[strum(to_string = "ec2:DescribeImages")]
    DescribeImages,
    #[strum(to_string = "ec2:DescribeInstanceTypes")]
    DescribeInstanceTypes,
    #[strum(to_string = "ec2:DescribeLaunchTemplateVersions")]
    DescribeLaunchTemplateVersions,
    #[strum(to_string = "ec2:DescribeSpotPriceHistory")]
    DescribeSpotPriceHistory,
    #[strum(to_string = "ec2:GetInstanceTypesFromInstanceRequirements")]
    GetInstanceTypesFromInstanceRequirements,
    #[strum(to_string = "eks:DescribeNodegroup")]
    DescribeNodegroup,
    #[strum(to_string = "pricing:GetProducts")]
    GetProducts,
    #[strum(to_string = "ec2:DescribeInstanceTypeOfferings")]
    DescribeInstanceTypeOfferings,
    #[strum(to_string = "ec2:DescribeSubnets")]
    DescribeSubnets,
    #[strum(to_string = "eks:DescribeCluster")]
    DescribeCluster,
    #[strum(to_string = "iam:GetRole")]
    GetRole,
    #[strum(to_string = "iam:GetRolePolicy")]
    GetRolePolicy,
    #[strum(to_string = "iam:ListAttachedRolePolicies")]
    ListAttachedRolePolicies,
    #[strum(to_string = "iam:ListRolePolicies")]
    ListRolePolicies,
    #[strum(to_string = "ec2:DescribeReservedInstances")]
    DescribeReservedInstances,
    #[strum(to_string = "savingsplans:DescribeSavingsPlans")]
    DescribeSavingsPlans,
    #[strum(to_string = "savingsplans:DescribeSavingsPlanRates")]
    DescribeSavingsPlanRates,
    #[strum(to_string = "savingsplans:DescribeSavingsPlansOfferingRates")]
    DescribeSavingsPlansOfferingRates,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum AwsError {
    #[error("no AWS region is set; set AWS_REGION (the chart's value is region)")]
    NoRegion,
    #[error(
        "no usable AWS credentials for {action} ({detail}); give the pod a role by IRSA or Pod Identity, or set AWS_PROFILE"
    )]
    Credentials { action: Action, detail: String },
    #[error("AWS denied {action}; {}{}{reason}", remedy(reason), if reason.is_empty() { "" } else { ". AWS said: " })]
    Denied { action: Action, reason: String },
    #[error("AWS throttled {action}; backing off")]
    Throttled { action: Action },
    #[error("{action} timed out; check the route, VPC endpoint or proxy to AWS")]
    TimedOut { action: Action },
    #[error("AWS refused {action}: {code}: {message}")]
    Refused { action: Action, code: String, message: String },
    #[error("{action} failed: {detail}")]
    Failed { action: Action, detail: String },
    #[error("no Auto Scaling group in {region} matches {filter}; check the tags and the region")]
    NoGroups { region: Region, filter: TagFilter },
    #[error("this partition has no Pricing API; give --on-demand-prices FILE")]
    NoPricingApi,
}

/// What to do about a denial, by the principal or the kind of policy that AWS names.
fn remedy(reason: &str) -> &'static str {
    // A session of an instance's role is named after the instance.
    let is_node_role =
        reason.split_whitespace().any(|word| word.contains(":assumed-role/") && word.contains("/i-"));
    if reason.contains("service control policy") {
        "your organisation's service control policy must allow it, whatever the role's policy says"
    } else if is_node_role {
        "this is the role of an EC2 instance, so give the pod its own by IRSA or Pod Identity, and restart it"
    } else if reason.contains("permissions boundary") {
        "allow it in the permissions boundary of this role"
    } else if reason.contains("explicit deny") {
        "remove the Deny that AWS names"
    } else {
        "allow it in the IAM policy of this role"
    }
}

impl AwsError {
    pub(super) fn from_sdk<E>(action: Action, error: &SdkError<E>) -> Self
    where
        E: ProvideErrorMetadata + std::error::Error + 'static,
    {
        let status = error.raw_response().map(|response| response.status().as_u16());
        let detail = || {
            let cause = std::error::Error::source(error).map_or_else(|| error.to_string(), error_chain);
            clipped(&cause, 300).into_owned()
        };
        match (error.code(), error) {
            (Some("AccessDenied" | "AccessDeniedException" | "UnauthorizedOperation"), _) => {
                // The encoded part is long, differs each time, and only STS can read it.
                let reason = error
                    .message()
                    .unwrap_or_default()
                    .split("Encoded authorization")
                    .next()
                    .unwrap_or_default();
                Self::Denied { action, reason: clipped(reason.trim(), 500).into_owned() }
            }
            (
                Some(
                    "Throttling"
                    | "ThrottlingException"
                    | "RequestLimitExceeded"
                    | "TooManyRequestsException",
                ),
                _,
            ) => Self::Throttled { action },
            (
                Some(
                    code @ ("AuthFailure"
                    | "ExpiredToken"
                    | "ExpiredTokenException"
                    | "InvalidClientTokenId"
                    | "UnrecognizedClientException"),
                ),
                _,
            ) => Self::Credentials { action, detail: code.to_owned() },
            (Some(code), _) if status == Some(400) => Self::Refused {
                action,
                code: code.to_owned(),
                message: clipped(error.message().unwrap_or_default(), 300).into_owned(),
            },
            (Some(code), _) => Self::Failed { action, detail: code.to_owned() },
            (_, SdkError::TimeoutError(_)) => Self::TimedOut { action },
            (_, SdkError::DispatchFailure(_)) if error_chain(error).contains("credential") => {
                Self::Credentials { action, detail: detail() }
            }
            (_, SdkError::DispatchFailure(failure)) if failure.is_timeout() => Self::TimedOut { action },
            _ if status == Some(504) => Self::TimedOut { action },
            _ => Self::Failed {
                action,
                detail: status
                    .map_or_else(detail, |status| format!("an unreadable reply with status {status}")),
            },
        }
    }

    pub(super) fn empty_reply(action: Action, about: impl std::fmt::Display) -> Self {
        Self::Failed { action, detail: format!("the reply for {about} is empty") }
    }

    pub(super) fn kind(&self) -> &'static str {
        match self {
            Self::Denied { .. } | Self::Credentials { .. } => "denied",
            Self::Throttled { .. } => "throttled",
            Self::TimedOut { .. } => "timeout",
            _ => "error",
        }
    }

    /// Without the remedy and AWS's own words, for a permission that is optional.
    pub fn in_brief(&self) -> String {
        match self {
            Self::Denied { action, .. } => format!("AWS denied {action}"),
            other => other.to_string(),
        }
    }

    /// Whether trying again soon cannot help.
    pub fn is_lasting(&self) -> bool {
        matches!(self, Self::Denied { .. } | Self::NoPricingApi)
    }

    /// Whether AWS understood the call and says that what it names is missing or wrong.
    pub(super) fn is_about_the_request(&self) -> bool {
        matches!(self, Self::Refused { code, .. } if code.starts_with("Invalid") || code.starts_with("Validation") || code.contains("Parameter"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_denial_keeps_its_reason_and_names_the_fix_for_it() {
        for (session, ending, fix) in [
            ("helper/1700", "because no identity-based policy allows it", "in the IAM policy"),
            ("eks-node/i-0abc", "because no identity-based policy allows it", "IRSA or Pod Identity"),
            ("helper/1700", "with an explicit deny in a service control policy", "your organisation's"),
            ("helper/1700", "because no permissions boundary allows it", "in the permissions boundary"),
        ] {
            let reason =
                format!("User: arn:aws:sts::123456789012:assumed-role/{session} is not authorized {ending}");
            let text = AwsError::Denied { action: Action::GetProducts, reason: reason.clone() }.to_string();
            assert!(text.contains(fix) && text.ends_with(&reason), "{text}");
        }
    }
}
