# The same cluster from the provider's own resources.
resource "aws_iam_role" "this" {
  for_each    = toset(concat(["cluster", "edge"], var.has_apps ? ["apps"] : []))
  name_prefix = "${each.key}-"
  assume_role_policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = "sts:AssumeRole", Principal = { Service = "ec2.amazonaws.com" } }]
  })
}

resource "aws_iam_role_policy_attachment" "this" {
  for_each   = aws_iam_role.this
  role       = each.value.name
  policy_arn = local.further_policy
}

resource "aws_iam_role_policy" "this" {
  for_each = aws_iam_role.this
  role     = each.value.name
  policy   = jsonencode({ Version = "2012-10-17", Statement = [{ Effect = "Allow", Action = "s3:PutObject", Resource = local.bucket }] })
}

resource "aws_eks_cluster" "this" {
  name     = "prod"
  role_arn = aws_iam_role.this["cluster"].arn
  vpc_config {
    subnet_ids         = aws_subnet.private[*].id
    security_group_ids = [aws_vpc.this.default_security_group_id]
  }
  lifecycle {
    ignore_changes = all
  }
}

resource "aws_launch_template" "apps" {
  user_data              = base64encode(local.user_data)
  vpc_security_group_ids = [aws_vpc.this.default_security_group_id]
  metadata_options {
    http_put_response_hop_limit = 2
  }
  block_device_mappings {
    device_name = "/dev/xvdb"
    ebs {
      volume_size = 80
    }
  }
}

resource "aws_eks_node_group" "apps" {
  count                  = var.has_apps ? 1 : 0
  cluster_name           = aws_eks_cluster.this.name
  node_group_name_prefix = "apps-"
  node_role_arn          = aws_iam_role.this["apps"].arn
  subnet_ids             = aws_subnet.private[*].id
  ami_type               = "BOTTLEROCKET_x86_64"
  instance_types         = ["m5.xlarge"]
  labels                 = local.labels
  tags                   = merge(local.tags, { Name = "apps" })
  launch_template {
    id      = aws_launch_template.apps.id
    version = aws_launch_template.apps.default_version
  }
  scaling_config {
    min_size     = 0
    desired_size = 6
    max_size     = 20
  }
  dynamic "taint" {
    for_each = local.taints
    content {
      key    = taint.value.key
      value  = taint.value.value
      effect = taint.value.effect
    }
  }
}

resource "aws_eks_node_group" "edge" {
  cluster_name           = aws_eks_cluster.this.name
  node_group_name_prefix = "edge-"
  node_role_arn          = aws_iam_role.this["edge"].arn
  subnet_ids             = aws_subnet.public[*].id
  ami_type               = "AL2023_x86_64_STANDARD"
  instance_types         = ["m5.xlarge"]
  disk_size              = 50
  labels                 = { role = "edge" }
  tags                   = merge(local.tags, { Name = "edge" })
  scaling_config {
    min_size     = 0
    desired_size = 6
    max_size     = 20
  }
}
