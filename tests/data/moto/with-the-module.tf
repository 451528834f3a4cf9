# The cluster as terraform-aws-modules/eks makes it. Each group owns its role and its launch template.
locals {
  apps = {
    ami_type                       = "BOTTLEROCKET_x86_64"
    use_latest_ami_release_version = false
    instance_types                 = ["m5.xlarge"]
    min_size                       = 0
    desired_size                   = 6
    max_size                       = 20
    labels                         = local.labels
    taints                         = local.taints
    bootstrap_extra_args           = local.user_data
    metadata_options               = { http_put_response_hop_limit = 2 }
    block_device_mappings          = { data = { device_name = "/dev/xvdb", ebs = { volume_size = 80 } } }
    iam_role_additional_policies   = { agent = local.further_policy }
    iam_role_policy_statements     = [{ actions = ["s3:PutObject"], resources = [local.bucket] }]
  }
  edge = {
    use_custom_launch_template     = false
    use_latest_ami_release_version = false
    instance_types                 = ["m5.xlarge"]
    subnet_ids                     = aws_subnet.public[*].id
    disk_size                      = 50
    min_size                       = 0
    desired_size                   = 6
    max_size                       = 20
    labels                         = { role = "edge" }
  }
}

module "eks" {
  source = "./terraform-aws-eks"

  name                    = "prod"
  kubernetes_version      = "1.33"
  vpc_id                  = aws_vpc.this.id
  subnet_ids              = aws_subnet.private[*].id
  tags                    = local.tags
  dataplane_wait_duration = "0s"

  # moto has no certificate for IRSA to read, no security group of the cluster's own, and no default range.
  enable_irsa                        = false
  create_primary_security_group_tags = false
  service_ipv4_cidr                  = "172.20.0.0/16"

  eks_managed_node_groups = { for name, group in { apps = local.apps, edge = local.edge } : name => group if name != "apps" || var.has_apps }
}
