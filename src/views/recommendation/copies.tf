
locals {
  due_copies = { for name, copy in local.copies : name => copy if copy.exists || contains(local.copies_to_make, name) }
}

# Each group has a role of its own, since the original's may be deleted with the original.
resource "aws_iam_role" "copy" {
  for_each = local.due_copies

  name_prefix          = "${substr(each.key, 0, 37)}-"
  path                 = each.value.role_path
  permissions_boundary = each.value.role_permissions_boundary
  assume_role_policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = "sts:AssumeRole", Principal = { Service = "ec2.amazonaws.com" } }]
  })
  tags = each.value.tags

  lifecycle {
    ignore_changes = [path, permissions_boundary]
  }
}

resource "aws_iam_role_policy_attachment" "copy" {
  for_each = merge([
    for name, copy in local.due_copies : { for arn in copy.role_policy_arns : "${name} ${arn}" => { group = name, arn = arn } }
  ]...)

  role       = aws_iam_role.copy[each.value.group].name
  policy_arn = each.value.arn

  lifecycle {
    prevent_destroy = true
  }
}

resource "aws_iam_role_policy" "copy" {
  for_each = merge([
    for name, copy in local.due_copies : {
      for policy, document in copy.role_inline_policies : "${name} ${policy}" => { group = name, name = policy, document = document }
    }
  ]...)

  role   = aws_iam_role.copy[each.value.group].name
  name   = each.value.name
  policy = each.value.document

  lifecycle {
    prevent_destroy = true
  }
}

resource "aws_eks_node_group" "copy" {
  for_each   = local.due_copies
  depends_on = [aws_iam_role_policy_attachment.copy, aws_iam_role_policy.copy]

  cluster_name    = each.value.cluster_name
  node_group_name = each.key
  node_role_arn   = aws_iam_role.copy[each.key].arn
  capacity_type   = each.value.capacity_type
  instance_types  = each.value.instance_types
  ami_type        = each.value.ami_type
  subnet_ids      = each.value.subnet_ids
  disk_size       = each.value.disk_size
  labels          = each.value.labels
  tags            = each.value.tags

  # A group starts with one node, and the autoscaler cannot pick it until you raise its maximum size.
  scaling_config {
    min_size     = 1
    desired_size = 1
    max_size     = 1
  }

  dynamic "launch_template" {
    for_each = each.value.launch_template[*]
    content {
      id      = launch_template.value.id
      version = launch_template.value.version
    }
  }

  dynamic "taint" {
    for_each = each.value.taints
    content {
      key    = taint.value.key
      value  = taint.value.value
      effect = taint.value.effect
    }
  }

  dynamic "remote_access" {
    for_each = each.value.remote_access[*]
    content {
      ec2_ssh_key               = remote_access.value.ec2_ssh_key
      source_security_group_ids = remote_access.value.source_security_group_ids
    }
  }

  dynamic "update_config" {
    for_each = each.value.update_config[*]
    content {
      max_unavailable            = lookup(update_config.value, "max_unavailable", null)
      max_unavailable_percentage = lookup(update_config.value, "max_unavailable_percentage", null)
    }
  }

  dynamic "node_repair_config" {
    for_each = each.value.node_repair[*]
    content {
      enabled = node_repair_config.value
    }
  }

  lifecycle {
    prevent_destroy = true
    # The sizes are set through EKS from then on. Setting them back would end nodes without a drain.
    # EKS cannot change remote access at all.
    ignore_changes = [scaling_config, remote_access]
  }
}

# Tags on a managed node group do not reach its Auto Scaling group, where the autoscaler reads them.
resource "aws_autoscaling_group_tag" "copy" {
  for_each = merge([
    for name, copy in local.due_copies : {
      for key, value in copy.auto_scaling_group_tags :
      "${name} ${key}" => { group = name, key = key, value = value, is_propagated = contains(copy.propagated_tags, key) }
    }
  ]...)

  autoscaling_group_name = aws_eks_node_group.copy[each.value.group].resources[0].autoscaling_groups[0].name
  tag {
    key                 = each.value.key
    value               = each.value.value
    propagate_at_launch = each.value.is_propagated
  }
}
