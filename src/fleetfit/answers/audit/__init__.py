"""`audit`: what a running cluster costs, what it could cost, and the steps between."""
