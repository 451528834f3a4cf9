# What both ways to make the cluster share. The environment points the provider at moto.
provider "aws" {
  s3_use_path_style       = true
  skip_metadata_api_check = true
}

variable "has_apps" {
  default = true
}

locals {
  zones = ["us-east-1a", "us-east-1b", "us-east-1c"]
  tags  = { team = "$${var.x} %%{ if } \"q\" \\ # é: [y]" }

  user_data = "[settings.kubernetes]\nsecret-of-the-user-data = true\n"
  labels    = { role = "apps", node-lifecycle = "on-demand", "example.com/answer" = "no" }
  taints = {
    cilium = { key = "node.cilium.io/agent-not-ready", value = "true", effect = "NO_EXECUTE" }
    soft   = { key = "soft", value = "yes", effect = "PREFER_NO_SCHEDULE" }
    bare   = { key = "apps", value = null, effect = "NO_SCHEDULE" }
  }
  further_policy = "arn:aws:iam::aws:policy/CloudWatchAgentServerPolicy"
  bucket         = "arn:aws:s3:::logs/$${aws:userid}/*"
}

resource "aws_vpc" "this" {
  cidr_block = "10.0.0.0/16"
}

resource "aws_subnet" "private" {
  count             = 3
  vpc_id            = aws_vpc.this.id
  availability_zone = local.zones[count.index]
  cidr_block        = "10.0.${count.index}.0/24"
}

resource "aws_subnet" "public" {
  count                   = 2
  vpc_id                  = aws_vpc.this.id
  availability_zone       = local.zones[count.index]
  cidr_block              = "10.0.${100 + count.index}.0/24"
  map_public_ip_on_launch = true
}
