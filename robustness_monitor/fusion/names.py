"""The weighting rules' names. The command line imports this, so it needs no library."""

OUR_RULE = "health_and_agreement"
TRACKING = "tracking"
# The rules that fuse each frame by itself.
RULE_NAMES = (OUR_RULE, "inverse_variance", "adaptive_reliability", "counterfactual_consensus")
