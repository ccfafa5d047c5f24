"""Robusta KRR: the requests that it advises."""
