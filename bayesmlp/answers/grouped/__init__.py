"""What is particular to rows that share a group: their slopes, matched sets and variances."""
