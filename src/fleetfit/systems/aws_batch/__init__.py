"""AWS Batch: a pool as CloudFormation."""
